"""Quantile binning of feature columns into at most 256 bins, so that tree construction needs no sorting."""

import numpy as np
from numpy.typing import NDArray

from sewall.core import Floats, Workers, inlined, kernel, split_into_batches

BIN_COUNT = 256

BinIndices = NDArray[np.uint8]


def bin_columns(columns: Floats, training_row_count: int, workers: Workers) -> BinIndices:
    """Assign each value to a quantile bin of its column.

    Parameters
    ----------
    columns
        Feature values of shape (column, row).
    training_row_count
        Number of leading rows from which the bin thresholds are computed.
    workers
        Executor that bins chunks of columns in parallel.

    Returns
    -------
    Bin indices of shape (column, row).
    """
    bin_indices = np.empty(columns.shape, dtype=np.uint8)

    def bin_chunk(chunk: slice) -> None:
        values = np.ascontiguousarray(columns[chunk], dtype=np.float32)
        _assign_bins(values, np.sort(values[:, :training_row_count], axis=1), np.empty(BIN_COUNT), bin_indices[chunk])

    workers.run_all(bin_chunk, split_into_batches(len(columns), 4))
    return bin_indices


@kernel
def _assign_bins(values: Floats, sorted_values: Floats, thresholds: Floats, bin_indices: BinIndices) -> None:
    """Write the quantile bin of ``values[column, row]`` to ``bin_indices``.

    ``sorted_values`` holds each column's training rows in ascending order. ``thresholds`` is a buffer of shape (bin,).
    """
    for column in range(len(values)):
        _compute_thresholds(sorted_values[column], thresholds)
        for row in range(values.shape[1]):
            value, bin_index = values[column, row], np.uint32(0)
            for step in (128, 64, 32, 16, 8, 4, 2, 1):  # branchless binary search
                bin_index = np.uint32(bin_index + step * (value > thresholds[np.uint32(bin_index + step - 1)]))
            bin_indices[column, row] = bin_index


@inlined
def _compute_thresholds(sorted_values: Floats, thresholds: Floats) -> None:
    """Fill ``thresholds`` with midpoints of adjacent distinct values, so that the bins have about equal row counts.

    A frequent value gets its own bin, as does every value once the remaining bins outnumber the remaining distinct
    values. Unused thresholds are infinite.
    """
    row_count, remaining_distinct_count = len(sorted_values), 0
    for row in range(1, row_count):
        remaining_distinct_count += sorted_values[row] != sorted_values[row - 1]
    thresholds[:] = np.inf
    threshold_count, bin_start, bin_size = 0, 0, (row_count + BIN_COUNT - 1) // BIN_COUNT
    for row in range(1, row_count):
        if sorted_values[row] != sorted_values[row - 1] and threshold_count < BIN_COUNT - 1:
            is_frequent = (
                row + 2 * bin_size <= row_count and sorted_values[row + 2 * bin_size - 1] == sorted_values[row]
            )
            if row - bin_start >= bin_size or is_frequent or remaining_distinct_count < BIN_COUNT - threshold_count:
                thresholds[threshold_count] = (np.float64(sorted_values[row - 1]) + np.float64(sorted_values[row])) / 2
                threshold_count, bin_start = threshold_count + 1, row
                bin_size = (row_count - bin_start + BIN_COUNT - threshold_count - 1) // (BIN_COUNT - threshold_count)
            remaining_distinct_count -= 1
