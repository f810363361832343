"""Lookup of SNPs in a mask of callable sites."""

import numpy as np
import polars as pl

from sewall.core import Flags, Ints

_CHROMOSOME_STRIDE = 2**40  # above any position


class CallableMask:
    """Sorted, disjoint intervals, as ``read_bed`` returns them, with the chromosomes concatenated on one axis."""

    def __init__(self, intervals: pl.DataFrame) -> None:
        names = intervals["chrom"].unique(maintain_order=True)
        self._chromosome_indices = {name: index for index, name in enumerate(names)}
        offsets = intervals["chrom"].rle_id().to_numpy().astype(np.int64) * _CHROMOSOME_STRIDE
        self._starts, self._ends = offsets + intervals["start"].to_numpy(), offsets + intervals["end"].to_numpy()
        self._cumulative_lengths = np.cumsum(self._ends - self._starts)
        self.chromosome_lengths = intervals.group_by("chrom", maintain_order=True).agg(
            length=(pl.col("end") - pl.col("start")).sum()
        )

    def _locate(self, loci: pl.DataFrame) -> tuple[Ints, Ints]:
        """Return the zero-based coordinate of each row, and the last interval that starts at or before it."""
        runs = loci["chrom"].rle().struct.unnest()
        run_indices = np.array([self._chromosome_indices.get(name, -1) for name in runs["value"]])
        offsets = np.repeat(run_indices * _CHROMOSOME_STRIDE, runs["len"].to_numpy())
        coordinates = offsets + loci["pos"].fill_null(0).to_numpy() - 1
        return coordinates, np.searchsorted(self._starts, coordinates, side="right") - 1

    def contains(self, loci: pl.DataFrame) -> Flags:
        """Return whether each row of ``loci``, with its ``chrom`` and one-based ``pos``, is in an interval."""
        coordinates, interval_indices = self._locate(loci)
        return np.asarray((interval_indices >= 0) & (coordinates < self._ends[interval_indices]))

    def count_preceding_bases(self, loci: pl.DataFrame) -> Ints:
        """Return the callable bases before each row of ``loci``, which must be in an interval."""
        coordinates, interval_indices = self._locate(loci)
        return np.asarray(self._cumulative_lengths[interval_indices] - self._ends[interval_indices] + coordinates)
