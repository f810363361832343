"""Genomes as mosaics of founder haplotypes, and the meioses that produce the next generation.

The cost of copying segments is independent of the number of SNPs in them. Only the targets of selection, which are
needed in every generation, are stored as explicit alleles.
"""

from typing import NamedTuple

import numpy as np

from sewall.core import (
    Bits,
    Floats,
    InputError,
    Ints,
    draw_bits,
    draw_exponential,
    inlined,
    kernel,
    to_int64,
)

MAX_SEGMENTS = 2**27  # per generation of one population: 1 GB


class MosaicGenomes(NamedTuple):
    """The genomes of one generation in compressed sparse row layout. Individual ``i`` starts at genome ``ploidy * i``.

    Attributes
    ----------
    segment_offsets
        Index of each genome's first segment, of shape (genome + 1,).
    segment_ends
        Exclusive end SNP index of each segment.
    segment_sources
        Founder haplotype of each segment.
    favoured_alleles
        Shape (genome, target); 1 where the genome has the favoured allele.
    """

    segment_offsets: Ints
    segment_ends: Ints
    segment_sources: Ints
    favoured_alleles: Ints

    @staticmethod
    def from_haplotypes(haplotypes: Ints, snp_count: int, favoured_alleles: Ints) -> MosaicGenomes:
        """Build genomes that each consist of one whole founder haplotype."""
        genome_count = len(haplotypes)
        return MosaicGenomes(
            np.arange(genome_count + 1),
            np.full(genome_count, snp_count, np.int32),
            haplotypes.astype(np.int32),
            favoured_alleles,
        )

    def concatenate(self, other: MosaicGenomes) -> MosaicGenomes:
        """Return these genomes followed by those of ``other``."""
        segment_count = self.segment_offsets[-1]
        return MosaicGenomes(
            np.concatenate([self.segment_offsets[:-1], other.segment_offsets + segment_count]),
            np.concatenate([self.segment_ends[:segment_count], other.segment_ends]),
            np.concatenate([self.segment_sources[:segment_count], other.segment_sources]),
            np.concatenate([self.favoured_alleles, other.favoured_alleles]),
        )


class GeneticMap(NamedTuple):
    """Map positions and chromosome boundaries, in the form that the kernels use."""

    map_positions: Floats  # Morgans, shape (sex, SNP)
    chromosome_ends: Ints
    target_offsets: Ints  # number of targets before each SNP, shape (SNP + 1,)


@inlined
def _search_sorted(sorted_values: Floats | Ints, start: int, end: int, value: float) -> int:
    """Return the first index in [start, end) whose element exceeds ``value``, or ``end - 1``, without branching."""
    interval_size = end - start
    while interval_size > 1:
        half = interval_size >> 1
        start += half & -to_int64(sorted_values[np.uint64(start + half - 1)] <= value)
        interval_size -= half
    return start


def generate_offspring(
    rng_state: Bits, genetic_map: GeneticMap, parent_genomes: MosaicGenomes, parents: Ints, ploidy: int
) -> MosaicGenomes:
    """Return the offspring's genomes. ``parents`` holds mother and father indices, with shape (2, offspring).

    A diploid receives one gamete from each parent. A haploid is one recombinant of its two parents.
    """
    genome_count = ploidy * parents.shape[1]
    parent_genome_count, target_count = parent_genomes.favoured_alleles.shape
    capacity = int(1.25 * parent_genomes.segment_offsets[-1] * genome_count / parent_genome_count) + 4 * genome_count
    segment_offsets = np.zeros(genome_count + 1, np.int64)
    favoured_alleles = np.empty((genome_count, target_count), np.uint8)
    while capacity <= MAX_SEGMENTS:
        offspring_genomes = MosaicGenomes(
            segment_offsets, np.empty(capacity, np.int32), np.empty(capacity, np.int32), favoured_alleles
        )
        if _generate_offspring(
            rng_state.copy(), genetic_map, parent_genomes, parents, ploidy, offspring_genomes, rng_state
        ):
            return offspring_genomes
        capacity *= 2
    raise InputError(
        f"Recombination has split one generation's genomes into more than the limit of {MAX_SEGMENTS:,} segments. "
        "Simulate fewer chromosomes, individuals or generations."
    )


@kernel
def _generate_offspring(
    rng_state: Bits,
    genetic_map: GeneticMap,
    parent_genomes: MosaicGenomes,
    parents: Ints,
    ploidy: int,
    offspring_genomes: MosaicGenomes,
    final_rng_state: Bits,
) -> bool:
    """Fill ``offspring_genomes``; return False if its segment arrays are too small.

    ``final_rng_state`` is updated only on success, so a retry with larger arrays produces the same offspring.
    """
    for genome in range(len(offspring_genomes.favoured_alleles)):
        if ploidy == 2:
            sex = genome & 1
            first_strand = 2 * parents[sex, genome >> 1]
            second_strand = first_strand + 1
        else:
            sex, first_strand, second_strand = 0, parents[0, genome], parents[1, genome]
        if not _simulate_meiosis(
            rng_state,
            genetic_map,
            genetic_map.map_positions[sex],
            parent_genomes,
            first_strand,
            second_strand,
            offspring_genomes,
            genome,
        ):
            return False
    final_rng_state[0] = rng_state[0]
    return True


@inlined
def _simulate_meiosis(
    rng_state: Bits,
    genetic_map: GeneticMap,
    map_positions: Floats,
    parent_genomes: MosaicGenomes,
    first_strand: int,
    second_strand: int,
    offspring_genomes: MosaicGenomes,
    genome: int,
) -> bool:
    """Write one recombinant of two parental strands to ``genome``; return False if the segment arrays are full.

    Crossovers follow a Poisson process along each chromosome.
    """
    offspring_genomes.segment_offsets[genome + 1] = offspring_genomes.segment_offsets[genome]
    start_snp, strand_sum = 0, first_strand + second_strand
    for chromosome_end in genetic_map.chromosome_ends:
        strand = first_strand + (second_strand - first_strand) * to_int64(draw_bits(rng_state) & np.uint64(1))
        crossover_position = map_positions[start_snp]
        while start_snp < chromosome_end:
            crossover_position += draw_exponential(rng_state)
            end_snp = chromosome_end
            if crossover_position < map_positions[chromosome_end - 1]:
                end_snp = _search_sorted(map_positions, start_snp, chromosome_end, crossover_position)
            if end_snp > start_snp and not _copy_segments(
                genetic_map, parent_genomes, strand, start_snp, end_snp, offspring_genomes, genome
            ):
                return False
            start_snp, strand = end_snp, strand_sum - strand
    return True


@inlined
def _copy_segments(
    genetic_map: GeneticMap,
    source: MosaicGenomes,
    strand: int,
    start_snp: int,
    end_snp: int,
    destination: MosaicGenomes,
    genome: int,
) -> bool:
    """Append SNPs [start_snp, end_snp) of ``strand`` in ``source`` to ``genome`` in ``destination``.

    Return False if the segment arrays of ``destination`` are full.
    """
    first_segment, end_segment = source.segment_offsets[strand], source.segment_offsets[strand + 1]
    if start_snp:
        first_segment = _search_sorted(source.segment_ends, first_segment, end_segment, start_snp)
    segment_count = destination.segment_offsets[genome + 1]
    if segment_count + end_segment - first_segment > len(destination.segment_ends):
        return False
    if start_snp and destination.segment_sources[segment_count - 1] == source.segment_sources[first_segment]:
        segment_count -= 1  # same founder haplotype: extend the previous segment
    read_index, write_index = np.uint64(first_segment), np.uint64(segment_count)
    while source.segment_ends[read_index] < end_snp:
        segment_end, haplotype = source.segment_ends[read_index], source.segment_sources[read_index]
        destination.segment_ends[write_index], destination.segment_sources[write_index] = segment_end, haplotype
        read_index, write_index = read_index + np.uint64(1), write_index + np.uint64(1)
    destination.segment_sources[write_index] = source.segment_sources[read_index]
    destination.segment_ends[write_index] = end_snp
    destination.segment_offsets[genome + 1] = to_int64(write_index) + 1
    source_alleles, destination_alleles = source.favoured_alleles[strand], destination.favoured_alleles[genome]
    target_offsets = genetic_map.target_offsets
    for target_index in range(np.uint64(target_offsets[start_snp]), np.uint64(target_offsets[end_snp])):
        destination_alleles[target_index] = source_alleles[target_index]
    return True
