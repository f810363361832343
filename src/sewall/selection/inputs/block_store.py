"""A temporary block file of read counts, so that a genome is parsed once and never held in memory."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl
from isal import isal_zlib

from sewall.core import Ints, kernel
from sewall.data import TimeSeries

_COUNTS_PER_BLOCK = 2**19
_TILE_ROW_COUNT = 64  # a tile stays in the L1 cache while it is transposed
_MAX_BLOCK_ROW_COUNT = 2**14
_MAX_MEMORY_BYTES = 2**25


class CountBlock(NamedTuple):
    """Counts of the consecutive SNPs ``rows``, column-major and in the narrowest integer type that holds them."""

    rows: slice
    allele_counts: Ints  # (SNP, column)
    coverage: Ints

    def slice_rows(self, relative_rows: slice) -> CountBlock:
        """Return a view of ``relative_rows``, which count from the start of this block."""
        rows = slice(self.rows.start + relative_rows.start, self.rows.start + relative_rows.stop)
        return CountBlock(rows, self.allele_counts[relative_rows], self.coverage[relative_rows])


class BlockStore:
    """Read counts in blocks of a fixed number of SNPs, written once and then read from any thread.

    Attributes
    ----------
    column_count
        Number of samples.
    checksums
        CRC-32 of each column's counts.
    has_reads
        Whether each column has any reads, of shape (column,).
    """

    def __init__(self, file: IO[bytes], column_count: int) -> None:
        self.column_count = column_count
        self.checksums = [0] * column_count
        self.has_reads = np.zeros(column_count, dtype=bool)
        self._file, self._lock = file, threading.Lock()
        self._block_row_count = min(_COUNTS_PER_BLOCK // column_count, _MAX_BLOCK_ROW_COUNT)
        self._block_locations: list[tuple[slice, int, np.dtype]] = []

    def __len__(self) -> int:
        return self._block_locations[-1][0].stop if self._block_locations else 0

    @property
    def block_indices(self) -> range:
        return range(len(self._block_locations))

    def write_chunks(self, chunks: Iterable[TimeSeries]) -> pl.DataFrame:
        """Write ``chunks`` of any size as blocks of equal size, and return their concatenated site tables."""
        sites = []
        buffer = np.empty((self.column_count, 2, self._block_row_count), dtype=np.int32)
        buffered_count = 0
        for chunk in chunks:
            sites.append(chunk.sites)
            start = 0
            while copied_count := min(len(chunk) - start, self._block_row_count - buffered_count):
                for count_type, counts in enumerate((chunk.carried, chunk.coverage)):
                    source = np.ascontiguousarray(counts[start : start + copied_count], dtype=np.int32)
                    _transpose_counts(source, buffer, count_type, buffered_count)
                start = start + copied_count
                buffered_count = (buffered_count + copied_count) % self._block_row_count
                if not buffered_count:
                    self._write_block(buffer)
        if buffered_count:
            self._write_block(buffer[..., :buffered_count])
        return pl.concat(sites, rechunk=True).cast({pl.String: pl.Categorical})

    def _write_block(self, counts: Ints) -> None:
        """Append ``counts`` of shape (column, 2, SNP), whose middle axis is allele count and coverage."""
        max_coverage = counts[:, 1].max(axis=1)
        compact_counts = counts.astype(np.min_scalar_type(max_coverage.max()), order="C")
        self.checksums = [isal_zlib.crc32(*pair) for pair in zip(compact_counts, self.checksums, strict=True)]
        self.has_reads |= max_coverage > 0
        rows = slice(len(self), len(self) + counts.shape[2])
        self._block_locations.append((rows, self._file.tell(), compact_counts.dtype))
        self._file.write(compact_counts.data.cast("B"))

    def read_block(self, block_index: int) -> CountBlock:
        """Read the block ``block_index`` from the file."""
        rows, offset, dtype = self._block_locations[block_index]
        with self._lock:
            self._file.seek(offset)
            content = self._file.read(2 * self.column_count * (rows.stop - rows.start) * dtype.itemsize)
        return CountBlock(rows, *np.frombuffer(content, dtype).reshape(self.column_count, 2, -1).transpose(1, 2, 0))

    def read_rows(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the allele counts and the coverage of ``rows``, each int32 of shape (row, column)."""
        counts = np.empty((2, len(rows), self.column_count), dtype=np.int32)
        order = np.argsort(rows)
        block_indices, starts = np.unique(rows[order] // self._block_row_count, return_index=True)
        for block_index, output_indices in zip(block_indices, np.split(order, starts[1:]), strict=False):
            block = self.read_block(block_index)
            relative_rows = rows[output_indices] - block.rows.start
            counts[0, output_indices] = block.allele_counts[relative_rows]
            counts[1, output_indices] = block.coverage[relative_rows]
        return counts[0], counts[1]


@kernel
def _transpose_counts(counts: Ints, buffer: Ints, count_type: int, offset: int) -> None:
    """Copy ``counts[snp, sample]`` to ``buffer[sample, count_type, offset + snp]``, tile by tile."""
    for tile_start in range(0, len(counts), _TILE_ROW_COUNT):
        tile = counts[tile_start : tile_start + _TILE_ROW_COUNT]
        for sample in range(counts.shape[1]):
            destination = buffer[sample, count_type, offset + tile_start :]
            for snp in range(len(tile)):
                destination[snp] = tile[snp, sample]


@contextmanager
def open_block_store(column_count: int, directory: Path | None) -> Iterator[BlockStore]:
    """Yield an empty store that spills to an anonymous file in ``directory``, so that no file outlives the process.

    Callers pass the output directory, which usually has more free space than the system's temporary directory.
    """
    with tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES, dir=str(directory) if directory else None) as file:
        yield BlockStore(file, column_count)
