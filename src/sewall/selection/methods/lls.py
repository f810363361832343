"""LLS (Taus et al. 2017): least squares on the consensus trajectory of the replicates, with simulated p-values."""

import functools
import math

import numpy as np

from sewall.core import Floats, Ints, create_generator, inlined, kernel
from sewall.selection.experiment import Experiment, Outcome, Scorer
from sewall.selection.methods.samples import UniqueSamples
from sewall.selection.methods.trajectories import (
    classify_depth,
    classify_start,
    compute_class_depth,
    draw_initial_frequencies,
    group_rows,
    simulate_frequencies,
)
from sewall.selection.methods.wright_fisher import DOMINANCE_RANGE, MAX_LOG_FITNESS, apply_selection

SIMULATION_COUNT = 4999  # per class of SNPs

_SLOPE, _P0, _INITIAL_FREQUENCY, _STANDARD_ERROR = range(4)  # row indices of the `fits` array
_PLATEAU_THRESHOLD = 0.01  # trailing steps below this fraction of the largest step are dropped
_FINITE_DIFFERENCE_STEP = 1e-6


def build_scorer(experiment: Experiment, seed: int) -> Scorer:
    """Build a scorer of ``statistic`` (absolute s), ``log_p``, ``s``, ``p0`` and, if the dominance is NaN, ``h``."""
    samples = UniqueSamples.from_experiment(experiment)
    get_null_slopes = functools.cache(functools.partial(_simulate_null_slopes, samples, seed))

    def score_snps(allele_counts: Ints, coverage: Ints) -> Outcome:
        frequencies, depths = samples.compute_frequencies(allele_counts, coverage)
        consensus, fits = _fit_consensus(samples, frequencies, depths)
        outcome = {"s": experiment.ploidy * fits[_SLOPE], "p0": fits[_P0], "log_p": np.full(len(frequencies), np.nan)}
        valid_rows = np.flatnonzero(~np.isnan(fits[_SLOPE]))
        initial_frequencies = fits[_INITIAL_FREQUENCY, valid_rows]
        depth_classes = classify_depth(depths[valid_rows])
        scaled_slopes = _scale_slopes(fits[:, valid_rows], initial_frequencies, depths[valid_rows].max(axis=1))
        for key, rows in group_rows(classify_start(initial_frequencies), depth_classes):
            null_slopes = get_null_slopes(*key)
            outcome["log_p"][valid_rows[rows]] = np.log1p(
                -np.searchsorted(null_slopes, scaled_slopes[rows]) / (len(null_slopes) + 1)
            )
        if experiment.ploidy > 1 and experiment.dominance != 0.5:
            h = np.empty(len(frequencies))
            _fit_recursions(consensus, samples.times, experiment.dominance, outcome["s"], h, outcome["p0"])
            if math.isnan(experiment.dominance):
                outcome["h"] = h
        return {"statistic": np.abs(outcome["s"]), **outcome}

    return score_snps


def _scale_slopes(fits: Floats, initial_frequencies: Floats, depths: Floats | int) -> Floats:
    """Divide absolute slopes by approximate standard errors.

    This makes SNPs of one class comparable despite differences in initial frequency, depth and missing samples.
    """
    return np.asarray(
        np.abs(fits[_SLOPE])
        / fits[_STANDARD_ERROR]
        * np.sqrt(initial_frequencies * (1 - initial_frequencies) + 1 / depths)
    )


def _simulate_null_slopes(samples: UniqueSamples, seed: int, start_class: int, depth_class: int) -> Floats:
    """Return the sorted scaled slopes of neutral simulations of one class of SNPs, without undefined slopes."""
    experiment = samples.experiment
    rng = create_generator(seed, "lls", start_class, depth_class)
    depth = compute_class_depth(depth_class)
    zeros = np.zeros(SIMULATION_COUNT)
    # An allele without reads in the first samples may still be present.
    min_frequency = 0.5 / (depth * np.count_nonzero(samples.time_indices == 0) + 1)
    initial_frequencies = np.clip(
        draw_initial_frequencies(start_class, SIMULATION_COUNT, rng), min_frequency, 1 - min_frequency
    )
    frequencies = np.empty((SIMULATION_COUNT, len(samples.columns)))
    for line, time_point_count in enumerate(experiment.time_point_counts):
        times = experiment.generations[line, :time_point_count]
        copy_count = experiment.drift_copies[line]
        simulated = simulate_frequencies(
            initial_frequencies, zeros, zeros, times, copy_count, experiment.ploidy, depth, rng
        )
        frequencies[:, experiment.columns[line, :time_point_count]] = simulated
    _, fits = _fit_consensus(samples, frequencies, np.full(frequencies.shape, float(depth)))
    scaled_slopes = _scale_slopes(fits, initial_frequencies, depth)
    return np.sort(scaled_slopes[~np.isnan(scaled_slopes)])


def _fit_consensus(samples: UniqueSamples, frequencies: Floats, depths: Floats) -> tuple[Floats, Floats]:
    """Return the consensus trajectories, of shape (SNP, time), and the linear fits, of shape (4, SNP)."""
    consensus = np.empty((len(frequencies), len(samples.times)))
    fits = np.empty((4, len(frequencies)))
    workspace = np.empty((3, len(samples.times)))
    _fit_snps(samples.experiment, samples.times, samples.time_indices, frequencies, depths, workspace, consensus, fits)
    return consensus, fits


@kernel
def _fit_snps(
    experiment: Experiment,
    times: Ints,
    time_indices: Ints,
    frequencies: Floats,
    depths: Floats,
    workspace: Floats,
    consensus: Floats,
    fits: Floats,
) -> None:
    """Fill ``consensus`` and ``fits`` from ``frequencies`` and ``depths`` of shape (SNP, sample)."""
    sample_counts = workspace[0]
    lost_counts = workspace[1]
    weights = workspace[2]
    for snp in range(len(frequencies)):
        _compute_consensus(
            experiment, time_indices, frequencies[snp], depths[snp], sample_counts, lost_counts, consensus[snp]
        )
        fits[_SLOPE, snp], fits[_P0, snp] = _regress_logit(times, consensus[snp], _find_plateau_start(consensus[snp]))
        fits[_INITIAL_FREQUENCY, snp] = consensus[snp, _find_first_above(sample_counts, 0)]
        fits[_STANDARD_ERROR, snp] = _compute_standard_error(
            experiment, times, time_indices, depths[snp], sample_counts, weights
        )


@inlined
def _find_first_above(values: Floats, threshold: float) -> int:
    """Return the index of the first value above ``threshold``, or the last index if there is none."""
    index = 0
    while index < len(values) - 1 and not values[index] > threshold:
        index += 1
    return index


@inlined
def _compute_consensus(
    experiment: Experiment,
    time_indices: Ints,
    frequencies: Floats,
    depths: Floats,
    sample_counts: Floats,
    lost_counts: Floats,
    consensus: Floats,
) -> None:
    """Write the mean frequency at each time point to ``consensus``; NaN where no sample has reads.

    After the first time point, lines that have permanently lost the allele are excluded. ``sample_counts`` and
    ``lost_counts`` receive the number of samples with reads and of excluded samples, of shape (time,).
    """
    sample_counts[:], lost_counts[:], consensus[:] = 0, 0, 0
    for sample in range(len(frequencies)):
        sample_counts[time_indices[sample]] += depths[sample] > 0
        consensus[time_indices[sample]] += frequencies[sample]
    for line in range(len(experiment.time_point_counts)):
        point = experiment.time_point_counts[line] - 1
        while point > 0 and frequencies[experiment.columns[line, point]] == 0:
            lost_counts[time_indices[experiment.columns[line, point]]] += depths[experiment.columns[line, point]] > 0
            point -= 1
    lost_counts[_find_first_above(sample_counts, 0)] = 0
    for time in range(len(consensus)):
        consensus[time] = (
            consensus[time] / max(sample_counts[time] - lost_counts[time], 1) if sample_counts[time] else math.nan
        )


@inlined
def _find_plateau_start(consensus: Floats) -> int:
    """Return the number of time points that precede the trailing plateau of ``consensus``."""
    max_step, retained_count = 0.0, len(consensus)
    for pass_index in range(2):
        previous = math.nan
        for time in range(len(consensus)):
            if not math.isnan(consensus[time]):
                step, previous = abs(consensus[time] - previous), consensus[time]
                max_step = step if step > max_step else max_step
                retained_count = time + 1 if pass_index and step >= _PLATEAU_THRESHOLD * max_step else retained_count
    return retained_count


@inlined
def _regress_logit(times: Ints, consensus: Floats, retained_count: int) -> tuple[float, float]:
    """Regress the logit on the first ``retained_count`` times. Return the slope and the fitted initial frequency."""
    count = x = y = xx = xy = 0.0
    for time in range(retained_count):
        if 0 < consensus[time] < 1:
            t = float(times[time] - times[0])
            logit = math.log(consensus[time] / (1 - consensus[time]))
            count += 1
            x += t
            y += logit
            xx += t * t
            xy += t * logit
    slope = (count * xy - x * y) / (count * xx - x * x) if count > 1 else math.nan
    return slope, 1 / (1 + math.exp((slope * x - y) / count))


@inlined
def _compute_standard_error(
    experiment: Experiment, times: Ints, time_indices: Ints, depths: Floats, sample_counts: Floats, weights: Floats
) -> float:
    """Return the standard error of the slope of a common neutral allele, multiplied by sqrt(p(1 - p))."""
    count = centre = sum_of_squares = variance = 0.0
    for time in range(len(times)):
        count += sample_counts[time] > 0
        centre += (sample_counts[time] > 0) * times[time]
    for time in range(len(times)):
        weights[time] = (times[time] - centre / count) / max(sample_counts[time], 1)
        sum_of_squares += (sample_counts[time] > 0) * (times[time] - centre / count) ** 2
    for sample in range(len(depths)):
        variance += weights[time_indices[sample]] ** 2 / depths[sample] if depths[sample] else 0
    for line in range(len(experiment.time_point_counts)):
        later_weight = drift = 0.0
        for point in range(experiment.time_point_counts[line] - 1, 0, -1):
            sample = experiment.columns[line, point]
            later_weight += weights[time_indices[sample]] * (depths[sample] > 0)
            drift += later_weight**2 * (experiment.generations[line, point] - experiment.generations[line, point - 1])
        variance += drift / experiment.drift_copies[line]
    return math.sqrt(variance) / sum_of_squares


@kernel
def _fit_recursions(consensus: Floats, times: Ints, dominance: float, s: Floats, h: Floats, p0: Floats) -> None:
    """Overwrite ``s``, ``h`` and ``p0`` with fits of the diploid recursion, from the first polymorphic time point."""
    for snp in range(len(s)):
        h[snp] = math.nan
        if not math.isnan(s[snp]):
            first_time = 0
            while not 0 < consensus[snp, first_time] < 1:
                first_time += 1
            p0[snp] = consensus[snp, first_time]
            s[snp], h[snp] = _fit_levenberg_marquardt(
                consensus[snp, first_time:], times[first_time:], s[snp], dominance
            )


@inlined
def _fit_levenberg_marquardt(
    consensus: Floats, times: Ints, initial_log_fitness: float, dominance: float
) -> tuple[float, float]:
    """Return the least-squares s and h. The variables are u = log(1 + s), and h if ``dominance`` is NaN."""
    is_h_free = math.isnan(dominance)
    u = min(max(initial_log_fitness, -MAX_LOG_FITNESS), MAX_LOG_FITNESS)
    h = 0.5 if is_h_free else dominance
    damping = 0.01
    cost, gradient_u, gradient_h, uu, uh, hh = _compute_normal_equations(consensus, times, u, h)
    for _ in range(100):
        is_h_fixed = (
            not is_h_free
            or (h == DOMINANCE_RANGE[0] and gradient_h < 0)
            or (h == DOMINANCE_RANGE[1] and gradient_h > 0)
        )
        a = uu * (1 + damping) + 1e-30
        b = 0.0 if is_h_fixed else uh
        c = hh * (1 + damping) + 1e-30
        step_u = (c * gradient_u - b * gradient_h) / (a * c - b * b)
        step_h = (a * gradient_h - b * gradient_u) / (a * c - b * b)
        new_u = min(max(u + step_u, -MAX_LOG_FITNESS), MAX_LOG_FITNESS)
        new_h = h if is_h_fixed else min(max(h + step_h, DOMINANCE_RANGE[0]), DOMINANCE_RANGE[1])
        if not abs(new_u - u) + abs(new_h - h) / 100 > 1e-6:
            break
        trial = _compute_normal_equations(consensus, times, new_u, new_h)
        if trial[0] < cost:
            u, h, damping = new_u, new_h, damping / 5
            cost, gradient_u, gradient_h, uu, uh, hh = trial
        else:
            damping *= 10
    return math.expm1(u), h


@inlined
def _compute_normal_equations(
    consensus: Floats, times: Ints, u: float, h: float
) -> tuple[float, float, float, float, float, float]:
    """Return the residual sum of squares, J'r (2 entries) and J'J (3 entries) for the variables ``u`` and ``h``."""
    s, perturbed_s = math.expm1(u), math.expm1(u + _FINITE_DIFFERENCE_STEP)
    p = p_u = p_h = float(consensus[0])
    cost = gradient_u = gradient_h = uu = uh = hh = 0.0
    for time in range(1, len(times)):
        for _ in range(times[time] - times[time - 1]):
            p = apply_selection(p, s, h, 2)
            p_u = apply_selection(p_u, perturbed_s, h, 2)
            p_h = apply_selection(p_h, s, h + _FINITE_DIFFERENCE_STEP, 2)
        if not math.isnan(consensus[time]):
            residual = consensus[time] - p
            derivative_u = (p_u - p) / _FINITE_DIFFERENCE_STEP
            derivative_h = (p_h - p) / _FINITE_DIFFERENCE_STEP
            cost += residual**2
            gradient_u += residual * derivative_u
            gradient_h += residual * derivative_h
            uu += derivative_u**2
            uh += derivative_u * derivative_h
            hh += derivative_h**2
    return cost, gradient_u, gradient_h, uu, uh, hh
