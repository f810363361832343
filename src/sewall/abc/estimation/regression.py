"""Parameter estimation by rejection, with optional regression adjustment, from a streamed reference table."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.abc.diagnostics.prior_check import MAX_DETAILED_DATASETS
from sewall.abc.estimation.adjustment import ParameterTransform, adjust_by_regression
from sewall.abc.estimation.config import DEFAULT_KEY
from sewall.abc.estimation.joint import JOINT_DRAW_COUNT, apply_constraints, rake_weights, resample_systematically
from sewall.abc.estimation.marginals import QUANTILE_LEVELS, EstimationAccuracy, MarginalEstimate, QuantilePosteriors
from sewall.abc.estimation.problem import EstimationProblem, PosteriorEstimates
from sewall.abc.neighbours import Neighbours, compute_accepted_count, find_nearest, fit_robust_scaler
from sewall.abc.table.blocks import TableBlock, take_rows
from sewall.core import (
    Floats,
    InputError,
    Ints,
    RunContext,
    Workers,
    create_generator,
    format_count,
    split_into_batches,
    track_progress,
    validate_choice,
)

MAX_REGRESSOR_COUNT = 1000

_DEFAULT_TOLERANCE = 0.01
_MIN_DEFAULT_ACCEPTED = 100
_MAX_DEFAULT_ACCEPTED = 10_000
_ROWS_PER_REGRESSOR = 50
_MIN_TEST_ROWS, _MAX_TEST_ROWS = 50, 1000
_MAX_STATISTIC_MAGNITUDE = 1e38  # the float32 range of a table; distances from it do not overflow
_TEST_OPERATION_BUDGET = 3e10  # multiplications; a few seconds of CPU time
_MAX_BATCH_BYTES = 550_000_000  # for the accepted rows of one batch of data sets


@dataclass(frozen=True, eq=False)
class _AcceptedRows:
    """The table rows accepted for one data set."""

    row_indices: Ints
    distances: Floats
    weights: Floats
    unadjusted_values: dict[str, Floats]
    values: dict[str, Floats]  # after any regression adjustment


def estimate_by_rejection(problem: EstimationProblem, run: RunContext) -> PosteriorEstimates:
    """Estimate the posteriors of the observed data sets, and their accuracy on table rows by leave-one-out."""
    estimator, labels = _RejectionEstimator(problem, run.workers), problem.source.labels
    subsample, test_count = problem.subsample, estimator.compute_test_count()
    test_indices = create_generator(run.seed, "tested").choice(len(subsample.row_indices), test_count, replace=False)
    observed = np.clip(problem.source.observed, -_MAX_STATISTIC_MAGNITUDE, _MAX_STATISTIC_MAGNITUDE)
    observations = np.hstack([observed, subsample.block.statistics[:, test_indices]])
    summaries, accepted_tables, joint_samples = [], [], []
    results = estimator.iter_posteriors(
        observations, np.r_[np.full(len(labels), -1), subsample.row_indices[test_indices]]
    )
    for index, (accepted_rows, summary) in enumerate(
        track_progress(results, observations.shape[1], "Finding the nearest rows")
    ):
        summaries.append(summary)
        if index < min(len(labels), MAX_DETAILED_DATASETS):
            accepted_tables.append(_tabulate_accepted(labels[index], accepted_rows))
            points = QuantilePosteriors.from_quantiles(summary[:, 2:]).points
            joint_samples.append(
                _sample_joint_posterior(problem, accepted_rows, points, create_generator(run.seed, "joint", index))
            )
    marginals = {}
    for name, summary in zip(problem.varying_names, np.stack(summaries, axis=1), strict=True):
        prior = problem.support.priors[name]
        posteriors = QuantilePosteriors(summary[:, 2:], summary[:, 0], summary[:, 1]).clip_to_prior(prior)
        accuracy = EstimationAccuracy.from_posteriors(
            posteriors[len(labels) :], problem.values[name][test_indices], prior
        )
        marginals[name] = MarginalEstimate(prior=prior, posteriors=posteriors[: len(labels)], accuracy=accuracy)
    return PosteriorEstimates(
        marginals=marginals,
        joint_samples=joint_samples,
        row_count=estimator.row_count,
        accepted=pl.concat(accepted_tables),
        accepted_count=estimator.accepted_count,
    )


class _RejectionEstimator:
    """Accepts the nearest rows of each data set, and summarises their parameter values."""

    def __init__(self, problem: EstimationProblem, workers: Workers) -> None:
        self._problem, self._workers, config, subsample = problem, workers, problem.config, problem.subsample
        self._scaler = fit_robust_scaler(subsample.block.statistics, workers)
        self._uses_regression = config.method == "regression"
        self._regressor_count = int(np.isfinite(self._scaler.scale).sum()) * self._uses_regression
        self.row_count = len(subsample.row_indices) if subsample.is_complete else problem.source.count_selected_rows()
        self.accepted_count = self._resolve_accepted_count(config.tolerance)
        self._row_bytes = subsample.block.statistics[:, 0].nbytes + subsample.block.parameters[:, 0].nbytes
        for name in sorted({*config.transform, *config.bounds} - {DEFAULT_KEY}):
            validate_choice("parameter of this scenario named", name, problem.targets.names)
        self._transforms = [
            ParameterTransform.from_config(name, problem.support.priors[name], config) for name in problem.varying_names
        ]

    def _resolve_accepted_count(self, tolerance: float | None) -> int:
        if self._regressor_count > MAX_REGRESSOR_COUNT:
            raise InputError(
                f"There are {self._regressor_count:,} statistics, but regression can use {MAX_REGRESSOR_COUNT:,} "
                "at most. Select some with --statistics, or use the default method."
            )
        default_count = max(
            min(math.ceil(_DEFAULT_TOLERANCE * self.row_count), _MAX_DEFAULT_ACCEPTED),
            min(_MIN_DEFAULT_ACCEPTED, self.row_count // 4),
        )
        accepted_count = (
            max(default_count, _ROWS_PER_REGRESSOR * self._regressor_count)
            if tolerance is None
            else compute_accepted_count(tolerance, self.row_count)
        )
        accepted_count = min(accepted_count, self.row_count - 1)  # a test row is excluded from its own neighbours
        if accepted_count < (min_count := 2 * self._regressor_count + 2):
            raise InputError(
                f"Accepting {format_count(accepted_count, 'row')} of {self.row_count:,} is too few: "
                f"{self._problem.config.method} needs at least {min_count:,} here. Raise --nearest, simulate more, or "
                "use fewer --statistics."
            )
        return accepted_count

    def compute_test_count(self) -> int:
        """Return the number of table rows that can be tested within the time and memory budgets."""
        operation_count = (
            self.accepted_count * (self._regressor_count**2 + 2000 * len(self._problem.varying_names))
            + 20 * self._regressor_count**3
        )
        max_count = min(_TEST_OPERATION_BUDGET // operation_count, self._compute_batch_size() - 1, _MAX_TEST_ROWS)
        return min(int(max(max_count, _MIN_TEST_ROWS)), len(self._problem.subsample.row_indices))

    def _compute_batch_size(self) -> int:
        """Return the number of data sets whose accepted rows fit in ``_MAX_BATCH_BYTES``."""
        is_in_memory = self._problem.subsample.is_complete or self.row_count * self._row_bytes < _MAX_BATCH_BYTES / 2
        bytes_per_row = 50 if is_in_memory else self._row_bytes + 30
        return max(_MAX_BATCH_BYTES // (self.accepted_count * bytes_per_row + 50_000), 1)

    def iter_posteriors(self, observations: Floats, excluded_rows: Ints) -> Iterator[tuple[_AcceptedRows, Floats]]:
        """Yield the accepted rows and the posterior summary of each of ``observations`` (statistic, data set).

        A summary has a row per parameter: the mean, the standard deviation, and the quantiles at ``QUANTILE_LEVELS``.
        """
        subsample = self._problem.subsample
        for batch in split_into_batches(len(excluded_rows), self._compute_batch_size()):
            neighbours = find_nearest(
                self._iter_blocks(),
                observations[:, batch],
                self._scaler,
                self.accepted_count,
                self._workers,
                excluded_rows[batch],
            )
            row_indices = subsample.row_indices if subsample.is_complete else np.unique(neighbours.row_indices)
            candidates = subsample.block if subsample.is_complete else take_rows(self._iter_blocks(), row_indices)
            summarise_posterior = functools.partial(
                self._summarise_posterior,
                neighbours,
                self._scaler.transform(observations[:, batch]),
                row_indices,
                candidates,
            )
            yield from self._workers.map(summarise_posterior, range(len(neighbours.row_indices)))
            del candidates, summarise_posterior

    def _iter_blocks(self) -> Iterable[TableBlock]:
        subsample = self._problem.subsample
        return [subsample.block] if subsample.is_complete else self._problem.source.iter_blocks()

    def _summarise_posterior(
        self, neighbours: Neighbours, observations: Floats, row_indices: Ints, candidates: TableBlock, index: int
    ) -> tuple[_AcceptedRows, Floats]:
        """Summarise one of the scaled ``observations``. ``candidates`` are the table rows at ``row_indices``."""
        block, problem = candidates[np.searchsorted(row_indices, neighbours.row_indices[index])], self._problem
        unadjusted_values = problem.targets.evaluate(block.parameters)
        values = np.array([unadjusted_values[name] for name in problem.varying_names])
        if self._uses_regression:
            weights = neighbours.compute_weights(index)
            values = self._adjust_values(
                self._scaler.transform(block.statistics) - observations[index], weights, values
            )
            quantiles = _compute_weighted_quantiles(values, weights)
        else:
            weights, quantiles = np.ones(self.accepted_count), _compute_quantiles(values)
        mean = values @ weights / weights.sum()
        sd = np.sqrt((values - mean[:, None]) ** 2 @ weights / weights.sum())
        accepted = _AcceptedRows(
            row_indices=neighbours.row_indices[index],
            distances=neighbours.distances[index],
            weights=weights,
            unadjusted_values=unadjusted_values,
            values=dict(zip(problem.varying_names, values, strict=True)),
        )
        return accepted, np.column_stack([mean, sd, quantiles])

    def _adjust_values(self, offsets: Floats, weights: Floats, values: Floats) -> Floats:
        """Apply the regression adjustment to ``values`` (parameter, row), and clip them to the prior range."""
        problem = self._problem
        transformed = np.array([transform.apply(row) for transform, row in zip(self._transforms, values, strict=True)])
        transformed = adjust_by_regression(
            offsets, weights, transformed.T, variance_correction=problem.config.variance_correction
        ).T
        priors = [problem.support.priors[name] for name in problem.varying_names]
        return np.array(
            [
                np.clip(transform.invert(row), prior.minimum, prior.maximum)
                for transform, row, prior in zip(self._transforms, transformed, priors, strict=True)
            ]
        )


def _compute_weighted_quantiles(values: Floats, weights: Floats) -> Floats:
    """Return the quantiles of ``values`` (parameter, row) at ``QUANTILE_LEVELS``, of shape (parameter, level).

    They equal those of ``np.quantile(..., weights=weights, method="inverted_cdf")``, which takes over twice as long.
    """
    cumulative_weights = QUANTILE_LEVELS * weights.sum()
    return np.array(
        [
            row[order[np.searchsorted(weights[order].cumsum(), cumulative_weights)]]
            for row, order in zip(values, np.argsort(values, axis=1), strict=True)
        ]
    )


def _compute_quantiles(values: Floats) -> Floats:
    """Return linearly interpolated quantiles, as R does. For many levels, one sort is much faster than np.quantile."""
    ranks = np.arange(values.shape[1])
    return np.array([np.interp(QUANTILE_LEVELS * ranks[-1], ranks, row) for row in np.sort(values, axis=1)])


def _tabulate_accepted(label: str, accepted: _AcceptedRows) -> pl.DataFrame:
    metadata = {"abc_row": accepted.row_indices + 1, "abc_distance": accepted.distances, "abc_weight": accepted.weights}
    return pl.DataFrame({"observed": [label] * len(accepted.row_indices), **metadata, **accepted.values})


def _sample_joint_posterior(
    problem: EstimationProblem, accepted: _AcceptedRows, points: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    """Resample the accepted rows that lie in the prior's support; ``points`` (parameter, point) are the marginals."""
    values, weights = apply_constraints(accepted.values, accepted.weights, problem.targets, problem.support)
    if not weights.any():  # for example, if the data lie far outside the prior predictive distribution
        values, weights = accepted.unadjusted_values, accepted.weights
    if problem.config.method == "regression":
        weights = rake_weights(values, weights, dict(zip(problem.varying_names, points, strict=True)))
    return resample_systematically(values, weights, max(len(weights), JOINT_DRAW_COUNT), rng)
