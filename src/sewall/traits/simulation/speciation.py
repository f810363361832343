"""The dynamics of one species: two subpopulations under selection, with migration that decays until speciation."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import brentq
from scipy.special import exprel

from sewall.core import Floats, InputError

SUM, DIFFERENCE = range(2)  # indices of the half-sum and half-difference, which are independent

_MAX_AGE = 1e12  # in units of time


@dataclass(frozen=True, kw_only=True)
class SpeciesDynamics:
    """The optima and migration rate of a species as functions of its age. Optima are relative to the parent's.

    Attributes
    ----------
    shifts
        The asymptotic shift of each subpopulation's optimum.
    approach_rate
        The exponential rate at which the shifts are completed; None for instantaneous shifts.
    slopes
        The linear change of each optimum per unit of time.
    m0, plateau
        The initial migration rate, and the age until which it does not decay with time.
    c, c_differentiation
        The decay rates of migration per unit of time, and per unit of distance between the optima.
    duration
        The age at speciation, after which the optima are constant.
    """

    shifts: tuple[float, float]
    approach_rate: float | None
    slopes: tuple[float, float]
    m0: float
    plateau: float
    c: float
    c_differentiation: float
    duration: float = math.inf

    def compute_optima(self, ages: Floats | float) -> Floats:
        """Return the two optima at ``ages``, of shape (2, age)."""
        ages = np.minimum(ages, self.duration)
        completed_fraction = np.ones_like(ages) if self.approach_rate is None else -np.expm1(-self.approach_rate * ages)
        return np.array(
            [shift * completed_fraction + slope * ages for shift, slope in zip(self.shifts, self.slopes, strict=True)]
        )

    def compute_decay_exponent(self, ages: Floats | float) -> Floats:
        """Return log(m0 / m) for the migration rate m at ``ages``."""
        exponent: Floats = self.c * np.maximum(np.subtract(ages, self.plateau), 0)
        if self.c_differentiation:
            first_optimum, second_optimum = self.compute_optima(ages)
            exponent = exponent + self.c_differentiation * np.abs(first_optimum - second_optimum)
        return exponent

    def compute_migration_rate(self, ages: Floats | float) -> Floats:
        return self.m0 * np.exp(-self.compute_decay_exponent(ages))

    def find_speciation_age(self, threshold: float) -> float:
        """Return the first age at which the migration rate falls to ``threshold``."""
        target_exponent = math.log(self.m0 / threshold)
        if not self.c_differentiation and self.c:
            return self.plateau + target_exponent / self.c
        ages = np.r_[0, np.geomspace(1 / _MAX_AGE, _MAX_AGE, 5000)]
        if not (is_below_threshold := self.compute_decay_exponent(ages) >= target_exponent).any():
            raise InputError("Migration never becomes negligible, so no species would form. Give a --c above 0.")
        if (first_index := int(is_below_threshold.argmax())) == 0:
            raise InputError(
                "The optima are so far apart from the start that there is no migration. "
                "Let them diverge gradually with --approach, or lower --c-differentiation."
            )
        return float(
            brentq(
                lambda age: float(self.compute_decay_exponent(age)) - target_exponent,
                ages[first_index - 1],
                ages[first_index],
                xtol=1e-300,
            )
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class PairMoments:
    """The moments of the half-sum and half-difference of two subpopulations, as arrays of shape (2, age).

    The initial value and the parental optimum are both 0.
    """

    decay_exponents: Floats  # minus the logarithm of the fraction of an initial deviation that remains
    means: Floats
    variances: Floats

    @classmethod
    def from_dynamics(cls, dynamics: SpeciesDynamics, alpha: float, sigma2: float, ages: Floats) -> PairMoments:
        """Integrate the moment equations over ``ages``, which ascend from 0."""

        def compute_derivatives(state: Floats, relative_age: float) -> Floats:
            first_optimum, second_optimum = dynamics.compute_optima(relative_age * duration)
            migration = float(dynamics.compute_migration_rate(relative_age * duration))
            _, half_sum, half_difference, difference_variance = state
            sum_derivative = alpha * ((first_optimum + second_optimum) / 2 - half_sum)
            difference_derivative = (
                alpha * ((first_optimum - second_optimum) / 2 - half_difference) - 2 * migration * half_difference
            )
            return np.multiply(
                duration,
                [
                    migration,
                    sum_derivative,
                    difference_derivative,
                    1 - (2 * alpha + 4 * migration) * difference_variance,
                ],
            )

        duration, sum_variance = float(ages[-1]), ages * exprel(-2 * alpha * ages)
        optimum_scale = float(np.abs(dynamics.compute_optima(ages)).max()) or 1.0
        absolute_tolerance = 1e-13 * np.array([1, optimum_scale, optimum_scale, sum_variance[-1]])
        solution = odeint(
            compute_derivatives, np.zeros(4), ages / duration, rtol=1e-11, atol=absolute_tolerance, mxstep=10**5
        )
        cumulative_migration, half_sum, half_difference, difference_variance = solution.T
        return cls(
            decay_exponents=np.array([alpha * ages, alpha * ages + 2 * cumulative_migration]),
            means=np.array([half_sum, half_difference]),
            variances=sigma2 / 2 * np.array([sum_variance, difference_variance]),
        )

    def simulate_paths(self, rng: np.random.Generator, replicate_count: int) -> Floats:
        """Sample exact paths of the two subpopulations, of shape (2, age, replicate)."""
        transitions = np.exp(-np.diff(self.decay_exponents))
        innovation_sds = np.sqrt((self.variances[:, 1:] - transitions**2 * self.variances[:, :-1]).clip(0))
        paths = rng.standard_normal((*self.means.shape, replicate_count))
        paths *= np.pad(innovation_sds, ((0, 0), (1, 0)))[..., None]
        for step in range(transitions.shape[1]):
            paths[:, step + 1] += transitions[:, step, None] * paths[:, step]
        return convert_to_subpopulations(paths + self.means[..., None])


def convert_to_subpopulations(components: Floats) -> Floats:
    """Convert the half-sum and half-difference, on the first axis, to the values of the two subpopulations."""
    return np.array([components[SUM] + components[DIFFERENCE], components[SUM] - components[DIFFERENCE]])
