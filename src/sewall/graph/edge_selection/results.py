"""The result of ``sewall graph edges``."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from sewall.graph.edge_criteria.criteria import EdgeCriteria
from sewall.graph.edge_criteria.plots import list_criteria_plots
from sewall.report import PlotFunctions, Result, table, table_field


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EdgesResult(Result):
    """OptM's criteria, evaluated on a directory of runs.

    Attributes
    ----------
    points
        The edge count and log-likelihood at the start and the exit of each run.
    recurrence
        The frequency of each edge among the runs; empty if none has a ``.treeout.gz`` file.
    """

    points: pl.DataFrame = field(metadata=table_field("runs"))
    criteria: EdgeCriteria
    recurrence: pl.DataFrame = field(metadata=table_field("recurrence", when=lambda result: len(result.recurrence)))
    notes: list[str]

    @property
    def chosen_edges(self) -> int | None:
        """The choice of delta m or, if that is undefined, of the 99.8 % rule."""
        return self.criteria.variance_choice if self.criteria.delta_m_choice is None else self.criteria.delta_m_choice

    @property
    def chosen_by(self) -> str | None:
        """The name of the criterion that determined ``chosen_edges``."""
        if self.chosen_edges is None:
            return None
        return "99.8 % rule" if self.criteria.delta_m_choice is None else "delta m"

    @property
    def evanno(self) -> pl.DataFrame:
        """One row per m, with OptM's columns."""
        return self.criteria.evanno

    @property
    @table("criteria")
    def choices(self) -> pl.DataFrame:
        """The edge count that each criterion selects."""
        return self.criteria.tabulate_choices()

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self.summary()[0],
            "chosen_edges": self.chosen_edges,
            "chosen_by": self.chosen_by,
            **self.criteria.to_dict(),
            "notes": self.notes,
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        return super().tables() | self.criteria.build_tables()

    def plots(self) -> PlotFunctions:
        return list_criteria_plots(self.criteria)
