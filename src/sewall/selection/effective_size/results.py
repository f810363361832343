"""The result of ``sewall selection ne``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from sewall.report import Result, figure, table
from sewall.selection.drift.jackknife import drop_empty_treatment_column
from sewall.selection.inputs.genome import Genome
from sewall.selection.plots import plot_ne_windows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EffectiveSizeResult(Result):
    """Effective sizes of an experiment's lines: ``ne`` genome-wide, and ``ne_windows`` along the genome."""

    method: str  # the main estimator, used for the headline and the windows
    estimates: pl.DataFrame  # one row per estimator, line and chromosome class
    window_estimates: pl.DataFrame
    genome: Genome
    removed_counts: dict[str, int]
    notes: list[str]

    @property
    @table("ne")
    def ne(self) -> pl.DataFrame:
        """Ne in individuals by each estimator, with 95 % confidence intervals. ``all`` is the lines' harmonic mean."""
        return drop_empty_treatment_column(self.estimates)

    @property
    @table("ne_windows")
    def ne_windows(self) -> pl.DataFrame:
        """Ne in windows, by the estimator ``method`` only."""
        return drop_empty_treatment_column(self.window_estimates)

    @figure("ne")
    def plot_ne(self) -> Figure:
        """Plot the Ne of all lines along the genome."""
        return plot_ne_windows(self.genome, self.window_estimates)

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self.summary()[0],
            "method": self.method,
            "removed": self.removed_counts,
            "notes": self.notes,
        }
