"""Search for the best Gini split of a tree node on one binned column.

The score of a split is the sum, over its two children, of (sum of squared class weights) / (total weight).
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Bits, Floats, Ints, allocate_workspace, find_lowest_bit, inlined, to_int64
from sewall.ml.binning import BIN_COUNT, BinIndices

_END_OF_LIST = 2**32 - 1  # terminates a bin's linked list of samples
_HISTOGRAM_BASE_COST, _HISTOGRAM_COST_PER_CLASS = 16, 14  # in samples; the break-even point of the two scans


class GiniNode(NamedTuple):
    """Working arrays for the node being split. Class indices are compacted, so that absent classes cost nothing."""

    row_indices: Ints  # (sample,)
    weights: Ints  # (sample,): bootstrap count
    class_indices: Ints  # (sample,): compacted class index
    class_weights: Ints  # (class,)
    left_class_weights: Ints  # (class,): weight at or below the current bin
    histogram: Ints  # (class, bin); zero between calls
    cumulative_sums: Floats  # (3, bin): left weight, and left and right sums of squared class weights
    occupied_bins: Bits  # one bit per bin; zero between calls
    first_sample: Ints  # (bin,): head of the bin's linked list; _END_OF_LIST between calls
    next_sample: Ints  # (sample,): next sample in the same bin

    @classmethod
    def allocate(cls, sample_count: int, class_count: int) -> Self:
        """Allocate arrays for nodes of up to ``sample_count`` samples and ``class_count`` classes."""
        return cls(
            row_indices=np.empty(sample_count, dtype=np.uint32),
            weights=np.empty(sample_count, dtype=np.int32),
            class_indices=np.empty(sample_count, dtype=np.uint8),
            class_weights=allocate_workspace(class_count, dtype=np.int64),
            left_class_weights=allocate_workspace(class_count, dtype=np.int64),
            histogram=allocate_workspace((class_count, BIN_COUNT), dtype=np.int32),
            cumulative_sums=allocate_workspace((3, BIN_COUNT), dtype=np.float32),
            occupied_bins=allocate_workspace(BIN_COUNT // 64, dtype=np.uint64),
            first_sample=allocate_workspace(BIN_COUNT, np.uint32, fill=_END_OF_LIST),
            next_sample=np.empty(sample_count, dtype=np.uint32),
        )


@inlined
def find_gini_split(
    node: GiniNode,
    sample_count: int,
    class_count: int,
    node_weight: int,
    sum_of_squares: int,
    bins: BinIndices,
    stride: np.uint64,
    min_score: float,
) -> tuple[float, int]:
    """Find the highest-scoring split of a node on one column.

    Parameters
    ----------
    node
        The node's samples and class weights.
    sample_count, class_count
        Numbers of distinct rows and of classes in the node.
    node_weight
        Total bootstrap count of the samples.
    sum_of_squares
        Sum of the squared class weights.
    bins, stride
        The column: the bin of a row is ``bins[row * stride]``.
    min_score
        Score that a split must exceed.

    Returns
    -------
    The best score and the last bin of the left child, or ``(min_score, -1)`` if no split exceeds ``min_score``.
    """
    if sample_count > _HISTOGRAM_BASE_COST + _HISTOGRAM_COST_PER_CLASS * class_count:
        return _scan_histogram(node, sample_count, class_count, node_weight, bins, stride, min_score)
    return _scan_samples(node, sample_count, class_count, node_weight, sum_of_squares, bins, stride, min_score)


@inlined
def _scan_histogram(
    node: GiniNode,
    sample_count: int,
    class_count: int,
    node_weight: int,
    bins: BinIndices,
    stride: np.uint64,
    min_score: float,
) -> tuple[float, int]:
    """Score all bins in vectorised loops over a class histogram; the faster method for large nodes."""
    for sample_index in range(sample_count):
        row_bin = bins[node.row_indices[sample_index] * stride]
        node.histogram[node.class_indices[sample_index], row_bin] += node.weights[sample_index]
    left_weights = node.cumulative_sums[0]
    left_squares = node.cumulative_sums[1]
    right_squares = node.cumulative_sums[2]
    for bin_index in range(BIN_COUNT):
        left_weights[bin_index] = left_squares[bin_index] = right_squares[bin_index] = 0
    for class_index in range(class_count):
        counts = node.histogram[class_index]
        running_total = 0
        class_weight = np.float32(node.class_weights[class_index])
        for bin_index in range(BIN_COUNT):
            running_total += counts[bin_index]
            counts[bin_index] = running_total
        for bin_index in range(BIN_COUNT):
            left_class_weight = np.float32(counts[bin_index])
            left_weights[bin_index] += left_class_weight
            left_squares[bin_index] += left_class_weight * left_class_weight
            right_squares[bin_index] += (class_weight - left_class_weight) * (class_weight - left_class_weight)
            counts[bin_index] = 0
    scores, score_threshold, has_better_score = left_squares, np.float32(min_score), False
    for bin_index in range(BIN_COUNT):
        right_weight = np.float32(node_weight) - left_weights[bin_index]
        left_weight = left_weights[bin_index]
        numerator = left_squares[bin_index] * right_weight + right_squares[bin_index] * left_weight
        score = numerator / (left_weight * right_weight)
        scores[bin_index] = score if left_weight * right_weight > 0 else np.float32(0)
        has_better_score |= scores[bin_index] > score_threshold
    best_score, last_bin = min_score, -1
    if has_better_score:
        for bin_index in range(BIN_COUNT):
            best_score, last_bin = (
                (float(scores[bin_index]), bin_index) if scores[bin_index] > best_score else (best_score, last_bin)
            )
    return best_score, last_bin


@inlined
def _scan_samples(
    node: GiniNode,
    sample_count: int,
    class_count: int,
    node_weight: int,
    sum_of_squares: int,
    bins: BinIndices,
    stride: np.uint64,
    min_score: float,
) -> tuple[float, int]:
    """Score only the occupied bins, updating the sums one sample at a time; the faster method for small nodes."""
    for sample_index in range(sample_count):
        bin_index = bins[node.row_indices[sample_index] * stride]
        node.next_sample[sample_index], node.first_sample[bin_index] = node.first_sample[bin_index], sample_index
        node.occupied_bins[bin_index >> 6] |= np.uint64(1) << np.uint64(bin_index & 63)
    for class_index in range(class_count):
        node.left_class_weights[class_index] = 0
    best_score, last_bin = min_score, -1
    left_weight, left_squares, right_squares = 0, 0, sum_of_squares
    for word_index in range(len(node.occupied_bins)):
        pending_bits, node.occupied_bins[word_index] = node.occupied_bins[word_index], 0
        while pending_bits:
            visited_bin = np.uint32(64 * word_index + find_lowest_bit(pending_bits))
            pending_bits &= pending_bits - np.uint64(1)
            moved_sample, node.first_sample[visited_bin] = node.first_sample[visited_bin], _END_OF_LIST
            while moved_sample != _END_OF_LIST:
                moved_class, moved_weight = node.class_indices[moved_sample], node.weights[moved_sample]
                previous_weight = node.left_class_weights[moved_class]
                node.left_class_weights[moved_class] = previous_weight + moved_weight
                left_weight += moved_weight
                left_squares += moved_weight * (2 * previous_weight + moved_weight)
                right_squares -= moved_weight * (2 * (node.class_weights[moved_class] - previous_weight) - moved_weight)
                moved_sample = node.next_sample[moved_sample]
            right_weight = node_weight - left_weight
            # After the last bin the score is 0 / 0, and NaN fails the comparison.
            score = (left_squares * right_weight + right_squares * left_weight) / (left_weight * right_weight)
            best_score, last_bin = (score, to_int64(visited_bin)) if score > best_score else (best_score, last_bin)
    return best_score, last_bin
