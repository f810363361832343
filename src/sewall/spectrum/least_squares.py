"""Levenberg-Marquardt minimisation of the deviance, from many starts at once, for statistics without noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sewall.core import Floats
from sewall.spectrum.observations import Observations

# From points of shape (row, parameter) to a term that is added to the deviance, of shape (row,) and infinite where a
# point is infeasible, and to quantities that must stay positive, of shape (row, constraint).
Penalty = Callable[[Floats], tuple[Floats, Floats]]

_DIFFERENCE = 1e-3  # in coordinate widths
_MAX_STEP = 2.0  # in coordinate widths
_TRIAL_DAMPINGS = np.array([0.03, 0.3, 3, 100])  # relative to that of the last step
_MIN_DAMPING = 0.05
_MAX_GAIN_MULTIPLE = 3  # of the last gain and the predicted one together, that all further steps are assumed to make
_RETAINED_MARGIN = 0.05  # the fraction of a constraint's margin that one step must leave


@dataclass(frozen=True, kw_only=True, eq=False)
class LocalFit:
    """The end of one minimisation.

    Attributes
    ----------
    point
        Shape (parameter,).
    expected
        The statistics at ``point``, of shape (statistic,).
    jacobian
        Their derivatives, of shape (parameter, statistic).
    deviance, objective
        ``Observations.compute_deviance`` at ``point``, and its sum with the penalty.
    """

    point: Floats
    expected: Floats
    jacobian: Floats
    deviance: float
    objective: float


def _apply_no_penalty(points: Floats) -> tuple[Floats, Floats]:
    return np.zeros(len(points)), np.zeros((len(points), 0))


def minimise_deviance(
    predict: Callable[[Floats], Floats],
    starts: Floats,
    bounds: Floats,
    observations: Observations,
    *,
    widths: Floats | float = 1.0,
    penalty: Penalty = _apply_no_penalty,
    tolerance: float = 0.02,
    max_step_count: int = 50,
    max_objective: float = np.inf,
) -> list[LocalFit]:
    """Return the local minimum that each of ``starts`` leads to, from the lowest objective to the highest.

    Parameters
    ----------
    predict
        Maps points of shape (row, parameter) to the statistics of ``observations``, of shape (row, statistic).
    starts
        Feasible points, of shape (start, parameter).
    bounds
        The lowest and the highest value of each coordinate, of shape (2, parameter).
    widths
        A large step in each coordinate, such as 1 for a logarithm.
    penalty
        A prior and constraints.
    tolerance
        A start ends when a step lowers its objective by less, or by less than a ten-thousandth of its deviance.
    max_objective
        A start also ends when it is far above this value, relative to its last gain and to the gain in prospect.
    """
    problem = _Problem(predict, penalty, observations, bounds, np.broadcast_to(widths, starts.shape[1]))
    models = problem.linearise(np.clip(starts, *bounds))
    dampings = np.array([max(problem.estimate_gain(model) / 10, _MIN_DAMPING) for model in models])
    active = np.arange(len(models))
    for _ in range(max_step_count):
        if not len(active):
            break
        trials = [problem.propose_points(models[index], dampings[index]) for index in active]
        points, trial_dampings = (np.array(arrays) for arrays in zip(*trials, strict=True))
        objectives = problem.compute_objectives(points.reshape(-1, points.shape[2])).reshape(points.shape[:2])
        rows, best_trials = np.arange(len(active)), objectives.argmin(axis=1)
        previous = np.array([(models[index].fit.objective, models[index].fit.deviance) for index in active])
        gains = previous[:, 0] - objectives[rows, best_trials]
        is_accepted = gains > 0
        for index, model in zip(
            active[is_accepted], problem.linearise(points[rows, best_trials][is_accepted]), strict=True
        ):
            models[index] = model
        dampings[active] = np.where(is_accepted, trial_dampings[rows, best_trials], 100 * trial_dampings[:, -1])
        thresholds = np.maximum(tolerance, 1e-4 * previous[:, 1])
        # A small gain under heavy damping, or a failure, ends a start only if the linear model promises no more.
        promised_gains = [models[index].compute_gain(trial[-1]) for index, trial in zip(active, points, strict=True)]
        is_damped = is_accepted & (best_trials == 0) & (dampings[active] > _MIN_DAMPING)
        is_active = (gains > thresholds) | is_damped | (~is_accepted & (promised_gains > thresholds))
        for row in np.flatnonzero(is_accepted & (previous[:, 0] - gains > max_objective)):
            model = models[active[row]]
            max_gain = _MAX_GAIN_MULTIPLE * (gains[row] + problem.estimate_gain(model))
            is_active[row] &= model.fit.objective - max_gain < max_objective
        active = active[is_active]
    return sorted((model.fit for model in models), key=lambda fit: fit.objective)


@dataclass(frozen=True, eq=False)
class _QuadraticModel:
    """A step from ``fit.point`` lowers the objective by about ``2 * step @ gradient - step @ curvature @ step``."""

    fit: LocalFit
    gradient: Floats  # (parameter,)
    curvature: Floats  # (parameter, parameter)
    margins: Floats  # (constraint,)
    margin_slopes: Floats  # (constraint, parameter)

    def compute_gain(self, point: Floats) -> float:
        step = point - self.fit.point
        return float(2 * step @ self.gradient - step @ self.curvature @ step)


@dataclass(frozen=True, eq=False)
class _Problem:
    predict: Callable[[Floats], Floats]
    penalty: Penalty
    observations: Observations
    bounds: Floats
    widths: Floats

    def compute_objectives(self, points: Floats) -> Floats:
        objectives = self.penalty(points)[0].copy()
        if (is_feasible := np.isfinite(objectives)).any():
            objectives[is_feasible] += self.observations.compute_deviance(self.predict(points[is_feasible]))
        return np.where(np.isnan(objectives), np.inf, objectives)

    def linearise(self, points: Floats) -> list[_QuadraticModel]:
        """Take one-sided differences, toward the middle of the bounds unless that is infeasible."""
        if not len(points):
            return []
        row_count, dimension = points.shape
        axes = np.eye(dimension + 1, dimension, k=-1)
        steps = _DIFFERENCE * self.widths * np.where(points < self.bounds.mean(axis=0), 1, -1)

        def build_design() -> Floats:
            return np.asarray((points[:, None] + axes * steps[:, None]).reshape(-1, dimension))

        penalties, margins = self.penalty(build_design())
        if (is_blocked := np.isinf(penalties).reshape(row_count, -1)[:, 1:]).any():
            steps[is_blocked] *= -1
            penalties, margins = self.penalty(build_design())
        statistics, penalties, margins = (
            array.reshape(row_count, dimension + 1, -1) for array in (self.predict(build_design()), penalties, margins)
        )
        return list(map(self._build_model, points, steps, statistics, penalties, margins, strict=True))

    def _build_model(
        self, point: Floats, steps: Floats, statistics: Floats, penalties: Floats, margins: Floats
    ) -> _QuadraticModel:
        with np.errstate(invalid="ignore"):
            jacobian, penalty_slopes, margin_slopes = (
                np.nan_to_num((rows[1:] - rows[0]) / steps[:, None], posinf=0, neginf=0)
                for rows in (statistics, penalties, margins)
            )
        observed, expected = self.observations.statistics, statistics[0].copy()
        scales = self.observations.compute_scales(expected)
        slopes = jacobian / scales
        deviance = float(self.observations.compute_deviance(expected))
        return _QuadraticModel(
            LocalFit(
                point=point,
                expected=expected,
                jacobian=jacobian,
                deviance=deviance,
                objective=deviance + penalties[0, 0],
            ),
            slopes @ ((observed - expected) / scales) - penalty_slopes[:, 0] / 2,
            slopes @ slopes.T,
            margins[0],
            margin_slopes.T,
        )

    def estimate_gain(self, model: _QuadraticModel) -> float:
        """Return the gain of a lightly damped step without constraints, which is small near a minimum."""
        gain = model.gradient @ np.linalg.solve(model.curvature + np.diag(self.widths**-2.0), model.gradient)
        return min(float(gain), model.fit.deviance)

    def propose_points(self, model: _QuadraticModel, damping: float) -> tuple[Floats, Floats]:
        """Return a point for each of ``_TRIAL_DAMPINGS``, and the damping of each."""
        point, identity = model.fit.point, np.eye(len(self.widths))
        normals = np.vstack([identity, -identity, model.margin_slopes]) * self.widths
        limits = np.concatenate(
            [self.bounds[0] - point, point - self.bounds[1], (_RETAINED_MARGIN - 1) * model.margins]
        )
        curvature, gradient = model.curvature * np.outer(self.widths, self.widths), model.gradient * self.widths
        steps, dampings = [], []
        for trial_damping in np.maximum(damping * _TRIAL_DAMPINGS, _MIN_DAMPING * _TRIAL_DAMPINGS / _TRIAL_DAMPINGS[0]):
            step = solve_constrained_step(curvature + trial_damping * identity, gradient, normals, limits)
            steps.append(step * min(_MAX_STEP / max(np.abs(step).max(), 1e-300), 1))
            dampings.append(trial_damping)
        return np.clip(point + np.array(steps) * self.widths, *self.bounds), np.array(dampings)


def solve_constrained_step(curvature: Floats, gradient: Floats, normals: Floats, limits: Floats) -> Floats:
    """Return about the step that solves ``curvature @ step = gradient``, subject to ``normals @ step >= limits``.

    A stiff quadratic penalty holds each violated constraint at its limit.
    """
    norms = np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
    normals, limits = normals / norms[:, None], limits / norms
    is_held, stiffness = np.zeros(len(limits), dtype=bool), 1e4 * np.trace(curvature)
    while True:
        step = np.linalg.solve(curvature, gradient)
        violations = np.where(is_held, 0, limits - normals @ step)
        if not violations.max() > 0:
            return np.asarray(step)
        is_violated = violations > violations.max() / 2
        curvature = curvature + stiffness * normals[is_violated].T @ normals[is_violated]
        gradient = gradient + stiffness * limits[is_violated] @ normals[is_violated]
        is_held |= is_violated
