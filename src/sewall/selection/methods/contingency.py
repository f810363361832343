"""Chi-square and Cochran-Mantel-Haenszel (CMH) tests, classical and adapted to drift and pooling (Spitzer et al. 2020).

All tests take ``allele_counts`` and ``coverage`` of shape (SNP, column).
"""

import numpy as np

from sewall.core import Floats, Ints, divide_or_nan
from sewall.selection.endpoints import Endpoints, SampleReads, compute_drift_variance
from sewall.selection.experiment import Experiment, Outcome
from sewall.selection.p_values import compute_chi_square_log_p


def compute_chi2(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Compute the chi-square test of the first line's endpoints, with Yates's correction truncated at zero."""
    excess, variance, read_totals = _compute_table_moments(Endpoints.from_counts(experiment, allele_counts, coverage))
    corrected = np.maximum(np.abs(excess[0]) - 0.5, 0)
    return _build_outcome(divide_or_nan(corrected**2, variance[0] * (1 - 1 / read_totals[0])))


def compute_cmh(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Compute the continuity-corrected CMH test of all lines' endpoints."""
    excess, variance, _ = _compute_table_moments(Endpoints.from_counts(experiment, allele_counts, coverage))
    total = np.abs(excess.sum(axis=0))
    is_corrected = total >= 0.5 - 1e-9  # as in R's mantelhaen.test, with a rounding tolerance
    return _build_outcome(divide_or_nan((total - 0.5 * is_corrected) ** 2, variance.sum(axis=0)))


def _compute_table_moments(endpoints: Endpoints) -> tuple[Floats, Floats, Floats]:
    """Return each 2 x 2 table's observed minus expected first cell, its hypergeometric variance, and its total.

    Each has shape (line, SNP). The reads of a shared founder are divided among its lines.
    """
    first_allele_counts = endpoints.first.allele_counts / endpoints.founder_line_counts
    first_coverage = endpoints.first.coverage / endpoints.founder_line_counts
    read_totals = np.maximum(first_coverage + endpoints.last.coverage, 1 + 1e-9)
    allele_totals = first_allele_counts + endpoints.last.allele_counts
    frequency = allele_totals / read_totals
    return (
        (first_allele_counts - first_coverage * frequency) * endpoints.has_reads,
        first_coverage * endpoints.last.coverage * frequency * (1 - frequency) / (read_totals - 1),
        read_totals,
    )


def compute_er_chi2(experiment: Experiment, allele_counts: Ints, coverage: Ints, *, all_times: bool = False) -> Outcome:
    """Compute the adapted chi-square test of one line. ``all_times`` also uses the intermediate samples."""
    endpoints = Endpoints.from_counts(experiment, allele_counts, coverage)
    x, y = endpoints.first.clipped_frequency, endpoints.last.frequency
    mean_frequency = (x + y) / 2
    drift_variance = _compute_endpoint_drift(x, endpoints)
    if all_times:
        reads = SampleReads.from_counts(experiment, experiment.columns, allele_counts, coverage)
        trajectory = reads.clipped_frequency
        drift_variance = _compute_trajectory_drift(experiment, reads, trajectory)
        trajectory[:, -1] = y
        mean_frequency = (trajectory * reads.has_reads).sum(axis=1) / np.maximum(reads.has_reads.sum(axis=1), 1)
    final_variance = _compute_final_variance(endpoints, mean_frequency, drift_variance)
    variance = x * (1 - x) * endpoints.first.sampling_variance + final_variance
    return _build_outcome(divide_or_nan((x - y) ** 2, variance * endpoints.has_reads)[0])


def compute_er_cmh(experiment: Experiment, allele_counts: Ints, coverage: Ints, *, all_times: bool = False) -> Outcome:
    """Compute the adapted CMH test of all lines. ``all_times`` also uses the intermediate samples."""
    endpoints = Endpoints.from_counts(experiment, allele_counts, coverage)
    x = _compute_founder_frequencies(endpoints)
    y = endpoints.last.frequency
    drift_variance = _compute_endpoint_drift(x, endpoints)
    if all_times:
        reads = SampleReads.from_counts(experiment, experiment.columns, allele_counts, coverage)
        drift_variance = _compute_trajectory_drift(
            experiment, reads, np.concatenate([x[:, None], reads.frequency[:, 1:]], axis=1)
        )
    weights = endpoints.has_reads / (endpoints.first.inverse_coverage + endpoints.last.inverse_coverage)
    founder_variance = endpoints.sum_by_founder(weights) * x * (1 - x) * endpoints.first.sampling_variance
    final_variance = _compute_final_variance(endpoints, (x + y) / 2, drift_variance)
    variance = (weights * (founder_variance + weights * final_variance)).sum(axis=0)
    return _build_outcome(divide_or_nan((weights * (x - y)).sum(axis=0) ** 2, variance))


def _compute_founder_frequencies(endpoints: Endpoints) -> Floats:
    """Return the founder frequencies. If all are fixed for one allele, the first with reads gets a pseudocount."""
    x = endpoints.first.frequency
    is_fixed = ((x == 0) | ~endpoints.has_reads).all(axis=0) | ((x == 1) | ~endpoints.has_reads).all(axis=0)
    founder_columns = endpoints.experiment.columns[:, :1]
    is_first = founder_columns == founder_columns[endpoints.has_reads.argmax(axis=0), 0]
    return np.where(is_fixed & is_first, endpoints.first.clipped_frequency, x)


def _compute_final_variance(endpoints: Endpoints, frequency: Floats, drift_variance: Floats) -> Floats:
    """Return the variance of the last sample's frequency from sampling and drift."""
    return (
        frequency * (1 - frequency) * endpoints.last.sampling_variance
        + (1 - endpoints.last.sampling_variance) * drift_variance
    )


def _compute_endpoint_drift(initial_frequency: Floats, endpoints: Endpoints) -> Floats:
    """Return the drift variance over each line's duration, at ``initial_frequency``."""
    return initial_frequency * (1 - initial_frequency) * endpoints.drift_variance


def _compute_trajectory_drift(experiment: Experiment, reads: SampleReads, trajectory: Floats) -> Floats:
    """Sum the drift variance over the sampling intervals, each at the last observed frequency of ``trajectory``."""
    interval_variances = compute_drift_variance(experiment, np.diff(experiment.generations).clip(0))
    total = np.zeros_like(trajectory[:, 0])
    last_frequency = trajectory[:, 0]
    for interval in range(interval_variances.shape[1]):
        last_frequency = np.where(reads.has_reads[:, interval], trajectory[:, interval], last_frequency)
        total += last_frequency * (1 - last_frequency) * interval_variances[:, interval, None]
    return total


def _build_outcome(statistic: Floats) -> Outcome:
    return {"statistic": statistic, "log_p": compute_chi_square_log_p(statistic)}
