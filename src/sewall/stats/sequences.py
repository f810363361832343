"""DIYABC's summary statistics of DNA sequences. Unknown bases are excluded from every comparison."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sewall.core import Bits, Floats, Ints, allocate_workspace, count_bits, find_lowest_bit, inlined, kernel, to_int64
from sewall.data import DIPLOID, HIGH_BIT, KNOWN_BIT, LOW_BIT, GeneCopyLayout, PackedSequences
from sewall.stats.admixture import AdmixtureWorkspace, allocate_proportions, estimate_admixture_proportions
from sewall.stats.allele_counts import AlleleCountTable, count_alleles
from sewall.stats.families import StatisticFamily, index_by_family
from sewall.stats.haplotypes import UniqueSequences, assign_haplotypes, collect_unique_sequences, count_differences
from sewall.stats.ratios import RatioSums, add_ratio_term

SEQUENCE_FAMILIES = (
    StatisticFamily("NHA", "sample", "number of haplotypes"),
    StatisticFamily("NSS", "sample", "number of segregating sites"),
    StatisticFamily("MPD", "sample", "mean of pairwise differences"),
    StatisticFamily("VPD", "sample", "variance of pairwise differences"),
    StatisticFamily("DTA", "sample", "Tajima's D"),
    StatisticFamily("PSS", "sample", "number of private segregating sites"),
    StatisticFamily("MNS", "sample", "mean count of the rarest base"),
    StatisticFamily("VNS", "sample", "variance of the count of the rarest base"),
    StatisticFamily("NH2", "pair", "number of haplotypes, pooled"),
    StatisticFamily("NS2", "pair", "number of segregating sites, pooled"),
    StatisticFamily("MP2", "pair", "mean pairwise differences within the samples"),
    StatisticFamily("MPB", "pair", "mean pairwise differences between the samples"),
    StatisticFamily("HST", "pair", "Hudson's FST"),
    StatisticFamily("SML", "triple", "admixture proportion in the first sample, from the second versus the third"),
)
_NHA, _NSS, _MPD, _VPD, _DTA, _PSS, _MNS, _VNS = range(8)
_NH2, _NS2, _MP2, _MPB, _HST = range(5)


class _LocusWorkspace(NamedTuple):
    """Per-sample quantities at one locus."""

    sequence_counts: Ints  # (sample,)
    harmonic_sums: Floats  # (sample, 2): Tajima's a1 and a2
    base_masks: Bits  # (sample, word, base): sites at which the sample has the base
    distances: Ints  # (entry,): differences from the current unique sequence
    difference_sums: Floats  # (sample, sample): differences summed over pairs of sequences
    difference_squares: Floats  # (sample,): sum of squared differences within the sample


def compute_sequence_statistics(
    loci: Iterable[PackedSequences], copies: GeneCopyLayout, row_count: int, triple_indices: Ints
) -> tuple[dict[str, Floats], Ints]:
    """Compute ``SEQUENCE_FAMILIES`` for a batch of data sets.

    Parameters
    ----------
    loci
        The sequences of each locus. The iterable is consumed lazily, so one locus is in memory at a time.
    copies
        The locus and sample of each gene copy.
    row_count
        Number of data sets.
    triple_indices
        The statistics of SML, the most expensive family, to compute.

    Returns
    -------
    An array of shape (row, statistic) for each family name, and haplotype indices of shape (row, copy).
    """
    sample_count = copies.sample_count
    ratio_sums = RatioSums.allocate(row_count, sample_count, 8, 5)
    haplotypes = np.empty((row_count, len(copies)), dtype=np.int16)
    for locus, (packed, sequence_counts) in enumerate(zip(loci, copies.count_per_sample(), strict=True)):
        _, word_count, _, copy_count = packed.bit_planes.shape
        reciprocals = np.concatenate([[0, 0], 1 / np.arange(1, sequence_counts.max())])
        workspace = _LocusWorkspace(
            sequence_counts=sequence_counts,
            harmonic_sums=np.column_stack(
                [reciprocals.cumsum()[sequence_counts], (reciprocals**2).cumsum()[sequence_counts]]
            ),
            base_masks=allocate_workspace((sample_count, word_count, 4), dtype=np.uint64),
            distances=allocate_workspace(copy_count, dtype=np.int64),
            difference_sums=allocate_workspace((sample_count, sample_count)),
            difference_squares=allocate_workspace(sample_count),
        )
        unique = UniqueSequences.allocate(packed, sample_count)
        _add_locus(packed, unique, workspace, ratio_sums, haplotypes, copies.bounds[locus])
    count_table = AlleleCountTable.allocate(copies, haplotypes)
    proportions = allocate_proportions(row_count, triple_indices)
    _estimate_proportions(
        haplotypes, copies.bounds, count_table, AdmixtureWorkspace.allocate(count_table, triple_indices), proportions
    )
    sample_values, pair_values = ratio_sums.compute_ratios()
    return index_by_family(SEQUENCE_FAMILIES, [*sample_values, *pair_values, proportions]), haplotypes


@kernel
def _estimate_proportions(
    haplotypes: Ints,
    bounds: Ints,
    count_table: AlleleCountTable,
    admixture_workspace: AdmixtureWorkspace,
    proportions: Floats,
) -> None:
    """Fill ``proportions[row, triple]`` with admixture proportions, treating haplotypes as alleles."""
    for row in range(len(haplotypes)):
        count_alleles(count_table, haplotypes[row], bounds)
        estimate_admixture_proportions(admixture_workspace, count_table, bounds, proportions[row])


@kernel
def _add_locus(
    packed: PackedSequences,
    unique: UniqueSequences,
    workspace: _LocusWorkspace,
    ratio_sums: RatioSums,
    haplotypes: Ints,
    bounds: Ints,
) -> None:
    """Add one locus to ``ratio_sums``, and write its haplotype indices to ``haplotypes[row, copy]``."""
    sample_count = len(workspace.sequence_counts)
    for row in range(len(haplotypes)):
        word_count, copy_count = packed.word_counts[row], 0
        for sample in range(sample_count):
            end_copy = copy_count + workspace.sequence_counts[sample]
            collect_unique_sequences(unique, packed.bit_planes[row, :word_count], sample, copy_count, end_copy)
            _fill_base_masks(workspace, unique, word_count, sample)
            copy_count = end_copy
        _sum_differences(workspace, unique, word_count)
        pair = haplotype_count = 0
        for first_sample in range(sample_count):
            _add_sample_statistics(
                workspace, unique, word_count, first_sample, ratio_sums.sample_sums[row, first_sample]
            )
            for second_sample in range(first_sample + 1, sample_count):
                _add_pair_statistics(
                    workspace, unique, word_count, first_sample, second_sample, ratio_sums.pair_sums[row, pair]
                )
                pair += 1
        for sample in range(sample_count):
            haplotype_count = assign_haplotypes(unique, word_count, sample, haplotype_count, False)
        for copy in range(copy_count):
            haplotypes[row, bounds[0, DIPLOID] + copy] = unique.haplotype_indices[unique.entry_indices[copy]]


@inlined
def _fill_base_masks(workspace: _LocusWorkspace, unique: UniqueSequences, word_count: int, sample: int) -> None:
    """Fill the bit masks of the sites at which ``sample`` has each base."""
    for word in range(word_count):
        a = c = g = t = np.uint64(0)
        planes = unique.planes[word]
        for entry in range(unique.sample_offsets[sample], unique.sample_offsets[sample + 1]):
            high, low, known = planes[HIGH_BIT, entry], planes[LOW_BIT, entry], planes[KNOWN_BIT, entry]
            a, c, g, t = a | (known & ~(high | low)), c | (low & ~high), g | (high & ~low), t | (high & low)
        base_masks = workspace.base_masks[sample, word]
        base_masks[0], base_masks[1], base_masks[2], base_masks[3] = a, c, g, t


@inlined
def _find_segregating_sites(workspace: _LocusWorkspace, word: int, first_sample: int, second_sample: int) -> np.uint64:
    """Return the bit mask of the sites that segregate in the union of two samples, which may be the same."""
    observed = segregating = np.uint64(0)
    for base in range(4):
        sites = workspace.base_masks[first_sample, word, base] | workspace.base_masks[second_sample, word, base]
        observed, segregating = observed | sites, segregating | (observed & sites)
    return segregating


@inlined
def _sum_differences(workspace: _LocusWorkspace, unique: UniqueSequences, word_count: int) -> None:
    """Sum the pairwise differences within and between samples, comparing each pair of unique sequences once."""
    sample_count, sample_offsets, distances = len(workspace.sequence_counts), unique.sample_offsets, workspace.distances
    for first_sample in range(sample_count):
        workspace.difference_sums[first_sample, :] = 0
        workspace.difference_squares[first_sample] = 0
        for entry in range(sample_offsets[first_sample], sample_offsets[first_sample + 1]):
            next_entry = np.uint32(entry + 1)
            distances[next_entry : sample_offsets[-1]] = 0
            for word in range(word_count):
                for other_entry in range(next_entry, sample_offsets[-1]):
                    distances[other_entry] += count_differences(
                        unique.planes[word], entry, unique.planes[word], other_entry
                    )
            for second_sample in range(first_sample, sample_count):
                total = squares = 0
                for other_entry in range(
                    max(next_entry, sample_offsets[second_sample]), sample_offsets[second_sample + 1]
                ):
                    total += unique.copy_counts[other_entry] * distances[other_entry]
                    squares += unique.copy_counts[other_entry] * distances[other_entry] ** 2
                workspace.difference_sums[first_sample, second_sample] += unique.copy_counts[entry] * total
                workspace.difference_squares[first_sample] += (
                    (second_sample == first_sample) * unique.copy_counts[entry] * float(squares)
                )


@inlined
def _add_sample_statistics(
    workspace: _LocusWorkspace, unique: UniqueSequences, word_count: int, sample: int, output: Floats
) -> None:
    """Add the contribution of one locus to ``output``, the (family, 2) sums of ``sample``."""
    sequence_count = workspace.sequence_counts[sample]
    site_count, minor_sum, minor_squares = _sum_minor_base_counts(workspace, unique, word_count, sample)
    minor_mean = minor_sum / max(site_count, 1)
    add_ratio_term(output, _PSS, _count_private_sites(workspace, word_count, sample), 1)
    add_ratio_term(output, _MNS, minor_mean, 1)
    add_ratio_term(output, _VNS, (minor_squares * site_count - minor_sum * minor_sum) / max(site_count, 1) ** 2, 1)
    if sequence_count > 0:
        add_ratio_term(output, _NHA, assign_haplotypes(unique, word_count, sample, 0, False), 1)
        add_ratio_term(output, _NSS, site_count, 1)
    pair_count, difference_sum = sequence_count * (sequence_count - 1) / 2, workspace.difference_sums[sample, sample]
    if pair_count > 0:
        add_ratio_term(output, _MPD, difference_sum / pair_count, 1)
        harmonic_sums = workspace.harmonic_sums[sample]
        tajimas_d = _compute_tajimas_d(sequence_count, site_count, difference_sum / pair_count, harmonic_sums)
        add_ratio_term(output, _DTA, tajimas_d, 1)
    if pair_count > 1:
        centred_squares = workspace.difference_squares[sample] - difference_sum * difference_sum / pair_count
        add_ratio_term(output, _VPD, centred_squares / (pair_count - 1), 1)


@inlined
def _sum_minor_base_counts(
    workspace: _LocusWorkspace, unique: UniqueSequences, word_count: int, sample: int
) -> tuple[int, int, int]:
    """Return the number of segregating sites, and the sum and sum of squares of their minor base counts."""
    site_count = total = squares = 0
    one = np.uint64(1)
    for word in range(word_count):
        planes, remaining_sites = unique.planes[word], _find_segregating_sites(workspace, word, sample, sample)
        while remaining_sites:
            bit = np.uint64(find_lowest_bit(remaining_sites))
            remaining_sites &= remaining_sites - one
            known_count = high_count = low_count = high_low_count = 0
            for entry in range(unique.sample_offsets[sample], unique.sample_offsets[sample + 1]):
                copy_count = unique.copy_counts[entry]
                is_high, is_low = (planes[HIGH_BIT, entry] >> bit) & one, (planes[LOW_BIT, entry] >> bit) & one
                known_count += copy_count * to_int64((planes[KNOWN_BIT, entry] >> bit) & one)
                high_count += copy_count * to_int64(is_high)
                low_count += copy_count * to_int64(is_low)
                high_low_count += copy_count * to_int64(is_high & is_low)
            minor_count = known_count
            for count in (
                known_count - high_count - low_count + high_low_count,
                low_count - high_low_count,
                high_count - high_low_count,
                high_low_count,
            ):
                minor_count = min(minor_count, count if count > 0 else known_count)
            site_count, total, squares = site_count + 1, total + minor_count, squares + minor_count * minor_count
    return site_count, total, squares


@inlined
def _count_private_sites(workspace: _LocusWorkspace, word_count: int, sample: int) -> int:
    """Count the sites that segregate in ``sample`` and in no other sample."""
    private_count = 0
    for word in range(word_count):
        sites = _find_segregating_sites(workspace, word, sample, sample)
        for other_sample in range(len(workspace.sequence_counts)):
            if other_sample != sample:
                sites &= ~_find_segregating_sites(workspace, word, other_sample, other_sample)
        private_count += count_bits(sites)
    return private_count


@inlined
def _compute_tajimas_d(n: int, site_count: int, mean_differences: float, harmonic_sums: Floats) -> float:
    """Return D for ``n`` sequences (Tajima 1989, equation 38), or 0 where it is undefined.

    It is undefined without segregating sites, or with fewer than four sequences.
    """
    if site_count == 0 or n < 4:
        return 0.0
    a1, a2 = harmonic_sums[0], harmonic_sums[1]
    c1 = (n + 1) / (3 * (n - 1)) - 1 / a1
    c2 = 2 * (n * n + n + 3) / (9 * n * (n - 1)) - (n + 2) / (a1 * n) + a2 / a1**2
    variance = c1 / a1 * site_count + c2 / (a1**2 + a2) * site_count * (site_count - 1)
    return float(mean_differences - site_count / a1) / math.sqrt(variance)


@inlined
def _add_pair_statistics(
    workspace: _LocusWorkspace,
    unique: UniqueSequences,
    word_count: int,
    first_sample: int,
    second_sample: int,
    output: Floats,
) -> None:
    """Add the contribution of one locus to ``output``, the (family, 2) sums of a pair of samples."""
    first_count, second_count = workspace.sequence_counts[first_sample], workspace.sequence_counts[second_sample]
    if first_count + second_count > 0:
        haplotype_count = assign_haplotypes(unique, word_count, first_sample, 0, True)
        haplotype_count = assign_haplotypes(unique, word_count, second_sample, haplotype_count, True)
        add_ratio_term(output, _NH2, haplotype_count, 1)
        site_count = 0
        for word in range(word_count):
            site_count += count_bits(_find_segregating_sites(workspace, word, first_sample, second_sample))
        add_ratio_term(output, _NS2, site_count, 1)
    within_pair_count = (first_count * (first_count - 1) + second_count * (second_count - 1)) / 2
    within = (
        workspace.difference_sums[first_sample, first_sample] + workspace.difference_sums[second_sample, second_sample]
    ) / max(within_pair_count, 1.0)
    between = workspace.difference_sums[first_sample, second_sample] / max(first_count * second_count, 1)
    if within_pair_count > 0:
        add_ratio_term(output, _MP2, within, 1)
    if first_count * second_count > 0:
        add_ratio_term(output, _MPB, between, 1)
    if first_count * second_count > 0 and within_pair_count > 0:
        add_ratio_term(output, _HST, between - within, between)
