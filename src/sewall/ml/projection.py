"""Linear projections of a table's columns, computed in chunks of rows to bound memory and use all cores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sewall.core import Floats, Workers, compute_whitening, split_into_batches

ColumnSource = Callable[[slice], Floats]  # computes a slice of rows on demand

ROWS_PER_CHUNK = 2000

_RIDGE = 0.03  # limits the amplification of directions with near-zero variance


@dataclass(frozen=True, eq=False)
class Projection:
    """An affine map from columns to scores: ``(values - centre) @ axes``."""

    centre: Floats  # (column,)
    axes: Floats  # (column, axis)

    def transform(self, columns: ColumnSource, row_count: int, workers: Workers) -> Floats:
        """Return the scores of the first ``row_count`` rows of ``columns``, of shape (row, axis)."""
        scores = np.empty((row_count, self.axes.shape[1]), dtype=self.axes.dtype)
        centre = self.centre.astype(scores.dtype)[:, None]
        workers.run_all(
            lambda chunk: np.matmul((columns(chunk) - centre).T, self.axes, out=scores[chunk]),
            split_into_batches(row_count, ROWS_PER_CHUNK),
        )
        return scores


def fit_whitening(standardised: ColumnSource, row_count: int, workers: Workers, ridge: float = _RIDGE) -> Projection:
    """Return the symmetric (ZCA) projection that decorrelates columns with mean 0 and variance about 1.

    Parameters
    ----------
    standardised
        Returns the values of a slice of rows, of shape (column, row).
    row_count
        Number of leading rows from which the covariance is estimated.
    workers
        Executor that processes chunks of rows in parallel.
    ridge
        Constant added to each eigenvalue of the covariance.
    """

    def compute_scatter(chunk: slice) -> Floats:
        values = standardised(chunk)
        return (values @ values.T).astype(np.float64)

    scatter = sum(workers.map(compute_scatter, split_into_batches(row_count, ROWS_PER_CHUNK)))
    axes = compute_whitening(np.asarray(scatter) / row_count, ridge=ridge, is_symmetric=True)
    return Projection(np.zeros(len(axes)), axes.astype(np.float32))
