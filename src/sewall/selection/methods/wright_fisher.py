"""Transition probabilities of an allele frequency in a Wright-Fisher population, on a grid of states.

The grid is uniform in the angle 2 asin(sqrt p), on which the variances of drift and sampling do not depend on the
frequency. About fifty states therefore suffice for any population size, in place of one per gene copy.
"""

import math

import numpy as np
from scipy import special

from sewall.core import Floats, inlined, kernel

MAX_LOG_FITNESS = math.log(10)  # the fitness 1 + s is bounded by 0.1 and 10
DOMINANCE_RANGE = -0.5, 2.0

_MIN_DIFFUSION_VARIANCE = 0.36  # squared cells; the grid does not resolve a narrower density
_MIN_FITNESS = 1e-3


@inlined
def compute_marginal_fitnesses(p: float, s: float, h: float, ploidy: int) -> tuple[float, float]:
    """Return the marginal fitnesses of the counted allele, at frequency ``p``, and of the other allele."""
    if ploidy == 1:
        return 1 + s, 1.0
    q, heterozygote_fitness = 1 - p, max(1 + h * s, _MIN_FITNESS)
    return (1 + s) * p + heterozygote_fitness * q, heterozygote_fitness * p + q


@inlined
def apply_selection(p: float, s: float, h: float, ploidy: int) -> float:
    """Return the frequency after one generation of selection."""
    allele_fitness, other_fitness = compute_marginal_fitnesses(p, s, h, ploidy)
    return p * allele_fitness / (p * allele_fitness + (1 - p) * other_fitness)


def build_angle_grid(state_count: int) -> Floats:
    """Return the angles of the states, from 0 to pi."""
    return np.linspace(0, math.pi, state_count)


def build_frequency_grid(state_count: int) -> Floats:
    """Return the frequencies of the states, from 0 to 1."""
    return np.sin(build_angle_grid(state_count) / 2) ** 2


def compute_transition_matrix(
    state_count: int, generation_count: int, copy_count: float, s: float, h: float, ploidy: int
) -> Floats:
    """Return the transition probabilities over ``generation_count`` generations, of shape (state before, state after).

    The interval is divided into as many steps as the grid resolves, and at least enough that selection is weak within a
    step. ``copy_count`` is ploidy times Ne.
    """
    resolved_step_count = int(generation_count / copy_count / (math.pi / (state_count - 1)) ** 2)
    step_count = min(
        generation_count, max(1, resolved_step_count, math.ceil(generation_count * abs(math.log1p(s)) / ploidy))
    )
    step_length, long_step_count = divmod(generation_count, step_count)
    probabilities = np.linalg.matrix_power(
        _compute_step_matrix(state_count, step_length, copy_count, s, h, ploidy), step_count - long_step_count
    )
    if long_step_count:
        probabilities = probabilities @ np.linalg.matrix_power(
            _compute_step_matrix(state_count, step_length + 1, copy_count, s, h, ploidy), long_step_count
        )
    return probabilities


def _compute_step_matrix(
    state_count: int, generation_count: int, copy_count: float, s: float, h: float, ploidy: int
) -> Floats:
    """Return one step's transition matrix: selection shifts the mean, and neutral diffusion matches the variance."""
    grid = build_frequency_grid(state_count)
    mean, variance = grid.copy(), np.zeros(state_count)
    _advance_moments(mean, variance, generation_count, copy_count, s, h, ploidy)
    inbreeding = variance / np.maximum(mean * (1 - mean), 1e-300)
    time = -np.log1p(-np.minimum(inbreeding, 0.9))
    is_resolved = time > _MIN_DIFFUSION_VARIANCE * (math.pi / (state_count - 1)) ** 2
    probabilities = np.zeros((state_count, state_count))
    probabilities[is_resolved] = _compute_diffusion_rows(state_count, mean[is_resolved], time[is_resolved])
    probabilities[~is_resolved] = _match_moments(grid, mean[~is_resolved], variance[~is_resolved])
    return probabilities


@kernel
def _advance_moments(
    mean: Floats, variance: Floats, generation_count: int, copy_count: float, s: float, h: float, ploidy: int
) -> None:
    """Advance each interior state's ``mean`` and ``variance`` in place, by the delta method."""
    for _ in range(generation_count):
        for state in range(1, len(mean) - 1):
            p = apply_selection(mean[state], s, h, ploidy)
            derivative = (apply_selection(mean[state] + 1e-7, s, h, ploidy) - p) / 1e-7
            mean[state] = p
            variance[state] = derivative**2 * variance[state] * (1 - 1 / copy_count) + p * (1 - p) / copy_count


def _compute_diffusion_rows(state_count: int, initial_frequencies: Floats, time: Floats) -> Floats:
    """Return transition rows of neutral diffusion over a short ``time``, in generations divided by gene copies.

    The density is normal in the angle, with Feller's (1951) solution near loss and fixation.
    """
    final_angles = build_angle_grid(state_count)
    cell_width = math.pi / (state_count - 1)
    initial_angles = 2 * np.arcsin(np.sqrt(initial_frequencies))[:, None]
    time = time[:, None]
    probabilities = np.exp(-np.minimum((final_angles - initial_angles) ** 2 / (2 * time), 700))
    probabilities[probabilities < 1e-150] = 0
    rate = np.sin(initial_angles) / time
    rows, columns = np.nonzero(probabilities[:, 1:-1])
    probabilities[rows, columns + 1] *= (
        cell_width * rate[rows, 0] * special.i1e(rate[rows, 0] * np.sin(final_angles[columns + 1]))
    )
    probabilities[:, [0, -1]] *= 1 + (cell_width * rate) ** 2 / 24  # end correction of the trapezium rule
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def _match_moments(grid: Floats, mean: Floats, variance: Floats) -> Floats:
    """Return transition rows on three adjacent states that match ``mean`` and, if the grid allows, ``variance``."""
    centre = np.clip(np.searchsorted((grid[1:] + grid[:-1]) / 2, mean), 1, len(grid) - 2)
    lower_spacing = grid[centre] - grid[centre - 1]
    upper_spacing = grid[centre + 1] - grid[centre]
    shift = mean - grid[centre]
    second_moment = np.clip(
        variance + shift**2,
        np.maximum(shift * upper_spacing, -shift * lower_spacing),
        upper_spacing * lower_spacing + shift * (upper_spacing - lower_spacing),
    )
    lower_weight = (second_moment - shift * upper_spacing) / (lower_spacing * (upper_spacing + lower_spacing))
    upper_weight = (second_moment + shift * lower_spacing) / (upper_spacing * (upper_spacing + lower_spacing))
    probabilities = np.zeros((len(mean), len(grid)))
    weights = np.column_stack([lower_weight, 1 - lower_weight - upper_weight, upper_weight])
    np.put_along_axis(probabilities, centre[:, None] + np.arange(-1, 2), np.where(weights > 1e-13, weights, 0), axis=1)
    return probabilities
