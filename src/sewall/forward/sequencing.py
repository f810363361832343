"""Pool sequencing: allele counts in a set of genomes, and binomial read counts."""

from typing import NamedTuple

import numpy as np

from sewall.core import Bits, Ints, allocate_workspace, count_bits, draw_bits, inlined, kernel, to_int64
from sewall.forward.recombination import MosaicGenomes

_NULL = -1


class _SweepLineState(NamedTuple):
    """State of a sweep-line pass over the SNPs.

    Attributes
    ----------
    copy_counts
        Number of pooled genomes that copy each founder haplotype at the current SNP.
    bit_planes
        ``copy_counts`` in bit-sliced form, of shape (binary digit, word), packed like the founders' alleles.
    current_segment
        Current segment index of each pooled genome.
    event_head, event_next
        Linked lists of the pooled genomes whose current segment ends at each SNP: heads of shape (SNP + 1,) and links
        of shape (pooled genome,).
    """

    copy_counts: Ints
    bit_planes: Bits
    current_segment: Ints
    event_head: Ints
    event_next: Ints


def count_alleles(packed_alleles: Bits, genomes: MosaicGenomes, genome_indices: Ints) -> Ints:
    """Return the number of copies of each SNP's ``allele`` in the genomes at ``genome_indices``.

    ``packed_alleles`` holds the founder haplotypes, with shape (SNP, word).
    """
    snp_count, word_count = packed_alleles.shape
    state = _SweepLineState(
        allocate_workspace(64 * word_count, np.int64),
        allocate_workspace((len(genome_indices).bit_length(), word_count), np.uint64),
        genomes.segment_offsets[genome_indices],
        np.full(snp_count + 1, _NULL, np.int32),
        allocate_workspace(len(genome_indices), np.int32),
    )
    allele_counts = np.empty(snp_count, np.int32)
    _count_alleles(packed_alleles, genomes, state, allele_counts)
    return allele_counts


@kernel
def _count_alleles(packed_alleles: Bits, genomes: MosaicGenomes, state: _SweepLineState, allele_counts: Ints) -> None:
    """Fill ``allele_counts`` by intersecting each SNP's founder alleles with the bit planes of the copy counts."""
    plane_count = 0  # bit length of the largest copy count so far
    for genome in range(len(state.current_segment)):
        plane_count = max(plane_count, _activate_segment(genomes, state, genome))
    for snp_index in range(len(allele_counts)):
        genome = state.event_head[snp_index]
        while genome != _NULL:
            next_genome = state.event_next[genome]
            _update_copy_count(state, genomes.segment_sources[state.current_segment[genome]], -1)
            state.current_segment[genome] += 1
            plane_count = max(plane_count, _activate_segment(genomes, state, genome))
            genome = next_genome
        total = 0
        for plane in range(plane_count):
            carrier_count = 0
            for word in range(packed_alleles.shape[1]):
                carrier_count += count_bits(packed_alleles[snp_index, word] & state.bit_planes[plane, word])
            total += carrier_count << plane
        allele_counts[snp_index] = total


@inlined
def _activate_segment(genomes: MosaicGenomes, state: _SweepLineState, genome: int) -> int:
    """Count the current segment of ``genome`` and schedule its end; return the number of bit planes changed."""
    segment = state.current_segment[genome]
    end = genomes.segment_ends[segment]
    state.event_next[genome], state.event_head[end] = state.event_head[end], genome
    return _update_copy_count(state, genomes.segment_sources[segment], 1)


@inlined
def _update_copy_count(state: _SweepLineState, haplotype: int, increment: int) -> int:
    """Add ``increment`` (1 or -1) to a haplotype's copy count; return the number of low bit planes that flip."""
    previous_count = state.copy_counts[haplotype]
    state.copy_counts[haplotype] = previous_count + increment
    flipped_count = count_bits(np.uint64(previous_count ^ (previous_count + increment)))
    for plane in range(flipped_count):
        state.bit_planes[plane, haplotype >> 6] ^= np.uint64(1) << np.uint64(haplotype & 63)
    return flipped_count


def sample_reads(rng_state: Bits, allele_counts: Ints, genome_count: int, coverage: Ints) -> Ints:
    """Return binomial read counts of each SNP's allele, of shape (SNP,).

    ``allele_counts`` is the number of copies among the pool's ``genome_count`` genomes, and ``coverage`` the total
    number of reads, both of shape (SNP,).
    """
    read_counts = np.empty(len(allele_counts), np.int32)
    _sample_reads(rng_state, allele_counts, genome_count, coverage, read_counts)
    return read_counts


@kernel
def _sample_reads(rng_state: Bits, allele_counts: Ints, genome_count: int, coverage: Ints, read_counts: Ints) -> None:
    """Fill ``read_counts``. Monomorphic SNPs consume no random numbers."""
    for snp_index in range(len(allele_counts)):
        if allele_counts[snp_index] == 0 or allele_counts[snp_index] == genome_count:
            read_counts[snp_index] = coverage[snp_index] if allele_counts[snp_index] else 0
        else:
            frequency = allele_counts[snp_index] / genome_count
            read_counts[snp_index] = _sample_binomial_bitwise(rng_state, to_int64(coverage[snp_index]), frequency)


@inlined
def _sample_binomial_bitwise(rng_state: Bits, trial_count: int, probability: float) -> int:
    """Sample a binomial variate by comparing all trials' uniform variates with ``probability``, one bit at a time.

    Each bit resolves half of the remaining trials on average.
    """
    probability_bits, success_count = to_int64(probability * 2.0**63), 0
    while trial_count:
        resolved_count, remaining_count = 0, trial_count
        while remaining_count > 64:
            resolved_count, remaining_count = resolved_count + count_bits(draw_bits(rng_state)), remaining_count - 64
        resolved_count += count_bits(draw_bits(rng_state) >> np.uint64(64 - remaining_count))
        success_count += resolved_count * ((probability_bits >> 62) & 1)
        trial_count, probability_bits = trial_count - resolved_count, probability_bits << 1
    return success_count
