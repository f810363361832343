"""A deterministic subsample of a reference table that fits in memory."""

import math
from dataclasses import dataclass

import numpy as np

from sewall.abc.table.blocks import TableBlock
from sewall.abc.table.sources import TableSource
from sewall.core import Flags, Ints

_MAX_SUBSAMPLE_ROWS, _MAX_SUBSAMPLE_VALUES = 300_000, 60_000_000


@dataclass(frozen=True, eq=False)
class TableSubsample:
    """All rows of a table or, if it exceeds the size limits, a deterministic subsample."""

    row_indices: Ints  # (row,): indices in the table
    block: TableBlock
    is_complete: bool  # whether ``block`` is the entire table


def subsample_table(source: TableSource) -> TableSubsample:
    """Read a bounded subsample: a prefix if the table is shuffled, otherwise rows evenly spaced over it."""
    max_row_count = min(_MAX_SUBSAMPLE_ROWS, _MAX_SUBSAMPLE_VALUES // len(source.statistics))
    chunks: list[tuple[Ints, TableBlock]] = []
    stride, row_offset, is_complete = 1, 0, True
    for block in source.iter_blocks():
        if source.is_shuffled and row_offset + len(block) > max_row_count:
            chunks.append((np.arange(row_offset, max_row_count), block[np.arange(max_row_count - row_offset)]))
            is_complete = False
            break
        row_indices = np.flatnonzero(_is_sampled(row_offset + np.arange(len(block)), stride))
        chunks.append((row_indices + row_offset, block if stride == 1 else block[row_indices]))
        row_offset += len(block)
        while row_offset > max_row_count * stride:
            stride, is_complete = 2 * stride, False
            masks = [_is_sampled(indices, stride) for indices, _ in chunks]
            chunks = [(indices[mask], chunk[mask]) for (indices, chunk), mask in zip(chunks, masks, strict=True)]
    index_arrays, blocks = zip(*chunks, strict=True)
    return TableSubsample(np.concatenate(index_arrays), TableBlock.concatenate(blocks), is_complete)


def _is_sampled(row_indices: Ints, stride: int) -> Flags:
    """Select one row in ``stride``.

    An irrational step avoids aliasing with scenarios that alternate in a fixed cycle.
    """
    return np.asarray(row_indices * math.sqrt(2) % 1 * stride < 1)
