"""A recorder that stores the full genealogy of one locus."""

from typing import NamedTuple, Self

import numpy as np

from sewall.coalescent.ancestry import (
    Interval,
    PopulationState,
    add_tips,
    finish_interval,
    move_last_lineages,
    move_random_lineages,
    simulate_ancestry,
    swap_with_last,
)
from sewall.coalescent.schedule import Schedule
from sewall.coalescent.tips import TipLayout
from sewall.core import (
    Floats,
    Ints,
    allocate_workspace,
    draw_distinct_pair,
    draw_uniform,
    implements,
    inlined,
    to_int64,
)


class Genealogy(NamedTuple):
    """Preallocated arrays for one genealogy.

    A multiple merger within one generation is stored as a chain of binary nodes of equal time.
    """

    parent: Ints  # (node,)
    time: Floats  # (node,): the same array as state.node_times
    lineages: Ints  # (population, tip)
    state: PopulationState

    @classmethod
    def allocate(cls, schedule: Schedule, max_tip_count: int) -> Self:
        """Allocate arrays for genealogies of up to ``max_tip_count`` tips."""
        state = PopulationState.allocate(schedule, max_tip_count)
        return cls(
            parent=allocate_workspace(2 * max_tip_count + 2, dtype=np.uint32),
            time=state.node_times,
            lineages=allocate_workspace((schedule.sizes.shape[1], max_tip_count + 1), dtype=np.uint32),
            state=state,
        )


@inlined
def simulate_genealogy(
    tree: Genealogy, schedule: Schedule, row: int, tip_layout: TipLayout, locus: int, seed: np.uint64
) -> int:
    """Simulate the genealogy of ``locus`` with the parameter values of ``row``, writing it to ``tree``.

    Return the index of the root, which is the last node, or -1 if the locus has no tips.
    """
    tree.state.rng_state[0] = seed
    return simulate_ancestry(
        tree, schedule, row, tip_layout.tip_offsets[locus], tip_layout.copies_per_individual[locus]
    )


@implements(add_tips, Genealogy)
def _add_tips(tree: Genealogy, population: int, sample: int, first_tip: int, end_tip: int, time: float) -> None:
    free_slots, times = tree.lineages[population, tree.state.lineage_counts[population] :], tree.time[first_tip:end_tip]
    for offset in range(len(times)):
        free_slots[offset] = first_tip + offset
        times[offset] = time


@implements(move_last_lineages, Genealogy)
def _move_last_lineages(tree: Genealogy, source: int, target: int, move_count: int) -> None:
    lineage_counts = tree.state.lineage_counts
    migrants = tree.lineages[source, lineage_counts[source] - move_count : lineage_counts[source]]
    free_slots = tree.lineages[target, lineage_counts[target] :]
    for offset in range(len(migrants)):
        free_slots[offset] = migrants[offset]


@implements(swap_with_last, Genealogy)
def _swap_with_last(tree: Genealogy, population: int, lineage_index: int) -> None:
    lineages, last_index = tree.lineages[population], to_int64(tree.state.lineage_counts[population]) - 1
    lineages[lineage_index], lineages[last_index] = lineages[last_index], lineages[lineage_index]


@implements(move_random_lineages, Genealogy)
def _move_random_lineages(tree: Genealogy, source: int, target: int, probability: float) -> int:
    lineage_counts = tree.state.lineage_counts
    source_count, target_count = np.uint32(0), lineage_counts[target]
    for lineage in tree.lineages[source, : lineage_counts[source]]:
        # Write to both populations and increment one count, since a branch here is unpredictable.
        tree.lineages[source, source_count] = tree.lineages[target, target_count] = lineage
        is_migrant = draw_uniform(tree.state.rng_state) < probability
        target_count, source_count = np.uint32(target_count + is_migrant), np.uint32(source_count + (not is_migrant))
    return to_int64(target_count - lineage_counts[target])


@implements(finish_interval, Genealogy)
def _finish_interval(tree: Genealogy, interval: Interval) -> None:
    """Merge a pair of lineages for each node of ``interval``, and move the last lineage into the vacated slot.

    In a generation, the lineages that have distinct parents come first, and the next one joins one of them.
    """
    state, lineages = tree.state, tree.lineages[interval.population]
    for merger_index in range(interval.recent_count - interval.older_count):
        node, lineage_count = np.uint64(interval.first_node + merger_index), interval.recent_count - merger_index
        if interval.is_generation:
            low_index, high_index = state.parent_indices[node], state.parent_counts[node]
            tree.time[node] = interval.end_time
        else:
            low_index, high_index = draw_distinct_pair(state.rng_state, lineage_count)
        first_child, second_child = lineages[low_index], lineages[high_index]
        tree.parent[first_child] = tree.parent[second_child] = node
        lineages[low_index] = node
        lineages[high_index] = lineages[np.uint64(lineage_count - 1)]
