"""The figures of a parameter estimation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from sewall.abc.estimation.marginals import Marginal, estimate_densities
from sewall.core import Floats
from sewall.report import (
    ACCENT_COLOUR,
    ALERT_COLOUR,
    FAINT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    get_colours,
    shorten_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED_DATASETS = 4
MAX_PANEL_COUNT = 60

_MAX_COLUMN_COUNT = 4
_PANEL_WIDTH, _PANEL_HEIGHT = 2.25, 1.5  # inches
_INSET, _TOP, _BASELINE = 0.09, 0.24, 0.72  # fractions of a panel, from its left and top edges
_CHARACTER_WIDTH = 0.034  # fraction of a panel's width
_PRIOR_POINT_COUNT = 2000
_MAX_RANGE_RATIO = 12  # of prior to posterior; above it, only part of the prior is shown


@dataclass(frozen=True)
class _Panel:
    """The grid position and x range of one parameter. Panels share one Axes, which renders several times faster."""

    column: int
    row: int
    is_log: bool
    lower: float  # log10 if is_log
    upper: float

    @classmethod
    def from_distributions(cls, column: int, row: int, prior: Floats, posteriors: Floats) -> Self:
        """Choose the scale and range from sorted ``prior`` points and the points of all ``posteriors``."""
        is_log = bool(prior[0] > 0 and np.median(prior) < 0.15 * prior[-1] and prior[-1] > 30 * prior[0])
        limits = np.array([prior[len(prior) // 200], prior[-1 - len(prior) // 200], posteriors.min(), posteriors.max()])
        lower, upper, posterior_min, posterior_max = np.log10(limits) if is_log else limits
        if upper - lower > _MAX_RANGE_RATIO * (posterior_range := posterior_max - posterior_min) > 0:
            lower, upper = max(lower, posterior_min - posterior_range), min(upper, posterior_max + posterior_range)
        lower, upper = min(lower, posterior_min), max(upper, posterior_max)
        return cls(column, row, is_log, *((lower, upper) if upper > lower else (lower - 1, upper + 1)))

    def transform(self, values: Floats) -> Floats:
        return np.log10(values) if self.is_log else values

    def to_x_coordinates(self, transformed: Floats) -> Floats:
        return self.column + _INSET + (1 - 2 * _INSET) * (transformed - self.lower) / (self.upper - self.lower)

    def compute_ticks(self) -> Floats:
        """Return the tick values, in the parameter's unit."""
        from matplotlib.ticker import MaxNLocator

        uses_decades = self.is_log and np.floor(self.upper) - np.ceil(self.lower) >= 1
        if self.is_log and not uses_decades and self.upper - self.lower > 1:  # linear ticks would overlap on the right
            ticks = np.outer(10 ** np.arange(np.floor(self.lower), self.upper), [1, 3]).ravel()
            return ticks[(10**self.lower <= ticks) & (ticks <= 10**self.upper)]
        limits = (10**self.lower, 10**self.upper) if self.is_log and not uses_decades else (self.lower, self.upper)
        ticks = np.array(MaxNLocator(3, steps=[1, 2, 5, 10], integer=bool(uses_decades)).tick_values(*limits))
        ticks = ticks[(limits[0] <= ticks) & (ticks <= limits[1])]
        return np.asarray(10**ticks if uses_decades else ticks)


def plot_posteriors(marginals: Mapping[str, Marginal], labels: list[str]) -> Figure:
    """Plot the prior and posterior densities in a panel per parameter, informed parameters first."""
    names = sorted(marginals, key=lambda name: not marginals[name].is_informed[:MAX_PLOTTED_DATASETS].any())[
        :MAX_PANEL_COUNT
    ]
    column_count = min(len(names), _MAX_COLUMN_COUNT)
    colours = get_colours(min(len(labels), MAX_PLOTTED_DATASETS))
    row_count = -(-len(names) // column_count)
    legend_height = 0.2 * (len(labels) > 1)
    zoom = 1.4 if len(names) <= 2 else 1
    with create_figure(
        zoom * _PANEL_WIDTH * column_count, zoom * _PANEL_HEIGHT * (row_count + legend_height)
    ) as figure:
        figure.set_layout_engine(None)
        axes = figure.add_axes(
            (0, 0, 1, 1), xlim=(0, column_count), ylim=(row_count, -legend_height), autoscale_on=False
        )
        axes.set_axis_off()
        for index, name in enumerate(names):
            _draw_panel(axes, index % column_count, index // column_count, name, marginals[name], colours)
        for index, colour in enumerate(colours if legend_height else []):
            x = _INSET + index * (column_count - _INSET) / len(colours)
            label = shorten_label(labels[index], 26 * column_count // len(colours))
            axes.text(x, -0.06, label, color=colour, fontweight="bold")
    return figure


def _draw_panel(axes: Axes, column: int, row: int, name: str, marginal: Marginal, colours: list[str]) -> None:
    sorted_values, posteriors = marginal.prior.sorted_values, marginal.posteriors[: len(colours)]
    prior = sorted_values[((np.arange(_PRIOR_POINT_COUNT) + 0.5) / _PRIOR_POINT_COUNT * len(sorted_values)).astype(int)]
    panel, baseline = _Panel.from_distributions(column, row, prior, posteriors.points), row + _BASELINE
    transformed_prior = panel.transform(prior)
    visible_prior = transformed_prior[(panel.lower <= transformed_prior) & (transformed_prior <= panel.upper)]
    (prior_grid,), (prior_densities,) = estimate_densities(np.r_[panel.lower, visible_prior, panel.upper][None])
    grids, densities = estimate_densities(panel.transform(posteriors.points))
    prior_densities *= len(visible_prior) / len(prior)
    height_scale = (_BASELINE - _TOP) / max(densities.max(), prior_densities.max(), 1e-300)
    prior_x = panel.to_x_coordinates(prior_grid)
    _draw_curve(axes, prior_x, baseline, height_scale * prior_densities, facecolor=FAINT_COLOUR, edgecolor="none")
    quantiles = np.array([posteriors.get_quantile(level) for level in (0.05, 0.5, 0.95)]).T
    intervals = panel.to_x_coordinates(panel.transform(quantiles))
    for index, colour in enumerate(colours):
        x = panel.to_x_coordinates(grids[index])
        _draw_curve(axes, x, baseline, height_scale * densities[index], facecolor=(colour, 0.3), edgecolor=colour)
        y = [baseline + 0.045 + 0.025 * index] * 3
        axes.plot(intervals[index], y, color=colour, linewidth=1.6, marker="o", markevery=[1], markersize=3.5)
        for is_open, end, marker in zip(marginal.is_open[:, index], intervals[index, ::2], "<>", strict=True):
            if is_open:
                axes.plot(end, y[0], marker, color=ALERT_COLOUR, markersize=6)
    _draw_axis(axes, panel, baseline, 0.025 * len(colours))
    warning = "at a bound" if marginal.is_open[:, : len(colours)].any() else ""
    if not marginal.is_informed[: len(colours)].any():
        warning = "not informed"
    axes.text(column + _INSET, row + 0.17, shorten_label(name, 11 if warning else 24), fontsize=10.5, color=TEXT_COLOUR)
    if warning:
        axes.text(column + 1 - _INSET, row + 0.17, warning, ha="right", fontsize=8.5, color=ALERT_COLOUR)


def _draw_curve(axes: Axes, x: Floats, baseline: float, heights: Floats, **style: object) -> None:
    from matplotlib.patches import Polygon

    vertices = np.column_stack([np.r_[x[0], x, x[-1]], baseline - np.r_[0, heights, 0]])
    axes.add_artist(Polygon(vertices, closed=False, linewidth=1, **style))


def _draw_axis(axes: Axes, panel: _Panel, baseline: float, label_offset: float) -> None:
    ticks = panel.compute_ticks()
    positions = panel.to_x_coordinates(panel.transform(ticks))
    x = np.r_[panel.column + _INSET, np.repeat(positions, 3), panel.column + 1 - _INSET]
    axes.plot(x, baseline + np.r_[0, np.tile([0, 0.025, 0], len(ticks)), 0], color=MUTED_COLOUR, linewidth=0.8)
    tick_labels = [f"{tick:,.0f}" if 1000 <= abs(tick) < 1e7 and tick % 1 == 0 else f"{tick:g}" for tick in ticks]
    stride = (
        2 if len(ticks) > 2 and np.diff(positions).min() < _CHARACTER_WIDTH * (max(map(len, tick_labels)) + 1) else 1
    )
    for position, tick_label in zip(positions[::stride], tick_labels[::stride], strict=True):
        axes.text(position, baseline + 0.14 + label_offset, tick_label, ha="center", fontsize=8.5)


def plot_accuracy(errors: pl.DataFrame) -> Figure:
    """Plot each parameter's gain over the prior and the coverage of its 90 % interval."""
    plotted = errors.sort("gain", descending=True, maintain_order=True).head(MAX_PANEL_COUNT)
    names, positions = [shorten_label(name) for name in plotted["parameter"]], np.arange(len(plotted))
    coverage, error_bar = 100 * plotted["coverage"].to_numpy(), 200 * np.sqrt(0.9 * 0.1 / plotted["tested"][0])
    height = 0.8 + 0.2 * len(plotted)
    with create_figure(8.5, height) as figure:
        figure.set_layout_engine(None)
        margins = {"left": 0.04 + 0.0095 * max(map(len, names)), "right": 0.97, "bottom": 0.55 / height}
        gain_axes, coverage_axes = figure.subplots(
            1, 2, gridspec_kw={**margins, "top": 1 - 0.1 / height, "wspace": 0.12}
        )
        gain_axes.barh(
            positions,
            100 * plotted["gain"].to_numpy(),
            color=[ACCENT_COLOUR if is_informed else FAINT_COLOUR for is_informed in plotted["informed"]],
        )
        for row, name in enumerate(names):
            gain_axes.text(-1.5, row, name, ha="right", va="center", fontsize=9)
        coverage_axes.axvline(90, color=MUTED_COLOUR, linestyle="--", linewidth=1)
        coverage_axes.errorbar(
            coverage, positions, xerr=error_bar, fmt="o", markersize=4, color=ACCENT_COLOUR, linewidth=1
        )
        gain_axes.set(xlim=(0, 100), xlabel="Gain over the prior (%)")
        coverage_axes.set(xlim=(min(80, coverage.min() - 2), 100.5), xlabel="Coverage of the 90 % interval (%)")
        for axes in (gain_axes, coverage_axes):
            axes.set(yticks=[], ylim=(len(plotted) - 0.4, -0.6))
    return figure
