"""The division of the SNPs into long genomic blocks, whose variation measures the uncertainty under linkage."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.core import Floats, Ints
from sewall.scenarios.spectra.callable_mask import CallableMask

MIN_BLOCK_COUNT = 10
MIN_BLOCK_LENGTH = 100_000  # bases; a shorter chromosome, scaffold or RAD tag is never divided

_MAX_BLOCK_COUNT = 100
_MIN_SNPS_PER_BLOCK = 10
_MAX_GAP_QUANTILE = 0.999  # a longer gap between SNPs, such as a centromere, is taken to be mostly not callable
_TAG_LENGTH = 100


@dataclass(frozen=True, eq=False)
class Blocks:
    """The block index of each site, of shape (site,), and the relative length of each block, of shape (block,)."""

    indices: Ints
    lengths: Floats

    def __len__(self) -> int:
        return len(self.lengths)


def assign_blocks(
    sites: pl.DataFrame, chromosomes: pl.Series, mask: CallableMask | None, *, has_all_sites: bool
) -> Blocks:
    """Divide the rows of ``SiteTable.sites`` into up to 100 consecutive blocks of similar callable length.

    ``chromosomes`` holds the name of each ``sequence``. With ``has_all_sites``, the weights sum to the callable length.
    """
    sequence, position = pl.col("sequence"), pl.col("pos")
    ordered = sites.select("sequence", "pos", "starts_tag", "weight").with_row_index("row")
    if ordered.select(((sequence.diff() < 0) | ((sequence.diff() == 0) & (position.diff() < 0))).any()).item():
        ordered = ordered.sort("sequence", "pos", maintain_order=True)
    # A unit is what may be assumed independent of its neighbours: a long window, a short scaffold, or a RAD tag.
    window = (position - position.min().over("sequence")) // MIN_BLOCK_LENGTH
    starts_unit = pl.when(position.is_null()).then("starts_tag").otherwise(window.diff() != 0) | (sequence.diff() != 0)
    unit_starts = np.flatnonzero(ordered.select(starts_unit.fill_null(True)).to_series().to_numpy())
    site_lengths = ordered["weight"].to_numpy() if has_all_sites else _estimate_site_lengths(ordered, chromosomes, mask)
    unit_lengths = np.add.reduceat(site_lengths, unit_starts, dtype=np.float64)
    block_count = min(max(int(sites["is_snp"].sum()) // _MIN_SNPS_PER_BLOCK, 2 * MIN_BLOCK_COUNT), _MAX_BLOCK_COUNT)
    unit_blocks = np.arange(len(unit_starts))
    if len(unit_starts) > block_count:
        midpoints = (np.cumsum(unit_lengths) - unit_lengths / 2) / unit_lengths.sum()
        unit_blocks = np.unique((block_count * midpoints).astype(int), return_inverse=True)[1]
    indices = np.empty(len(sites), dtype=np.uint8)
    indices[ordered["row"].to_numpy()] = np.repeat(
        unit_blocks.astype(np.uint8), np.diff(unit_starts, append=len(sites))
    )
    return Blocks(indices, np.bincount(unit_blocks, unit_lengths) / unit_lengths.mean())


def _estimate_site_lengths(ordered: pl.DataFrame, chromosomes: pl.Series, mask: CallableMask | None) -> Floats:
    """Return the callable bases between each SNP and the previous one. The first of a sequence gets the mean."""
    positions = ordered["pos"]
    if mask is not None and not positions.has_nulls():
        loci = ordered.select("pos", chrom=chromosomes.cast(pl.Categorical).gather(ordered["sequence"]))
        positions = pl.Series(mask.count_preceding_bases(loci))
    gaps = ordered.select(gap=pl.when(pl.col("sequence").diff() == 0).then(positions.diff().cast(pl.Float32)))
    gap = pl.col("gap").clip(1, pl.col("gap").quantile(_MAX_GAP_QUANTILE).clip(1))
    return gaps.select(gap.fill_null(gap.mean()).fill_null(1)).to_series().to_numpy()


def is_thinned(sites: pl.DataFrame, sequence_length: float) -> bool:
    """Return whether far fewer SNPs have a neighbour within a RAD tag's length than their density implies."""
    placed = sites.filter("is_snp").select("sequence", "pos").drop_nulls()
    is_near = (pl.col("sequence").diff() == 0) & (pl.col("pos").diff().abs() <= _TAG_LENGTH / 2)
    expected_count = len(placed) * -np.expm1(-len(placed) / sequence_length * _TAG_LENGTH / 2)
    return bool(expected_count > 20 and placed.select(is_near.sum()).item() < 0.1 * expected_count)
