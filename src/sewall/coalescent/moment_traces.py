"""The moment solver's kernel: a loop over *traces*, the sets of samples whose lineages are followed together.

The lineages of a few samples reach only some populations. Their trace needs few slots, and ignores the other events, so
a row that differs from the first only in those is not solved again.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.coalescent.moment_operations import MomentState, apply_plan
from sewall.coalescent.moment_plan import Plan, fill_plan
from sewall.coalescent.monomials import Chains
from sewall.coalescent.schedule import MOVE_ALL, MOVE_FRACTION, SAMPLE, SET_MIGRATION, Schedule
from sewall.core import LANE_COUNT, Flags, Floats, Ints, inlined, kernel


class Traces(NamedTuple):
    """The samples of each trace, and the monomials of its slots that the tables need, both concatenated."""

    samples: Ints
    copy_counts: Ints  # of each of ``samples``
    sample_starts: Ints  # (trace + 1,)
    monomials: Ints
    monomial_starts: Ints  # (trace + 1,)


class TraceState(NamedTuple):
    """What affects the current trace, and the rows that are solved together."""

    is_reached: Flags  # (population,)
    is_relevant: Flags  # (step,)
    order: Ints  # (step,): the relevant steps of ``rows``, from the most recent
    is_pending: Flags  # (row,)
    rows: Ints  # (lane,)

    @classmethod
    def allocate(cls, schedule: Schedule) -> Self:
        (row_count, population_count), step_count = schedule.sizes.shape, len(schedule.action)
        return cls(
            is_reached=np.empty(population_count, dtype=bool),
            is_relevant=np.empty(step_count, dtype=bool),
            order=np.empty(step_count, dtype=schedule.order.dtype),
            is_pending=np.empty(row_count, dtype=bool),
            rows=np.empty(LANE_COUNT, dtype=np.int64),
        )


@kernel
def solve_traces(
    schedule: Schedule,
    traces: Traces,
    chains: Chains,
    copies_per_individual: float,
    degree: int,
    plan: Plan,
    state: TraceState,
    moment_state: MomentState,
    slot_counts: Ints,
    moments: Floats,
) -> None:
    """Fill ``slot_counts``, of shape (trace,), and ``moments``, of shape (len(traces.monomials), row).

    If ``moments`` is empty, the slots are only counted. It is invalid if a trace has more slots than ``chains``.
    """
    for trace in range(len(slot_counts)):
        members = slice(traces.sample_starts[trace], traces.sample_starts[trace + 1])
        outputs = range(traces.monomial_starts[trace], min(traces.monomial_starts[trace + 1], len(moments)))
        _find_relevant_steps(schedule, traces.samples[members], state)
        slot_counts[trace] = 0
        for row in range(len(state.is_pending)):
            state.is_pending[row] = row == 0 or _differs_from_first_row(schedule, row, state)
        for row in range(len(state.is_pending)):
            if state.is_pending[row]:
                order = state.order[: _group_rows(schedule, row, state)]
                fill_plan(plan, schedule, state.rows, order, traces.samples[members], copies_per_individual, degree)
                slot_counts[trace] = max(slot_counts[trace], plan.counts[2])
                if len(moments) and plan.counts[2] <= len(chains.starts):
                    apply_plan(plan, chains, traces.copy_counts[members], moment_state)
                for output in outputs:
                    for lane in range(LANE_COUNT):
                        moments[output, state.rows[lane]] = moment_state.moments[traces.monomials[output], lane]
            elif not _differs_from_first_row(schedule, row, state):
                for output in outputs:
                    moments[output, row] = moments[output, 0]


@inlined
def _find_relevant_steps(schedule: Schedule, samples: Ints, state: TraceState) -> None:
    """Mark the populations that the lineages of ``samples`` can reach at any time, and the steps of those."""
    for population in range(len(state.is_reached)):
        state.is_reached[population] = False
    for step in range(len(schedule.action)):
        state.is_relevant[step] = False
    is_extended = True
    while is_extended:
        is_extended = False
        for step in range(len(schedule.action)):
            action, population, target = schedule.action[step], schedule.population[step], schedule.target[step]
            is_relevant = state.is_reached[population] and action != SAMPLE
            for sample in samples:
                is_relevant |= action == SAMPLE and target == sample
            if is_relevant and not state.is_relevant[step]:
                state.is_relevant[step] = state.is_reached[population] = is_extended = True
                if action in (MOVE_FRACTION, MOVE_ALL):
                    state.is_reached[target] = True
                elif action == SET_MIGRATION:
                    state.is_reached[schedule.flows[target, 1]] = True


@inlined
def _differs_from_first_row(schedule: Schedule, row: int, state: TraceState) -> bool:
    is_different = False
    for population in range(len(state.is_reached)):
        is_different |= (
            state.is_reached[population] and schedule.sizes[row, population] != schedule.sizes[0, population]
        )
    for step in range(len(state.is_relevant)):
        is_different |= state.is_relevant[step] and (
            schedule.time[row, step] != schedule.time[0, step] or schedule.value[row, step] != schedule.value[0, step]
        )
    return is_different


@inlined
def _group_rows(schedule: Schedule, first_row: int, state: TraceState) -> int:
    """Fill the lanes with pending rows whose relevant steps have the order of ``first_row``. Return the step count."""
    step_count = 0
    for step in schedule.order[first_row]:
        state.order[step_count] = step
        step_count += state.is_relevant[step]
    lane_count = 0
    for row in range(first_row, len(state.is_pending)):
        if state.is_pending[row] and _has_order(schedule.order[row], state):
            state.is_pending[row] = False
            for lane in range(lane_count, LANE_COUNT):
                state.rows[lane] = row
            lane_count += 1
            if lane_count == LANE_COUNT:
                break
    return step_count


@inlined
def _has_order(steps: Ints, state: TraceState) -> bool:
    position = 0
    for step in steps:
        if state.is_relevant[step]:
            if step != state.order[position]:
                return False
            position += 1
    return True
