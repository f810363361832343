"""Figures of a benchmark of selection tests."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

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
from sewall.selection.evaluation.method_benchmark.metrics import get_test_title
from sewall.selection.evaluation.method_benchmark.trials import SEWALL_TEST
from sewall.selection.evaluation.roc import MAX_FALSE_POSITIVE_RATE
from sewall.selection.methods.registry import METHODS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TICKS = (0, MAX_FALSE_POSITIVE_RATE / 2, MAX_FALSE_POSITIVE_RATE)  # of false-positive rates and of partial areas
_COLOUR_COUNT = 8
_LINE_STYLES = ("-", "--", ":", "-.")


def plot_roc(curves: pl.DataFrame, ranking: pl.DataFrame) -> Figure:
    """Plot each test's mean ROC curve, with one panel per regime."""
    regimes, tests = curves.partition_by("regime"), _rank_tests(ranking)
    styles = {
        test: {
            "color": get_colours(_COLOUR_COUNT)[test_index % _COLOUR_COUNT],
            "linestyle": _LINE_STYLES[test_index // _COLOUR_COUNT % 4],
            "linewidth": 1.2,
        }
        for test_index, test in enumerate(test for test in tests if test != SEWALL_TEST)
    } | {SEWALL_TEST: {"color": TEXT_COLOUR, "linewidth": 2.2}}
    with create_figure(max(2 + 2.4 * len(regimes), 6), max(3.4, 0.21 * len(tests))) as figure:
        panels = figure.subplots(1, len(regimes), sharey=True, squeeze=False)[0]
        for axes, table in zip(panels, regimes, strict=True):
            lines = [axes.plot(*table.filter(test=test).select("fpr", "tpr"), **styles[test])[0] for test in tests]
            axes.set(
                title=table["regime"][0].capitalize(), xlim=(0, MAX_FALSE_POSITIVE_RATE), xlabel="False-positive rate"
            )
            axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
        panels[0].set(ylim=(0, 1), ylabel="True-positive rate")
        figure.legend(lines, [_format_label(test) for test in tests], loc="outside right upper", fontsize=8.5)
    return figure


def plot_areas(table: pl.DataFrame) -> Figure:
    """Plot the mean and the central 50 % and 90 % of each test's partial AUC, with one panel per regime."""
    regimes, tests = table.partition_by("regime"), _rank_tests(table)
    with create_figure(max(1.6 + 2.4 * len(regimes), 6), 1 + 0.22 * len(tests)) as figure:
        panels = figure.subplots(1, len(regimes), sharey=True, squeeze=False)[0]
        for axes, regime in zip(panels, regimes, strict=True):
            for test_index, test in enumerate(tests):
                values, colour = regime.filter(test=test)["pauc"].to_numpy(), _get_colour(test)
                lower_limits, upper_limits = np.quantile(values, [[0.05, 0.25], [0.95, 0.75]])
                axes.hlines([test_index, test_index], lower_limits, upper_limits, colour, linewidth=[1, 5])
                axes.plot(
                    values.mean(), test_index, "o", color="white", markeredgecolor=colour, markersize=5, clip_on=False
                )
            axes.set(title=regime["regime"][0].capitalize(), xlim=(0, MAX_FALSE_POSITIVE_RATE), xlabel="Partial AUC")
            axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
            axes.grid(axis="y", color=FAINT_COLOUR, linewidth=0.5)
            axes.set_axisbelow(True)
        panels[0].set_yticks(range(len(tests)), [_format_label(test) for test in tests])
        panels[0].set_ylim(len(tests) - 0.5, -0.5)
    return figure


def plot_s_errors(errors: pl.DataFrame) -> Figure:
    """Plot the root mean square error of the selection coefficient at selected and at neutral SNPs."""
    with create_figure(7, 1.1 + 0.3 * len(errors)) as figure:
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for axes, snp_class in zip(panels, ("selected", "neutral"), strict=True):
            bars = axes.barh(
                range(len(errors)), errors[f"rmse_{snp_class}"], 0.6, color=list(map(_get_colour, errors["test"]))
            )
            axes.bar_label(bars, fmt="%.2g", padding=3, fontsize=8.5)
            axes.set(title=f"At {snp_class} SNPs", xlabel="Root mean square error of s")
            axes.margins(x=0.15)
        panels[0].set_yticks(range(len(errors)), [_format_label(test) for test in errors["test"]])
        panels[0].invert_yaxis()
    return figure


def _rank_tests(table: pl.DataFrame) -> list[str]:
    """Return the test names in order of decreasing mean partial AUC."""
    means = table.group_by("test", maintain_order=True).agg(pl.mean("pauc"))
    return means.sort("pauc", descending=True, maintain_order=True)["test"].to_list()


def _format_label(test: str) -> str:
    is_single = test in METHODS and METHODS[test].is_single_line
    return shorten_label(get_test_title(test)) + " (one line)" * is_single


def _get_colour(test: str) -> str:
    """Return the colour that distinguishes sewall's score, published tests and custom tests."""
    return ACCENT_COLOUR if test == SEWALL_TEST else MUTED_COLOUR if test in METHODS else ALERT_COLOUR
