"""AICc and profile-likelihood confidence limits, for the likelihoods of both trees and time series."""

import math
from collections.abc import Callable
from typing import Protocol

from scipy.special import stdtrit

MIGRATION_SIGNIFICANCE_LEVEL = 0.05
RESTART_MARGIN = 0.02  # Deviance by which a restart must undercut the threshold to be accepted.

_TOLERANCE = 2e-3  # Of a confidence limit, in standard errors.
_MAX_ITERATIONS, _MAX_RESTARTS = 40, 6


class ProfileLikelihood(Protocol):
    """The likelihood along one coordinate, maximised locally over all other parameters."""

    def compute_excess(self, coordinate: float) -> float:
        """Return ``compute_root_deviance_excess`` of the profile at ``coordinate``."""

    def try_restart(self, coordinate: float) -> bool:
        """Search globally at ``coordinate``.

        If a higher local maximum is within the threshold, switch to it and return True.
        """


def compute_aicc(log_likelihood: float, parameter_count: int, observation_count: int) -> float:
    """Compute AICc, which is infinite unless ``observation_count`` exceeds ``parameter_count + 1``."""
    denominator = observation_count - parameter_count - 1
    return 2 * parameter_count * observation_count / denominator - 2 * log_likelihood if denominator > 0 else math.inf


def compute_deviance_threshold(observation_count: float, degrees_of_freedom: float) -> float:
    """Compute the deviance increase at the limits of a 95 % interval.

    The result is ``n ln(1 + t² / d)`` for ``n`` observations and Student's ``t`` with ``d`` degrees of freedom. It
    tends to 3.84 from above.
    """
    return observation_count * math.log1p(float(stdtrit(degrees_of_freedom, 0.975)) ** 2 / degrees_of_freedom)


def compute_half_life(alpha: float | None) -> float:
    """Compute ``ln 2 / alpha``, in the time unit of ``alpha``; infinite if ``alpha`` is 0 or None."""
    return math.log(2) / alpha if alpha else math.inf


def compute_root_deviance_excess(deviance_increase: float, threshold: float) -> float:
    """Compute by how many standard errors ``deviance_increase`` exceeds ``threshold``.

    On this scale a profile is nearly linear.
    """
    return math.sqrt(min(max(deviance_increase, 0), 1e12)) - math.sqrt(threshold)


def find_confidence_limit(
    profile: ProfileLikelihood, start: float, bound: float, step: float, max_step: float = math.inf
) -> float:
    """Find the coordinate at which a profile crosses its deviance threshold.

    Parameters
    ----------
    profile
        The profile likelihood. It is restarted at each crossing, in case a higher local maximum extends the interval.
    start
        A coordinate inside the interval.
    bound
        The end of the search range, which is returned if the profile does not cross before it.
    step, max_step
        Initial and maximum step size, in coordinates.
    """
    for _ in range(_MAX_RESTARTS):
        start = _bracket_and_solve(profile.compute_excess, start, bound, step, max_step)
        if start == bound or not profile.try_restart(start):
            break
    return start


def _bracket_and_solve(
    compute_excess: Callable[[float], float], inner: float, bound: float, step: float, max_step: float
) -> float:
    """Step from ``inner`` toward ``bound`` by secant extrapolation until the root is bracketed, and return the root."""
    while inner != bound and compute_excess(inner) <= 0:
        outer = bound if step >= abs(bound - inner) else inner + math.copysign(step, bound - inner)
        outer_excess = compute_excess(outer)
        if outer_excess > -_TOLERANCE:
            return _find_root(compute_excess, inner, outer)
        excess_increase = max(outer_excess - compute_excess(inner), 1e-9)
        inner, step = outer, min(4 * step, max_step, max(step / 8, -1.05 * outer_excess * step / excess_increase))
    return inner


def _find_root(compute_excess: Callable[[float], float], inner: float, outer: float) -> float:
    """Find the root of ``compute_excess`` between ``inner`` and ``outer`` by the Illinois method of false position.

    The function is nearly linear, and the tolerance applies to its value, which ``scipy.optimize.brentq`` does not
    support. Stopped by the same rule, it saves under 4 % of the evaluations, and changes the reported limits.
    """
    old, old_excess, new, new_excess = inner, compute_excess(inner), outer, compute_excess(outer)
    for _ in range(_MAX_ITERATIONS):
        if abs(new_excess) < _TOLERANCE or abs(new - old) < 1e-7:
            break
        coordinate = new + (old - new) * max(new_excess / (new_excess - old_excess), 0.001)
        if compute_excess(coordinate) * new_excess < 0:
            old, old_excess = new, new_excess
        else:
            old_excess /= 2
        new, new_excess = coordinate, compute_excess(coordinate)
    return new
