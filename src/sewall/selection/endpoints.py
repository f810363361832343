"""Read counts of each line's first and last sample, as arrays of shape (line, SNP) for the closed-form tests."""

import functools
from dataclasses import dataclass

import numpy as np

from sewall.core import Flags, Floats, Ints
from sewall.selection.experiment import Experiment


@dataclass(frozen=True, eq=False)
class SampleReads:
    """Read counts of selected samples, usually one per line.

    Attributes
    ----------
    allele_counts
        Reads of the counted allele, of shape (line, SNP).
    coverage
        Reads of either allele, of shape (line, SNP).
    pool_copies
        Gene copies in each sequenced pool, of shape (line, 1).
    """

    allele_counts: Floats
    coverage: Floats
    pool_copies: Floats

    @staticmethod
    def from_counts(experiment: Experiment, columns: Ints, allele_counts: Ints, coverage: Ints) -> SampleReads:
        """Select ``columns`` from counts of shape (SNP, column). The padding column -1 yields zero reads."""
        counts = [array.T[columns].astype(np.float64) for array in (allele_counts, coverage)]
        for array in counts:
            array[columns < 0] = 0
        return SampleReads(counts[0], counts[1], experiment.pool_copies[columns][..., None])

    @functools.cached_property
    def has_reads(self) -> Flags:
        return self.coverage > 0

    @functools.cached_property
    def inverse_coverage(self) -> Floats:
        """1 / coverage, or 1 at zero coverage, so that sums masked by ``has_reads`` contain no NaN."""
        return np.asarray(1 / np.maximum(self.coverage, 1))

    @functools.cached_property
    def frequency(self) -> Floats:
        return self.allele_counts / np.maximum(self.coverage, 1)

    @functools.cached_property
    def sampling_variance(self) -> Floats:
        """Variance of ``frequency`` from pooling and sequencing, in units of p(1 - p)."""
        return self.inverse_coverage * (1 - 1 / self.pool_copies) + 1 / self.pool_copies

    @property
    def clipped_frequency(self) -> Floats:
        """``frequency``, clipped to one read away from 0 and 1."""
        min_frequency = np.minimum(self.inverse_coverage, 0.5)
        return np.clip(self.frequency, min_frequency, 1 - min_frequency)


@dataclass(frozen=True, eq=False)
class Endpoints:
    """The first and the last sample of each line."""

    experiment: Experiment
    first: SampleReads
    last: SampleReads

    @staticmethod
    def from_counts(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Endpoints:
        """Select each line's first and last sample from counts of shape (SNP, column)."""
        last_columns = get_last_time_point(experiment, experiment.columns)
        first = SampleReads.from_counts(experiment, experiment.columns[:, 0], allele_counts, coverage)
        last = SampleReads.from_counts(experiment, last_columns, allele_counts, coverage)
        return Endpoints(experiment, first, last)

    @functools.cached_property
    def has_reads(self) -> Flags:
        """Whether both samples have reads, of shape (line, SNP)."""
        return self.first.has_reads & self.last.has_reads

    @property
    def durations(self) -> Ints:
        """Generations between the two samples, of shape (line, 1)."""
        generations = self.experiment.generations
        return (get_last_time_point(self.experiment, generations) - generations[:, 0])[:, None]

    @property
    def drift_variance(self) -> Floats:
        """Drift variance between the two samples, in units of p(1 - p), of shape (line, 1)."""
        return compute_drift_variance(self.experiment, self.durations)

    @property
    def founder_line_counts(self) -> Ints:
        """Number of lines that start from each line's founder sample, of shape (line, 1)."""
        return np.asarray(build_shared_founder_matrix(self.experiment).sum(axis=1, keepdims=True))

    def sum_by_founder(self, values: Floats) -> Floats:
        """Replace each row of ``values[line, SNP]`` by its sum over the lines with the same founder sample.

        With weights w and founder variances v, the weighted sum of the founder frequencies has the variance
        ``sum(w * sum_by_founder(w) * v)``.
        """
        shares_founder = build_shared_founder_matrix(self.experiment)
        return values if shares_founder.sum() == len(shares_founder) else shares_founder @ values


def build_shared_founder_matrix(experiment: Experiment) -> Flags:
    """Return whether two lines have the same first sample, of shape (line, line)."""
    founder_columns = experiment.columns[:, 0]
    return np.asarray(founder_columns[:, None] == founder_columns)


def get_last_time_point(experiment: Experiment, values: Ints) -> Ints:
    """Return each line's last valid entry of ``values[line, time point]``."""
    return values[np.arange(len(values)), experiment.time_point_counts - 1]


def compute_drift_variance(experiment: Experiment, generations: Ints) -> Floats:
    """Return the drift variance after ``generations``, in units of p(1 - p). Axis 0 indexes the lines."""
    copy_counts = experiment.drift_copies.reshape(-1, *[1] * (generations.ndim - 1))
    return np.asarray(-np.expm1(generations * np.log1p(-1 / copy_counts)))


def compute_angle(frequency: Floats) -> Floats:
    """Return 2 asin(sqrt(frequency)), the transform that stabilises the variance of drift and sampling."""
    return np.asarray(2 * np.arcsin(np.sqrt(frequency)))
