"""Quantile regression forests (Meinshausen 2006), as used in ABC-RF (Raynal et al. 2019)."""

from dataclasses import dataclass

import numpy as np

from sewall.core import Flags, Floats, Ints, Workers, create_rng_state, inlined, kernel, split_into_batches
from sewall.ml.binning import BinIndices
from sewall.ml.trees.regression import IN_BAG, RegressionTask, grow_regression_trees

_TREES_PER_BATCH = 25
_ROWS_PER_BATCH = 500
_RANKS_PER_FLAG = 16  # consecutive ranks that share one occupancy flag


@dataclass(frozen=True, kw_only=True)
class QuantileForestConfig:
    """Hyperparameters of a quantile regression forest."""

    tree_count: int
    bootstrap_size: int  # rows drawn per tree
    candidate_column_count: int  # columns searched per node
    max_leaf_weight: int  # a node of this weight or less is not split
    validation_row_count: int  # trailing training rows that get out-of-bag quantiles
    predict_all_means: bool  # whether the other training rows get an out-of-bag mean
    full_tree_count: int = 150  # for out-of-bag errors; the other trees grow only towards observed rows
    min_leaf_weight: int = 1
    max_rank_count: int | None = None  # pool adjacent responses into this many ranks, for speed


class QuantileForest:
    """A quantile regression forest, which is grown on construction.

    Parameters
    ----------
    bins
        Bin indices of shape (row, column). The training rows precede the observed rows.
    response
        Response of shape (training row,).
    config
        Hyperparameters.
    rng
        Source of each batch's random state.
    workers
        Executor that grows batches of trees in parallel.

    Attributes
    ----------
    out_of_bag_means
        Predicted mean of shape (row,). A row without a prediction gets the mean of ``response``.
    importance
        Decrease in squared error, of shape (column,), summed over the fully grown trees.
    """

    def __init__(
        self,
        bins: BinIndices,
        response: Floats,
        config: QuantileForestConfig,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        order, response_ranks = np.argsort(response, kind="stable"), np.empty(len(response), dtype=np.uint32)
        rank_count = min(config.max_rank_count or len(response_ranks), len(response_ranks))
        response_ranks[order] = np.arange(len(response_ranks)) * rank_count // len(response_ranks)
        last_indices = np.searchsorted(response_ranks[order], np.arange(rank_count), side="right") - 1
        self._row_by_rank = order[last_indices]  # the last row of each rank
        self._sorted_response, self._workers = response[self._row_by_rank], workers
        first_validation_row = len(response_ranks) - config.validation_row_count
        full_task = RegressionTask(
            bins=bins.ravel(),
            column_count=bins.shape[1],
            row_count=len(bins),
            response=np.array(response, dtype=np.float64),
            response_ranks=response_ranks,
            bootstrap_size=config.bootstrap_size,
            candidate_column_count=config.candidate_column_count,
            max_leaf_weight=config.max_leaf_weight,
            min_leaf_weight=config.min_leaf_weight,
            first_query_row=0 if config.predict_all_means else first_validation_row,
            first_quantile_row=first_validation_row,
        )
        pruned_task = full_task._replace(first_query_row=len(response_ranks))
        batches = [
            (
                full_task if batch.start < config.full_tree_count else pruned_task,
                batch.stop - batch.start,
                create_rng_state(rng),
            )
            for batch in split_into_batches(config.tree_count, _TREES_PER_BATCH)
        ]
        leaf_batches = list(workers.map(lambda batch: grow_regression_trees(*batch), batches))
        prediction_totals, prediction_counts = np.sum([leaves.prediction_sums for leaves in leaf_batches], axis=0)
        self.out_of_bag_means = np.where(
            prediction_counts, prediction_totals / np.maximum(prediction_counts, 1), response.mean()
        )
        self.importance = np.sum(
            [leaves.importance for leaves in leaf_batches[: config.full_tree_count // _TREES_PER_BATCH]], axis=0
        )
        self._leaf_contents = np.concatenate([leaves.contents for leaves in leaf_batches])
        self._leaf_offsets = np.hstack([leaves.leaf_offsets.T for leaves in leaf_batches])
        content_sizes = [len(leaves.contents) for leaves in leaf_batches]
        self._tree_offsets = np.repeat(np.cumsum(content_sizes) - content_sizes, _TREES_PER_BATCH)

    def predict_posteriors(self, levels: Floats, features: Floats) -> tuple[Floats, Floats]:
        """Summarise the posterior distribution of each validation row, and then of each observed row.

        Parameters
        ----------
        levels
            Probabilities of the quantiles, in ascending order.
        features
            Values of shape (feature, training row) whose posterior means are required.

        Returns
        -------
        Quantiles of the response, of shape (row, level), and means of shape (row, feature).
        """
        features_by_rank = np.ascontiguousarray(features[:, self._row_by_rank].T)
        quantiles = np.empty((len(self._leaf_offsets), len(levels)))
        means = np.zeros((len(self._leaf_offsets), len(features)))

        def summarise_rows(rows: slice) -> None:
            workspace = (
                np.zeros(len(self._row_by_rank)),
                np.zeros(len(self._row_by_rank) // _RANKS_PER_FLAG + 1, dtype=bool),
            )
            leaves = self._leaf_contents, self._leaf_offsets[rows], self._tree_offsets
            _summarise_posteriors(
                *leaves, *workspace, self._sorted_response, features_by_rank, levels, quantiles[rows], means[rows]
            )

        self._workers.run_all(summarise_rows, split_into_batches(len(quantiles), _ROWS_PER_BATCH))
        return quantiles, means


@kernel
def _summarise_posteriors(
    contents: Ints,
    leaf_offsets: Ints,
    tree_offsets: Ints,
    weights: Floats,
    is_occupied: Flags,
    sorted_response: Floats,
    features: Floats,
    levels: Floats,
    quantiles: Floats,
    means: Floats,
) -> None:
    """Fill ``quantiles`` and ``means`` for each row of ``leaf_offsets``, of shape (row, tree).

    ``weights`` and ``is_occupied`` are buffers that are zero between calls. As in abcrf, a quantile is interpolated
    from the next lower response, even if that has no weight.
    """
    for row in range(len(leaf_offsets)):
        tree_weight = 1 / _accumulate_weights(contents, leaf_offsets[row], tree_offsets, weights, is_occupied)
        cumulative_weight, level_index = 0.0, 0
        for flag_index in range(len(is_occupied)):
            if not is_occupied[flag_index]:
                continue
            is_occupied[flag_index] = False
            for rank in range(
                np.uint32(_RANKS_PER_FLAG * flag_index),
                np.uint32(min(_RANKS_PER_FLAG * (flag_index + 1), len(weights))),
            ):
                rank_weight, weights[rank] = weights[rank] * tree_weight, 0
                while level_index < len(levels) and levels[level_index] <= cumulative_weight + rank_weight:
                    previous_response = sorted_response[np.uint32(rank - (rank > 0))]
                    rank_width = sorted_response[rank] - previous_response
                    excess_weight = levels[level_index] - cumulative_weight
                    quantiles[row, level_index] = previous_response + rank_width * excess_weight / rank_weight
                    level_index += 1
                cumulative_weight += rank_weight
                for column in range(features.shape[1]):
                    means[row, column] += rank_weight * features[rank, column]


@inlined
def _accumulate_weights(
    contents: Ints, leaf_offsets: Ints, tree_offsets: Ints, weights: Floats, is_occupied: Flags
) -> int:
    """Add one row's forest weights to ``weights``, by response rank, and return their total.

    Each tree divides a weight of 1 among the draws in the row's leaf. A row that is in every bootstrap sample gets
    uniform weights, that is, the prior.
    """
    tree_count = 0
    for tree_index in range(len(leaf_offsets)):
        if leaf_offsets[tree_index] != IN_BAG:
            leaf, tree_count = contents[tree_offsets[tree_index] + leaf_offsets[tree_index] :], tree_count + 1
            draw_weight = 1 / leaf[0]
            for draw_index in range(leaf[0]):
                rank = leaf[np.uint32(draw_index + 1)]
                weights[rank] += draw_weight
                is_occupied[np.uint32(rank // np.uint32(_RANKS_PER_FLAG))] = True
    if tree_count == 0:
        weights[:], is_occupied[:] = 1 / len(weights), True
    return max(tree_count, 1)
