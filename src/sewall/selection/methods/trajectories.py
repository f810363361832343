"""Simulation of one SNP's sampled frequencies in one line, and the classes of SNPs that share simulations."""

import math

import numpy as np
from scipy import special

from sewall.core import Bits, Floats, Ints, create_rng_state, draw_binomial, draw_bits, inlined, kernel
from sewall.selection.methods.wright_fisher import compute_marginal_fitnesses

_START_CLASS_COUNT = 32
_DEPTH_CLASSES_PER_DOUBLING = 2
_NORMAL_QUANTILES = special.ndtri((np.arange(2**14) + 0.5) / 2**14)
_MIN_APPROXIMATE_COUNT = 8  # draws are exact below this expected minor allele count


def classify_start(frequencies: Floats) -> Ints:
    """Bin initial ``frequencies`` evenly on the angular scale, with separate classes for exactly 0 and exactly 1."""
    interior_classes = np.ceil(np.arcsin(np.sqrt(frequencies)) * (2 * _START_CLASS_COUNT / math.pi))
    classes = np.where(frequencies < 1, np.minimum(interior_classes, _START_CLASS_COUNT), _START_CLASS_COUNT + 1)
    return classes.astype(np.int64)


def draw_initial_frequencies(start_class: int, draw_count: int, rng: np.random.Generator) -> Floats:
    """Draw ``draw_count`` frequencies from ``start_class``, uniformly on the angular scale."""
    class_positions = np.clip(start_class - rng.random(draw_count), 0, _START_CLASS_COUNT)
    return np.sin(class_positions * (math.pi / 2 / _START_CLASS_COUNT)) ** 2


def classify_depth(depths: Floats) -> Ints:
    """Bin logarithmically the harmonic mean of each SNP's non-zero ``depths``, which have shape (SNP, sample)."""
    has_reads = depths > 0
    harmonic_mean = has_reads.sum(axis=1) / np.maximum((has_reads / np.maximum(depths, 1)).sum(axis=1), 1e-300)
    return np.asarray(np.rint(_DEPTH_CLASSES_PER_DOUBLING * np.log2(np.maximum(harmonic_mean, 2))).astype(np.int64))


def compute_class_depth(depth_class: int) -> int:
    """Return the number of reads that represents ``depth_class``."""
    return round(math.pow(2, depth_class / _DEPTH_CLASSES_PER_DOUBLING))


def group_rows(*classes: Ints) -> list[tuple[tuple[int, ...], Ints]]:
    """Return each combination of values that occurs in the arrays ``classes``, with its row indices."""
    order = np.lexsort(classes)
    keys = np.column_stack(classes)[order]
    group_starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))
    return [
        (tuple(keys[group_start].tolist()), rows)
        for group_start, rows in zip(group_starts, np.split(order, group_starts)[1:], strict=True)
    ]


def simulate_frequencies(
    initial_frequencies: Floats,
    s: Floats,
    h: Floats,
    times: Ints,
    copy_count: float,
    ploidy: int,
    depth: int,
    rng: np.random.Generator,
) -> Floats:
    """Simulate selection, drift and sequencing in one line.

    Parameters
    ----------
    initial_frequencies, s, h
        Population frequency at ``times[0]``, selection coefficient and dominance, each of shape (simulation,).
    times
        Generations at which the line is sampled.
    copy_count
        Ploidy times Ne.
    ploidy
        1 or 2.
    depth
        Reads per sample.
    rng
        Random number generator.

    Returns
    -------
    Sample frequencies of shape (simulation, time).
    """
    frequencies = np.empty((len(initial_frequencies), len(times)))
    intervals = np.diff(times, prepend=times[0])
    rng_state = create_rng_state(rng)
    _simulate_samples(rng_state, initial_frequencies.copy(), s, h, intervals, copy_count, ploidy, depth, frequencies)
    return frequencies


@kernel
def _simulate_samples(
    rng_state: Bits,
    p: Floats,
    s: Floats,
    h: Floats,
    intervals: Ints,
    copy_count: float,
    ploidy: int,
    depth: int,
    frequencies: Floats,
) -> None:
    """Advance the true frequencies ``p`` in place over ``intervals``, and fill ``frequencies[simulation, time]``."""
    for point, interval in enumerate(intervals):
        for row in range(len(p)):
            p[row] = _evolve_frequency(rng_state, p[row], s[row], h[row], interval, copy_count, ploidy)
        for row in range(len(p)):
            frequencies[row, point] = _draw_allele_count(rng_state, depth, p[row]) / depth


@inlined
def _evolve_frequency(
    rng_state: Bits, p: float, s: float, h: float, generation_count: int, copy_count: float, ploidy: int
) -> float:
    """Return ``p`` after ``generation_count`` generations. Away from 0 and 1, one Milstein step spans several."""
    while generation_count > 0 and 0 < p < 1:
        max_step = min(
            min(p, 1 - p) * copy_count / _MIN_APPROXIMATE_COUNT,
            copy_count / 20,
            0.25 * ploidy / abs(s),
            generation_count,
        )
        step = max(int(max_step), 1)
        p = _apply_selection_over(step // 2, p, s, h, ploidy)
        if min(p, 1 - p) * copy_count < _MIN_APPROXIMATE_COUNT:
            step_copy_count = max(int(copy_count / step + 0.5), 1)
            p = draw_binomial(rng_state, step_copy_count, p) / step_copy_count
        else:
            z, time = _draw_normal(rng_state), step / copy_count
            p = min(max(p + math.sqrt(p * (1 - p) * time) * z + time * (1 - 2 * p) * (z * z - 1) / 4, 0.0), 1.0)
        p = _apply_selection_over(step - step // 2, p, s, h, ploidy)
        generation_count -= step
    return p


@inlined
def _apply_selection_over(generation_count: int, p: float, s: float, h: float, ploidy: int) -> float:
    """Apply selection for ``generation_count`` generations, few enough that marginal fitnesses are constant."""
    if s == 0:
        return p
    allele_fitness, other_fitness = compute_marginal_fitnesses(p, s, h, ploidy)
    allele_weight, other_weight = p, 1 - p
    while generation_count:  # exponentiation by squaring
        if generation_count & 1:
            allele_weight *= allele_fitness
            other_weight *= other_fitness
        allele_fitness *= allele_fitness
        other_fitness *= other_fitness
        generation_count >>= 1
    return allele_weight / (allele_weight + other_weight)


@inlined
def _draw_allele_count(rng_state: Bits, depth: int, p: float) -> int:
    """Draw from Binomial(depth, p), using a skewness-corrected normal approximation for large expected counts."""
    if depth * min(p, 1 - p) < _MIN_APPROXIMATE_COUNT:
        return draw_binomial(rng_state, depth, p)
    z = _draw_normal(rng_state)
    count = depth * p + math.sqrt(depth * p * (1 - p) - 1 / 12) * z + (1 - 2 * p) * (z * z - 1) / 6
    return min(max(int(count + 0.5), 0), depth)


@inlined
def _draw_normal(rng_state: Bits) -> float:
    """Draw a standard normal deviate from a table of quantiles."""
    return float(_NORMAL_QUANTILES[draw_bits(rng_state) >> np.uint64(50)])
