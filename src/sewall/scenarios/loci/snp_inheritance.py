"""Assignment of inheritance types to SNPs, and the ploidy correction that they imply."""

import fnmatch
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from sewall.core import InputError, suggest_name
from sewall.data import Inheritance, Snps, is_autosome
from sewall.formats import HUMAN_CHROMOSOME_CODES


def assign_inheritance(snps: Snps, inheritance_by_pattern: Mapping[str, Inheritance], location: str) -> Snps:
    """Return ``snps`` with the column ``type`` from ``resolve_inheritance``, and with the ploidy that it implies."""
    default_type: Inheritance = "H" if snps.pool_sizes is None and snps.called_counts.max() == 1 else "A"
    types = resolve_inheritance(snps.loci, inheritance_by_pattern, default_type, location)
    snps = replace(snps, loci=snps.loci.with_columns(type=types))
    if set(inheritance_by_pattern.values()) - {"A"} and snps.pool_sizes is None:
        return _correct_ploidy(snps, location)
    return snps


def resolve_inheritance(
    loci: pl.DataFrame, inheritance_by_pattern: Mapping[str, Inheritance], default_type: Inheritance, location: str
) -> pl.Series:
    """Return the inheritance type of each row of ``loci``, which has the columns ``chrom`` and ``type``.

    The keys of ``inheritance_by_pattern`` are chromosome names or globs. Sex and organelle chromosomes that match no
    key get a null type. Errors are reported at ``location``.
    """
    chromosomes, types = loci["chrom"].unique().drop_nulls().to_list(), dict[str, Inheritance]()
    patterns = [pattern for pattern in inheritance_by_pattern if pattern != "*"]
    for pattern in sorted(patterns, key=chromosomes.__contains__):  # names come last, to override patterns
        alias = HUMAN_CHROMOSOME_CODES.get(pattern, "")
        matches = fnmatch.filter(chromosomes, pattern) or fnmatch.filter(chromosomes, alias)
        if not matches:
            raise InputError(f"{location}: no chromosome matches '{pattern}'. {suggest_name(pattern, chromosomes)}")
        types |= dict.fromkeys(matches, inheritance_by_pattern[pattern])
    is_autosomal = is_autosome(loci["chrom"])
    inheritance = pl.coalesce(
        pl.col("chrom").replace_strict(types, default=None, return_dtype=pl.String),
        "type",
        pl.when(is_autosomal | ("*" in inheritance_by_pattern and not is_autosomal.any())).then(
            pl.lit(inheritance_by_pattern.get("*", default_type))
        ),
    )
    return loci.with_columns(type=inheritance)["type"]


def _correct_ploidy(snps: Snps, location: str) -> Snps:
    """Convert diploid calls at haploid loci: homozygous ones to one gene copy, heterozygous ones to missing."""
    types = snps.loci["type"].fill_null("A").to_numpy()
    is_male = snps.is_male
    if is_male is None:
        is_male = np.asarray((snps.called_counts[types == "X"] == 1).any(axis=0))
        if not is_male.any() and np.isin(types, ("X", "Y")).any():
            raise InputError(
                f"{location}: X and Y SNPs need the sexes, which {snps.source} does not show. "
                "Add a column 'sex', of M and F, to the sample table."
            )
    allele_counts, called_counts = snps.allele_counts.copy(), snps.called_counts.copy()
    for inheritance_type in "HXYM":
        cells = np.ix_(types == inheritance_type, is_male if inheritance_type == "X" else np.ones_like(is_male))
        is_haploid = (allele_counts[cells] == 0) | (allele_counts[cells] == called_counts[cells])
        is_called = (called_counts[cells] > 0) & is_haploid & (is_male if inheritance_type == "Y" else True)
        allele_counts[cells], called_counts[cells] = is_called & (allele_counts[cells] > 0), is_called
    return replace(snps, allele_counts=allele_counts, called_counts=called_counts, is_male=is_male)
