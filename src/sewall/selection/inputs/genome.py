"""SNP coordinates, and their partition into windows and jackknife blocks."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.core import Flags, Floats, InputError, Ints, validate_integer_range, validate_limit

MAX_WINDOW_COUNT = 200_000
BLOCKS_PER_WINDOW = 10

_DEFAULT_WINDOW_COUNT, _MAX_DEFAULT_WINDOW_COUNT = 50, 1000  # each scaffold has at least one window
_MIN_WINDOW_SNP_COUNT, _MIN_BLOCK_SNP_COUNT = 500, 10
_SEGMENT_COUNT = 20  # genome-wide jackknife units, each much longer than the linkage distance


@dataclass(frozen=True, eq=False)
class Genome:
    """The chromosome and position of every SNP, in file order."""

    chromosome_names: list[str]  # in order of first appearance
    chromosome_indices: Ints  # (SNP,)
    positions: Ints

    @staticmethod
    def from_sites(sites: pl.DataFrame) -> Genome:
        """Build the genome from the ``chrom`` and ``pos`` columns of ``sites``."""
        chromosomes = sites["chrom"].cast(pl.Categorical)
        names = chromosomes.unique(maintain_order=True)
        codes = names.to_physical().to_numpy()
        index_by_code = np.zeros(codes.max() + 1, dtype=np.int32)
        index_by_code[codes] = np.arange(len(names))
        return Genome(names.to_list(), index_by_code[chromosomes.to_physical().to_numpy()], sites["pos"].to_numpy())

    @functools.cached_property
    def max_chromosome_length(self) -> int:
        """A strict upper bound, in bases, on the distance between two SNPs of one chromosome."""
        return int(self.positions.max()) + 1

    def compute_coordinates(self, rows: Ints | slice = slice(None)) -> Ints:
        """Return genome-wide coordinates of ``rows``, with chromosomes more than ``max_chromosome_length`` apart."""
        return np.asarray(
            self.chromosome_indices[rows] * np.int64(3 * self.max_chromosome_length) + self.positions[rows]
        )

    @functools.cached_property
    def sort_order(self) -> Ints:
        """Row indices that sort the SNPs by chromosome and position."""
        return np.argsort(self.compute_coordinates(), kind="stable").astype(np.int32)

    @functools.cached_property
    def sorted_coordinates(self) -> Ints:
        """Genome-wide coordinates of all SNPs, in ascending order."""
        return self.compute_coordinates(self.sort_order)

    @functools.cached_property
    def extents(self) -> Ints:
        """First and last SNP position of each chromosome, of shape (2, chromosome)."""
        frame = pl.DataFrame({"chromosome": self.chromosome_indices, "pos": self.positions}).group_by("chromosome")
        extents = frame.agg(first=pl.col("pos").min(), last=pl.col("pos").max()).sort("chromosome")
        return extents.select("first", "last").to_numpy().T


@dataclass(frozen=True, eq=False)
class GenomeWindows:
    """A partition of the SNPs into blocks, which are grouped into windows and, separately, into genome segments.

    Attributes
    ----------
    table
        ``chrom``, ``start`` and ``end`` of each reported window.
    block_indices
        Block of each SNP, of shape (SNP,).
    block_slots
        ``window_index * BLOCKS_PER_WINDOW + index_in_window``, of shape (block,); -1 if the window is not reported.
    segment_indices
        Jackknife segment, of shape (block,). The segments of the X chromosomes follow those of the autosomes.
    """

    table: pl.DataFrame
    block_indices: Ints
    block_slots: Ints
    segment_indices: Ints

    @staticmethod
    def from_genome(
        genome: Genome, is_on_x: Flags, *, window_length: int | None = None, window_snp_count: int | None = None
    ) -> GenomeWindows:
        """Partition ``genome`` into windows of ``window_length`` bases or of ``window_snp_count`` SNPs.

        If neither is specified, only the windows with the most SNPs are reported, but all blocks enter the genome-wide
        segments. ``is_on_x`` has shape (SNP,).
        """
        order = genome.sort_order
        window_starts = _find_window_starts(genome, order, window_length, window_snp_count)
        if window_length or window_snp_count:
            validate_limit("The windows", len(window_starts), MAX_WINDOW_COUNT, "windows")
        window_sizes = np.diff(window_starts, append=len(order))
        window_indices, index_in_window, block_starts = _split_ranges(
            window_starts, window_sizes, np.clip(window_sizes // _MIN_BLOCK_SNP_COUNT, 1, BLOCKS_PER_WINDOW)
        )
        block_sizes = np.diff(block_starts, append=len(order))
        block_indices = np.empty(len(order), dtype=np.int32)
        block_indices[order] = np.repeat(np.arange(len(window_indices), dtype=np.int32), block_sizes)
        max_reported_count = None if window_length or window_snp_count else _MAX_DEFAULT_WINDOW_COUNT
        reported_windows = np.sort(np.argsort(-window_sizes, kind="stable")[:max_reported_count])
        block_slots = np.where(
            np.isin(window_indices, reported_windows),
            np.searchsorted(reported_windows, window_indices) * BLOCKS_PER_WINDOW + index_in_window,
            -1,
        )
        window_starts = window_starts[reported_windows]
        window_sizes = window_sizes[reported_windows]
        first_positions = genome.positions[order[window_starts]]
        last_positions = genome.positions[order[window_starts + window_sizes - 1]]
        if window_length:
            first_positions = (first_positions - 1) // window_length * window_length + 1
            last_positions = first_positions + window_length - 1
        chrom = pl.Series(genome.chromosome_names).gather(genome.chromosome_indices[order[window_starts]])
        table = pl.DataFrame({"chrom": chrom, "start": first_positions, "end": last_positions})
        segment_indices = _assign_segments(block_sizes, is_on_x[order[block_starts]])
        return GenomeWindows(table, block_indices, block_slots, segment_indices)

    def sum_by_segment(self, block_sums: Floats) -> Floats:
        """Reduce ``block_sums`` from shape (..., block) to (..., chromosome class, segment)."""
        return _sum_by_group(block_sums, self.segment_indices, (2, _SEGMENT_COUNT))

    def sum_by_window(self, block_sums: Floats) -> Floats:
        """Rearrange ``block_sums`` from shape (..., block) to (..., window, block in the window)."""
        is_reported = self.block_slots >= 0
        return _sum_by_group(
            block_sums[..., is_reported], self.block_slots[is_reported], (len(self.table), BLOCKS_PER_WINDOW)
        )


def _sum_by_group(block_sums: Floats, group_indices: Ints, shape: tuple[int, int]) -> Floats:
    """Sum the last axis by ``group_indices``, which are flat indices into an array of ``shape``."""
    totals = [
        np.bincount(group_indices, row, shape[0] * shape[1]) for row in block_sums.reshape(-1, len(group_indices))
    ]
    return np.reshape(totals, (*block_sums.shape[:-1], *shape))


def _find_window_starts(genome: Genome, order: Ints, window_length: int | None, window_snp_count: int | None) -> Ints:
    """Return the index in ``order`` of each window's first SNP."""
    is_chromosome_start = np.diff(genome.chromosome_indices[order], prepend=-1) != 0
    if window_length is not None:
        if window_snp_count is not None:
            raise InputError("Windows are given both in bases and in SNPs. Give one of the two.")
        validate_integer_range("The window", window_length, 1, 10**12)
        return np.flatnonzero(
            is_chromosome_start | (np.diff((genome.positions[order] - 1) // window_length, prepend=-2) != 0)
        )
    starts = np.flatnonzero(is_chromosome_start)
    sizes = np.diff(starts, append=len(order))
    if window_snp_count is None:
        default_snp_count = max(len(order) / _DEFAULT_WINDOW_COUNT, _MIN_WINDOW_SNP_COUNT)
        return _split_ranges(starts, sizes, np.maximum(np.rint(sizes / default_snp_count), 1).astype(np.int64))[2]
    validate_integer_range("The SNPs in a window", window_snp_count, 1, 10**9)
    chromosome_indices, index_in_chromosome, _ = _split_ranges(starts, sizes, -(-sizes // window_snp_count))
    return np.asarray(starts[chromosome_indices] + index_in_chromosome * window_snp_count)


def _split_ranges(starts: Ints, sizes: Ints, chunk_counts: Ints) -> tuple[Ints, Ints, Ints]:
    """Split each range into ``chunk_counts`` equal chunks. Return each chunk's range, index in it, and start."""
    range_indices = np.repeat(np.arange(len(starts)), chunk_counts)
    index_in_range = np.arange(len(range_indices)) - (np.cumsum(chunk_counts) - chunk_counts)[range_indices]
    return (
        range_indices,
        index_in_range,
        starts[range_indices] + index_in_range * sizes[range_indices] // chunk_counts[range_indices],
    )


def _assign_segments(block_sizes: Ints, is_on_x: Flags) -> Ints:
    """Assign consecutive blocks to segments with about equal numbers of SNPs, separately for each chromosome class."""
    segment_indices = np.zeros(len(block_sizes), dtype=np.int64)
    for on_x in (False, True):
        in_class = is_on_x == on_x
        sizes = block_sizes[in_class]
        starts = np.cumsum(sizes) - sizes
        segment_indices[in_class] = on_x * _SEGMENT_COUNT + starts * _SEGMENT_COUNT // max(sizes.sum(), 1)
    return segment_indices
