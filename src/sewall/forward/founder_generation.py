"""Founder haplotypes from a constant-size population, by the sequentially Markov coalescent (Marjoram and Wall 2006).

One marginal genealogy is updated along the chromosome. Each event occurs at a uniformly random point on its branches: a
mutation creates a SNP, and a recombination prunes the branch and regrafts it. Time is in units of 2N generations.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from sewall.core import (
    Bits,
    Floats,
    InputError,
    Ints,
    Workers,
    allocate_workspace,
    create_generator,
    create_rng_state,
    draw_exponential,
    draw_integer,
    draw_uniform,
    inlined,
    kernel,
    stored_as,
    validate_integer_range,
    validate_limit,
    validate_range,
)
from sewall.forward.founders import MAX_ALLELES, MAX_HAPLOTYPES, Founders, build_uniform_map, count_words

MAX_RHO = 10_000_000  # population recombination rate 4Nr, summed over all chromosomes

_NULL = -1
_MUTATION_OVERSAMPLING = 1.25


@dataclass(frozen=True, kw_only=True)
class Stock:
    """Configuration of generated founders. The defaults resemble inbred *Drosophila* lines on one chromosome arm.

    Attributes
    ----------
    snps
        Number of SNPs, summed over all chromosomes.
    haplotypes
        Number of distinct haplotypes.
    chromosomes
        Number of chromosomes.
    length
        Length of each chromosome in bases.
    ld_distance
        Distance in bases over which the population recombination rate 4Nr is 1.
    min_frequency
        Minimum minor allele frequency.
    inbred
        If true, each haplotype forms a homozygous individual; otherwise haplotypes are paired.
    cm_per_mb
        Recombination rate of the genetic map, in cM/Mb.
    """

    snps: int = field(default=80_000, metadata=stored_as("snps"))
    haplotypes: int = field(default=200, metadata=stored_as("haplotypes"))
    chromosomes: int = field(default=1, metadata=stored_as("chromosomes"))
    length: int = field(default=20_000_000, metadata=stored_as("length"))
    ld_distance: float = field(default=200.0, metadata=stored_as("ld_distance"))
    min_frequency: float = field(default=0.01, metadata=stored_as("min_frequency"))
    inbred: bool = field(default=True, metadata=stored_as("inbred"))
    cm_per_mb: float = field(default=1.5, metadata=stored_as("cm_per_mb"))

    def __post_init__(self) -> None:
        validate_integer_range("The number of founder haplotypes", self.haplotypes, 2, MAX_HAPLOTYPES)
        validate_integer_range("The number of chromosomes", self.chromosomes, 1, 1000)
        validate_integer_range("The length of a chromosome", self.length, 10, 2**31 - 1)
        validate_integer_range("The number of SNPs", self.snps, self.chromosomes, self.chromosomes * self.length // 2)
        validate_limit("The founders", self.snps * max(self.haplotypes, 512), MAX_ALLELES, "alleles")
        min_ld_distance = self.chromosomes * self.length / MAX_RHO
        validate_range("The distance of linkage disequilibrium", self.ld_distance, min_ld_distance, 1e15)
        validate_range("The minimum frequency of a founder allele", self.min_frequency, 0, 0.3)
        validate_range("The recombination rate in cM/Mb", self.cm_per_mb, 0, 10_000)
        if not self.inbred and self.haplotypes % 2:
            raise InputError(f"{self.haplotypes} haplotypes cannot be paired into individuals. Give an even number.")


def generate_founders(stock: Stock, seed: int, workers: Workers | None = None) -> Founders:
    """Simulate founder haplotypes with linkage disequilibrium. The counted allele is the derived one.

    Parameters
    ----------
    stock
        Numbers of SNPs, haplotypes and chromosomes, and the recombination parameters.
    seed
        Seed of the random number generator.
    workers
        Threads that simulate the chromosomes. By default, the calling thread.
    """
    packed_alleles = np.empty((stock.snps, count_words(stock.haplotypes)), dtype=np.uint64)
    alleles_by_chromosome = dict(enumerate(np.array_split(packed_alleles, stock.chromosomes), 1))

    def simulate_sites(chromosome_number: int) -> pl.DataFrame:
        chromosome_alleles = alleles_by_chromosome[chromosome_number]
        rng = create_generator(seed, "founders", chromosome_number)
        positions = _simulate_chromosome(stock, chromosome_alleles, rng)
        derived_bases = rng.integers(4, size=len(chromosome_alleles))
        ancestral_bases = (derived_bases + rng.integers(1, 4, size=len(chromosome_alleles))) % 4
        nucleotides = pl.Series(list("ATCG"))
        columns = {
            "chrom": f"chr{chromosome_number}",
            "pos": positions,
            "allele": nucleotides[derived_bases],
            "other": nucleotides[ancestral_bases],
        }
        return pl.DataFrame(columns)

    sites = pl.concat((workers or Workers()).map(simulate_sites, alleles_by_chromosome))
    individuals = np.arange(stock.haplotypes).repeat(2 if stock.inbred else 1).reshape(-1, 2)
    return Founders(
        sites=sites,
        packed_alleles=packed_alleles,
        individuals=individuals,
        map_positions=build_uniform_map(sites, stock.cm_per_mb),
    )


class _MarginalTree(NamedTuple):
    """A genealogy with one lineage per haplotype, which extends from time 0 until it coalesces into another.

    Attributes
    ----------
    height
        Coalescence time of each lineage; infinite for the root lineage.
    parent
        The lineage into which each one coalesces, or ``_NULL`` for the root.
    first_child, next_sibling
        Linked lists of the lineages that coalesce into each lineage.
    root
        Index of the root lineage, as an array of shape (1,).
    queue
        Work array for breadth-first traversal.
    """

    height: Floats
    parent: Ints
    first_child: Ints
    next_sibling: Ints
    root: Ints
    queue: Ints


def _simulate_chromosome(founder_config: Stock, packed_alleles: Bits, rng: np.random.Generator) -> Ints:
    """Fill ``packed_alleles`` of shape (SNP, word), and return the SNP positions in bases, in increasing order."""
    haplotype_count, snp_count = founder_config.haplotypes, len(packed_alleles)
    min_allele_count = max(1, math.ceil(founder_config.min_frequency * haplotype_count - 1e-9))
    # Under neutrality, the expected number of SNPs with i derived copies is theta / i.
    snps_per_theta = (1 / np.arange(min_allele_count, haplotype_count - min_allele_count + 1)).sum()
    theta = _MUTATION_OVERSAMPLING * snp_count / snps_per_theta
    rho = founder_config.length / founder_config.ld_distance
    relative_positions = np.empty(snp_count)
    while True:
        tree = _MarginalTree(
            height=allocate_workspace(haplotype_count),
            parent=allocate_workspace(haplotype_count, np.int64, fill=_NULL),
            first_child=allocate_workspace(haplotype_count, np.int64, fill=_NULL),
            next_sibling=allocate_workspace(haplotype_count, np.int64, fill=_NULL),
            root=allocate_workspace(1, np.int64),
            queue=allocate_workspace(haplotype_count, np.int64),
        )
        rng_state = create_rng_state(rng)
        if _run_smc(rng_state, tree, rho, theta, min_allele_count, packed_alleles, relative_positions) >= snp_count:
            break
        theta *= 2
    order = np.argsort(relative_positions)
    packed_alleles[:] = packed_alleles[order]
    positions = (relative_positions[order] * (founder_config.length - snp_count)).astype(np.int64)
    return positions + np.arange(1, snp_count + 1)  # the offsets make the positions unique


@kernel
def _run_smc(
    rng_state: Bits,
    tree: _MarginalTree,
    rho: float,
    theta: float,
    min_allele_count: int,
    packed_alleles: Bits,
    relative_positions: Floats,
) -> int:
    """Simulate one chromosome, and return the number of SNPs with at least ``min_allele_count`` copies of each allele.

    ``rho`` and ``theta`` are the population recombination and mutation rates of the whole chromosome. A reservoir
    sample of the SNPs fills ``packed_alleles`` and ``relative_positions`` (in [0, 1), unsorted).
    """
    _initialise_tree(rng_state, tree)
    position, snp_count = 0.0, 0
    while True:
        tmrca = _compute_tmrca(tree)
        total_length = _compute_total_length(tree, tmrca)
        position += draw_exponential(rng_state) / (total_length * (rho + theta) / 2)
        if position >= 1:
            return snp_count
        lineage, time = _locate_branch_point(tree, tmrca, draw_uniform(rng_state) * total_length)
        if draw_uniform(rng_state) * (rho + theta) < rho:
            _apply_recombination(rng_state, tree, lineage, time)
            continue
        carrier_count = _list_descendants(tree, lineage, time)
        if min_allele_count <= carrier_count <= len(tree.height) - min_allele_count:
            reservoir_index = (
                snp_count if snp_count < len(relative_positions) else draw_integer(rng_state, snp_count + 1)
            )
            snp_count += 1
            if reservoir_index < len(relative_positions):
                relative_positions[reservoir_index] = position
                _set_bits(packed_alleles[reservoir_index], tree.queue[:carrier_count])


@inlined
def _initialise_tree(rng_state: Bits, tree: _MarginalTree) -> None:
    """Build a coalescent tree by adding lineages one at a time to the tree of the preceding ones."""
    tree.height[0] = math.inf
    for lineage in range(1, len(tree.height)):
        parent, time = _sample_coalescence(rng_state, tree, lineage, 0.0)
        _attach_lineage(tree, lineage, parent, time)


@inlined
def _sample_coalescence(rng_state: Bits, tree: _MarginalTree, lineage_count: int, time: float) -> tuple[int, float]:
    """Return the lineage with which a floating lineage coalesces after ``time``, and the coalescence time.

    Uses rejection sampling: an event with a lineage that has already coalesced is discarded.
    """
    while True:
        time += draw_exponential(rng_state) / lineage_count
        partner = draw_integer(rng_state, lineage_count)
        if tree.height[partner] > time:
            return partner, time


@inlined
def _attach_lineage(tree: _MarginalTree, lineage: int, parent: int, time: float) -> None:
    """Make ``lineage`` coalesce into ``parent`` at ``time``, or make it the root if ``parent`` is ``_NULL``."""
    tree.height[lineage], tree.parent[lineage] = time, parent
    if parent == _NULL:
        tree.root[0] = lineage
    else:
        tree.next_sibling[lineage], tree.first_child[parent] = tree.first_child[parent], lineage


@inlined
def _detach_lineage(tree: _MarginalTree, lineage: int) -> None:
    """Remove ``lineage`` from its parent's list of children."""
    parent = tree.parent[lineage]
    if parent == _NULL:
        return
    previous_sibling = tree.first_child[parent]
    if previous_sibling == lineage:
        tree.first_child[parent] = tree.next_sibling[lineage]
        return
    while tree.next_sibling[previous_sibling] != lineage:
        previous_sibling = tree.next_sibling[previous_sibling]
    tree.next_sibling[previous_sibling] = tree.next_sibling[lineage]


@inlined
def _compute_tmrca(tree: _MarginalTree) -> float:
    """Return the time to the most recent common ancestor."""
    child, tmrca = tree.first_child[tree.root[0]], 0.0
    while child != _NULL:
        child, tmrca = tree.next_sibling[child], max(tmrca, tree.height[child])
    return tmrca


@inlined
def _compute_total_length(tree: _MarginalTree, tmrca: float) -> float:
    """Return the total branch length below the most recent common ancestor."""
    total_length = 0.0
    for lineage in range(len(tree.height)):
        total_length += tree.height[lineage] if tree.height[lineage] < tmrca else tmrca
    return total_length


@inlined
def _locate_branch_point(tree: _MarginalTree, tmrca: float, distance: float) -> tuple[int, float]:
    """Return the lineage and time at ``distance`` along the concatenated branches."""
    for lineage in range(len(tree.height)):
        height = min(tree.height[lineage], tmrca)
        if distance < height:
            return lineage, distance
        distance -= height
    return 0, 0.0


@inlined
def _apply_recombination(rng_state: Bits, tree: _MarginalTree, lineage: int, recombination_time: float) -> None:
    """Prune ``lineage`` at ``recombination_time`` and regraft it at a sampled coalescence point."""
    partner, time = _sample_coalescence(rng_state, tree, len(tree.height), recombination_time)
    successor = _find_lowest_child_above(tree, lineage, recombination_time)
    if partner == lineage and (successor == _NULL or tree.height[successor] > time):
        return  # coalescence with the original branch leaves the tree unchanged
    _detach_lineage(tree, lineage)
    if successor != _NULL:
        _transfer_upper_branch(tree, lineage, successor, recombination_time)
    _attach_lineage(tree, lineage, successor if partner == lineage else partner, time)


@inlined
def _find_lowest_child_above(tree: _MarginalTree, lineage: int, time: float) -> int:
    """Return the first lineage that coalesces into ``lineage`` after ``time``, or ``_NULL``."""
    child, lowest_child, min_height = tree.first_child[lineage], _NULL, math.inf
    while child != _NULL:
        if time < tree.height[child] < min_height:
            lowest_child, min_height = child, tree.height[child]
        child = tree.next_sibling[child]
    return lowest_child


@inlined
def _transfer_upper_branch(tree: _MarginalTree, lineage: int, successor: int, recombination_time: float) -> None:
    """Transfer the part of ``lineage`` above ``recombination_time``, with its children, to ``successor``."""
    child, tree.first_child[lineage] = tree.first_child[lineage], _NULL
    while child != _NULL:
        next_child = tree.next_sibling[child]
        if child != successor:
            new_parent = successor if tree.height[child] > recombination_time else lineage
            _attach_lineage(tree, child, new_parent, tree.height[child])
        child = next_child
    _attach_lineage(tree, successor, tree.parent[lineage], tree.height[lineage])


@inlined
def _list_descendants(tree: _MarginalTree, lineage: int, time: float) -> int:
    """Write the haplotypes below ``lineage`` at ``time`` to the start of ``tree.queue``, and return their count."""
    tree.queue[0], queue_start, queue_end = lineage, 0, 1
    while queue_start < queue_end:
        child = tree.first_child[tree.queue[queue_start]]
        while child != _NULL:
            if tree.height[child] < time:
                tree.queue[queue_end] = child
                queue_end += 1
            child = tree.next_sibling[child]
        queue_start += 1
    return queue_end


@inlined
def _set_bits(words: Bits, haplotypes: Ints) -> None:
    """Overwrite ``words`` so that exactly the bits of ``haplotypes`` are set."""
    for word in range(len(words)):
        words[word] = 0
    for haplotype in haplotypes:
        words[haplotype >> 6] |= np.uint64(1) << np.uint64(haplotype & 63)
