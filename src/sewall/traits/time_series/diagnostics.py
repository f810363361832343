"""Checks that a time series has enough data for its model, and that the fitted model is adequate."""

import numpy as np
import polars as pl

from sewall.core import format_count
from sewall.traits.time_series.analysis import LikelihoodAnalysis, count_missing_observations
from sewall.traits.time_series.model import SeriesModel

_MIN_TIME_COUNT = 3
_SIGNIFICANCE_LEVEL = 0.01  # of the residual tests
_SIMILAR_AICC_DIFFERENCE = 2


def describe_insufficient_data(source: str, model: SeriesModel, *, needs_likelihood: bool) -> str | None:
    """Return the reason why selection cannot be estimated from the table named ``source``, or None if it can."""
    samples = model.samples
    for name, means in zip(samples.populations, samples.means.T, strict=True):
        if (time_count := int(np.isfinite(means).sum())) < _MIN_TIME_COUNT:
            times = format_count(time_count, "time")
            return f"{source}: '{name}' is sampled at {times}, but a series needs at least {_MIN_TIME_COUNT}."
    if not (np.nanmax(samples.means, axis=0) > np.nanmin(samples.means, axis=0)).any():
        return f"{source}: the trait's mean never changes, so there is nothing to estimate. Check the column."
    if needs_likelihood and (missing_count := count_missing_observations(model)):
        return (
            f"{source}: found {np.isfinite(samples.means).sum()} sample means, which is {missing_count} too few for "
            f"the model's {model.parameter_count} parameters. Add samples, or give known values: --optima, --m0 or "
            "standard errors."
        )
    return None


def describe_lack_of_fit(analysis: LikelihoodAnalysis, time_direction: int) -> list[str]:
    """Return warnings of an outlier, of autocorrelated residuals, and of a better fit with linear optima.

    ``time_direction`` is -1 if the input table's times are ages, and 1 otherwise.
    """
    p_values, warnings = analysis.residual_p_values, []
    if p_values["outlier"] < _SIGNIFICANCE_LEVEL:
        outlier = analysis.residuals.sort(pl.col("residual").abs()).row(-1, named=True)
        warnings.append(
            f"Caution: the sample at {time_direction * outlier['time']:zg} is {abs(outlier['residual']):.1f} standard "
            "deviations from the model's prediction. Check it. If conditions changed there, fit each side with "
            "--from-time and --to-time."
        )
    if p_values["autocorrelation"] < _SIGNIFICANCE_LEVEL:
        warnings.append("Caution: the residuals are autocorrelated, so the confidence intervals may be too narrow.")
    if analysis.needs_linear_optima:
        warnings.append("Caution: a moving optimum fits far better than a constant one. Try --optima linear.")
    elif analysis.restricted_fit.migration_detected and analysis.linear_optima_gain > -_SIMILAR_AICC_DIFFERENCE:
        warnings.append("Caution: moving optima without migration fit about as well. Try --optima linear.")
    return warnings
