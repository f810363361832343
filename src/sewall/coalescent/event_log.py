"""A recorder that stores only lineage counts, which suffice for one mutation and cost far less than a genealogy.

Lineages within a population are exchangeable, so the log does not store which of them coalesce or migrate. The number
of lineages that carry a mutation is sampled afterwards, forward in time, with urn models.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.coalescent.ancestry import (
    Interval,
    PopulationState,
    add_tips,
    fill_random_halves,
    finish_interval,
    move_last_lineages,
    move_random_lineages,
    simulate_ancestry,
    swap_with_last,
)
from sewall.coalescent.schedule import Schedule
from sewall.core import (
    Bits,
    Floats,
    Ints,
    allocate_workspace,
    draw_integer,
    draw_uniform,
    implements,
    inlined,
    scale_to_integer,
    to_int64,
)

_SAMPLING_ENTRY, _MIGRATION_ENTRY, _GENERATION_ENTRY, _COALESCENT_ENTRY = range(4)
# Columns of an entry. The counts are the population's lineages at the two ends of the entry. The payload is the sample,
# the source population or the first node, depending on the type.
_TYPE, _POPULATION, _RECENT_COUNT, _OLDER_COUNT, _PAYLOAD = range(5)
_ENTRY_COUNT, _TOTAL_NODE_COUNT = range(2)
_UNKNOWN = 2


class EventLog(NamedTuple):
    """Preallocated arrays for the lineage counts of one genealogy, with entries ordered backward in time."""

    entries: Ints  # (entry, 5)
    start_times: Floats  # (entry,): time of the entry's recent end, in generations
    cumulative_lengths: Floats  # (entry + 1,): total branch length of the preceding entries
    counters: Ints  # (2,): _ENTRY_COUNT, which may exceed the capacity, and _TOTAL_NODE_COUNT
    carrier_counts: Ints  # (population,): lineages with the mutation
    is_carrier: Ints  # (parent,): 0, 1 or _UNKNOWN
    state: PopulationState

    @classmethod
    def allocate(cls, schedule: Schedule, max_tip_count: int, capacity: int) -> Self:
        """Allocate a log of ``capacity`` entries for genealogies of up to ``max_tip_count`` tips."""
        return cls(
            entries=allocate_workspace((capacity, 5), dtype=np.int32),
            start_times=allocate_workspace(capacity),
            cumulative_lengths=allocate_workspace(capacity + 1),
            counters=allocate_workspace(2, dtype=np.int64),
            carrier_counts=allocate_workspace(schedule.sizes.shape[1], dtype=np.int64),
            is_carrier=allocate_workspace(max_tip_count + 1, dtype=np.uint8),
            state=PopulationState.allocate(schedule, max_tip_count),
        )


@inlined
def record_coalescent_events(
    event_log: EventLog, schedule: Schedule, row: int, tip_offsets: Ints, copies_per_individual: float
) -> float:
    """Simulate one locus with the parameter values of ``row``, and write its events to ``event_log``.

    ``tip_offsets`` has shape (sample + 1,). Return the total branch length in generations, or -1 if the number of
    entries reaches the capacity of the log.
    """
    event_log.counters[_ENTRY_COUNT], event_log.counters[_TOTAL_NODE_COUNT] = 0, 2 * to_int64(tip_offsets[-1]) - 1
    simulate_ancestry(event_log, schedule, row, tip_offsets, copies_per_individual)
    entry_count = event_log.counters[_ENTRY_COUNT]
    return float(event_log.cumulative_lengths[entry_count]) if entry_count < len(event_log.start_times) else -1.0


@inlined
def _append_entry(
    event_log: EventLog,
    entry_type: int,
    population: int,
    recent_count: int,
    older_count: int,
    payload: int,
    start_time: float,
    branch_length: float,
) -> None:
    """Append an entry. A full log overwrites its last entry but keeps counting, so that overflow can be detected."""
    entry_index = np.uint64(min(event_log.counters[_ENTRY_COUNT], len(event_log.start_times) - 1))
    entry = event_log.entries[entry_index]
    entry[_TYPE] = entry_type
    entry[_POPULATION] = population
    entry[_RECENT_COUNT] = recent_count
    entry[_OLDER_COUNT] = older_count
    entry[_PAYLOAD] = payload
    event_log.start_times[entry_index] = start_time
    event_log.cumulative_lengths[entry_index + np.uint64(1)] = event_log.cumulative_lengths[entry_index] + branch_length
    event_log.counters[_ENTRY_COUNT] += 1


@implements(add_tips, EventLog)
def _add_tips(event_log: EventLog, population: int, sample: int, first_tip: int, end_tip: int, time: float) -> None:
    recent_count = to_int64(event_log.state.lineage_counts[population])
    older_count = recent_count + to_int64(end_tip) - to_int64(first_tip)
    _append_entry(event_log, _SAMPLING_ENTRY, population, recent_count, older_count, sample, 0.0, 0.0)


@implements(move_last_lineages, EventLog)
def _move_last_lineages(event_log: EventLog, source: int, target: int, move_count: int) -> None:
    lineage_count = to_int64(event_log.state.lineage_counts[target])
    _append_entry(event_log, _MIGRATION_ENTRY, target, lineage_count, lineage_count + move_count, source, 0.0, 0.0)


@implements(swap_with_last, EventLog)
def _swap_with_last(event_log: EventLog, population: int, lineage_index: int) -> None:
    """No-op: lineages in a population are exchangeable."""


@implements(move_random_lineages, EventLog)
def _move_random_lineages(event_log: EventLog, source: int, target: int, probability: float) -> int:
    move_count = 0
    for _ in range(event_log.state.lineage_counts[source]):
        move_count += draw_uniform(event_log.state.rng_state) < probability
    move_last_lineages(event_log, source, target, move_count)
    return move_count


@implements(finish_interval, EventLog)
def _finish_interval(event_log: EventLog, interval: Interval) -> None:
    """Append an entry with the total branch length of ``interval``, unless it is empty or lies above the root."""
    population, start_time, end_time, recent_count, older_count, first_node, is_generation = interval
    if recent_count == 0 or first_node == event_log.counters[_TOTAL_NODE_COUNT]:
        return
    if is_generation:
        branch_length = float(recent_count)
        _append_entry(
            event_log, _GENERATION_ENTRY, population, recent_count, older_count, first_node, start_time, branch_length
        )
        return
    merger_times = event_log.state.node_times[first_node : first_node + recent_count - older_count]
    reaches_root = first_node + len(merger_times) == event_log.counters[_TOTAL_NODE_COUNT]
    branch_length = older_count * ((merger_times[-1] if reaches_root else end_time) - start_time)
    for merger in range(len(merger_times)):
        branch_length += merger_times[merger] - start_time
    _append_entry(
        event_log, _COALESCENT_ENTRY, population, recent_count, older_count, first_node, start_time, branch_length
    )


@inlined
def simulate_mutation(event_log: EventLog, position: float, rng_state: Bits, derived_counts: Ints) -> None:
    """Write the number of tips that inherit a mutation to ``derived_counts``, of shape (sample,).

    ``position`` locates the mutation on the concatenated branches, from 0 to the total branch length in generations.
    """
    mutation_entry = _find_entry(event_log, position)
    carrier_counts, entry = event_log.carrier_counts, event_log.entries[mutation_entry]
    for population in range(len(carrier_counts)):
        carrier_counts[population] = 0
    for sample in range(len(derived_counts)):
        derived_counts[sample] = 0
    lineage_count = _count_lineages_at(
        event_log, entry, event_log.start_times[mutation_entry], position - event_log.cumulative_lengths[mutation_entry]
    )
    carrier_counts[entry[_POPULATION]] = _sample_polya_urn(event_log, rng_state, 1, lineage_count, entry[_RECENT_COUNT])
    for entry_index in range(mutation_entry - 1, -1, -1):
        entry = event_log.entries[entry_index]
        if carrier_counts[entry[_POPULATION]]:
            _propagate_carriers(event_log, entry, rng_state, derived_counts)


@inlined
def _find_entry(event_log: EventLog, position: float) -> int:
    """Return the index of the entry whose branches contain ``position``."""
    entry_index = 0
    for boundary in range(1, event_log.counters[_ENTRY_COUNT]):
        entry_index += event_log.cumulative_lengths[boundary] <= position
    return entry_index


@inlined
def _count_lineages_at(event_log: EventLog, entry: Ints, start_time: float, position: float) -> int:
    """Return the number of lineages in the population at ``position``, an offset into the branches of ``entry``."""
    lineage_count, node, cumulative_length = to_int64(entry[_RECENT_COUNT]), to_int64(entry[_PAYLOAD]), 0.0
    while entry[_TYPE] == _COALESCENT_ENTRY and lineage_count > entry[_OLDER_COUNT]:
        elapsed_time = event_log.state.node_times[np.uint32(node)] - start_time
        if cumulative_length + lineage_count * elapsed_time > position:
            break
        lineage_count, node, cumulative_length = lineage_count - 1, node + 1, cumulative_length + elapsed_time
    return lineage_count


@inlined
def _propagate_carriers(event_log: EventLog, entry: Ints, rng_state: Bits, derived_counts: Ints) -> None:
    """Update the carrier counts from the older end of ``entry`` to its recent end."""
    entry_type, population, payload = entry[_TYPE], entry[_POPULATION], entry[_PAYLOAD]
    recent_count = to_int64(entry[_RECENT_COUNT])
    older_count = to_int64(entry[_OLDER_COUNT])
    carrier_count = event_log.carrier_counts[population]
    if entry_type == _COALESCENT_ENTRY:
        event_log.carrier_counts[population] = _sample_polya_urn(
            event_log, rng_state, carrier_count, older_count, recent_count
        )
    elif entry_type == _GENERATION_ENTRY:
        parent_indices = event_log.state.parent_indices[payload : payload + recent_count - older_count]
        event_log.carrier_counts[population] = _sample_offspring_carriers(
            event_log, rng_state, carrier_count, older_count, parent_indices
        )
    else:
        leaving_count = _sample_hypergeometric(rng_state, carrier_count, older_count, older_count - recent_count)
        event_log.carrier_counts[population] -= leaving_count
        if entry_type == _MIGRATION_ENTRY:
            event_log.carrier_counts[payload] += leaving_count
        else:
            derived_counts[payload] = leaving_count


@inlined
def _sample_polya_urn(
    event_log: EventLog, rng_state: Bits, carrier_count: int, lineage_count: int, final_count: int
) -> int:
    """Return the number of carriers after random lineages split until there are ``final_count`` (a Polya urn)."""
    fill_random_halves(event_log.state, rng_state, final_count - lineage_count)
    for index in range(final_count - lineage_count):
        carrier_count += scale_to_integer(event_log.state.random_halves[index], lineage_count + index) < carrier_count
    return carrier_count


@inlined
def _sample_offspring_carriers(
    event_log: EventLog, rng_state: Bits, carrier_count: int, parent_count: int, parent_indices: Ints
) -> int:
    """Return the number of carriers one generation later.

    Each parent has one offspring, plus one for each occurrence in ``parent_indices``. A parent's allele is sampled,
    without replacement, on its first occurrence.
    """
    for parent in parent_indices:
        event_log.is_carrier[parent] = _UNKNOWN
    offspring_count, unassigned_count = carrier_count, carrier_count
    for parent in parent_indices:
        if event_log.is_carrier[parent] == _UNKNOWN:
            event_log.is_carrier[parent] = draw_integer(rng_state, parent_count) < unassigned_count
            parent_count, unassigned_count = parent_count - 1, unassigned_count - to_int64(event_log.is_carrier[parent])
        offspring_count += to_int64(event_log.is_carrier[parent])
    return offspring_count


@inlined
def _sample_hypergeometric(rng_state: Bits, carrier_count: int, lineage_count: int, draw_count: int) -> int:
    """Return the number of carriers among ``draw_count`` of ``lineage_count`` lineages, sampled without replacement."""
    if draw_count == lineage_count:
        return carrier_count
    # The distribution is symmetric in the two counts, so iterate over the smaller one.
    trial_count, marked_count = min(carrier_count, draw_count), max(carrier_count, draw_count)
    success_count = 0
    for trial in range(trial_count):
        success_count += draw_uniform(rng_state) * (lineage_count - trial) < marked_count - success_count
    return success_count
