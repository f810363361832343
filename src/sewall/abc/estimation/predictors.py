"""Prediction of one target's normal score by small networks on forward-selected statistics.

A single network on hundreds of statistics overfits, and is less accurate than a forest. Both the selection and the
networks are cross-fitted, so the residuals of table rows are out-of-sample.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from sewall.core import Floats, Workers
from sewall.ml import FOLD_COUNT, fit_whitening, predict_cross_fitted, predict_normal_parameters, split_folds

MAX_INPUT_COUNT = 100  # selected statistics

_DEFAULT_INPUT_COUNT, _ROWS_PER_INPUT = 40, 100  # beyond these limits, only significant statistics are added
_KNOT_LEVELS = special.ndtr(np.linspace(-3.5, 3.5, 257))
_RIDGE = 0.6
_UNINFORMED_TRAINING_FRACTION = 0.25  # for a target with no significant statistic
_VARIANCE_FLOOR = 1e-4  # added to residual variances, so that duplicate statistics are not selected


@dataclass(frozen=True, eq=False)
class ScorePrediction:
    """The predicted mean and scale of a normal score, for the table rows and then the observed data sets."""

    means: Floats
    scales: Floats
    significant_indices: list[int]  # of statistics, in order of selection


class ScorePredictor:
    """Predicts normal scores from ``columns`` (statistic, row), which starts with ``training_count`` shuffled rows."""

    def __init__(self, columns: Floats, training_count: int, workers: Workers) -> None:
        self._columns, self._training_count = columns, training_count
        self._scores = np.empty(columns.shape, dtype=np.float32)
        workers.run_all(
            lambda index: np.copyto(self._scores[index], _compute_normal_scores(columns[index], training_count)),
            range(len(columns)),
        )
        self._fold_scatters = list(
            workers.map(lambda rows: self._scores[:, rows] @ self._scores[:, rows].T, split_folds(training_count))
        )
        self._scatter = np.asarray(sum(self._fold_scatters), dtype=np.float64)
        self._get_inputs = functools.lru_cache(maxsize=2)(self._build_inputs)

    def predict(self, scores: Floats, rng: np.random.Generator, workers: Workers) -> ScorePrediction:
        """Fit the training rows' normal ``scores``, and predict all rows."""
        # The squared response detects statistics that depend on the score's magnitude but not on its sign.
        responses = np.column_stack([_standardise(response, len(scores)) for response in (scores, scores**2)])
        cross_products = [
            self._scores[:, rows] @ responses[rows].astype(np.float32) for rows in split_folds(self._training_count)
        ]
        row_count, rngs = self._columns.shape[1], rng.spawn(FOLD_COUNT)
        selections = [
            self._select_statistics(fold, np.sum(cross_products, axis=0) - cross_products[fold])
            for fold in range(FOLD_COUNT)
        ]

        def train_fold(fold: int) -> Floats:
            selected, significant = selections[fold]
            training_fraction = 1 if significant else _UNINFORMED_TRAINING_FRACTION
            inputs, held_out_rows = self._get_inputs(tuple(sorted(selected))), split_folds(len(scores))[fold]
            return predict_normal_parameters(inputs, scores, held_out_rows, training_fraction, rngs[fold])

        outputs = list(workers.map(train_fold, range(FOLD_COUNT)))
        predictions = predict_cross_fitted(lambda fold, rows: outputs[fold][rows], len(scores), row_count, workers)
        means, log_scales = predictions.T
        significant = [index for index in selections[0][1] if all(index in selected for selected, _ in selections)]
        return ScorePrediction(*_shrink_predictions(scores, means, log_scales), significant)

    def _select_statistics(self, fold: int, cross_products: Floats) -> tuple[list[int], list[int]]:
        """Run forward selection without the rows of ``fold``; return the selected and the significant indices.

        ``cross_products`` (statistic, 2) are those of the statistics' scores with the two responses, outside ``fold``.
        """
        fold_slice = split_folds(self._training_count)[fold]
        row_count, statistic_count = self._training_count - (fold_slice.stop - fold_slice.start), len(cross_products)
        covariances, response_variances = cross_products.astype(np.float64) / row_count, np.ones(2)
        residual_variances = (np.diag(self._scatter) - np.diag(self._fold_scatters[fold])) / row_count
        factors, selected, significant = np.zeros((MAX_INPUT_COUNT, statistic_count)), list[int](), list[int]()
        for step in range(min(MAX_INPUT_COUNT, statistic_count, row_count // 3)):
            test_statistics = row_count * (covariances**2 / np.maximum(response_variances, _VARIANCE_FLOOR)).sum(axis=1)
            test_statistics /= np.maximum(residual_variances, 0) + _VARIANCE_FLOOR
            test_statistics[selected] = -1
            best_index = int(test_statistics.argmax())
            if test_statistics[best_index] > 2 * math.log(20 * statistic_count):  # family-wise error rate 0.05
                significant.append(best_index)
            elif step > min(self._training_count // _ROWS_PER_INPUT, _DEFAULT_INPUT_COUNT - 1):
                break
            selected.append(best_index)
            residual_sd = math.sqrt(max(residual_variances[best_index], 0) + _VARIANCE_FLOOR)
            marginal_covariances = (self._scatter[best_index] - self._fold_scatters[fold][best_index]) / row_count
            partial_covariances = marginal_covariances - factors[:, best_index] @ factors
            factors[step], explained = partial_covariances / residual_sd, covariances[best_index] / residual_sd
            covariances -= np.outer(factors[step], explained)
            residual_variances = residual_variances - factors[step] ** 2
            response_variances = response_variances - explained**2
        return selected, significant

    def _build_inputs(self, selected: tuple[int, ...]) -> Floats:
        """Return the whitened network inputs of shape (row, input) for the ``selected`` statistics.

        Each enters as a normal score and as a standardised value, since a target may be simpler in either.
        """
        values = [
            np.clip(_standardise(self._columns[index], self._training_count), -5, 5).astype(np.float32)
            for index in selected
        ]
        features, serial_workers = np.vstack([self._scores[list(selected)], values], dtype=np.float32), Workers()
        projection = fit_whitening(lambda rows: features[:, rows], self._training_count, serial_workers, _RIDGE)
        return projection.transform(lambda rows: features[:, rows], features.shape[1], serial_workers)


def _standardise(values: Floats, training_count: int) -> Floats:
    """Standardise ``values`` by the mean and standard deviation of the first ``training_count``."""
    training_values = values[:training_count].astype(np.float64)
    return np.asarray((values - training_values.mean()) / (training_values.std() or math.inf))


def _compute_normal_scores(values: Floats, training_count: int) -> Floats:
    """Return interpolated normal scores. Binning would limit the precision of a well-determined target."""
    sorted_values = np.sort(values[:training_count])
    knots = np.unique(sorted_values[(_KNOT_LEVELS * training_count).astype(int)])
    below_counts, at_most_counts = (np.searchsorted(sorted_values, knots, side) for side in ("left", "right"))
    levels = (below_counts + at_most_counts) / (2 * training_count)
    scores = np.interp(values, knots, special.ndtri(levels))
    return np.asarray((scores - scores[:training_count].mean()) / max(scores[:training_count].std(), 0.2))


def _shrink_predictions(scores: Floats, means: Floats, log_scales: Floats) -> tuple[Floats, Floats]:
    """Shrink the predicted means and scales towards constants, as far as out-of-sample residuals require.

    This corrects networks that overfit a small table. Returns the means and the scales.
    """
    training_rows = slice(len(scores))
    means, log_scales = means - means[training_rows].mean(), log_scales - log_scales[training_rows].mean()
    slope = means[training_rows] @ scores / (means[training_rows] @ means[training_rows] + 1e-12)
    means = scores.mean() + means * np.clip(slope, 0, 1)
    squared_errors = (scores - means[training_rows]) ** 2
    exponent = min(
        np.linspace(0, 1, 6),
        key=lambda exponent: np.mean(squared_errors * np.exp(-2 * exponent * log_scales[training_rows])),
    )
    return means, np.exp(exponent * log_scales)
