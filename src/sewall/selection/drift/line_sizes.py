"""The effective size that a scan assumes for each line, estimated from the data or specified by the user."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.core import Workers, format_count
from sewall.selection.drift.jackknife import (
    ALL_REPLICATES,
    CHROMOSOME_CLASSES,
    BlockSums,
    select_pooled_estimates,
    sum_estimator_terms,
)
from sewall.selection.drift.temporal import (
    ESTIMATORS,
    combine_terms,
    compute_between_line_terms,
)
from sewall.selection.experiment import Experiment
from sewall.selection.inputs.genome import GenomeWindows
from sewall.selection.inputs.io import CountDataset
from sewall.selection.inputs.lines import LineSet, ReplicateLine

MIN_NE_SNP_COUNT = 200

_MIN_COPY_COUNT = 2
_X_TO_AUTOSOME_RATIO = 0.75  # of Ne, at an even sex ratio


@dataclass(frozen=True, eq=False)
class DriftModel:
    """The effective sizes that a scan assumes, with the estimates from the data.

    Attributes
    ----------
    line_set
        The replicate lines.
    drift_copies
        Ploidy times the assumed Ne, keyed by (treatment, replicate, on_x).
    estimates, window_estimates
        Estimated Ne, genome-wide and in windows.
    specified_ne
        The user's Ne for the autosomes and for the X; None where it is estimated.
    notes
        Warnings about the assumed Ne.
    """

    line_set: LineSet
    drift_copies: Mapping[tuple[str, str, bool], float]
    estimates: pl.DataFrame
    window_estimates: pl.DataFrame
    specified_ne: tuple[float | None, float | None]
    notes: list[str]

    @property
    def is_ne_specified(self) -> bool:
        return self.specified_ne[0] is not None

    def build_experiment(self, lines: Sequence[ReplicateLine], on_x: bool, dominance: float = 0.5) -> Experiment:
        """Build the ``Experiment`` of ``lines`` with their assumed effective sizes."""
        drift_copies = np.array([self.drift_copies[line.treatment, line.replicate, on_x] for line in lines])
        return self.line_set.build_experiment(lines, drift_copies, on_x=on_x, dominance=dominance)


def estimate_drift(
    dataset: CountDataset, workers: Workers, *, ne: float | None = None, ne_x: float | None = None
) -> DriftModel:
    """Build the drift model of ``dataset``.

    ``ne`` and ``ne_x`` (in individuals) override the estimates, which are still computed for comparison.
    """
    line_set = dataset.line_set
    windows = GenomeWindows.from_genome(dataset.genome, dataset.is_on_x)
    sums_by_treatment: dict[str, BlockSums] = {}
    # A single endpoint comes last, since its estimate depends on that of another treatment.
    for treatment in sorted(line_set.treatments, key=lambda name: _is_single_endpoint(line_set, name)):
        sums_by_treatment[treatment] = _sum_treatment_terms(dataset, treatment, sums_by_treatment, windows, workers)
    treatment_sums = [sums_by_treatment[treatment] for treatment in line_set.treatments]
    estimates = pl.concat(block_sums.estimate_genome_wide() for block_sums in treatment_sums)
    window_estimates = pl.concat(block_sums.estimate_by_window() for block_sums in treatment_sums)

    estimate_rows = estimates.select("treatment", "replicate", "chromosomes", "ne", "snps").rows()
    estimate_by_key = {row[:3]: row[3:] for row in estimate_rows}
    specified_ne = (ne, ne if ne_x is None else ne_x)
    drift_copies = {}
    for line in line_set.lines:
        for on_x, class_ne in zip((False, True), specified_ne, strict=True):
            line_ne = _select_ne_estimate(estimate_by_key, line, on_x) if class_ne is None else class_ne
            drift_copies[line.treatment, line.replicate, on_x] = max(line_ne * line_set.ploidy, _MIN_COPY_COUNT)
    notes = _build_drift_notes(estimates, specified_ne)
    return DriftModel(line_set, drift_copies, estimates, window_estimates, specified_ne, notes)


def _is_single_endpoint(line_set: LineSet, treatment: str) -> bool:
    """Return whether ``treatment`` consists of one line with one sample."""
    return not line_set.has_time_series(treatment) and len(line_set.get_lines(treatment)) == 1


def _sum_treatment_terms(
    dataset: CountDataset,
    treatment: str,
    sums_by_treatment: Mapping[str, BlockSums],
    windows: GenomeWindows,
    workers: Workers,
) -> BlockSums:
    """Sum the default estimator's terms for ``treatment``. ``sums_by_treatment`` holds those of earlier calls."""
    lines = dataset.line_set.get_lines(treatment)
    if dataset.line_set.has_time_series(treatment):
        return sum_estimator_terms(dataset, lines, windows, [ESTIMATORS["P.planII"]], workers)[0]
    # Endpoints only: compare each line with the next, or a single line with a line of another treatment.
    reference_lines, reference_drift = lines[1:] + lines[:1], None
    if len(lines) == 1:
        other_treatments = [name for name in dataset.line_set.treatments if name != treatment]
        reference_treatment = min(other_treatments, key=lambda name: _is_single_endpoint(dataset.line_set, name))
        reference_lines = dataset.line_set.get_lines(reference_treatment)[:1]
        if not _is_single_endpoint(dataset.line_set, reference_treatment):
            reference_sums = sums_by_treatment[reference_treatment].sums[:-1].sum(axis=(1, 2))
            reference_drift = max(float(combine_terms(reference_sums)), 0)
    pairs = [
        line._replace(samples=(reference_line.samples[-1]._replace(generation=0), *line.samples))
        for line, reference_line in zip(lines, reference_lines, strict=True)
    ]
    estimator = functools.partial(compute_between_line_terms, first_drift_variance=reference_drift)
    return sum_estimator_terms(dataset, pairs, windows, [estimator], workers)[0]


def _select_ne_estimate(
    estimate_by_key: Mapping[tuple[str, ...], tuple[float, ...]], line: ReplicateLine, on_x: bool
) -> float:
    """Return the first estimate based on ``MIN_NE_SNP_COUNT`` SNPs or, failing that, the one based on the most SNPs.

    The order of preference is the line itself, then all lines, then both on the other chromosome class, rescaled.
    """
    replicates = [line.replicate, ALL_REPLICATES] if len(line.samples) > 1 else [ALL_REPLICATES]
    scales = {
        CHROMOSOME_CLASSES[on_x]: 1.0,
        CHROMOSOME_CLASSES[not on_x]: _X_TO_AUTOSOME_RATIO if on_x else 1 / _X_TO_AUTOSOME_RATIO,
    }
    candidates = []
    for chromosome_class, scale in scales.items():
        for replicate in replicates:
            ne, snp_count = estimate_by_key.get((line.treatment, replicate, chromosome_class), (None, 0))
            if ne is not None:
                candidates.append((snp_count, ne * scale))
    if reliable_estimates := [ne for snp_count, ne in candidates if snp_count >= MIN_NE_SNP_COUNT]:
        return reliable_estimates[0]
    return max(candidates[::-1], key=lambda candidate: candidate[0], default=(0, np.inf))[1]


def _build_drift_notes(estimates: pl.DataFrame, specified_ne: tuple[float | None, float | None]) -> list[str]:
    """Return notes if Ne is estimated from too few SNPs, or if the specified Ne is well above the estimate."""
    pooled_estimates = select_pooled_estimates(estimates)
    if specified_ne[0] is None and (snp_count := max(pooled_estimates["snps"], default=0)) < MIN_NE_SNP_COUNT:
        return [
            f"Ne is estimated from only {format_count(snp_count, 'SNP')}, so selection is mistaken for drift. "
            "Give --ne if you know it."
        ]
    notes = {}
    for chromosome_class, ne, high, snp_count in pooled_estimates.select("chromosomes", "ne", "high", "snps").rows():
        class_ne = specified_ne[CHROMOSOME_CLASSES.index(chromosome_class)]
        if class_ne and snp_count >= MIN_NE_SNP_COUNT and high and class_ne > 1.25 * high:
            notes[chromosome_class] = (
                f"The given Ne, {class_ne:g}, is above the estimate of {ne:.0f} on the {chromosome_class}, "
                "so the p-values may be too small."
            )
    return list(notes.values())
