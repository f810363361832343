"""Two-component normal mixtures that identify migrants as the second mode of a sample.

The migrant *fraction* of a sample is a different quantity from the migration *rate* of the likelihood model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtr, xlogy

from sewall.core import Floats

MIN_INDIVIDUAL_COUNT = 20

_Z_95 = 1.959964  # normal quantile for a two-sided 95 % interval
_MAX_ITERATION_COUNT = 300


@dataclass(frozen=True, kw_only=True)
class MixtureModes:
    """The means of two normal components and their common standard deviation, in trait units."""

    resident: float
    migrant: float
    sd: float

    @property
    def overlap(self) -> float:
        """The probability mass of either component beyond the midpoint of the means."""
        return float(ndtr(-abs(self.migrant - self.resident) / (2 * self.sd)))

    def swap_modes(self) -> MixtureModes:
        """Return a copy with the resident and migrant means exchanged."""
        return MixtureModes(resident=self.migrant, migrant=self.resident, sd=self.sd)

    def compute_log_odds(self, values: Floats) -> Floats:
        """Return the log odds that each of ``values`` is a migrant, for equal mixing proportions."""
        return (values - (self.resident + self.migrant) / 2) * (self.migrant - self.resident) / self.sd**2


@dataclass(frozen=True, kw_only=True)
class MigrantFraction:
    """The fraction of migrants in one sample, corrected for the overlap of the mixture components."""

    modes: MixtureModes
    sample_size: int
    raw_fraction: float  # the fraction on the migrant side of the midpoint
    variance_inflation: float = 1.0  # due to uncertainty in the modes

    @property
    def estimate(self) -> float:
        return self._correct_overlap(self.raw_fraction)

    @property
    def standard_error(self) -> float:
        raw_variance = self.variance_inflation * self.raw_fraction * (1 - self.raw_fraction) / self.sample_size
        return math.sqrt(raw_variance) / (1 - 2 * self.modes.overlap)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95 % Wilson score interval."""
        adjustment = _Z_95**2 * self.variance_inflation / self.sample_size
        centre = self.raw_fraction + adjustment / 2
        half_width = math.sqrt(adjustment * (self.raw_fraction * (1 - self.raw_fraction) + adjustment / 4))
        low, high = (centre - half_width) / (1 + adjustment), (centre + half_width) / (1 + adjustment)
        return self._correct_overlap(low), self._correct_overlap(high)

    def _correct_overlap(self, raw_fraction: float) -> float:
        return min(max((raw_fraction - self.modes.overlap) / (1 - 2 * self.modes.overlap), 0.0), 1.0)


@dataclass(frozen=True, kw_only=True)
class SampleMixture:
    """The mixture analysis of one sample."""

    migrant_fraction: MigrantFraction | None  # None if migrants cannot be distinguished from residents
    is_bimodal: bool
    main_mode: float
    main_mode_error: float  # standard error


def estimate_migrant_fraction(values: Floats, modes: MixtureModes, variance_inflation: float = 1.0) -> MigrantFraction:
    """Classify ``values``, of shape (individual,), at the midpoint of ``modes``."""
    return MigrantFraction(
        modes=modes,
        sample_size=len(values),
        raw_fraction=float((modes.compute_log_odds(values) > 0).mean()),
        variance_inflation=variance_inflation,
    )


def fit_mixture(values: Floats) -> tuple[MixtureModes, float] | None:
    """Fit a two-component mixture to ``values`` by maximum likelihood; return the modes and the minor fraction.

    Return None for too few values, or if the likelihood-ratio statistic against one component is below max(2 log n, 9).
    """
    if len(values) < MIN_INDIVIDUAL_COUNT or len(np.unique(values)) < 5:
        return None
    z_scores = (values - values.mean()) / values.std()
    thresholds = np.quantile(z_scores, [1 / len(values), 0.1, 0.5, 0.9, 1 - 1 / len(values)])
    responsibilities = np.clip(z_scores > thresholds[:, None], 1e-6, 1 - 1e-6)
    likelihood_ratios = np.full(len(thresholds), -np.inf)
    for _ in range(_MAX_ITERATION_COUNT):  # expectation-maximisation, vectorised over the initial thresholds
        fraction = responsibilities.mean(axis=1, keepdims=True).clip(1e-9, 1 - 1e-9)
        upper_mean = (responsibilities * z_scores).mean(axis=1, keepdims=True) / fraction
        lower_mean = -fraction * upper_mean / (1 - fraction)
        variance = np.maximum(1 + upper_mean * lower_mean, 1e-12)
        lower_log_density = np.log1p(-fraction) - (z_scores - lower_mean) ** 2 / (2 * variance)
        upper_log_density = np.log(fraction) - (z_scores - upper_mean) ** 2 / (2 * variance)
        responsibilities, previous_ratios = expit(upper_log_density - lower_log_density), likelihood_ratios
        likelihood_ratios = (2 * np.logaddexp(lower_log_density, upper_log_density) - np.log(variance) + 1).sum(axis=1)
        if (likelihood_ratios - previous_ratios).max() < 1e-5:
            break
    best_index = likelihood_ratios.argmax()
    if likelihood_ratios[best_index] < max(2 * math.log(len(values)), 9):
        return None
    resident, migrant = values.mean() + values.std() * np.r_[lower_mean[best_index], upper_mean[best_index]]
    modes = MixtureModes(
        resident=resident, migrant=migrant, sd=math.sqrt(variance[best_index, 0]) * float(values.std())
    )
    return (
        (modes, fraction[best_index, 0])
        if fraction[best_index, 0] <= 0.5
        else (modes.swap_modes(), 1 - fraction[best_index, 0])
    )


def fit_sample_mixtures(samples: Sequence[Floats]) -> list[SampleMixture]:
    """Analyse the ``samples`` of one population, in chronological order.

    Migrants are on the side on which most samples have their minor mode. A unimodal sample that follows a bimodal one
    is classified with the previous distance between modes, so that low fractions are not omitted.
    """
    mixtures = [fit_mixture(values) for values in samples]
    migrant_direction = sum(
        math.copysign(0.5 - fraction, modes.migrant - modes.resident) for modes, fraction in filter(None, mixtures)
    )
    results, previous_modes = [], None
    for values, mixture in zip(samples, mixtures, strict=True):
        if mixture:
            previous_modes, fraction = mixture
            if (previous_modes.migrant - previous_modes.resident) * migrant_direction < 0:
                previous_modes, fraction = previous_modes.swap_modes(), 1 - fraction
            results.append(_summarise_bimodal(values, previous_modes, fraction))
        else:
            results.append(_summarise_unimodal(values, previous_modes))
    return results


def _summarise_unimodal(values: Floats, previous_modes: MixtureModes | None) -> SampleMixture:
    """Use the sample mean as the main mode, and classify migrants if ``previous_modes`` is available."""
    mean, fraction = float(values.mean()), None
    if previous_modes:
        fraction = estimate_migrant_fraction(
            values,
            MixtureModes(
                resident=mean, migrant=mean + previous_modes.migrant - previous_modes.resident, sd=previous_modes.sd
            ),
        )
    standard_error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return SampleMixture(
        migrant_fraction=fraction, is_bimodal=False, main_mode=mean, main_mode_error=float(standard_error)
    )


def _summarise_bimodal(values: Floats, modes: MixtureModes, fraction: float) -> SampleMixture:
    """Summarise a fitted mixture, with standard errors from the observed information (Louis's identity)."""
    responsibilities = expit(modes.compute_log_odds(values) + math.log(fraction / (1 - fraction)))
    resident_scores = (values - modes.resident) / modes.sd
    migrant_scores = (values - modes.migrant) / modes.sd
    sample_size = len(values)
    # The parameters are the logit of the fraction, the two means and the log standard deviation.
    complete_information = sample_size * np.diag([fraction * (1 - fraction), 1 - fraction, fraction, 2])
    score_differences = np.array(
        [np.ones(sample_size), -resident_scores, migrant_scores, migrant_scores**2 - resident_scores**2]
    )
    missing_information = (score_differences * responsibilities * (1 - responsibilities)) @ score_differences.T
    variances = np.abs(np.linalg.pinv(complete_information - missing_information).diagonal())
    known_modes_error = max(estimate_migrant_fraction(values, modes).standard_error, 1e-9)
    variance_inflation = max(variances[0] * (fraction * (1 - fraction) / known_modes_error) ** 2, 1.0)
    return SampleMixture(
        migrant_fraction=estimate_migrant_fraction(values, modes, variance_inflation),
        is_bimodal=True,
        main_mode=modes.resident,
        main_mode_error=modes.sd * math.sqrt(variances[1]),
    )


def fit_fraction_decay(times: Floats, fractions: Sequence[MigrantFraction]) -> Floats | None:
    """Fit exponential decay to migrant ``fractions`` at ``times``, by binomial quasi-likelihood.

    Return an array of shape (2, 3), or None for fewer than three distinct times. Its rows are the fraction at time 0
    and the decay rate; its columns are the estimate and the lower and upper 95 % limits.
    """
    if len(np.unique(times)) < 3:
        return None
    raw_fractions, effective_sizes, overlaps = np.array(
        [
            (fraction.raw_fraction, fraction.sample_size / fraction.variance_inflation, fraction.modes.overlap)
            for fraction in fractions
        ]
    ).T
    design_matrix = np.array([np.ones(len(times)), -times / times.max()])

    def predict_fractions(coefficients: Floats) -> Floats:
        predicted: Floats = overlaps + (1 - 2 * overlaps) * np.exp(np.minimum(coefficients @ design_matrix, 0))
        return predicted.clip(1e-12, 1 - 1e-12)

    def compute_loss(coefficients: Floats) -> float:
        predicted = predict_fractions(coefficients)
        return float(-effective_sizes @ (xlogy(raw_fractions, predicted) + xlogy(1 - raw_fractions, 1 - predicted)))

    coefficients = minimize(compute_loss, [-2.0, 1.0], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9}).x
    fitted, degrees_of_freedom = predict_fractions(coefficients), len(times) - 2
    weights, jacobian = effective_sizes / (fitted * (1 - fitted)), design_matrix * (fitted - overlaps)
    dispersion = max(weights @ (raw_fractions - fitted) ** 2 / degrees_of_freedom, 1.0)
    standard_errors = np.sqrt(dispersion * np.linalg.pinv((jacobian * weights) @ jacobian.T, rtol=0).diagonal())
    intervals = coefficients[:, None] + _Z_95 * standard_errors[:, None] * np.array([0, -1, 1])
    return np.array([np.exp(np.minimum(intervals[0], 0)), intervals[1] / times.max()])
