"""The results of a scenario choice."""

import math
import statistics
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.abc.choice import plots
from sewall.abc.choice.config import ChoiceConfig
from sewall.abc.choice.learning_curves import LearningCurves
from sewall.abc.naming import ModelNaming
from sewall.core import Ints, stored_as, to_stored_dict
from sewall.report import Result, figure, table, table_field

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CALIBRATION_BIN_EDGES = (0.4, 0.6, 0.8, 0.9, 0.99)  # of the predicted probability


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The scenario choice for one observed data set.

    Attributes
    ----------
    observed
        Label of the data set.
    chosen
        The selected scenario or group.
    probabilities
        Posterior probability of each class, averaged over replicates.
    probability_sd
        Their standard deviations over replicates; None with a single replicate.
    votes
        Tree votes summed over replicates, or counts of accepted rows.
    fits
        Whether the data pass the prior predictive check. If not, the probabilities are unreliable.
    fit_p_value
        P-value of that check.
    outlying_statistics
        Statistics that cause the check to fail.
    intervals
        For the rejection methods, 95 % intervals for the Monte Carlo error of the probabilities.
    penalised
        Whether the logistic regression needed a prior on its coefficients.
    """

    observed: str = field(metadata=stored_as("observed"))
    chosen: str = field(metadata=stored_as("chosen"))
    probabilities: dict[str, float] = field(metadata=stored_as("probabilities"))
    probability_sd: dict[str, float] | None = field(default=None, metadata=stored_as("probability_sd"))
    votes: dict[str, int] = field(metadata=stored_as("votes"))
    fits: bool = field(metadata=stored_as("fits"))
    fit_p_value: float = field(metadata=stored_as("fit_p_value"))
    outlying_statistics: list[str] = field(metadata=stored_as("outlying_statistics"))
    intervals: dict[str, list[float]] | None = field(default=None, metadata=stored_as("intervals"))
    penalised: bool = field(default=False, metadata=stored_as("penalised"))

    @property
    def probability(self) -> float:
        return self.probabilities[self.chosen]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChoiceResult(Result):
    """The part of a scenario choice that is common to all methods.

    Attributes
    ----------
    config
        The validated options.
    naming
        The terms for the models in the report and the figures.
    row_count
        Number of table rows of the compared scenarios.
    statistics
        Names of the non-constant statistics.
    choices
        The choice for each observed data set.
    prior_errors
        The prior error rate of each replicate.
    confusion_counts
        Counts of shape (true class, predicted class), summed over replicates.
    discriminants
        Scores of the observed data sets and of some table rows on the linear discriminant axes.
    prior_check_table
        Each observed statistic with the range of its simulated values.
    notes
        Messages about unused columns.
    """

    config: ChoiceConfig
    naming: ModelNaming
    row_count: int
    statistics: list[str]
    choices: list[Choice]
    prior_errors: list[float]
    confusion_counts: Ints
    discriminants: pl.DataFrame = field(metadata=table_field("discriminants"))
    prior_check_table: pl.DataFrame = field(metadata=table_field("fit"))
    notes: list[str]

    @property
    def scenarios(self) -> list[str]:
        """Names of the compared scenarios or groups."""
        return list(self.config.classes)

    @property
    def prior_error(self) -> float:
        """The misclassification rate for data simulated from the priors."""
        return statistics.fmean(self.prior_errors)

    @property
    def prior_error_sd(self) -> float | None:
        """The standard deviation of the prior error over replicates; None with a single replicate."""
        return statistics.stdev(self.prior_errors) if len(self.prior_errors) > 1 else None

    @property
    @table("probabilities")
    def probabilities(self) -> pl.DataFrame:
        """Posterior probabilities, with a row per observed data set and scenario."""
        rows = [
            (
                choice.observed,
                name,
                probability,
                choice.probability_sd and choice.probability_sd[name],
                choice.votes[name],
                name == choice.chosen,
                choice.fits,
            )
            for choice in self.choices
            for name, probability in choice.probabilities.items()
        ]
        column_names = ["observed", "scenario", "probability", "sd", "votes", "chosen", "fits"]
        frame = pl.DataFrame(rows, column_names, orient="row")
        return frame if self.config.replicate_count > 1 else frame.drop("sd")

    @property
    @table("confusion")
    def confusion(self) -> pl.DataFrame:
        """The confusion matrix, with a row per true scenario and its error rate."""
        counts = self.confusion_counts
        predicted_columns = {f"chosen_{name}": column for name, column in zip(self.scenarios, counts.T, strict=True)}
        error_rates = 1 - counts.diagonal() / counts.sum(axis=1)
        return pl.DataFrame({"true": self.scenarios, **predicted_columns, "error": error_rates})

    @property
    def _figure_labels(self) -> dict[str, str]:
        return {name: self.naming.get_label(name) for name in self.scenarios}

    @figure("probabilities")
    def plot_probabilities(self) -> Figure:
        return plots.plot_probabilities(self.probabilities, list(self._figure_labels.values()), self.naming.noun)

    @figure("confusion")
    def plot_confusion(self) -> Figure:
        return plots.plot_confusion(self.confusion_counts, list(self._figure_labels.values()))

    @figure("discriminants")
    def plot_discriminants(self) -> Figure:
        return plots.plot_discriminants(self.discriminants, self._figure_labels)

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self.summary()[0],
            "choices": [{**to_stored_dict(choice), "probability": choice.probability} for choice in self.choices],
            "prior_error": self.prior_error,
            "prior_error_sd": self.prior_error_sd,
            "notes": self.notes,
        }


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ForestChoiceResult(ChoiceResult):
    """A scenario choice by ``network-forest`` or ``forest``, with feature importances and learning curves."""

    importance: pl.DataFrame = field(metadata=table_field("importance"))
    learning_curves: LearningCurves

    @property
    @table("error_by_rows")
    def error_by_rows(self) -> pl.DataFrame:
        return self.learning_curves.error_by_rows

    @property
    @table("error_by_trees")
    def error_by_trees(self) -> pl.DataFrame:
        return self.learning_curves.error_by_trees

    @figure("importance")
    def plot_importance(self) -> Figure:
        return plots.plot_importance(self.importance, self._figure_labels)

    @figure("error")
    def plot_error(self) -> Figure:
        return plots.plot_learning_curves(self.learning_curves)

    def to_dict(self) -> dict[str, Any]:
        curves = self.learning_curves
        return super().to_dict() | {"enough_rows": curves.has_enough_rows, "enough_trees": curves.has_enough_trees}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RejectionChoiceResult(ChoiceResult):
    """A scenario choice by ``rejection``, ``logistic`` or ``lda``.

    Attributes
    ----------
    accepted_count
        Number of accepted rows per data set.
    pseudo_observed
        The ``true`` and ``chosen`` class of each leave-one-out test, and the ``probability`` of the chosen one.
    """

    accepted_count: int
    pseudo_observed: pl.DataFrame = field(metadata=table_field("pseudo_observed"))

    @property
    def prior_error_se(self) -> float:
        """The binomial standard error of the prior error."""
        return math.sqrt(self.prior_error * (1 - self.prior_error) / len(self.pseudo_observed))

    @property
    def probabilities(self) -> pl.DataFrame:
        """Posterior probabilities, with their 95 % intervals in the columns ``low`` and ``high``."""
        intervals = [interval for choice in self.choices for interval in (choice.intervals or {}).values()]
        lower, upper = np.array(intervals).T
        frame = super().probabilities
        return frame.insert_column(3, pl.Series("low", lower)).insert_column(4, pl.Series("high", upper))

    @property
    def calibration(self) -> pl.DataFrame:
        """The count, mean probability and accuracy of the pseudo-observed choices, in bins of their probability."""
        bin_indices = np.digitize(self.pseudo_observed["probability"], _CALIBRATION_BIN_EDGES)
        bins = self.pseudo_observed.with_columns(bin=bin_indices).group_by("bin")
        accuracy = (pl.col("true") == pl.col("chosen")).mean()
        return bins.agg(pl.mean("probability"), count=pl.len(), accuracy=accuracy).sort("bin").drop("bin")

    @figure("calibration")
    def plot_calibration(self) -> Figure:
        return plots.plot_calibration(self.calibration)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"prior_error_se": self.prior_error_se, "accepted_rows": self.accepted_count}
