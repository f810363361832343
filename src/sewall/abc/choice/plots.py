"""The figures of a scenario choice."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sewall.abc.choice.learning_curves import LearningCurves
from sewall.core import Ints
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

_MAX_PLOTTED_DATASETS = 6
_MAX_BAR_COUNT = 20
_MAX_LEGEND_ENTRIES = 8


def plot_probabilities(table: pl.DataFrame, labels: list[str], noun: str) -> Figure:
    """Plot the probabilities of the classes with ``labels``, in a panel for each of the first observed data sets."""
    panels = list(table.head(_MAX_PLOTTED_DATASETS * len(labels)).iter_slices(len(labels)))
    column_count, row_count = min(len(panels), 3), -(-len(panels) // 3)
    with create_figure(min(3.5 + 2.5 * column_count, 9), row_count * (0.9 + 0.27 * len(labels))) as figure:
        for index, panel in enumerate(panels):
            axes, fits = figure.add_subplot(row_count, column_count, index + 1), panel["fits"][0]
            bar_colours = [ACCENT_COLOUR if is_chosen and fits else FAINT_COLOUR for is_chosen in panel["chosen"]]
            error_bars = panel["sd"].to_numpy() if "sd" in panel.columns else None
            if "low" in panel.columns:
                error_bars = np.abs(panel["low", "high"].to_numpy().T - panel["probability"].to_numpy())
            bars = axes.barh(
                range(len(panel)), panel["probability"], color=bar_colours, xerr=error_bars, ecolor=MUTED_COLOUR
            )
            axes.bar_label(bars, fmt="%.2f", padding=3)
            axes.set_yticks(range(len(panel)), [shorten_label(label) if index % 3 == 0 else "" for label in labels])
            axes.set(xlim=(0, 1.13), xticks=[0, 0.5, 1], ylim=(len(panel) - 0.4, -0.6), xlabel="Posterior probability")
            title = [shorten_label(panel["observed"][0])] * (len(panels) > 1) + [f"No {noun} fits"] * (not fits)
            axes.set_title(": ".join(title), color=TEXT_COLOUR if fits else ALERT_COLOUR)
    return figure


def plot_confusion(counts: Ints, labels: list[str]) -> Figure:
    """Plot ``counts`` of shape (true class, predicted class) as row percentages."""
    percentages, names = 100 * counts / counts.sum(axis=1, keepdims=True), [shorten_label(label) for label in labels]
    max_label_length = max(map(len, names))
    size, margin = min(1.9 + 0.3 * len(names), 8), 0.065 * max_label_length
    with create_figure(size + margin + 0.3, size + 0.6 * margin) as figure:
        axes = figure.add_subplot()
        axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        for true_index, predicted_index in np.argwhere(
            (percentages >= (0.5 if len(names) > 6 else 0)) & (len(names) <= 30)
        ):
            percentage = percentages[true_index, predicted_index]
            axes.text(
                predicted_index,
                true_index,
                f"{percentage:.0f}",
                ha="center",
                va="center",
                color="white" if percentage > 55 else TEXT_COLOUR,
                in_layout=False,
            )
        is_rotated = max_label_length > 3
        axes.set_xticks(
            range(len(names)),
            names,
            rotation=35 * is_rotated,
            ha="right" if is_rotated else "center",
            rotation_mode="anchor",
        )
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Chosen", ylabel="True")
        axes.spines[:].set_visible(False)
    return figure


def plot_discriminants(table: pl.DataFrame, labels: Mapping[str, str]) -> Figure:
    """Plot the simulated and observed data sets on up to four discriminant axes; ``labels`` are by class name."""
    observed = table.filter(kind="observed").head(_MAX_PLOTTED_DATASETS)
    simulated, axis_count = table.filter(kind="simulated"), table.width - 2
    pairs = [("LD1", "LD2")] * (axis_count >= 2) + [("LD3", "LD4")] * (axis_count >= 4)
    with create_figure(6.5 if len(pairs) < 2 else 9, 4.3) as figure:
        panels = figure.subplots(1, max(len(pairs), 1), squeeze=False)[0]
        if axis_count == 1:
            _draw_histograms(panels[0], simulated, observed, labels)
        for axes, pair in zip(panels, pairs, strict=False):
            _draw_scatter(axes, simulated, observed, labels, pair)
        if len(labels) <= _MAX_LEGEND_ENTRIES:
            handles = [panels[0].scatter([], [], color=colour) for colour in get_colours(len(labels))]
            figure.legend(handles, [shorten_label(label) for label in labels.values()], loc="outside right upper")
    return figure


def _draw_histograms(axes: Axes, simulated: pl.DataFrame, observed: pl.DataFrame, labels: Mapping[str, str]) -> None:
    edges = np.histogram_bin_edges(simulated["LD1"], 50)
    for name, colour in zip(labels, get_colours(len(labels)), strict=True):
        axes.stairs(
            np.histogram(simulated.filter(name=name)["LD1"], edges)[0], edges, fill=True, alpha=0.5, color=colour
        )
    for index, (name, score) in enumerate(observed.select("name", "LD1").rows()):
        height = axes.get_ylim()[1] * (0.85 - 0.1 * index)
        axes.vlines(score, 0, height, color=TEXT_COLOUR, linewidth=1)
        _draw_observed_marker(axes, name, score, height)
    axes.set(xlabel="LD1", ylabel="Simulations")


def _draw_scatter(
    axes: Axes, simulated: pl.DataFrame, observed: pl.DataFrame, labels: Mapping[str, str], pair: tuple[str, str]
) -> None:
    colour_by_class = dict(zip(labels, get_colours(len(labels)), strict=True))
    point_colours = [colour_by_class[name] for name in simulated["name"]]
    axes.scatter(
        simulated[pair[0]], simulated[pair[1]], s=7, c=point_colours, alpha=0.45, linewidths=0, rasterized=True
    )
    if len(labels) > _MAX_LEGEND_ENTRIES:  # label the clusters directly instead of in a legend
        for name, x, y in simulated.group_by("name", maintain_order=True).agg(pl.col(pair).median()).rows():
            axes.text(
                x,
                y,
                shorten_label(labels[name], 14),
                ha="center",
                va="center",
                fontsize=8,
                fontweight="bold",
                in_layout=False,
            )
    for name, x, y in observed.select("name", *pair).rows():
        _draw_observed_marker(axes, name, x, y)
    axes.set(xlabel=pair[0], ylabel=pair[1])


def _draw_observed_marker(axes: Axes, name: str, x: float, y: float) -> None:
    axes.plot(x, y, "*", color=TEXT_COLOUR, markersize=17, markeredgecolor="white", zorder=5)
    label_box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1.5}
    axes.annotate(shorten_label(name), (x, y), (9, 6), textcoords="offset points", bbox=label_box, zorder=5)


def plot_importance(table: pl.DataFrame, labels: Mapping[str, str]) -> Figure:
    """Plot feature importances. Derived features get a separate panel, since their values dominate the statistics'."""
    max_noise_importance = table.filter(kind="noise")["importance"].to_numpy().max()
    feature_labels = {
        f"{category} {name}": f"{category} {label}"
        for category in ("network", "discriminant")
        for name, label in labels.items()
    }
    panels = {
        "Statistics": table.filter(kind="statistic").head(_MAX_BAR_COUNT),
        "Derived and noise features": pl.concat(
            [
                table.filter(~pl.col("kind").is_in(["statistic", "noise"])).head(_MAX_BAR_COUNT - 5),
                table.filter(kind="noise"),
            ]
        ),
    }
    bar_count = max(map(len, panels.values()))
    with create_figure(8.5, 1 + 0.2 * bar_count) as figure:
        for axes, (title, panel) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            axes.barh(
                range(len(panel)),
                panel["importance"],
                color=[FAINT_COLOUR if category == "noise" else ACCENT_COLOUR for category in panel["kind"]],
            )
            axes.axvline(max_noise_importance, color=ALERT_COLOUR, linestyle="--", linewidth=1)
            tick_labels = [shorten_label(feature_labels.get(name, name)) for name in panel["column"]]
            axes.set_yticks(range(len(panel)), tick_labels, fontsize=8.5)
            axes.set(title=title, xlabel="Importance", ylim=(bar_count - 0.4, -0.6))
    return figure


def plot_calibration(bins: pl.DataFrame) -> Figure:
    """Plot a reliability diagram: accuracy against mean predicted probability."""
    accuracy, choice_counts = bins["accuracy"].to_numpy(), bins["count"].to_numpy()
    smoothed = (accuracy * choice_counts + 1) / (choice_counts + 2)  # Laplace smoothing avoids zero-length error bars
    with create_figure(4.2, 3.8) as figure:
        axes = figure.add_subplot()
        axes.axline((0, 0), (1, 1), color=FAINT_COLOUR, linewidth=1)
        standard_errors = np.sqrt(smoothed * (1 - smoothed) / choice_counts)
        axes.errorbar(bins["probability"], accuracy, standard_errors, fmt="o", color=ACCENT_COLOUR, capsize=3)
        axes.set(xlabel="Probability of the choice", ylabel="Proportion correct", xlim=(0, 1.03), ylim=(0, 1.03))
    return figure


def plot_learning_curves(curves: LearningCurves) -> Figure:
    """Plot the prior error against the number of rows and of trees."""
    by_rows, by_trees = curves.error_by_rows, curves.error_by_trees.filter(pl.col("trees") >= 10)
    with create_figure(8.5, 3) as figure:
        rows_axes, trees_axes = figure.subplots(1, 2, sharey=True)
        errors, standard_errors = 100 * by_rows["prior_error"].to_numpy(), 100 * by_rows["standard_error"].to_numpy()
        rows_axes.errorbar(range(len(by_rows)), errors, standard_errors, marker="o", color=ACCENT_COLOUR, capsize=3)
        rows_axes.set_xticks(range(len(by_rows)), [f"{row_count:,}" for row_count in by_rows["rows"]])
        rows_axes.set(xlabel="Rows", ylabel="Prior error (%)", xlim=(-0.4, len(by_rows) - 0.6))
        trees_axes.plot(by_trees["trees"], 100 * by_trees["prior_error"], color=ACCENT_COLOUR)
        trees_axes.set(xlabel="Trees")
    return figure
