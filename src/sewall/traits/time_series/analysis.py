"""The likelihood analysis of a time series: estimates, confidence intervals, alternative models and residual tests.

Results are in the units of the input table.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtr

from sewall.core import Floats, Workers
from sewall.traits.intervals import compute_half_life
from sewall.traits.time_series.inference import (
    MAX_OPTIMUM,
    SeriesFit,
    build_optimum_profile,
    build_parameter_profile,
    fit_model,
)
from sewall.traits.time_series.kalman import ALPHA, DECAY, DIFFUSION, ERROR_VARIANCE, M0
from sewall.traits.time_series.model import SeriesModel

PARAMETER_NAMES = {ALPHA: "alpha", M0: "m0", DECAY: "c", DIFFUSION: "sigma2", ERROR_VARIANCE: "error_variance"}
WITH_MIGRATION, WITHOUT_MIGRATION, LINEAR_OPTIMA, BROWNIAN_MOTION = "ou_migration", "ou", "ou_linear", "bm"
DIRECTIONAL_WALK, STASIS = "directional", "stasis"
MODEL_TITLES = {
    WITH_MIGRATION: "Ornstein-Uhlenbeck with migration",
    WITHOUT_MIGRATION: "Ornstein-Uhlenbeck",
    LINEAR_OPTIMA: "Ornstein-Uhlenbeck with linear optima",
    BROWNIAN_MOTION: "Brownian motion (unbiased random walk)",
    DIRECTIONAL_WALK: "Directional random walk",
    STASIS: "Stasis around a constant mean",
}

_DECISIVE_AICC_DIFFERENCE = 4
_LINEAR_OPTIMA_AICC_GAIN = 10
_MIN_DEGREES_OF_FREEDOM = 2  # observations required beyond one per parameter


@dataclass(frozen=True, eq=False)
class SeriesEstimate:
    """The estimate of one parameter, with its 95 % confidence interval."""

    parameter: str
    estimate: float | None  # by maximum likelihood; None if not identifiable
    low: float | None = None  # infinite if the interval is unbounded
    high: float | None = None
    restricted: float | None = None  # by restricted maximum likelihood
    profile_curve: Floats | None = None  # (point, 2): parameter value, decrease in restricted log-likelihood


@dataclass(frozen=True, kw_only=True, eq=False)
class LikelihoodAnalysis:
    """The fits and estimates of one time series.

    Attributes
    ----------
    fit, restricted_fit
        The fits by maximum likelihood and by restricted maximum likelihood.
    estimates
        The estimate of each free parameter, by name.
    alpha_without_migration
        Estimates of alpha that ignore migration: from both populations under the key ``""``, and from each single
        population under its name. Empty if the model has no migration.
    model_fits
        The maximum-likelihood fit of each model that is compared by AICc.
    """

    fit: SeriesFit
    restricted_fit: SeriesFit
    estimates: dict[str, SeriesEstimate]
    alpha_without_migration: dict[str, SeriesEstimate]
    model_fits: dict[str, SeriesFit]

    @property
    def model(self) -> SeriesModel:
        return self.fit.model

    @property
    def best_model(self) -> str:
        """The name of the model with the lowest AICc."""
        return min(self.model_fits, key=lambda name: self.model_fits[name].aicc)

    @property
    def preferred_mode(self) -> str | None:
        """The directional walk or stasis, if it has the lowest AICc and migration is not detected; otherwise None.

        A linear optimum does not compete with the directional walk, since it is directional change too. Stasis
        is preferred to selection that may be infinitely strong, of which it is the limit, unless that leads decisively.
        """
        aiccs = {name: fit.aicc for name, fit in self.model_fits.items() if name != LINEAR_OPTIMA}
        if STASIS in aiccs and self.estimates["alpha"].high == math.inf:
            aiccs[WITHOUT_MIGRATION] += _DECISIVE_AICC_DIFFERENCE
        best = min(aiccs, key=aiccs.__getitem__)
        return best if best in (DIRECTIONAL_WALK, STASIS) and not self.restricted_fit.migration_detected else None

    @property
    def linear_optima_gain(self) -> float:
        """The AICc by which linear optima without migration lead the models without a trend; -inf if not fitted."""
        aiccs = {name: fit.aicc for name, fit in self.model_fits.items() if name != DIRECTIONAL_WALK}
        linear_aicc = aiccs.pop(LINEAR_OPTIMA, math.inf)
        return min(aiccs.values()) - linear_aicc

    @property
    def needs_linear_optima(self) -> bool:
        """Whether constant optima were assumed, but linear ones fit decisively better.

        Optima that move apart resemble migration that decays, so a smaller gain suffices if migration was detected.
        """
        if self.restricted_fit.migration_detected:
            return self.linear_optima_gain > _DECISIVE_AICC_DIFFERENCE
        return self.linear_optima_gain > _LINEAR_OPTIMA_AICC_GAIN and self.best_model == LINEAR_OPTIMA

    @property
    def residuals(self) -> pl.DataFrame:
        """The standardised one-step prediction error of each sample mean, with its time and population."""
        design, model = self.model.kalman_filter.design, self.model
        time_index, population_index = np.nonzero(np.isfinite(design.values))
        sample_indices = time_index - (len(design.times) - len(model.samples.times))
        labels = {
            "time": model.samples.times[sample_indices],
            "population": np.take(model.samples.populations, population_index),
        }
        return pl.DataFrame(labels | {"residual": self.fit.innovations.residuals[0]})

    @property
    def residual_p_values(self) -> dict[str, float]:
        """The p-values of the largest absolute residual, and of the Ljung-Box test for autocorrelation."""
        residuals, statistic, degrees_of_freedom = self.residuals, 0.0, 0
        for population_rows in residuals.partition_by("population"):
            values = population_rows["residual"].to_numpy()
            for lag in range(1, min(len(values) // 5, 5) + 1):
                correlation = values[lag:] @ values[:-lag] / (values @ values + 1e-300)
                statistic += len(values) * (len(values) + 2) * correlation**2 / (len(values) - lag)
                degrees_of_freedom += 1
        max_residual = np.abs(residuals["residual"].to_numpy()).max()
        outlier_p_value = -math.expm1(len(residuals) * math.log1p(-min(2 * float(ndtr(-max_residual)), 1 - 1e-16)))
        return {
            "outlier": outlier_p_value,
            "autocorrelation": float(chdtrc(degrees_of_freedom, statistic)) if degrees_of_freedom else 1.0,
        }

    @property
    def profile_curves(self) -> dict[str, Floats]:
        """The ``profile_curve`` of each estimate that has one, by parameter name."""
        curves = {name: estimate.profile_curve for name, estimate in self.estimates.items()}
        return {name: curve for name, curve in curves.items() if curve is not None}

    def predict_moments(self, times: Floats, fit: SeriesFit | None = None) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation at ``times``, each of shape (time, population).

        ``fit`` defaults to the maximum-likelihood fit. The first time must be the model's origin.
        """
        fit = fit or self.fit
        return fit.model.predict_moments(fit.point, fit.innovations.coefficients[0], times)


def count_missing_observations(model: SeriesModel) -> int:
    """Return the number of additional sample means needed to fit ``model``; 0 if there are enough."""
    return max(model.parameter_count + _MIN_DEGREES_OF_FREEDOM - model.kalman_filter.observation_count, 0)


def analyse_series(model: SeriesModel, workers: Workers, *, may_add_trends: bool = False) -> LikelihoodAnalysis:
    """Compare ``model`` with its alternatives as ``compare_models`` does, and add profile-likelihood intervals."""
    analysis = compare_models(model, workers, may_add_trends=may_add_trends)
    estimates = _estimate_all_parameters(analysis.fit, analysis.restricted_fit)
    null_models = _build_models_without_migration(analysis.model) if model.has_migration else {}
    return replace(
        analysis,
        estimates={estimate.parameter: estimate for estimate in estimates},
        alpha_without_migration=dict(zip(null_models, workers.map(_estimate_alpha, null_models.values()), strict=True)),
    )


def compare_models(model: SeriesModel, workers: Workers, *, may_add_trends: bool = False) -> LikelihoodAnalysis:
    """Fit ``model`` and its alternatives, and return an analysis without estimates.

    With ``may_add_trends``, linear optima replace constant ones if the data need them and are enough for them.
    Each parallel task gets its own copy of the model, because a filter's work arrays are not thread-safe.
    """
    fit, restricted_fit = workers.map(fit_model, [model, replace(model, is_restricted=True)])
    alternatives = {BROWNIAN_MOTION: model.to_random_walk()}
    if model.optimum_column_count and not model.has_trends:
        alternatives[LINEAR_OPTIMA] = replace(model, m0=0.0, has_trends=True)
    alternatives |= {DIRECTIONAL_WALK: model.to_random_walk(is_directional=True), STASIS: model.to_stasis()}
    alternatives = {
        name: alternative for name, alternative in alternatives.items() if not count_missing_observations(alternative)
    }
    nested_fits = {WITH_MIGRATION: fit, WITHOUT_MIGRATION: fit.null_fit} if fit.null_fit else {WITHOUT_MIGRATION: fit}
    analysis = LikelihoodAnalysis(
        fit=fit,
        restricted_fit=restricted_fit,
        estimates={},
        alpha_without_migration={},
        model_fits=nested_fits | dict(zip(alternatives, workers.map(fit_model, alternatives.values()), strict=True)),
    )
    if may_add_trends and analysis.needs_linear_optima:
        linear_model = replace(model, has_trends=True)
        return analysis if count_missing_observations(linear_model) else compare_models(linear_model, workers)
    return analysis


def _build_models_without_migration(model: SeriesModel) -> dict[str, SeriesModel]:
    """Return the model without migration under the key ``""``, and a model of each population with enough data."""
    models = {"": model.remove_migration()}
    for population_index, name in enumerate(model.samples.populations):
        single_model = replace(model, samples=model.samples.select_population(population_index), m0=0.0)
        if len(single_model.samples.times) > 2 and not count_missing_observations(single_model):
            models[name] = single_model
    return models


def _estimate_alpha(model: SeriesModel) -> SeriesEstimate:
    return estimate_parameter(ALPHA, fit_model(model), fit_model(replace(model, is_restricted=True)))


def estimate_parameter(
    parameter: int, fit: SeriesFit, restricted_fit: SeriesFit, *, with_curve: bool = False
) -> SeriesEstimate:
    """Return the estimate of the parameter at index ``parameter``, with its restricted-likelihood interval.

    The interval is extended to contain the maximum-likelihood estimate. ``with_curve`` adds the profile curve.
    """
    profile, unit = build_parameter_profile(restricted_fit, parameter), float(fit.model.unit_factors[parameter])
    value, (low, high) = float(fit.point[parameter]), profile.interval
    curve = profile.compute_curve() * [unit, 0.5] if with_curve else None
    is_unidentified = parameter == DECAY and (low, high) == profile.open_limits
    estimate, restricted_estimate = (None, None) if is_unidentified else (value * unit, profile.estimate * unit)
    return SeriesEstimate(
        PARAMETER_NAMES[parameter],
        estimate,
        min(low, value) * unit,
        max(high, value) * unit,
        restricted_estimate,
        curve,
    )


def estimate_optimum(column: int, fit: SeriesFit, restricted_fit: SeriesFit) -> SeriesEstimate:
    """Return the estimate of the optimum or trend in design ``column``; its value is None if it is unbounded."""
    model, profile = fit.model, build_optimum_profile(restricted_fit, column)
    is_trend, population_index = divmod(column - 1, model.population_count)
    name = model.format_parameter_name("trend" if is_trend else "optimum", population_index)
    shift, unit = (0.0, model.scale / model.duration) if is_trend else (model.centre, model.scale)
    coefficient, alpha = float(fit.innovations.coefficients[0, column]), float(fit.point[ALPHA])
    ml_estimate, (low, high) = coefficient / alpha if alpha else math.inf, profile.interval

    def rescale_if_bounded(value: float) -> float | None:
        return shift + unit * value if abs(value) < 0.99 * MAX_OPTIMUM else None

    if rescale_if_bounded(ml_estimate) is not None:
        low, high = min(low, ml_estimate), max(high, ml_estimate)
    return SeriesEstimate(
        name,
        rescale_if_bounded(ml_estimate),
        shift + unit * low,
        shift + unit * high,
        rescale_if_bounded(profile.estimate),
    )


def _estimate_all_parameters(fit: SeriesFit, restricted_fit: SeriesFit) -> Iterator[SeriesEstimate]:
    """Yield the estimates of the free rates and variances, the half-life and the optima."""
    for parameter in (parameter for parameter in PARAMETER_NAMES if parameter not in fit.model.fixed_parameters):
        result = estimate_parameter(parameter, fit, restricted_fit, with_curve=parameter != ERROR_VARIANCE)
        yield result
        if parameter == ALPHA:
            estimate, low, high, restricted_estimate = map(
                compute_half_life, (result.estimate, result.high, result.low, result.restricted)
            )
            yield SeriesEstimate("half_life", estimate, low, high, restricted_estimate)
    for column in range(1, fit.model.optimum_column_count + 1):
        yield estimate_optimum(column, fit, restricted_fit)
