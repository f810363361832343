"""The figure of a fitted history, to scale in time and in population size.

Coordinates are inches. Each population has a column with space for its labels, which therefore cannot overlap.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from sewall.core import Floats
from sewall.data import Expression, Founding, History, ParameterValues, Pulse, Sampling
from sewall.report import (
    ACCENT_COLOUR,
    ALERT_COLOUR,
    FAINT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    format_cell,
    shorten_label,
)
from sewall.scenarios.history_layout import (
    HistoryLayout,
    compute_expression_medians,
    format_sample_label,
    order_populations,
)
from sewall.scenarios.plots import GENE_FLOW_COLOUR, UNSAMPLED_COLOUR, wrap_legend
from sewall.scenarios.study.model import Scenario, StudyDesign

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FONT_SIZE = 8
_LINE_HEIGHT, _CHARACTER_WIDTH = 0.16, 0.072
_MIN_HEIGHT, _MAX_HALF_WIDTH, _MIN_HALF_WIDTH = 3.2, 0.4, 0.008
_MAX_LINEAR_TIME_RATIO = 30  # of the oldest to the most recent event; above it, the time axis is logarithmic
_ROOT_FRACTION = 0.12  # of the height, above the oldest event
_OUTLINE_POINT_COUNT = 40
_COMPACT_HEIGHT, _MIN_CENTRE_DISTANCE = 6.0, 0.3

_Label = tuple[float, str]  # the preferred y coordinate, and the text


@dataclass(frozen=True)
class _Scales:
    """The maps from generations and individuals to inches.

    Attributes
    ----------
    level_times
        The time of each level of the layout, in generations.
    log_offset
        Time is drawn as log(1 + time / ``log_offset``), or linearly if this is None.
    """

    height: float
    level_times: Floats
    log_offset: float | None
    max_size: float

    @classmethod
    def from_layout(cls, layout: HistoryLayout, height: float) -> Self:
        times = np.array([layout.point_values[time] for time in layout.levels])
        min_time = times[times >= 1].min(initial=np.inf)
        sizes = [layout.point_values[size] for epoch in layout.segments for size in (epoch.start_size, epoch.end_size)]
        return cls(height, times, min_time if times.max() > _MAX_LINEAR_TIME_RATIO * min_time else None, max(sizes))

    def transform_times(self, times: Floats) -> Floats:
        values = np.append(times, self.level_times.max(initial=1))
        values = np.log1p(values / self.log_offset) if self.log_offset else values
        return np.asarray((1 - _ROOT_FRACTION) * self.height * values[:-1] / values[-1])

    def transform_level(self, level: float) -> float:
        """Return the y coordinate of ``level``. A level above the oldest event is the top of the diagram."""
        if level > len(self.level_times) - 1:
            return self.height
        return float(self.transform_times(self.level_times[[int(level)]])[0])

    def transform_sizes(self, sizes: Floats) -> Floats:
        """Return the half-widths of ``sizes``."""
        return np.maximum(_MAX_HALF_WIDTH * sizes / self.max_size, _MIN_HALF_WIDTH)


@dataclass(frozen=True)
class _Column:
    """The x coordinates of a population's centre, of its labels and of the right edge of its column."""

    centre: float
    label_x: float
    right: float


def plot_fitted_history(
    study: StudyDesign,
    scenario: Scenario,
    values: Mapping[str, float],
    posterior_sample: ParameterValues,
    intervals: Mapping[str, tuple[float, float]],
    *,
    title: str | None = None,
    is_compact: bool = False,
) -> Figure:
    """Plot a scenario at the point estimates ``values``, with the 90 % interval of each event time.

    A time that is a single parameter has its marginal interval from ``intervals``. The interval of any other time is
    computed from the joint ``posterior_sample``. If ``is_compact``, an unsampled population shares its column with
    those that do not coexist with it.
    """
    history = scenario.history
    point_values = compute_expression_medians(history, {name: np.array([value]) for name, value in values.items()})
    layout = HistoryLayout.from_history(history, point_values, order_populations(study.scenarios), is_dated=True)
    max_label_count = 2 * len(layout.levels) + max(
        Counter(event.population for event in history.get_events(Sampling)).values()
    )
    unnamed = _find_unsampled_populations(layout) if is_compact else set()
    min_height = _COMPACT_HEIGHT if is_compact else _MIN_HEIGHT
    scales = _Scales.from_layout(layout, max(min_height, _LINE_HEIGHT * (max_label_count + 2)))
    time_labels = [
        _format_time(time, layout, posterior_sample, intervals, study.generation_time) for time in layout.levels
    ]
    names, labels = layout.format_population_names(history), _collect_labels(history, layout, scales, study.samples)
    gene_flow = _describe_gene_flow(history, layout, study.generation_time)
    for population in unnamed:  # a name is printed only if the legend refers to it, and then beside the branch
        if any(names[population] in entry.replace(":", " ").split() for entry in gene_flow) and labels[population]:
            y, size = labels[population][0]
            labels[population][0] = y, f"{size} ({names[population]})"
        names[population] = ""
    columns = _arrange_columns(layout, scales, names, labels)
    left = -0.65 - _CHARACTER_WIDTH * max(map(len, time_labels))
    right = max(2.5, *(column.right for column in columns.values()))
    legend, legend_height = wrap_legend(gene_flow, right - left - 0.3)
    bottom, top = -0.45 - legend_height, scales.height + 0.4
    with create_figure(right - left, top - bottom) as figure:
        figure.set_layout_engine(None)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top), autoscale_on=False)
        axes.set_axis_off()
        _draw_time_axis(axes, scales, time_labels, study.time_units, left, right)
        _draw_epochs(axes, layout, scales, columns)
        _draw_events(axes, layout, scales, columns, [y for column in labels.values() for y, _ in column])
        for population, column in columns.items():
            axes.text(column.centre, -0.2, names[population], ha="center", va="center", fontsize=_FONT_SIZE + 0.5)
            anchors = [y for y, _ in labels[population]]
            axes.hlines(anchors, column.centre, column.label_x, color=MUTED_COLOUR, linewidth=0.5)
            _draw_labels(axes, labels[population], column.label_x, scales.height, direction=1)
        axes.text(left + 0.15, -0.38, legend, va="top", color=GENE_FLOW_COLOUR, fontsize=7.5)
        title = shorten_label(title or f"Scenario {scenario.name}, fitted", int(9 * (right - left)))
        axes.text(left + 0.15, top - 0.2, title, va="center", fontsize=11)
    return figure


def _find_unsampled_populations(layout: HistoryLayout) -> set[int]:
    return set(layout.columns) - {event.population for _, event in layout.events if isinstance(event, Sampling)}


def _format_value(value: float) -> str:
    return format_cell(float(f"{value:.3g}"))


def _format_time(
    time: Expression,
    layout: HistoryLayout,
    sample: ParameterValues,
    intervals: Mapping[str, tuple[float, float]],
    generation_time: float,
) -> str:
    draw_count = max(map(len, sample.values()), default=1)
    bounds = intervals.get(str(time)) or np.quantile(time.evaluate(sample, draw_count), (0.05, 0.95))
    median, low, high = (
        f"{max(round(value * generation_time), 0):,}" for value in (layout.point_values[time], *bounds)
    )
    return median if low == high else f"{median} ({low} to {high})"


def _describe_gene_flow(history: History, layout: HistoryLayout, generation_time: float) -> list[str]:
    """Return an entry for each migration rate, pulse and admixture proportion."""
    names, values = layout.format_population_names(history), layout.point_values
    entries = layout.describe_migrations(history, lambda expression: _format_value(values[expression]))
    entries[:1] = [f"Migration per generation, {entry}" for entry in entries[:1]]
    for _, event in layout.events:
        if isinstance(event, Pulse) or (isinstance(event, Founding) and len(event.sources) > 1):
            kind = "Pulse" if isinstance(event, Pulse) else "Admixture"
            entries += [
                f"{kind} at {values[event.time] * generation_time:,.0f}, {names[source]} \u2192 "
                f"{names[event.population]}: {_format_value(values[proportion])}"
                for source, proportion in zip(event.sources, event.proportions, strict=True)
                if names.keys() >= {source, event.population}
            ]
    return entries


def _collect_labels(
    history: History, layout: HistoryLayout, scales: _Scales, samples: Sequence[str]
) -> dict[int, list[_Label]]:
    """Return the sizes and sample names to print beside each population."""
    labels = defaultdict(list)
    for epoch in layout.segments:
        bottom, top = scales.transform_level(epoch.end_level), scales.transform_level(epoch.start_level)
        end_size, start_size = (_format_value(layout.point_values[size]) for size in (epoch.end_size, epoch.start_size))
        margin = min(0.7 * _LINE_HEIGHT, (top - bottom) / 3)
        if top > bottom and start_size == end_size:
            labels[epoch.population].append(((bottom + top) / 2, end_size))
        elif top > bottom:
            labels[epoch.population] += [(bottom + margin, end_size), (top - margin, start_size)]
    for level, event in layout.events:
        if isinstance(event, Sampling) and (text := format_sample_label(history, event, samples)):
            labels[event.population].append((scales.transform_level(level), text))
    return labels


def _arrange_columns(
    layout: HistoryLayout, scales: _Scales, names: Mapping[int, str], labels: Mapping[int, list[_Label]]
) -> dict[int, _Column]:
    """Return the column of each population, wide enough for its largest size, its name and its labels.

    Two columns may overlap if their populations do not coexist, and one has an empty name.
    """
    columns: dict[int, _Column] = {}
    lifetimes, centre = {}, -math.inf
    for population, name in names.items():
        epochs = [epoch for epoch in layout.segments if epoch.population == population]
        end, start = min(epoch.end_level for epoch in epochs), max(epoch.start_level for epoch in epochs)
        lifetimes[population] = end, start
        left = max(
            (
                column.right
                for other, column in columns.items()
                if (name and names[other]) or max(end, lifetimes[other][0]) < min(start, lifetimes[other][1])
            ),
            default=0.1,
        )
        sizes = [layout.point_values[size] for epoch in epochs for size in (epoch.start_size, epoch.end_size)]
        half_width = float(scales.transform_sizes(np.array(sizes)).max())
        half_name_width = 0.55 * _CHARACTER_WIDTH * len(name)
        centre = max(left + max(half_width, half_name_width), centre + _MIN_CENTRE_DISTANCE)
        label_x = centre + half_width + 0.02
        label_width = 0.12 + _CHARACTER_WIDTH * max((len(text) for _, text in labels[population]), default=0)
        columns[population] = _Column(centre, label_x, max(label_x + label_width, centre + half_name_width) + 0.2)
    return columns


def _draw_labels(axes: Axes, labels: list[_Label], x: float, height: float, *, direction: int) -> None:
    """Print ``labels`` to the right (``direction`` 1) or left (-1) of ``x``, moved apart as little as necessary."""
    from scipy.optimize import isotonic_regression  # slow to import

    if not labels:
        return
    anchors, texts = zip(*sorted(labels, key=lambda label: label[0]), strict=True)
    offsets = _LINE_HEIGHT * np.arange(len(labels))
    positions = np.clip(isotonic_regression(anchors - offsets).x, 0, height - offsets[-1]) + offsets
    background = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
    for anchor, y, text in zip(anchors, positions, texts, strict=True):
        axes.plot([x, x + 0.09 * direction], [anchor, y], color=MUTED_COLOUR, linewidth=0.5)
        alignment = "left" if direction > 0 else "right"
        axes.text(
            x + 0.12 * direction, y, text, ha=alignment, va="center", fontsize=_FONT_SIZE, bbox=background, zorder=5
        )


def _draw_time_axis(
    axes: Axes, scales: _Scales, time_labels: list[str], time_units: str, left: float, right: float
) -> None:
    positions = scales.transform_times(scales.level_times)
    axes.hlines(positions, 0, right - 0.1, color=FAINT_COLOUR, linewidth=0.5, zorder=0)
    axes.vlines(0, 0, scales.height, color=MUTED_COLOUR, linewidth=0.8)
    _draw_labels(axes, list(zip(positions, time_labels, strict=True)), 0, scales.height, direction=-1)
    title = f"{time_units.capitalize()} ago" + " (logarithmic)" * bool(scales.log_offset)
    axes.text(left + 0.22, scales.height / 2, title, rotation=90, ha="center", va="center")


def _draw_epochs(axes: Axes, layout: HistoryLayout, scales: _Scales, columns: Mapping[int, _Column]) -> None:
    unsampled = _find_unsampled_populations(layout)
    for epoch in layout.segments:
        sizes = [max(layout.point_values[size], 1) for size in (epoch.end_size, epoch.start_size)]
        y = np.array([scales.transform_level(level) for level in (epoch.end_level, epoch.start_level)])
        epoch_sizes = np.array(sizes)
        if sizes[0] != sizes[1]:  # such an epoch has a finite start
            end_time, start_time = scales.level_times[[int(epoch.end_level), int(epoch.start_level)]]
            y = scales.transform_times(np.linspace(end_time, start_time, _OUTLINE_POINT_COUNT))
            epoch_sizes = (np.linspace if epoch.is_linear else np.geomspace)(sizes[0], sizes[1], _OUTLINE_POINT_COUNT)
        centre, half_widths = columns[epoch.population].centre, scales.transform_sizes(epoch_sizes)
        colour = UNSAMPLED_COLOUR if epoch.population in unsampled else ACCENT_COLOUR
        colour = ALERT_COLOUR if epoch.is_bottleneck else colour
        axes.fill_betweenx(y, centre - half_widths, centre + half_widths, color=colour, alpha=0.6, linewidth=0)


def _draw_events(
    axes: Axes, layout: HistoryLayout, scales: _Scales, columns: Mapping[int, _Column], label_heights: list[float]
) -> None:
    """Draw the samples, and an arrow for each source of a founding, a pulse or a migration.

    A migration's arrow is as far as possible from the other arrows and from ``label_heights``.
    """

    def draw_arrow(source: int, target: int, y: float, colour: str, line_style: str) -> None:
        if columns.keys() >= {source, target}:
            start, end = columns[source].centre, columns[target].centre
            axes.plot(
                [start, end], [y, y], line_style, color=colour, linewidth=1, marker="o", markersize=3, markevery=[0]
            )
            axes.plot(
                end - math.copysign(0.03, end - start), y, ">" if end > start else "<", color=colour, markersize=5
            )

    for level, event in layout.events:
        y = scales.transform_level(level)
        if isinstance(event, Sampling):
            axes.plot(columns[event.population].centre, y, "o", color="white", markeredgecolor=TEXT_COLOUR, zorder=4)
        elif isinstance(event, Founding | Pulse):
            style = (GENE_FLOW_COLOUR, "--") if isinstance(event, Pulse) else (TEXT_COLOUR, "-")
            for source in event.sources:
                draw_arrow(source, event.population, y, *style)
    occupied_heights = [scales.height, *scales.transform_times(scales.level_times), *label_heights]
    for event, is_symmetric in layout.pair_migrations():
        bottom, top = (scales.transform_level(layout.get_level(time)) for time in (event.time, event.start_time))
        x = [columns[population].centre for population in (event.source, event.population)]
        axes.fill_between(x, bottom, top, color=GENE_FLOW_COLOUR, alpha=0.04, linewidth=0, zorder=0)
        candidates = np.linspace(bottom, top, _OUTLINE_POINT_COUNT)
        y = candidates[np.abs(candidates[:, None] - occupied_heights).min(axis=1).argmax()]
        occupied_heights.append(y)
        draw_arrow(event.source, event.population, y, GENE_FLOW_COLOUR, "-")
        if is_symmetric:
            draw_arrow(event.population, event.source, y, GENE_FLOW_COLOUR, "-")
