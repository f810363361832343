"""The schematic diagram of a scenario, labelled with its expressions."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sewall.data import Founding, History, Migration, Pulse, Sampling
from sewall.report import (
    ACCENT_COLOUR,
    ALERT_COLOUR,
    FAINT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    shorten_label,
)
from sewall.scenarios.history_layout import HistoryLayout, format_sample_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

UNSAMPLED_COLOUR, GENE_FLOW_COLOUR = "#aab4bd", "#007a59"

_LEGEND_LINE_HEIGHT, _LEGEND_CHARACTER_WIDTH = 0.15, 0.065  # inches


def plot_history(history: History, layout: HistoryLayout, samples: Sequence[str], title: str) -> Figure:
    """Plot a history with one column per population and one level per distinct event time.

    Parameters
    ----------
    layout
        Positions of the populations and events of ``history``.
    samples
        Sample names, indexed by ``Sampling.sample``.
    """
    names = list(layout.format_population_names(history).values())
    level_count, time_labels = len(layout.levels), [shorten_label(str(time), 40) for time in layout.levels]
    has_gene_flow = any(isinstance(event, Migration | Pulse) for event in history.events)
    column_width = max(0.55, (3.6 if has_gene_flow else 2.9) / len(names), 0.075 * max(map(len, names)))
    width = 0.5 + 0.07 * max(map(len, time_labels)) + column_width * len(names)
    height = max(2.6, 1.1 + (0.5 if has_gene_flow else 0.26) * level_count)
    legend, legend_height = wrap_legend(layout.describe_migrations(history, str), min(width, 24) - 0.3)
    with create_figure(min(width, 24), min(height, 24) + legend_height) as figure:
        axes = figure.add_subplot()
        if legend:
            figure.supxlabel(legend, color=GENE_FLOW_COLOUR, fontsize=7.5)
        axes.hlines(range(level_count), -0.5, len(names) - 0.4, color=FAINT_COLOUR, linewidth=0.5, zorder=0)
        half_widths = _draw_populations(axes, layout, column_width)
        for level, event in layout.events:
            if isinstance(event, Sampling):
                _draw_sample(
                    axes, layout.columns[event.population], level, format_sample_label(history, event, samples)
                )
            elif isinstance(event, Founding | Pulse) and event.population in layout.columns:
                _draw_sources(axes, layout, event, level, half_widths.get((event.population, level), 0.08))
        _draw_migrations(axes, layout)
        axes.set_xticks(range(len(names)), names, fontsize=8.5)
        axes.set_yticks(range(level_count), time_labels, fontsize=8.5)
        axes.set(xlim=(-0.5, len(names) - 0.3), ylim=(-0.45, level_count - 0.2), ylabel="Generations ago")
        axes.set_title(shorten_label(title, 50))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


def wrap_legend(entries: Sequence[str], width: float) -> tuple[str, float]:
    """Join ``entries`` into lines of at most ``width`` inches, and return the text and its height in inches."""
    lines: list[str] = []
    for entry in entries:
        if lines and _LEGEND_CHARACTER_WIDTH * len(line := f"{lines[-1]};   {entry}") <= width:
            lines[-1] = line
        else:
            lines.append(entry)
    return "\n".join(lines), _LEGEND_LINE_HEIGHT * len(lines)


def _draw_populations(axes: Axes, layout: HistoryLayout, column_width: float) -> dict[tuple[int, float], float]:
    """Draw one bar per epoch, with a width proportional to the logarithm of the population size.

    ``column_width`` is in inches. Return the half-width of each bar's upper end, by population and level.
    """
    from matplotlib.collections import PolyCollection

    sampled = {event.population for _, event in layout.events if isinstance(event, Sampling)}
    outlines, colours, half_widths = [], [], {}
    for segment in (segment for segment in layout.segments if segment.start_level > segment.end_level):
        sizes, x = (segment.end_size, segment.start_size), layout.columns[segment.population]
        lower, upper = (
            (0.005 + 0.015 * math.log10(max(layout.point_values[size], 2))) / column_width for size in sizes
        )
        corners = [
            (-lower, segment.end_level),
            (lower, segment.end_level),
            (upper, segment.start_level),
            (-upper, segment.start_level),
        ]
        outlines.append(np.add(corners, (x, 0)))
        colour = ACCENT_COLOUR if segment.population in sampled else UNSAMPLED_COLOUR
        colours.append(ALERT_COLOUR if segment.is_bottleneck else colour)
        half_widths[segment.population, segment.start_level] = upper
        label_heights = (
            [segment.end_level + 0.45]
            if sizes[0] == sizes[1]
            else [segment.end_level + 0.22, segment.start_level - 0.22]
        )
        for size, half_width, y in zip(sizes, (lower, upper), label_heights, strict=False):
            text = shorten_label(str(size), 18)
            label_x = x + half_width + 0.03 / column_width
            axes.text(label_x, y, text, fontsize=7.5, color=MUTED_COLOUR, va="center", in_layout=False)
    axes.add_collection(PolyCollection(outlines, facecolors=colours, linewidths=0))
    return half_widths


def _draw_sample(axes: Axes, column: int, level: int, label: str) -> None:
    axes.plot(column, level, "o", color="white", markeredgecolor=TEXT_COLOUR, markersize=7, zorder=4)
    if label:
        axes.annotate(label, (column, level), (-9, 2), textcoords="offset points", ha="right", fontsize=7.5)


def _draw_sources(axes: Axes, layout: HistoryLayout, event: Founding | Pulse, level: int, half_width: float) -> None:
    """Draw an arrow from each source of ``event`` to the edge of the target bar, ``half_width`` from its centre."""
    target, is_pulse = layout.columns[event.population], isinstance(event, Pulse)
    for source_index, (source, proportion) in enumerate(zip(event.sources, event.proportions, strict=True)):
        if source in layout.columns:
            text = str(proportion) if len(event.sources) > 1 or is_pulse else ""
            style = (GENE_FLOW_COLOUR, "--") if is_pulse else (TEXT_COLOUR, "-")
            y = level + 0.14 * source_index
            _draw_arrow(axes, layout.columns[source], target, y, half_width, *style, text, above=source_index > 0)


def _draw_migrations(axes: Axes, layout: HistoryLayout) -> None:
    """Draw each migration as a band over its duration and an arrow, offset by direction and by column distance."""
    for migration in layout.list_migrations():
        source, target = layout.columns[migration.source], layout.columns[migration.population]
        end_level, start_level = layout.get_level(migration.time), layout.get_level(migration.start_time)
        axes.fill_between(
            [source, target], end_level, start_level, color=GENE_FLOW_COLOUR, alpha=0.05, linewidth=0, zorder=0
        )
        y = start_level - 0.1 - 0.06 * (source > target) - 0.12 * ((abs(source - target) - 1) % 3)
        _draw_arrow(axes, source, target, y, 0.08, GENE_FLOW_COLOUR, "-", "", above=False)


def _draw_arrow(
    axes: Axes, start: int, target: int, y: float, gap: float, colour: str, line_style: str, text: str, *, above: bool
) -> None:
    """Draw a horizontal arrow at height ``y`` from column ``start``, ending ``gap`` before column ``target``."""
    direction = math.copysign(1, start - target)
    end = target + direction * gap
    axes.plot(
        [start, end], [y, y], line_style, color=colour, linewidth=1, marker="o", markersize=3, markevery=[0], zorder=3
    )
    axes.plot(end + direction * 0.03, y, "<" if direction > 0 else ">", color=colour, markersize=4, zorder=3)
    if text:
        axes.annotate(
            shorten_label(text, 14),
            (start, y),
            (-direction * 9, 2 if above else -2),
            textcoords="offset points",
            ha="right" if direction > 0 else "left",
            va="bottom" if above else "top",
            color=colour,
            fontsize=7.5,
            fontstyle="italic",
        )
