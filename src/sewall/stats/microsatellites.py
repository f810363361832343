"""DIYABC's summary statistics of microsatellite allele lengths."""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, allocate_workspace, inlined, kernel, to_int64
from sewall.data import DIPLOID, END, HALF_CALLED, HAPLOID, GeneCopyLayout
from sewall.stats.admixture import AdmixtureWorkspace, allocate_proportions, estimate_admixture_proportions
from sewall.stats.allele_counts import COMPLETE, COPIES, HAPLOID_COPIES, HOMOZYGOTES, AlleleCountTable, count_alleles
from sewall.stats.families import StatisticFamily, index_by_family
from sewall.stats.ratios import RatioSums, add_ratio_term

MICROSATELLITE_FAMILIES = (
    StatisticFamily("NAL", "sample", "number of alleles"),
    StatisticFamily("HET", "sample", "gene diversity"),
    StatisticFamily("VAR", "sample", "variance of allele length"),
    StatisticFamily("MGW", "sample", "Garza and Williamson's M"),
    StatisticFamily("N2P", "pair", "number of alleles, pooled"),
    StatisticFamily("H2P", "pair", "gene diversity, pooled"),
    StatisticFamily("V2P", "pair", "variance of allele length, pooled"),
    StatisticFamily("FST", "pair", "Weir and Cockerham's FST"),
    StatisticFamily("LIK", "ordered pair", "assignment index of the first sample's genotypes in the second"),
    StatisticFamily("DAS", "pair", "proportion of shared alleles"),
    StatisticFamily("DM2", "pair", "squared difference of mean allele length"),
    StatisticFamily("AML", "triple", "admixture proportion in the first sample, from the second versus the third"),
)
_NAL, _HET, _VAR, _MGW = range(4)  # the first three are also the pooled statistics of a pair
_FST, _LIK, _LIK_REVERSE, _DAS, _DM2 = range(3, 8)

# Indices of the sums over one sample at one locus. For FST, a haploid genotype counts as a homozygous diploid; the
# _DOUBLED sums use that convention.
_COPY_COUNT, _ALLELE_COUNT, _COUNT_SQUARES, _LENGTH_SUM, _LENGTH_SQUARES = range(5)
_GENOTYPE_COUNT, _DOUBLED_COUNT, _DOUBLED_SQUARES, _HOMOZYGOTE_COUNT, _DIPLOID_COUNT = range(5, 10)
_LOG_N1, _LOG_N2, _HETEROZYGOTE_COUNT = range(10, 13)  # the first two are log(n + 1) and log(n + 2), for n copies
_SUM_COUNT = 13

_LENGTH_SENTINEL = 2**16  # greater than any allele length
_LOG_TABLE = np.log(np.arange(256) + 1 / np.maximum(np.arange(64), 1)[:, None])


class _LocusWorkspace(NamedTuple):
    """Per-sample quantities at one locus, from which the pairwise statistics are computed."""

    sums: Floats  # (sample, _SUM_COUNT)
    log_first_draw: Floats  # (sample, allele): log weight of one draw of the allele from the sample
    log_repeat_draw: Floats  # (sample, allele): log weight of a second draw minus that of the first
    log_table: Floats  # (allele_count, count): precomputed log(count + 1 / allele_count)


def compute_microsatellite_statistics(
    alleles: Ints, copies: GeneCopyLayout, motif_lengths: Ints, triple_indices: Ints
) -> dict[str, Floats]:
    """Compute ``MICROSATELLITE_FAMILIES`` for a batch of data sets.

    Parameters
    ----------
    alleles
        Allele lengths in base pairs, of shape (row, copy).
    copies
        The locus, sample and genotype of each gene copy.
    motif_lengths
        Repeat motif lengths in base pairs, of shape (locus,).
    triple_indices
        The statistics of AML, the most expensive family, to compute.

    Returns
    -------
    An array of shape (row, statistic) for each family name.
    """
    row_count, sample_count = len(alleles), copies.sample_count
    count_table = AlleleCountTable.allocate(copies, alleles)
    max_allele_count = min(len(count_table.labels), int(copies.count_per_sample().sum(axis=1).max()))
    workspace = _LocusWorkspace(
        allocate_workspace((sample_count, _SUM_COUNT)),
        allocate_workspace((sample_count, max_allele_count)),
        allocate_workspace((sample_count, max_allele_count)),
        _LOG_TABLE,
    )
    ratio_sums = RatioSums.allocate(row_count, sample_count, 4, 8)
    proportions = allocate_proportions(row_count, triple_indices)
    admixture_workspace = AdmixtureWorkspace.allocate(count_table, triple_indices)
    _accumulate_statistics(
        alleles,
        copies.bounds,
        copies.carrier_counts,
        motif_lengths.astype(float),
        count_table,
        workspace,
        admixture_workspace,
        ratio_sums,
        proportions,
    )
    sample_values, pair_values = ratio_sums.compute_ratios()
    ordered_pair_values = np.stack(pair_values[_LIK : _LIK_REVERSE + 1], axis=2).reshape(row_count, -1)
    return index_by_family(
        MICROSATELLITE_FAMILIES,
        [*sample_values, *pair_values[:_LIK], ordered_pair_values, *pair_values[_DAS:], proportions],
    )


@kernel
def _accumulate_statistics(
    alleles: Ints,
    bounds: Ints,
    individual_counts: Ints,
    motif_lengths: Floats,
    count_table: AlleleCountTable,
    workspace: _LocusWorkspace,
    admixture_workspace: AdmixtureWorkspace,
    ratio_sums: RatioSums,
    proportions: Floats,
) -> None:
    """Add every locus of ``alleles[row, copy]`` to ``ratio_sums``, and fill ``proportions[row, triple]``."""
    locus_count, sample_count, _ = bounds.shape
    for row in range(len(alleles)):
        count_alleles(count_table, alleles[row], bounds)
        for locus in range(locus_count):
            for sample in range(sample_count):
                output = ratio_sums.sample_sums[row, sample]
                _add_sample_statistics(
                    workspace, count_table, locus, sample, bounds[locus, sample], motif_lengths[locus], output
                )
            pair = 0
            for first_sample in range(sample_count):
                for second_sample in range(first_sample + 1, sample_count):
                    output = ratio_sums.pair_sums[row, pair]
                    _add_pair_statistics(
                        workspace, count_table, locus, first_sample, second_sample, individual_counts[locus], output
                    )
                    pair += 1
        estimate_admixture_proportions(admixture_workspace, count_table, bounds, proportions[row])


@inlined
def _compute_log_weight(log_table: Floats, count: int, allele_count: int) -> float:
    """Return log(count + 1 / allele_count), from ``log_table`` if both indices are in range."""
    if allele_count < log_table.shape[0] and count < log_table.shape[1]:
        return float(log_table[np.uint32(allele_count), np.uint32(count)])
    return math.log(count + 1 / allele_count)


@inlined
def _add_sample_statistics(
    workspace: _LocusWorkspace,
    count_table: AlleleCountTable,
    locus: int,
    sample: int,
    bounds: Ints,
    motif_length: float,
    output: Floats,
) -> None:
    """Fill the workspace for ``sample`` at ``locus``, and add its single-sample statistics to ``output``."""
    allele_slice = slice(count_table.locus_offsets[locus], count_table.locus_offsets[locus + 1])
    sums = workspace.sums[sample]
    counts = count_table.counts[COPIES, sample, allele_slice]
    _sum_genotypes(
        sums,
        bounds,
        counts,
        count_table.counts[HAPLOID_COPIES, sample, allele_slice],
        count_table.counts[HOMOZYGOTES, sample, allele_slice],
    )
    length_range = _sum_lengths(sums, counts, count_table.labels[allele_slice], motif_length)
    _fill_log_weights(workspace, sample, counts)
    _add_diversity(
        output, sums[_COPY_COUNT], sums[_ALLELE_COUNT], sums[_COUNT_SQUARES], sums[_LENGTH_SUM], sums[_LENGTH_SQUARES]
    )
    if sums[_COPY_COUNT] > 0:
        add_ratio_term(output, _MGW, sums[_ALLELE_COUNT], 1 + length_range)


@inlined
def _sum_genotypes(sums: Floats, bounds: Ints, counts: Ints, haploid_counts: Ints, homozygote_counts: Ints) -> None:
    """Fill the count and genotype fields of ``sums`` from one sample's counts, each of shape (allele,)."""
    allele_count = squares = doubled_squares = homozygote_count = 0
    for allele in range(len(counts)):
        allele_count += counts[allele] > 0
        squares += counts[allele] ** 2
        doubled_squares += (counts[allele] + haploid_counts[allele]) ** 2
        homozygote_count += homozygote_counts[allele]
    copy_count = to_int64(bounds[END] - bounds[DIPLOID])
    diploid_count = to_int64(bounds[HAPLOID] - bounds[DIPLOID]) // 2
    haploid_count = to_int64(bounds[HALF_CALLED] - bounds[HAPLOID])
    sums[_COPY_COUNT], sums[_ALLELE_COUNT], sums[_COUNT_SQUARES] = copy_count, allele_count, squares
    sums[_GENOTYPE_COUNT] = diploid_count + haploid_count
    sums[_DIPLOID_COUNT] = diploid_count
    sums[_HETEROZYGOTE_COUNT] = diploid_count - homozygote_count
    sums[_DOUBLED_COUNT] = copy_count + haploid_count
    sums[_DOUBLED_SQUARES] = doubled_squares
    sums[_HOMOZYGOTE_COUNT] = homozygote_count + haploid_count


@inlined
def _sum_lengths(sums: Floats, counts: Ints, lengths: Ints, motif_length: float) -> float:
    """Fill the length fields of ``sums``, and return the range of the allele lengths present, in motifs."""
    total = squares = 0
    min_length, max_length = _LENGTH_SENTINEL, -_LENGTH_SENTINEL
    for allele in range(len(counts)):
        length, absent_offset = to_int64(lengths[allele]), 2 * _LENGTH_SENTINEL * (counts[allele] == 0)
        total += counts[allele] * length
        squares += counts[allele] * length * length
        min_length, max_length = min(min_length, length + absent_offset), max(max_length, length - absent_offset)
    sums[_LENGTH_SUM], sums[_LENGTH_SQUARES] = total / motif_length, squares / motif_length**2
    return (max_length - min_length) / motif_length


@inlined
def _fill_log_weights(workspace: _LocusWorkspace, sample: int, counts: Ints) -> None:
    """Fill the log weights of the Dirichlet-multinomial genotype probabilities, with ``sample`` as the source."""
    log_table, sums, allele_count = workspace.log_table, workspace.sums[sample], len(counts)
    for allele in range(allele_count):
        log_first_draw = _compute_log_weight(log_table, counts[allele], allele_count)
        workspace.log_first_draw[sample, allele] = log_first_draw
        workspace.log_repeat_draw[sample, allele] = (
            _compute_log_weight(log_table, counts[allele] + 1, allele_count) - log_first_draw
        )
    copy_count = int(sums[_COPY_COUNT])
    sums[_LOG_N1] = _compute_log_weight(log_table, copy_count, 1)
    sums[_LOG_N2] = _compute_log_weight(log_table, copy_count + 1, 1)


@inlined
def _add_diversity(
    output: Floats,
    copy_count: float,
    allele_count: float,
    count_squares: float,
    length_sum: float,
    length_squares: float,
) -> None:
    """Add the allele count, gene diversity and length variance of a sample or pooled pair to ``output``."""
    if copy_count > 0:
        add_ratio_term(output, _NAL, allele_count, 1)
    if copy_count > 1:
        inverse_pair_count = 1 / (copy_count * (copy_count - 1))
        add_ratio_term(output, _HET, (copy_count * copy_count - count_squares) * inverse_pair_count, 1)
        add_ratio_term(output, _VAR, (copy_count * length_squares - length_sum * length_sum) * inverse_pair_count, 1)


@inlined
def _add_pair_statistics(
    workspace: _LocusWorkspace,
    count_table: AlleleCountTable,
    locus: int,
    first_sample: int,
    second_sample: int,
    individual_counts: Ints,
    output: Floats,
) -> None:
    """Add the contribution of ``locus`` to ``output``, the (family, 2) sums of a pair of samples."""
    first_allele, counts = count_table.locus_offsets[locus], count_table.counts
    shared_count = products = doubled_products = 0
    log_weight = reverse_log_weight = 0.0
    for offset in range(to_int64(count_table.locus_offsets[locus + 1]) - to_int64(first_allele)):
        allele = np.uint32(first_allele + offset)
        first_count = int(counts[COPIES, first_sample, allele])
        second_count = int(counts[COPIES, second_sample, allele])
        shared_count += first_count * second_count > 0
        products += first_count * second_count
        doubled_products += (first_count + counts[HAPLOID_COPIES, first_sample, allele]) * (
            second_count + counts[HAPLOID_COPIES, second_sample, allele]
        )
        log_weight += _compute_log_draw_weight(workspace, counts, first_sample, second_sample, allele, offset)
        reverse_log_weight += _compute_log_draw_weight(workspace, counts, second_sample, first_sample, allele, offset)
    first_sums, second_sums = workspace.sums[first_sample], workspace.sums[second_sample]
    _add_diversity(
        output,
        first_sums[_COPY_COUNT] + second_sums[_COPY_COUNT],
        first_sums[_ALLELE_COUNT] + second_sums[_ALLELE_COUNT] - shared_count,
        first_sums[_COUNT_SQUARES] + second_sums[_COUNT_SQUARES] + 2 * products,
        first_sums[_LENGTH_SUM] + second_sums[_LENGTH_SUM],
        first_sums[_LENGTH_SQUARES] + second_sums[_LENGTH_SQUARES],
    )
    if first_sums[_COPY_COUNT] > 0 and second_sums[_COPY_COUNT] > 0:
        assignment_index = _compute_assignment_index(first_sums, second_sums, log_weight)
        add_ratio_term(output, _LIK, assignment_index / individual_counts[first_sample], 1)
        reverse_index = _compute_assignment_index(second_sums, first_sums, reverse_log_weight)
        add_ratio_term(output, _LIK_REVERSE, reverse_index / individual_counts[second_sample], 1)
        add_ratio_term(output, _DAS, products, first_sums[_COPY_COUNT] * second_sums[_COPY_COUNT])
        first_mean = first_sums[_LENGTH_SUM] / first_sums[_COPY_COUNT]
        second_mean = second_sums[_LENGTH_SUM] / second_sums[_COPY_COUNT]
        add_ratio_term(output, _DM2, (first_mean - second_mean) ** 2, 1)
        _add_fst(output, first_sums, second_sums, doubled_products)


@inlined
def _compute_log_draw_weight(
    workspace: _LocusWorkspace, counts: Ints, sample: int, source: int, allele: np.uint32, offset: int
) -> float:
    """Return the log weight of drawing all copies of ``allele`` in ``sample`` from the sample ``source``."""
    return float(
        counts[COMPLETE, sample, allele] * workspace.log_first_draw[source, offset]
        + counts[HOMOZYGOTES, sample, allele] * workspace.log_repeat_draw[source, offset]
    )


@inlined
def _compute_assignment_index(sample_sums: Floats, source_sums: Floats, log_weight: float) -> float:
    """Return the negative log10 probability of a sample's genotypes in a source (Rannala and Mountain 1997)."""
    log_totals = (
        sample_sums[_GENOTYPE_COUNT] * source_sums[_LOG_N1] + sample_sums[_DIPLOID_COUNT] * source_sums[_LOG_N2]
    )
    return float(log_totals - log_weight - sample_sums[_HETEROZYGOTE_COUNT] * math.log(2)) * (1 / math.log(10))


@inlined
def _add_fst(output: Floats, first_sums: Floats, second_sums: Floats, products: float) -> None:
    """Add Weir and Cockerham's (1984) variance components, summed over alleles.

    As in DIYABC, loci are weighted by n_c.
    """
    genotype_count = first_sums[_GENOTYPE_COUNT] + second_sums[_GENOTYPE_COUNT]
    if first_sums[_GENOTYPE_COUNT] == 0 or second_sums[_GENOTYPE_COUNT] == 0 or genotype_count < 3:
        return
    n_c = 2 * first_sums[_GENOTYPE_COUNT] * second_sums[_GENOTYPE_COUNT] / genotype_count
    half_copy_count = (first_sums[_DOUBLED_COUNT] + second_sums[_DOUBLED_COUNT]) / 2
    homozygote_count = first_sums[_HOMOZYGOTE_COUNT] + second_sums[_HOMOZYGOTE_COUNT]
    within = (
        first_sums[_DOUBLED_SQUARES] / first_sums[_GENOTYPE_COUNT]
        + second_sums[_DOUBLED_SQUARES] / second_sums[_GENOTYPE_COUNT]
    ) / 2
    among_gametes = (half_copy_count - homozygote_count) / genotype_count
    among_individuals = (half_copy_count + homozygote_count - within) / (genotype_count - 2)
    pooled_squares = first_sums[_DOUBLED_SQUARES] + second_sums[_DOUBLED_SQUARES] + 2 * products
    among_samples = within - pooled_squares / (2 * genotype_count)
    between = (among_samples - among_individuals) / 2
    add_ratio_term(output, _FST, between, between + n_c * (among_individuals + among_gametes) / 2)
