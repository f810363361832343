"""The memory integral: the moments of a difference between lineages under selection and decaying migration.

With the migration rate ``m(t) = m0 exp(-decay max(t - plateau, 0))`` and its integral ``M``, the memory integral is

    J[rate, h](t) = the integral over v from 0 to t of exp(-rate (t - v) - h (M(t) - M(v))).

It depends on ``h`` and ``m0`` only through their product, the ``mixing_rate``. All rates and times are non-negative and
share one time unit.
"""

import math

import numpy as np

from sewall.core import Floats, allocate_workspace, inlined, kernel

TAYLOR_TERM_COUNT = 14
_TAYLOR_RADIUS = 0.25  # In units of the shortest time scale.
_NEGLIGIBLE = 1e-16
# Gauss-Legendre quadrature on (0, 1).
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = (np.polynomial.legendre.leggauss(8) + np.array([[1.0], [0.0]])) / 2
_RECIPROCALS = 1 / np.arange(1.0, TAYLOR_TERM_COUNT + 1)


def compute_memory_integrals(
    times: Floats, rate: float, mixing_rate: float, decay: float, plateau: float = 0.0
) -> Floats:
    """Compute the memory integral at ``times``, which must be in ascending order.

    >>> compute_memory_integrals(np.array([1.0, 100.0]), rate=0.5, mixing_rate=2.0, decay=1.0).round(4)
    array([0.5176, 2.    ])
    """
    times = np.ascontiguousarray(times, dtype=np.float64)
    values = np.empty_like(times)
    coefficients = allocate_workspace((2, TAYLOR_TERM_COUNT))
    fill_memory_integrals(times, float(rate), float(mixing_rate), float(decay), float(plateau), coefficients, values)
    return values


@inlined
def integrate_decay(rate: float, duration: float) -> float:
    """Integrate ``exp(-rate v)`` from 0 to ``duration``. This is the memory integral without migration."""
    return -math.expm1(-rate * duration) / rate if abs(rate * duration) > _NEGLIGIBLE else duration


@inlined
def compute_retention(rate: float, mixing_rate: float, decay: float, duration: float) -> float:
    """Compute the fraction of a difference that remains after ``duration``, with no plateau."""
    return math.exp(-rate * duration - mixing_rate * integrate_decay(decay, duration))


@kernel
def compute_memory_integral(rate: float, mixing_rate: float, decay: float, duration: float) -> float:
    """Compute the memory integral at the time ``duration``, with no plateau.

    Gauss-Legendre panels run backward from the end until the integrand is negligible, so about 50 suffice at any rates.
    """
    end = min(duration, _compute_mixing_duration(mixing_rate, decay))
    total, retention = integrate_decay(rate, duration - end), math.exp(-rate * (duration - end))
    while end > 0 and retention > _NEGLIGIBLE:
        width = min(end, 2 / (rate + decay + math.e * mixing_rate * math.exp(-decay * end)))
        end -= width
        panel_mixing_rate = mixing_rate * math.exp(-decay * end)
        total += retention * _integrate_panel(rate, panel_mixing_rate, decay, width)
        retention *= compute_retention(rate, panel_mixing_rate, decay, width)
    return total


@kernel
def fill_memory_integrals(
    times: Floats, rate: float, mixing_rate: float, decay: float, plateau: float, coefficients: Floats, values: Floats
) -> None:
    """Write the memory integral at ascending ``times`` to ``values``.

    ``coefficients`` is workspace of shape (2, TAYLOR_TERM_COUNT). Nearby times share one Taylor series, so most need no
    exponential.
    """
    index = 0
    while index < len(times) and times[index] <= plateau:
        values[index] = integrate_decay(rate + mixing_rate, times[index])
        index += 1
    current_time = plateau
    value = integrate_decay(rate + mixing_rate, plateau)
    mixing_end = plateau + _compute_mixing_duration(mixing_rate, decay)
    while index < len(times) and current_time < mixing_end:
        current_mixing_rate = mixing_rate * math.exp(-decay * (current_time - plateau))
        duration = times[index] - current_time
        increment = compute_memory_integral(rate, current_mixing_rate, decay, duration)
        value = value * compute_retention(rate, current_mixing_rate, decay, duration) + increment
        current_time, values[index] = times[index], value
        current_mixing_rate = mixing_rate * math.exp(-decay * (current_time - plateau))
        index = _fill_by_taylor_series(times, index, rate, current_mixing_rate, decay, coefficients, values)
    for later_index in range(index, len(times)):
        values[later_index] = value + (1 - rate * value) * integrate_decay(rate, times[later_index] - current_time)


@inlined
def _compute_mixing_duration(mixing_rate: float, decay: float) -> float:
    """Compute the time after which the integral of the remaining mixing rate is negligible."""
    return math.log(mixing_rate / (decay * _NEGLIGIBLE)) / decay if mixing_rate > decay * _NEGLIGIBLE else 0.0


@inlined
def _integrate_panel(rate: float, mixing_rate: float, decay: float, width: float) -> float:
    """Compute the memory integral over one Gauss-Legendre panel, from the ``mixing_rate`` at its start."""
    panel_decay_integral, total = integrate_decay(decay, width), 0.0
    for node in range(len(_QUADRATURE_NODES)):
        time = width * _QUADRATURE_NODES[node]
        exponent = -rate * (width - time) - mixing_rate * (panel_decay_integral - integrate_decay(decay, time))
        total += _QUADRATURE_WEIGHTS[node] * math.exp(exponent)
    return width * total


@inlined
def _fill_by_taylor_series(
    times: Floats, index: int, rate: float, mixing_rate: float, decay: float, coefficients: Floats, values: Floats
) -> int:
    """Extrapolate ``values[index]`` to the times within the Taylor radius, and return the index of the next time."""
    origin, time_scale, stop = times[index], 1 / (rate + mixing_rate + decay), index + 1
    while stop < len(times) and times[stop] - origin <= _TAYLOR_RADIUS * time_scale:
        stop += 1
    if stop > index + 1:
        _compute_taylor_coefficients(values[index], rate, mixing_rate, decay, time_scale, coefficients)
        terms, nearby_times, nearby_values = coefficients[0], times[index + 1 : stop], values[index + 1 : stop]
        for offset in range(len(nearby_times)):
            step, total = (nearby_times[offset] - origin) / time_scale, 0.0
            for term in range(TAYLOR_TERM_COUNT):
                total = total * step + terms[TAYLOR_TERM_COUNT - 1 - term]
            nearby_values[offset] = total
    return stop


@inlined
def _compute_taylor_coefficients(
    value: float, rate: float, mixing_rate: float, decay: float, time_scale: float, coefficients: Floats
) -> None:
    """Write the Taylor coefficients of J (row 0) and of the mixing rate (row 1), in units of ``time_scale``.

    They follow from ``J' = 1 - (rate + mixing_rate) J``.
    """
    coefficients[0, 0], coefficients[1, 0] = value, mixing_rate
    for term in range(TAYLOR_TERM_COUNT - 1):
        loss = rate * coefficients[0, term]
        for lower_term in range(term + 1):
            loss += coefficients[1, lower_term] * coefficients[0, term - lower_term]
        coefficients[0, term + 1] = ((term == 0) - loss) * time_scale * _RECIPROCALS[term]
        coefficients[1, term + 1] = -decay * coefficients[1, term] * time_scale * _RECIPROCALS[term]
