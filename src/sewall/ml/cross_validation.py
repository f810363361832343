"""Cross-fitting: no training row is predicted by a model that was fitted on it."""

import itertools
from collections.abc import Callable

import numpy as np

from sewall.core import Floats, Workers

FOLD_COUNT = 4


def split_folds(row_count: int) -> list[slice]:
    """Split the rows into ``FOLD_COUNT`` contiguous folds. The rows must be in random order."""
    bounds = (row_count * fold_index // FOLD_COUNT for fold_index in range(FOLD_COUNT + 1))
    return [slice(start, stop) for start, stop in itertools.pairwise(bounds)]


def predict_cross_fitted(
    predict: Callable[[int, slice], Floats], training_row_count: int, row_count: int, workers: Workers
) -> Floats:
    """Return out-of-fold predictions for the training rows, then the mean of all folds' models for the other rows.

    Parameters
    ----------
    predict
        ``predict(fold_index, rows)`` predicts a slice of rows with the model fitted without that fold.
    training_row_count, row_count
        Numbers of leading training rows and of all rows.
    workers
        Executor that runs the folds in parallel.
    """

    folds, unlabelled_rows = split_folds(training_row_count), slice(training_row_count, row_count)

    def predict_fold(fold_index: int) -> tuple[Floats, Floats]:
        return predict(fold_index, folds[fold_index]), predict(fold_index, unlabelled_rows)

    held_out, unlabelled = zip(*workers.map(predict_fold, range(FOLD_COUNT)), strict=True)
    return np.vstack([*held_out, np.mean(unlabelled, axis=0)])
