"""The result of a parameter estimation."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.abc.diagnostics.prior_check import MAX_DETAILED_DATASETS, PriorPredictiveCheck
from sewall.abc.estimation.config import EstimationConfig
from sewall.abc.estimation.marginals import REPORTED_LEVELS, Marginal, MarginalEstimate, estimate_modes
from sewall.abc.estimation.plots import plot_accuracy, plot_posteriors
from sewall.abc.naming import ModelNaming
from sewall.core import Flags, to_stored_dict
from sewall.report import Result, figure, table, table_field

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def tabulate_marginals(marginals: Mapping[str, Marginal], labels: list[str], fits: Flags) -> pl.DataFrame:
    """Return the content of ``parameters.tsv``. ``labels`` and ``fits`` have an item per observed data set."""
    frame = pl.concat(_tabulate_marginal(name, marginal, labels, fits) for name, marginal in marginals.items())
    return frame[np.arange(len(frame)).reshape(-1, len(labels)).T.ravel()]


def _tabulate_marginal(name: str, marginal: Marginal, labels: list[str], fits: Flags) -> pl.DataFrame:
    posteriors, mode = marginal.posteriors, estimate_modes(marginal.posteriors.points, marginal.prior)
    prior_q05, prior_q95 = np.quantile(marginal.prior.sorted_values, [0.05, 0.95], method="nearest")
    columns = {
        "observed": labels,
        "parameter": name,
        "mean": posteriors.mean,
        "median": posteriors.get_quantile(0.5),
        "mode": mode,
        **{column: posteriors.get_quantile(level) for column, level in REPORTED_LEVELS.items()},
        "sd": posteriors.sd,
        **(marginal.local_errors if isinstance(marginal, MarginalEstimate) else {}),
        "prior_q05": prior_q05,
        "prior_q95": prior_q95,
        "informed": marginal.is_informed,
        "fits": fits,
        "at_bound": pl.Series(marginal.reached_bounds, dtype=pl.String),
    }
    return pl.DataFrame(columns, nan_to_null=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EstimateResult(Result):
    """The posterior distributions of one scenario's parameters.

    Attributes
    ----------
    config
        The validated options.
    naming
        The terms for the model in the report.
    scenario
        Name of the scenario.
    has_other_scenarios
        Whether the table holds other scenarios too.
    row_count
        Number of the scenario's rows that were used.
    statistics
        Names of the non-constant statistics.
    labels
        Label of each observed data set.
    marginals
        Prior, posteriors and accuracy, by parameter.
    posterior
        A joint sample for each of the first 100 data sets: the column ``observed``, and one per parameter.
    accepted
        The accepted rows of those data sets; None for the forest methods.
    accepted_count
        Accepted rows per data set; None for the forest methods.
    prior_check
        The prior predictive check.
    notes
        Messages about unused columns and rows.
    """

    config: EstimationConfig
    naming: ModelNaming
    scenario: str
    has_other_scenarios: bool
    row_count: int
    statistics: list[str]
    labels: list[str]
    marginals: dict[str, MarginalEstimate]
    posterior: pl.DataFrame = field(metadata=table_field("posterior"))
    accepted: pl.DataFrame | None = field(metadata=table_field("parameter_accepted"))
    accepted_count: int | None
    prior_check: PriorPredictiveCheck
    notes: list[str]

    @functools.cached_property
    @table("parameters")
    def parameters(self) -> pl.DataFrame:
        """Posterior summaries, with a row per observed data set and parameter."""
        return tabulate_marginals(self.marginals, self.labels, self.prior_check.fits)

    @property
    @table("parameter_errors")
    def errors(self) -> pl.DataFrame:
        """The out-of-sample accuracy of each parameter on simulated data sets."""
        rows = [{"parameter": name, **to_stored_dict(marginal.accuracy)} for name, marginal in self.marginals.items()]
        return pl.DataFrame(rows, schema_overrides={"nmae": pl.Float64})

    @property
    def uninformed(self) -> list[str]:
        """The parameters whose priors none of the observed data sets narrows."""
        return [name for name, marginal in self.marginals.items() if not marginal.is_informed.any()]

    @property
    @table("parameter_importance")
    def importance(self) -> pl.DataFrame | None:
        """For the method ``forest``, each statistic's fraction of the decrease in a parameter's squared error."""
        frames = [
            pl.DataFrame({"parameter": name, "statistic": self.statistics, "importance": marginal.importance})
            for name, marginal in self.marginals.items()
            if marginal.importance is not None
        ]
        return pl.concat(frame.sort("importance", descending=True) for frame in frames) if frames else None

    @property
    @table("parameter_fit")
    def prior_check_table(self) -> pl.DataFrame:
        """Each observed statistic with the range of its simulated values."""
        return self.prior_check.statistics

    @figure("parameters")
    def plot_parameters(self) -> Figure:
        return plot_posteriors(self.marginals, self.labels)

    @figure("parameter_errors")
    def plot_parameter_errors(self) -> Figure:
        return plot_accuracy(self.errors)

    def to_dict(self) -> dict[str, Any]:
        return {
            "estimation": {
                "headline": self.summary()[0],
                "scenario": self.scenario,
                "rows": self.row_count,
                "nearest": self.accepted_count,
                "parameters": self.parameters.head(MAX_DETAILED_DATASETS * len(self.marginals)).to_dicts(),
                "errors": self.errors.to_dicts(),
                "uninformed": self.uninformed,
                "notes": self.notes,
            }
        }
