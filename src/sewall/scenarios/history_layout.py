"""Layout of a history diagram: a column for each population and a level for each distinct event time."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sewall.data import Event, Expression, Founding, Growth, History, Migration, ParameterValues, Sampling, SizeChange
from sewall.report import shorten_label
from sewall.scenarios.study.model import Scenario

_MAX_REORDERED_POPULATIONS = 25
_TOP_MARGIN = 0.2
_TIE_BREAK = 1e-3  # generations; puts sampling before simultaneous events, as in the simulator


@dataclass(frozen=True)
class EpochSegment:
    """One epoch of constant or changing size, from ``start_level`` (older) to ``end_level``."""

    population: int
    end_level: float
    start_level: float
    end_size: Expression
    start_size: Expression
    is_bottleneck: bool
    is_linear: bool


@dataclass(frozen=True)
class HistoryLayout:
    """Positions of the populations and events in a history diagram.

    Attributes
    ----------
    events
        Pairs of level and event, most recent first.
    levels
        The time of each level.
    columns
        Column index by population index. Populations that hold no lineage of the samples are omitted.
    segments
        The epochs to draw.
    point_values
        A representative value of each expression in the history.
    """

    events: list[tuple[int, Event]]
    levels: list[Expression]
    columns: dict[int, int]
    segments: list[EpochSegment]
    point_values: Mapping[Expression, float]

    @classmethod
    def from_history(
        cls, history: History, point_values: Mapping[Expression, float], order: list[str], *, is_dated: bool = False
    ) -> Self:
        """Lay out ``history``, with its populations in the order of the names in ``order``.

        ``point_values`` gives each expression a value. If ``is_dated``, these values are exact, so equal times share a
        level.
        """
        sorted_events = sorted(
            history.events,
            key=lambda event: max(point_values[event.time], 0) - _TIE_BREAK * isinstance(event, Sampling),
        )
        times = list(dict.fromkeys(event.time for event in sorted_events if not isinstance(event, Migration | Growth)))
        if is_dated:
            point_values = {expression: max(value, 0) for expression, value in point_values.items()}
            times = list({point_values[time]: time for time in reversed(times)}.values())[::-1]
        for time in history.event_times:  # a migration that lasts as long as its demes adds no level
            if not any(point_values[time] == point_values[other] for other in times):
                times.insert(sum(point_values[other] < point_values[time] for other in times), time)
        events = [(_find_level(event.time, times, point_values), event) for event in sorted_events]
        segments = list(_build_segments(events, list(history.sizes), len(times) - _TOP_MARGIN, point_values))
        drawn_populations = sorted(
            {segment.population for segment in segments}, key=lambda index: order.index(history.populations[index])
        )
        columns = {population: index for index, population in enumerate(drawn_populations)}
        return cls(events, times, columns, segments, point_values)

    def get_level(self, time: Expression | None) -> float:
        """Return the level of ``time``, or the top of the diagram if ``time`` is None (infinite)."""
        return len(self.levels) - _TOP_MARGIN if time is None else _find_level(time, self.levels, self.point_values)

    def format_population_names(self, history: History) -> dict[int, str]:
        """Return the label of each drawn population, by population index and in column order."""
        return {
            population: shorten_label(history.populations[population].replace("population ", "pop "), 18)
            for population in self.columns
        }

    def list_migrations(self) -> list[Migration]:
        """Return the migrations that have a positive duration."""
        migrations = [event for _, event in self.events if isinstance(event, Migration)]
        return [event for event in migrations if self.get_level(event.start_time) > self.get_level(event.time)]

    def pair_migrations(self) -> list[tuple[Migration, bool]]:
        """Return ``list_migrations`` with one of each symmetric pair, and whether each migration is symmetric."""
        migrations = {
            (
                event.source,
                event.population,
                event.rate,
                self.get_level(event.time),
                self.get_level(event.start_time),
            ): event
            for event in self.list_migrations()
        }
        return [
            (event, is_symmetric)
            for (source, target, *other_fields), event in migrations.items()
            if not (is_symmetric := (target, source, *other_fields) in migrations) or source < target
        ]

    def describe_migrations(self, history: History, format_value: Callable[[Expression], str]) -> list[str]:
        """Return a line with the rate of each migration, or of each symmetric pair. Repeated pairs get their times."""
        names, lines = self.format_population_names(history), []
        pair_counts = Counter((event.source, event.population) for event in self.list_migrations())
        for event, is_symmetric in self.pair_migrations():
            arrow = "\u2194" if is_symmetric else "\u2192"
            period = f" until {format_value(event.time)}" if pair_counts[event.source, event.population] > 1 else ""
            rate = shorten_label(format_value(event.rate), 18)
            lines.append(f"{names[event.source]} {arrow} {names[event.population]}{period}: {rate}")
        return lines


def format_sample_label(history: History, sampling: Sampling, samples: Sequence[str]) -> str:
    """Return the name of a sample, or nothing if the name of its population already identifies it."""
    default_names = (history.populations[sampling.population], f"sample {sampling.population + 1}")
    is_only_sample = sum(event.population == sampling.population for event in history.get_events(Sampling)) == 1
    name = samples[sampling.sample]
    return "" if is_only_sample and name in default_names else shorten_label(name, 18)


def _find_level(time: Expression, levels: list[Expression], point_values: Mapping[Expression, float]) -> int:
    """Return the index in ``levels`` of ``time``, or else of the first level with the same point value."""
    return levels.index(time) if time in levels else [point_values[level] for level in levels].index(point_values[time])


def _build_segments(
    events: list[tuple[int, Event]], sizes: list[Expression], top_level: float, point_values: Mapping[Expression, float]
) -> Iterator[EpochSegment]:
    """Yield the epochs during which each population can hold lineages of the samples.

    ``sizes`` holds the present size of each population, and is modified in place.
    """
    open_levels: dict[int, int] = {}
    later_sizes: dict[int, float] = {}
    growth_events: dict[int, Growth] = {}

    def close_segment(population: int, level: float) -> EpochSegment:
        size = sizes[population]
        growth = growth_events.get(population)
        start_size, is_linear = (growth.start_size, growth.is_linear) if growth else (size, False)
        is_bottleneck = point_values[size] < later_sizes.get(population, 0) / 5
        later_sizes[population] = point_values[start_size]
        return EpochSegment(population, open_levels.pop(population), level, size, start_size, is_bottleneck, is_linear)

    for level, event in events:
        is_drawn = event.population in open_levels
        if isinstance(event, Sampling):
            open_levels.setdefault(event.population, level)
        elif isinstance(event, Growth):
            growth_events[event.population] = event
        elif isinstance(event, SizeChange):
            if is_drawn:
                yield close_segment(event.population, level)
                open_levels[event.population] = level
            sizes[event.population] = event.size
            growth_events.pop(event.population, None)
        elif isinstance(event, Migration):
            for population in (event.population, event.source):
                open_levels.setdefault(population, level)
        elif is_drawn:
            if isinstance(event, Founding):
                yield close_segment(event.population, level)
            for source in event.sources:
                open_levels.setdefault(source, level)
    yield from [close_segment(population, top_level) for population in list(open_levels)]


def compute_expression_medians(history: History, values: ParameterValues) -> dict[Expression, float]:
    """Return the median of each expression in ``history`` over the parameter draws ``values``."""
    draw_count = max(map(len, values.values()), default=1)
    return {
        expression: float(np.median(expression.evaluate(values, draw_count)))
        for expression in dict.fromkeys(history.expressions)
    }


def order_populations(scenarios: Sequence[Scenario]) -> list[str]:
    """Return a column order for all scenarios that locally minimises the total length of the founding arrows."""
    histories = [scenario.history for scenario in scenarios]
    edge_counts = Counter(
        (history.populations[founding.population], history.populations[source])
        for history in histories
        for founding in history.get_events(Founding)
        for source in founding.sources
    )

    def compute_edge_length(order: list[str]) -> int:
        columns = {population: index for index, population in enumerate(order)}
        return sum(count * abs(columns[first] - columns[second]) for (first, second), count in edge_counts.items())

    order = list(dict.fromkeys(name for history in histories for name in history.populations))
    while len(order) <= _MAX_REORDERED_POPULATIONS:  # greedy search over moves of one population
        best_order = min(
            (_move_item(order, *move) for move in itertools.product(range(len(order)), repeat=2)),
            key=compute_edge_length,
        )
        if compute_edge_length(best_order) == compute_edge_length(order):
            break
        order = best_order
    return order


def _move_item(order: list[str], source_index: int, target_index: int) -> list[str]:
    """Return a copy of ``order`` with the item at ``source_index`` moved to ``target_index``."""
    others = order[:source_index] + order[source_index + 1 :]
    return [*others[:target_index], order[source_index], *others[target_index:]]
