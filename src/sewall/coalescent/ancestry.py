"""Backward-in-time simulation of lineages through a demographic history.

A population is simulated by discrete Wright-Fisher generations while its lineages are a large fraction of its gene
copies, and by the continuous coalescent otherwise.

The simulation tracks only lineage counts, and reports each event to a *recorder*, which stores what the marker type
needs: a full ``Genealogy``, or an ``EventLog`` of the counts. The functions from ``add_tips`` to ``finish_interval``
are the recorder interface; each recorder registers its versions with ``implements``. Tips have the lowest node indices,
and every parent has a higher index than its children. Times are in generations before the present.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sewall.coalescent.schedule import MOVE_ALL, SAMPLE, SET_GROWTH, SET_MIGRATION, SET_SIZE, Schedule
from sewall.core import (
    Bits,
    Floats,
    Ints,
    allocate_workspace,
    create_rng_state,
    draw_exponential,
    draw_integer,
    draw_uniform,
    fill_bits,
    fill_exponential,
    inlined,
    scale_to_integer,
    to_int64,
)

# With k lineages among G gene copies, the relative error of the coalescent against the Wright-Fisher merger rate is
# about k / 6G, which is under 1 % for k / G below this threshold. Above it, lineages merge so fast that at most 40
# discrete generations are simulated.
DISCRETE_THRESHOLD = 0.05

Recorder = Any  # a named tuple with a PopulationState field `state` that implements the recorder interface


class PopulationState(NamedTuple):
    """The state of each population at the time to which it has been simulated, with shared work arrays."""

    lineage_counts: Ints  # (population,)
    times: Floats  # (population,)
    gene_copies: Floats  # (population,)
    growth_rates: Floats  # (population,): per generation, forward in time
    flow_rates: Floats  # (flow,): migration rate per lineage and generation
    node_times: Floats  # (node,): time of the merger; before it occurs, its standard exponential waiting time
    parent_indices: Ints  # (node,): for a merger in a discrete generation, the index of the shared parent
    parent_counts: Ints  # (node,): for such a merger, the number of distinct parents that preceded it
    random_words: Bits  # buffer of random bits
    random_halves: Ints  # (lineage,): 32-bit view of random_words
    inverse_pair_counts: Floats  # (max_tip_count + 1,): 1 / binomial(k, 2) at index k
    rng_state: Bits

    @classmethod
    def allocate(cls, schedule: Schedule, max_tip_count: int) -> Self:
        """Allocate the state for genealogies of up to ``max_tip_count`` tips."""
        population_count = schedule.sizes.shape[1]
        sizes = np.arange(max_tip_count + 1.0)
        random_words = allocate_workspace(max_tip_count // 2 + 4, np.uint64)
        return cls(
            lineage_counts=allocate_workspace(population_count, dtype=np.uint32),
            times=allocate_workspace(population_count),
            gene_copies=allocate_workspace(population_count),
            growth_rates=allocate_workspace(population_count),
            flow_rates=allocate_workspace(len(schedule.flows)),
            node_times=allocate_workspace(2 * max_tip_count + 2),
            parent_indices=allocate_workspace(2 * max_tip_count + 2, np.uint32),
            parent_counts=allocate_workspace(2 * max_tip_count + 2, np.uint32),
            random_words=random_words,
            random_halves=random_words.view(np.uint32),
            inverse_pair_counts=2 / np.maximum(sizes * (sizes - 1), 2),
            rng_state=create_rng_state(),
        )


class Interval(NamedTuple):
    """The lineages of one population over one discrete generation, or one interval of the continuous coalescent."""

    population: int
    start_time: float
    end_time: float
    recent_count: int  # lineages at start_time
    older_count: int
    first_node: int  # the node created by the interval's first merger
    is_generation: bool


def add_tips(recorder: Recorder, population: int, sample: int, first_tip: int, end_tip: int, time: float) -> None:
    """Add the tips from ``first_tip`` to ``end_tip - 1`` to ``population``.

    Here and in the move functions, the caller updates ``lineage_counts`` afterwards.
    """


def move_last_lineages(recorder: Recorder, source: int, target: int, move_count: int) -> None:
    """Move the last ``move_count`` lineages of population ``source`` to population ``target``."""


def swap_with_last(recorder: Recorder, population: int, lineage_index: int) -> None:
    """Swap the lineage at ``lineage_index`` with the last lineage of ``population``."""


def move_random_lineages(recorder: Recorder, source: int, target: int, probability: float) -> int:
    """Move each lineage from ``source`` to ``target`` with ``probability``, and return the number moved."""
    raise NotImplementedError


def finish_interval(recorder: Recorder, interval: Interval) -> None:
    """Record ``interval``. Its mergers are in ``node_times`` or, for a generation, in ``parent_indices``."""


@inlined
def fill_random_halves(state: PopulationState, rng_state: Bits, count: int) -> None:
    """Fill at least the first ``count`` elements of ``state.random_halves``."""
    fill_bits(rng_state, state.random_words[: (count + 7) // 8 * 4])  # whole vectors need no scalar remainder


@inlined
def simulate_ancestry(
    recorder: Recorder, schedule: Schedule, row: int, tip_offsets: Ints, copies_per_individual: float
) -> int:
    """Simulate the ancestry of one locus, and report its events to ``recorder``.

    Parameters
    ----------
    recorder
        Receives the events, and provides the work arrays and the random number generator state.
    schedule, row
        The history, and the index of the row of parameter values.
    tip_offsets
        Index of each sample's first tip, of shape (sample + 1,).
    copies_per_individual
        Effective number of gene copies per individual at the locus.

    Returns
    -------
    The index of the root node, or -1 if the locus has no tips.
    """
    state = recorder.state
    for population in range(len(state.lineage_counts)):
        state.lineage_counts[population] = state.times[population] = state.growth_rates[population] = 0
        state.gene_copies[population] = copies_per_individual * schedule.sizes[row, population]
    for flow in range(len(state.flow_rates)):
        state.flow_rates[flow] = 0
    node_count = to_int64(tip_offsets[-1])
    total_node_count, current_time = 2 * node_count - 1, 0.0
    fill_exponential(state.rng_state, state.node_times[node_count : 2 * node_count])
    for step in schedule.order[row]:
        action, population, target = schedule.action[step], schedule.population[step], schedule.target[step]
        time, value = schedule.time[row, step], schedule.value[row, step]
        if len(state.flow_rates):
            node_count = _simulate_migration(recorder, schedule.flows, current_time, time, node_count, total_node_count)
            current_time = time
        node_count = _advance_population(recorder, population, time, node_count)
        if action == SAMPLE:
            add_tips(recorder, population, target, tip_offsets[target], tip_offsets[target + 1], time)
            state.lineage_counts[population] += tip_offsets[target + 1] - tip_offsets[target]
        elif action == SET_SIZE:
            state.gene_copies[population], state.growth_rates[population] = copies_per_individual * value, 0
        elif action == SET_GROWTH:
            state.growth_rates[population] = value
        elif action == SET_MIGRATION:
            state.flow_rates[target] = value
        else:
            node_count = _advance_population(recorder, target, time, node_count)
            _move_lineages(recorder, population, target, action == MOVE_ALL, value)
    if len(state.flow_rates):
        node_count = _simulate_migration(recorder, schedule.flows, current_time, np.inf, node_count, total_node_count)
    for population in range(len(state.lineage_counts)):
        if state.lineage_counts[population] > 1:
            node_count = _advance_population(recorder, population, np.inf, node_count)
    return node_count - 1


@inlined
def _move_lineages(recorder: Recorder, source: int, target: int, moves_all: bool, probability: float) -> None:
    """Move all lineages, or each with ``probability``, from ``source`` to ``target``, and update the counts."""
    lineage_counts = recorder.state.lineage_counts
    move_count = to_int64(lineage_counts[source])
    if moves_all:
        move_last_lineages(recorder, source, target, move_count)
    else:
        move_count = move_random_lineages(recorder, source, target, probability)
    lineage_counts[source] -= move_count
    lineage_counts[target] += move_count


@inlined
def _simulate_migration(
    recorder: Recorder, flows: Ints, time: float, end_time: float, node_count: int, total_node_count: int
) -> int:
    """Simulate migration events from ``time`` to ``end_time``, and return the new node count.

    Each event moves one lineage at the end of a generation. A population is advanced only when an event may involve it,
    so its lineage count is an upper bound. Events are therefore sampled by thinning: proposed at the rate given by the
    upper bounds, and accepted if the selected lineage still exists.
    """
    state = recorder.state
    while node_count < total_node_count:
        total_rate = 0.0
        for flow in range(len(flows)):
            total_rate += state.flow_rates[flow] * state.lineage_counts[flows[flow, 0]]
        time += draw_exponential(state.rng_state) / total_rate
        if not time < end_time:
            break
        source, target = _draw_flow(state, flows, total_rate)
        migrant = draw_integer(state.rng_state, state.lineage_counts[source])
        for population in (source, target):
            node_count = _advance_population(recorder, population, float(math.ceil(time)), node_count)
        if migrant < state.lineage_counts[source]:
            swap_with_last(recorder, source, migrant)
            move_last_lineages(recorder, source, target, 1)
            state.lineage_counts[source] -= 1
            state.lineage_counts[target] += 1
    return node_count


@inlined
def _draw_flow(state: PopulationState, flows: Ints, total_rate: float) -> tuple[int, int]:
    """Sample a flow in proportion to its rate times its lineage count, and return its source and target."""
    remaining_rate, selected_flow = draw_uniform(state.rng_state) * total_rate, 0
    for flow in range(len(flows) - 1):
        remaining_rate -= state.flow_rates[flow] * state.lineage_counts[flows[flow, 0]]
        selected_flow += remaining_rate >= 0
    return flows[selected_flow, 0], flows[selected_flow, 1]


@inlined
def _advance_population(recorder: Recorder, population: int, end_time: float, node_count: int) -> int:
    """Simulate the mergers in ``population`` back to ``end_time``, and return the new node count."""
    state = recorder.state
    time, lineage_count = state.times[population], to_int64(state.lineage_counts[population])
    gene_copies, growth_rate = state.gene_copies[population], state.growth_rates[population]
    while time < end_time:
        is_generation = lineage_count > 1 and lineage_count > DISCRETE_THRESHOLD * gene_copies
        if is_generation:
            interval_end = time + 1
            population_size = _round_population_size(state.rng_state, _compute_past_size(gene_copies, growth_rate, 0.5))
            remaining_count = _simulate_generation(state, lineage_count, population_size, node_count)
        else:
            interval_end = min(end_time, time + _compute_time_to_threshold(lineage_count, gene_copies, growth_rate))
            remaining_count = _simulate_coalescent(
                state, lineage_count, gene_copies, growth_rate, time, interval_end, node_count
            )
        interval = Interval(
            to_int64(population), time, interval_end, lineage_count, remaining_count, node_count, is_generation
        )
        finish_interval(recorder, interval)
        gene_copies = _compute_past_size(gene_copies, growth_rate, interval_end - time)
        node_count += lineage_count - remaining_count
        time, lineage_count = interval_end, remaining_count
    state.times[population] = end_time
    state.lineage_counts[population] = lineage_count
    state.gene_copies[population] = gene_copies
    return node_count


@inlined
def _compute_past_size(gene_copies: float, growth_rate: float, generations: float) -> float:
    """Return the number of gene copies ``generations`` earlier, under exponential growth."""
    return gene_copies * math.exp(-growth_rate * generations) if growth_rate else gene_copies


@inlined
def _compute_time_to_threshold(lineage_count: int, gene_copies: float, growth_rate: float) -> float:
    """Return the number of generations back until ``lineage_count`` exceeds ``DISCRETE_THRESHOLD`` times the size."""
    if growth_rate <= 0 or lineage_count < 2:
        return np.inf
    return float(np.floor(math.log(DISCRETE_THRESHOLD * gene_copies / lineage_count) / growth_rate)) + 1


@inlined
def _round_population_size(rng_state: Bits, gene_copies: float) -> int:
    """Round ``gene_copies`` stochastically, so that two lineages share a parent with probability 1 / gene_copies."""
    rounded_down = max(int(gene_copies), 1)
    return rounded_down + (draw_uniform(rng_state) * gene_copies < (gene_copies - rounded_down) * (rounded_down + 1))


@inlined
def _simulate_generation(state: PopulationState, lineage_count: int, population_size: int, first_node: int) -> int:
    """Sample each lineage's parent among ``population_size`` gene copies, and return the number of distinct parents.

    Parents that are already sampled take the lowest indices, so they need not be stored.
    """
    fill_random_halves(state, state.rng_state, lineage_count - 1)
    parent_count = 1
    for index in range(lineage_count - 1):
        # To avoid a branch, every lineage is recorded as a merger, and the next overwrites it if its parent is new.
        parent_index = scale_to_integer(state.random_halves[index], population_size)
        node = np.uint64(first_node + index + 1 - parent_count)
        state.parent_indices[node], state.parent_counts[node] = parent_index, parent_count
        parent_count += parent_index >= parent_count
    return parent_count


@inlined
def _simulate_coalescent(
    state: PopulationState,
    lineage_count: int,
    gene_copies: float,
    growth_rate: float,
    start_time: float,
    end_time: float,
    first_node: int,
) -> int:
    """Simulate pairwise mergers from ``start_time`` to ``end_time``, and return the number of remaining lineages.

    Under exponential growth, times are simulated at constant size and then rescaled (Griffiths and Tavaré 1994).
    """
    duration = math.expm1(growth_rate * (end_time - start_time)) / growth_rate if growth_rate else end_time - start_time
    # With this mean, a pair remains distinct for t generations with the Wright-Fisher probability (1 - 1/G)^t.
    pair_waiting_time, elapsed_time, node = gene_copies - 0.5, 0.0, first_node
    while lineage_count > 1:
        mean_waiting_time = pair_waiting_time * state.inverse_pair_counts[np.uint64(lineage_count)]
        elapsed_time += state.node_times[np.uint64(node)] * mean_waiting_time
        if elapsed_time > duration:  # the excess is again exponential, so it serves as the next waiting time
            state.node_times[node] = (elapsed_time - duration) / mean_waiting_time
            break
        state.node_times[np.uint64(node)] = start_time + elapsed_time
        lineage_count, node = lineage_count - 1, node + 1
    for index in range(first_node, node if growth_rate else first_node):
        rescaled_time = math.log1p(max(growth_rate * (state.node_times[index] - start_time), -1.0)) / growth_rate
        state.node_times[index] = min(start_time + rescaled_time, end_time)
    return lineage_count
