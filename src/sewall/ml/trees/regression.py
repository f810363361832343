"""Construction of regression trees on binned columns. Only the branches that contain query rows are grown."""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Bits, Floats, Ints, allocate_workspace, draw_integer, inlined, kernel, to_int64
from sewall.ml.binning import BinIndices
from sewall.ml.trees.partition import push_node, split_node
from sewall.ml.trees.variance_split import VarianceNode, find_variance_split

IN_BAG = -1


class RegressionTask(NamedTuple):
    """Training data and hyperparameters shared by all trees of a forest."""

    bins: BinIndices  # flattened (row, column) array; observed rows come last
    column_count: int
    row_count: int  # training and observed
    response: Floats  # (training row,)
    response_ranks: Ints  # (training row,)
    bootstrap_size: int  # rows drawn per tree
    candidate_column_count: int  # columns searched per node
    max_leaf_weight: int  # a node of this weight or less is not split
    min_leaf_weight: int  # at most half of max_leaf_weight
    first_query_row: int  # earlier rows get no prediction
    first_quantile_row: int  # earlier rows get only a mean


class RegressionLeaves(NamedTuple):
    """Leaf contents, predictions and variable importance of a batch of trees."""

    contents: Ints  # per leaf with a quantile row: its weight, then the response rank of each draw
    leaf_offsets: Ints  # (tree, quantile row): offset of the row's leaf in contents, or IN_BAG
    prediction_sums: Floats  # (2, row): sum of the leaf means, and number of trees
    importance: Floats  # (column,): decrease in squared error, summed over trees


class _Workspace(NamedTuple):
    """Working arrays that the trees of a batch reuse."""

    draw_counts: BinIndices  # (training row,)
    samples: Bits  # in-bag rows, each packed with its bootstrap count
    queries: Bits
    buffer: Bits
    node_stack: Ints
    column_order: Ints

    @classmethod
    def allocate(cls, task: RegressionTask) -> Self:
        samples, queries, buffer = np.empty((3, task.row_count + 1), dtype=np.uint64)
        return cls(
            draw_counts=np.empty(len(task.response), dtype=np.uint8),
            samples=samples,
            queries=queries,
            buffer=buffer,
            node_stack=np.empty((task.bootstrap_size + 1, 4), dtype=np.int64),
            column_order=allocate_workspace(task.column_count, np.uint32, fill=np.arange(task.column_count)),
        )


def grow_regression_trees(task: RegressionTask, tree_count: int, rng_state: Bits) -> RegressionLeaves:
    """Grow ``tree_count`` trees, advancing ``rng_state``, and return the leaves that the query rows reach."""
    leaves = RegressionLeaves(
        contents=np.empty(2 * tree_count * task.bootstrap_size, dtype=np.uint32),
        leaf_offsets=np.full((tree_count, task.row_count - task.first_quantile_row), IN_BAG, dtype=np.int32),
        prediction_sums=np.zeros((2, task.row_count)),
        importance=allocate_workspace(task.column_count),
    )
    node = VarianceNode.allocate(task.bootstrap_size, task.min_leaf_weight)
    contents_size = _grow_trees(task, _Workspace.allocate(task), node, rng_state, leaves)
    return leaves._replace(contents=leaves.contents[:contents_size].copy())


@kernel
def _grow_trees(
    task: RegressionTask, workspace: _Workspace, node: VarianceNode, rng_state: Bits, leaves: RegressionLeaves
) -> int:
    """Grow a tree depth-first for each row of ``leaves.leaf_offsets``; return the used size of ``leaves.contents``."""
    contents_size = 0
    for tree_index in range(len(leaves.leaf_offsets)):
        sample_count, query_count = _draw_bootstrap_sample(task, workspace, rng_state)
        stack_size = push_node(workspace.node_stack, 0, 0, sample_count, 0, query_count)
        while stack_size > 0:
            stack_size -= 1
            sample_start, sample_end, query_start, query_end = workspace.node_stack[stack_size]
            if query_start == query_end:
                continue
            samples, queries = workspace.samples[sample_start:sample_end], workspace.queries[query_start:query_end]
            node_weight, mean = _load_node(task, node, samples)
            column, last_bin, gain = _choose_split(task, workspace, node, len(samples), node_weight, mean, rng_state)
            if column < 0:
                contents_size = _record_leaf(task, samples, queries, mean, leaves, tree_index, contents_size)
                continue
            leaves.importance[column] += gain
            bins, stride = task.bins[column:], np.uint64(task.column_count)
            stack_size = split_node(
                workspace.node_stack, stack_size, samples, queries, workspace.buffer, bins, stride, last_bin, tree_index
            )
    return contents_size


@inlined
def _draw_bootstrap_sample(task: RegressionTask, workspace: _Workspace, rng_state: Bits) -> tuple[int, int]:
    """Fill the workspace with one tree's samples and queries, and return their counts."""
    draw_counts, sample_count, query_count = workspace.draw_counts, 0, 0
    draw_counts[:] = 0
    for _ in range(task.bootstrap_size):
        draw_counts[np.uint32(draw_integer(rng_state, len(draw_counts)))] += 1
    for row in range(len(draw_counts)):
        workspace.samples[np.uint32(sample_count)] = row | (to_int64(draw_counts[row]) << 32)
        sample_count += draw_counts[row] > 0
    for row in range(task.first_query_row, task.row_count):
        workspace.queries[np.uint32(query_count)] = row
        query_count += row >= len(draw_counts) or draw_counts[np.uint32(row)] == 0
    return sample_count, query_count


@inlined
def _load_node(task: RegressionTask, node: VarianceNode, samples: Bits) -> tuple[int, float]:
    """Unpack ``samples`` into ``node``, and return its weight and mean response.

    ``node.weighted_residuals`` holds the raw responses until ``_choose_split`` centres them.
    """
    node_weight, response_sum = 0, 0.0
    for sample_index in range(len(samples)):
        row, draw_count = np.uint32(samples[sample_index]), np.int32(samples[sample_index] >> np.uint64(32))
        node.row_offsets[sample_index], node.weights[sample_index] = row * np.uint64(task.column_count), draw_count
        node.weighted_residuals[sample_index] = response = task.response[row]
        node_weight, response_sum = node_weight + to_int64(draw_count), response_sum + draw_count * response
    return node_weight, response_sum / node_weight


@inlined
def _choose_split(
    task: RegressionTask,
    workspace: _Workspace,
    node: VarianceNode,
    sample_count: int,
    node_weight: int,
    mean: float,
    rng_state: Bits,
) -> tuple[int, int, float]:
    """Return the column, last left bin and gain of the best split. The column is -1 for a leaf."""
    if node_weight <= task.max_leaf_weight:
        return -1, -1, 0.0
    first_response, is_impure, absolute_residual_sum = node.weighted_residuals[0], False, 0.0
    for sample_index in range(sample_count):
        is_impure |= node.weighted_residuals[sample_index] != first_response
        residual = node.weighted_residuals[sample_index] - mean
        node.weighted_residuals[sample_index] = node.weights[sample_index] * residual
        absolute_residual_sum += abs(node.weighted_residuals[sample_index])
    if not is_impure:
        return -1, -1, 0.0
    column_order = workspace.column_order
    for candidate_index in range(task.candidate_column_count):
        swap_index = np.uint32(candidate_index + draw_integer(rng_state, task.column_count - candidate_index))
        column = column_order[swap_index]
        column_order[candidate_index], column_order[swap_index] = column, column_order[candidate_index]
    return find_variance_split(
        node, sample_count, node_weight, absolute_residual_sum, task.bins, column_order[: task.candidate_column_count]
    )


@inlined
def _record_leaf(
    task: RegressionTask,
    samples: Bits,
    queries: Bits,
    mean: float,
    leaves: RegressionLeaves,
    tree_index: int,
    contents_size: int,
) -> int:
    """Record a leaf for its ``queries``, and return the new used size of ``leaves.contents``."""
    for query_row in queries:
        leaves.prediction_sums[0, query_row] += mean
        leaves.prediction_sums[1, query_row] += 1
        if to_int64(query_row) >= task.first_quantile_row:
            leaves.leaf_offsets[tree_index, to_int64(query_row) - task.first_quantile_row] = contents_size
    if to_int64(queries[-1]) < task.first_quantile_row:  # queries are sorted by row
        return contents_size
    end = contents_size + 1
    for sample in samples:
        for _ in range(to_int64(sample >> np.uint64(32))):
            leaves.contents[end] = task.response_ranks[np.uint32(sample)]
            end += 1
    leaves.contents[contents_size] = end - contents_size - 1
    return end
