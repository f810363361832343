"""Generalised stepwise mutation with single-base indels (Estoup, Jarne and Cornuet 2002)."""

from typing import NamedTuple

import numpy as np

from sewall.coalescent.batch import AncestryBatch
from sewall.coalescent.genealogy import Genealogy, simulate_genealogy
from sewall.coalescent.schedule import Schedule
from sewall.coalescent.tips import TipLayout
from sewall.core import (
    Bits,
    Floats,
    Ints,
    allocate_workspace,
    create_rng_state,
    draw_bits,
    fill_exponential,
    inlined,
    kernel,
    to_int64,
    to_unit_interval,
)

_WAITING_TIME_BATCH_SIZE = 32


class AlleleRanges(NamedTuple):
    """The allele lengths permitted at each locus, as arrays of shape (locus,) in base pairs.

    Mutated lengths are clipped to the range from ``min_length`` to ``max_length``.
    """

    motif_length: Ints
    min_length: Ints
    max_length: Ints
    root_length: Ints


class StepwiseRates(NamedTuple):
    """Parameters of the generalised stepwise mutation model, as arrays of shape (row, locus)."""

    step_rate: Floats  # stepwise mutations per gene copy and generation
    geometric_p: Floats  # a mutation spans d motifs with probability (1 - p) p^(d - 1)
    indel_rate: Floats  # single-base indels per gene copy and generation


class _MutationWorkspace(NamedTuple):
    node_lengths: Ints  # (node,): allele length in base pairs
    waiting_times: Floats  # buffer of standard exponential variates
    rng_state: Bits


def simulate_microsatellites(
    ancestry: AncestryBatch,
    tip_layout: TipLayout,
    allele_ranges: AlleleRanges,
    rates: StepwiseRates,
    rng: np.random.Generator,
) -> Ints:
    """Simulate microsatellite genotypes for a batch of data sets.

    Parameters
    ----------
    ancestry
        The demographic history of each row.
    tip_layout
        The gene copies to simulate.
    allele_ranges
        The motif length, length limits and ancestral length of each locus.
    rates
        The mutation parameters of each row and locus.
    rng
        Source of the seeds.

    Returns
    -------
    Allele lengths in base pairs, of shape (row, copy).
    """
    tree = Genealogy.allocate(ancestry.schedule, tip_layout.count_max_tips())
    seeds = ancestry.draw_genealogy_seeds(tip_layout.linkage_groups, rng)
    alleles = np.empty((len(ancestry), len(tip_layout.tip_indices)), dtype=np.int16)
    node_lengths = allocate_workspace(len(tree.parent), dtype=np.int32)
    workspace = _MutationWorkspace(node_lengths, allocate_workspace(_WAITING_TIME_BATCH_SIZE), create_rng_state(rng))
    _simulate_alleles(ancestry.schedule, tip_layout, allele_ranges, rates, seeds, tree, workspace, alleles)
    return alleles


@kernel
def _simulate_alleles(
    schedule: Schedule,
    tip_layout: TipLayout,
    allele_ranges: AlleleRanges,
    rates: StepwiseRates,
    seeds: Bits,
    tree: Genealogy,
    workspace: _MutationWorkspace,
    alleles: Ints,
) -> None:
    """Fill ``alleles[row, copy]``, using ``seeds[row, locus]`` for the genealogies."""
    for row in range(len(alleles)):
        for locus in range(len(tip_layout.copies_per_individual)):
            root = simulate_genealogy(tree, schedule, row, tip_layout, locus, seeds[row, locus])
            _mutate_lengths(tree, root, allele_ranges, rates, row, locus, workspace)
            copy_slice = slice(tip_layout.copy_offsets[locus], tip_layout.copy_offsets[locus + 1])
            tips, locus_alleles = tip_layout.tip_indices[copy_slice], alleles[row, copy_slice]
            for copy in range(len(locus_alleles)):
                locus_alleles[copy] = workspace.node_lengths[tips[copy]]


@inlined
def _mutate_lengths(
    tree: Genealogy,
    root: int,
    allele_ranges: AlleleRanges,
    rates: StepwiseRates,
    row: int,
    locus: int,
    workspace: _MutationWorkspace,
) -> None:
    """Fill ``workspace.node_lengths`` with the allele length at each node, from the root to the tips.

    Mutations are a Poisson process on the concatenated branches, so a branch without one needs no random number.
    """
    motif_length = allele_ranges.motif_length[locus]
    min_length = allele_ranges.min_length[locus]
    max_length = allele_ranges.max_length[locus]
    mean_waiting_time = min(1 / (rates.step_rate[row, locus] + rates.indel_rate[row, locus]), 1e100)
    stepwise_fraction = rates.step_rate[row, locus] * mean_waiting_time
    geometric_p = rates.geometric_p[row, locus]
    node_lengths, waiting_times, rng_state = workspace
    node_lengths[root] = allele_ranges.root_length[locus]
    node, overshoot = np.uint64(root), 0.0  # an unsigned index avoids Numba's check for negative indices
    while root > 0:
        fill_exponential(rng_state, waiting_times)
        for index in range(len(waiting_times)):
            overshoot += waiting_times[index] * mean_waiting_time  # of the next mutation, beyond the branch of `node`
            while overshoot >= 0:
                if node == 0:
                    return
                node -= np.uint64(1)
                parent = tree.parent[node]
                node_lengths[node] = node_lengths[parent]
                overshoot -= tree.time[parent] - tree.time[node]
            change = _draw_length_change(rng_state, motif_length, stepwise_fraction, geometric_p)
            node_lengths[node] = min(max(node_lengths[node] + change, min_length), max_length)


@inlined
def _draw_length_change(rng_state: Bits, motif_length: int, stepwise_fraction: float, geometric_p: float) -> int:
    """Return the length change of one mutation, in base pairs.

    One random word determines its sign, its type (stepwise or indel) and its number of steps.
    """
    word = draw_bits(rng_state)
    sign = 2 * to_int64(word & np.uint64(1)) - 1
    uniform_draw = to_unit_interval(word)
    if uniform_draw >= stepwise_fraction:
        return sign
    threshold = stepwise_fraction * geometric_p
    # Branchless for up to 3 steps.
    step_count = 1 + (uniform_draw < threshold) + (uniform_draw < threshold * geometric_p)
    threshold *= geometric_p * geometric_p
    while uniform_draw < threshold:
        step_count += 1
        threshold *= geometric_p
    return sign * step_count * motif_length
