"""Random-forest classifiers for scenario choice: ABC-RF, and a forest stacked on cross-fitted networks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sewall.abc.training_data import TrainingData
from sewall.core import CacheEntry, Floats, Ints, Workers
from sewall.ml import (
    BIN_COUNT,
    FOLD_COUNT,
    BinIndices,
    ForestVotes,
    LinearDiscriminantAnalysis,
    Projection,
    RandomForest,
    bin_columns,
    compute_log_vote_fractions,
    fit_exponents,
    predict_class_probabilities,
    predict_fold_probabilities,
)

NOISE_FEATURE_COUNT = 5

_PROBABILITY_FLOOR = 1e-4  # bounds the influence of a network's log probability
_SUBSAMPLE_DIVISOR, _MIN_DRAWS_PER_CLASS, _SUBSAMPLE_LEAF_WEIGHT = 8, 1200, 5
_MAX_SUBSAMPLED_CLASS_COUNT = 5  # with 21 classes, a quarter of the rows raised the error by 0.005


@dataclass(frozen=True, kw_only=True, eq=False)
class ChoiceReplicate:
    """The output of one replicate of a forest classifier."""

    votes: Ints  # (data set, class)
    probabilities: Floats  # (data set, class)
    confusion: Ints  # (true class, predicted class), of out-of-bag and held-out rows
    error_by_tree_count: dict[int, float]
    importance: Floats  # (feature,)

    @property
    def prior_error(self) -> float:
        return float(1 - np.trace(self.confusion) / self.confusion.sum())

    def to_cache_entry(self) -> CacheEntry:
        return {
            "votes": self.votes,
            "probabilities": self.probabilities,
            "confusion": self.confusion,
            "tree_counts": np.array(list(self.error_by_tree_count)),
            "errors": np.array(list(self.error_by_tree_count.values())),
            "importance": self.importance,
        }

    @classmethod
    def from_cache_entry(cls, entry: CacheEntry) -> Self:
        return cls(
            votes=entry["votes"],
            probabilities=entry["probabilities"],
            confusion=entry["confusion"],
            error_by_tree_count=dict(zip(entry["tree_counts"].tolist(), entry["errors"].tolist(), strict=True)),
            importance=entry["importance"],
        )


def compute_confusion_matrix(true_classes: Ints, predicted_classes: Ints, class_count: int) -> Ints:
    """Return counts of shape (true class, predicted class)."""
    counts = np.bincount(true_classes * class_count + predicted_classes, minlength=class_count**2)
    return counts.reshape(class_count, class_count)


class ForestClassifier(ABC):
    """A random forest on the statistics, on features derived from them, and on noise features."""

    def __init__(
        self, training_data: TrainingData, training_count: int, projection: Projection, workers: Workers
    ) -> None:
        self._training_data, self._workers, self._class_count = training_data, workers, len(training_data.classes)
        self.training_count = training_count
        self.projection = projection  # on the discriminant axes

    def list_features(self) -> list[tuple[str, str]]:
        """Return the name and category of each feature."""
        noise = [(f"NOISE{index + 1}", "noise") for index in range(NOISE_FEATURE_COUNT)]
        return [
            *((name, "statistic") for name in self._training_data.varying_statistics),
            *self._list_derived_features(),
            *noise,
        ]

    def run_replicate(self, tree_count: int, rng: np.random.Generator) -> ChoiceReplicate:
        """Train a forest of ``tree_count`` trees, and classify the observed data sets."""
        class_indices, class_count = self._training_data.class_indices, self._class_count
        derived_features = self._compute_derived_features(rng)
        forest = self._build_forest(derived_features, self.training_count, rng)
        votes = self._compute_votes(forest, self.training_count, tree_count, rng)
        predicted, probabilities = self._predict(derived_features, forest, votes, tree_count, rng)
        return ChoiceReplicate(
            votes=votes.observed[len(class_indices) - self.training_count :],
            probabilities=probabilities,
            confusion=compute_confusion_matrix(class_indices[predicted >= 0], predicted[predicted >= 0], class_count),
            error_by_tree_count=votes.error_by_tree_count,
            importance=votes.importance,
        )

    def estimate_errors(self, row_counts: list[int], tree_count: int, rng: np.random.Generator) -> Floats:
        """Return the out-of-bag error of a forest on each of ``row_counts`` rows, at most half the training rows."""
        tasks = zip(row_counts, rng.spawn(len(row_counts)), strict=True)
        features = list(self._workers.map(lambda task: self._compute_subsample_features(*task), tasks))
        votes = (
            self._compute_votes(self._build_forest(values, len(values), rng), len(values), tree_count, rng)
            for values in features
        )
        return np.array([forest_votes.error_by_tree_count[tree_count] for forest_votes in votes])

    def _compute_votes(
        self, forest: RandomForest, row_count: int, tree_count: int, rng: np.random.Generator
    ) -> ForestVotes:
        class_indices = self._training_data.class_indices[:row_count]
        return forest.compute_votes(
            class_indices, self._class_count, tree_count, rng, **self._get_tree_limits(row_count)
        )

    def _get_tree_limits(self, row_count: int) -> dict[str, int]:
        """Return the keyword arguments of ``RandomForest.compute_votes`` for a forest on ``row_count`` rows."""
        return {}

    def _build_forest(self, derived_features: Floats, training_count: int, rng: np.random.Generator) -> RandomForest:
        noise: BinIndices = rng.integers(BIN_COUNT, size=(NOISE_FEATURE_COUNT, len(derived_features)), dtype=np.uint8)
        blocks = [
            self._training_data.bins[:, : len(derived_features)],
            bin_columns(derived_features.T, training_count, self._workers),
            noise,
        ]
        return RandomForest(blocks, self._workers)

    @abstractmethod
    def select_classes(self, replicates: list[ChoiceReplicate]) -> Ints:
        """Return the selected class index of each observed data set, pooled over ``replicates``."""

    @abstractmethod
    def _list_derived_features(self) -> list[tuple[str, str]]: ...

    @abstractmethod
    def _compute_derived_features(self, rng: np.random.Generator) -> Floats:
        """Return the features of all table rows and observed data sets, of shape (row, feature)."""

    @abstractmethod
    def _compute_subsample_features(self, row_count: int, rng: np.random.Generator) -> Floats:
        """Return the features of the first ``row_count`` rows, as if the table had no more. Runs on one thread."""

    @abstractmethod
    def _predict(
        self,
        derived_features: Floats,
        forest: RandomForest,
        votes: ForestVotes,
        tree_count: int,
        rng: np.random.Generator,
    ) -> tuple[Ints, Floats]:
        """Return each table row's predicted class (-1 if none), and probabilities of shape (data set, class)."""


class AbcRfClassifier(ForestClassifier):
    """ABC-RF (Pudlo et al. 2016).

    The discriminant axes are fitted once to all rows. A second forest regresses the out-of-bag misclassifications of
    the first, which gives the posterior probability of the selected class.
    """

    def __init__(self, training_data: TrainingData, workers: Workers) -> None:
        class_count = len(training_data.classes)
        analysis = LinearDiscriminantAnalysis(training_data.columns, training_data.class_indices, class_count, workers)
        super().__init__(training_data, training_data.row_count, analysis.compute_axes(), workers)

    def select_classes(self, replicates: list[ChoiceReplicate]) -> Ints:
        return np.asarray(np.sum([replicate.votes for replicate in replicates], axis=0).argmax(axis=1))

    def _list_derived_features(self) -> list[tuple[str, str]]:
        return [(f"LD{index + 1}", "discriminant") for index in range(self.projection.axes.shape[1])]

    def _compute_derived_features(self, rng: np.random.Generator) -> Floats:
        return self._project_rows(self._training_data.columns.shape[1], self._workers)

    def _compute_subsample_features(self, row_count: int, rng: np.random.Generator) -> Floats:
        return self._project_rows(row_count, Workers())

    def _project_rows(self, row_count: int, workers: Workers) -> Floats:
        return self.projection.transform(lambda rows: self._training_data.columns[:, rows], row_count, workers)

    def _predict(
        self,
        derived_features: Floats,
        forest: RandomForest,
        votes: ForestVotes,
        tree_count: int,
        rng: np.random.Generator,
    ) -> tuple[Ints, Floats]:
        """Estimate the selected class's probability, and split the remainder in proportion to the other votes."""
        is_misclassified = (votes.predicted != self._training_data.class_indices) & (votes.predicted >= 0)
        local_error = forest.predict_probability(is_misclassified.astype(np.uint8), tree_count, rng)[:, None]
        is_selected = np.eye(self._class_count, dtype=bool)[votes.observed.argmax(axis=1)]
        other_votes = np.where(is_selected, 0, votes.observed + 0.5)
        other_probabilities = local_error * other_votes / other_votes.sum(axis=1, keepdims=True)
        return votes.predicted, np.where(is_selected, 1 - local_error, other_probabilities)


class NetworkForestClassifier(ForestClassifier):
    """A forest on cross-fitted network outputs and discriminant scores, with calibrated probabilities."""

    def __init__(self, training_data: TrainingData, workers: Workers) -> None:
        class_indices = training_data.class_indices[: training_data.training_count]
        # The analysis is not retained, since it holds five matrices of shape (statistic, statistic).
        analysis = LinearDiscriminantAnalysis(training_data.columns, class_indices, len(training_data.classes), workers)
        super().__init__(training_data, training_data.training_count, analysis.compute_axes(), workers)
        self._discriminant_scores = analysis.compute_cross_fitted_scores()

    def select_classes(self, replicates: list[ChoiceReplicate]) -> Ints:
        return np.asarray(np.sum([replicate.probabilities for replicate in replicates], axis=0).argmax(axis=1))

    def _list_derived_features(self) -> list[tuple[str, str]]:
        return [
            (f"{category} {name}", category)
            for category in ("network", "discriminant")
            for name in self._training_data.classes
        ]

    def _compute_derived_features(self, rng: np.random.Generator) -> Floats:
        scores, class_indices = self._training_data.scores, self._training_data.class_indices[: self.training_count]
        network_outputs = predict_class_probabilities(scores, class_indices, self._class_count, rng, self._workers)
        return np.hstack([network_outputs, self._discriminant_scores])

    def _compute_subsample_features(self, row_count: int, rng: np.random.Generator) -> Floats:
        """One network replaces those of all folds. It is trained on as many rows as each, from after the subsample."""
        data, class_count = self._training_data, self._class_count
        class_indices = data.class_indices[: 2 * row_count - row_count // FOLD_COUNT]
        network_outputs = predict_fold_probabilities(data.scores, class_indices, class_count, slice(row_count), rng)
        analysis = LinearDiscriminantAnalysis(
            data.columns[:, :row_count], class_indices[:row_count], class_count, Workers()
        )
        return np.hstack([network_outputs, analysis.compute_cross_fitted_scores()])

    def _get_tree_limits(self, row_count: int) -> dict[str, int]:
        """Subsample a large table: the networks have learnt from all its rows, and small trees are then as accurate."""
        bootstrap_size = max(row_count // _SUBSAMPLE_DIVISOR, _MIN_DRAWS_PER_CLASS * self._class_count)
        if bootstrap_size >= row_count or self._class_count > _MAX_SUBSAMPLED_CLASS_COUNT:
            return {}
        return {"bootstrap_size": bootstrap_size, "max_leaf_weight": _SUBSAMPLE_LEAF_WEIGHT}

    def _predict(
        self,
        derived_features: Floats,
        forest: RandomForest,
        votes: ForestVotes,
        tree_count: int,
        rng: np.random.Generator,
    ) -> tuple[Ints, Floats]:
        """Pool the votes with the network outputs, since votes are noisy if few statistics are informative."""
        class_indices, row_count = self._training_data.class_indices, self._training_data.row_count
        training, held_out = slice(self.training_count), slice(self.training_count, row_count)
        log_vote_fractions = compute_log_vote_fractions(np.vstack([votes.out_of_bag, votes.observed]), tree_count)
        log_network_outputs = np.log(derived_features[:, : self._class_count] + _PROBABILITY_FLOOR)
        log_probabilities = np.stack([log_vote_fractions, log_network_outputs], axis=2)
        exponents = fit_exponents(log_probabilities[training], class_indices[training], prior_mean=0.5, prior_sd=1)
        logits = log_probabilities @ exponents
        # Observed data are predicted by all trees and the mean of all networks, so out-of-bag calibration is slightly
        # underconfident for them. The held-out rows are predicted likewise, and calibrate the scale of the logits.
        (logit_scale,) = fit_exponents(logits[held_out, :, None], class_indices[held_out], prior_mean=1, prior_sd=0.12)
        return logits[:row_count].argmax(axis=1), special.softmax(logit_scale * logits[row_count:], axis=1)
