"""Figures of a power analysis."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from sewall.report import ACCENT_COLOUR, ALERT_COLOUR, FAINT_COLOUR, MUTED_COLOUR, create_figure, get_colours
from sewall.selection.evaluation.power_analysis.config import DESIGN_FACTORS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LINE_COUNT = 100
_METRICS = {
    "power": ("Power", ACCENT_COLOUR),
    "found_in_top": ("Fraction above 99 %\nof neutral SNPs", ACCENT_COLOUR),
    "false_discoveries": ("Candidates that\nare not targets", ALERT_COLOUR),
}


def plot_power_by_factor(designs: pl.DataFrame, factors: Sequence[str], goal: float) -> Figure:
    """Plot each metric (rows) against each design factor (columns). ``goal`` is the target power."""
    with create_figure(max(1 + 1.9 * len(factors), 5), 6) as figure:
        panels = figure.subplots(len(_METRICS), len(factors), sharex="col", sharey="row", squeeze=False)
        for column, factor in zip(panels.T, factors, strict=True):
            table = designs.sort(factor).with_columns(step=pl.col(factor).rank("dense"))
            means = table.group_by("step", factor, maintain_order=True).mean()
            lines = table.partition_by([name for name in DESIGN_FACTORS if name != factor])
            for axes, (metric, (_, colour)) in zip(column, _METRICS.items(), strict=True):
                for line in lines[:: -(-len(lines) // _MAX_LINE_COUNT)]:
                    axes.plot(line["step"], line[metric], color=FAINT_COLOUR, linewidth=0.9)
                axes.plot(means["step"], means[metric], "o-", color=colour, linewidth=2, clip_on=False)
                axes.margins(x=0.12)
            column[0].axhline(goal, color=MUTED_COLOUR, linestyle=":", linewidth=1)
            column[-1].set_xticks(means["step"], [f"{value:,}" for value in means[factor]])
            column[-1].set_xlabel(factor.replace("_", " ").capitalize())
        for axes, (label, _), upper_limit in zip(panels[:, 0], _METRICS.values(), (1, 1, None), strict=True):
            axes.set(ylabel=label, ylim=(0, upper_limit))
    return figure


def plot_power_by_effort(designs: pl.DataFrame, goal: float) -> Figure:
    """Plot each design's power and ranking accuracy against its sequencing effort. ``goal`` is the target power."""
    cost_column = "gigabases" if "gigabases" in designs.columns else "effort"
    groups = designs.sort("replicates").partition_by("replicates")
    with create_figure(8.6, 3.3) as figure:
        power_axes, ranking_axes = figure.subplots(1, 2, sharey=True)
        for group, colour in zip(groups, get_colours(len(groups)), strict=True):
            style = {"color": colour, "markersize": 4.5, "clip_on": False}
            errors = group["power_se"].fill_null(0)
            power_axes.errorbar(
                group[cost_column], group["power"], errors, fmt="o", label=str(group["replicates"][0]), **style
            )
            ranking_axes.plot(group[cost_column], group["found_in_top"], "o", **style)
        power_axes.axhline(goal, color=MUTED_COLOUR, linestyle=":", linewidth=1)
        power_axes.set(title="Among the candidates (power)", ylim=(0, 1), ylabel="Fraction of targets")
        ranking_axes.set(title="Ranked above 99 % of neutral SNPs")
        for axes in (power_axes, ranking_axes):
            axes.set_xlabel("Gigabases" if cost_column == "gigabases" else "Sequencing: samples times coverage")
            axes.set_xlim(left=0)
        figure.legend(title="Replicates", loc="outside right upper")
    return figure
