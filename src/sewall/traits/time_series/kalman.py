"""The Kalman filter for one or two populations under selection and decaying migration.

The half-sum and half-difference of the two means are independent processes, and migration affects only the difference.
The optima and initial values enter linearly, so the filter propagates one design column for each, and estimates their
coefficients by generalised least squares.

Estimating these coefficients consumes degrees of freedom, so in a short series the unrestricted likelihood understates
uncertainty. The *restricted* likelihood integrates them out: it adds log|X' V^-1 X| - log|X' X| to the deviance, for
the design matrix X and covariance matrix V.
"""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, allocate_workspace, inlined, kernel
from sewall.traits.models.mixing import TAYLOR_TERM_COUNT, fill_memory_integrals, integrate_decay

ALPHA, M0, DECAY, DIFFUSION, ERROR_VARIANCE = range(5)  # indices into a parameter point

_TRANSITION, _FORCING, _LAG, _NOISE, _TEMPORARY = range(5)  # terms of a time step; see _fill_step_terms
_MIN_VARIANCE = 1e-18
_COLLINEARITY_TOLERANCE = 1e-20  # minimum fraction of a column's sum of squares that remains after projection


class FilterDesign(NamedTuple):
    """The observations and the linear model of their expectation, in standardised units.

    Column 0 is the known part of the expectation, with coefficient 1. The other columns have free coefficients.
    """

    times: Floats  # (time,), from 0
    values: Floats  # (time, 2); NaN where missing
    error_variances: Floats  # (time, 2): known sampling variance
    weights: Floats  # (time, 2): multiplier of the estimated error variance
    optima: Floats  # (column, time, 2), interpolated linearly; a free coefficient is alpha times the optimum
    starts: Floats  # (column, 2)
    start_weights: Floats  # (2,): multiplier of the estimated error variance in the initial state
    plateau: float
    has_moving_optima: bool
    is_restricted: bool
    fixed_column: int = 0  # a column of X whose contribution is already included in column 0; 0 for none


class Innovations(NamedTuple):
    """The one-step prediction errors of all observations, at each of several parameter points."""

    residuals: Floats  # (point, observation), standardised
    log_variances: Floats  # (point, observation)
    coefficients: Floats  # (point, column)
    penalties: Floats  # (point,): the term that the restricted likelihood adds to the deviance

    def compute_deviances(self) -> Floats:
        """Return -2 times the log-likelihood, of shape (point,); infinity where it is not finite."""
        total: Floats = (self.residuals**2 + self.log_variances).sum(axis=1) + self.penalties
        return np.where(np.isfinite(total), total + self.residuals.shape[1] * math.log(2 * math.pi), np.inf)


class _FilterWorkspace(NamedTuple):
    """Work arrays of the filter kernels."""

    step_terms: Floats  # (2, 5, time): for the half-sum and the half-difference
    memory_integrals: Floats  # (time,)
    taylor_coefficients: Floats  # (2, TAYLOR_TERM_COUNT)
    means: Floats  # (column, 2)
    columns: Floats  # (column, observation)
    projections: Floats  # (column, column)


class KalmanFilter:
    """A design with its work arrays. An instance is not thread-safe.

    ``effective_count`` is ``observation_count``, minus the number of free columns if the likelihood is restricted.
    """

    def __init__(self, design: FilterDesign) -> None:
        self.design, self.observation_count = design, int(np.isfinite(design.values).sum())
        column_count, time_count, _ = design.optima.shape
        self.effective_count = self.observation_count - design.is_restricted * (column_count - 1)
        shapes = (
            (2, 5, time_count),
            time_count,
            (2, TAYLOR_TERM_COUNT),
            (column_count, 2),
            (column_count, self.observation_count),
            (column_count, column_count),
        )
        self._workspace = _FilterWorkspace(*map(allocate_workspace, shapes))

    def compute_innovations(self, points: Floats) -> Innovations:
        """Run the filter at each of ``points``, of shape (point, 5)."""
        shape, column_count = (len(points), self.observation_count), len(self.design.starts)
        innovations = Innovations(
            np.empty(shape), np.empty(shape), np.empty((len(points), column_count)), np.zeros(len(points))
        )
        _compute_innovations(self.design, np.ascontiguousarray(points), self._workspace, innovations)
        return innovations

    def predict_moments(self, point: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return the mean and variance of each observation, conditional on the initial state only.

        ``point`` has shape (5,) and ``coefficients`` shape (column,). The variances exclude measurement error.
        """
        variances = np.empty(self.observation_count)
        _fill_step_terms(self.design, point, self._workspace)
        _run_forward_pass(self.design, point, self._workspace, variances, np.False_)
        return coefficients @ self._workspace.columns, variances


@kernel
def _compute_innovations(
    design: FilterDesign, points: Floats, workspace: _FilterWorkspace, innovations: Innovations
) -> None:
    """Fill ``innovations`` for each of ``points``, with the coefficients at their least-squares estimates."""
    for point_index in range(len(points)):
        point = points[point_index]
        variances = innovations.log_variances[point_index]
        coefficients = innovations.coefficients[point_index]
        _fill_step_terms(design, point, workspace)
        if design.is_restricted:
            _run_forward_pass(design, point, workspace, variances, np.False_)
            innovations.penalties[point_index] -= _solve_least_squares(
                workspace.columns, design.fixed_column, workspace.projections, coefficients
            )
        _run_forward_pass(design, point, workspace, variances, np.True_)
        log_determinant = _solve_least_squares(
            workspace.columns, design.fixed_column, workspace.projections, coefficients
        )
        innovations.penalties[point_index] += log_determinant if design.is_restricted else 0.0
        for observation in range(len(variances)):
            innovations.residuals[point_index, observation] = -workspace.columns[0, observation]
            innovations.log_variances[point_index, observation] = math.log(variances[observation])


@kernel
def _run_forward_pass(
    design: FilterDesign, point: Floats, workspace: _FilterWorkspace, variances: Floats, use_observations: np.bool_
) -> None:
    """Predict each observation, writing the prediction variances to ``variances``, of shape (observation,).

    With ``use_observations``, predictions are conditional on previous observations, and ``workspace.columns`` receives
    the standardised prediction errors. Otherwise they are conditional on the initial state only, and it receives the
    means.
    """
    covariance, observation = _initialise_state(design, point, workspace.means), 0
    for time_index in range(len(design.times)):
        if time_index:
            covariance = _predict_state(design, point, workspace, time_index, covariance)
        for population in range(2):
            if math.isnan(design.values[time_index, population]):
                continue
            if use_observations:
                error_variance = (
                    design.error_variances[time_index, population]
                    + point[ERROR_VARIANCE] * design.weights[time_index, population]
                    + _MIN_VARIANCE
                )
                variances[observation] = covariance[population] + error_variance
                covariance = _update_state(
                    design.values[time_index, population],
                    error_variance,
                    population,
                    covariance,
                    workspace.means,
                    workspace.columns[:, observation],
                )
            else:
                variances[observation] = covariance[population]
                for column in range(len(workspace.means)):
                    workspace.columns[column, observation] = workspace.means[column, population]
            observation += 1


@kernel
def _fill_step_terms(design: FilterDesign, point: Floats, workspace: _FilterWorkspace) -> None:
    """Fill ``workspace.step_terms`` with the exact discretisation of both components at ``point``.

    Over one step, a component becomes ``_TRANSITION`` times its value, plus alpha times (``_FORCING`` times the new
    optimum, minus ``_LAG`` times the change of the optimum), plus noise of variance proportional to ``_NOISE``.
    """
    alpha, decay = point[ALPHA], point[DECAY]
    for component in range(2):
        step_terms, mixing_rate = workspace.step_terms[component], 2 * component * point[M0]
        _fill_step_integrals(
            design, 2 * alpha, 2 * mixing_rate, decay, workspace, step_terms[_TRANSITION], step_terms[_NOISE]
        )
        if design.has_moving_optima:
            rate_increment = 1e-4 * (alpha + 1 / design.times[-1])
            _fill_step_integrals(
                design, alpha + rate_increment, mixing_rate, decay, workspace, step_terms[_TRANSITION], step_terms[_LAG]
            )
            _fill_step_integrals(
                design,
                alpha + 2 * rate_increment,
                mixing_rate,
                decay,
                workspace,
                step_terms[_TRANSITION],
                step_terms[_TEMPORARY],
            )
        _fill_step_integrals(
            design, alpha, mixing_rate, decay, workspace, step_terms[_TRANSITION], step_terms[_FORCING]
        )
        if design.has_moving_optima:  # the lag term is minus the derivative of the increment with respect to the rate
            for time_index in range(1, len(design.times)):
                finite_difference = (
                    3 * step_terms[_FORCING, time_index]
                    - 4 * step_terms[_LAG, time_index]
                    + step_terms[_TEMPORARY, time_index]
                )
                step_terms[_LAG, time_index] = finite_difference / (
                    2 * rate_increment * (design.times[time_index] - design.times[time_index - 1])
                )


@kernel
def _fill_step_integrals(
    design: FilterDesign,
    rate: float,
    mixing_rate: float,
    decay: float,
    workspace: _FilterWorkspace,
    transitions: Floats,
    increments: Floats,
) -> None:
    """Discretise ``J' = 1 - (rate + mixing_rate * m(t) / m0) J`` at the design's times.

    Afterwards ``J[t] = transitions[t] * J[t - 1] + increments[t]``, where migration m(t) decays at the rate ``decay``.
    """
    times, plateau, cumulative_mixing = design.times, design.plateau, 0.0
    fill_memory_integrals(
        times, rate, mixing_rate, decay, plateau, workspace.taylor_coefficients, workspace.memory_integrals
    )
    for time_index in range(1, len(times)):
        previous_mixing = cumulative_mixing
        cumulative_mixing = min(times[time_index], plateau) + integrate_decay(
            decay, max(times[time_index] - plateau, 0.0)
        )
        transitions[time_index] = math.exp(
            -rate * (times[time_index] - times[time_index - 1]) - mixing_rate * (cumulative_mixing - previous_mixing)
        )
        increments[time_index] = max(
            workspace.memory_integrals[time_index]
            - transitions[time_index] * workspace.memory_integrals[time_index - 1],
            0.0,
        )


_Covariance = tuple[float, float, float]  # the two variances, and the covariance


@inlined
def _initialise_state(design: FilterDesign, point: Floats, means: Floats) -> _Covariance:
    """Write the initial state to ``means``, of shape (column, 2), and return its covariance."""
    for column in range(len(means)):
        means[column, 0], means[column, 1] = design.starts[column, 0], design.starts[column, 1]
    return point[ERROR_VARIANCE] * design.start_weights[0], point[ERROR_VARIANCE] * design.start_weights[1], 0.0


@inlined
def _predict_state(
    design: FilterDesign, point: Floats, workspace: _FilterWorkspace, time_index: int, covariance: _Covariance
) -> _Covariance:
    """Kalman prediction step: advance ``workspace.means`` to ``time_index``, and return the new covariance."""
    self_weight, cross_weight = _split_step_term(workspace.step_terms, _TRANSITION, time_index)
    self_forcing, cross_forcing = _split_step_term(workspace.step_terms, _FORCING, time_index)
    self_lag, cross_lag = _split_step_term(workspace.step_terms, _LAG, time_index)
    for column in range(len(workspace.means)):
        means = workspace.means[column]
        optima = design.optima[column, time_index]
        previous_optima = design.optima[column, time_index - 1]
        forcing_scale, previous_means = point[ALPHA] if column == 0 else 1.0, (means[0], means[1])
        for population in range(2):
            forcing = self_forcing * optima[population] + cross_forcing * optima[1 - population]
            forcing -= self_lag * (optima[population] - previous_optima[population]) + cross_lag * (
                optima[1 - population] - previous_optima[1 - population]
            )
            means[population] = (
                self_weight * previous_means[population]
                + cross_weight * previous_means[1 - population]
                + forcing_scale * forcing
            )
    first_variance, second_variance, cross_covariance = covariance
    noise, cross_noise = _split_step_term(workspace.step_terms, _NOISE, time_index)
    return (
        self_weight * self_weight * first_variance
        + 2 * self_weight * cross_weight * cross_covariance
        + cross_weight * cross_weight * second_variance
        + point[DIFFUSION] * noise,
        self_weight * self_weight * second_variance
        + 2 * self_weight * cross_weight * cross_covariance
        + cross_weight * cross_weight * first_variance
        + point[DIFFUSION] * noise,
        self_weight * cross_weight * (first_variance + second_variance)
        + (self_weight * self_weight + cross_weight * cross_weight) * cross_covariance
        + point[DIFFUSION] * cross_noise,
    )


@inlined
def _split_step_term(step_terms: Floats, term: int, time_index: int) -> tuple[float, float]:
    """Convert a step term of the half-sum and half-difference to its within- and between-population values."""
    sum_term, difference_term = step_terms[0, term, time_index], step_terms[1, term, time_index]
    return (sum_term + difference_term) / 2, (sum_term - difference_term) / 2


@inlined
def _update_state(
    value: float, error_variance: float, population: int, covariance: _Covariance, means: Floats, whitened: Floats
) -> _Covariance:
    """Kalman update step: condition ``means`` on ``value`` in ``population``, and return the new covariance.

    ``whitened``, of shape (column,), receives the standardised prediction errors.
    """
    variance, other_variance, cross_covariance = covariance[population], covariance[1 - population], covariance[2]
    precision = 1 / (variance + error_variance)
    for column in range(len(means)):
        prediction_error = means[column, population] - (value if column == 0 else 0.0)
        whitened[column] = prediction_error * math.sqrt(precision)
        means[column, population] -= variance * precision * prediction_error
        means[column, 1 - population] -= cross_covariance * precision * prediction_error
    variance = variance * error_variance * precision
    other_variance = max(other_variance - cross_covariance * cross_covariance * precision, 0.0)
    return (
        (variance, other_variance, cross_covariance * error_variance * precision)
        if population == 0
        else (other_variance, variance, cross_covariance * error_variance * precision)
    )


@kernel
def _solve_least_squares(columns: Floats, fixed_column: int, projections: Floats, coefficients: Floats) -> float:
    """Minimise the norm of column 0 plus a combination of the other columns, X, and return log|X' X|.

    Modified Gram-Schmidt orthogonalises ``columns`` in place, leaving the residuals in column 0. The coefficient is 0
    for a collinear column and for ``fixed_column``, which must be 1, or 0 for none.
    """
    log_determinant, projections[:] = 0.0, 0.0
    for column in range(len(columns) - 1, 0, -1):
        explained_squares = projections[column, column]  # removed by previous projections
        _compute_inner_products(columns, column, projections[column])
        squared_norm = projections[column, column]
        min_squared_norm = _COLLINEARITY_TOLERANCE * (squared_norm + explained_squares) + 1e-200
        log_determinant += math.log(max(squared_norm, min_squared_norm))
        for other_column in range(column):
            projection = (
                projections[column, other_column] / squared_norm
                if squared_norm > min_squared_norm and column != fixed_column
                else 0.0
            )
            projections[column, other_column] = projection
            projections[other_column, other_column] += projection * projection * squared_norm
            for observation in range(columns.shape[1]):
                columns[other_column, observation] -= projection * columns[column, observation]
    coefficients[0], coefficients[1:] = 1.0, 0.0
    for column in range(1, len(columns)):
        for other_column in range(column):
            coefficients[column] -= projections[column, other_column] * coefficients[other_column]
    return log_determinant


@inlined
def _compute_inner_products(columns: Floats, column: int, products: Floats) -> None:
    """Write the inner products of ``column`` with itself and all preceding columns to ``products``."""
    for other_column in range(column + 1):
        total = 0.0
        for observation in range(columns.shape[1]):
            total += columns[column, observation] * columns[other_column, observation]
        products[other_column] = total
