"""The null distribution of the difference between two pooled frequencies under drift, pooling and sequencing.

On the angular scale, 2 asin(sqrt f), the difference is nearly normal, except in the far tails and for rare alleles. All
pairs of outcomes are therefore enumerated at a few variance levels, and each SNP's z-score is corrected from the table
of the nearest level. The unknown true frequency is replaced by its estimate, and the resulting p-value is calibrated
once more in the same way (the estimated p-values of Lloyd 2008).
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sewall.core import Floats, Ints, inlined, kernel
from sewall.selection.p_values import compute_normal_log_p

_TRUE_ANGLES = np.linspace(0, np.pi / 2, 65)  # the distribution is symmetric about pi / 2
_LEVEL_RATIO = 1.5
_MAX_LEVEL = 15  # levels on each side of the median variance
_MIN_VARIANCE = 0.01  # below this variance, the standardised distribution no longer changes
_MAX_VARIANCE = 0.9
_MAX_READ_COUNT, _MAX_OUTCOME_COUNT = 800, 200
_MAX_RANDOM_ANCESTOR_COUNT, _MAX_ANCESTOR_COUNT = 40, 1000
_SCORE_BIN_WIDTH, _SCORE_BIN_COUNT = 0.02, 2000
_CALIBRATION_ITERATION_COUNT = 2


class FrequencyPairs(NamedTuple):
    """Two pooled frequencies per SNP. All fields have shape (2, SNP), and are NaN where there are no reads.

    Attributes
    ----------
    angle
        The frequencies on the angular scale.
    read_variance
        Variance from the final, binomial sampling step, in units of p(1 - p).
    drift_variance
        Variance from all earlier steps, in the same units.
    """

    angle: Floats
    read_variance: Floats
    drift_variance: Floats

    @staticmethod
    def from_sides(first: FrequencyPairs, second: FrequencyPairs, *, side: int) -> FrequencyPairs:
        """Pair the frequency at index ``side`` of ``first`` with that of ``second``."""
        return FrequencyPairs(*(np.stack([x[side], y[side]]) for x, y in zip(first, second, strict=True)))

    @property
    def variance(self) -> Floats:
        return self.read_variance + self.drift_variance

    @property
    def z(self) -> Floats:
        """The standardised difference, second minus first, of shape (SNP,)."""
        return np.asarray((self.angle[1] - self.angle[0]) / np.sqrt(self.variance.sum(axis=0)))


class _OutcomeDistribution(NamedTuple):
    """The distribution of one pooled frequency at each of ``_TRUE_ANGLES``."""

    angles: Floats  # (outcome,)
    probabilities: Floats  # (true angle, outcome)
    variance: float


class _CorrectionTable(NamedTuple):
    """Corrections of the absolute z-score for all pairs of outcomes, at one variance level."""

    first_angles: Floats  # (first outcome,)
    second_angles: Floats
    correction: Floats  # (first outcome, second outcome); added to |z|
    standard_deviation: float


class NullDistribution:
    """Calibrated p-values of frequency pairs, from correction tables that are built on demand.

    Parameters
    ----------
    pairs
        A sample of the SNPs, whose median variances centre the levels.
    sample_counts
        Number of independent samples pooled on each side.
    """

    def __init__(self, pairs: FrequencyPairs, sample_counts: tuple[int, int]) -> None:
        is_finite = np.isfinite(pairs.z)
        variances = np.concatenate([pairs.read_variance, pairs.drift_variance])[:, is_finite]
        self._median_variances = np.median(variances, axis=1) if is_finite.any() else np.full(4, _MIN_VARIANCE)
        self._sample_counts = sample_counts
        self._get_table = functools.cache(self._build_table)
        self._get_outcomes = functools.cache(_enumerate_outcomes)  # tables that differ on one side share the other

    def compute_log_p(self, pairs: FrequencyPairs) -> Floats:
        """Return the two-sided log p-values of ``pairs``, of shape (SNP,)."""
        z = np.abs(pairs.z)
        finite_rows = np.flatnonzero(np.isfinite(z))
        levels = self._assign_levels(np.array([*pairs.read_variance, pairs.drift_variance.sum(axis=0)])[:, finite_rows])
        shape = (2 * _MAX_LEVEL + 1,) * 3
        table_indices = np.asarray(np.ravel_multi_index(levels + _MAX_LEVEL, shape), dtype=np.int16)
        order = np.argsort(table_indices, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(table_indices[order])) + 1) if len(order) else ():
            _apply_correction(pairs, finite_rows[group], self._get_table(*levels[:, group[0]].tolist()), z)
        return compute_normal_log_p(z)

    def _compute_level_scale(self) -> tuple[Floats, float]:
        """Return the three variances at level 0 (reads on each side, total drift) and the offset that they include.

        Levels are geometric in variance plus offset, so a negligible source of variance needs no additional tables.
        """
        offset = float(self._median_variances.sum() / 4)
        return np.array([*self._median_variances[:2], self._median_variances[2:].sum()]) + offset, offset

    def _assign_levels(self, variances: Floats) -> Ints:
        """Round ``variances`` of shape (3, SNP) to integer levels."""
        base_variances, offset = self._compute_level_scale()
        steps = np.log((variances + offset) / base_variances[:, None]) / math.log(_LEVEL_RATIO)
        return np.asarray(np.rint(steps).clip(-_MAX_LEVEL, _MAX_LEVEL), dtype=np.int64)

    def _build_table(self, *levels: int) -> _CorrectionTable:
        """Build the correction table for three ``levels``."""
        base_variances, offset = self._compute_level_scale()
        *read_variances, drift_variance = np.maximum(
            base_variances * _LEVEL_RATIO ** np.array(levels) - offset, offset / 100
        )
        drift_variances = (
            drift_variance * (self._median_variances[2:] + 1e-12) / (self._median_variances[2:] + 1e-12).sum()
        )
        scale = max(_MIN_VARIANCE / (sum(read_variances) + drift_variance), 1)
        first, second = (
            self._get_outcomes(
                scale * read_variances[side],
                scale * drift_variances[side],
                max(round(self._sample_counts[side] / scale), 1),
            )
            for side in (0, 1)
        )
        return _build_correction_table(first, second)


def _enumerate_outcomes(read_variance: float, drift_variance: float, line_count: int) -> _OutcomeDistribution:
    """Return the distribution of the mean frequency of ``line_count`` lines after drift and sequencing."""
    line_drift = min(drift_variance * line_count, _MAX_VARIANCE)
    if line_drift < 2 / _MAX_ANCESTOR_COUNT:
        read_variance, line_drift = read_variance + drift_variance, 0.0
    depth = int(
        np.clip(round((1 - line_drift) / (read_variance * line_count)), 1, max(_MAX_READ_COUNT // line_count, 1))
    )
    true_frequencies = np.sin(_TRUE_ANGLES / 2) ** 2
    if line_drift:
        ancestor_distribution = _compute_ancestor_distribution(line_drift).items()
        line_probabilities = np.sum(
            [
                probability
                * _compute_binomial_pmf(ancestor_count, true_frequencies)
                @ _compute_beta_binomial_pmf(ancestor_count, depth)
                for ancestor_count, probability in ancestor_distribution
            ],
            axis=0,
        )
        line_drift = sum(
            probability * 2 / (ancestor_count + 1) for ancestor_count, probability in ancestor_distribution
        )
    else:
        line_probabilities = _compute_binomial_pmf(depth, true_frequencies)
    probabilities = functools.reduce(_convolve_rows, [line_probabilities] * line_count)
    total_depth = depth * line_count
    angles = 2 * np.arcsin(np.sqrt(np.arange(total_depth + 1) / total_depth))
    _, starts, sizes = np.unique(np.rint(angles * (_MAX_OUTCOME_COUNT / np.pi)), return_index=True, return_counts=True)
    merged = np.add.reduceat(angles, starts) / sizes, np.add.reduceat(probabilities, starts, axis=1)
    return _OutcomeDistribution(*merged, (line_drift + (1 - line_drift) / depth) / line_count)


def _convolve_rows(first: Floats, second: Floats) -> Floats:
    """Return the convolution of each row of ``first`` with the same row of ``second``."""
    convolution = np.zeros((len(first), first.shape[1] + second.shape[1] - 1))
    _accumulate_convolution(first, second, convolution)
    return convolution


@kernel
def _accumulate_convolution(first: Floats, second: Floats, convolution: Floats) -> None:
    for row in range(len(first)):
        for shift in range(second.shape[1]):
            shifted, factor = convolution[row, shift:], second[row, shift]
            for index in range(first.shape[1]):
                shifted[index] += factor * first[row, index]


def _compute_binomial_pmf(trial_count: int, probability: Floats) -> Floats:
    """Return binomial probabilities of shape (len(probability), trial_count + 1)."""
    successes = np.arange(trial_count + 1)
    probability = probability[:, None]
    log_pmf = _compute_log_binomial_coefficients(trial_count) + special.xlogy(successes, probability)
    return np.asarray(np.exp(log_pmf + special.xlog1py(trial_count - successes, -probability)))


def _compute_log_binomial_coefficients(trial_count: int) -> Floats:
    """Return log C(trial_count, k) for k from 0 to ``trial_count``."""
    log_factorial = special.gammaln(np.arange(trial_count + 1) + 1)
    return np.asarray(log_factorial[-1] - log_factorial - log_factorial[::-1])


def _compute_ancestor_distribution(drift_variance: float) -> dict[int, float]:
    """Return the probability of each number of founding gene copies that have descendants (Griffiths 1984)."""
    mean = 2 / drift_variance - 2 / 3
    if mean > _MAX_RANDOM_ANCESTOR_COUNT:
        return {round(2 / drift_variance - 1): 1.0}
    standard_deviation = math.sqrt(mean / 3)
    counts = np.arange(max(round(mean - 4 * standard_deviation), 1), round(mean + 4 * standard_deviation) + 1)
    probabilities = np.exp(-(((counts - mean) / standard_deviation) ** 2) / 2)
    return dict(zip(counts.tolist(), probabilities / probabilities.sum(), strict=True))


def _compute_beta_binomial_pmf(ancestor_count: int, depth: int) -> Floats:
    """Return the probabilities of shape (ancestors that carry the allele, reads of the allele).

    The ancestors' contributions to the population are uniform on the simplex, so the reads are beta-binomial.
    """
    log_gamma = special.gammaln(np.arange(ancestor_count + depth + 1))
    carrier_counts = np.arange(1, ancestor_count)[:, None]
    allele_counts = np.arange(depth + 1)
    pmf = np.zeros((ancestor_count + 1, depth + 1))
    pmf[0, 0] = pmf[-1, -1] = 1
    log_numerator = (
        log_gamma[carrier_counts + allele_counts]
        + log_gamma[ancestor_count - carrier_counts + depth - allele_counts]
        - log_gamma[-1]
    )
    log_denominator = log_gamma[carrier_counts] + log_gamma[ancestor_count - carrier_counts] - log_gamma[ancestor_count]
    pmf[1:-1] = np.exp(_compute_log_binomial_coefficients(depth) + log_numerator - log_denominator)
    return pmf


def _build_correction_table(first: _OutcomeDistribution, second: _OutcomeDistribution) -> _CorrectionTable:
    """Tabulate the calibrated minus the raw absolute z-score, from mid-p values at the estimated frequency."""
    variance = first.variance + second.variance
    x = first.angles[:, None]
    y = second.angles[None, :]
    pooled_frequency = (np.sin(x / 2) ** 2 * second.variance + np.sin(y / 2) ** 2 * first.variance) / variance
    grid_position = 2 * np.arcsin(np.sqrt(np.minimum(pooled_frequency, 1 - pooled_frequency).clip(0))) / _TRUE_ANGLES[1]
    lower_index = np.clip(grid_position.astype(np.int32), 1, len(_TRUE_ANGLES) - 2)
    angle_indices, weight = np.stack([lower_index, lower_index + 1]), np.clip(grid_position - lower_index, 0, 1)
    raw_z = np.abs(y - x) / math.sqrt(variance)
    score = raw_z
    for _ in range(_CALIBRATION_ITERATION_COUNT):
        bins = np.minimum(score / _SCORE_BIN_WIDTH, _SCORE_BIN_COUNT - 1).astype(np.int32)
        masses = np.zeros((len(_TRUE_ANGLES), bins.max() + 1))
        _accumulate_masses(first.probabilities, second.probabilities, bins, masses)
        tail_probabilities = np.cumsum(masses[:, ::-1], axis=1)[:, ::-1] - masses / 2
        lower_score, upper_score = -special.ndtri(tail_probabilities[angle_indices, bins].clip(1e-300, 1) / 2)
        score = (1 - weight) * lower_score + weight * upper_score
    return _CorrectionTable(first.angles, second.angles, score - raw_z, math.sqrt(variance))


@kernel
def _accumulate_masses(first: Floats, second: Floats, bins: Ints, masses: Floats) -> None:
    """Add the probability of each outcome pair (x, y) to ``masses[true angle, bins[x, y]]``."""
    for angle_index in range(len(masses)):
        for x in range(bins.shape[0]):
            for y in range(bins.shape[1]):
                masses[angle_index, np.uint32(bins[x, y])] += first[angle_index, x] * second[angle_index, y]


@kernel
def _apply_correction(pairs: FrequencyPairs, snps: Ints, table: _CorrectionTable, z: Floats) -> None:
    """Add the bilinearly interpolated correction from ``table`` to ``z[snps]``, in place."""
    correction = table.correction
    for snp in snps:
        variance = (
            pairs.read_variance[0, snp]
            + pairs.read_variance[1, snp]
            + pairs.drift_variance[0, snp]
            + pairs.drift_variance[1, snp]
        )
        x, y = _rescale_angles(pairs.angle[0, snp], pairs.angle[1, snp], table.standard_deviation / math.sqrt(variance))
        row, row_weight = _locate_in_grid(table.first_angles, x)
        column, column_weight = _locate_in_grid(table.second_angles, y)
        upper = (1 - column_weight) * correction[row, column] + column_weight * correction[row, column + 1]
        lower = (1 - column_weight) * correction[row + 1, column] + column_weight * correction[row + 1, column + 1]
        z[snp] = max(z[snp] + (1 - row_weight) * upper + row_weight * lower, 0) if x != y else 0


@inlined
def _rescale_angles(x: float, y: float, scale: float) -> tuple[float, float]:
    """Map two angles to a table's variance, preserving their standardised difference.

    Their standardised distance from the nearer boundary is preserved as far as the range allows.
    """
    if x + y > math.pi:
        x, y = math.pi - x, math.pi - y
    excess = min(max(scale * (x + y) - math.pi, 0) / 2, scale * max(min(x, y), 0))
    return scale * x - excess, scale * y - excess


@inlined
def _locate_in_grid(grid: Floats, value: float) -> tuple[int, float]:
    """Return the index of the ``grid`` interval that contains ``value``, and the fractional position in it."""
    low, length = 0, len(grid) - 1
    while length > 1:
        low += (length // 2) * (grid[low + length // 2] <= value)
        length -= length // 2
    return low, min(max((value - grid[low]) / (grid[low + 1] - grid[low]), 0), 1)
