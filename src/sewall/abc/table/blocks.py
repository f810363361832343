"""Block-wise reading of reference tables that need not fit in memory."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from sewall.abc.model import SCENARIO_COLUMN
from sewall.abc.table.reference import ReferenceTable
from sewall.abc.table.storage import TableStore
from sewall.core import Flags, Floats, InputError, Ints, split_into_batches
from sewall.formats import POLARS_ERRORS, Table

BLOCK_VALUE_COUNT = 4_000_000

_PARQUET_VALUES_PER_READ = 16_000_000  # decoding part of a row group costs nearly as much as all of it
_PARQUET_COLUMNS_PER_READ = 12  # the entire row group of these columns is in memory


@dataclass(frozen=True, eq=False)
class TableBlock:
    """Rows of a reference table as numeric arrays."""

    scenario: pl.Series  # (row,)
    statistics: Floats  # (statistic, row); float32 if the table is
    parameters: Floats  # (parameter, row)

    @classmethod
    def from_chunk(cls, chunk: Table, statistics: Sequence[str], parameters: Sequence[str]) -> Self:
        return cls(
            chunk.cells[SCENARIO_COLUMN], read_finite_statistics(chunk, statistics), chunk.parse_numbers(parameters)
        )

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        return cls(
            pl.concat([block.scenario for block in blocks]),
            np.hstack([block.statistics for block in blocks]),
            np.hstack([block.parameters for block in blocks]),
        )

    def __len__(self) -> int:
        return len(self.scenario)

    def __getitem__(self, selection: Ints | Flags) -> TableBlock:
        selection = np.flatnonzero(selection) if selection.dtype == bool else selection
        return TableBlock(self.scenario.gather(selection), self.statistics[:, selection], self.parameters[:, selection])


def read_finite_statistics(chunk: Table, statistics: Sequence[str]) -> Floats:
    """Return values of shape (statistic, row). Raises InputError unless all are finite in single precision."""
    cells = chunk.cells[list(statistics)]
    if not all(dtype.is_float() for dtype in cells.dtypes) or not chunk.duplicate_columns.isdisjoint(statistics):
        values = chunk.parse_numbers(statistics)
    else:
        values = cells.to_numpy().T
    if values.size and not max(-values.min(), values.max()) <= np.finfo(np.float32).max:
        chunk.parse_numbers(statistics, np.float32)  # raises the error that names the cell
    return values


def iter_table_chunks(table: ReferenceTable) -> Iterator[Table]:
    """Yield a table's batches, concatenated into larger chunks to amortise the per-column overhead."""
    name = str(table.storage.directory) if isinstance(table.storage, TableStore) else "The reference table"
    column_count = len(table.manifest.statistics) + len(table.manifest.parameters)
    batches = table.iter_batches()
    batches_per_chunk = max(BLOCK_VALUE_COUNT // (column_count * table.manifest.batch_size), 1)
    row_offset = 0
    for group in itertools.batched(batches, batches_per_chunk, strict=False):
        frame = pl.concat(group, rechunk=False)
        yield Table(name, frame, row_offset + np.arange(len(frame)) + 1)
        row_offset += len(frame)


def iter_parquet_chunks(path: Path, columns: Sequence[str], row_count: int) -> Iterator[Table]:
    """Yield ``columns`` of the first ``row_count`` rows of a Parquet file, in chunks of bounded size."""
    scan = pl.scan_parquet(path, glob=False)
    column_scans = [
        scan.select(pl.selectors.by_name(columns[column_slice]))
        for column_slice in split_into_batches(len(columns), _PARQUET_COLUMNS_PER_READ)
    ]
    for row_slice in split_into_batches(row_count, max(_PARQUET_VALUES_PER_READ // len(columns), 1)):
        try:
            frames = [
                column_scan.slice(row_slice.start, row_slice.stop - row_slice.start).collect()
                for column_scan in column_scans
            ]
        except POLARS_ERRORS as error:
            raise InputError(
                f"{path} is damaged from row {row_slice.start + 1:,} on ({error}). Export it again."
            ) from None
        frame = pl.DataFrame([column for column_frame in frames for column in column_frame])
        yield Table(str(path), frame, np.arange(row_slice.start, row_slice.stop) + 1)


def take_rows(blocks: Iterable[TableBlock], row_indices: Ints) -> TableBlock:
    """Return the rows at ``row_indices``, which must be in ascending order."""
    scenarios, arrays, row_offset = [], None, 0
    for block in blocks:
        start, stop = np.searchsorted(row_indices, [row_offset, row_offset + len(block)])
        selected, row_offset = block[row_indices[start:stop] - row_offset], row_offset + len(block)
        # Preallocated, because concatenation would double the peak memory.
        arrays = arrays or [
            np.empty((len(array), len(row_indices)), array.dtype, "F")
            for array in (selected.statistics, selected.parameters)
        ]
        arrays[0][:, start:stop], arrays[1][:, start:stop] = selected.statistics, selected.parameters
        scenarios.append(selected.scenario)
        if stop == len(row_indices):
            break
    assert arrays is not None
    return TableBlock(pl.concat(scenarios), *arrays)
