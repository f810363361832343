"""Profile likelihoods: one parameter is fixed, and the others are optimised again."""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats
from sewall.traits.intervals import (
    RESTART_MARGIN,
    compute_deviance_threshold,
    compute_root_deviance_excess,
    find_confidence_limit,
)
from sewall.traits.likelihood.model_fit import ASYMPTOTIC_TIP_COUNT, ModelFit
from sewall.traits.likelihood.optimisation import Objective, ParameterPoint
from sewall.traits.models.migration import MigrationProcess, compute_delay
from sewall.traits.models.processes import ParameterAxis


class ProfileCurve(NamedTuple):
    """A profile likelihood on a grid of parameter ``values``, for plotting."""

    model_label: str
    parameter: str
    values: Floats
    relative_log_likelihoods: Floats  # Minus the maximum.
    threshold: float  # Relative log-likelihood at the confidence limits.


class ParameterProfile:
    """The profile log-likelihood of ``fit`` along ``axis``, as a callable of the coordinate."""

    def __init__(self, fit: ModelFit, axis: ParameterAxis, threshold: float | None = None) -> None:
        """Cache the fit's maximum and grid.

        ``threshold`` is the deviance increase at the confidence limits; by default, that of
        ``compute_profile_threshold``.
        """
        self.fit, self.axis = fit, axis
        self.mle_coordinate = axis.to_coordinate(fit.estimates[axis.name])
        self._point_cache = {self.mle_coordinate: fit.maximum}
        self._grid = [
            (axis.to_coordinate(point.values[axis.name]), point) for point in fit.grid if axis.name in point.values
        ]
        self._threshold = compute_profile_threshold(fit) if threshold is None else threshold
        self.limit_points: list[ParameterPoint] = []  # Filled by compute_interval.

    def __call__(self, coordinate: float) -> float:
        return self._maximise_at(coordinate).log_likelihood

    def _maximise_at(self, coordinate: float) -> ParameterPoint:
        """Return the cached local maximum over the other parameters at ``coordinate``."""
        if coordinate not in self._point_cache:
            objective = self._build_objective(coordinate)
            start = self._select_start(objective, coordinate)
            self._point_cache[coordinate] = objective.maximise_locally(start.values, tolerance=1e-4)
        return self._point_cache[coordinate]

    def _build_objective(self, coordinate: float) -> Objective:
        """Return the objective with the profiled parameter fixed at ``coordinate``."""
        return Objective(
            self.fit.likelihood, {**self.fit.objective.fixed, self.axis.name: self.axis.to_value(coordinate)}
        )

    def _select_start(self, objective: Objective, coordinate: float) -> ParameterPoint:
        """Return the nearest cached point.

        With several axes it may be on a lower local maximum, so the best of several starts is returned.
        """
        nearest = self._point_cache[min(self._point_cache, key=lambda cached: abs(cached - coordinate))]
        if len(self.fit.objective.axes) < 2 or not self._grid:
            return nearest
        _, grid_point = min(self._grid, key=lambda pair: (round(abs(pair[0] - coordinate), 6), -pair[1].log_likelihood))
        starts = [objective.to_coordinates(start.values) for start in (nearest, self.fit.maximum, grid_point)]
        starts += objective.list_error_restarts(starts[0])
        return max(map(objective.evaluate, starts), key=lambda point: point.log_likelihood)

    def compute_interval(self, step: float | None = None) -> tuple[float, float]:
        """Compute the confidence limits, as parameter values, with an initial ``step`` in coordinates.

        The interval contains every grid point within the threshold, and ends at a bound if the profile does not cross
        before it.
        """
        step = step or 3 / math.sqrt(self.fit.tip_count)
        min_log_likelihood = self.fit.log_likelihood - self._threshold / 2
        accepted_coordinates = [
            self.mle_coordinate,
            *(coordinate for coordinate, point in self._grid if point.log_likelihood > min_log_likelihood),
        ]
        limits = []
        for start, bound in ((min(accepted_coordinates), 0.0), (max(accepted_coordinates), self.axis.span)):
            limits.append(find_confidence_limit(self, start, bound, step))
            self.limit_points.append(self._maximise_at(limits[-1]))
        return self.axis.to_value(limits[0]), self.axis.to_value(limits[1])

    def compute_excess(self, coordinate: float) -> float:
        return compute_root_deviance_excess(2 * (self.fit.log_likelihood - self(coordinate)), self._threshold)

    def try_restart(self, coordinate: float) -> bool:
        fit = self.fit
        if (
            len(fit.objective.axes) < 2
            or fit.tip_count >= ASYMPTOTIC_TIP_COUNT
            or self.axis.name in fit.likelihood.coefficient_names
        ):
            return False
        best, _ = self._build_objective(coordinate).maximise_globally()
        if is_higher := 2 * (fit.log_likelihood - best.log_likelihood) < self._threshold - RESTART_MARGIN:
            self._point_cache = {self.mle_coordinate: fit.maximum, coordinate: best}
        return is_higher


def compute_profile_threshold(fit: ModelFit, degrees_of_freedom: float | None = None) -> float:
    """Compute the deviance increase at the 95 % limits, by default with the residual degrees of freedom."""
    residual_count = max(fit.tip_count - fit.parameter_count + 1, 1)
    integrated_count = len(fit.likelihood.coefficient_names) if fit.likelihood.observed.reml else 0
    fitted_count = fit.tip_count - residual_count - integrated_count
    degrees_of_freedom = degrees_of_freedom or residual_count
    return compute_deviance_threshold(degrees_of_freedom + fitted_count, degrees_of_freedom)


def compute_fitted_delay(fit: ModelFit, c: float) -> float:
    """Compute the delay for the decay rate ``c``: infinite at its lower search bound, and 0 at the upper."""
    assert isinstance(fit.process, MigrationProcess)
    decay_axis = fit.process.shape_axes[-1]
    if "c" not in fit.objective.fixed and not decay_axis.low < c < decay_axis.high:
        return math.inf if c <= decay_axis.low else 0.0
    return compute_delay(fit.process.get_initial_rate({**fit.objective.fixed, "c": c}), c) if c else math.inf


def compute_profile_curve(fit: ModelFit, axis: ParameterAxis) -> ProfileCurve:
    """Evaluate the profile along ``axis`` over its confidence interval and a margin of 40 % on each side."""
    profile, point_count = ParameterProfile(fit, axis), 31 if fit.tip_count < ASYMPTOTIC_TIP_COUNT else 9
    low, high = map(axis.to_coordinate, profile.compute_interval())
    margin = 0.4 * (high - low)
    grid = np.linspace(max(low - margin, 0), min(high + margin, axis.span), point_count)
    coordinates = sorted({profile.mle_coordinate, *grid.tolist()})
    # Evaluate outward from the maximum, so that each fit is a warm start for the next.
    for coordinate in sorted(coordinates, key=lambda coordinate: abs(coordinate - profile.mle_coordinate)):
        profile(coordinate)
    name, values = axis.name, [axis.to_value(coordinate) for coordinate in coordinates]
    if name == "c":
        name, values = "delay", [compute_fitted_delay(fit, c) for c in values]
    relative_log_likelihoods = np.array([profile(coordinate) for coordinate in coordinates]) - fit.log_likelihood
    return ProfileCurve(
        fit.process.label, name, np.array(values), relative_log_likelihoods, -compute_profile_threshold(fit) / 2
    )
