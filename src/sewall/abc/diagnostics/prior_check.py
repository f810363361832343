"""The prior predictive check: whether the priors can produce the observed statistics.

There are two discrepancy measures: the largest normal score of any single statistic, and the distance to the nearest
simulations. Held-out simulations give the null distribution of both.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from sewall.abc.training_data import TrainingData
from sewall.core import Flags, Floats, Workers, split_into_batches

PRIOR_CHECK_ALPHA = 0.01  # false rejection rate for data simulated from the priors
MAX_DETAILED_DATASETS = 100  # observed data sets that get per-statistic rows and joint samples

_MAX_NULL_COUNT, _MAX_REFERENCE_ROWS, _NEIGHBOUR_COUNT = 2000, 10_000, 5
_MAX_NULL_RATIO = 1.5  # of the largest null discrepancy; rejects even if there are too few for a small p-value
_OUTLIER_Z_SCORE = 3.3  # one-sided tail probability of 1/2,000
_MAX_REPORTED_OUTLIERS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class PriorPredictiveCheck:
    """The outcome of the prior predictive check for each observed data set."""

    fits: Flags  # (data set,): whether the data are consistent with the priors
    p_values: Floats
    outlying_statistics: list[list[str]]  # per data set; empty if it fits
    statistics: pl.DataFrame  # each observed value with the range of the simulated ones


def check_prior_predictive(training_data: TrainingData, labels: list[str], workers: Workers) -> PriorPredictiveCheck:
    """Test whether each observed data set of ``training_data``, named by ``labels``, is consistent with the priors."""
    training_count, scores = training_data.training_count, training_data.scores
    null_count = min(training_data.row_count - training_count, _MAX_NULL_COUNT)
    tested_rows = slice(training_data.row_count - null_count, None)  # held-out rows, then the observed data sets
    column_ranks = workers.map(
        lambda column: _rank_values(column[:training_count], column[tested_rows]), training_data.columns
    )
    fractions_below, z_scores, ranges = map(np.array, zip(*column_ranks, strict=True))
    reference_scores = scores[: min(training_count, _MAX_REFERENCE_ROWS)]
    distances, residuals = _compute_neighbour_distances(reference_scores, scores[tested_rows], workers)
    p_values, exceeds_null = np.ones(len(labels)), np.zeros(len(labels), dtype=bool)
    for discrepancies in (z_scores.max(axis=0), distances):
        null_discrepancies, observed_discrepancies = np.sort(discrepancies[:null_count]), discrepancies[null_count:]
        exceedance_counts = null_count - np.searchsorted(null_discrepancies, observed_discrepancies)
        p_values = np.minimum(p_values, 2 * (exceedance_counts + 1) / (null_count + 1))  # Bonferroni factor 2
        exceeds_null |= observed_discrepancies > _MAX_NULL_RATIO * null_discrepancies[-1]
    fits = (p_values > PRIOR_CHECK_ALPHA) & ~exceeds_null
    detailed_rows = slice(null_count, null_count + MAX_DETAILED_DATASETS)
    return PriorPredictiveCheck(
        fits=fits,
        p_values=p_values,
        outlying_statistics=[
            [] if row_fits else _find_outlying_statistics(training_data, z_scores[:, row], residuals[row])
            for row, row_fits in enumerate(fits, null_count)
        ],
        statistics=_tabulate_statistics(
            training_data.statistics,
            labels,
            training_data.columns[:, tested_rows][:, detailed_rows],
            fractions_below[:, detailed_rows],
            ranges,
        ),
    )


def select_outlier_rows(statistics: pl.DataFrame, outlying: Iterable[tuple[str, list[str]]]) -> pl.DataFrame:
    """Select rows of ``PriorPredictiveCheck.statistics`` by pairs of a data set's label and its outlying statistics."""
    outlier_keys = [(label, name) for label, names in outlying for name in names]
    keys = pl.DataFrame(outlier_keys, ["observed", "statistic"], orient="row")
    return keys.join(statistics, on=keys.columns, maintain_order="left")


def _rank_values(simulated: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Locate ``values`` in the ``simulated`` distribution of one statistic.

    Returns the fraction of simulations below each value (ties count half), the absolute normal scores, and the minimum,
    median and maximum of the simulations.
    """
    sorted_values, row_count = np.sort(simulated), len(simulated)
    below_counts, at_most_counts = (np.searchsorted(sorted_values, values, side) for side in ("left", "right"))
    fractions_below = (below_counts + at_most_counts) / (2 * row_count)
    z_scores = np.abs(special.ndtri(np.clip(fractions_below, 0.5 / row_count, 1 - 0.5 / row_count)))
    minimum, median, maximum = sorted_values[[0, row_count // 2, -1]].astype(np.float64)
    # Outside the simulated range, extrapolate the score linearly from the median through the extreme value.
    excesses = np.maximum(minimum - values, 0), np.maximum(values - maximum, 0)
    for excess, half_range in zip(excesses, (median - minimum, maximum - median), strict=True):
        z_scores *= 1 + excess / (half_range or (maximum - minimum) or 1e-30)
    return fractions_below, z_scores, np.array([minimum, median, maximum])


def _compute_neighbour_distances(simulated: Floats, scores: Floats, workers: Workers) -> tuple[Floats, Floats]:
    """Return each row's mean distance to its nearest simulations, and its residuals from their mean.

    ``simulated``, ``scores`` and the residuals have shape (row, statistic).
    """
    half_squared_norms = np.einsum("rs,rs->r", simulated, simulated) / 2
    neighbour_count = min(_NEIGHBOUR_COUNT, len(simulated))

    def measure_rows(row_slice: slice) -> tuple[Floats, Floats]:
        similarities = scores[row_slice] @ simulated.T - half_squared_norms
        differences = []
        for _ in range(neighbour_count):
            neighbour_indices = similarities.argmax(axis=1)
            similarities[np.arange(len(neighbour_indices)), neighbour_indices] = -np.inf
            differences.append(scores[row_slice] - simulated[neighbour_indices])
        return np.linalg.norm(differences, axis=2).mean(axis=0), np.mean(differences, axis=0)

    distances, residuals = zip(*workers.map(measure_rows, split_into_batches(len(scores), 100)), strict=True)
    return np.concatenate(distances), np.concatenate(residuals)


def _find_outlying_statistics(training_data: TrainingData, z_scores: Floats, residuals: Floats) -> list[str]:
    """Return the statistics with extreme marginal scores or, if there are none, those with the largest residuals."""
    threshold = min(_OUTLIER_Z_SCORE, -special.ndtri(0.5 / training_data.training_count))
    if outlier_indices := [index for index in np.argsort(-z_scores) if z_scores[index] >= threshold]:
        return [training_data.statistics[index] for index in outlier_indices]
    largest_indices = np.argsort(-np.abs(residuals))[:_MAX_REPORTED_OUTLIERS]
    return [training_data.varying_statistics[index] for index in largest_indices]


def _tabulate_statistics(
    statistics: list[str], labels: list[str], values: Floats, fractions_below: Floats, ranges: Floats
) -> pl.DataFrame:
    """Return a row per data set and statistic; ``values`` and ``fractions_below`` have shape (statistic, data set)."""
    dataset_count = values.shape[1]
    minimum, median, maximum = np.tile(ranges.T, dataset_count).astype(np.float32)
    return pl.DataFrame(
        {
            "observed": np.repeat(labels[:dataset_count], len(statistics)),
            "statistic": statistics * dataset_count,
            "value": values.T.ravel(),
            "simulated_min": minimum,
            "simulated_median": median,
            "simulated_max": maximum,
            "share_below": fractions_below.T.ravel(),
        }
    )
