"""The linear trend that the lines share over all time points, and an approximate selection coefficient.

On the angular scale a line is a random walk observed with noise, so a Kalman filter gives the generalised least-squares
slope. The loops over SNPs are innermost, so that the compiler vectorises them.
"""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, allocate_workspace, divide_or_nan, inlined, kernel
from sewall.selection.endpoints import build_shared_founder_matrix, get_last_time_point
from sewall.selection.experiment import Experiment

_ENDPOINT_WEIGHT = 0.4
_DIFFUSE_VARIANCE = np.float32(1e6)  # prior variance of an angle before its first sample
_ONE, _TWO, _PI = np.float32(1), np.float32(2), np.float32(math.pi)
# Abramowitz and Stegun 4.4.45.
_ARCCOS_COEFFICIENTS = tuple(map(np.float32, (1.5707288, -0.2121144, 0.074261, -0.0187293)))


class _FilterStep(NamedTuple):
    """Constants of one sample. Its sampling variance is ``read_variance / coverage + pool_variance``."""

    time: np.float32
    drift_variance: np.float32  # since the previous sample
    read_variance: np.float32
    pool_variance: np.float32


class _FilterState(NamedTuple):
    """Kalman filter state, with the slope's accumulated score and information. Each field has shape (SNP,)."""

    filtered_angle: Floats
    filtered_time: Floats  # the time covariate, passed through the same filter as the angle
    variance: Floats
    score: Floats
    information: Floats


class _TrajectoryIntegral(NamedTuple):
    """Running sums along the frequency trajectories. Each field has shape (SNP,)."""

    last_frequency: Floats  # of the last sample with reads, or -1
    last_time: Floats
    frequency_change: Floats
    heterozygosity: Floats  # integral of p(1 - p) over generations


def estimate_trend(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> tuple[Floats, Floats]:
    """Estimate the frequency change that the lines share.

    The z-score is a weighted mean of two slopes: that through all time points, which suits a steady sweep, and that
    between the endpoints, which suits a trajectory that reaches a plateau.

    Parameters
    ----------
    experiment
        Sample layout of the lines.
    allele_counts, coverage
        Reads of the counted allele and of either allele, of shape (SNP, column).

    Returns
    -------
    The z-score of the change and ``approximate_s``, each of shape (SNP,).
    """
    sample_allele_counts = _transpose_counts(allele_counts)
    sample_coverage = _transpose_counts(coverage)
    z, s = _fit_trend(experiment, sample_allele_counts, sample_coverage)
    if experiment.time_point_counts.max() > 2:
        endpoint_z, _ = _fit_trend(_select_endpoints(experiment), sample_allele_counts, sample_coverage)
        z = np.where(np.isnan(endpoint_z), z, z + _ENDPOINT_WEIGHT * (endpoint_z - z))
    return z, s


def approximate_s(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Floats:
    """Estimate s as the frequency change divided by the integrated heterozygosity (Watterson 1982).

    The estimate is NaN unless some line has two samples with reads and is polymorphic.
    """
    return _fit_trend(experiment, _transpose_counts(allele_counts), _transpose_counts(coverage))[1]


def _transpose_counts(counts: Ints) -> Floats:
    """Convert counts of shape (SNP, column) to contiguous float32 of shape (column, SNP)."""
    return counts.T.astype(np.float32, order="C")


def _select_endpoints(experiment: Experiment) -> Experiment:
    """Restrict each line to its first and last sample."""
    columns, generations = (
        np.column_stack([array[:, 0], get_last_time_point(experiment, array)])
        for array in (experiment.columns, experiment.generations)
    )
    return experiment._replace(
        columns=columns, generations=generations, time_point_counts=np.full_like(experiment.time_point_counts, 2)
    )


def _fit_trend(experiment: Experiment, allele_counts: Floats, coverage: Floats) -> tuple[Floats, Floats]:
    """Return the slope's z-score and the approximate s from counts of shape (column, SNP)."""
    snp_count = allele_counts.shape[1]
    state = _FilterState(*allocate_workspace((5, snp_count), np.float32))
    integral = _TrajectoryIntegral(*allocate_workspace((4, snp_count), np.float32))
    founder_line_counts = build_shared_founder_matrix(experiment).sum(axis=1)
    _filter_lines(experiment, founder_line_counts, allele_counts, coverage, state, integral)
    z = divide_or_nan(state.score, np.sqrt(state.information) * (integral.heterozygosity > 0))
    log_fitness = experiment.ploidy * divide_or_nan(integral.frequency_change, integral.heterozygosity)
    return z, np.expm1(log_fitness.clip(-10, 10))


@kernel
def _filter_lines(
    experiment: Experiment,
    founder_line_counts: Ints,
    allele_counts: Floats,
    coverage: Floats,
    state: _FilterState,
    integral: _TrajectoryIntegral,
) -> None:
    """Accumulate all samples of all lines into ``state`` and ``integral``."""
    for line in range(len(experiment.time_point_counts)):
        state.filtered_angle[:] = 0
        state.filtered_time[:] = 0
        state.variance[:] = _DIFFUSE_VARIANCE
        integral.last_frequency[:] = -1
        generations = experiment.generations[line]
        for point in range(experiment.time_point_counts[line]):
            column = experiment.columns[line, point]
            weight = 1 if point else founder_line_counts[line]  # divides a shared founder among its lines
            pool_variance = 1 / experiment.pool_copies[column]
            drift_variance = (generations[point] - generations[max(point - 1, 0)]) / experiment.drift_copies[line]
            step = _FilterStep(
                np.float32(generations[point] - generations[0]),
                np.float32(drift_variance),
                np.float32(weight * (1 - pool_variance)),
                np.float32(weight * pool_variance),
            )
            _update_filter(step, allele_counts[column], coverage[column], state)
            _update_integral(step.time, allele_counts[column], coverage[column], integral)


@inlined
def _update_filter(step: _FilterStep, allele_counts: Floats, coverage: Floats, state: _FilterState) -> None:
    """Update ``state`` with one sample's counts, of shape (SNP,)."""
    for snp in range(len(allele_counts)):
        inverse_coverage = _ONE / max(coverage[snp], _ONE)
        predicted_variance = state.variance[snp] + step.drift_variance
        sampling_variance = step.read_variance * inverse_coverage + step.pool_variance
        precision = min(coverage[snp], _ONE) / (predicted_variance + sampling_variance)
        angle_innovation = _approximate_angle(allele_counts[snp] * inverse_coverage) - state.filtered_angle[snp]
        time_innovation = step.time - state.filtered_time[snp]
        state.score[snp] += angle_innovation * time_innovation * precision
        state.information[snp] += time_innovation * time_innovation * precision
        state.filtered_angle[snp] += predicted_variance * precision * angle_innovation
        state.filtered_time[snp] += predicted_variance * precision * time_innovation
        state.variance[snp] = (
            predicted_variance * sampling_variance * precision if coverage[snp] > 0 else predicted_variance
        )


@inlined
def _approximate_angle(frequency: float) -> float:
    """Return 2 asin(sqrt(frequency)) with an absolute error below 1e-4."""
    cosine = min(abs(_ONE - _TWO * frequency), _ONE)
    a, b, c, d = _ARCCOS_COEFFICIENTS
    acute_angle = np.sqrt(_ONE - cosine) * (a + cosine * (b + cosine * (c + cosine * d)))
    return acute_angle if _TWO * frequency <= _ONE else _PI - acute_angle  # type: ignore[no-any-return]


@inlined
def _update_integral(time: np.float32, allele_counts: Floats, coverage: Floats, integral: _TrajectoryIntegral) -> None:
    """Add one sample to ``integral``, interpolating linearly from the previous sample with reads."""
    for snp in range(len(allele_counts)):
        has_reads = coverage[snp] > 0
        last_frequency = integral.last_frequency[snp]
        last_time = integral.last_time[snp]
        frequency = allele_counts[snp] / max(coverage[snp], _ONE)
        weight = np.float32(has_reads & (last_frequency >= 0))
        midpoint = (frequency + last_frequency) / _TWO
        change = frequency - last_frequency
        integral.frequency_change[snp] += weight * change
        integral.heterozygosity[snp] += (
            weight * (time - last_time) * (midpoint * (_ONE - midpoint) - change * change * np.float32(1 / 12))
        )
        integral.last_frequency[snp], integral.last_time[snp] = (
            (frequency, time) if has_reads else (last_frequency, last_time)
        )
