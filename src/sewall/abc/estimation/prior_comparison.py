"""Comparison of a posterior with its own prior: whether the data narrow it, and whether a bound truncates it."""

import numpy as np

from sewall.abc.estimation.targets import EmpiricalPrior
from sewall.core import Flags, Floats

MAX_INFORMED_PRIOR_MASS = 0.75  # under 90 % of the posterior; 0.9 if the posterior equals the prior

_POSTERIOR_MASS = 0.9
_RANK_BIN_COUNT = 10  # more bins would mistake the sampling noise of 100 accepted rows for information
# Distance from a bound to the 90 % interval, in interval widths, if the untruncated normal interval just reaches it.
_MAX_BOUND_DISTANCE = 0.125


def compute_prior_masses(points: Floats, prior: EmpiricalPrior) -> Floats:
    """Return the least prior mass under 90 % of each posterior, from equally weighted ``points`` (data set, point).

    The mass is invariant under monotonic transforms of the parameter, and its region may be disconnected.
    """
    tie_weights = (np.arange(points.shape[1]) * 0.618 + 0.1) % 1  # spreads an integer evenly over its prior mass
    bin_indices = np.minimum(prior.compute_cdf(points, tie_weights) * _RANK_BIN_COUNT, _RANK_BIN_COUNT - 1).astype(int)
    bin_masses = np.column_stack([(bin_indices == index).mean(axis=1) for index in range(_RANK_BIN_COUNT)])
    bin_masses = -np.sort(-bin_masses, axis=1)
    remaining_masses = _POSTERIOR_MASS - (bin_masses.cumsum(axis=1) - bin_masses)
    return np.asarray(np.clip(remaining_masses / np.maximum(bin_masses, 1e-12), 0, 1).mean(axis=1))


def find_reached_bounds(lower: Floats, upper: Floats, prior: EmpiricalPrior) -> Flags:
    """Return whether the 90 % intervals reach the minimum and the maximum of ``prior``, in shape (2, data set).

    An interval must be near the bound both in prior mass and in value (on a linear or a logarithmic scale). The second
    condition excludes the tails of unbounded priors.
    """

    def is_near_bounds(minimum: float, lower: Floats, upper: Floats, maximum: float) -> Flags:
        return np.asarray(np.array([lower - minimum, maximum - upper]) <= _MAX_BOUND_DISTANCE * (upper - lower))

    is_near_in_value = is_near_bounds(prior.minimum, lower, upper, prior.maximum)
    if prior.minimum > 0:
        is_near_in_value |= is_near_bounds(np.log(prior.minimum), np.log(lower), np.log(upper), np.log(prior.maximum))
    return is_near_in_value & is_near_bounds(0, prior.compute_cdf(lower, 0), prior.compute_cdf(upper, 1), 1)
