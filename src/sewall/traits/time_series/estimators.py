"""The moment estimators of Duchen et al. (2020), reconstructed from the text of the paper.

Each equates the total change of a mean with the sum of its expected increments. All require known optima.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from sewall.core import Floats, InputError
from sewall.traits.time_series.model import SeriesModel, SeriesSamples

_MIN_DISTANCE_TO_OPTIMUM = 1.5  # from the initial mean, in standard deviations of the noise
_MIN_TIME_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class AlphaEstimate:
    """A moment estimate of the selection strength alpha, per unit of time."""

    alpha: float
    margin: float  # half-width of the 95 % confidence interval
    time_step: float | None  # None unless the samples are evenly spaced and the optima constant

    @property
    def interval(self) -> tuple[float, float]:
        """The 95 % confidence interval, which does not account for discretisation bias."""
        return self.alpha - self.margin, self.alpha + self.margin

    @property
    def corrected_alpha(self) -> float | None:
        """Alpha corrected for discretisation bias, or None if the correction is undefined.

        In one time step, selection removes only the fraction ``1 - exp(-alpha * time_step)`` of the distance to the
        optimum.
        """
        if self.time_step is None or self.alpha * self.time_step >= 1:
            return None
        return -math.log1p(-self.alpha * self.time_step) / self.time_step


@dataclass(frozen=True, kw_only=True)
class MomentEstimates:
    """The moment estimates of alpha and of the migration decay rate; None where undefined."""

    selection: AlphaEstimate | None
    decay: float | None
    by_population: dict[str, AlphaEstimate]  # from each of two populations separately, ignoring migration


def compute_moment_estimates(model: SeriesModel, *, is_required: bool) -> MomentEstimates | None:
    """Return the moment estimates, or None without known optima. The decay rate also requires a known ``m0``.

    With ``is_required``, raise ``InputError`` if alpha cannot be estimated.
    """
    samples = model.samples
    if samples.optima is None:
        if is_required:
            raise InputError("The paper's estimators need known optima. Give --optima, or use --method likelihood.")
        return None
    selection = estimate_selection(samples)
    if selection is None and is_required:
        raise InputError(
            "The optima are symmetric about the start, within sampling error, or the populations share fewer than "
            f"{_MIN_TIME_COUNT} sampling times. The paper's estimate of alpha would be a ratio of two noise terms. "
            "Use --method likelihood."
        )
    decay = estimate_decay(model, selection.alpha) if selection and model.has_migration and model.m0 else None
    by_population = {
        name: estimate_selection(samples.select_population(population_index))
        for population_index, name in enumerate(samples.populations)
    }
    defined = {name: estimate for name, estimate in by_population.items() if estimate and model.population_count == 2}
    return MomentEstimates(selection=selection, decay=decay, by_population=defined)


def estimate_selection(samples: SeriesSamples) -> AlphaEstimate | None:
    """Estimate alpha from the sum of the population means, in which migration cancels.

    Return None for too few times, or if the sum starts within noise of its optimum.
    """
    times, means, optima, error_variances = _select_complete_times(samples)
    if len(times) < _MIN_TIME_COUNT:
        return None
    changes, time_steps = np.diff(means.sum(axis=1)), np.diff(times)
    displacements = time_steps * (optima - means).sum(axis=1)[:-1]
    if not displacements.sum():
        return None
    alpha = changes.sum() / displacements.sum()
    # A sampling error enters two consecutive changes, so only the first and last remain in their sum.
    residual_squares = ((changes - alpha * displacements) ** 2).sum() * len(changes) / (len(changes) - 1)
    noise_sd = math.sqrt(
        max(residual_squares - error_variances[1:].sum() - error_variances[:-1].sum(), 0)
        + error_variances[[0, -1]].sum()
    )
    if np.abs(optima.sum(axis=1) - means[0].sum()).max() <= _MIN_DISTANCE_TO_OPTIMUM * noise_sd:
        return None
    is_evenly_spaced = np.allclose(time_steps, time_steps[0], rtol=1e-4, atol=0) and not np.ptp(optima, axis=0).any()
    time_step = float(time_steps.mean()) if is_evenly_spaced else None
    margin = stdtrit(len(changes) - 1, 0.975) * noise_sd / abs(displacements.sum())
    return AlphaEstimate(alpha=float(alpha), margin=float(margin), time_step=time_step)


def estimate_decay(model: SeriesModel, alpha: float) -> float | None:
    """Return the decay rate at which migration explains the first population's change not explained by ``alpha``.

    Return None if the equation has no root.
    """
    times, means, optima, _ = _select_complete_times(model.samples)
    time_steps, decay_times = np.diff(times), np.maximum(times[:-1] - model.origin - model.plateau, 0) / model.duration
    residual_change = means[-1, 0] - means[0, 0] - alpha * time_steps @ (optima - means)[:-1, 0]
    migration_terms = (model.m0 or 0) * time_steps * (means[:-1, 1] - means[:-1, 0])

    def compute_residual(decay: float) -> float:
        return float(migration_terms @ np.exp(-decay * decay_times) - residual_change)

    decays = np.r_[0, np.geomspace(0.01, 50 * len(times), 100)]
    sign_changes = np.flatnonzero(np.diff(np.sign([compute_residual(decay) for decay in decays])))
    if not len(sign_changes):
        return None
    return float(brentq(compute_residual, decays[sign_changes[0]], decays[sign_changes[0] + 1]) / model.duration)


def _select_complete_times(samples: SeriesSamples) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the times, means, optima and error variances at the times at which all populations were sampled."""
    assert samples.optima is not None
    is_complete = np.isfinite(samples.means).all(axis=1)
    return (
        samples.times[is_complete],
        samples.means[is_complete],
        samples.optima[is_complete],
        samples.error_variances[is_complete],
    )
