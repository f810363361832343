"""Gini and variance splits, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sewall.core import create_rng_state
from sewall.ml.trees.gini_split import GiniNode, find_gini_split
from sewall.ml.trees.regression import IN_BAG, RegressionTask, grow_regression_trees


@given(st.integers(0, 2**32), st.integers(2, 400), st.integers(2, 8), st.sampled_from([1, 3, 256]))
def test_gini_split_matches_brute_force(seed, sample_count, class_count, distinct_bin_count):
    rng, node = np.random.default_rng(seed), GiniNode.allocate(sample_count, class_count)
    bins = rng.choice(rng.permutation(256)[:distinct_bin_count], sample_count).astype(np.uint8)
    node.row_indices[:] = range(sample_count)
    node.weights[:] = rng.integers(1, 5, sample_count)
    node.class_indices[:] = rng.integers(class_count, size=sample_count)
    node.class_weights[:] = np.bincount(node.class_indices, node.weights, class_count)
    scores = {}
    for last_bin in np.unique(bins)[:-1]:
        children = [
            np.bincount(node.class_indices[child], node.weights[child]) for child in (bins <= last_bin, bins > last_bin)
        ]
        scores[last_bin] = sum((child**2).sum() / child.sum() for child in children)
    for _ in range(2):  # the second call checks that the working arrays were reset
        score, last_bin = find_gini_split(
            node,
            sample_count,
            class_count,
            node.class_weights.sum(),
            (node.class_weights**2).sum(),
            bins,
            np.uint64(1),
            0.0,
        )
        assert score == pytest.approx(max(scores.values(), default=0), rel=1e-5)
        assert scores[last_bin] == pytest.approx(score, rel=1e-5) if scores else last_bin == -1


def grow_stump(bins, response, seed):
    """Grow one split over all columns. Each row is duplicated as a query, so that the leaves reveal every draw."""
    row_count, column_count = bins.shape
    response_ranks = np.arange(row_count, dtype=np.uint32)
    duplicated_bins = np.vstack([bins, bins]).ravel()
    task = RegressionTask(
        bins=duplicated_bins,
        column_count=column_count,
        row_count=2 * row_count,
        response=response,
        response_ranks=response_ranks,
        bootstrap_size=row_count,
        candidate_column_count=column_count,
        max_leaf_weight=row_count - 1,
        min_leaf_weight=1,
        first_query_row=row_count,
        first_quantile_row=row_count,
    )
    leaves = grow_regression_trees(task, 1, create_rng_state(np.random.default_rng(seed)))
    assert (leaves.leaf_offsets != IN_BAG).all()
    offsets = np.unique(leaves.leaf_offsets)
    return [leaves.contents[offset + 1 : offset + 1 + leaves.contents[offset]] for offset in offsets], leaves


def compute_squared_error(children):
    return sum(((child - child.mean()) ** 2).sum() for child in children if len(child))


@given(st.integers(0, 10**6), st.integers(2, 200), st.sampled_from([1, 5, 17, 130]), st.sampled_from([2, 9, 256]))
def test_variance_split_matches_brute_force(seed, row_count, column_count, values):
    rng = np.random.default_rng(seed)
    bins = (rng.integers(values, size=(row_count, column_count)) * (255 // (values - 1))).astype(np.uint8)
    response = 10.0 ** rng.integers(-9, 9) * (1000 + rng.standard_t(2, row_count) + bins[:, 0] / 100)
    children, leaves = grow_stump(bins, response, seed)
    bootstrap_rows = np.concatenate(children)
    assert len(bootstrap_rows) == row_count
    values, total_error = response[bootstrap_rows], compute_squared_error([response[bootstrap_rows]])
    min_error = min(
        compute_squared_error([values[column <= threshold], values[column > threshold]])
        for column in bins[bootstrap_rows].T
        for threshold in np.unique(column)
    )
    actual_error, tolerance = compute_squared_error([response[child] for child in children]), 1e-20 * values[0] ** 2
    assert actual_error <= min_error + 0.01 * (total_error - min_error) + tolerance
    assert leaves.importance.sum() == pytest.approx(total_error - actual_error, rel=0.01, abs=tolerance)
