"""Likelihood-ratio tests of frequency shifts on the angular scale (Kelly and Hughes 2019)."""

import numpy as np

from sewall.core import Floats, Ints, divide_or_nan
from sewall.selection.endpoints import Endpoints, compute_angle
from sewall.selection.experiment import Experiment, Outcome
from sewall.selection.p_values import compute_chi_square_log_p

_MIN_COMMON_FREQUENCY = 0.05  # minor allele frequency required to estimate the null variance
_MIN_QUARTILE_SNP_COUNT = 100
_NORMAL_INTERQUARTILE_RANGE = 1.349


def compute_lrt1(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Test one shift common to all lines against no shift. Counts have shape (SNP, column)."""
    endpoints = Endpoints.from_counts(experiment, allele_counts, coverage)
    shifts, precision, shrinkage = _compute_precision_terms(endpoints)
    statistic = divide_or_nan((precision * shrinkage * shifts).sum(axis=0) ** 2, (precision * shrinkage).sum(axis=0))
    return {"statistic": statistic, "log_p": compute_chi_square_log_p(statistic)}


def compute_lrt2(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Test a separate shift in each line against no shift. Counts have shape (SNP, column)."""
    endpoints = Endpoints.from_counts(experiment, allele_counts, coverage)
    shifts, precision, shrinkage = _compute_precision_terms(endpoints)
    founder_shift = endpoints.sum_by_founder(precision * shifts) * _compute_founder_variance(endpoints) * shrinkage
    line_counts = endpoints.has_reads.sum(axis=0)
    statistic = np.where(
        line_counts > 0, np.maximum((precision * shifts * (shifts - founder_shift)).sum(axis=0), 0), np.nan
    )
    return {"statistic": statistic, "log_p": compute_chi_square_log_p(statistic, np.maximum(line_counts, 1))}


def _compute_precision_terms(endpoints: Endpoints) -> tuple[Floats, Floats, Floats]:
    """Return the shifts, their precision without the founder's sampling variance, and the shrinkage due to it.

    Each has shape (line, SNP). Lines with one founder share its error, so the covariance matrix is inverted by the
    Sherman-Morrison formula.
    """
    drift_variance = endpoints.durations / endpoints.experiment.drift_copies[:, None]
    precision = endpoints.has_reads / (
        drift_variance + 1 / endpoints.last.pool_copies + endpoints.last.inverse_coverage
    )
    return (
        _compute_shifts(endpoints),
        precision,
        1 / (1 + _compute_founder_variance(endpoints) * endpoints.sum_by_founder(precision)),
    )


def _compute_shifts(endpoints: Endpoints) -> Floats:
    return compute_angle(endpoints.last.frequency) - compute_angle(endpoints.first.frequency)


def _compute_founder_variance(endpoints: Endpoints) -> Floats:
    return 1 / endpoints.first.pool_copies + endpoints.first.inverse_coverage


def estimate_null_variance(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Experiment:
    """Return ``experiment`` with ``drift_copies`` estimated as published, from the quartiles of the shifts."""
    endpoints = Endpoints.from_counts(experiment, allele_counts, coverage)
    drift_copies = experiment.drift_copies.copy()
    sampling_variance = (
        _compute_founder_variance(endpoints) + 1 / endpoints.last.pool_copies + endpoints.last.inverse_coverage
    )
    is_common = endpoints.has_reads & (np.abs(endpoints.first.frequency - 0.5) <= 0.5 - _MIN_COMMON_FREQUENCY)
    for line, (shifts, is_used) in enumerate(zip(_compute_shifts(endpoints), is_common, strict=True)):
        if is_used.sum() >= _MIN_QUARTILE_SNP_COUNT:
            lower_quartile, upper_quartile = np.quantile(shifts[is_used], [0.25, 0.75])
            total_variance = ((upper_quartile - lower_quartile) / _NORMAL_INTERQUARTILE_RANGE) ** 2
            drift_variance = total_variance - sampling_variance[line, is_used].mean()
            drift_copies[line] = endpoints.durations[line, 0] / drift_variance if drift_variance > 0 else np.inf
    return experiment._replace(drift_copies=drift_copies)
