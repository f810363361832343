"""Frequency increment tests (Feder et al. 2014): t-tests of increments standardised by their drift variance."""

import numpy as np

from sewall.core import Flags, Floats, Ints, divide_or_nan
from sewall.selection.endpoints import Endpoints, SampleReads
from sewall.selection.experiment import Experiment, Outcome
from sewall.selection.p_values import compute_student_log_p

_MIN_VARIANCE = 1e-20


def compute_fit1(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Test the increments between consecutive samples of one line, skipping samples without reads."""
    reads = SampleReads.from_counts(experiment, experiment.columns[0], allele_counts, coverage)
    generations = experiment.generations[0]
    time_indices = np.arange(len(generations))[:, None]
    previous_indices = np.maximum.accumulate(np.where(reads.has_reads, time_indices, -1))[:-1]
    frequency = reads.clipped_frequency
    previous_frequency = np.take_along_axis(frequency, previous_indices.clip(0), axis=0)
    elapsed = generations[1:, None] - generations[previous_indices.clip(0)]
    increments = (frequency[1:] - previous_frequency) / np.sqrt(
        2 * previous_frequency * (1 - previous_frequency) * elapsed
    )
    return _compute_t_test(
        increments, reads.has_reads[1:] & (previous_indices >= 0), reads.inverse_coverage[1:] / (2 * elapsed), 0
    )


def compute_fit2(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Test the increments between the endpoints of several lines."""
    endpoints = Endpoints.from_counts(experiment, allele_counts, coverage)
    x = endpoints.first.clipped_frequency
    increments = (endpoints.last.clipped_frequency - x) / np.sqrt(2 * x * (1 - x) * endpoints.durations)
    # A shared founder's error shifts all increments equally, so their sample variance omits it.
    weights = endpoints.has_reads / np.maximum(endpoints.has_reads.sum(axis=0), 1) / np.sqrt(2 * endpoints.durations)
    founder_variance = (
        weights * (endpoints.sum_by_founder(weights) - weights) * endpoints.first.sampling_variance
    ).sum(axis=0)
    return _compute_t_test(
        increments, endpoints.has_reads, endpoints.last.inverse_coverage / (2 * endpoints.durations), founder_variance
    )


def _compute_t_test(
    increments: Floats, is_used: Flags, read_variance: Floats, founder_variance: Floats | float
) -> Outcome:
    """Test whether the mean of ``increments[increment, SNP]``, masked by ``is_used``, is zero.

    If all increments are equal, as when every line fixes, ``read_variance`` replaces their sample variance.
    ``founder_variance`` is added to the variance of the mean.
    """
    increment_counts = is_used.sum(axis=0)
    mean = divide_or_nan((increments * is_used).sum(axis=0), increment_counts)
    variance = divide_or_nan(((increments - mean) ** 2 * is_used).sum(axis=0), increment_counts - 1)
    variance = np.where(
        variance < _MIN_VARIANCE, divide_or_nan((read_variance * is_used).sum(axis=0), increment_counts), variance
    )
    t = mean / np.sqrt(divide_or_nan(variance, increment_counts) + founder_variance)
    return {"statistic": np.abs(t), "log_p": compute_student_log_p(t, increment_counts - 1)}
