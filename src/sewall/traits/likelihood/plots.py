"""Figures of ``traits fit``. Large trees are subsampled, so figure size is bounded."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from sewall.core import Floats, Ints
from sewall.data import Phylogeny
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
from sewall.traits.likelihood.profiles import ProfileCurve
from sewall.traits.likelihood.regression import RegressionPanel
from sewall.traits.tip_data import TipData
from sewall.traits.tree_plots import (
    add_state_legend,
    compute_figure_height,
    draw_tree_axes,
    has_tip_labels,
    subsample_tree,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SCATTER_POINTS = 3000

_COLOUR_LEVEL_COUNT = 100
_SEGMENTS_PER_BRANCH = 6  # Of constant colour.
_MAX_TITLE_WIDTH = 24  # Characters per line of a panel's title.


class NodeStates(NamedTuple):
    """Trait values to plot on a subsampled tree.

    Attributes
    ----------
    tree, trait
        The subsampled tree, and the display name of the trait.
    rows
        Vertical position of each node.
    means, standard_errors
        Of shape (node,): observed at the tips, and reconstructed on the full tree elsewhere.
    """

    tree: Phylogeny
    trait: str
    rows: Floats
    means: Floats
    standard_errors: Floats


def subsample_node_states(data: TipData, means: Floats, variances: Floats) -> NodeStates:
    """Select evenly spaced tips and their ancestors. ``means`` and ``variances`` cover all nodes of ``data.tree``."""
    tree, tip_mask, nodes, rows = subsample_tree(data.tree)
    means, standard_errors = means[nodes], np.sqrt(variances[nodes])
    means[tree.tips], standard_errors[tree.tips] = data.values[tip_mask], 0
    return NodeStates(tree, data.trait, rows, means, standard_errors)


def plot_tree(states: NodeStates) -> Figure:
    """Plot the tree with its branches coloured by trait value."""
    from matplotlib.collections import LineCollection

    tree, parents, y_positions = states.tree, states.tree.parent[1:], states.rows
    fractions = np.linspace(0, 1, _SEGMENTS_PER_BRANCH + 1)[:, None]
    # Each branch is one vertical segment at its parent, then horizontal segments of interpolated colour.
    x_positions = np.vstack([tree.depth[parents], tree.depth[parents] + fractions * tree.branch_lengths[1:]])
    vertices = np.stack(
        [x_positions, np.vstack([y_positions[parents], np.tile(y_positions[1:], (_SEGMENTS_PER_BRANCH + 1, 1))])],
        axis=-1,
    )
    segment_values = states.means[parents] + fractions * (states.means[1:] - states.means[parents])
    with create_figure(7.2, compute_figure_height(tree)) as figure:
        axes = figure.add_subplot()
        segments = np.stack([vertices[:-1], vertices[1:]], axis=2).reshape(-1, 2, 2)
        paths, path_values = _join_segments_by_value(segments, segment_values.ravel())
        lines = LineCollection(paths, array=path_values, cmap="viridis", capstyle="projecting")
        lines.set_linewidth(2.4 if has_tip_labels(tree) else 1.2)
        axes.add_collection(lines)
        draw_tree_axes(axes, tree, y_positions)
        if tree.regime_map:
            marker_positions = tree.depth[tree.tips] + 0.02 * tree.height
            axes.scatter(
                marker_positions, y_positions[tree.tips], s=12, c=_get_regime_colours(tree, tree.tips), marker="s"
            )
            add_state_legend(axes, tree.regime_map.regimes)
        figure.colorbar(lines, location="top", shrink=0.5, aspect=30, pad=0.01, label=shorten_label(states.trait))
    return figure


def _join_segments_by_value(segments: Floats, values: Floats) -> tuple[list[Floats], Floats]:
    """Round ``values`` to levels, and return one path and the value of each level, since each path is slow to draw.

    ``segments`` has the shape (segment, 2, 2). A path has the shape (vertex, 2), with NaN between its segments.
    """
    step = np.ptp(values) / (_COLOUR_LEVEL_COUNT - 1) or 1.0
    levels, level_indices = np.unique(np.rint((values - values.min()) / step), return_inverse=True)
    separated = np.pad(segments, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    paths = [separated[level_indices == index].reshape(-1, 2) for index in range(len(levels))]
    return paths, values.min() + step * levels


def plot_traitgram(states: NodeStates) -> Figure:
    """Plot trait value against time, with 95 % intervals for the ancestors."""
    from matplotlib.collections import LineCollection

    tree, points = states.tree, np.column_stack([states.tree.depth, states.means])
    with create_figure(7.2, 4.2) as figure:
        axes, half_widths = figure.add_subplot(), 1.96 * states.standard_errors
        axes.vlines(
            tree.depth, states.means - half_widths, states.means + half_widths, FAINT_COLOUR, linewidth=1.5, zorder=1
        )
        branch_colours = _get_regime_colours(tree, np.arange(1, len(tree))) if tree.regime_map else ACCENT_COLOUR
        branches = np.stack([points[tree.parent[1:]], points[1:]], axis=1)
        axes.add_collection(LineCollection(list(branches), colors=branch_colours, linewidth=0.9, alpha=0.85))
        axes.scatter(tree.depth[tree.tips], states.means[tree.tips], s=6, color=TEXT_COLOUR, zorder=3)
        axes.set(xlabel="Time since the root", ylabel=shorten_label(states.trait))
        if tree.regime_map:
            add_state_legend(axes, tree.regime_map.regimes)
    return figure


def _get_regime_colours(tree: Phylogeny, nodes: Ints) -> list[Any]:
    """Return the colour of the last regime on the branch above each of ``nodes``."""
    assert tree.regime_map is not None
    segments = (np.searchsorted(tree.regime_map.node_indices, nodes, side="right") - 1).clip(0)
    palette = get_colours(len(tree.regime_map.regimes))
    return [palette[regime] for regime in tree.regime_map.regime_indices[segments]]


def plot_regression(panels: list[RegressionPanel], trait: str, levels: Sequence[str]) -> Figure:
    """Plot the species and the fit of each of ``panels``, coloured by the ``levels`` of a category if there are any."""
    column_count = min(len(panels), 2 if len(panels) == 4 else 3)
    row_count, colours = math.ceil(len(panels) / column_count), get_colours(len(levels)) or [ACCENT_COLOUR]
    with create_figure(7.2, 4.4 if len(panels) == 1 else 0.5 + 2.7 * row_count) as figure:
        for panel_index, panel in enumerate(panels):
            axes = figure.add_subplot(row_count, column_count, panel_index + 1)
            for line in panel.lines:
                tips = np.flatnonzero(panel.level_indices == line.level_index)
                tips, colour = tips[:: math.ceil(len(panel.values) / MAX_SCATTER_POINTS)], colours[line.level_index]
                positions = panel.positions[tips]
                if panel.categories:  # The levels are side by side, and their species are spread evenly.
                    offset = 0.7 * ((line.level_index + 0.5) / len(colours) - 0.5)
                    positions = positions + offset + np.linspace(-0.2, 0.2, len(tips)) / len(colours)
                    axes.errorbar(line.positions + offset, line.means, line.half_widths, fmt="_", ms=14, c=TEXT_COLOUR)
                else:
                    limits = line.means - line.half_widths, line.means + line.half_widths
                    axes.fill_between(line.positions, *limits, color=colour, alpha=0.13, linewidth=0)
                    axes.plot(line.positions, line.means, color=colour, linewidth=1.4)
                axes.scatter(positions, panel.values[tips], s=12, color=colour, alpha=0.7, linewidth=0)
            if categories := [shorten_label(category, 16) for category in panel.categories]:
                axes.set_xticks(range(len(categories)), categories, rotation=90 * (len(categories) * column_count > 8))
            axes.set_xlabel(shorten_label(panel.label))
        figure.supylabel(shorten_label(trait), size="medium")
        if levels:
            add_state_legend(axes, levels)
    return figure


def plot_profiles(curves: list[ProfileCurve]) -> Figure:
    """Plot one panel for each profile likelihood."""
    column_count = min(len(curves), 3)
    row_count = math.ceil(len(curves) / column_count)
    with create_figure(2.4 * max(column_count, 2), 2.1 * row_count) as figure:
        for panel_index, curve in enumerate(curves):
            axes = figure.add_subplot(row_count, column_count, panel_index + 1)
            max_index = int(curve.relative_log_likelihoods.argmax())
            axes.axhline(curve.threshold, color=ALERT_COLOUR, linewidth=0.8, linestyle="--")
            axes.plot(
                curve.values,
                curve.relative_log_likelihoods,
                color=ACCENT_COLOUR,
                marker="o",
                markersize=4,
                markevery=[max_index],
            )
            title = textwrap.fill(curve.model_label, _MAX_TITLE_WIDTH, break_on_hyphens=False)
            axes.set(title=title, xlabel=curve.parameter, ylim=(2.6 * curve.threshold, 0.3))
            axes.locator_params(axis="x", nbins=3)
            is_inside = (curve.relative_log_likelihoods > curve.threshold) & np.isfinite(curve.values)
            is_skewed = is_inside.any() and curve.values[is_inside].max() > 8 * np.median(curve.values[is_inside])
            if curve.parameter in ("alpha", "delay") and is_skewed:
                axes.set_xscale("log")
                axes.locator_params(axis="x", numticks=3)
                axes.xaxis.set_major_formatter("{x:g}")
                axes.minorticks_off()
        figure.supylabel("Relative log-likelihood", size="medium")
    return figure


def plot_disparity(curve: pl.DataFrame) -> Figure:
    """Plot ``Disparity.curve`` within its simulation envelope."""
    with create_figure(7.2, 3.4) as figure:
        axes, time = figure.add_subplot(), curve["time"]
        axes.fill_between(time, curve["low"], curve["high"], color=FAINT_COLOUR, label="95 % of Brownian simulations")
        axes.plot(time, curve["median"], color=MUTED_COLOUR, linestyle="--", linewidth=1, label="Median of simulations")
        axes.plot(time, curve["disparity"], color=ACCENT_COLOUR, label="Observed")
        axes.set(xlabel="Time, as a fraction of the tree height", ylabel="Relative disparity within clades")
        axes.set(xlim=(0, 1), ylim=(0, None))
        figure.legend(loc="outside upper center", ncols=3)
    return figure
