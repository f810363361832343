"""slattice (Mathieson and McVean 2013): the s of one line, by expectation-maximisation (EM) in a hidden Markov model.

The chain has 100 evenly spaced states and one step per generation. Where that grid is inadequate, s is the
maximum-likelihood estimate of ``clear``, to which EM converges. The p-value always comes from ``clear``.
"""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, inlined, kernel
from sewall.selection.experiment import Experiment, Outcome, Scorer
from sewall.selection.methods import clear
from sewall.selection.methods.samples import UniqueSamples

_STATE_COUNT = 100
_GRID_MARGIN = 0.1
_TOLERANCE = 0.001
_MAX_ITERATION_COUNT = 99
_LANE_COUNT = 128  # the states, padded to a multiple of the SIMD width
_JUMP_RADIUS = 5  # in standard deviations of one generation's change
_UNROLL_FACTOR = 8
_PROBABILITY_FLOOR, _MIN_NORMALISER = np.float32(1e-18), 1e-11
_MAX_ABS_S = 0.5  # beyond this, the linear approximation of the mean change is inaccurate
_ERFC_COEFFICIENTS = tuple(
    np.array([0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784], np.float32)
)


class _Workspace(NamedTuple):
    """Buffers for one SNP, in single precision. A lane is a state or padding; a jump is a difference of state indices.

    Attributes
    ----------
    log_grid
        log p and log(1 - p) in double precision, of shape (2, state).
    grid
        Frequency of each state, of shape (lane,).
    moments
        Mean and 1 / (sqrt(2) standard deviation) of one generation's change in cells, of shape (2, lane).
    tails
        Normal tail probabilities at two consecutive cell boundaries, of shape (2, lane).
    forward_jumps, backward_jumps
        Jump probabilities of shape (jump, lane), indexed by the destination state and by the origin state.
    emissions
        Emission likelihoods of shape (sample, lane).
    forward, backward
        Messages of shape (generation, 3 x lane) and (2, 3 x lane), with the states in the middle third and zeros on
        both sides.
    """

    log_grid: Floats
    grid: Floats
    moments: Floats
    tails: Floats
    forward_jumps: Floats
    backward_jumps: Floats
    emissions: Floats
    forward: Floats
    backward: Floats


def build_scorer(experiment: Experiment, seed: int) -> Scorer:
    """Build a deterministic scorer of one line, with the columns ``statistic`` (absolute s), ``log_p`` and ``s``."""
    if math.isnan(experiment.dominance):
        experiment = experiment._replace(dominance=0.5)
    samples = UniqueSamples.from_experiment(experiment)
    score_with_clear = clear.build_scorer(experiment, seed)
    times, jump_count = samples.times, 2 * _STATE_COUNT + _UNROLL_FACTOR
    shapes = (
        _LANE_COUNT,
        (2, _LANE_COUNT),
        (2, _LANE_COUNT),
        (jump_count, _LANE_COUNT),
        (jump_count, _LANE_COUNT),
        (len(times), _LANE_COUNT),
    )

    def score_snps(allele_counts: Ints, coverage: Ints) -> Outcome:
        outcome = score_with_clear(allele_counts, coverage)
        if experiment.ploidy == 1 or experiment.dominance == 0.5:
            message_shapes = (np.ptp(times) + 1, 3 * _LANE_COUNT), (2, 3 * _LANE_COUNT)
            workspace = _Workspace(
                np.empty((2, _STATE_COUNT)), *(_allocate_aligned(shape) for shape in (*shapes, *message_shapes))
            )
            frequencies, depths = samples.compute_frequencies(allele_counts, coverage)
            _estimate_s(
                workspace, times, frequencies, depths, experiment.drift_copies[0], experiment.ploidy, outcome["s"]
            )
        return outcome | {"statistic": np.abs(outcome["s"])}

    return score_snps


def _allocate_aligned(shape: int | tuple[int, ...]) -> Floats:
    """Return float32 zeros aligned to a cache line, so that no SIMD load spans two lines."""
    size = math.prod(np.atleast_1d(shape))
    zeros = np.zeros(size + 16, np.float32)
    return zeros[-zeros.ctypes.data % 64 // 4 :][:size].reshape(shape)


@kernel
def _estimate_s(
    workspace: _Workspace, times: Ints, frequencies: Floats, depths: Floats, copy_count: float, ploidy: int, s: Floats
) -> None:
    """Overwrite ``s`` with the EM estimate, except where drift is finer than the grid or the likelihood underflows.

    ``frequencies`` and ``depths`` have shape (SNP, sample); ``copy_count`` is ploidy times Ne.
    """
    for snp in range(len(s)):
        if math.isnan(s[snp]):
            continue
        first, last, low, high = len(times), 0, 1.0, 0.0
        for sample in range(len(times)):
            if depths[snp, sample]:
                first, last = min(first, sample), sample + 1
                low = min(low, frequencies[snp, sample])
                high = max(high, frequencies[snp, sample])
        low, high = max(low - _GRID_MARGIN, 0), min(high + _GRID_MARGIN, 1)
        cell_width = (high - low) / (_STATE_COUNT - 1)
        midpoint = (low + high) / 2
        if midpoint * (1 - midpoint) / copy_count > cell_width**2 / 2:
            _initialise_grid(workspace, low, cell_width, frequencies[snp, first:last], depths[snp, first:last])
            initial_s = _estimate_initial_s(times[first:last], frequencies[snp, first:last], depths[snp, first:last])
            estimate = _run_em(workspace, times[first:last], cell_width, copy_count, initial_s)
            s[snp] = s[snp] if math.isnan(estimate) else ploidy * estimate


@inlined
def _initialise_grid(workspace: _Workspace, low: float, cell_width: float, frequencies: Floats, depths: Floats) -> None:
    """Fill the grid from ``low`` in steps of ``cell_width``, and the binomial emissions relative to their maximum."""
    for state in range(_STATE_COUNT):
        p = workspace.grid[state] = min(low + state * cell_width, 1)
        workspace.log_grid[0, state] = math.log(max(p, 1e-300))
        workspace.log_grid[1, state] = math.log(max(1 - p, 1e-300))
    for sample in range(len(depths)):
        allele_count = depths[sample] * frequencies[sample]
        other_count = depths[sample] * (1 - frequencies[sample])
        max_log_emission = -math.inf
        for state in range(_STATE_COUNT):
            max_log_emission = max(
                max_log_emission,
                allele_count * workspace.log_grid[0, state] + other_count * workspace.log_grid[1, state],
            )
        for state in range(_STATE_COUNT):
            log_emission = (
                allele_count * workspace.log_grid[0, state]
                + other_count * workspace.log_grid[1, state]
                - max_log_emission
            )
            workspace.emissions[sample, state] = math.exp(np.float32(log_emission)) if log_emission > -41 else 0


@inlined
def _estimate_initial_s(times: Ints, frequencies: Floats, depths: Floats) -> float:
    """Return the frequency change divided by the summed heterozygosity, interpolating linearly between samples."""
    previous, heterozygosity = 0, 0.0
    for sample in range(1, len(times)):
        if depths[sample]:
            generation_count = times[sample] - times[previous]
            for generation in range(generation_count):
                p = (
                    frequencies[previous]
                    + (frequencies[sample] - frequencies[previous]) * generation / generation_count
                )
                heterozygosity += p * (1 - p)
            previous = sample
    return float(frequencies[-1] - frequencies[0]) / heterozygosity if heterozygosity else 0.0


@inlined
def _run_em(workspace: _Workspace, times: Ints, cell_width: float, copy_count: float, s: float) -> float:
    """Iterate EM from ``s``, the coefficient per allele copy. Return NaN on underflow or beyond ``_MAX_ABS_S``."""
    for _ in range(_MAX_ITERATION_COUNT):
        half_width = _compute_jump_probabilities(workspace, cell_width, copy_count, s)
        if not _run_forward(workspace, times, half_width):
            return math.nan
        previous_s, s = s, _run_backward(workspace, times, half_width)
        if not abs(s - previous_s) > _TOLERANCE:
            break
    return s if abs(s) < _MAX_ABS_S else math.nan


@kernel
def _compute_jump_probabilities(workspace: _Workspace, cell_width: float, copy_count: float, s: float) -> int:
    """Discretise one generation's normal change, and return w, such that jumps range from -w to w - 1."""
    max_jump = 0.0
    for state in range(_STATE_COUNT):
        heterozygosity = max(workspace.grid[state] * (1 - workspace.grid[state]), 0)
        shift = s * heterozygosity / cell_width
        deviation = max(math.sqrt(heterozygosity / copy_count) / cell_width, 0.01)
        workspace.moments[0, state] = shift
        workspace.moments[1, state] = math.sqrt(0.5) / deviation
        max_jump = max(max_jump, abs(shift) + _JUMP_RADIUS * deviation)
    half_width = (int(min(max_jump + 2.5, _STATE_COUNT)) + 3) // 4 * 4
    for jump in range(-1, 2 * half_width):
        lower = workspace.tails[jump & 1]
        upper = workspace.tails[1 - (jump & 1)]
        for lane in range(_LANE_COUNT):
            upper[lane] = _compute_signed_tail(
                (np.float32(jump - half_width + 0.5) - workspace.moments[0, lane]) * workspace.moments[1, lane]
            )
        if jump >= 0:
            probabilities = workspace.backward_jumps[jump]
            mirrored = workspace.forward_jumps[2 * half_width - 1 - jump]
            for lane in range(_LANE_COUNT):
                spans_zero = np.float32(lower[lane] > 0 > upper[lane])
                probability = spans_zero + (upper[lane] - lower[lane])
                probabilities[lane] = probability if probability > np.float32(1e-12) else np.float32(0)
            by_origin = probabilities[max(half_width - jump, 0) :]
            by_destination = mirrored[max(jump - half_width, 0) :]
            for lane in range(_LANE_COUNT - abs(jump - half_width)):  # other lanes multiply only zero padding
                by_destination[lane] = by_origin[lane]
    return half_width


@inlined
def _compute_signed_tail(x: np.float32) -> np.float32:
    """Return erfc(|x|) / 2 to within 2e-7 (Abramowitz and Stegun 7.1.28), negated for positive ``x``."""
    abs_x = min(abs(x), np.float32(6))
    a, b, c, d, e, f = _ERFC_COEFFICIENTS
    polynomial = (((((a * abs_x + b) * abs_x + c) * abs_x + d) * abs_x + e) * abs_x + f) * abs_x
    for _ in range(4):  # (1 + polynomial) ** 16 - 1
        polynomial = polynomial * (np.float32(2) + polynomial)
    return np.float32((np.float32(-0.5) if x > 0 else np.float32(0.5)) / (np.float32(1) + polynomial))


@inlined
def _propagate_message(probabilities: Floats, jump_count: int, values: Floats, out: Floats) -> None:
    """Set ``out[lane]`` to the sum over the jumps of ``probabilities[jump, lane] * values[jump + lane]``.

    ``probabilities`` is passed flattened, so that its row stride is a compile-time constant.
    """
    for lane in range(_LANE_COUNT):
        out[lane] = _PROBABILITY_FLOOR
    for jump in range(0, jump_count, _UNROLL_FACTOR):
        jump_probabilities = probabilities[jump * _LANE_COUNT :]
        shifted_values = values[jump:]
        for lane in range(_LANE_COUNT):
            first_sum = _sum_four_jumps(jump_probabilities, shifted_values, lane, 0)
            out[lane] += first_sum + _sum_four_jumps(jump_probabilities, shifted_values, lane, 4)
    for lane in range(_STATE_COUNT, _LANE_COUNT):
        out[lane] = 0


@inlined
def _sum_four_jumps(probabilities: Floats, values: Floats, lane: int, jump: int) -> np.float32:
    """Return the terms of four consecutive jumps, unrolled so that they share one store."""
    probability_index, value_index = jump * _LANE_COUNT + lane, jump + lane
    first = (
        probabilities[probability_index] * values[value_index]
        + probabilities[probability_index + _LANE_COUNT] * values[value_index + 1]
    )
    second = (
        probabilities[probability_index + 2 * _LANE_COUNT] * values[value_index + 2]
        + probabilities[probability_index + 3 * _LANE_COUNT] * values[value_index + 3]
    )
    return np.float32(first + second)


@inlined
def _apply_emissions(values: Floats, emissions: Floats) -> float:
    """Multiply ``values`` by ``emissions`` and normalise them in place. Return the normaliser."""
    total = np.float32(0)
    for lane in range(_LANE_COUNT):
        total += values[lane] * emissions[lane]
    for lane in range(_LANE_COUNT):
        value = values[lane] * emissions[lane] / total
        values[lane] = value if value > _PROBABILITY_FLOOR else np.float32(0)
    return float(total)


@kernel
def _run_forward(workspace: _Workspace, times: Ints, half_width: int) -> bool:
    """Fill the forward messages. Return false if a sample is too improbable for single precision."""
    workspace.forward[0, _LANE_COUNT : 2 * _LANE_COUNT] = 1
    for sample in range(len(times)):
        for t in range(times[max(sample - 1, 0)] - times[0], times[sample] - times[0]):
            _propagate_message(
                workspace.forward_jumps.reshape(-1),
                2 * half_width,
                workspace.forward[t, _LANE_COUNT - half_width + 1 :],
                workspace.forward[t + 1, _LANE_COUNT:],
            )
        message = workspace.forward[times[sample] - times[0], _LANE_COUNT:]
        if not _apply_emissions(message, workspace.emissions[sample]) > _MIN_NORMALISER:
            return False
    return True


@kernel
def _run_backward(workspace: _Workspace, times: Ints, half_width: int) -> float:
    """Run the backward pass, and return the next s: expected frequency change over expected summed p(1 - p)."""
    duration, heterozygosity = times[-1] - times[0], 0.0
    workspace.backward[duration & 1, _LANE_COUNT : 2 * _LANE_COUNT] = 1
    final_mean = _compute_posterior_mean(
        workspace.grid, workspace.forward[duration, _LANE_COUNT:], workspace.backward[duration & 1, _LANE_COUNT:]
    )
    for sample in range(len(times) - 1, 0, -1):
        _apply_emissions(workspace.backward[(times[sample] - times[0]) & 1, _LANE_COUNT:], workspace.emissions[sample])
        for t in range(times[sample] - times[0] - 1, times[sample - 1] - times[0] - 1, -1):
            next_message = workspace.backward[1 - (t & 1)]
            message = workspace.backward[t & 1, _LANE_COUNT:]
            _propagate_message(
                workspace.backward_jumps.reshape(-1), 2 * half_width, next_message[_LANE_COUNT - half_width :], message
            )
            heterozygosity += _compute_posterior_heterozygosity(
                workspace.grid, workspace.forward[t, _LANE_COUNT:], message
            )
    initial_mean = _compute_posterior_mean(
        workspace.grid, workspace.forward[0, _LANE_COUNT:], workspace.backward[0, _LANE_COUNT:]
    )
    return (final_mean - initial_mean) / heterozygosity


@inlined
def _compute_posterior_mean(grid: Floats, forward: Floats, backward: Floats) -> float:
    """Return the posterior mean frequency, in double precision because nearly equal means are subtracted."""
    total = mean = 0.0
    for lane in range(_LANE_COUNT):
        probability = np.float64(forward[lane]) * backward[lane]
        total, mean = total + probability, mean + probability * grid[lane]
    return mean / total


@inlined
def _compute_posterior_heterozygosity(grid: Floats, forward: Floats, backward: Floats) -> float:
    """Return the posterior mean of p(1 - p)."""
    total = heterozygosity = np.float32(0)
    for lane in range(_LANE_COUNT):
        probability = forward[lane] * backward[lane]
        total += probability
        heterozygosity += probability * grid[lane] * (np.float32(1) - grid[lane])
    return float(heterozygosity / total)
