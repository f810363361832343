"""Learning curves: the prior error against the number of rows and of trees."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.abc.choice.classifiers import AbcRfClassifier, ChoiceReplicate, ForestClassifier
from sewall.abc.limits import MIN_ROWS_PER_SCENARIO
from sewall.abc.training_data import TrainingData
from sewall.core import Floats

MIN_ERROR_REDUCTION = 0.01  # smallest decrease in prior error that justifies doubling the rows or trees

_MAX_CURVE_TREE_COUNT = 100
_MIN_ROWS_PER_STATISTIC = 50  # below this, ABC-RF's discriminant axes bias its error down by a percentage point or more


@dataclass(frozen=True, kw_only=True, eq=False)
class LearningCurves:
    """The out-of-bag prior error by table size and by forest size."""

    error_by_rows: pl.DataFrame  # rows, trees, prior_error, standard_error
    error_by_trees: pl.DataFrame  # trees, prior_error
    gain_from_rows: float | None  # decrease in prior error per doubling; None if the table is too small
    gain_from_trees: float
    has_enough_rows: bool

    @property
    def has_enough_trees(self) -> bool:
        return self.gain_from_trees < MIN_ERROR_REDUCTION


def estimate_subsample_errors(
    classifier: ForestClassifier, training_data: TrainingData, tree_count: int, rng: np.random.Generator
) -> Floats:
    """Return the prior errors with a quarter and with half of the rows.

    The comparison needs only equal forests, so at most ``_MAX_CURVE_TREE_COUNT`` trees are grown.
    """
    tree_count = min(tree_count, _MAX_CURVE_TREE_COUNT)
    row_counts = [classifier.training_count // divisor for divisor in _list_subsample_divisors(training_data)]
    return classifier.estimate_errors(row_counts, tree_count, rng)


def _list_subsample_divisors(training_data: TrainingData) -> list[int]:
    """Return the divisors of the table size that leave enough rows per class."""
    min_row_count = MIN_ROWS_PER_SCENARIO * len(training_data.classes)
    return [divisor for divisor in (4, 2) if training_data.row_count // divisor >= min_row_count]


def compute_learning_curves(
    classifier: ForestClassifier,
    training_data: TrainingData,
    replicates: list[ChoiceReplicate],
    subsample_errors: Floats,
) -> LearningCurves:
    """Combine the errors of ``replicates`` with the ``subsample_errors`` from ``estimate_subsample_errors``."""
    tree_errors = {
        tree_count: float(np.mean([replicate.error_by_tree_count[tree_count] for replicate in replicates]))
        for tree_count in replicates[0].error_by_tree_count
    }
    max_tree_count = max(tree_errors)
    half_tree_count = max(count for count in tree_errors if count <= max_tree_count / 2)
    curve_tree_count = min(max_tree_count, _MAX_CURVE_TREE_COUNT)
    row_counts = [training_data.row_count // divisor for divisor in (*_list_subsample_divisors(training_data), 1)]
    errors = [*subsample_errors.tolist(), tree_errors[curve_tree_count]]
    standard_errors = [math.sqrt(error * (1 - error) / count) for count, error in zip(row_counts, errors, strict=True)]
    gain, has_enough_rows = None, False
    if len(row_counts) == 3:
        gain = (errors[0] - errors[-1]) / 2
        has_enough_rows = max(gain, 0) + math.hypot(standard_errors[0], standard_errors[-1]) / 2 < MIN_ERROR_REDUCTION
    if isinstance(classifier, AbcRfClassifier):
        has_enough_rows &= training_data.row_count >= _MIN_ROWS_PER_STATISTIC * len(training_data.varying_statistics)
    return LearningCurves(
        error_by_rows=pl.DataFrame(
            {"rows": row_counts, "trees": curve_tree_count, "prior_error": errors, "standard_error": standard_errors}
        ),
        error_by_trees=pl.DataFrame({"trees": list(tree_errors), "prior_error": list(tree_errors.values())}),
        gain_from_rows=gain,
        gain_from_trees=tree_errors[half_tree_count] - tree_errors[max_tree_count],
        has_enough_rows=has_enough_rows,
    )
