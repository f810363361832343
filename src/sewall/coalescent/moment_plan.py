"""A history as a sequence of operations on moments, listed backward in time, for one row of parameters per lane.

Drift and migration alternate, with migration at the two Gauss-Legendre nodes of each time step (the scheme SABA2 of
Laskar and Robutel 2001). Steps lengthen with the drift and migration since the lineages were sampled, because fast
processes have then run their course. They are continuous functions of the parameters, and so is the solution.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from sewall.coalescent.schedule import MOVE_ALL, SAMPLE, SET_GROWTH, SET_MIGRATION, SET_SIZE, Schedule
from sewall.core import LANE_COUNT, Flags, Floats, Ints, inlined, to_int64

DRIFT, MIGRATE, PULSE, EQUILIBRIUM = range(4)

_NO_SLOT, _DEPARTED = -1, -2  # a population without lineages; one that did not exist yet
_ALL_LINEAGES = 1e30  # an amount of migration
_FIRST_NODE = 0.5 - math.sqrt(3) / 6
_MAX_STEP_COUNT = 40  # between two events
_STEP_RATIO = 1.0  # of the drift or migration in a step to that since the sampling
_MAX_LOG_GROWTH = 0.7  # per step
_MAX_COUPLING = 0.3  # geometric mean of the drift and the migration in a step, while lineages are far from equilibrium
_UNBOUNDED_DURATION = 12  # of a migration without a start time, relative to the time scale of coalescence


class Plan(NamedTuple):
    """The operations, and the state of the traversal that lists them."""

    step_scale: float  # factor on the length of the time steps
    max_step_count: int  # between two events
    operations: Ints  # (operation, 4): kind, slot, target slot, and the number of slots in use
    operation_origins: Ints  # (operation, slot): ``origins`` at the older end of the operation
    amounts: Floats  # (operation, lane): drift, migration or a proportion; gene copies at the equilibrium
    durations: Floats  # (operation, lane): generations of mutation
    counts: Ints  # the operations so far, the slots in use, and the most slots in use
    slots: Ints  # (population + sample,): a sample has a slot until its time, with neither drift nor mutation
    origins: Ints  # (slot,): a bit mask of the initial slots whose lineages it can hold
    is_open: Flags  # (flow,)
    gene_copies: Floats  # (population, lane)
    growth_rates: Floats  # (population, lane)
    drift_totals: Floats  # (population, lane): since its most recently sampled lineages were sampled
    flow_rates: Floats  # (flow, lane)
    migration_totals: Floats  # (lane,)
    remaining_times: Floats  # (lane,): of the current interval
    step_lengths: Floats  # (lane,)
    pending_times: Floats  # (lane,): of the drift that the next operations apply

    @classmethod
    def allocate(cls, schedule: Schedule, sample_count: int, step_scale: float) -> Self:
        population_count, flow_count = schedule.sizes.shape[1], len(schedule.flows)
        max_step_count = max(round(_MAX_STEP_COUNT / step_scale), 1)
        per_interval = (2 * max_step_count + 3) * (population_count + flow_count)
        capacity = (len(schedule.action) + 1) * per_interval  # memory that is not written costs nothing
        return cls(
            step_scale=float(step_scale),
            max_step_count=max_step_count,
            operations=np.empty((capacity, 4), dtype=np.int64),
            operation_origins=np.empty((capacity, population_count + sample_count), dtype=np.int64),
            amounts=np.empty((capacity, LANE_COUNT)),
            durations=np.empty((capacity, LANE_COUNT)),
            counts=np.zeros(3, dtype=np.int64),
            slots=np.zeros(population_count + sample_count, dtype=np.int64),
            origins=np.zeros(population_count + sample_count, dtype=np.int64),
            is_open=np.zeros(flow_count, dtype=bool),
            gene_copies=np.zeros((population_count, LANE_COUNT)),
            growth_rates=np.zeros((population_count, LANE_COUNT)),
            drift_totals=np.zeros((population_count, LANE_COUNT)),
            flow_rates=np.zeros((flow_count, LANE_COUNT)),
            migration_totals=np.zeros(LANE_COUNT),
            remaining_times=np.zeros(LANE_COUNT),
            step_lengths=np.zeros(LANE_COUNT),
            pending_times=np.zeros(LANE_COUNT),
        )


@inlined
def fill_plan(
    plan: Plan, schedule: Schedule, rows: Ints, order: Ints, samples: Ints, copies_per_individual: float, degree: int
) -> None:
    """List the operations on the lineages of ``samples``, which hold the first slots, for ``rows``, one per lane.

    ``order`` has the steps that affect those lineages, from the most recent. It must apply to each of ``rows``.
    """
    population_count = len(plan.gene_copies)
    for holder in range(len(plan.slots)):
        plan.slots[holder], plan.origins[holder] = _NO_SLOT, 0
    for slot in range(len(samples)):
        plan.slots[population_count + samples[slot]], plan.origins[slot] = slot, 1 << slot
    plan.counts[0] = 0
    plan.counts[1] = plan.counts[2] = len(samples)
    for flow in range(len(plan.is_open)):
        plan.is_open[flow] = False
    for lane in range(LANE_COUNT):
        plan.migration_totals[lane] = 0
        for population in range(population_count):
            plan.gene_copies[population, lane] = copies_per_individual * schedule.sizes[rows[lane], population]
            plan.growth_rates[population, lane], plan.drift_totals[population, lane] = 0, np.inf
    for position in range(len(order) + 1):
        for lane in range(LANE_COUNT):
            times = schedule.time[rows[lane]]
            end_time = times[order[position]] if position < len(order) else np.inf
            plan.remaining_times[lane] = end_time - (times[order[position - 1]] if position else 0.0)
        _plan_interval(plan, schedule.flows, degree)
        if position < len(order):
            _plan_event(plan, schedule, rows, order[position], copies_per_individual)
    for population in range(population_count):
        if plan.slots[population] > 0:  # only an unbounded migration leaves several
            _append_operation(plan, MIGRATE, plan.slots[population], 0, _ALL_LINEAGES)
    for population in range(population_count):
        if plan.slots[population] == 0:
            plan.counts[1] = 1
            index = _append_operation(plan, EQUILIBRIUM, 0, 0, 0.0)
            for lane in range(LANE_COUNT):
                plan.amounts[index, lane] = _get_pair_time(plan, population, lane)


@inlined
def _append_operation(plan: Plan, kind: int, slot: int, target: int, amount: float) -> int:
    """Append an operation with the same ``amount`` in every lane and no duration, and return its index."""
    index: int = plan.counts[0]
    operation = plan.operations[index]
    operation[0], operation[1], operation[2], operation[3] = kind, slot, target, plan.counts[1]
    plan.origins[target] |= plan.origins[slot]
    for other in range(plan.counts[1]):
        plan.operation_origins[index, other] = plan.origins[other]
    if amount == _ALL_LINEAGES:
        plan.origins[slot] = 0
    for lane in range(LANE_COUNT):
        plan.amounts[index, lane], plan.durations[index, lane] = amount, 0
    plan.counts[0] += 1
    return index


@inlined
def _get_pair_time(plan: Plan, population: int, lane: int) -> float:
    """Return the mean coalescence time of two lineages at the current size, as in ``ancestry``."""
    return float(max(plan.gene_copies[population, lane] - 0.5, 0.5))


@inlined
def _plan_event(plan: Plan, schedule: Schedule, rows: Ints, step: int, copies_per_individual: float) -> None:
    action, population, target = schedule.action[step], to_int64(schedule.population[step]), schedule.target[step]
    if action == SET_MIGRATION:
        plan.is_open[target] = not plan.is_open[target]
    if action in (SET_SIZE, SET_GROWTH, SET_MIGRATION):
        for lane in range(LANE_COUNT):
            value = schedule.value[rows[lane], step]
            if action == SET_MIGRATION:
                plan.flow_rates[target, lane] = value
            elif action == SET_GROWTH:
                plan.growth_rates[population, lane] = value
            else:
                plan.gene_copies[population, lane] = copies_per_individual * value
                plan.growth_rates[population, lane] = 0
        return
    is_sampling = action == SAMPLE
    source, destination = (
        (len(plan.gene_copies) + target, population) if is_sampling else (population, to_int64(target))
    )
    if plan.slots[source] >= 0:
        for lane in range(LANE_COUNT):
            drift_total = 0.0 if is_sampling else plan.drift_totals[source, lane]
            plan.drift_totals[destination, lane] = min(plan.drift_totals[destination, lane], drift_total)
            plan.migration_totals[lane] *= not is_sampling
        if is_sampling or action == MOVE_ALL:
            _merge_slots(plan, source, destination)
        else:
            _open_slot(plan, destination)
            index = _append_operation(plan, PULSE, plan.slots[source], plan.slots[destination], 0.0)
            for lane in range(LANE_COUNT):
                plan.amounts[index, lane] = schedule.value[rows[lane], step]
    if is_sampling or action == MOVE_ALL:
        plan.slots[source] = _DEPARTED


@inlined
def _open_slot(plan: Plan, population: int) -> None:
    if plan.slots[population] < 0:
        plan.slots[population] = plan.counts[1]
        plan.counts[1] += 1
        plan.counts[2] = max(plan.counts[2], plan.counts[1])


@inlined
def _merge_slots(plan: Plan, source: int, destination: int) -> None:
    """Move all lineages of ``source`` to ``destination``, and keep the slots in use contiguous."""
    slot, last_slot = plan.slots[source], plan.counts[1] - 1
    if plan.slots[destination] < 0:
        plan.slots[destination] = slot
        return
    _append_operation(plan, MIGRATE, slot, plan.slots[destination], _ALL_LINEAGES)
    for holder in range(len(plan.slots)):
        if plan.slots[holder] == last_slot != slot:
            _append_operation(plan, MIGRATE, last_slot, slot, _ALL_LINEAGES)
            plan.slots[holder] = slot
    plan.counts[1] -= 1


@inlined
def _is_flowing(plan: Plan, flows: Ints, flow: int) -> bool:
    """Return whether a flow is open, its population has lineages, and its target exists."""
    return bool(plan.is_open[flow] and plan.slots[flows[flow, 0]] >= 0 and plan.slots[flows[flow, 1]] != _DEPARTED)


@inlined
def _has_nonzero_lane(values: Floats) -> bool:
    is_nonzero = False
    for lane in range(LANE_COUNT):
        is_nonzero |= abs(values[lane]) > 0
    return is_nonzero


@inlined
def _plan_interval(plan: Plan, flows: Ints, degree: int) -> None:
    """List the drift and migration of the next ``remaining_times`` generations."""
    if not _has_nonzero_lane(plan.remaining_times):
        return
    for _ in range(len(plan.gene_copies)):  # lineages can pass through a chain of unsampled populations
        for flow in range(len(flows)):
            if _is_flowing(plan, flows, flow):
                source, target = flows[flow, 0], flows[flow, 1]
                for lane in range(LANE_COUNT * (plan.slots[target] < 0)):
                    plan.drift_totals[target, lane] = plan.drift_totals[source, lane]
                _open_slot(plan, target)
    for lane in range(LANE_COUNT):
        plan.pending_times[lane] = 0
        if plan.remaining_times[lane] == np.inf:
            plan.remaining_times[lane] = _UNBOUNDED_DURATION * _estimate_coalescence_time(plan, flows, lane)
    half_step = 0
    while True:
        is_finished = half_step % 2 == 0 and not _has_nonzero_lane(plan.remaining_times)
        for lane in range(LANE_COUNT):
            if half_step % 2:
                plan.pending_times[lane] = (1 - 2 * _FIRST_NODE) * plan.step_lengths[lane]
                continue
            remaining_time = plan.remaining_times[lane]
            min_length = remaining_time / (plan.max_step_count - min(half_step // 2, plan.max_step_count - 1)) ** 2
            length = _find_step_length(plan, flows, lane, degree, min_length)
            plan.step_lengths[lane], plan.remaining_times[lane] = length, remaining_time - length
            plan.pending_times[lane] += _FIRST_NODE * length
        _plan_drift(plan)
        if is_finished:
            break
        for position in range(len(flows)):  # the reversed order in the second half makes the step symmetric
            flow = len(flows) - 1 - position if half_step % 2 else position
            if _is_flowing(plan, flows, flow):
                index = _append_operation(plan, MIGRATE, plan.slots[flows[flow, 0]], plan.slots[flows[flow, 1]], 0.0)
                for lane in range(LANE_COUNT):
                    plan.amounts[index, lane] = plan.flow_rates[flow, lane] * plan.step_lengths[lane] / 2
        for lane in range(LANE_COUNT):
            plan.pending_times[lane] = _FIRST_NODE * plan.step_lengths[lane]
        half_step += 1


@inlined
def _estimate_coalescence_time(plan: Plan, flows: Ints, lane: int) -> float:
    """Return the time scale on which lineages meet under the open flows, or 0 if there are none."""
    size, waiting_time = 0.0, 0.0
    for population in range(len(plan.gene_copies)):
        size += plan.gene_copies[population, lane] * (plan.slots[population] >= 0)
    for flow in range(len(flows)):
        if _is_flowing(plan, flows, flow) and plan.flow_rates[flow, lane] > 0:
            waiting_time = max(waiting_time, 1 / plan.flow_rates[flow, lane])
    return size + waiting_time if waiting_time else 0.0


@inlined
def _find_step_length(plan: Plan, flows: Ints, lane: int, degree: int, min_length: float) -> float:
    """Return the length of the next step, and add its migration to the lane's total."""
    length, drift_rate, min_drift_total = np.inf, 0.0, np.inf
    for population in range(len(plan.gene_copies)):
        if plan.slots[population] >= 0:
            pair_time = _get_pair_time(plan, population, lane)
            drift_total = plan.drift_totals[population, lane] + plan.pending_times[lane] / pair_time
            length = min(length, _STEP_RATIO * (drift_total + 8 / degree**2) * pair_time)
            length = min(length, _MAX_LOG_GROWTH / abs(plan.growth_rates[population, lane]))
            drift_rate, min_drift_total = max(drift_rate, 1 / pair_time), min(min_drift_total, drift_total)
    migration_rate = 0.0
    for flow in range(len(flows)):
        if _is_flowing(plan, flows, flow):
            migration_rate = max(migration_rate, plan.flow_rates[flow, lane])
    migration_total = plan.migration_totals[lane]
    length = min(length, _STEP_RATIO * (migration_total + 2 / degree) / migration_rate)
    relaxation = 1 + min(min_drift_total, migration_total) ** 2 / 8
    length = min(length, _MAX_COUPLING * relaxation / math.sqrt(drift_rate * migration_rate))
    length = min(max(plan.step_scale * length, min_length), plan.remaining_times[lane])
    plan.migration_totals[lane] += migration_rate * length
    return float(length)


@inlined
def _plan_drift(plan: Plan) -> None:
    """List the drift of ``pending_times`` in each population that has lineages, and advance all sizes."""
    for population in range(len(plan.gene_copies)):
        slot = plan.slots[population]
        if slot < 0 and not _has_nonzero_lane(plan.growth_rates[population]):
            continue
        index = _append_operation(plan, DRIFT, max(slot, 0), max(slot, 0), 0.0)
        for lane in range(LANE_COUNT):
            duration, growth_rate = plan.pending_times[lane], plan.growth_rates[population, lane]
            amount = duration / _get_pair_time(plan, population, lane)
            if growth_rate and duration:
                log_ratio = max(min(growth_rate * duration, 50.0), -50.0)
                amount *= math.expm1(log_ratio) / log_ratio
                plan.gene_copies[population, lane] *= math.exp(-log_ratio)
            plan.amounts[index, lane], plan.durations[index, lane] = amount, duration
            plan.drift_totals[population, lane] += amount
        plan.counts[0] -= slot < 0
