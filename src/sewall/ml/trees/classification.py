"""Construction of classification trees on binned columns.

No tree is stored. The *queries* (out-of-bag and observed rows) are partitioned together with the bootstrap samples, and
each receives the majority class of the leaf that it reaches.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Bits, Floats, Ints, allocate_workspace, draw_integer, inlined, kernel, to_int64
from sewall.ml.binning import BinIndices
from sewall.ml.trees.gini_split import GiniNode, find_gini_split
from sewall.ml.trees.partition import push_node, split_node

NO_VOTE = 255

_SPARSE_NODE_RATIO = 16  # row-major access has fewer cache misses in nodes with under 1/16 of the rows


class ClassificationTask(NamedTuple):
    """Training data and hyperparameters shared by all trees of a forest."""

    bins: BinIndices  # flattened (column, row) array, then its transpose; observed rows come last
    column_count: int
    row_count: int  # training and observed
    labels: Ints  # (training row,)
    class_count: int
    bootstrap_size: int  # rows drawn per tree
    candidate_column_count: int  # columns searched per node
    max_leaf_weight: int  # a node of this weight or less is not split
    predict_out_of_bag: bool  # if False, only the paths to the observed rows are grown, which is much faster


class ClassificationOutput(NamedTuple):
    """Predictions and variable importance of a batch of trees."""

    votes: BinIndices  # (tree, row): predicted class; NO_VOTE for in-bag rows
    class_fractions: Floats  # (observed row, class): leaf class fractions, summed over trees
    importance: Floats  # (column,): decrease in impurity, summed over trees


class _Workspace(NamedTuple):
    """Working arrays that the trees of a batch reuse."""

    draw_counts: BinIndices  # (training row,)
    samples: Bits  # in-bag rows, each packed with its class and bootstrap count
    queries: Bits
    buffer: Bits
    node_stack: Ints  # (node, 4): start and end of the samples, then of the queries
    column_order: Ints
    class_weights: Ints  # (class,)
    compact_class_indices: Ints  # (class,)

    @classmethod
    def allocate(cls, task: ClassificationTask) -> Self:
        return cls(
            draw_counts=np.empty(len(task.labels), dtype=np.uint8),
            samples=np.empty(task.row_count + 1, dtype=np.uint64),
            queries=np.empty(task.row_count + 1, dtype=np.uint64),
            buffer=np.empty(task.row_count + 1, dtype=np.uint64),
            node_stack=np.empty((task.bootstrap_size + 1, 4), dtype=np.int64),
            column_order=allocate_workspace(task.column_count, np.int64, fill=np.arange(task.column_count)),
            class_weights=allocate_workspace(task.class_count, dtype=np.int64),
            compact_class_indices=allocate_workspace(task.class_count, dtype=np.uint8),
        )


def grow_classification_trees(task: ClassificationTask, tree_count: int, rng_state: Bits) -> ClassificationOutput:
    """Grow ``tree_count`` trees, advancing ``rng_state``, and return their predictions."""
    output = ClassificationOutput(
        votes=np.full((tree_count, task.row_count), NO_VOTE, dtype=np.uint8),
        class_fractions=np.zeros((task.row_count - len(task.labels), task.class_count)),
        importance=allocate_workspace(task.column_count),
    )
    node = GiniNode.allocate(task.bootstrap_size, task.class_count)
    _grow_trees(task, _Workspace.allocate(task), node, rng_state, output)
    return output


@kernel
def _grow_trees(
    task: ClassificationTask, workspace: _Workspace, node: GiniNode, rng_state: Bits, output: ClassificationOutput
) -> None:
    """Grow one tree depth-first for each row of ``output.votes``."""
    for tree_index in range(len(output.votes)):
        sample_count, query_count = _draw_bootstrap_sample(task, workspace, rng_state)
        stack_size = push_node(workspace.node_stack, 0, 0, sample_count, 0, query_count)
        while stack_size > 0:
            stack_size -= 1
            sample_start, sample_end, query_start, query_end = workspace.node_stack[stack_size]
            if query_start == query_end and not task.predict_out_of_bag:
                continue
            samples, queries = workspace.samples[sample_start:sample_end], workspace.queries[query_start:query_end]
            column, last_bin = _choose_split(task, workspace, node, samples, rng_state, output.importance)
            if column < 0:
                _record_votes(task, workspace, queries, rng_state, output.votes[tree_index], output.class_fractions)
                continue
            bins, stride = _get_column_bins(task, column, len(samples) + len(queries))
            stack_size = split_node(
                workspace.node_stack, stack_size, samples, queries, workspace.buffer, bins, stride, last_bin, tree_index
            )


@inlined
def _draw_bootstrap_sample(task: ClassificationTask, workspace: _Workspace, rng_state: Bits) -> tuple[int, int]:
    """Fill the workspace with one tree's samples and queries, and return their counts.

    A small bootstrap sample leaves out nearly all rows, and routing them would take most of the time. A random half of
    the rows is then skipped, which leaves a row about as many votes as full bootstrap samples do.
    """
    draw_counts, labels = workspace.draw_counts, task.labels
    draw_counts[:] = 0
    for _ in range(task.bootstrap_size):
        draw_counts[np.uint32(draw_integer(rng_state, len(draw_counts)))] += 1
    skipped_parity = draw_integer(rng_state, 2) if 3 * task.bootstrap_size <= len(draw_counts) else -1
    sample_count = query_count = 0
    for row in range(len(draw_counts)):
        workspace.samples[np.uint32(sample_count)] = (
            row | (to_int64(labels[row]) << 32) | (to_int64(draw_counts[row]) << 40)
        )
        workspace.queries[np.uint32(query_count)] = row
        sample_count += draw_counts[row] > 0
        query_count += (draw_counts[row] == 0) & (row & 1 != skipped_parity) & task.predict_out_of_bag
    for row in range(len(draw_counts), task.row_count):
        workspace.queries[query_count] = row
        query_count += 1
    return sample_count, query_count


@inlined
def _get_column_bins(task: ClassificationTask, column: int, sample_count: int) -> tuple[BinIndices, np.uint64]:
    """Return a column's bins and row stride, from the memory layout that is faster for a node of this size."""
    if sample_count * _SPARSE_NODE_RATIO > task.row_count:
        return task.bins[column * task.row_count :], np.uint64(1)
    return task.bins[task.column_count * task.row_count + column :], np.uint64(task.column_count)


@inlined
def _choose_split(
    task: ClassificationTask, workspace: _Workspace, node: GiniNode, samples: Bits, rng_state: Bits, importance: Floats
) -> tuple[int, int]:
    """Return the column and last left bin of the best split, and update ``importance``. The column is -1 for a leaf."""
    present_class_count, node_weight, sum_of_squares = _load_node(workspace, node, samples)
    if present_class_count == 1 or node_weight <= task.max_leaf_weight:
        return -1, -1
    best_score, best_column, best_bin = 0.0, -1, -1
    column_order = workspace.column_order
    for candidate_index in range(task.candidate_column_count):
        swap_index = candidate_index + draw_integer(rng_state, task.column_count - candidate_index)
        column = column_order[swap_index]
        column_order[candidate_index], column_order[swap_index] = column, column_order[candidate_index]
        bins, stride = _get_column_bins(task, column, len(samples))
        best_score, last_bin = find_gini_split(
            node, len(samples), present_class_count, node_weight, sum_of_squares, bins, stride, best_score
        )
        if last_bin >= 0:
            best_column, best_bin = column, last_bin
    if best_column >= 0:
        importance[best_column] += best_score - sum_of_squares / node_weight
    return best_column, best_bin


@inlined
def _load_node(workspace: _Workspace, node: GiniNode, samples: Bits) -> tuple[int, int, int]:
    """Unpack ``samples`` into ``node``, and return its class count, weight and sum of squared class weights."""
    for sample_index in range(len(samples)):
        node.row_indices[sample_index] = np.uint32(samples[sample_index])
        node.class_indices[sample_index] = np.uint8(samples[sample_index] >> np.uint64(32))
        node.weights[sample_index] = np.int32(samples[sample_index] >> np.uint64(40))
    workspace.class_weights[:] = 0
    for sample_index in range(len(samples)):
        workspace.class_weights[node.class_indices[sample_index]] += node.weights[sample_index]
    present_class_count = node_weight = sum_of_squares = 0
    for label in range(len(workspace.class_weights)):
        class_weight = workspace.class_weights[label]
        workspace.compact_class_indices[label] = present_class_count
        node.class_weights[present_class_count] = class_weight
        present_class_count += class_weight > 0
        node_weight += class_weight
        sum_of_squares += class_weight * class_weight
    if 1 < present_class_count < len(workspace.class_weights):
        for sample_index in range(len(samples)):
            node.class_indices[sample_index] = workspace.compact_class_indices[node.class_indices[sample_index]]
    return present_class_count, node_weight, sum_of_squares


@inlined
def _record_votes(
    task: ClassificationTask,
    workspace: _Workspace,
    queries: Bits,
    rng_state: Bits,
    votes: BinIndices,
    class_fractions: Floats,
) -> None:
    """Assign the leaf's majority class to ``queries``, breaking ties at random, and accumulate ``class_fractions``."""
    class_weights, majority_class, leaf_weight = workspace.class_weights, draw_integer(rng_state, task.class_count), 0
    for label in range(task.class_count):
        majority_class = label if class_weights[label] > class_weights[majority_class] else majority_class
        leaf_weight += class_weights[label]
    for query_row in queries:
        votes[query_row] = majority_class
        observed_index = to_int64(query_row) - len(task.labels)
        if observed_index >= 0:
            for label in range(task.class_count):
                class_fractions[observed_index, label] += class_weights[label] / leaf_weight
