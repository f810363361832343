"""Streaming accumulation of squared differences between populations, in blocks of consecutive loci."""

import numpy as np

from sewall.core import Floats, InputError, Ints, kernel
from sewall.graph.inputs.batches import LocusBatch

MAX_DEFAULT_BLOCKS = 200
MAX_CELLS = 40_000_000  # block count * population count ** 2


class BlockSums:
    """Per-block sums of squared differences and locus counts, for each pair of populations.

    If ``block_size`` is None, blocks start as single loci, and adjacent blocks merge whenever their number reaches
    ``MAX_DEFAULT_BLOCKS``. The length of the object is the number of complete blocks.
    """

    def __init__(self, population_count: int, block_size: int | None) -> None:
        self.block_size, self.locus_count = block_size or 1, 0
        self._has_fixed_size, self._population_count = block_size is not None, population_count
        self._pairs = np.tril_indices(population_count, -1)
        self._sums = np.zeros((MAX_DEFAULT_BLOCKS, 2, len(self._pairs[0])))  # squares; locus counts

    def __len__(self) -> int:
        return self.locus_count // self.block_size

    def add_batch(self, batch: LocusBatch) -> None:
        """Accumulate the next loci."""
        self._ensure_capacity(self.locus_count + len(batch.copy_counts))
        _accumulate_squared_differences(
            batch.means, batch.row_offsets, np.sign(batch.copy_counts), self.locus_count, self.block_size, self._sums
        )
        self.locus_count += len(batch.copy_counts)

    def count_shared_loci(self) -> Floats:
        """Return the number of loci called in both populations, of shape (population, population)."""
        return self._expand_pairs(self._sums[:, 1].sum(axis=0))

    def count_shared_blocks(self) -> Floats:
        """Return the number of complete blocks with a locus called in both populations, for each pair."""
        return self._expand_pairs((self._sums[: len(self), 1] > 0).sum(axis=0, dtype=float))

    def compute_f2(self) -> tuple[Floats, Floats]:
        """Return the f2 matrix of each complete block, and that of the loci after the last complete block.

        The f2 of a pair is a ratio of two sums. Each block gets the overall ratio plus its first-order contribution to
        the error, so that blocks can be averaged and resampled with equal weights despite missing data.
        """
        squares, locus_counts = self._sums[: len(self)].swapaxes(0, 1)
        remainder_squares, remainder_counts = self._sums[len(self)]
        overall_f2, mean_locus_counts = squares.sum(axis=0) / locus_counts.sum(axis=0), locus_counts.mean(axis=0)
        remainder_fraction = max(self.locus_count % self.block_size, 1) / self.block_size
        block_errors = (squares - overall_f2 * locus_counts) / mean_locus_counts
        remainder_error = (remainder_squares - overall_f2 * remainder_counts) / (mean_locus_counts * remainder_fraction)
        return self._expand_pairs(overall_f2 + block_errors), self._expand_pairs(overall_f2 + remainder_error)

    def _ensure_capacity(self, locus_count: int) -> None:
        """Merge blocks or enlarge the array of sums to hold ``locus_count`` loci."""
        while not self._has_fixed_size and locus_count // self.block_size >= MAX_DEFAULT_BLOCKS:
            merged = self._sums[::2] + self._sums[1::2]
            self._sums, self.block_size = np.concatenate([merged, np.zeros_like(merged)]), 2 * self.block_size
        block_count, max_block_count = locus_count // self.block_size, MAX_CELLS // self._population_count**2
        if block_count > max_block_count:
            raise InputError(
                f"Blocks of {self.block_size:,} loci make over {max_block_count:,} blocks, which is the limit for "
                f"{self._population_count} populations. Give a larger --block, or omit it."
            )
        if block_count >= len(self._sums):
            capacity = min(2 * block_count, max_block_count) + 1
            self._sums = np.pad(self._sums, [(0, capacity - len(self._sums)), (0, 0), (0, 0)])

    def _expand_pairs(self, by_pair: Floats) -> Floats:
        """Expand the last axis of ``by_pair``, a strict lower triangle, to a symmetric matrix."""
        matrices = np.zeros((*by_pair.shape[:-1], self._population_count, self._population_count))
        rows, columns = self._pairs
        matrices[..., rows, columns] = matrices[..., columns, rows] = by_pair
        return matrices


@kernel
def _accumulate_squared_differences(
    means: Floats, row_offsets: Ints, is_called: Floats, previous_locus_count: int, block_size: int, sums: Floats
) -> None:
    """Add a batch to ``sums``, of shape (block, 2, pair). ``is_called`` holds 0 or 1, by (locus, population)."""
    block, loci_in_block = divmod(previous_locus_count, block_size)
    for locus in range(len(is_called)):
        for row in range(row_offsets[locus], row_offsets[locus + 1]):
            values, is_present, is_first_row = means[row], is_called[locus], row == row_offsets[locus]
            for population in range(1, len(values)):
                if is_present[population]:
                    pair_offset, value = population * (population - 1) // 2, values[population]
                    squares, locus_counts = sums[block, 0, pair_offset:], sums[block, 1, pair_offset:]
                    for partner in range(population):
                        squares[partner] += is_present[partner] * (value - values[partner]) ** 2
                        locus_counts[partner] += is_present[partner] * is_first_row
        loci_in_block += 1
        if loci_in_block == block_size:
            block, loci_in_block = block + 1, 0
