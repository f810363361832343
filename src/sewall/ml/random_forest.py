"""Classification random forests (Breiman 2001) with the hyperparameters of ABC-RF (Pudlo et al. 2016)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sewall.core import (
    Floats,
    Ints,
    Workers,
    create_rng_state,
    inlined,
    kernel,
    split_into_batches,
    to_int64,
    track_progress,
)
from sewall.ml.binning import BinIndices
from sewall.ml.trees.classification import NO_VOTE, ClassificationOutput, ClassificationTask, grow_classification_trees
from sewall.ml.trees.partition import MAX_BOOTSTRAP_SIZE

MAX_CLASSES = NO_VOTE - 1

_TREES_PER_BATCH = 5
_PROBABILITY_MAX_LEAF_WEIGHT = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class ForestVotes:
    """Vote counts, out-of-bag errors and variable importance of a classification forest."""

    out_of_bag: Ints  # (training row, class)
    observed: Ints  # (observed row, class)
    predicted: Ints  # (training row,): out-of-bag majority class; -1 if the row is in every bootstrap sample
    error_by_tree_count: dict[int, float]
    importance: Floats  # (column,): mean decrease in impurity


class RandomForest:
    """Grows forests on one set of binned columns.

    Parameters
    ----------
    column_groups
        Bin indices, each of shape (column, row). The training rows precede the observed rows.
    workers
        Executor that grows batches of trees in parallel.
    """

    def __init__(self, column_groups: Sequence[BinIndices], workers: Workers) -> None:
        self._column_count, self._row_count = sum(map(len, column_groups)), column_groups[0].shape[1]
        self._bins = np.empty(2 * self._column_count * self._row_count, dtype=np.uint8)
        column_major, row_major = np.split(self._bins, 2)
        columns = np.concatenate(column_groups, out=column_major.reshape(self._column_count, self._row_count))
        rows = row_major.reshape(self._row_count, self._column_count)
        workers.run_all(
            lambda chunk: np.copyto(rows[chunk], columns[:, chunk].T), split_into_batches(self._row_count, 1000)
        )
        self._workers = workers

    def compute_votes(
        self,
        labels: Ints,
        class_count: int,
        tree_count: int,
        rng: np.random.Generator,
        *,
        bootstrap_size: int = MAX_BOOTSTRAP_SIZE,
        max_leaf_weight: int = 1,
    ) -> ForestVotes:
        """Grow ``tree_count`` trees, searching sqrt(column count) columns per node, and count their votes.

        ``labels`` has shape (training row,), with values in ``range(class_count)``. Each tree draws as many rows as
        there are labels, but at most ``bootstrap_size``, and does not split a node of ``max_leaf_weight`` draws.
        """
        task = self._build_task(labels, class_count, bootstrap_size)._replace(max_leaf_weight=max_leaf_weight)
        votes = np.zeros((self._row_count, class_count), dtype=np.int32)
        predicted = np.full(self._row_count, -1, dtype=np.int16)
        tie_break_classes = np.asarray(rng.integers(class_count, size=self._row_count))
        importance, error_by_tree_count, grown_tree_count = np.zeros(self._column_count), {}, 0
        for output in self._grow_trees(task, tree_count, rng):
            grown_tree_count += len(output.votes)
            error_by_tree_count[grown_tree_count] = _count_votes(
                output.votes, task.labels, tie_break_classes, votes, predicted
            )
            importance += output.importance
        return ForestVotes(
            out_of_bag=votes[: len(labels)],
            observed=votes[len(labels) :],
            predicted=predicted[: len(labels)],
            error_by_tree_count=error_by_tree_count,
            importance=importance / tree_count,
        )

    def predict_probability(self, outcomes: Ints, tree_count: int, rng: np.random.Generator) -> Floats:
        """Return a regression forest's estimate of the mean of binary ``outcomes``, of shape (observed row,).

        For two classes, Gini impurity and squared error select the same splits, so classification trees are used.
        """
        task = self._build_task(outcomes, 2, MAX_BOOTSTRAP_SIZE)._replace(
            candidate_column_count=round(math.sqrt(self._column_count)),
            max_leaf_weight=_PROBABILITY_MAX_LEAF_WEIGHT,
            predict_out_of_bag=False,
        )
        outputs = self._grow_trees(task, tree_count, rng)
        return np.asarray(sum(output.class_fractions[:, 1] for output in outputs) / tree_count)

    def _build_task(self, labels: Ints, class_count: int, bootstrap_size: int) -> ClassificationTask:
        return ClassificationTask(
            bins=self._bins,
            column_count=self._column_count,
            row_count=self._row_count,
            labels=labels.astype(np.uint8),
            class_count=class_count,
            bootstrap_size=min(len(labels), bootstrap_size, MAX_BOOTSTRAP_SIZE),
            candidate_column_count=math.isqrt(self._column_count),
            max_leaf_weight=1,
            predict_out_of_bag=True,
        )

    def _grow_trees(
        self, task: ClassificationTask, tree_count: int, rng: np.random.Generator
    ) -> Iterator[ClassificationOutput]:
        """Yield the outputs of fixed-size batches of trees, each with its own random state."""
        batch_sizes = [batch.stop - batch.start for batch in split_into_batches(tree_count, _TREES_PER_BATCH)]
        batches = [(batch_size, create_rng_state(rng)) for batch_size in batch_sizes]
        outputs = self._workers.map(lambda batch: grow_classification_trees(task, *batch), batches)
        return track_progress(outputs, len(batch_sizes), f"Growing {tree_count} trees on {len(task.labels):,} rows")


@kernel
def _count_votes(
    tree_votes: BinIndices, labels: Ints, tie_break_classes: Ints, vote_counts: Ints, majority_classes: Ints
) -> float:
    """Add ``tree_votes`` to ``vote_counts``, update ``majority_classes``, and return the out-of-bag error rate.

    A tie goes to the first class in cyclic order from the row's entry in ``tie_break_classes``, which is random.
    """
    class_count = vote_counts.shape[1]
    predicted_count = error_count = 0
    for row in range(len(majority_classes)):
        majority_class = majority_classes[row]
        for tree_index in range(len(tree_votes)):
            vote = to_int64(tree_votes[tree_index, row])
            if vote != NO_VOTE:
                vote_counts[row, vote] += 1
                margin = 1 if majority_class < 0 else vote_counts[row, vote] - vote_counts[row, majority_class]
                if margin > 0 or (
                    margin == 0
                    and vote != majority_class
                    and _wins_tie(vote, majority_class, tie_break_classes[row], class_count)
                ):
                    majority_class = vote
        majority_classes[row] = majority_class
        if row < len(labels) and majority_class >= 0:
            predicted_count, error_count = predicted_count + 1, error_count + (majority_class != labels[row])
    return error_count / max(predicted_count, 1)


@inlined
def _wins_tie(challenger: int, incumbent: int, tie_break_class: int, class_count: int) -> bool:
    """Return whether ``challenger`` precedes ``incumbent`` in cyclic order from ``tie_break_class``."""
    return (challenger - tie_break_class) % class_count < (incumbent - tie_break_class) % class_count
