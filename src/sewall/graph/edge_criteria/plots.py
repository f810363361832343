"""Plots of the criteria for the number of migration edges."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sewall.graph.edge_criteria.change_points import ChangePoint
from sewall.graph.edge_criteria.criteria import VARIANCE_THRESHOLD, EdgeCriteria
from sewall.graph.edge_criteria.curve import LikelihoodCurve
from sewall.graph.edge_criteria.sizer import DECREASING, INSUFFICIENT_DATA, SizerMap
from sewall.report import (
    ACCENT_COLOUR,
    ALERT_COLOUR,
    FAINT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    PlotFunctions,
    create_figure,
    get_colours,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# In the order of the slope codes.
_SLOPE_COLOURS = {
    "decreasing": ALERT_COLOUR,
    "flat": FAINT_COLOUR,
    "increasing": ACCENT_COLOUR,
    "too few runs": "white",
}


def list_criteria_plots(criteria: EdgeCriteria) -> PlotFunctions:
    """Return a plotting function, by name, for each criterion with enough data."""
    plots: PlotFunctions = {}
    if len(criteria.evanno):
        plots["delta_m"] = lambda: _plot_delta_m(criteria.evanno, criteria.delta_m_choice)
    if any(fit.predict for fit in criteria.change_points):
        plots["change_points"] = lambda: _plot_change_points(criteria.curve, criteria.change_points)
    if sizer := criteria.sizer:
        plots["sizer"] = lambda: _plot_sizer(sizer)
    return plots


def _format_edge_axis(axes: Axes) -> None:
    axes.locator_params(axis="x", integer=True, nbins=12, steps=[1, 2, 5, 10], min_n_ticks=1)
    axes.set_xlabel("Migration edges, m")


def _plot_delta_m(evanno: pl.DataFrame, chosen_edges: int | None) -> Figure:
    """Plot the log-likelihood and the variance explained above delta m."""
    m, mean, sd, delta, explained, explained_sd = (
        evanno[name].to_numpy() for name in ("m", "mean(Lm)", "sd(Lm)", "Deltam", "mean(f)", "sd(f)")
    )
    marker_size = 4.5 if len(m) < 20 else 3
    with create_figure(7.5, 5.6) as figure:
        likelihood_axes, delta_axes = figure.subplots(2, sharex=True, height_ratios=[3, 2])
        likelihood_axes.errorbar(
            m, mean, np.nan_to_num(sd), fmt="o-", color=TEXT_COLOUR, markersize=marker_size, linewidth=1
        )
        likelihood_axes.set_ylabel("Log-likelihood")
        likelihood_axes.ticklabel_format(axis="y", useOffset=False)
        if np.isfinite(explained).any():
            variance_axes = likelihood_axes.twinx()
            variance_axes.errorbar(
                m,
                100 * explained,
                100 * np.nan_to_num(explained_sd),
                fmt="s",
                color=ALERT_COLOUR,
                markersize=marker_size,
            )
            variance_axes.axhline(100 * VARIANCE_THRESHOLD, color=ALERT_COLOUR, linestyle=":", linewidth=1)
            variance_axes.set_ylabel(
                f"Variance explained, % (dotted: {100 * VARIANCE_THRESHOLD:g})", color=ALERT_COLOUR
            )
            variance_axes.tick_params(axis="y", colors=ALERT_COLOUR)
            variance_axes.ticklabel_format(axis="y", useOffset=False)
            variance_axes.spines["right"].set(visible=True, color=ALERT_COLOUR)
        delta_axes.plot(m, delta, "o-", color=ACCENT_COLOUR, markersize=marker_size, linewidth=1, clip_on=False)
        delta_axes.set(ylabel="Delta m", ylim=(0, 1.15 * np.nan_to_num(delta).max() or 1))
        if chosen_edges is None:
            delta_axes.set_title("Delta m is undefined", color=MUTED_COLOUR)
        else:
            delta_axes.annotate(
                f"m = {chosen_edges}", (chosen_edges, np.nanmax(delta)), (7, 0), textcoords="offset points"
            )
        _format_edge_axis(delta_axes)
    return figure


def _plot_change_points(curve: LikelihoodCurve, fits: Sequence[ChangePoint]) -> Figure:
    """Plot the runs with each threshold model's curve and change point."""
    x = np.linspace(curve.x[0], curve.x[-1], 400)
    with create_figure(7.5, 4.2) as figure:
        axes = figure.add_subplot()
        axes.scatter(curve.x[curve.level_indices], curve.y, s=12, color=MUTED_COLOUR, alpha=0.5, linewidths=0)
        axes.set(ylabel="Log-likelihood", ylim=axes.get_ylim())  # fix the limits before drawing the fits
        for model_index, (fit, colour) in enumerate(zip(fits, get_colours(len(fits)), strict=True)):
            if fit.predict:
                choice = "none" if fit.edge_count is None else f"{fit.edge_count:.3g}"
                axes.plot(x, fit.predict(x), color=colour, linewidth=1.4, label=f"{fit.model}: {choice}")
            if fit.edge_count is not None:  # offset the dashes, so that coincident lines stay visible
                axes.axvline(fit.edge_count, color=colour, linestyle=(3 * model_index, (3, 3)), linewidth=1)
        axes.legend(loc="lower right")
        _format_edge_axis(axes)
    return figure


def _plot_sizer(sizer_map: SizerMap) -> Figure:
    """Plot the slope class by edge count and bandwidth."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    with create_figure(7.5, 3.8) as figure:
        axes, colour_map = figure.add_subplot(), ListedColormap(list(_SLOPE_COLOURS.values()))
        edge_counts, bandwidths = sizer_map.edge_counts, sizer_map.bandwidths
        half_step = (edge_counts[1] - edge_counts[0]) / 2
        extent = edge_counts[0] - half_step, edge_counts[-1] + half_step, np.log(bandwidths[0]), np.log(bandwidths[-1])
        axes.imshow(
            sizer_map.slope_codes,
            colour_map,
            vmin=DECREASING,
            vmax=INSUFFICIENT_DATA,
            extent=extent,
            origin="lower",
            aspect="auto",
            interpolation="none",
        )
        ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if bandwidths[0] <= tick <= bandwidths[-1]]
        axes.set_yticks(np.log(ticks), map(str, ticks))
        axes.set_ylabel("Bandwidth, in edges")
        legend_handles = [
            Patch(facecolor=colour, edgecolor=MUTED_COLOUR, label=slope) for slope, colour in _SLOPE_COLOURS.items()
        ]
        figure.legend(handles=legend_handles, loc="outside upper center", ncols=len(legend_handles))
        _format_edge_axis(axes)
    return figure
