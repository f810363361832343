"""Whitened normal scores of binned statistics: the input scale for neural networks and distances."""

import numpy as np
from scipy import special

from sewall.core import Floats, Workers, kernel
from sewall.ml.binning import BIN_COUNT, BinIndices
from sewall.ml.projection import fit_whitening


def compute_whitened_scores(bins: BinIndices, training_row_count: int, workers: Workers) -> Floats:
    """Transform bin indices to normal scores, and whiten them.

    Each bin maps to the normal score of its mid-rank. A value outside the training range falls in the extreme bin, so a
    network never extrapolates along a single statistic.

    Parameters
    ----------
    bins
        Bin indices of shape (statistic, row).
    training_row_count
        Number of leading rows on which the transformation is fitted.
    workers
        Executor that processes chunks of rows in parallel.

    Returns
    -------
    Single-precision scores of shape (row, statistic).
    """
    bin_counts = workers.map(lambda column: np.bincount(column[:training_row_count], minlength=BIN_COUNT), bins)
    bin_frequencies = np.array(list(bin_counts)) / training_row_count
    normal_scores = special.ndtri(np.clip(bin_frequencies.cumsum(axis=1) - bin_frequencies / 2, 1e-6, 1 - 1e-6))
    normal_scores -= (bin_frequencies * normal_scores).sum(axis=1, keepdims=True)
    standard_deviations = np.sqrt((bin_frequencies * normal_scores**2).sum(axis=1, keepdims=True))
    normal_scores /= np.maximum(standard_deviations, 0.2)  # the lower bound limits the scores of rare values
    bin_scores = normal_scores.astype(np.float32)

    def standardise_rows(rows: slice) -> Floats:
        scores = np.empty((len(bins), rows.stop - rows.start), dtype=np.float32)
        _look_up_scores(bin_scores, bins, rows.start, scores)
        return scores

    whitening = fit_whitening(standardise_rows, training_row_count, workers)
    return whitening.transform(standardise_rows, bins.shape[1], workers)


@kernel
def _look_up_scores(bin_scores: Floats, bins: BinIndices, first_row: int, scores: Floats) -> None:
    """Fill ``scores[column, row]`` with the entry of ``bin_scores`` for ``bins[column, first_row + row]``."""
    for column in range(len(bins)):
        column_bins = bins[column, first_row:]
        for row in range(scores.shape[1]):
            scores[column, row] = bin_scores[column, column_bins[row]]
