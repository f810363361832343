"""The result of a posterior predictive check."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from sewall.abc.diagnostics.plots import plot_posterior_check
from sewall.abc.diagnostics.tail_probabilities import tabulate_tail_probabilities
from sewall.abc.naming import SCENARIO_NAMING, ModelNaming
from sewall.core import Floats, Provenance
from sewall.report import Result, figure, table_field
from sewall.stats import compute_q_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COMPONENT_COUNT = 4
_MAX_PCA_ROWS = 3000
_INCONCLUSIVE_Q_VALUE, _INCONCLUSIVE_Z_SCORE = 0.1, 4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PosteriorPredictiveCheck(Result):
    """The observed statistics compared with data sets simulated from a posterior.

    Attributes
    ----------
    model_name
        Name of the fitted model.
    naming
        The terms for the model in the report.
    row_count
        Number of simulated data sets.
    statistics
        Tail probability and test of each statistic, by ascending p-value.
    components
        Principal component scores, in the columns ``kind`` and ``PC1`` to ``PC4``. The observed data come first.
    explained_variance_ratios
        Fraction of the variance on each component.
    likely_cause
        A sentence on what the pattern of outlying statistics suggests; empty if there is none.
    """

    model_name: str
    naming: ModelNaming = SCENARIO_NAMING
    row_count: int
    statistics: pl.DataFrame = field(metadata=table_field("check"))
    components: pl.DataFrame = field(metadata=table_field("check_pca"))
    explained_variance_ratios: list[float]
    likely_cause: str = ""

    @classmethod
    def from_simulations(
        cls, model_name: str, simulated: pl.DataFrame, observed: Sequence[float], provenance: Provenance | None = None
    ) -> Self:
        """Compare ``observed`` with ``simulated``, which has a column per statistic, as part of any given run."""
        values = simulated.to_numpy().astype(np.float64)
        # Round to float32, like the simulations, so that equal values tie.
        observed_values = np.array(observed, dtype=np.float32).astype(np.float64)
        components, explained_variance_ratios = _compute_principal_components(values, observed_values)
        return cls(
            provenance=provenance or Provenance(command="check"),
            model_name=model_name,
            row_count=len(values),
            statistics=tabulate_tail_probabilities(simulated.columns, values, observed_values),
            components=components,
            explained_variance_ratios=explained_variance_ratios,
        )

    @property
    def outlying_statistics(self) -> list[str]:
        """The statistics that are significant at ``FALSE_ALARM_RATE``."""
        return self.statistics.filter("outlying")["statistic"].to_list()

    @property
    def passes(self) -> bool:
        return not self.outlying_statistics

    @property
    def is_inconclusive(self) -> bool:
        """Whether more simulations could reverse the outcome: a narrow pass, or a failure that a simulation equals."""
        if not self.passes:
            return bool(self.statistics["q"].to_numpy().min() > 1.5 / (self.row_count + 1))
        is_extreme = (pl.col("tail_probability") == 0) & (pl.col("z").abs().fill_null(np.inf) > _INCONCLUSIVE_Z_SCORE)
        min_q_value = compute_q_values(self.statistics["p"].to_numpy()).min()
        return bool(min_q_value <= _INCONCLUSIVE_Q_VALUE or len(self.statistics.filter(is_extreme)))

    @property
    def tail_count(self) -> int:
        """The number of statistics with a tail probability under 5 %, without correction for multiple tests."""
        return int((self.statistics["tail_probability"] < 0.05).sum())

    def to_dict(self) -> dict[str, Any]:
        return {
            "check": {
                "scenario": self.model_name,
                "rows": self.row_count,
                "statistics": len(self.statistics),
                "passes": self.passes,
                "outlying_statistics": self.outlying_statistics,
                "under_5_percent": self.tail_count,
                "likely_cause": self.likely_cause or None,
            }
        }

    @figure("check")
    def plot_check(self) -> Figure:
        return plot_posterior_check(self.statistics, self.components, self.explained_variance_ratios)


def _compute_principal_components(simulated: Floats, observed: Floats) -> tuple[pl.DataFrame, list[float]]:
    """Return the scores of ``observed`` and ``simulated`` (row, statistic), and the explained variance ratios."""
    simulated = simulated[:_MAX_PCA_ROWS]
    standard_deviations = simulated.std(axis=0)
    scales = np.where(standard_deviations > 1e-12, standard_deviations, np.inf)
    standardised = (np.vstack([observed, simulated]) - simulated.mean(axis=0)) / scales
    eigenvalues, eigenvectors = np.linalg.eigh(standardised[1:].T @ standardised[1:])
    padding = (0, max(_COMPONENT_COUNT - len(eigenvalues), 0))
    scores = np.pad(standardised @ eigenvectors[:, ::-1][:, :_COMPONENT_COUNT], ((0, 0), padding))
    variance_ratios = np.pad(eigenvalues[::-1][:_COMPONENT_COUNT] / max(eigenvalues.sum(), 1e-300), padding)
    columns = {f"PC{index + 1}": column for index, column in enumerate(scores.T)}
    return pl.DataFrame({"kind": ["observed"] + ["simulated"] * len(simulated), **columns}), variance_ratios.tolist()
