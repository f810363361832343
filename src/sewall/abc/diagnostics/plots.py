"""The figure of a posterior predictive check."""

from typing import TYPE_CHECKING

import polars as pl

from sewall.report import ACCENT_COLOUR, ALERT_COLOUR, FAINT_COLOUR, TEXT_COLOUR, create_figure, shorten_label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PLOTTED_STATISTICS = 12


def plot_posterior_check(
    statistics: pl.DataFrame, components: pl.DataFrame, explained_variance_ratios: list[float]
) -> Figure:
    """Plot the principal component scores, and the most extreme statistics against their 95 % predictive intervals."""
    plotted = statistics.head(_MAX_PLOTTED_STATISTICS)
    colour = ALERT_COLOUR if statistics["outlying"].any() else TEXT_COLOUR
    with create_figure(9, 3.8) as figure:
        pca_axes, interval_axes = figure.subplots(1, 2, width_ratios=(1.15, 1))
        scores = components.select("PC1", "PC2").to_numpy()
        pca_axes.scatter(*scores[1:].T, s=7, color=ACCENT_COLOUR, alpha=0.3, linewidths=0, rasterized=True)
        pca_axes.plot(*scores[0], "*", color=colour, markersize=17, markeredgecolor="white")
        pca_axes.set(
            xlabel=f"PC1 ({100 * explained_variance_ratios[0]:.0f} %)",
            ylabel=f"PC2 ({100 * explained_variance_ratios[1]:.0f} %)",
        )
        scale = pl.when(pl.col("sd") > 0).then("sd").otherwise(1)
        lower, upper, observed = (
            plotted.select((pl.col("q025", "q975", "observed") - pl.col("mean")) / scale).to_numpy().T
        )
        interval_axes.hlines(range(len(plotted)), lower, upper, color=FAINT_COLOUR, linewidth=6)
        interval_axes.scatter(
            observed,
            range(len(plotted)),
            color=[ALERT_COLOUR if is_outlying else TEXT_COLOUR for is_outlying in plotted["outlying"]],
            zorder=3,
        )
        interval_axes.set_yticks(
            range(len(plotted)), [shorten_label(name) for name in plotted["statistic"]], fontsize=8.5
        )
        interval_axes.set(xlabel="Standard deviations from the predictive mean", ylim=(len(plotted) - 0.4, -0.6))
    return figure
