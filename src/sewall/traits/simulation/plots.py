"""The figures of a simulated radiation."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.core import Floats
from sewall.report import (
    ACCENT_COLOUR,
    ALERT_COLOUR,
    FAINT_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    get_colours,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_VECTOR_POINT_COUNT = 20_000  # paths with more points are rasterised


def draw_migration_rate(axes: Axes, times: Floats, rates: Floats) -> None:
    """Draw migration ``rates`` against ``times`` as a filled curve."""
    axes.fill_between(times, rates, color=FAINT_COLOUR, linewidth=0)
    axes.plot(times, rates, color=TEXT_COLOUR, linewidth=1)
    axes.set(ylabel="Migration rate", ylim=(0, None))


def plot_paths(first_epoch: pl.DataFrame, replicate: pl.DataFrame) -> Figure:
    """Plot the expected paths in the ``first_epoch`` table, with the simulated paths of one ``replicate``."""
    from matplotlib.lines import Line2D

    time, half_width = first_epoch["time"], 1.96 * first_epoch["expected_variance"].sqrt()
    styles: dict[str, dict[str, Any]] = {
        "expected": {"linewidth": 1.6},
        "without_migration": {"linestyle": ":", "linewidth": 1.3},
        "optimum": {"linestyle": "--", "linewidth": 1},
        "one_replicate": {"linewidth": 0.6},
    }
    with create_figure(7, 4.6) as figure:
        axes, migration_axes = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        for name, colour in zip(("z1", "z2"), get_colours(2), strict=True):
            mean = first_epoch[f"expected_{name}"]
            axes.fill_between(time, mean - half_width, mean + half_width, color=colour, alpha=0.15, linewidth=0)
            for prefix, style in styles.items():
                axes.plot(
                    time, first_epoch.get_column(f"{prefix}_{name}", default=replicate[name]), color=colour, **style
                )
        handles = [
            Line2D([], [], color=TEXT_COLOUR, label=prefix.replace("_", " "), **style)
            for prefix, style in styles.items()
        ]
        figure.legend(handles=handles, loc="outside upper right", ncols=4)
        axes.set_ylabel("Mean trait")
        draw_migration_rate(migration_axes, time.to_numpy(), first_epoch["migration"].to_numpy())
        migration_axes.set_xlabel("Time")
    return figure


def plot_radiation(table: pl.DataFrame) -> Figure:
    """Plot the subpopulation means and migration rate of every species in the ``paths`` table."""
    from matplotlib.collections import LineCollection

    species = table.partition_by("species")
    line_width, is_dense = max(1.2 - 0.1 * len(species).bit_length(), 0.3), len(table) > _MAX_VECTOR_POINT_COUNT
    with create_figure(7, 4.8) as figure:
        trait_axes, migration_axes = figure.subplots(2, sharex=True, height_ratios=[4, 1])
        for axes, column, colour in zip(
            (trait_axes, trait_axes, migration_axes),
            ("z1", "z2", "migration"),
            (*get_colours(2), TEXT_COLOUR),
            strict=True,
        ):
            lines = [species_rows.select("time", column).to_numpy() for species_rows in species]
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=line_width, rasterized=is_dense))
            axes.autoscale()
        trait_axes.set_ylabel("Mean trait")
        migration_axes.set(xlabel="Time", ylabel="Migration rate", ylim=(0, None))
    return figure


def plot_disparity(table: pl.DataFrame, step_count: int, limit: float | None) -> Figure:
    """Plot the ``disparity`` table and its asymptote ``limit``, with an extra panel for the first epoch."""
    panel_tables = (
        {"First epoch": table[: step_count + 1], "All epochs": table} if len(table) > step_count + 1 else {"": table}
    )
    with create_figure(7.5, 3.3) as figure:
        panels = figure.subplots(1, len(panel_tables), squeeze=False, width_ratios=[2, 3][: len(panel_tables)])[0]
        for axes, (title, panel_table) in zip(panels, panel_tables.items(), strict=True):
            time = panel_table["time"]
            thinned = panel_table[np.unique(np.linspace(0, len(panel_table) - 1, 21).round().astype(int))]
            axes.fill_between(
                time, panel_table["low"], panel_table["high"], color=ACCENT_COLOUR, alpha=0.15, linewidth=0
            )
            axes.plot(time, panel_table["expected"], color=ACCENT_COLOUR, label="expected")
            axes.plot(thinned["time"], thinned["simulated"], "o", ms=3, color=TEXT_COLOUR, label="simulated")
            axes.plot(time, panel_table["without_migration"], ":", color=ALERT_COLOUR, label="without migration")
            axes.set(xlabel="Time", title=title)
        if limit is not None:
            panels[-1].axhline(limit, color=MUTED_COLOUR, linestyle="--", linewidth=1, label="limit")
        panels[0].set_ylabel("Disparity")
        figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper right", ncols=4)
    return figure
