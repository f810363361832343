"""The expected site frequency spectrum, as the mean length of the branches that subtend each cell's allele counts."""

import math
from typing import NamedTuple, Self

import numpy as np

from sewall.coalescent.ancestry import simulate_ancestry
from sewall.coalescent.genealogy import Genealogy
from sewall.coalescent.schedule import Schedule, build_schedule
from sewall.coalescent.tips import compute_copies_per_individual
from sewall.core import (
    Bits,
    Floats,
    Ints,
    allocate_workspace,
    draw_rng_seeds,
    draw_uniform,
    inlined,
    kernel,
    raise_if_cancelled,
    split_into_batches,
)
from sewall.data import History, ParameterValues, SpectrumLayout

_MAX_TIPS_PER_CALL = 2_000_000  # about 0.1 seconds without migration


class _CellIndex(NamedTuple):
    """A ``SpectrumLayout`` as arrays, with the work arrays of a traversal."""

    tip_offsets: Ints  # (sample + 1,)
    first_bins: Ints  # (sample, count): lowest bin of positive probability
    cumulative_probabilities: Floats  # (sample, count, bin)
    is_random: bool  # whether any count has several possible bins
    table_samples: Ints  # (table, axis)
    table_strides: Ints  # (table, axis)
    table_offsets: Ints  # (table,)
    descendant_counts: Ints  # (node, sample)
    bins: Ints  # (sample,)

    @classmethod
    def from_layout(cls, layout: SpectrumLayout) -> Self:
        sample_count, tip_count = len(layout.copy_counts), sum(layout.copy_counts)
        cumulative = np.ones((sample_count, *np.max([matrix.shape for matrix in layout.bin_probabilities], axis=0)))
        for sample, matrix in enumerate(layout.bin_probabilities):
            cumulative[sample, : len(matrix), : matrix.shape[1] - 1] = matrix.cumsum(axis=1)[:, :-1]
        samples, strides = np.zeros((2, len(layout.tables), max(map(len, layout.tables))), dtype=np.uint32)
        for table_index, (table, shape) in enumerate(zip(layout.tables, layout.table_shapes, strict=True)):
            samples[table_index, : len(table)] = table
            strides[table_index, : len(table)] = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return cls(
            tip_offsets=np.cumsum([0, *layout.copy_counts]).astype(np.uint32),
            first_bins=(cumulative > 0).argmax(axis=2).astype(np.uint32),
            cumulative_probabilities=cumulative,
            is_random=bool(((cumulative > 0) & (cumulative < 1)).any()),
            table_samples=samples,
            table_strides=strides,
            table_offsets=np.array([cells.start for cells in layout.table_slices], dtype=np.uint32),
            descendant_counts=allocate_workspace((2 * tip_count, sample_count), np.uint32),
            bins=allocate_workspace(sample_count, np.uint32),
        )


def simulate_branch_lengths(
    history: History,
    values: ParameterValues,
    layout: SpectrumLayout,
    count_weights: Floats,
    *,
    genealogy_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Estimate the mean branch length of each cell, which is its expected SNP count per unit of mutation rate.

    Parameters
    ----------
    history, values
        The history and its parameter values, of shape (row,), which must satisfy ``is_feasible``.
    layout
        The cells. Its ``inclusion_probabilities`` are applied.
    count_weights
        A further factor on each branch by its number of descendants, of shape (row, total_copy_count + 1).
    genealogy_count
        Number of independent genealogies per row.
    rng
        Source of the seeds.

    Returns
    -------
    Unfolded lengths in generations, of shape (row, cell).
    """
    row_count, tip_count = len(count_weights), sum(layout.copy_counts)
    schedule, index = build_schedule(history, values, row_count), _CellIndex.from_layout(layout)
    tree = Genealogy.allocate(schedule, tip_count)
    copies_per_individual = compute_copies_per_individual(layout.inheritance, layout.males_per_female)
    if layout.inclusion_probabilities is not None:
        count_weights = count_weights * layout.inclusion_probabilities
    weights, lengths = np.ascontiguousarray(count_weights / genealogy_count), np.zeros((row_count, layout.cell_count))
    for batch in split_into_batches(genealogy_count, max(1, _MAX_TIPS_PER_CALL // (tip_count * row_count))):
        raise_if_cancelled()
        seeds = draw_rng_seeds(rng, row_count)
        _accumulate_rows(
            tree, schedule, copies_per_individual, index, weights, seeds, batch.stop - batch.start, lengths
        )
    return lengths


@kernel
def _accumulate_rows(
    tree: Genealogy,
    schedule: Schedule,
    copies_per_individual: float,
    index: _CellIndex,
    weights: Floats,
    seeds: Bits,
    genealogy_count: int,
    lengths: Floats,
) -> None:
    """Add the weighted branch lengths of ``genealogy_count`` genealogies to each row of ``lengths``."""
    for row in range(len(seeds)):
        tree.state.rng_state[0] = seeds[row]
        for _ in range(genealogy_count):
            root = simulate_ancestry(tree, schedule, row, index.tip_offsets, copies_per_individual)
            _accumulate_genealogy(tree, root, index, weights[row], lengths[row])


@inlined
def _accumulate_genealogy(tree: Genealogy, root: int, index: _CellIndex, weights: Floats, lengths: Floats) -> None:
    """Add each branch to its cells. Children precede their parents, so one pass also counts the descendants."""
    counts, tip_count = index.descendant_counts, index.tip_offsets[-1]
    counts[tip_count:] = 0
    for sample in range(counts.shape[1]):
        first_tip, end_tip = index.tip_offsets[sample], index.tip_offsets[sample + 1]
        pending_length = 0.0
        for tip in range(first_tip, end_tip):
            parent = tree.parent[tip]
            counts[parent, sample] += 1
            pending_length += tree.time[parent] - tree.time[tip]
            if index.is_random or tip + 1 == end_tip:  # with fixed bins, a sample's tips share their cells
                counts[tip, sample] = 1
                for other_sample in range(counts.shape[1]):
                    _select_bin(index, other_sample, counts[tip, other_sample], tree.state.rng_state)
                _add_to_cells(index, pending_length * weights[1], lengths)
                pending_length = 0.0
    for node in range(np.uint32(tip_count), np.uint32(root)):
        parent, total_count = tree.parent[node], np.uint32(0)
        for sample in range(counts.shape[1]):
            count = counts[node, sample]
            counts[parent, sample] += count
            total_count = np.uint32(total_count + count)
            _select_bin(index, sample, count, tree.state.rng_state)
        _add_to_cells(index, (tree.time[parent] - tree.time[node]) * weights[total_count], lengths)


@inlined
def _select_bin(index: _CellIndex, sample: int, count: int, rng_state: Bits) -> None:
    """Set ``index.bins[sample]`` to a draw from the bin distribution of the derived allele ``count``."""
    bin_index = index.first_bins[sample, count]
    if index.is_random and index.cumulative_probabilities[sample, count, bin_index] < 1:
        draw = draw_uniform(rng_state)
        while index.cumulative_probabilities[sample, count, bin_index] <= draw:
            bin_index = np.uint32(bin_index + 1)
    index.bins[sample] = bin_index


@inlined
def _add_to_cells(index: _CellIndex, length: float, lengths: Floats) -> None:
    """Add ``length`` to the cell of ``index.bins`` in every table."""
    samples, strides, bins = index.table_samples, index.table_strides, index.bins
    if samples.shape[1] == 2:  # unrolled, since 12 samples have 66 tables of pairs
        for table in range(len(index.table_offsets)):
            offset = strides[table, 0] * bins[samples[table, 0]] + strides[table, 1] * bins[samples[table, 1]]
            lengths[index.table_offsets[table] + offset] += length
        return
    for table in range(len(index.table_offsets)):
        cell = index.table_offsets[table]
        for axis in range(samples.shape[1]):
            cell += strides[table, axis] * bins[samples[table, axis]]
        lengths[cell] += length
