"""Search for the split of a tree node that most reduces the squared error, over several binned columns.

Each sample is packed into one integer, with its weight in the low bits and its weighted residual in the high bits, so
that one addition updates both sums. The gain of a split is proportional to (left residual sum) ** 2 / (left weight *
right weight). Loops over candidate splits are long and flat, so that the compiler vectorises them.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Bits, Floats, Ints, allocate_workspace, inlined, to_int64
from sewall.ml.binning import BIN_COUNT, BinIndices

_MAX_PAIRWISE_WEIGHT = 80  # node weight up to which pairwise comparison is faster than a histogram
_CANDIDATE_BATCH_SIZE = 4096  # candidate splits scored per batch
_VECTOR_WIDTH = 64  # loop lengths are padded to a multiple of this, to avoid a scalar remainder loop


class VarianceNode(NamedTuple):
    """Working arrays for the node being split."""

    min_leaf_weight: int  # minimum weight of each child
    row_offsets: Bits  # (sample,): offset of the row in the flattened bins
    weights: Ints  # (sample,): bootstrap count
    weighted_residuals: Floats  # (sample,): weight * (response - node mean)
    histogram: Ints  # (column * bin,): packed sums; zero between calls
    entries: Ints  # (sample * column,), stored twice: the bin in the top byte, above the packed sums
    left_sums: Ints  # (sample * column,): packed sums at or below the sample's bin
    gains: Floats  # (candidate,)
    gain_bits: Ints  # integer view of gains

    @classmethod
    def allocate(cls, sample_count: int, min_leaf_weight: int) -> Self:
        """Allocate arrays for nodes of up to ``sample_count`` samples."""
        gains = allocate_workspace(_CANDIDATE_BATCH_SIZE, np.float32)
        return cls(
            min_leaf_weight=min_leaf_weight,
            row_offsets=np.empty(sample_count, dtype=np.uint64),
            weights=np.empty(sample_count, dtype=np.int32),
            weighted_residuals=np.empty(sample_count, dtype=np.float64),
            histogram=allocate_workspace(_CANDIDATE_BATCH_SIZE, np.int64),
            entries=allocate_workspace(2 * _CANDIDATE_BATCH_SIZE + _VECTOR_WIDTH, np.uint32),
            left_sums=allocate_workspace(_CANDIDATE_BATCH_SIZE, np.uint32),
            gains=gains,
            gain_bits=gains.view(np.int32),
        )


@inlined
def find_variance_split(
    node: VarianceNode,
    sample_count: int,
    node_weight: int,
    absolute_residual_sum: float,
    bins: BinIndices,
    candidate_columns: Ints,
) -> tuple[int, int, float]:
    """Find the split of a node with the largest decrease in squared error.

    Parameters
    ----------
    node
        The node's samples.
    sample_count
        Number of distinct rows in the node.
    node_weight
        Total bootstrap count of the samples.
    absolute_residual_sum
        Sum of the absolute weighted residuals, which sets the fixed-point scale.
    bins
        Flattened bin indices of shape (row, column).
    candidate_columns
        Indices of the columns to search.

    Returns
    -------
    The column (-1 if no split reduces the error), the last bin of the left child, and the decrease in squared error.
    """
    is_small = node_weight <= _MAX_PAIRWISE_WEIGHT
    scale = (32_000 if is_small else 2e9) / absolute_residual_sum  # residual sums must fit in 16 or 32 bits
    batch_size = _CANDIDATE_BATCH_SIZE // (sample_count if is_small else BIN_COUNT)
    best_gain, best_column, last_bin = 0.0, -1, -1
    for batch_start in range(0, len(candidate_columns), batch_size):
        columns = candidate_columns[batch_start : batch_start + batch_size]
        if is_small:
            gain, index, bin_index = _compare_pairs(node, sample_count, node_weight, scale, bins, columns)
        else:
            gain, index, bin_index = _scan_histograms(node, sample_count, node_weight, scale, bins, columns)
        if gain > best_gain:
            best_gain, best_column, last_bin = gain, to_int64(columns[index]), bin_index
    return best_column, last_bin, best_gain * node_weight / scale**2


@inlined
def _scan_histograms(
    node: VarianceNode, sample_count: int, node_weight: int, scale: float, bins: BinIndices, columns: Ints
) -> tuple[float, int, int]:
    """Return the best gain, its index in ``columns`` and its bin, from cumulative histograms of the packed sums."""
    histogram, candidate_count = node.histogram, len(columns) * BIN_COUNT
    for sample_index in range(sample_count):
        packed_sums = (to_int64(node.weighted_residuals[sample_index] * scale) << 32) + node.weights[sample_index]
        offset = node.row_offsets[sample_index]
        for index in range(len(columns)):
            histogram[np.uint64(index * BIN_COUNT) + bins[offset + columns[index]]] += packed_sums
    for index in range(len(columns)):
        column_histogram, running_total = histogram[index * BIN_COUNT :], 0
        for bin_index in range(BIN_COUNT):
            running_total += column_histogram[bin_index]
            column_histogram[bin_index] = running_total
    for index in range(candidate_count):
        node.gains[index] = _compute_gain(
            np.int32(histogram[index] >> 32), np.int32(histogram[index]), node_weight, node.min_leaf_weight
        )
        histogram[index] = 0
    best_index = _find_max_gain(node.gain_bits, candidate_count)
    return float(node.gains[best_index]), best_index // BIN_COUNT, best_index % BIN_COUNT


@inlined
def _compare_pairs(
    node: VarianceNode, sample_count: int, node_weight: int, scale: float, bins: BinIndices, columns: Ints
) -> tuple[float, int, int]:
    """Return the best gain, its index in ``columns`` and its bin, with each sample's bin as a candidate threshold.

    Comparing ``entries`` with each of its cyclic shifts visits every pair of samples.
    """
    entries, left_sums, candidate_count = node.entries, node.left_sums, sample_count * len(columns)
    for sample_index in range(sample_count):
        scaled_residual = to_int64(np.rint(node.weighted_residuals[sample_index] * scale))
        packed_sums = ((scaled_residual << 8) + node.weights[sample_index]) & 0xFFFFFF
        first_copy = entries[sample_index * len(columns) :]
        second_copy = entries[candidate_count + sample_index * len(columns) :]
        offset = node.row_offsets[sample_index]
        for index in range(len(columns)):
            first_copy[index] = second_copy[index] = (to_int64(bins[offset + columns[index]]) << 24) | packed_sums
    padded_count = (candidate_count + _VECTOR_WIDTH - 1) // _VECTOR_WIDTH * _VECTOR_WIDTH
    for index in range(padded_count):
        left_sums[index] = entries[index]
    for shift in range(1, sample_count):
        shifted_entries = entries[shift * len(columns) :]
        for index in range(padded_count):
            is_left = shifted_entries[index] <= np.uint32(entries[index] | 0xFFFFFF)
            left_sums[index] += shifted_entries[index] * is_left
    for index in range(padded_count):
        left_sum, left_weight = np.int32(np.int16(left_sums[index] >> 8)), np.int32(left_sums[index] & 0xFF)
        gain = _compute_gain(left_sum, left_weight, node_weight, node.min_leaf_weight)
        node.gains[index] = gain if index < candidate_count else np.float32(0)
    best_index = _find_max_gain(node.gain_bits, padded_count)
    return float(node.gains[best_index]), best_index % len(columns), to_int64(entries[best_index] >> 24)


@inlined
def _compute_gain(left_sum: np.int32, left_weight: np.int32, node_weight: int, min_leaf_weight: int) -> np.float32:
    """Return the unscaled gain of a split, or 0 if a child weighs less than ``min_leaf_weight``."""
    residual_sum = np.float32(left_sum)
    weight_product = np.float32(left_weight) * (np.float32(node_weight) - np.float32(left_weight))
    is_valid = weight_product >= np.float32(min_leaf_weight * (node_weight - min_leaf_weight))
    return residual_sum * residual_sum / weight_product if is_valid else np.float32(0)


@inlined
def _find_max_gain(gain_bits: Ints, candidate_count: int) -> int:
    """Return the index of the first maximal gain.

    Positive floats are ordered like their bit patterns, so the index is encoded in the low bits of the mantissa.
    """
    max_bits = np.int32(0)
    for index in range(candidate_count):
        max_bits = max(max_bits, np.int32((gain_bits[index] | (_CANDIDATE_BATCH_SIZE - 1)) - index))
    return _CANDIDATE_BATCH_SIZE - 1 - to_int64(max_bits) % _CANDIDATE_BATCH_SIZE
