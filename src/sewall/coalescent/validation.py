"""Feasibility checks of a demographic history for a batch of parameter values, with error messages."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sewall.coalescent.schedule import MOVE_ALL, MOVE_FRACTION, SAMPLE, SET_MIGRATION, Schedule, build_schedule
from sewall.core import Flags, Floats, Ints, format_list, inlined, kernel
from sewall.data import Expression, Founding, History, Migration, ParameterValues, Pulse, Sampling

MAX_SIZE = MAX_TIME = 1e10
_NO_STEP = -1

Violation = tuple[Flags, Callable[[int], str]]  # a mask of the violating rows, and a message formatter for one row


def is_feasible(history: History, values: ParameterValues, row_count: int) -> Flags:
    """Return a mask of shape (row,) that is true where ``history`` can be simulated with the row's ``values``."""
    return ~np.asarray(np.any([is_violated for is_violated, _ in _find_violations(history, values, row_count)], axis=0))


def describe_infeasibility(history: History, values: ParameterValues, row_count: int) -> str | None:
    """Return the error message for the first violated constraint, or None if every row is feasible.

    The message gives the source location and a remedy, and the percentage of affected rows unless all are affected.
    """
    for is_violated, format_message in _find_violations(history, values, row_count):
        if is_violated.any():
            frequency_note = (
                "" if is_violated.all() else f" This happens in {100 * is_violated.mean():.2g} % of the prior's draws."
            )
            return format_message(int(is_violated.argmax())) + frequency_note
    return None


def _find_violations(history: History, values: ParameterValues, row_count: int) -> Iterator[Violation]:
    """Yield one violation mask for each constraint on sizes, times, proportions, migration rates and event order."""

    def check_range(
        expressions: list[Expression], min_value: float, max_value: float, requirement: str
    ) -> Iterator[Violation]:
        for expression in dict.fromkeys(expressions):
            value = expression.evaluate(values, row_count)
            yield (
                ~((value >= min_value) & (value <= max_value)),
                partial(_format_range_error, expression, value, requirement),
            )

    yield from check_range(
        history.all_sizes, 0.5 + 1e-9, MAX_SIZE, f"a size must be from 1 to {MAX_SIZE:g} individuals"
    )
    yield from check_range(history.times, -MAX_TIME, MAX_TIME, f"a time may be {MAX_TIME:g} generations at most")
    for event in history.events:
        if isinstance(event, Pulse) or (isinstance(event, Founding) and len(event.sources) > 1):
            yield from check_range(list(event.proportions), -1e-9, 1 + 1e-9, "a proportion must be from 0 to 1")
            total = np.sum([proportion.evaluate(values, row_count) for proportion in event.proportions], axis=0)
            yield (
                (total - 1 if isinstance(event, Pulse) else np.abs(total - 1)) > 1e-3,
                partial(_format_proportion_error, event, total),
            )
    migrations = history.get_events(Migration)
    yield from check_range(
        [migration.rate for migration in migrations], 0, 1, "a rate of migration must be from 0 to 1"
    )
    unbounded_migrations = [
        migration for migration in migrations if migration.start_time is None and migration.rate.term != 0
    ]
    requirement = "a migration with no start time must have a rate above 0"
    yield from check_range([migration.rate for migration in unbounded_migrations], 1 / MAX_TIME**2, 1, requirement)
    yield from _find_migration_conflicts(history, values, row_count)
    for recent_time, older_time in history.time_orderings:
        times = [np.maximum(np.rint(time.evaluate(values, row_count)), 0) for time in (recent_time, older_time)]
        yield times[0] > times[1], partial(_format_ordering_error, recent_time, older_time, times)
    schedule = build_schedule(history, values, row_count)
    shape = (row_count, len(history.populations))
    opening_steps = np.empty(len(migrations), dtype=np.int64)
    trace = _LineageTrace(
        np.full(shape, _NO_STEP), np.full(shape, _NO_STEP), np.full(row_count, _NO_STEP), opening_steps
    )
    _trace_lineages(schedule, trace)
    yield (
        ~_can_coalesce(trace.arrival_steps != _NO_STEP, unbounded_migrations),
        partial(_format_isolation_error, history, schedule, trace),
    )
    yield trace.empty_move_steps != _NO_STEP, partial(_format_empty_move_error, history, schedule, trace)


def _find_migration_conflicts(history: History, values: ParameterValues, row_count: int) -> Iterator[Violation]:
    """Yield the violations among simultaneous migrations into one population.

    As in Demes, each source may have one migration at a time, and the rates may sum to at most 1.
    """

    def evaluate_time(time: Expression | None) -> Floats:
        return np.full(row_count, np.inf) if time is None else np.maximum(np.rint(time.evaluate(values, row_count)), 0)

    intervals = [
        (event, evaluate_time(event.time), evaluate_time(event.start_time)) for event in history.get_events(Migration)
    ]
    for migration, time, start_time in intervals:
        total_rate = migration.rate.evaluate(values, row_count) * (time < start_time)
        for other_migration, other_time, other_start_time in intervals:
            if other_migration is migration or other_migration.population != migration.population:
                continue
            is_overlapping = (other_time <= time) & (time < other_start_time) & (time < start_time)
            total_rate = total_rate + other_migration.rate.evaluate(values, row_count) * is_overlapping
            if other_migration.source == migration.source:
                overlap_problem = (
                    f"overlaps another ({other_migration.rate.location}). Keep one, or separate their times"
                )
                yield is_overlapping, partial(_format_migration_error, history, migration, overlap_problem)
        excess_problem = "and the others into it have rates that add up to over 1. Lower them"
        yield total_rate > 1 + 1e-9, partial(_format_migration_error, history, migration, excess_problem)


def _format_migration_error(history: History, migration: Migration, problem: str, row: int) -> str:
    source, destination = (history.populations[population] for population in (migration.source, migration.population))
    return f"{migration.rate.location}: the migration from {source} to {destination} {problem}."


class _LineageTrace(NamedTuple):
    """The schedule steps at which populations gain and lose lineages; ``_NO_STEP`` where there is none."""

    arrival_steps: Ints  # (row, population): last step that added lineages, if any remain
    departure_steps: Ints  # (row, population): last step that removed all lineages
    empty_move_steps: Ints  # (row,): a step that moves lineages out of an emptied population
    opening_steps: Ints  # (flow,): the step that activated the flow, while it is active


@kernel
def _trace_lineages(schedule: Schedule, trace: _LineageTrace) -> None:
    """Fill ``trace`` by applying each row's steps in order, tracking only which populations can contain lineages."""
    for row in range(len(schedule.order)):
        arrival_steps, departure_steps = trace.arrival_steps[row], trace.departure_steps[row]
        trace.opening_steps[:], current_time = _NO_STEP, 0.0
        for step in schedule.order[row]:
            action, population = schedule.action[step], schedule.population[step]
            if schedule.time[row, step] > current_time:
                _propagate_lineages(schedule.flows, trace.opening_steps, arrival_steps)
                current_time = schedule.time[row, step]
            if action == SAMPLE:
                arrival_steps[population] = step
            elif action == SET_MIGRATION:
                trace.opening_steps[schedule.target[step]] = step if schedule.value[row, step] > 0 else _NO_STEP
            elif action in (MOVE_FRACTION, MOVE_ALL) and arrival_steps[population] != _NO_STEP:
                arrival_steps[schedule.target[step]] = step
            elif action in (MOVE_FRACTION, MOVE_ALL) and departure_steps[population] != _NO_STEP:
                trace.empty_move_steps[row] = step
            if action == MOVE_ALL:
                arrival_steps[population], departure_steps[population] = _NO_STEP, step
        _propagate_lineages(schedule.flows, trace.opening_steps, arrival_steps)


@inlined
def _propagate_lineages(flows: Ints, opening_steps: Ints, arrival_steps: Ints) -> None:
    """Mark every population that lineages can reach through the active flows, in place in ``arrival_steps``."""
    has_changed = True
    while has_changed:
        has_changed = False
        for flow in range(len(flows)):
            if (
                opening_steps[flow] != _NO_STEP
                and arrival_steps[flows[flow, 0]] != _NO_STEP
                and arrival_steps[flows[flow, 1]] == _NO_STEP
            ):
                arrival_steps[flows[flow, 1]], has_changed = opening_steps[flow], True


def _can_coalesce(has_lineages: Flags, unbounded_migrations: list[Migration]) -> Flags:
    """Return, for each row, whether one population is reachable from all that contain lineages after the last event.

    ``has_lineages`` has shape (row, population). ``unbounded_migrations`` are those with no start time.
    """
    if not unbounded_migrations:
        return np.asarray(has_lineages.sum(axis=1) <= 1)
    is_reachable = np.eye(has_lineages.shape[1], dtype=bool)
    is_reachable[
        [migration.population for migration in unbounded_migrations],
        [migration.source for migration in unbounded_migrations],
    ] = True
    for intermediate in range(len(is_reachable)):
        is_reachable |= np.outer(is_reachable[:, intermediate], is_reachable[intermediate])
    return np.asarray((has_lineages.astype(np.float32) @ ~is_reachable == 0).any(axis=1))


def _format_range_error(expression: Expression, value: Floats, requirement: str, row: int) -> str:
    received = f"{expression} evaluates to {value[row]:g}" if expression.names else f"found {expression}"
    return f"{expression.location}: {received}, but {requirement}. Change it or its prior."


def _format_proportion_error(event: Founding | Pulse, total: Floats, row: int) -> str:
    requirement = (
        "more than 1. Lower them" if isinstance(event, Pulse) else "not 1. Write the last as 1 minus the others"
    )
    proportions = format_list(event.proportions)
    return f"{event.proportions[0].location}: the proportions {proportions} add up to {total[row]:g}, {requirement}."


def _format_ordering_error(recent_time: Expression, older_time: Expression, times: list[Floats], row: int) -> str:
    return (
        f"{recent_time.location}: events are in an impossible order. {_format_time(recent_time, times[0][row])} must "
        f"not be older than {_format_time(older_time, times[1][row])} ({older_time.location}); times count generations "
        f"ago. {_format_ordering_remedy(recent_time, '<=', older_time)}"
    )


def _format_isolation_error(history: History, schedule: Schedule, trace: _LineageTrace, row: int) -> str:
    """Describe lineages that cannot coalesce: a population lacks an ancestor, or is used before it is founded."""
    occupied = np.flatnonzero(trace.arrival_steps[row] != _NO_STEP)
    founded_too_late = [population for population in occupied if trace.departure_steps[row, population] != _NO_STEP]
    if not founded_too_late:
        last_event = history.events[schedule.event[trace.arrival_steps[row, occupied[-1]]]]
        names = format_list(history.populations[population] for population in occupied)
        return (
            f"{last_event.time.location}: the lineages of {names} never meet. "
            "Give all of these but one an ancestor (in a DIYABC header, a merge line)."
        )
    population = founded_too_late[0]
    steps = trace.arrival_steps[row, population], trace.departure_steps[row, population]
    arrival_event, founding_event = (history.events[schedule.event[step]] for step in steps)
    role = (
        "sampled"
        if isinstance(arrival_event, Sampling)
        else f"a source of {history.populations[arrival_event.population]}"
    )
    arrival_time = _format_time(arrival_event.time, schedule.time[row, steps[0]])
    founding_time = _format_time(founding_event.time, schedule.time[row, steps[1]])
    return (
        f"{arrival_event.time.location}: events are in an impossible order. {history.populations[population]} is "
        f"{role} at {arrival_time} generations ago, but is itself founded only at {founding_time} "
        f"({founding_event.time.location}). "
        f"{_format_ordering_remedy(arrival_event.time, '<', founding_event.time)}"
    )


def _format_empty_move_error(history: History, schedule: Schedule, trace: _LineageTrace, row: int) -> str:
    """Describe an event that moves lineages out of a population that a more recent event emptied."""
    event = history.events[schedule.event[trace.empty_move_steps[row]]]
    return (
        f"{event.time.location}: events are in an impossible order. {history.populations[event.population]} has no "
        f"lineages left at {event.time}, because a more recent event moved them. Remove one of the two events."
    )


def _format_time(time: Expression, value: float) -> str:
    return f"{time} = {value:g}" if time.names else str(time)


def _format_ordering_remedy(recent_time: Expression, comparison: str, older_time: Expression) -> str:
    if recent_time.names or older_time.names:
        return f"Change the priors, or add the condition {recent_time} {comparison} {older_time}."
    return "Change one of the two times."
