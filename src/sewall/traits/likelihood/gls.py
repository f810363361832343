"""The likelihood of tip values under one Gaussian process, with the means solved by generalised least squares."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, InputError, Ints, format_list
from sewall.traits.likelihood.pruning import BranchParameters, build_join_schedule, decompose_columns
from sewall.traits.models.gaussian import ERROR_VARIANCE
from sewall.traits.models.processes import GaussianProcess, ParameterValues
from sewall.traits.tip_data import TipData


class LikelihoodData:
    """The data and the precomputed arrays that all models of one comparison share.

    Attributes
    ----------
    data
        The tree and the tip values.
    has_error_variance, reml
        Whether a measurement error variance is estimated, and whether the likelihood is restricted.
    joins
        The schedule from ``build_join_schedule``.
    known_variances
        Squared standard errors, of shape (tip,).
    columns
        The intercept, the covariates and the trait, of shape (column, tip).
    variance
        Variance of the tip values.
    has_coincident_tips
        Whether tips without standard errors are at distance zero.
    """

    def __init__(self, data: TipData, *, has_error_variance: bool = False, reml: bool = False) -> None:
        self.data, self.has_error_variance, self.reml = data, has_error_variance, reml
        self.joins: Ints = build_join_schedule(data.tree)
        self.known_variances: Floats = np.zeros(len(data.values)) if data.variances is None else data.variances
        self.columns: Floats = np.array([np.ones(len(data.values)), *data.covariates.values(), data.values])
        self.variance = float(data.values.var())
        self.has_coincident_tips = self._validate_zero_distances()

    def _validate_zero_distances(self) -> bool:
        """Return whether exact tips are at distance zero.

        Raise ``InputError`` if so, unless their values differ and the model has an error variance.
        """
        tree = self.data.tree
        exact_tips = np.flatnonzero((tree.branch_lengths[tree.tips] == 0) & (self.known_variances == 0))
        groups: dict[int, list[int]] = {}
        for tip in exact_tips.tolist():
            groups.setdefault(int(tree.parent[tree.tips[tip]]), []).append(tip)
        if 0 in groups:
            names = format_list(tree.tip_names[tip] for tip in groups[0])
            raise InputError(
                f"Found {names} at distance zero from the root, which makes the likelihood unbounded. "
                "Remove it, lengthen its branch, or give standard errors."
            )
        coincident_groups = [group for group in groups.values() if len(group) > 1]
        has_different_values = any(np.ptp(self.data.values[group]) > 0 for group in coincident_groups)
        if coincident_groups and not (has_different_values and self.has_error_variance):
            remedy = "add --measurement-error" if has_different_values else "give standard errors"
            names = format_list(
                (f"({format_list(tree.tip_names[tip] for tip in group)})" for group in coincident_groups), max_count=5
            )
            raise InputError(
                f"The sister tips {names} are at distance zero, so their covariance is singular. Keep one of each "
                f"group, lengthen their branches, or {remedy}."
            )
        return bool(coincident_groups)


class LikelihoodValue(NamedTuple):
    """One evaluation of a likelihood."""

    log_likelihood: float
    scale: float  # Factor applied to all variances.
    regression: Floats  # From ``decompose_columns``, before that scaling.


@dataclass(frozen=True, eq=False)
class TreeLikelihood:
    """The log-likelihood of ``observed`` under ``process``, as a callable of the rate and shape parameters."""

    observed: LikelihoodData
    process: GaussianProcess
    _transition_cache: dict[object, tuple[Floats, Floats]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def coefficient_names(self) -> tuple[str, ...]:
        """The regression coefficients: the process's means, then a slope for each covariate."""
        return (*self.process.mean_names, *(f"slope_{name}" for name in self.observed.data.covariates))

    @cached_property
    def variance_names(self) -> tuple[str, ...]:
        """The process's rates, then the error variance if it is estimated."""
        return (*self.process.rate_names, *[ERROR_VARIANCE] * self.observed.has_error_variance)

    def build_branches(self, values: ParameterValues) -> BranchParameters:
        """Build the input of the pruning algorithm for the parameters ``values``."""
        f, q = self._get_transitions(values)
        return BranchParameters(
            f, q, float(values.get("sigma2", 1)), self.observed.known_variances, float(values.get(ERROR_VARIANCE, 0))
        )

    def _get_transitions(self, values: ParameterValues) -> tuple[Floats, Floats]:
        """Return ``f`` and ``q``.

        The last result is cached, because many evaluations change only the error variance or the scale.
        """
        if not self.observed.has_error_variance and self.observed.data.variances is None:
            return self.process.compute_transitions(values)
        key = tuple(
            item for item in values.items() if item[0] not in (ERROR_VARIANCE, "sigma2", *self.coefficient_names)
        )
        if (transitions := self._transition_cache.get(key)) is None:
            self._transition_cache.clear()
            transitions = self._transition_cache[key] = self.process.compute_transitions(values)
        return transitions

    def build_columns(self, values: ParameterValues) -> Floats:
        """Return a regressor for each coefficient, then the trait, of shape (column, tip)."""
        if (design := self.process.build_design_matrix(values)) is None:
            return self.observed.columns
        return np.concatenate([design.take(self.process.tree.tips, axis=1), self.observed.columns[1:]])

    def __call__(self, values: ParameterValues, *, rescale: bool = False) -> LikelihoodValue:
        """Evaluate the likelihood at the optimal coefficients.

        ``values`` holds the rate and shape parameters, and may fix one coefficient. With ``rescale``, all variances are
        multiplied by their optimal common scale.
        """
        columns = self.build_columns(values)
        log_determinant, regression = decompose_columns(self.observed.joins, self.build_branches(values), columns)
        residual_sum_of_squares, observation_count = float(regression[-1, -1]), columns.shape[1]
        if not 0 < residual_sum_of_squares < math.inf:
            return LikelihoodValue(-math.inf, 1.0, regression)
        for index, name in enumerate(self.coefficient_names):
            if name in values:
                coefficients, covariance = solve_regression(regression)
                residual_sum_of_squares += float((values[name] - coefficients[index]) ** 2 / covariance[index, index])
        if self.observed.reml:
            observation_count -= len(columns) - 1
            log_determinant += float(np.log(regression.diagonal()[:-1]).sum()) - self._compute_log_volume(columns[:-1])
        scale = residual_sum_of_squares / observation_count if rescale else 1.0
        deviance = observation_count * math.log(2 * math.pi * scale) + log_determinant + residual_sum_of_squares / scale
        return LikelihoodValue(-deviance / 2, scale, regression)

    def _compute_log_volume(self, design: Floats) -> float:
        """Compute ``log det(X'X)`` of ``design`` where it depends on a shape parameter, and 0 otherwise.

        The weights of regime optima shrink with alpha, so without this term the restricted likelihood would drive alpha
        to 0.
        """
        if len(self.process.mean_names) == 1 or not self.process.shape_axes:
            return 0.0
        return 2 * float(np.log(_compute_residual_norms(design)).sum())

    def validate_identifiability(self, values: ParameterValues) -> None:
        """Raise ``InputError`` if a regressor or the trait is a linear combination of the preceding columns."""
        if len(self.coefficient_names) == 1:
            return
        columns = self.build_columns(values)
        residual_norms = _compute_residual_norms(columns)
        is_collinear = residual_norms <= 1e-9 * np.linalg.norm(columns, axis=1)[: len(residual_norms)]
        if not is_collinear.any():
            return
        index = int(is_collinear.argmax())
        if index < len(self.coefficient_names):
            raise InputError(
                f"{self.coefficient_names[index]} cannot be estimated ({self.process.title}): it is collinear with "
                f"{format_list(self.coefficient_names[:index])}. Leave out a covariate, or merge regimes."
            )
        raise InputError(
            f"{format_list(self.coefficient_names)} give the trait exactly, with no residual variance. Use fewer."
        )


def _compute_residual_norms(columns: Floats) -> Floats:
    """Compute the norm of each of ``columns``, of shape (column, tip), after projecting out the preceding ones."""
    return np.asarray(np.abs(np.diagonal(np.linalg.qr(columns.T, mode="r"))))


def solve_regression(regression: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients and their covariance matrix, from the ``regression`` matrix of ``decompose_columns``."""
    sums_of_squares, unit_triangular = regression.diagonal()[:-1], regression[:-1, :-1].copy()
    np.fill_diagonal(unit_triangular, 1)
    inverse = np.linalg.inv(unit_triangular)
    return inverse @ regression[:-1, -1], inverse / sums_of_squares @ inverse.T
