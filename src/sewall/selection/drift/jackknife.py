"""Tables of Ne, genome-wide and in windows, with block-jackknife confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from sewall.core import Floats, Ints, Workers, divide_or_nan
from sewall.selection.drift.temporal import (
    MAX_DRIFT_VARIANCE,
    Estimator,
    SamplePair,
    combine_terms,
)
from sewall.selection.endpoints import Endpoints
from sewall.selection.inputs.genome import GenomeWindows
from sewall.selection.inputs.io import CountDataset
from sewall.selection.inputs.lines import ReplicateLine

ALL_REPLICATES = "all"  # the `replicate` label of the estimate over all lines
CHROMOSOME_CLASSES = ("autosomes", "X")


@dataclass(frozen=True, eq=False)
class BlockSums:
    """The terms of a temporal estimator, summed over the SNPs of each block. The last term is the SNP count."""

    sums: Floats  # (term, line, block)
    lines: Sequence[ReplicateLine]
    windows: GenomeWindows
    ploidy: int

    def estimate_genome_wide(self) -> pl.DataFrame:
        """Return Ne with its 95 % confidence interval for each line and chromosome class."""
        regions = pl.DataFrame({"chromosomes": CHROMOSOME_CLASSES})
        return self._build_ne_table(self.windows.sum_by_segment(self.sums), regions)

    def estimate_by_window(self) -> pl.DataFrame:
        """Return Ne with its 95 % confidence interval for each line and window."""
        return self._build_ne_table(self.windows.sum_by_window(self.sums), self.windows.table)

    def _build_ne_table(self, sums: Floats, regions: pl.DataFrame) -> pl.DataFrame:
        """Return a row per region for each line and for all lines, from ``sums[term, line, region, unit]``.

        The confidence interval is from a jackknife over the units that have SNPs.
        """
        totals = sums.sum(axis=-1)
        snp_counts = np.concatenate([sums[-1], sums[-1].max(axis=0, keepdims=True)])
        rates = self._compute_drift_rates(totals)
        jackknife_rates = self._compute_drift_rates(totals[..., None] - sums)
        has_snps = snp_counts > 0
        unit_counts = has_snps.sum(axis=-1)
        mean = divide_or_nan((jackknife_rates * has_snps).sum(axis=-1), unit_counts)
        sum_of_squares = ((jackknife_rates - mean[..., None]) ** 2 * has_snps).sum(axis=-1)
        variance = divide_or_nan(sum_of_squares * (unit_counts - 1), unit_counts)
        margin = special.stdtrit(np.where(unit_counts > 1, unit_counts - 1, np.nan), 0.975) * np.sqrt(variance)
        rates_by_column = {"ne": rates, "low": rates + margin, "high": rates - margin}
        with np.errstate(divide="ignore"):  # zero drift gives an infinite Ne
            columns = {name: 1 / (self.ploidy * np.abs(rate.clip(0))).ravel() for name, rate in rates_by_column.items()}
        replicates = [*(line.replicate for line in self.lines), ALL_REPLICATES]
        labels = pl.DataFrame({"treatment": self.lines[0].treatment, "replicate": replicates})
        values = pl.DataFrame(columns | {"snps": snp_counts.sum(axis=-1).ravel().astype(np.int64)}, nan_to_null=True)
        return labels.join(regions, how="cross", maintain_order="left_right").hstack(values).filter(pl.col("snps") > 0)

    def _compute_drift_rates(self, sums: Floats) -> Floats:
        """Return the drift per generation from ``sums[term, line, ...]``, followed by its mean over the lines."""
        durations = np.array([line.duration for line in self.lines]).reshape(-1, *[1] * (sums.ndim - 2))
        rates = -np.log1p(-np.minimum(combine_terms(sums[:-1]), MAX_DRIFT_VARIANCE)) / durations
        return np.concatenate([rates, [divide_or_nan(np.nansum(rates, axis=0), np.isfinite(rates).sum(axis=0))]])


def sum_estimator_terms(
    dataset: CountDataset,
    lines: Sequence[ReplicateLine],
    windows: GenomeWindows,
    estimators: Sequence[Estimator],
    workers: Workers,
    *,
    census: float = np.inf,
    min_frequency: float | None = None,
) -> list[BlockSums]:
    """Sum the terms of all ``estimators`` between each line's first and last sample, in one pass over the counts.

    Parameters
    ----------
    dataset
        The counts.
    lines
        Lines of one treatment.
    windows
        Defines the blocks over which terms are summed.
    estimators
        Functions from ``temporal``.
    workers
        Executes one task per stored block.
    census, min_frequency
        As in ``temporal.SamplePair``.

    Returns
    -------
    One ``BlockSums`` per estimator.
    """
    line_set = dataset.line_set
    experiments = [line_set.build_experiment(lines, np.ones(len(lines)), on_x=on_x) for on_x in (False, True)]

    def sum_stored_block(store_index: int) -> list[tuple[Ints, list[Floats]]]:
        """Return, per chromosome class, the indices of the jackknife blocks and each estimator's sums in them."""
        class_results = []
        for on_x, rows, *counts in dataset.split_by_chromosome_class(dataset.block_store.read_block(store_index)):
            endpoints = Endpoints.from_counts(experiments[on_x], *counts)
            is_common = line_set.find_common_snps(*counts)
            pair = SamplePair(endpoints.first, endpoints.last, census, line_set.ploidy, is_common, min_frequency)
            block_indices = windows.block_indices[rows]
            block_starts = np.flatnonzero(np.diff(block_indices, prepend=-1))
            estimator_sums = []
            for estimator in estimators:
                terms = (*estimator(pair), np.ones(1))
                sums = [np.add.reduceat(term * pair.is_used, block_starts, axis=1) for term in terms]
                estimator_sums.append(np.array(sums))
            class_results.append((block_indices[block_starts], estimator_sums))
        return class_results

    totals: list[Floats] = []
    for class_results in workers.map(sum_stored_block, dataset.block_store.block_indices):
        for block_indices, estimator_sums in class_results:
            totals = totals or [np.zeros((*sums.shape[:2], len(windows.block_slots))) for sums in estimator_sums]
            for total, sums in zip(totals, estimator_sums, strict=True):
                np.add.at(total.T, block_indices, sums.T)
    return [BlockSums(total, lines, windows, line_set.ploidy) for total in totals]


def select_pooled_estimates(estimates: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of an Ne table that hold the estimates over all lines."""
    return estimates.filter(pl.col("replicate") == ALL_REPLICATES)


def drop_empty_treatment_column(table: pl.DataFrame) -> pl.DataFrame:
    """Drop the ``treatment`` column if the design has no treatments."""
    return table if (table["treatment"] != "").any() else table.drop("treatment")
