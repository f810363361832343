"""Single-pass nearest-neighbour search in a reference table (Beaumont et al. 2002).

Rows are indexed from 0 in the order of ``TableSource.iter_blocks``; ``take_rows`` reads their values.
"""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sewall.abc.table.blocks import TableBlock
from sewall.core import Floats, InputError, Ints, Workers, kernel, split_into_batches

_MAD_TO_SD = 1.4826  # ratio of the standard deviation to the median absolute deviation of a normal distribution
_CHUNK_ROW_COUNT, _TARGET_BATCH_SIZE = 2048, 64
_FLOAT32_RELATIVE_ERROR = 1e-4  # upper bound on the relative error of a single-precision dot product


@dataclass(frozen=True, eq=False)
class StatisticScaler:
    """The centre and scale of each statistic."""

    centre: Floats  # (statistic,)
    scale: Floats

    def transform(self, statistics: Floats) -> Floats:
        """Standardise ``statistics`` of shape (statistic, row) to a float64 array of shape (row, statistic)."""
        return np.divide(np.subtract(statistics.T, self.centre, order="C"), self.scale)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The nearest table rows of each target."""

    row_indices: Ints  # (target, neighbour), ascending
    distances: Floats  # (target, neighbour)

    def compute_weights(self, target_index: int) -> Floats:
        """Return the Epanechnikov weights of one target's neighbours; equal weights if all distances are equal."""
        distances = self.distances[target_index]
        return 1 - (distances / distances.max()) ** 2 if np.ptp(distances) else np.ones(len(distances))


def validate_tolerance(tolerance: float) -> None:
    """Raise InputError unless ``tolerance`` is a fraction in (0, 1) or an integer of at least 2."""
    if not (0 < tolerance < 1 or (tolerance >= 2 and float(tolerance).is_integer())):
        raise InputError(
            f"--nearest is {tolerance:g}. Give an integer number of rows from 2 up, or a fraction such as 0.01."
        )


def compute_accepted_count(tolerance: float, row_count: int) -> int:
    """Return the number of accepted rows: ``tolerance`` itself or, if below 1, that fraction of ``row_count``.

    >>> compute_accepted_count(0.07, 100), compute_accepted_count(0.001, 1500), compute_accepted_count(500, 2000)
    (7, 2, 500)
    """
    validate_tolerance(tolerance)
    if tolerance > row_count:
        raise InputError(f"--nearest is {tolerance:,.0f}, but there are only {row_count:,} rows. Ask for fewer.")
    return math.ceil(round(tolerance * row_count, 6)) if tolerance < 1 else int(tolerance)


def fit_robust_scaler(statistics: Floats, workers: Workers) -> StatisticScaler:
    """Scale ``statistics`` of shape (statistic, row) by median and median absolute deviation (MAD), as R's abc does.

    If the MAD is 0 because most values are equal, the standard deviation replaces it, so that distances never depend on
    units. A constant statistic gets an infinite scale, which excludes it from all distances.
    """

    def compute_centre_and_scale(column: Floats) -> tuple[float, float]:
        values = column.astype(np.float64)
        centre = float(np.median(values))
        deviations = np.abs(values - centre)
        return centre, _MAD_TO_SD * float(np.median(deviations)) or (values.std() if deviations.any() else math.inf)

    centre, scale = np.array(list(workers.map(compute_centre_and_scale, statistics))).T
    if np.isinf(scale).all():
        raise InputError("Every statistic is constant in the table, so nothing can be learnt from them.")
    return StatisticScaler(centre, scale)


def find_nearest(
    blocks: Iterable[TableBlock],
    targets: Floats,
    scaler: StatisticScaler,
    neighbour_count: int,
    workers: Workers,
    excluded_rows: Ints | None = None,
) -> Neighbours:
    """Find each target's nearest rows by Euclidean distance between scaled statistics.

    Parameters
    ----------
    blocks
        The table's rows, in order.
    targets
        Unscaled statistics of shape (statistic, target).
    scaler
        Scaling applied to both rows and targets.
    neighbour_count
        Rows to return per target.
    workers
        Thread pool.
    excluded_rows
        Of shape (target,): the index of the table row that each target was copied from, which is skipped, or -1 for
        observed data.
    """
    scaled_targets = scaler.transform(targets)
    excluded_rows = np.full(len(scaled_targets), -1) if excluded_rows is None else excluded_rows.astype(np.int64)
    searches = [
        _NeighbourSearch(scaled_targets[target_slice], excluded_rows[target_slice], neighbour_count)
        for target_slice in split_into_batches(len(scaled_targets), _TARGET_BATCH_SIZE)
    ]
    row_offset = 0
    for block in blocks:
        row_slices = split_into_batches(len(block), _CHUNK_ROW_COUNT)
        chunks = list(workers.map(functools.partial(_ScaledChunk.from_block, block, scaler, row_offset), row_slices))
        workers.run_all(functools.partial(_NeighbourSearch.add_chunks, chunks=chunks), searches)
        row_offset += len(block)
    results = list(workers.map(_NeighbourSearch.get_neighbours, searches))
    return Neighbours(
        np.vstack([result.row_indices for result in results]), np.vstack([result.distances for result in results])
    )


@dataclass(frozen=True, eq=False)
class _ScaledChunk:
    """Consecutive table rows, scaled and prepared for the distance filter."""

    row_offset: int  # table index of the first row
    values: Floats  # (row, statistic), scaled
    float32_values: Floats
    squared_norms: Floats  # (row,): lower bounds that allow for float32 rounding

    @classmethod
    def from_block(cls, block: TableBlock, scaler: StatisticScaler, row_offset: int, row_slice: slice) -> _ScaledChunk:
        values = scaler.transform(block.statistics[:, row_slice])
        return cls(
            row_offset + row_slice.start,
            values,
            _to_float32(values),
            (1 - _FLOAT32_RELATIVE_ERROR) * np.einsum("ij,ij->i", values, values),
        )


def _to_float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


class _NeighbourSearch:
    """Candidate neighbours of a batch of targets, in fixed buffers that are pruned when nearly full."""

    def __init__(self, targets: Floats, excluded_rows: Ints, neighbour_count: int) -> None:
        shape = len(targets), neighbour_count + neighbour_count // 4 + 2 * _CHUNK_ROW_COUNT
        self._targets, self._excluded_rows, self._neighbour_count = targets, excluded_rows, neighbour_count
        self._row_indices, self._squared_distances = np.empty(shape, dtype=np.uint32), np.empty(shape)
        self._candidate_counts = np.zeros(len(targets), dtype=np.int64)
        self._max_squared_distances = np.full(len(targets), np.inf)

    def add_chunks(self, chunks: list[_ScaledChunk]) -> None:
        """Add the rows of ``chunks`` that lie within each target's current distance bound."""
        float32_targets = _to_float32(self._targets)
        buffers = (self._row_indices, self._squared_distances, self._candidate_counts)
        for chunk in chunks:
            with np.errstate(over="ignore", invalid="ignore"):
                dot_products = float32_targets @ chunk.float32_values.T
            _collect_candidates(
                self._targets,
                self._excluded_rows,
                self._max_squared_distances,
                chunk.row_offset,
                chunk.values,
                chunk.squared_norms,
                dot_products,
                *buffers,
            )
            for target_index in np.flatnonzero(self._candidate_counts > self._row_indices.shape[1] - _CHUNK_ROW_COUNT):
                self._prune(int(target_index))

    def get_neighbours(self) -> Neighbours:
        """Prune the candidates to the final neighbours. The search cannot be continued afterwards."""
        for target_index in np.flatnonzero(self._candidate_counts > self._neighbour_count):
            self._prune(int(target_index))
        retained = slice(min(self._neighbour_count, self._candidate_counts.min()))
        return Neighbours(
            self._row_indices[:, retained],
            np.sqrt(self._squared_distances[:, retained], out=self._squared_distances[:, retained]),
        )

    def _prune(self, target_index: int) -> None:
        """Retain one target's nearest candidates, and tighten its distance bound."""
        neighbour_count, candidate_count = self._neighbour_count, self._candidate_counts[target_index]
        row_indices = self._row_indices[target_index, :candidate_count]
        squared_distances = self._squared_distances[target_index, :candidate_count]
        threshold = np.partition(squared_distances, neighbour_count - 1)[neighbour_count - 1]
        is_retained, tied_indices = squared_distances < threshold, np.flatnonzero(squared_distances == threshold)
        # Break ties by a hash of the row index, because the table may be sorted by scenario or by a parameter.
        tie_order = np.argsort(row_indices[tied_indices] * np.uint32(0x9E3779B9))
        is_retained[tied_indices[tie_order[: neighbour_count - np.count_nonzero(is_retained)]]] = True
        row_indices[:neighbour_count] = row_indices[is_retained]
        squared_distances[:neighbour_count] = squared_distances[is_retained]
        self._candidate_counts[target_index] = neighbour_count
        self._max_squared_distances[target_index] = threshold


@kernel
def _collect_candidates(
    targets: Floats,
    excluded_rows: Ints,
    max_squared_distances: Floats,
    row_offset: int,
    values: Floats,
    squared_norms: Floats,
    dot_products: Floats,
    row_indices: Ints,
    squared_distances: Floats,
    candidate_counts: Ints,
) -> None:
    """Append to each target's buffers the rows within its ``max_squared_distances``.

    ``values`` (row, statistic) are the scaled rows from table index ``row_offset`` on. Their ``squared_norms`` and
    float32 ``dot_products`` (target, row) give a lower bound on the distance that rejects most rows; the others are
    measured in float64. ``row_indices`` and ``squared_distances`` (target, capacity) are filled up to
    ``candidate_counts``.
    """
    for target_index in range(len(targets)):
        target, target_squared_norm, candidate_count = targets[target_index], 0.0, candidate_counts[target_index]
        for value in target:
            target_squared_norm += value * value
        threshold = max_squared_distances[target_index] - (1 - _FLOAT32_RELATIVE_ERROR) * target_squared_norm
        for row in range(len(values)):
            lower_bound = squared_norms[row] - 2 * dot_products[target_index, row]
            if lower_bound > threshold or row_offset + row == excluded_rows[target_index]:
                continue
            squared_distance = 0.0
            for column in range(len(target)):
                squared_distance += (values[row, column] - target[column]) ** 2
            row_indices[target_index, candidate_count] = row_offset + row
            squared_distances[target_index, candidate_count] = squared_distance
            candidate_count += squared_distance <= max_squared_distances[target_index]
        candidate_counts[target_index] = candidate_count
