"""The node stack and the row partitioning that classification and regression trees share.

A node is a contiguous range of *samples*, the bootstrap rows on which the tree is grown, and a contiguous range of
*queries*, the rows that need a prediction. The low 32 bits of each entry hold its row index.
"""

import numpy as np

from sewall.core import Bits, Ints, inlined, to_int64
from sewall.ml.binning import BIN_COUNT, BinIndices

MAX_BOOTSTRAP_SIZE = 100_000  # rows drawn per tree, as in abcrf and abcranger


@inlined
def push_node(
    node_stack: Ints, stack_size: int, sample_start: int, sample_end: int, query_start: int, query_end: int
) -> int:
    """Push a node's half-open sample and query ranges on ``node_stack``, and return the new stack size."""
    frame = node_stack[stack_size]
    frame[0], frame[1], frame[2], frame[3] = sample_start, sample_end, query_start, query_end
    return stack_size + 1


@inlined
def split_node(
    node_stack: Ints,
    stack_size: int,
    samples: Bits,
    queries: Bits,
    buffer: Bits,
    bins: BinIndices,
    stride: np.uint64,
    last_bin: int,
    tree_index: int,
) -> int:
    """Partition the node at ``node_stack[stack_size]``, push its two children, and return the new stack size.

    Parameters
    ----------
    node_stack, stack_size
        Pending nodes, of shape (node, 4), and their count after the current node was popped.
    samples, queries
        The node's entries, which are reordered in place.
    buffer
        Scratch array at least as long as ``samples`` and ``queries``.
    bins, stride
        The split column: the bin of a row is ``bins[row * stride]``.
    last_bin
        Highest bin of the samples that go left. Queries are split midway between it and the next occupied bin.
    tree_index
        Its parity decides how that midpoint is rounded, so that neither side is favoured.
    """
    sample_start, sample_end, query_start, query_end = node_stack[stack_size]
    left_sample_count, next_bin = _partition_rows(samples, buffer, bins, stride, last_bin)
    left_query_count, _ = _partition_rows(queries, buffer, bins, stride, (last_bin + next_bin - (tree_index & 1)) // 2)
    sample_split, query_split = sample_start + left_sample_count, query_start + left_query_count
    stack_size = push_node(node_stack, stack_size, sample_split, sample_end, query_split, query_end)
    return push_node(node_stack, stack_size, sample_start, sample_split, query_start, query_split)


@inlined
def _partition_rows(entries: Bits, buffer: Bits, bins: BinIndices, stride: np.uint64, last_bin: int) -> tuple[int, int]:
    """Stably move the entries with a bin up to ``last_bin`` to the front.

    Returns their count, and the lowest bin among the remaining entries.
    """
    left_count = right_count = np.uint32(0)
    next_bin = BIN_COUNT
    for index in range(len(entries)):
        entry = entries[index]
        bin_index = to_int64(bins[np.uint32(entry) * stride])
        # write to both arrays and advance one counter, to avoid a branch
        entries[left_count] = buffer[right_count] = entry
        is_left = bin_index <= last_bin
        left_count, right_count = np.uint32(left_count + is_left), np.uint32(right_count + (not is_left))
        next_bin = min(next_bin, bin_index + BIN_COUNT * is_left)
    right_entries = entries[left_count:]
    for index in range(len(right_entries)):
        right_entries[index] = buffer[index]
    return len(entries) - len(right_entries), next_bin
