"""Selection coefficients of candidate SNPs, with confidence intervals, from the hidden Markov model."""

import numpy as np
import polars as pl

from sewall.core import Floats, Ints, Workers, split_into_batches
from sewall.selection.drift.line_sizes import DriftModel
from sewall.selection.inputs.io import CountDataset
from sewall.selection.inputs.lines import ReplicateLine
from sewall.selection.methods import clear
from sewall.selection.scan_analysis.comparisons import Comparison, TemporalChange

MAX_FITTED_SNP_COUNT = 2000  # candidates for which s is fitted by the hidden Markov model

_MIN_BATCH_SIZE = 500  # SNPs; each batch recomputes the transition matrices
_FIT_COLUMNS = ("s", "s_low", "s_high", "h")


def estimate_coefficients(
    dataset: CountDataset, comparison: Comparison, rows: Ints, dominance: float, workers: Workers
) -> pl.DataFrame:
    """Return a table of the two compared frequencies and of s at ``rows``, with its 95 % confidence interval."""

    def fit_batch(batch: slice) -> Floats:
        allele_counts, coverage = dataset.block_store.read_rows(rows[batch])
        values = np.full((6, len(coverage)), np.nan)
        for on_x in dataset.on_x_values:
            if (in_class := dataset.is_on_x[rows[batch]] == on_x).any():
                class_counts = allele_counts[in_class], coverage[in_class]
                values[:, in_class] = _fit_comparison(comparison, on_x, dominance, *class_counts)
        return values

    batches = split_into_batches(len(rows), max(-(-len(rows) // workers.count), _MIN_BATCH_SIZE))
    values = np.hstack([np.empty((6, 0)), *workers.map(fit_batch, batches)])
    sides = ("start", "end") if isinstance(comparison, TemporalChange) else ("control", "treatment")
    column_names = (*(f"{side}_freq" for side in sides), *_FIT_COLUMNS)
    table = pl.DataFrame(dict(zip(column_names, values, strict=True)), nan_to_null=True)
    return table if np.isnan(dominance) else table.drop("h")


def _fit_comparison(
    comparison: Comparison, on_x: bool, dominance: float, allele_counts: Ints, coverage: Ints
) -> Floats:
    """Return the two frequencies, s, its two bounds and h, of shape (6, SNP). Only time series have the last four."""
    frequencies = np.sin(comparison.compute_statistics(on_x, allele_counts, coverage).frequency_pairs.angle / 2) ** 2
    groups = comparison.line_groups
    if any(len(line.samples) < 2 for group in groups for line in group):
        return np.vstack([frequencies, np.full((4, len(allele_counts)), np.nan)])
    fits = [_fit_lines(comparison.drift, group, on_x, dominance, allele_counts, coverage) for group in groups]
    return np.vstack([frequencies, fits[0] if len(fits) == 1 else _subtract_estimates(*fits)])


def _fit_lines(
    drift: DriftModel, lines: list[ReplicateLine], on_x: bool, dominance: float, allele_counts: Ints, coverage: Ints
) -> Floats:
    """Return s, its bounds and h, of shape (4, SNP). Bounds at a fitted h would be too narrow, and are NaN."""
    experiment = drift.build_experiment(lines, on_x, dominance)
    if np.isnan(dominance) and experiment.ploidy > 1:
        fit = clear.build_scorer(experiment, 0)(allele_counts, coverage)
    else:
        fit = clear.estimate_intervals(experiment, allele_counts, coverage)
    return np.array([fit.get(name, np.full(len(allele_counts), np.nan)) for name in _FIT_COLUMNS])


def _subtract_estimates(control: Floats, treated: Floats) -> Floats:
    """Subtract two results of ``_fit_lines``, adding the margins in quadrature (Zou and Donner 2008).

    An undefined s, as of an allele that was never observed, counts as 0.
    """
    control, treated = (np.where(np.isnan(estimates[0]), 0, estimates[:3]) for estimates in (control, treated))
    s = treated[0] - control[0]
    lower_margin, upper_margin = np.hypot(treated[1:] - treated[0], control[:0:-1] - control[0])
    return np.array([s, s - lower_margin, s + upper_margin, np.full(len(s), np.nan)])
