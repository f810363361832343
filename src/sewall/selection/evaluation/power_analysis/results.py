"""The result of ``sewall selection power``."""

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from sewall.report import Result, figure, table, table_field
from sewall.selection.evaluation.power_analysis.config import DESIGN_FACTORS
from sewall.selection.evaluation.power_analysis.plots import plot_power_by_effort, plot_power_by_factor
from sewall.selection.simulation.options import ExperimentSetup

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PowerResult(Result):
    """The power of each of the ``designs``, and the ``cheapest`` design that reaches the goal."""

    setup: ExperimentSetup
    experiments: pl.DataFrame = field(metadata=table_field("experiments"))  # one row per design and set of targets

    @functools.cached_property
    @table("power")
    def designs(self) -> pl.DataFrame:
        """Means over the sets of targets, sorted by ``effort``, the number of samples times the coverage."""
        effort, megabases = pl.first("samples") * pl.first("coverage"), self.provenance.settings["genome_size"]
        means = self.experiments.group_by(DESIGN_FACTORS, maintain_order=True).agg(
            pl.first("samples"),
            effort.alias("effort"),
            *([] if megabases is None else [(effort * megabases / 1000).alias("gigabases")]),
            pl.mean("power"),
            (pl.std("power") / pl.len().sqrt()).alias("power_se"),
            pl.mean("candidates", "false_discoveries"),
            (pl.col("false_discoveries") / pl.col("candidates").clip(1)).mean().alias("false_share"),
            pl.mean("peaks", "false_peaks", "found_in_top", "pauc"),
        )
        return means.sort("effort", -pl.col("power"), maintain_order=True)

    @property
    def cheapest(self) -> dict[str, Any] | None:
        """The row of ``designs`` that reaches the goal with the lowest effort, or None."""
        sufficient_designs = self.designs.filter(pl.col("power").round(12) >= self.provenance.settings["goal"])
        return sufficient_designs.row(0, named=True) if len(sufficient_designs) else None

    @property
    def varied_factors(self) -> list[str]:
        """The design factors that take more than one value."""
        return [name for name in DESIGN_FACTORS if self.designs[name].n_unique() > 1]

    @figure("power")
    def plot_power(self) -> Figure:
        """Plot power, ranking accuracy and false discoveries against each varied factor."""
        return plot_power_by_factor(
            self.designs, self.varied_factors or ["replicates"], self.provenance.settings["goal"]
        )

    @figure("effort")
    def plot_effort(self) -> Figure:
        """Plot each design's power against its sequencing effort."""
        return plot_power_by_effort(self.designs, self.provenance.settings["goal"])

    def tables(self) -> dict[str, pl.DataFrame]:
        """Return the registered tables, rounded to six significant digits."""
        rounding = pl.col(pl.Float64).round_sig_figs(6)
        return {name: frame.with_columns(rounding) for name, frame in super().tables().items()}

    def to_dict(self) -> dict[str, Any]:
        return {"headline": self.summary()[0], "cheapest": self.cheapest, "notes": self.setup.notes}
