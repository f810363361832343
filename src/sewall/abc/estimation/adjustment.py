"""Local-linear regression adjustment (Beaumont et al. 2002), with variance correction (Blum and François 2010)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sewall.abc.estimation.config import DEFAULT_KEY, EstimationConfig
from sewall.abc.estimation.targets import EmpiricalPrior
from sewall.core import Floats, InputError

_RANK_TOLERANCE = 1e-10  # relative eigenvalue of the correlation matrix; smaller ones indicate collinearity
_TAIL_VALUE_COUNT = 10  # extreme values whose spacing estimates how far the prior extends beyond the table


@dataclass(frozen=True)
class ParameterTransform:
    """The scale on which a parameter is regressed: ``logit`` between ``lower`` and ``upper``, ``log`` or ``none``."""

    name: str
    lower: float
    upper: float

    @classmethod
    def from_config(cls, name: str, prior: EmpiricalPrior, config: EstimationConfig) -> Self:
        """Return the transform that ``config`` sets for the parameter ``name``, validated against its prior."""
        transform_name = config.transform.get(name, "logit" if name in config.bounds else config.transform[DEFAULT_KEY])
        lower, upper = config.bounds.get(name) or _infer_bounds(prior)
        if transform_name == "log" and prior.minimum < 0:
            raise InputError(
                f"--transform: {name} goes down to {prior.minimum:g}, so it has no logarithm. Give '{name}=logit'."
            )
        if name in config.bounds and (
            transform_name != "logit" or not ((prior.sorted_values > lower) & (prior.sorted_values < upper)).any()
        ):
            raise InputError(
                f"--bounds: those of {name} need the logit transform, and must hold some of its values, which go from "
                f"{prior.minimum:g} to {prior.maximum:g}. Correct them, or leave them out."
            )
        return cls(transform_name, *((lower, upper) if transform_name == "logit" else (0, np.inf)))

    def apply(self, values: Floats) -> Floats:
        """Transform ``values``. As in R's abc, one on or outside a bound becomes the most extreme interior value."""
        if self.name == "none":
            return values
        if len(interior_values := values[(values > self.lower) & (values < self.upper)]) < len(values):
            values = (
                np.clip(values, interior_values.min(), interior_values.max())
                if len(interior_values)
                else self._clip_to_interior(values)
            )
        return np.asarray(np.log(values if self.name == "log" else (values - self.lower) / (self.upper - values)))

    def invert(self, values: Floats) -> Floats:
        if self.name == "logit":
            return self.lower + (self.upper - self.lower) * special.expit(values)
        return np.exp(np.minimum(values, 700)) if self.name == "log" else values

    def _clip_to_interior(self, values: Floats) -> Floats:
        margin = 1e-9 * (self.upper - self.lower if self.name == "logit" else 1e-100)
        return np.clip(values, self.lower + margin, self.upper - margin)


def _infer_bounds(prior: EmpiricalPrior) -> tuple[float, float]:
    """Return logit bounds just outside the range of the prior's values."""
    offset = min(_TAIL_VALUE_COUNT, len(prior.sorted_values) - 1)
    spacings = (
        (prior.sorted_values[offset] - prior.minimum) / offset,
        (prior.maximum - prior.sorted_values[-1 - offset]) / offset,
    )
    lower_margin, upper_margin = (
        max(spacing, 0.5 * prior.is_integer) or (prior.maximum - prior.minimum) / 1000 or 1 for spacing in spacings
    )
    return prior.minimum - lower_margin, prior.maximum + upper_margin


def adjust_by_regression(offsets: Floats, weights: Floats, values: Floats, *, variance_correction: bool) -> Floats:
    """Adjust accepted parameter values to the observed statistics by weighted linear regression.

    Parameters
    ----------
    offsets
        Scaled statistics minus the observed ones, of shape (row, statistic).
    weights
        Kernel weight of each row.
    values
        Transformed parameter values of shape (row, parameter).
    variance_correction
        Whether to correct for heteroscedasticity by a second regression of the log squared residuals.

    Returns
    -------
    Adjusted values of shape (row, parameter).
    """
    normalised_weights = weights / weights.sum()
    mean = normalised_weights @ offsets
    centred = offsets - mean
    weighted = centred * np.sqrt(normalised_weights)[:, None]
    inverse = _compute_pseudo_inverse(weighted.T @ weighted, mean)

    def fit_regression(responses: Floats) -> tuple[Floats, Floats]:
        """Return the fitted ``responses`` at the observed statistics, and at each row."""
        response_means = normalised_weights @ responses
        slopes = inverse @ (centred.T @ (normalised_weights[:, None] * (responses - response_means)))
        return response_means - mean @ slopes, response_means + centred @ slopes

    intercepts, fitted = fit_regression(values)
    residuals = values - fitted
    if not variance_correction:
        return np.asarray(intercepts + residuals)
    intercepts, residuals = intercepts + residuals.mean(axis=0), residuals - residuals.mean(axis=0)
    target_log_variance, row_log_variances = fit_regression(np.log(np.maximum(residuals**2, 1e-300)))
    return np.asarray(intercepts + residuals * np.exp(np.minimum((target_log_variance - row_log_variances) / 2, 100)))


def _compute_pseudo_inverse(covariance: Floats, mean: Floats) -> Floats:
    """Invert ``covariance``, ignoring statistics that are constant or collinear among the accepted rows."""
    variances = np.diag(covariance)
    is_varying = variances > 1e-20 * mean**2
    scale = np.where(is_varying, 1 / np.sqrt(np.where(is_varying, variances, 1)), 0)
    return np.asarray(
        np.linalg.pinv(covariance * np.outer(scale, scale), _RANK_TOLERANCE, hermitian=True) * np.outer(scale, scale)
    )
