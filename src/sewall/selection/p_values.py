"""Natural logarithms of p-values, accurate where the p-values themselves underflow."""

import math

import numpy as np
from scipy import special

from sewall.core import Floats, Ints

_UNDERFLOW_THRESHOLD = 1e-290


def compute_normal_log_p(z: Floats) -> Floats:
    """Return the two-sided log p-value of the standard normal deviate ``z``."""
    return np.minimum(math.log(2) + special.log_ndtr(-np.abs(z)), 0)


def compute_chi_square_log_p(statistic: Floats, degrees_of_freedom: float | Floats = 1) -> Floats:
    """Return the upper-tail log p-value of a chi-square ``statistic``.

    >>> compute_chi_square_log_p(np.array([2.0, 4000.0]), 2).round(6)
    array([-1.e+00, -2.e+03])
    """
    if np.all(degrees_of_freedom == 1):
        return compute_normal_log_p(np.sqrt(statistic))
    shape, half_statistic = np.broadcast_arrays(np.divide(degrees_of_freedom, 2), statistic / 2)
    p = special.gammaincc(shape, half_statistic)
    with np.errstate(divide="ignore"):
        log_p: Floats = np.log(p)
    is_underflow = (p < _UNDERFLOW_THRESHOLD) & np.isfinite(half_statistic)
    a, x = shape[is_underflow], half_statistic[is_underflow]
    continued_fraction = x + 41 - a
    for term in range(20, 0, -1):  # Legendre's continued fraction
        continued_fraction = x + 2 * term - 1 - a - term * (term - a) / continued_fraction
    log_p[is_underflow] = a * np.log(x) - x - special.gammaln(a) - np.log(continued_fraction)
    return log_p


def compute_student_log_p(t: Floats, degrees_of_freedom: float | Floats | Ints) -> Floats:
    """Return the two-sided log p-value of Student's ``t``."""
    half_degrees, abs_t = np.broadcast_arrays(np.divide(degrees_of_freedom, 2), np.abs(t))
    p = 2 * special.stdtr(2 * half_degrees, -abs_t)
    with np.errstate(divide="ignore"):
        log_p: Floats = np.log(p)
    is_underflow = (p < _UNDERFLOW_THRESHOLD) & np.isfinite(abs_t)
    a = half_degrees[is_underflow]
    x = 2 * a / (2 * a + abs_t[is_underflow] ** 2)
    series = special.hyp2f1(a + 0.5, 1, a + 1, x)
    log_p[is_underflow] = a * np.log(x) + np.log1p(-x) / 2 - np.log(a) - special.betaln(a, 0.5) + np.log(series)
    return log_p
