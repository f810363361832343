"""Linear discriminant analysis, with cross-fitted discriminant functions.

Input arrays have shape (column, row). Large products are computed in chunks of rows, to bound memory and use all cores.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sewall.core import Floats, Ints, Workers, compute_whitening, split_into_batches
from sewall.ml.cross_validation import predict_cross_fitted, split_folds
from sewall.ml.projection import ROWS_PER_CHUNK, Projection


@dataclass(frozen=True, eq=False)
class _Moments:
    """Sufficient statistics of a set of rows for discriminant analysis, about a fixed centre."""

    counts: Floats  # (class,)
    sums: Floats  # (column, class)
    scatter: Floats  # (column, column)

    @classmethod
    def from_columns(
        cls, columns: Floats, centre: Floats, labels: Ints, class_count: int, workers: Workers
    ) -> _Moments:
        def compute_chunk_moments(rows: slice) -> _Moments:
            values, one_hot_labels = columns[:, rows] - centre[:, None], np.eye(class_count)[labels[rows]]
            return cls(one_hot_labels.sum(axis=0), values @ one_hot_labels, values @ values.T)

        return functools.reduce(
            cls.add, workers.map(compute_chunk_moments, split_into_batches(len(labels), ROWS_PER_CHUNK))
        )

    def add(self, other: _Moments) -> _Moments:
        return _Moments(self.counts + other.counts, self.sums + other.sums, self.scatter + other.scatter)

    def subtract(self, other: _Moments) -> _Moments:
        return _Moments(self.counts - other.counts, self.sums - other.sums, self.scatter - other.scatter)

    def standardise(self) -> tuple[Floats, Floats, Floats]:
        """Return the scale for unit within-class variance, and the within-class covariance and means on that scale."""
        means = self.sums / np.maximum(self.counts, 1)
        within_covariance = -means @ self.sums.T  # updated in place, because it is large with thousands of statistics
        within_covariance += self.scatter
        within_covariance /= max(int(self.counts.sum()) - len(self.counts), 1)
        # A statistic that is constant within classes, up to rounding error, gets a scale of 0.
        is_variable = np.diag(within_covariance) > 1e-10 * np.diag(self.scatter) / self.counts.sum()
        scale = np.where(is_variable, 1 / np.sqrt(np.where(is_variable, np.diag(within_covariance), 1)), 0)[:, None]
        within_covariance *= scale
        within_covariance *= scale.T
        return scale, within_covariance, means * scale


class LinearDiscriminantAnalysis:
    """Linear discriminant analysis of labelled rows.

    Parameters
    ----------
    columns
        Features of shape (column, row). The labelled rows come first.
    labels
        Class indices of shape (training row,).
    class_count
        Number of classes.
    workers
        Executor that processes chunks of rows in parallel.
    """

    def __init__(self, columns: Floats, labels: Ints, class_count: int, workers: Workers) -> None:
        self._columns, self._training_row_count, self._workers = columns, len(labels), workers
        self._centre = columns[:, : len(labels)].mean(axis=1, dtype=np.float64)
        self._fold_moments = [
            _Moments.from_columns(columns[:, fold], self._centre, labels[fold], class_count, workers)
            for fold in split_folds(len(labels))
        ]
        self._total_moments = functools.reduce(_Moments.add, self._fold_moments)

    def compute_axes(self) -> Projection:
        """Return Fisher's axes, scaled as in R's ``MASS::lda``: centred, with unit within-class variance."""
        scale, correlations, means = self._total_moments.standardise()
        # The memory order selects the BLAS routine, and so the last digit of the stored discriminant scores.
        whitening_matrix = np.asfortranarray(compute_whitening(correlations, min_variance=1e-8))
        weighted_means = np.sqrt(self._total_moments.counts)[:, None] * means.T
        _, _, principal_axes = np.linalg.svd(weighted_means @ whitening_matrix, full_matrices=False)
        return Projection(self._centre, scale * whitening_matrix @ principal_axes[: means.shape[1] - 1].T)

    def compute_cross_fitted_scores(self) -> Floats:
        """Return each class's linear discriminant function, of shape (row, class).

        Axes fitted on a row's own label overfit: with 424 statistics and 4,200 rows, the out-of-bag error is
        underestimated by 6 percentage points. Unlike axes, discriminant functions are comparable between folds, so they
        can be cross-fitted.
        """
        functions = list(self._workers.map(self._fit_without_fold, self._fold_moments))

        def score_rows(fold_index: int, rows: slice) -> Floats:
            (projection, offsets), columns = functions[fold_index], self._columns[:, rows]
            return projection.transform(lambda chunk: columns[:, chunk], columns.shape[1], Workers()) - offsets

        return predict_cross_fitted(score_rows, self._training_row_count, self._columns.shape[1], self._workers)

    def _fit_without_fold(self, fold_moments: _Moments) -> tuple[Projection, Floats]:
        """Return the linear part and the offsets of the discriminant functions, fitted on all other folds."""
        scale, correlations, means = self._total_moments.subtract(fold_moments).standardise()
        correlations[np.diag_indices(len(scale))] += 0.01 * len(scale) / self._training_row_count  # ridge penalty
        weights = np.linalg.solve(correlations, means)
        return Projection(self._centre, scale * weights), (means * weights).sum(axis=0) / 2
