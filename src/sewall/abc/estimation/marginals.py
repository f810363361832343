"""Marginal posteriors represented by quantiles, and measures of their accuracy."""

import functools
import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sewall.abc.estimation.prior_comparison import MAX_INFORMED_PRIOR_MASS, compute_prior_masses, find_reached_bounds
from sewall.abc.estimation.targets import EmpiricalPrior
from sewall.core import Flags, Floats, stored_as

REPORTED_LEVELS = {"q05": 0.05, "q95": 0.95, "q025": 0.025, "q975": 0.975, "q25": 0.25, "q75": 0.75}
POINT_COUNT = 200
QUANTILE_LEVELS = np.sort([*((np.arange(POINT_COUNT) + 0.5) / POINT_COUNT), *REPORTED_LEVELS.values(), 0.5])

_MIN_INFORMED_GAIN = 0.02
_IS_POINT = ~np.isin(QUANTILE_LEVELS, [*REPORTED_LEVELS.values(), 0.5])
_MAX_TAIL_PROBABILITY = 0.12
_GRID_SIZE = 128
_SCORED_POINTS = slice(5, None, 10)  # subset on which the quantile loss is evaluated


@dataclass(frozen=True, eq=False)
class QuantilePosteriors:
    """The posteriors of one target for several data sets, as quantiles at ``QUANTILE_LEVELS``."""

    quantiles: Floats  # (data set, level)
    mean: Floats
    sd: Floats

    @classmethod
    def from_quantiles(cls, quantiles: Floats) -> Self:
        points = quantiles[:, _IS_POINT]
        return cls(quantiles, points.mean(axis=1), points.std(axis=1))

    def __getitem__(self, rows: slice) -> QuantilePosteriors:
        return QuantilePosteriors(self.quantiles[rows], self.mean[rows], self.sd[rows])

    def clip_to_prior(self, prior: EmpiricalPrior) -> QuantilePosteriors:
        """Clip to the prior's range, which rounding errors may exceed, and round the quantiles of an integer target."""
        quantiles = np.clip(
            np.rint(self.quantiles) if prior.is_integer else self.quantiles, prior.minimum, prior.maximum
        )
        return QuantilePosteriors(quantiles, np.clip(self.mean, prior.minimum, prior.maximum), self.sd)

    def calibrate_intervals(self, test_posteriors: QuantilePosteriors, true_values: Floats) -> QuantilePosteriors:
        """Narrow the 90 % intervals until ``test_posteriors`` no longer significantly overcover ``true_values``.

        This matters for integer targets with few values, where each endpoint adds much to the coverage.
        """
        level_indices = np.arange(
            np.searchsorted(QUANTILE_LEVELS, 0.05), np.searchsorted(QUANTILE_LEVELS, _MAX_TAIL_PROBABILITY)
        )
        lower_bounds = test_posteriors.quantiles[:, level_indices]
        upper_bounds = test_posteriors.quantiles[:, -1 - level_indices]
        coverage = np.mean((lower_bounds <= true_values[:, None]) & (true_values[:, None] <= upper_bounds), axis=0)
        is_overcovering = coverage > 0.9 + 3 * math.sqrt(0.9 * 0.1 / len(true_values))
        level_index = level_indices[min(int(is_overcovering.sum()), max(int((coverage >= 0.9).sum()) - 1, 0))]
        quantiles = self.quantiles.copy()
        quantiles[:, [level_indices[0], -1 - level_indices[0]]] = quantiles[:, [level_index, -1 - level_index]]
        return QuantilePosteriors(quantiles, self.mean, self.sd)

    @property
    def points(self) -> Floats:
        """Sorted, equally weighted points of shape (data set, ``POINT_COUNT``)."""
        return self.quantiles[:, _IS_POINT]

    def get_quantile(self, level: float) -> Floats:
        """Return each data set's quantile at the first of ``QUANTILE_LEVELS`` that is at least ``level``."""
        return self.quantiles[:, int(np.searchsorted(QUANTILE_LEVELS, level))]


@dataclass(frozen=True, kw_only=True)
class EstimationAccuracy:
    """Out-of-sample accuracy on simulated data sets.

    Attributes
    ----------
    test_count
        Number of test data sets.
    rmse
        Root mean squared error of the posterior mean.
    prior_sd
        Standard deviation of the prior, which is the ``rmse`` without data.
    nmae
        Mean absolute error relative to the true value; None if the prior's range includes 0.
    coverage, width
        Coverage and mean width of the 90 % interval.
    gain
        Relative reduction of the quantile loss: 0 for the prior, 1 for an exact estimate.
    informed
        Whether ``gain`` exceeds both 2 % and two standard errors. This describes the simulated data sets on average;
        ``Marginal.is_informed`` describes the observed ones.
    """

    test_count: int = field(metadata=stored_as("tested"))
    rmse: float = field(metadata=stored_as("rmse"))
    prior_sd: float = field(metadata=stored_as("prior_sd"))
    nmae: float | None = field(metadata=stored_as("nmae"))
    coverage: float = field(metadata=stored_as("coverage"))
    width: float = field(metadata=stored_as("width"))
    gain: float = field(metadata=stored_as("gain"))
    informed: bool = field(metadata=stored_as("informed"))

    @classmethod
    def from_posteriors(cls, posteriors: QuantilePosteriors, true_values: Floats, prior: EmpiricalPrior) -> Self:
        errors = posteriors.mean - true_values
        lower = posteriors.get_quantile(0.05)
        upper = posteriors.get_quantile(0.95)
        true_ranks, levels = prior.compute_cdf(true_values), QUANTILE_LEVELS[_IS_POINT][_SCORED_POINTS]
        prior_loss = _compute_quantile_loss(
            prior.compute_cdf(prior.sorted_values[(levels * len(prior.sorted_values)).astype(int)]), true_ranks
        )
        posterior_loss = _compute_quantile_loss(prior.compute_cdf(posteriors.points[:, _SCORED_POINTS]), true_ranks)
        gains = (prior_loss - posterior_loss) / (prior_loss.mean() or 1)
        return cls(
            test_count=len(true_values),
            rmse=math.sqrt(np.mean(errors**2)),
            prior_sd=float(prior.sorted_values.std()),
            nmae=float(np.mean(np.abs(errors / true_values))) if prior.minimum > 0 or prior.maximum < 0 else None,
            coverage=float(np.mean((lower <= true_values) & (true_values <= upper))),
            width=float(np.mean(upper - lower)),
            gain=max(float(gains.mean()), 0.0),
            informed=bool(gains.mean() > max(_MIN_INFORMED_GAIN, 2 * gains.std() / math.sqrt(len(gains)))),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Marginal:
    """The prior of one target, and its posteriors for the observed data sets.

    Attributes
    ----------
    is_identified
        False if the model implies that no data can determine the target, so that only other priors narrow it.
    has_prior_bounds
        Whether the minimum and the maximum of ``prior`` are the user's choice, as opposed to limits set by the data.
    """

    prior: EmpiricalPrior
    posteriors: QuantilePosteriors
    is_identified: bool = True
    has_prior_bounds: tuple[bool, bool] = (True, True)

    @staticmethod
    def from_draws(prior_draws: Floats, posterior_draws: Floats, *, is_identified: bool = True) -> Marginal:
        """Summarise equally weighted draws, each of shape (draw,), for a single data set."""
        quantiles = np.quantile(posterior_draws, QUANTILE_LEVELS, method="inverted_cdf")
        posteriors = QuantilePosteriors(quantiles[None], posterior_draws.mean()[None], posterior_draws.std()[None])
        return Marginal(
            prior=EmpiricalPrior.from_values(prior_draws), posteriors=posteriors, is_identified=is_identified
        )

    @functools.cached_property
    def is_informed(self) -> Flags:
        """Whether each data set narrows the prior, of shape (data set,)."""
        prior_masses = compute_prior_masses(self.posteriors.points, self.prior)
        return (prior_masses <= MAX_INFORMED_PRIOR_MASS) & self._is_estimable

    @property
    def _is_estimable(self) -> bool:
        return self.is_identified

    @functools.cached_property
    def is_open(self) -> Flags:
        """Whether the prior's bounds set the lower and upper end of an informed interval, of shape (2, data set)."""
        lower, upper = self.posteriors.get_quantile(0.05), self.posteriors.get_quantile(0.95)
        is_reached = find_reached_bounds(lower, upper, self.prior)
        return np.asarray(is_reached & self.is_informed & np.array(self.has_prior_bounds)[:, None])

    @property
    def reached_bounds(self) -> list[str | None]:
        """``is_open`` for each data set as ``lower``, ``upper``, ``both`` or None."""
        return [(None, "lower", "upper", "both")[lower + 2 * upper] for lower, upper in self.is_open.T.tolist()]


@dataclass(frozen=True, kw_only=True, eq=False)
class MarginalEstimate(Marginal):
    """A marginal estimated from a reference table, with its accuracy on simulated data sets."""

    accuracy: EstimationAccuracy
    local_errors: dict[str, Floats] = field(default_factory=dict)  # (data set,), by column name
    importance: Floats | None = None  # (varying statistic,)

    @property
    def _is_estimable(self) -> bool:
        """Without a gain on simulated data sets, a narrow posterior is the estimator's noise."""
        return self.is_identified and self.accuracy.informed


def _compute_quantile_loss(quantiles: Floats, true_values: Floats) -> Floats:
    """Return each data set's continuous ranked probability score, up to a constant factor.

    On the prior's ranks, the score is invariant under monotonic transforms of the target.
    """
    errors = true_values[:, None] - quantiles
    return np.asarray(np.mean(errors * (QUANTILE_LEVELS[_IS_POINT][_SCORED_POINTS] - (errors < 0)), axis=1))


def estimate_densities(points: Floats) -> tuple[Floats, Floats]:
    """Return grids and kernel density estimates of shape (data set, cell), from sorted ``points`` (data set, point).

    Smoothing by a discrete cosine transform reflects at the ends, which preserves a mode on a bound.
    """
    from scipy import fft  # slow to import

    minimum, point_count = points[:, :1], points.shape[1]
    value_range = np.where(points[:, -1:] > minimum, points[:, -1:] - minimum, np.inf)
    unit_points = (points - minimum) / value_range
    grid_indices = (
        np.minimum((unit_points * _GRID_SIZE).astype(np.intp), _GRID_SIZE - 1)
        + _GRID_SIZE * np.arange(len(points))[:, None]
    )
    counts = np.bincount(grid_indices.ravel(), minlength=len(points) * _GRID_SIZE).reshape(-1, _GRID_SIZE)
    interquartile_range = unit_points[:, 3 * point_count // 4] - unit_points[:, point_count // 4]
    bandwidth = 0.3 * np.minimum(
        unit_points.std(axis=1), np.where(interquartile_range > 0, interquartile_range / 1.34, np.inf)
    )
    kernel_spectrum = np.exp(-np.minimum((np.pi * np.arange(_GRID_SIZE) * bandwidth[:, None]) ** 2 / 2, 100))
    smoothed_counts = np.maximum(fft.idct(fft.dct(counts) * kernel_spectrum), 0)
    grids = minimum + (points[:, -1:] - minimum) * (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE
    return grids, smoothed_counts * _GRID_SIZE / (point_count * value_range)


def estimate_modes(points: Floats, prior: EmpiricalPrior) -> Floats:
    """Return the mode of each row of ``points`` (data set, point).

    Integer values are jittered over their rounding interval; otherwise reflection would double the density on a bound.
    """
    if prior.is_integer:
        points = np.sort(points + (np.arange(points.shape[1]) * 0.618 + 0.1) % 1 - 0.5)
    grid, densities = estimate_densities(points)
    modes = grid[np.arange(len(grid)), densities.argmax(axis=1)]
    return np.asarray(np.rint(modes) if prior.is_integer else modes)
