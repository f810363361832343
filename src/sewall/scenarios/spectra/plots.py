"""Figures of observed and fitted spectra, with their residuals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sewall.report import (
    ACCENT_COLOUR,
    ALERT_COLOUR,
    FAINT_COLOUR,
    MUTED_COLOUR,
    create_figure,
    shorten_label,
)
from sewall.scenarios.spectra.margins import Margin

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PLOTTED_PAIRS = 6
LARGE_RESIDUAL = 3.0

_MAX_PLOTTED_SAMPLES = 12
_MAX_TICK_COUNT = 6


def plot_sample_spectra(margins: Sequence[Margin]) -> Figure:
    """Plot the spectrum of each sample above its residuals. Monomorphic bins are left out."""
    margins = margins[:_MAX_PLOTTED_SAMPLES]
    column_count = 2 if len(margins) == 4 else min(len(margins), 3)
    row_count = -(-len(margins) // column_count)
    with create_figure(max(3.1 * column_count, 5.5), 3.1 * row_count) as figure:
        grid = figure.add_gridspec(2 * row_count, column_count, height_ratios=[2.4, 1] * row_count)
        for index, margin in enumerate(margins):
            row, column = divmod(index, column_count)
            count_axes, residual_axes = (figure.add_subplot(grid[2 * row + offset, column]) for offset in (0, 1))
            _draw_sample_spectrum(count_axes, residual_axes, margin)
            residual_axes.set_xlabel(f"{'Minor' if margin.is_folded else 'Derived'} allele count")
            if column == 0:
                count_axes.set_ylabel("SNPs per allele count")
                residual_axes.set_ylabel("Residual")
            if index == 0:
                figure.legend(loc="outside upper right", ncols=2, fontsize=8.5)
    return figure


def _draw_sample_spectrum(count_axes: Axes, residual_axes: Axes, margin: Margin) -> None:
    (bin_indices,) = margin.bin_indices
    bins = 1 + np.flatnonzero(~np.isnan(margin.observed[1:-1]))
    widths = np.bincount(bin_indices)
    # A bin that is its own mirror image holds half as many distinct minor allele counts.
    densities = np.where(margin.is_folded & (2 * bins == len(widths) - 1), 2, 1) / widths[bins]
    count_axes.bar(bins, margin.observed[bins] * densities, color=FAINT_COLOUR, label="observed")
    count_axes.plot(
        bins, margin.expected[bins] * densities, "o-", color=ACCENT_COLOUR, markersize=3.5, linewidth=1, label="fitted"
    )
    residuals = margin.residuals[bins]
    residual_axes.axhspan(-2, 2, color=FAINT_COLOUR, alpha=0.4, linewidth=0)
    residual_axes.bar(
        bins, residuals, color=[ALERT_COLOUR if abs(value) > LARGE_RESIDUAL else MUTED_COLOUR for value in residuals]
    )
    limit, stride = 1.1 * np.abs(residuals).max(initial=LARGE_RESIDUAL), 1 + (len(bins) - 1) // _MAX_TICK_COUNT or 1
    count_axes.set(xticks=[], title=shorten_label(margin.samples[0], 26) + margin.type_label)
    residual_axes.set(xlim=count_axes.get_xlim(), ylim=(-limit, limit))
    residual_axes.set_xticks(bins[::stride], np.array(margin.format_bins(0))[bins[::stride]], size=8)


def plot_pair_spectra(margins: Sequence[Margin]) -> Figure:
    """Plot the observed spectrum, the fitted one and the residuals of each pair, or of those that fit worst."""
    from matplotlib.colors import LogNorm, Normalize

    worst = sorted(margins, key=lambda margin: -margin.mean_squared_residual)[:MAX_PLOTTED_PAIRS]
    margins = [margin for margin in margins if margin in worst]
    max_count = max(float(np.nanmax([margin.observed, margin.expected])) for margin in margins)
    min_count = max(min(float(np.nanmin(margin.expected)) for margin in margins), 1.0)
    limit = max(4, *(np.nanmax(np.abs(margin.residuals)) for margin in margins))
    count_norm, residual_norm = LogNorm(min_count, max(max_count, 10 * min_count), clip=True), Normalize(-limit, limit)
    with create_figure(9, 0.8 + 2.6 * len(margins)) as figure:
        grid = figure.subplots(len(margins), 3, squeeze=False)
        for row_axes, margin in zip(grid, margins, strict=True):
            panels = (("Observed", margin.observed), ("Fitted", margin.expected), ("Residual", margin.residuals))
            for axes, (title, values) in zip(row_axes, panels, strict=True):
                norm, palette = (residual_norm, "RdBu_r") if title == "Residual" else (count_norm, "viridis")
                axes.imshow(
                    values if title == "Residual" else np.maximum(values, min_count),
                    palette,
                    norm,
                    origin="lower",
                    aspect="auto",
                    interpolation="none",
                )
                _label_pair_axes(axes, margin, title)
            row_axes[0].set_ylabel(shorten_label(margin.samples[0], 26))
        figure.colorbar(
            grid[-1, 0].images[0], ax=grid[-1, :2], location="bottom", aspect=45, shrink=0.8, label="SNPs", format="%g"
        )
        figure.colorbar(grid[-1, 2].images[0], ax=grid[-1, 2], location="bottom", aspect=22, label="Standard errors")
    return figure


def _label_pair_axes(axes: Axes, margin: Margin, title: str) -> None:
    for axis_index, axis in enumerate((axes.yaxis, axes.xaxis)):
        labels = margin.format_bins(axis_index)
        stride = 1 + (len(labels) - 1) // (_MAX_TICK_COUNT + 1)
        axis.set_ticks(range(0, len(labels), stride), labels[::stride], size=7.5)
    axes.set(xlabel=shorten_label(margin.samples[1], 26), title=title + margin.type_label)
