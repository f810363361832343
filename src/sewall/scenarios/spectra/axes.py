"""A sample as one axis of the spectra, and the sums over SNPs that fill a table of such axes."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.core import Flags, Floats, Ints, raise_if_cancelled, split_into_batches
from sewall.scenarios.spectra.projection import convolve_rows

_BATCH_VALUE_COUNT = 4_000_000


@dataclass(frozen=True, eq=False)
class ProjectedCounts:
    """The allele counts of a sample of individuals, or of one pool, after projection.

    Attributes
    ----------
    probabilities
        Distribution of the projected count, of shape (pattern, draw_count + 1); 0 if a pattern has too few calls.
    indices
        The pattern of each SNP, of shape (SNP,).
    """

    probabilities: Floats
    indices: Ints


@dataclass(frozen=True, eq=False)
class SampleAxis:
    """The projected allele count of a sample: the sum over its ``components``, of which it has one per pool."""

    components: Sequence[ProjectedCounts]

    @property
    def draw_count(self) -> int:
        return sum(component.probabilities.shape[1] - 1 for component in self.components)

    def compute_probabilities(self, patterns: pl.DataFrame, prefix: str) -> Floats:
        """Return the count distributions, of shape (row, draw_count + 1), from the columns of ``get_columns``."""
        rows = (
            component.probabilities[patterns[f"{prefix}{index}"].to_numpy()]
            for index, component in enumerate(self.components)
        )
        return functools.reduce(convolve_rows, rows)

    def get_columns(self, prefix: str) -> dict[str, Ints]:
        """Return the pattern indices of each component, under names that start with ``prefix``."""
        return {f"{prefix}{index}": component.indices for index, component in enumerate(self.components)}


def sum_table(
    axes: Sequence[SampleAxis], bin_indicators: Sequence[Floats], block_indices: Ints, block_count: int
) -> Floats:
    """Return the joint spectrum of ``axes`` in each block, of shape (block, cell).

    ``bin_indicators`` has a matrix of shape (draw_count + 1, bin) for each axis, and ``block_indices`` shape (SNP,). A
    SNP adds the outer product of its bin probabilities. That sum is one matrix product: of the outer products over the
    first half of the axes, and of those over the second half. If the axes have few patterns, the SNPs are first counted
    by block and pattern.
    """
    components = [component for axis in axes for component in axis.components]
    shape = (block_count, *(len(component.probabilities) for component in components))
    if len(components) == len(axes) and math.prod(shape) <= _BATCH_VALUE_COUNT:
        raise_if_cancelled()
        keys = np.ravel_multi_index((block_indices, *(component.indices for component in components)), shape)
        sums = np.bincount(keys, minlength=math.prod(shape)).reshape(shape).astype(np.float64)
        for component, indicator in zip(components, bin_indicators, strict=True):
            sums = np.tensordot(sums, component.probabilities @ indicator, (1, 0))
        return sums.reshape(block_count, -1)
    columns = {
        name: column for index, axis in enumerate(axes) for name, column in axis.get_columns(f"{index}.").items()
    }
    split_index, bin_counts = len(axes) // 2, [indicator.shape[1] for indicator in bin_indicators]
    counts = np.zeros((block_count, math.prod(bin_counts)))
    batch_size = _BATCH_VALUE_COUNT // max(math.prod(bin_counts[split_index:]), *map(len, bin_indicators))
    frame = pl.DataFrame(columns | {"block": block_indices})
    for (block_index,), snps in frame.group_by("block", maintain_order=True):
        patterns = snps.group_by(list(columns), maintain_order=True).len()
        for batch in split_into_batches(len(patterns), batch_size):
            raise_if_cancelled()
            rows = patterns[batch]
            factors: list[Floats] = [
                axis.compute_probabilities(rows, f"{index}.") @ indicator
                for index, (axis, indicator) in enumerate(zip(axes, bin_indicators, strict=True))
            ]
            first = functools.reduce(_multiply_outer, [rows.select("len").to_numpy(), *factors[:split_index]])
            counts[block_index] += (first.T @ functools.reduce(_multiply_outer, factors[split_index:])).ravel()
    return counts


def _multiply_outer(first: Floats, second: Floats) -> Floats:
    """Return the flattened outer product of each pair of rows."""
    return np.asarray((first[:, :, None] * second[:, None, :]).reshape(len(first), -1))


def mask_rare_cells(bin_indices: Sequence[Ints], tables: Sequence[Sequence[int]], min_count: int) -> Flags:
    """Return, for the cells of all ``tables``, whether they can hold a minor allele count below ``min_count``.

    ``bin_indices`` gives the bin of each allele count, for each sample.
    """
    lowest_counts = [np.unique(indices, return_index=True)[1] for indices in bin_indices]
    is_rare = [sum(np.ix_(*(lowest_counts[sample] for sample in table))).ravel() < min_count for table in tables]  # type: ignore[union-attr]
    return np.concatenate([cells | cells[::-1] for cells in is_rare])
