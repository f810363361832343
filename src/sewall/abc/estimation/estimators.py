"""Quantile-forest estimators of one target: ABC-RF, and a forest on the residuals of neural networks."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sewall.abc.estimation.marginals import QUANTILE_LEVELS, EstimationAccuracy, MarginalEstimate, QuantilePosteriors
from sewall.abc.estimation.predictors import ScorePredictor
from sewall.abc.estimation.targets import EmpiricalPrior
from sewall.abc.training_data import TrainingData
from sewall.core import CacheEntry, Floats, Workers, from_stored_dict, to_stored_dict
from sewall.ml import MAX_BOOTSTRAP_SIZE, BinIndices, QuantileForest, QuantileForestConfig, bin_columns

MAX_TEST_ROWS = 2000  # table rows on which errors and coverage are measured
_ABC_RF_MAX_LEAF_WEIGHT = 5  # ABC-RF does not split a node of this many bootstrap draws or fewer

_MAX_RESIDUAL_BOOTSTRAP_SIZE = 10_000
_RESIDUAL_FOREST_STATISTIC_COUNT = 4  # features in addition to the networks' two outputs


@dataclass(frozen=True, kw_only=True, eq=False)
class TargetFit:
    """The fit of one target. ``predictions`` and ``residuals`` are on the normal-score scale of its prior."""

    marginal: MarginalEstimate
    predictions: Floats  # (row,): out-of-sample, for table rows and then observed data sets
    residuals: Floats  # (table row,): on a common scale

    def to_cache_entry(self) -> CacheEntry:
        marginal = self.marginal
        return {
            "predictions": self.predictions,
            "residuals": self.residuals,
            "quantiles": marginal.posteriors.quantiles,
            "mean": marginal.posteriors.mean,
            "sd": marginal.posteriors.sd,
            "accuracy": to_stored_dict(marginal.accuracy),
            "local_errors": {name: errors.tolist() for name, errors in marginal.local_errors.items()},
            "importance": marginal.importance,
        }

    @classmethod
    def from_cache_entry(cls, entry: CacheEntry, prior: EmpiricalPrior) -> Self:
        marginal = MarginalEstimate(
            prior=prior,
            posteriors=QuantilePosteriors(entry["quantiles"], entry["mean"], entry["sd"]),
            accuracy=from_stored_dict(EstimationAccuracy, entry["accuracy"]),
            local_errors={name: np.array(errors) for name, errors in entry["local_errors"].items()},
            importance=entry["importance"],
        )
        return cls(marginal=marginal, predictions=entry["predictions"], residuals=entry["residuals"])


class ForestEstimator(ABC):
    """Estimates posteriors for the observed data sets, and for the last table rows as a test set."""

    def __init__(self, training_data: TrainingData, tree_count: int) -> None:
        self._training_data = training_data
        self._tree_count = tree_count
        self._test_count = min(training_data.row_count, MAX_TEST_ROWS)

    @abstractmethod
    def fit_target(
        self, values: Floats, prior: EmpiricalPrior, rng: np.random.Generator, workers: Workers
    ) -> TargetFit:
        """Fit one target, given its ``values`` in the table rows of the training data."""

    def _build_marginal(
        self, posteriors: QuantilePosteriors, values: Floats, prior: EmpiricalPrior
    ) -> MarginalEstimate:
        """Split ``posteriors`` into test rows and observed data sets, and measure accuracy on the test rows."""
        test_posteriors = posteriors[: self._test_count].clip_to_prior(prior)
        observed_posteriors = posteriors[self._test_count :].clip_to_prior(prior)
        return MarginalEstimate(
            prior=prior,
            posteriors=observed_posteriors,
            accuracy=EstimationAccuracy.from_posteriors(test_posteriors, values[-self._test_count :], prior),
        )


class AbcRfEstimator(ForestEstimator):
    """ABC-RF (Raynal et al. 2019), with the default settings of R's abcrf."""

    def __init__(self, training_data: TrainingData, tree_count: int) -> None:
        super().__init__(training_data, tree_count)
        self._bins = np.ascontiguousarray(training_data.bins.T)

    def fit_target(
        self, values: Floats, prior: EmpiricalPrior, rng: np.random.Generator, workers: Workers
    ) -> TargetFit:
        bootstrap_size, features_per_split = min(len(values), MAX_BOOTSTRAP_SIZE), max(self._bins.shape[1] // 3, 1)
        forest_config = QuantileForestConfig(
            tree_count=self._tree_count,
            bootstrap_size=bootstrap_size,
            candidate_column_count=features_per_split,
            max_leaf_weight=_ABC_RF_MAX_LEAF_WEIGHT,
            validation_row_count=self._test_count,
            predict_all_means=True,
        )
        forest = QuantileForest(self._bins, values, forest_config, rng, workers)
        errors, centred = values - forest.out_of_bag_means[: len(values)], values - values.mean()
        relative_errors = (
            np.abs(errors / values) if prior.minimum > 0 or prior.maximum < 0 else np.full(len(values), np.nan)
        )
        quantiles, means = forest.predict_posteriors(
            QUANTILE_LEVELS, np.array([centred, centred**2, errors**2, relative_errors])
        )
        mean, second_moment, local_mse, local_nmae = means.T
        posteriors = QuantilePosteriors(
            quantiles, mean + values.mean(), np.sqrt(np.maximum(second_moment - mean**2, 0))
        )
        marginal = replace(
            self._build_marginal(posteriors, values, prior),
            local_errors={
                "local_rmse": np.sqrt(local_mse[self._test_count :]),
                "local_nmae": local_nmae[self._test_count :],
            },
            importance=forest.importance / (forest.importance.sum() or 1),
        )
        predictions = prior.to_normal_scores(forest.out_of_bag_means)
        residuals = prior.to_normal_scores(values, rng.random(len(values))) - predictions[: len(values)]
        return TargetFit(marginal=marginal, predictions=predictions, residuals=residuals)


class NetworkForestEstimator(ForestEstimator):
    """Networks predict the mean and scale of a target's normal score, and a forest the residual distribution.

    A forest on the target itself cannot be sharper than its leaves, so its intervals would overcover.
    """

    def __init__(self, training_data: TrainingData, tree_count: int, workers: Workers) -> None:
        super().__init__(training_data, tree_count)
        is_varying = np.isin(training_data.statistics, training_data.varying_statistics)
        self._predictor = ScorePredictor(
            training_data.columns if is_varying.all() else training_data.columns[is_varying],
            training_data.row_count,
            workers,
        )

    def fit_target(
        self, values: Floats, prior: EmpiricalPrior, rng: np.random.Generator, workers: Workers
    ) -> TargetFit:
        row_count = len(values)
        prediction = self._predictor.predict(prior.to_normal_scores(values), rng, workers)
        means, scales = prediction.means, prediction.scales
        # Randomised tie-breaking makes the scores of an integer target continuous.
        residuals = (prior.to_normal_scores(values, rng.random(row_count)) - means[:row_count]) / scales[:row_count]
        output_bins = bin_columns(np.array([means, scales]), row_count, workers)
        statistic_indices = prediction.significant_indices[:_RESIDUAL_FOREST_STATISTIC_COUNT]
        bins = np.vstack([output_bins, self._training_data.bins[statistic_indices]]).T.copy()
        residual_quantiles = self._predict_residual_quantiles(residuals, bins, rng, workers)
        query_rows = slice(row_count - self._test_count, None)
        quantiles = prior.from_normal_scores(means[query_rows, None] + scales[query_rows, None] * residual_quantiles)
        posteriors = QuantilePosteriors.from_quantiles(quantiles)
        posteriors = posteriors.calibrate_intervals(posteriors[: self._test_count], values[-self._test_count :])
        return TargetFit(
            marginal=self._build_marginal(posteriors, values, prior), predictions=means, residuals=residuals
        )

    def _predict_residual_quantiles(
        self, residuals: Floats, bins: BinIndices, rng: np.random.Generator, workers: Workers
    ) -> Floats:
        """Return the residual quantiles of the test rows and observed data sets, from ``bins`` of shape (row, feature).

        Residuals depend only weakly on the features, so small bootstrap samples and large leaves are the most accurate.
        """
        if not bins.any():  # every tree would be a single leaf
            return np.asarray(np.quantile(residuals, QUANTILE_LEVELS))
        bootstrap_size = min(len(residuals) // 4, _MAX_RESIDUAL_BOOTSTRAP_SIZE)
        max_leaf_weight = max(round(1.5 * math.sqrt(bootstrap_size)), 30)
        forest_config = QuantileForestConfig(
            tree_count=self._tree_count,
            bootstrap_size=bootstrap_size,
            candidate_column_count=2,
            max_leaf_weight=max_leaf_weight,
            validation_row_count=self._test_count,
            predict_all_means=False,
            full_tree_count=75,  # a row is out of bag in 78 % of them, against 37 % with a full bootstrap sample
            min_leaf_weight=max_leaf_weight // 3,
            max_rank_count=1000,
        )
        forest = QuantileForest(bins, residuals, forest_config, rng, workers)
        return forest.predict_posteriors(QUANTILE_LEVELS, np.empty((0, len(residuals))))[0]
