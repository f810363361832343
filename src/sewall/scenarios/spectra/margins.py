"""Observed and fitted spectra summed to single samples and to pairs, for the figures and the table of residuals."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.core import Floats, Ints, divide_or_nan
from sewall.data import fold_spectrum
from sewall.scenarios.spectra.observed import ObservedSpectra, sum_to_axes


@dataclass(frozen=True, kw_only=True, eq=False)
class Margin:
    """The spectrum of one sample or of a pair. Arrays have an axis of bins per sample, and are NaN where not fitted.

    Attributes
    ----------
    samples
        The name of each axis.
    type_label
        The inheritance type in brackets if the study has several, and otherwise empty.
    bin_indices
        For each axis, the bin of each allele count.
    residuals
        Observed minus expected SNPs, in standard errors from the variation among blocks.
    """

    samples: tuple[str, ...]
    type_label: str
    is_folded: bool
    bin_indices: tuple[Ints, ...]
    observed: Floats
    expected: Floats
    residuals: Floats

    @property
    def mean_squared_residual(self) -> float:
        return float(np.nanmean(self.residuals**2))

    def format_bins(self, axis: int) -> list[str]:
        """Return the allele count, or the range of counts, of each bin of ``axis``."""
        indices = self.bin_indices[axis]
        bins = [np.flatnonzero(indices == bin_index) for bin_index in range(indices.max() + 1)]
        if self.is_folded and len(self.samples) == 1:  # the middle bin ends at the highest minor allele count
            middle_bin = (len(bins) - 1) // 2
            bins[middle_bin] = bins[middle_bin][2 * bins[middle_bin] < len(indices)]
        return [str(counts[0]) if len(counts) == 1 else f"{counts[0]}-{counts[-1]}" for counts in bins]

    def tabulate_cells(self) -> pl.DataFrame:
        """Return a row per fitted cell. Its ``statistic`` gives the allele count in each sample."""
        labels = [[f"{name} {label}" for label in self.format_bins(axis)] for axis, name in enumerate(self.samples)]
        columns = {
            "statistic": [", ".join(cell) + self.type_label for cell in itertools.product(*labels)],
            "observed": self.observed.ravel(),
            "expected": self.expected.ravel(),
            "residual": self.residuals.ravel(),
        }
        return pl.DataFrame(columns).filter(pl.col("residual").is_not_nan())


def compute_margins(
    spectra: ObservedSpectra, expected_counts: Floats, samples: Sequence[str], type_label: str
) -> list[Margin]:
    """Return the margin of each sample, then of each pair that shares a table.

    ``expected_counts`` has shape (cell,), and is NaN in the cells that were left out of the fit.
    """
    layout, margins = spectra.blocks.layout, dict[tuple[int, ...], Margin]()
    for axis_count in (1, 2):
        for table, shape, cells in zip(layout.tables, layout.table_shapes, layout.table_slices, strict=True):
            is_fitted = ~np.isnan(expected_counts[cells])
            rows = np.where(
                is_fitted, np.vstack([is_fitted, expected_counts[cells], spectra.blocks.counts[:, cells]]), 0
            )
            for axes in itertools.combinations(range(len(table)), axis_count):
                if (sample_indices := tuple(table[axis] for axis in axes)) in margins:
                    continue
                sums = sum_to_axes(rows.reshape(-1, *shape), [0, *(axis + 1 for axis in axes)])
                if spectra.blocks.is_folded:
                    sums = np.array(list(map(fold_spectrum, sums)))
                is_shown, expected_sums, block_sums = sums[0] > 0, sums[1], sums[2:]
                observed, expected = (
                    np.where(is_shown, values, np.nan) for values in (block_sums.sum(axis=0), expected_sums)
                )
                margins[sample_indices] = Margin(
                    samples=tuple(samples[index] for index in sample_indices),
                    type_label=type_label,
                    is_folded=spectra.blocks.is_folded,
                    bin_indices=tuple(spectra.bin_indices[index] for index in sample_indices),
                    observed=observed,
                    expected=expected,
                    residuals=divide_or_nan(observed - expected, _estimate_standard_errors(block_sums, expected_sums)),
                )
    return list(margins.values())


def _estimate_standard_errors(block_counts: Floats, expected_counts: Floats) -> Floats:
    """Return each cell's standard error given the total, from ``block_counts`` (block, ...). It is at least Poisson's.

    The mean of the observed and the expected count stands for the variance, which keeps rare cells from dominating.
    """
    observed_counts = block_counts.sum(axis=0)
    block_totals = block_counts.reshape(len(block_counts), -1).sum(axis=1)
    deviations = block_counts - np.multiply.outer(block_totals / block_totals.sum(), observed_counts)
    dispersions = np.maximum((deviations**2).sum(axis=0) / np.maximum(observed_counts, 1), 1)
    return np.asarray(np.sqrt(dispersions * np.maximum((observed_counts + expected_counts) / 2, 1)))
