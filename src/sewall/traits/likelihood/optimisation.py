"""Likelihood maximisation: a grid search that includes the bounds, then local searches from the best grid peaks."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from sewall.core import Floats, limit_blas_threads
from sewall.traits.likelihood.gls import TreeLikelihood
from sewall.traits.models.gaussian import ERROR_VARIANCE
from sewall.traits.models.processes import ParameterAxis, ParameterValues

_GRID_STEPS = 0.3, 0.8, 1.5  # In coordinates, for grids of one, two, and more dimensions.
_MIN_GRID_POINTS = 6  # Per axis.
_ERROR_GRID = (0.0, 0.03, 0.5, 8.0, 500.0)  # Relative to the variance of a typical branch.
_MAX_LOCAL_SEARCHES = 3
_MAX_PEAK_DEFICIT = 25.0  # Log-likelihood below the best grid point beyond which a peak is skipped.
_MAX_VARIANCE_RATIO = 1e9  # Ratio of a variance to its typical value.
_TIE_TOLERANCE = 1e-7  # In log-likelihood; among ties, a bound is preferred.
_FINITE_DIFFERENCE_STEP = 1e-6


class ParameterPoint(NamedTuple):
    """Parameter values by name, with their log-likelihood."""

    log_likelihood: float
    values: dict[str, float]


class Objective:
    """A log-likelihood as a function of dimensionless coordinates, one for each free rate or shape parameter.

    Attributes
    ----------
    likelihood
        The likelihood to maximise.
    fixed
        Values of the fixed parameters.
    has_profiled_scale
        Whether the common scale of all variances is solved in closed form, so that the first needs no axis. This is so
        unless some variance is known.
    shape_axes
        Axes of the free shape parameters.
    axes
        ``shape_axes``, followed by the axes of the free variances.
    """

    def __init__(self, likelihood: TreeLikelihood, fixed: ParameterValues) -> None:
        self.likelihood, self.fixed = likelihood, fixed
        process, observed = likelihood.process, likelihood.observed
        free_variances = [name for name in likelihood.variance_names if name not in fixed]
        has_fixed_variance = any(fixed.get(name) for name in likelihood.variance_names)
        has_known_variance = observed.data.variances is not None or has_fixed_variance
        self.has_profiled_scale = not has_known_variance and any(name != ERROR_VARIANCE for name in free_variances)
        self._reference_variance = free_variances.pop(0) if self.has_profiled_scale else None
        self._variance_unit = observed.variance * min(1, process.mean_length / process.tree.height)
        self.shape_axes = [shape for shape in process.shape_axes if shape.name not in fixed]
        self.axes = [*self.shape_axes, *map(self.build_variance_axis, free_variances)]

    def build_variance_axis(self, name: str) -> ParameterAxis:
        """Return the axis of the variance ``name``, in multiples of its typical value."""
        if name == ERROR_VARIANCE:
            min_error = 1e-12 if self.likelihood.observed.has_coincident_tips else 0.0
            return ParameterAxis(name, min_error, _MAX_VARIANCE_RATIO, -1e-3)
        return ParameterAxis(name, 1 / _MAX_VARIANCE_RATIO, _MAX_VARIANCE_RATIO, 0.0)

    def compute_typical_value(self, name: str, values: ParameterValues) -> float:
        """Compute the typical value of the variance ``name``, given the shape parameters in ``values``."""
        if name == ERROR_VARIANCE:
            return self._variance_unit
        return self._variance_unit * self.likelihood.process.compute_typical_rate(values)

    def to_values(self, coordinates: Sequence[float]) -> dict[str, float]:
        """Transform ``coordinates`` to parameter values, before the common scale is applied."""
        values = {axis.name: axis.to_value(coordinate) for axis, coordinate in zip(self.axes, coordinates, strict=True)}
        values.update(self.fixed)
        for axis in self.axes[len(self.shape_axes) :]:
            values[axis.name] *= self.compute_typical_value(axis.name, values)
        if self._reference_variance:
            values[self._reference_variance] = self.compute_typical_value(self._reference_variance, values)
        return values

    def to_coordinates(self, values: ParameterValues) -> list[float]:
        """Transform parameter values to coordinates: the inverse of ``to_values``."""
        reference = self._reference_variance
        scale = values[reference] / self.compute_typical_value(reference, values) if reference else 1.0
        units = [
            1 if axis in self.shape_axes else scale * self.compute_typical_value(axis.name, values)
            for axis in self.axes
        ]
        return [axis.to_coordinate(values[axis.name] / unit) for axis, unit in zip(self.axes, units, strict=True)]

    def evaluate(self, coordinates: Sequence[float]) -> ParameterPoint:
        """Evaluate the likelihood at ``coordinates``, at the optimal common scale if that is profiled."""
        values = self.to_values(coordinates)
        log_likelihood, scale, _ = self.likelihood(values, rescale=self.has_profiled_scale)
        return ParameterPoint(log_likelihood, self._scale_variances(values, scale))

    def _scale_variances(self, values: dict[str, float], scale: float) -> dict[str, float]:
        """Return ``values`` with the free variances multiplied by ``scale``."""
        return values | {
            name: values[name] * scale for name in self.likelihood.variance_names if name not in self.fixed
        }

    def maximise_globally(self) -> tuple[ParameterPoint, list[ParameterPoint]]:
        """Return the global maximum and all grid points."""
        ticks = [self._build_grid_ticks(axis) for axis in self.axes]
        grid_coordinates = list(itertools.product(*ticks))
        grid = [self._evaluate_rescaled(coordinates) for coordinates in grid_coordinates]
        if not self.axes:
            return grid[0], grid
        log_likelihoods = np.array([point.log_likelihood for point in grid])
        peak_indices = _find_grid_peaks(log_likelihoods.reshape([len(axis_ticks) for axis_ticks in ticks]))
        if len(self.likelihood.process.rate_names) > 1:  # All rates are equal on the grid, so its peaks are unreliable.
            maxima = [self.maximise_locally(point.values) for point in grid]
        elif len(self.axes) == 1 and len(grid) > 1:
            maxima = [self._refine_peak(ticks[0], grid, peak_index) for peak_index in peak_indices]
        else:
            maxima = [self.maximise_locally(grid[peak_index].values) for peak_index in peak_indices]
        return self._snap_to_bounds(max(maxima, key=lambda maximum: maximum.log_likelihood)), grid

    def _build_grid_ticks(self, axis: ParameterAxis) -> list[float]:
        """Return the grid coordinates along ``axis``."""
        if axis in self.shape_axes:
            # All variances count as one dimension.
            dimension_count = min(len(self.axes), len(self.shape_axes) + 1, len(_GRID_STEPS))
            step = _GRID_STEPS[dimension_count - 1]
            tick_count = max(_MIN_GRID_POINTS, 1 + round(axis.span / step))
            return [axis.span * tick_index / (tick_count - 1) for tick_index in range(tick_count)]
        if axis.name == ERROR_VARIANCE:
            ticks = [axis.to_coordinate(error) for error in _ERROR_GRID]
            return [*ticks, axis.span] if len(self.axes) == 1 else ticks
        return [axis.to_coordinate(1.0)]

    def list_error_restarts(self, coordinates: list[float]) -> list[list[float]]:
        """Return copies of ``coordinates`` with other error variances, if theirs is extreme.

        Near 0 and far above the other variances, the likelihood can be too flat for a local search.
        """
        if not self.axes or self.axes[-1].name != ERROR_VARIANCE or 0.5 < coordinates[-1] < self.axes[-1].span / 2:
            return []
        return [[*coordinates[:-1], tick] for tick in self._build_grid_ticks(self.axes[-1])]

    def _evaluate_rescaled(self, coordinates: Sequence[float]) -> ParameterPoint:
        """Evaluate near the optimal common scale.

        With known variances it has no closed form, and is found by fixed-point iteration.
        """
        if self.has_profiled_scale or len(self.axes) == len(self.shape_axes) or len(self.axes) == 1:
            return self.evaluate(coordinates)
        values = self.to_values(coordinates)
        for _ in range(3):
            values = self._scale_variances(values, self.likelihood(values, rescale=True).scale)
        return self.evaluate(self.to_coordinates(values))

    def _refine_peak(self, ticks: list[float], grid: list[ParameterPoint], peak_index: int) -> ParameterPoint:
        """Maximise along the only axis by Brent's method, between the neighbours of ``ticks[peak_index]``."""
        evaluated = [grid[peak_index]]

        def compute_loss(coordinate: float) -> float:
            evaluated.append(self.evaluate([float(coordinate)]))
            return -max(evaluated[-1].log_likelihood, -1e100)

        low, high = ticks[max(peak_index - 1, 0)], ticks[min(peak_index + 1, len(ticks) - 1)]
        is_at_bound, inward_step = ticks[peak_index] in (low, high), 1e-5 if peak_index == 0 else -1e-5
        if not is_at_bound or -compute_loss(ticks[peak_index] + inward_step) > grid[peak_index].log_likelihood:
            minimize_scalar(compute_loss, bounds=(low, high), method="bounded", options={"xatol": 1e-5})
        return max(evaluated, key=lambda point: point.log_likelihood)

    def maximise_locally(self, start: ParameterValues, *, tolerance: float = 1e-9) -> ParameterPoint:
        """Maximise from ``start`` by L-BFGS-B, until an iteration gains less than ``tolerance`` in log-likelihood."""
        coordinates, spans = self.to_coordinates(start), [axis.span for axis in self.axes]
        initial = best = self.evaluate(coordinates)
        # The first step has the length of the gradient, so coordinates are scaled to the width of a typical peak.
        scale = math.sqrt(len(self.likelihood.observed.known_variances)) / 4
        baseline = initial.log_likelihood if math.isfinite(initial.log_likelihood) else 0.0

        def compute_loss(coordinates: list[float]) -> float:
            nonlocal best
            point = self.evaluate(coordinates)
            best = point if point.log_likelihood > best.log_likelihood else best
            return min(baseline - point.log_likelihood, 1e12)

        def compute_loss_and_gradient(scaled_coordinates: Floats) -> tuple[float, Floats]:
            coordinates = (scaled_coordinates / scale).tolist()
            loss, gradient = compute_loss(coordinates), np.empty(len(coordinates))
            for axis_index, span in enumerate(spans):
                has_forward_step = coordinates[axis_index] + _FINITE_DIFFERENCE_STEP < span
                step = _FINITE_DIFFERENCE_STEP if has_forward_step else -_FINITE_DIFFERENCE_STEP
                shifted = coordinates.copy()
                shifted[axis_index] += step
                gradient[axis_index] = (compute_loss(shifted) - loss) / step
            return loss, gradient / scale

        if self.axes:
            bounds = [(0, span * scale) for span in spans]
            options: Any = {"ftol": tolerance, "gtol": tolerance**0.5 / 10, "maxiter": 300, "maxls": 12}
            scaled_start = np.multiply(coordinates, scale)
            with limit_blas_threads():  # BLAS threads only add overhead here.
                minimize(compute_loss_and_gradient, scaled_start, jac=True, bounds=bounds, options=options)
        return best

    def _snap_to_bounds(self, maximum: ParameterPoint) -> ParameterPoint:
        """Move each coordinate to a bound at which the likelihood is no lower.

        A local search stops short of a bound if the likelihood approaches it asymptotically.
        """
        for axis_index, axis in enumerate(self.axes):
            for bound in (0.0, axis.span):
                coordinates = self.to_coordinates(maximum.values)
                candidate = self.evaluate([*coordinates[:axis_index], bound, *coordinates[axis_index + 1 :]])
                if candidate.log_likelihood >= maximum.log_likelihood - _TIE_TOLERANCE:
                    maximum = candidate
                    break
        return maximum


def _find_grid_peaks(log_likelihoods: Floats) -> list[int]:
    """Return the flat indices of the highest local maxima of the grid ``log_likelihoods``. A plateau counts once."""
    is_peak = log_likelihoods >= log_likelihoods.max() - _MAX_PEAK_DEFICIT
    for axis in range(log_likelihoods.ndim):
        axis_values, axis_is_peak = log_likelihoods.swapaxes(0, axis), is_peak.swapaxes(0, axis)
        axis_is_peak[1:] &= axis_values[1:] > axis_values[:-1] + _TIE_TOLERANCE
        axis_is_peak[:-1] &= axis_values[:-1] + _TIE_TOLERANCE >= axis_values[1:]
    peak_indices = sorted(np.flatnonzero(is_peak).tolist(), key=lambda cell: -log_likelihoods.flat[cell])
    return peak_indices[:_MAX_LOCAL_SEARCHES] or [int(log_likelihoods.argmax())]
