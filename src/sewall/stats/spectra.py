"""Summaries of allele frequency spectra and allele sharing.

No fit uses these statistics, so they are available as held-out statistics for posterior predictive checks.
"""

import numpy as np

from sewall.core import Floats, Ints, allocate_workspace, inlined, kernel
from sewall.data import GeneCopyLayout
from sewall.stats.allele_counts import COPIES, AlleleCountTable, count_alleles
from sewall.stats.families import StatisticFamily, index_by_family
from sewall.stats.ratios import RatioSums, add_ratio_term

CHECK_FAMILIES = (
    StatisticFamily("SNG", "sample", "singleton alleles"),
    StatisticFamily("LOW", "sample", "alleles of frequency up to 0.15"),
    StatisticFamily("MID", "sample", "alleles of frequency from 0.3 to 0.7"),
    StatisticFamily("MAJ", "sample", "frequency of the major allele"),
    StatisticFamily("PRA", "sample", "alleles found in no other sample", 2),
    StatisticFamily("SHA", "pair", "alleles found in both samples"),
    StatisticFamily("EXC", "pair", "alleles found in both samples and in no other", 3),
    StatisticFamily("OVL", "pair", "overlap of allele frequencies"),
    StatisticFamily("FIX", "pair", "proportion of loci with no allele in common"),
)
_SNG, _LOW, _MID, _MAJ, _PRA = range(5)
_SHA, _EXC, _OVL, _FIX = range(4)


def compute_allele_spectra(alleles: Ints, copies: GeneCopyLayout) -> dict[str, Floats]:
    """Compute ``CHECK_FAMILIES`` from allele lengths or haplotype indices of shape (row, copy).

    Return an array of shape (row, statistic) for each family name.
    """
    ratio_sums = RatioSums.allocate(len(alleles), copies.sample_count, 5, 4)
    count_table = AlleleCountTable.allocate(copies, alleles)
    _add_alleles(
        alleles,
        copies.bounds,
        count_table,
        copies.count_per_sample(),
        allocate_workspace(len(count_table.labels), np.int32),
        ratio_sums,
    )
    return _compute_family_values(ratio_sums)


def compute_snp_spectra(allele_counts: Ints, called_counts: Ints) -> dict[str, Floats]:
    """Compute ``CHECK_FAMILIES`` from SNP ``allele_counts`` of shape (row, locus, sample).

    ``called_counts`` are the totals, of shape (locus, sample). Return an array of shape (row, statistic) for each
    family name.
    """
    row_count, _, sample_count = allele_counts.shape
    ratio_sums = RatioSums.allocate(row_count, sample_count, 5, 4)
    _add_snps(
        allele_counts,
        called_counts,
        allocate_workspace((sample_count, 2), np.int32),
        allocate_workspace(2, np.int32),
        ratio_sums,
    )
    return _compute_family_values(ratio_sums)


def _compute_family_values(ratio_sums: RatioSums) -> dict[str, Floats]:
    sample_values, pair_values = ratio_sums.compute_ratios()
    return index_by_family(CHECK_FAMILIES, sample_values + pair_values)


@kernel
def _add_alleles(
    alleles: Ints,
    bounds: Ints,
    count_table: AlleleCountTable,
    called_counts: Ints,
    occupancy: Ints,
    ratio_sums: RatioSums,
) -> None:
    """Add every locus of ``alleles[row, copy]`` to ``ratio_sums``."""
    for row in range(len(alleles)):
        count_alleles(count_table, alleles[row], bounds)
        for locus in range(len(bounds)):
            counts = count_table.counts[
                COPIES, :, count_table.locus_offsets[locus] : count_table.locus_offsets[locus + 1]
            ]
            _add_locus(counts, called_counts[locus], occupancy, ratio_sums.sample_sums[row], ratio_sums.pair_sums[row])


@kernel
def _add_snps(allele_counts: Ints, called_counts: Ints, counts: Ints, occupancy: Ints, ratio_sums: RatioSums) -> None:
    """Add every locus of ``allele_counts[row, locus, sample]`` to ``ratio_sums``. ``counts`` is a work array."""
    for row in range(len(allele_counts)):
        for locus in range(len(called_counts)):
            for sample in range(len(counts)):
                counts[sample, 0] = allele_counts[row, locus, sample]
                counts[sample, 1] = called_counts[locus, sample] - allele_counts[row, locus, sample]
            _add_locus(counts, called_counts[locus], occupancy, ratio_sums.sample_sums[row], ratio_sums.pair_sums[row])


@inlined
def _add_locus(counts: Ints, called_counts: Ints, occupancy: Ints, sample_sums: Floats, pair_sums: Floats) -> None:
    """Add one locus, with ``counts`` of shape (sample, allele), to the sums of each sample and pair that has data.

    ``occupancy`` is a work array for the number of samples that have each allele.
    """
    sample_count, allele_count = counts.shape
    for allele in range(allele_count):
        occupancy[allele] = 0
        for sample in range(sample_count):
            occupancy[allele] += counts[sample, allele] > 0
    pair = 0
    for first_sample in range(sample_count):
        if called_counts[first_sample]:
            _add_sample_statistics(
                counts[first_sample], called_counts[first_sample], occupancy, sample_sums[first_sample]
            )
        for second_sample in range(first_sample + 1, sample_count):
            if called_counts[first_sample] and called_counts[second_sample]:
                _add_pair_statistics(
                    counts[first_sample],
                    counts[second_sample],
                    called_counts[first_sample],
                    called_counts[second_sample],
                    occupancy,
                    pair_sums[pair],
                )
            pair += 1


@inlined
def _add_sample_statistics(counts: Ints, called_count: int, occupancy: Ints, output: Floats) -> None:
    """Add one sample's ``counts``, of shape (allele,), to ``output``, of shape (family, 2)."""
    singleton_count = rare_count = intermediate_count = max_count = private_count = 0
    for allele in range(len(counts)):
        count = counts[allele]
        singleton_count += count == 1
        rare_count += (count > 0) & (20 * count <= 3 * called_count)
        intermediate_count += (10 * count >= 3 * called_count) & (10 * count <= 7 * called_count)
        max_count = max(max_count, count)
        private_count += (count > 0) & (occupancy[allele] == 1)
    add_ratio_term(output, _SNG, singleton_count, 1)
    add_ratio_term(output, _LOW, rare_count, 1)
    add_ratio_term(output, _MID, intermediate_count, 1)
    add_ratio_term(output, _MAJ, max_count / called_count, 1)
    add_ratio_term(output, _PRA, private_count, 1)


@inlined
def _add_pair_statistics(
    counts: Ints, other_counts: Ints, called_count: int, other_called_count: int, occupancy: Ints, output: Floats
) -> None:
    """Add the allele sharing of two samples to ``output``, of shape (family, 2)."""
    shared_count = exclusive_count = overlap = 0
    for allele in range(len(counts)):
        allele_overlap = min(counts[allele] * other_called_count, other_counts[allele] * called_count)
        shared_count += allele_overlap > 0
        exclusive_count += (allele_overlap > 0) & (occupancy[allele] == 2)
        overlap += allele_overlap
    add_ratio_term(output, _SHA, shared_count, 1)
    add_ratio_term(output, _EXC, exclusive_count, 1)
    add_ratio_term(output, _OVL, overlap / (called_count * other_called_count), 1)
    add_ratio_term(output, _FIX, shared_count == 0, 1)
