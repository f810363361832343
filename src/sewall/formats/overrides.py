"""The format options that apply after a file is parsed, and the rejection of those that cannot apply to it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sewall.core import InputError, format_flag, format_list
from sewall.data import ABSENT, MISSING, Genotypes, Snps
from sewall.formats.chromosomes import build_chromosome_codes, rename_chromosomes
from sewall.formats.description import find_ploidies, format_ploidy
from sewall.formats.options import FormatOptions, GenotypeFormat

_FORMATS_BY_OPTION = {
    "missing_code": ("genepop", "fstat", "structure", "genalex", "table", "ped"),
    "leading_columns": ("structure",),
}


def require_applicable_options(path: Path, file_format: GenotypeFormat, options: FormatOptions) -> None:
    """Raise ``InputError`` for an option that has no meaning in ``file_format``."""
    markers, is_alignment = options.get("markers"), file_format in ("fasta", "loci")
    if markers == ("microsatellites" if is_alignment else "sequences"):
        raise InputError(f"{path} is in the format {file_format}, which is not read as {markers}. Remove --markers.")
    for name, formats in _FORMATS_BY_OPTION.items():
        if name in options and file_format not in formats:
            raise InputError(
                f"{path} is in the format {file_format}, but {format_flag(name)} applies only to "
                f"{format_list(formats)}. Remove it, or give --format."
            )


def apply_overrides(genotypes: Genotypes | Snps, options: FormatOptions) -> Genotypes | Snps:
    """Return a chunk of genotypes with the ploidy and chromosome names of ``options``, or raise if they conflict."""
    source, is_snps = genotypes.source, isinstance(genotypes, Snps)
    if (markers := options.get("markers")) and is_snps != (markers == "snps"):
        raise InputError(
            f"{source} is in a format that states its marker type, which is not {markers}. Remove --markers."
        )
    if autosome_count := options.get("autosomes"):
        if not isinstance(genotypes, Snps) or genotypes.loci["chrom"].has_nulls():
            raise InputError(f"{source} does not give the chromosomes of its loci. Remove --autosomes.")
        genotypes = rename_chromosomes(genotypes, build_chromosome_codes(autosome_count))
    if not (ploidy := options.get("ploidy")):
        return genotypes
    if isinstance(genotypes, Snps) and genotypes.pool_sizes is not None:
        raise InputError(f"{source} holds pools, which have no genotypes. Remove --ploidy.")
    file_ploidy = max(find_ploidies(genotypes), default=ploidy)
    if ploidy == 1 < file_ploidy:
        return _convert_to_haploid(genotypes)
    if ploidy != file_ploidy > 1:
        raise InputError(f"{source} has {format_ploidy(file_ploidy)} genotypes, but --ploidy is {ploidy}. Remove it.")
    return genotypes


def _convert_to_haploid(genotypes: Genotypes | Snps) -> Genotypes | Snps:
    """Convert homozygous calls to one gene copy, and heterozygous ones to missing."""
    notes = (*genotypes.notes, "With a ploidy of 1, homozygous calls are one gene copy and heterozygous ones missing.")
    if isinstance(genotypes, Genotypes):
        first, second = genotypes.alleles.transpose(2, 0, 1)
        called_alleles = np.where(
            (first == second) | (np.minimum(first, second) < 0), np.maximum(first, second), MISSING
        )
        return replace(genotypes, alleles=np.stack([called_alleles, np.full_like(first, ABSENT)], axis=2), notes=notes)
    has_allele = genotypes.allele_counts > 0
    is_called = (genotypes.called_counts > 0) & (~has_allele | (genotypes.allele_counts == genotypes.called_counts))
    allele_counts, called_counts = (has_allele & is_called).astype(np.int8), is_called.astype(np.int8)
    return replace(genotypes, allele_counts=allele_counts, called_counts=called_counts, notes=notes)
