"""Corrections of a filtered SNP group for excess homozygosity and for distorted rare classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from sewall.coalescent import LINKED_INHERITANCE
from sewall.core import Flags, Ints, create_generator, format_list
from sewall.data import Snps
from sewall.scenarios.loci.artefacts import detect_inbreeding, detect_rare_class_distortion, sample_one_copy
from sewall.scenarios.loci.rare_alleles import MinorAlleleThreshold
from sewall.scenarios.loci.snp_group import SnpGroup

GeneCopies = Literal["auto", "both"]


def correct_artefacts(
    group: SnpGroup,
    snps: Snps,
    sample_indices: Ints,
    samples: Sequence[str],
    *,
    gene_copies: GeneCopies,
    is_threshold_fixed: bool,
) -> tuple[SnpGroup, list[str]]:
    """Return ``group`` corrected for the artefacts that it shows, and a note on each.

    An artefact is only reported if ``gene_copies`` or ``is_threshold_fixed`` forbids its correction. ``snps`` are the
    unfiltered genotypes, and ``sample_indices`` their individuals' indices into ``samples``.
    """
    if snps.pool_sizes is not None:
        return group, []
    corrected, notes = _correct_homozygosity(group, snps, sample_indices, samples, gene_copies)
    corrected, rare_class_notes = _correct_rare_classes(corrected, is_threshold_fixed=is_threshold_fixed)
    return group if corrected is group else replace(corrected, uncorrected=group), notes + rare_class_notes


def _correct_homozygosity(
    group: SnpGroup, snps: Snps, sample_indices: Ints, samples: Sequence[str], gene_copies: GeneCopies
) -> tuple[SnpGroup, list[str]]:
    """Use one gene copy per individual in each sample that has an excess of homozygotes."""
    rows = group.loci["row"].to_numpy()
    allele_counts, called_counts = snps.allele_counts[rows], snps.called_counts[rows]
    coefficients = {
        index: coefficient
        for index in range(len(samples))
        if (
            coefficient := detect_inbreeding(
                allele_counts[:, sample_indices == index], called_counts[:, sample_indices == index]
            )
        )
    }
    if not coefficients:
        return group, []
    names = format_list((f"{samples[index]} (FIS {value:.2f})" for index, value in coefficients.items()), max_count=8)
    finding = f"Homozygotes are in excess in {names}, as from inbreeding, allele dropout or mixed populations."
    if gene_copies == "both":
        return group, [f"{finding} The simulations assume random mating, so drift there will be overestimated."]
    rng = create_generator(0, "gene copies")  # fixed seed: the same gene copies in every run
    alleles, copies = sample_one_copy(allele_counts, called_counts, np.isin(sample_indices, list(coefficients)), rng)
    counts = replace(snps, allele_counts=alleles, called_counts=copies).count_alleles(sample_indices)
    # A minor count among the retained copies implies at least that count among all copies.
    min_counts = np.minimum(group.min_minor_counts, np.maximum(counts.count_called() // 4, 1))
    is_retained = (counts.called_counts >= 2).all(axis=1) & (counts.count_minor_alleles() >= min_counts)
    reduced = replace(group, counts=counts, min_minor_counts=min_counts, has_reduced_copies=True)
    note = f"{finding} One random gene copy of each individual there is used."
    return _retain_snps(reduced, is_retained, "too rare with one gene copy per individual"), [note]


def _correct_rare_classes(group: SnpGroup, *, is_threshold_fixed: bool) -> tuple[SnpGroup, list[str]]:
    """Raise the minor allele threshold above the classes that are depleted, or above an excess of singletons."""
    is_unlinked = ~group.loci["type"].is_in(LINKED_INHERITANCE).to_numpy()
    if not is_unlinked.any():
        return group, []
    first_count = int(group.min_minor_counts[is_unlinked].max())
    if (distortion := detect_rare_class_distortion(group.counts[is_unlinked], first_count)) is None:
        return group, []
    if distortion.z_score > 0:
        finding = (
            f"Singletons are in excess ({distortion.observed:,} where commoner alleles predict "
            f"{distortion.expected:,.0f}), as from genotyping errors or very recent growth."
        )
    else:
        finding = (
            f"The file has lost part of its rare alleles, up to a minor allele count of {distortion.minor_count}, as "
            "from low coverage or filters."
        )
    threshold = MinorAlleleThreshold(count=distortion.minor_count + 1)
    if is_threshold_fixed:
        return group, [f"{finding} The study sets a threshold that retains them; 'mac: {threshold.count}' would not."]
    min_counts = np.where(is_unlinked, threshold.count, group.min_minor_counts)
    raised = replace(group, min_minor_counts=min_counts, threshold=group.threshold | threshold)
    note = f"{finding} Observed and simulated SNPs are therefore filtered for {threshold}."
    return _retain_snps(raised, group.counts.count_minor_alleles() >= min_counts, f"distorted: without {threshold}"), [
        note
    ]


def _retain_snps(group: SnpGroup, is_retained: Flags, reason: str) -> SnpGroup:
    """Return the SNPs of ``group`` where ``is_retained`` is true, with the others logged under ``reason``."""
    retained_count = int(is_retained.sum())
    entry = pl.DataFrame(
        [(reason, len(is_retained) - retained_count, retained_count)], group.filters.schema, orient="row"
    )
    return replace(
        group,
        loci=group.loci.filter(is_retained),
        counts=group.counts[is_retained],
        min_minor_counts=group.min_minor_counts[is_retained],
        filters=pl.concat([group.filters, entry]),
    )
