"""Parallel change among lines. Shared selection lowers the temporal estimate of Ne, not the between-line one."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sewall.selection.drift.line_sizes import MIN_NE_SNP_COUNT, DriftModel
from sewall.selection.drift.temporal import (
    ESTIMATORS,
    MAX_DRIFT_VARIANCE,
    Estimator,
    SamplePair,
    combine_terms,
    compute_between_line_terms,
)
from sewall.selection.endpoints import Endpoints, SampleReads
from sewall.selection.inputs.io import CountDataset
from sewall.selection.inputs.lines import ReplicateLine

_DIAGNOSTIC_SNP_COUNT, _CONTRAST_SNP_COUNT = 2000, 20_000
_MAX_NEUTRAL_DIVERGENCE_RATIO = 4  # temporal over between-line divergence
_MIN_DRIFT_TO_SAMPLING_RATIO = 0.1  # less drift than this fraction of the sampling variance is undetectable


class _Divergence(NamedTuple):
    """Two estimates of drift time, in generations divided by gene copies."""

    temporal: float  # between each line's first and last sample
    between_lines: float  # between the last samples of different lines, per line


def estimate_contrast_drift(dataset: CountDataset, drift: DriftModel) -> DriftModel:
    """Rescale the estimated sizes to the between-line divergence, since adaptation shared by treatments cancels."""
    drift_copies = dict(drift.drift_copies)
    estimated_classes = [on_x for on_x in dataset.on_x_values if drift.specified_ne[on_x] is None]
    for lines, on_x in itertools.product(_get_replicated_series(dataset), estimated_classes):
        if divergence := _estimate_divergence(dataset, lines, on_x, _CONTRAST_SNP_COUNT):
            scale = max(divergence.temporal / divergence.between_lines, 1)
            for line in lines:
                drift_copies[line.treatment, line.replicate, on_x] *= scale
    return replace(drift, drift_copies=drift_copies)


def build_parallelism_notes(dataset: CountDataset) -> list[str]:
    """Return a note on each treatment whose temporal divergence exceeds its between-line divergence beyond drift."""
    notes = []
    for lines in _get_replicated_series(dataset):
        divergence = _estimate_divergence(dataset, lines, dataset.on_x_values[0], _DIAGNOSTIC_SNP_COUNT)
        if divergence and divergence.temporal > _MAX_NEUTRAL_DIVERGENCE_RATIO * divergence.between_lines:
            subject = f"The {lines[0].treatment} lines" if lines[0].treatment else "The lines"
            ne = np.mean([line.duration for line in lines]) / divergence.between_lines / dataset.line_set.ploidy
            notes.append(
                f"{subject} changed in parallel, as if these SNPs were chosen for their change or most are under "
                f"selection. So the estimate of Ne is too low: the divergence among the lines gives {ne:,.0f}."
            )
    return notes


def _get_replicated_series(dataset: CountDataset) -> list[list[ReplicateLine]]:
    """Return the lines of each treatment that has at least two lines, all with a time series."""
    groups = map(dataset.line_set.get_lines, filter(dataset.line_set.has_time_series, dataset.line_set.treatments))
    return [lines for lines in groups if len(lines) > 1]


def _estimate_divergence(
    dataset: CountDataset, lines: Sequence[ReplicateLine], on_x: bool, max_snp_count: int
) -> _Divergence | None:
    """Estimate both divergences from up to ``max_snp_count`` SNPs. Return None if too few are informative."""
    counts = dataset.read_subsample(max_snp_count, on_x)
    is_common = dataset.line_set.find_common_snps(*counts)
    endpoints, neighbour_endpoints = (
        Endpoints.from_counts(dataset.line_set.build_experiment(ordered_lines, np.ones(len(lines)), on_x=on_x), *counts)
        for ordered_lines in (lines, [*lines[1:], lines[0]])
    )
    if (is_common & (endpoints.has_reads & neighbour_endpoints.has_reads).any(axis=0)).sum() < MIN_NE_SNP_COUNT:
        return None
    median_sampling_variance = float(np.median(endpoints.last.sampling_variance[endpoints.has_reads]))
    min_variance = _MIN_DRIFT_TO_SAMPLING_RATIO * median_sampling_variance

    def estimate_drift_time(estimator: Estimator, first: SampleReads, last: SampleReads) -> float:
        pair = SamplePair(first, last, np.inf, dataset.line_set.ploidy, is_common)
        variance = combine_terms(np.array([(term * pair.is_used).sum() for term in estimator(pair)]))
        return float(-np.log1p(-np.clip(variance, min_variance, MAX_DRIFT_VARIANCE)))

    return _Divergence(
        temporal=estimate_drift_time(ESTIMATORS["P.planII"], endpoints.first, endpoints.last),
        between_lines=estimate_drift_time(compute_between_line_terms, endpoints.last, neighbour_endpoints.last),
    )
