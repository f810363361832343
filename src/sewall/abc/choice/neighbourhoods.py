"""Accepted rows of many data sets, collected in a few streaming passes over a reference table."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.abc.choice.config import ChoiceMethod
from sewall.abc.neighbours import StatisticScaler, find_nearest
from sewall.abc.table.blocks import BLOCK_VALUE_COUNT, TableBlock
from sewall.core import Floats, Ints, Workers, compute_whitening, split_into_batches

_MAX_BATCH_BYTES = 800_000_000  # for the neighbourhoods of one batch of targets
_NEIGHBOURHOODS_PER_TASK = 16
_MIN_EIGENVALUE = 1e-9  # of the correlation matrix; smaller ones indicate collinearity


class Neighbourhood:
    """The accepted rows of one data set: their classes and, for a regression, their scores on whitened axes.

    The ``record_`` and ``accumulate_`` methods take one chunk of the table: the table index of its first row, its class
    indices, and its scaled statistics of shape (row, statistic).
    """

    def __init__(self, target: Floats, row_indices: Ints, weights: Floats, class_count: int) -> None:
        self.weights = weights / weights.mean()
        self.class_indices = np.empty(len(row_indices), dtype=np.uint8)
        self.scores: Floats = np.empty((len(row_indices), 0))  # (accepted row, axis)
        self.target_scores: Floats = np.empty(0)  # (axis,)
        # Squared Mahalanobis distance of the target from the rows' mean, in the directions orthogonal to the axes.
        self.residual_squared_distance = 0.0
        self._target, self._row_indices = target, row_indices
        self._class_sums = np.zeros((class_count, len(target)))
        self._scatter: Floats | float = 0.0

    def _locate_rows(self, row_offset: int, row_count: int) -> tuple[slice, Ints]:
        """Return the slice of the accepted rows that lie in a chunk, and their indices within that chunk."""
        limits = np.array([row_offset, row_offset + row_count], dtype=self._row_indices.dtype)
        accepted_slice = slice(*np.searchsorted(self._row_indices, limits))
        return accepted_slice, self._row_indices[accepted_slice] - row_offset

    def record_classes(self, row_offset: int, class_indices: Ints, scaled_statistics: Floats) -> None:
        accepted_slice, chunk_indices = self._locate_rows(row_offset, len(class_indices))
        self.class_indices[accepted_slice] = class_indices[chunk_indices]

    def accumulate_moments(self, row_offset: int, class_indices: Ints, scaled_statistics: Floats) -> None:
        """Record classes, and update the weighted class sums and scatter matrix about the target."""
        accepted_slice, chunk_indices = self._locate_rows(row_offset, len(class_indices))
        self.class_indices[accepted_slice] = class_indices[chunk_indices]
        sqrt_weights, values = np.sqrt(self.weights[accepted_slice]), scaled_statistics[chunk_indices]
        values -= self._target
        values *= sqrt_weights[:, None]
        indicators = np.eye(len(self._class_sums))[:, self.class_indices[accepted_slice]]
        self._class_sums += (indicators * sqrt_weights) @ values
        self._scatter += values.T @ values

    def fit_axes(self, *, discriminant: bool) -> None:
        """Compute axes that whiten the accepted rows.

        With ``discriminant``, retain only the span of the whitened class means, which is the discriminant subspace.
        """
        mean = self._class_sums.sum(axis=0) / len(self.class_indices)
        second_moments = np.asarray(self._scatter / len(self.class_indices))
        covariance = second_moments - np.outer(mean, mean)
        is_varying = np.diag(covariance) > 1e-12 * np.diag(second_moments)
        scale = np.where(is_varying, 1 / np.sqrt(np.where(is_varying, np.diag(covariance), 1)), 0)[:, None]
        axes = compute_whitening(covariance * scale * scale.T, min_variance=_MIN_EIGENVALUE, scale=scale)
        if discriminant:
            class_weights = np.bincount(self.class_indices, self.weights, len(self._class_sums))[:, None]
            is_present = class_weights[:, 0] > 0
            centred_sums = (self._class_sums - class_weights * mean)[is_present]
            class_means = centred_sums @ axes / np.sqrt(class_weights[is_present])
            directions = np.linalg.svd(class_means, full_matrices=False).Vh[: len(class_means) - 1]
            whitening_axes, axes = axes, axes @ directions.T
            self.residual_squared_distance = float(np.sum((mean @ whitening_axes) ** 2) - np.sum((mean @ axes) ** 2))
        self._axes, self._centre, self._scatter = axes, (self._target + mean) @ axes, 0.0
        self.scores = np.empty((len(self.class_indices), axes.shape[1]), dtype=np.float32)
        self.target_scores = -mean @ axes

    def record_scores(self, row_offset: int, class_indices: Ints, scaled_statistics: Floats) -> None:
        """Project the chunk's accepted rows on the axes from ``fit_axes``."""
        accepted_slice, chunk_indices = self._locate_rows(row_offset, len(class_indices))
        self.scores[accepted_slice] = scaled_statistics[chunk_indices] @ self._axes - self._centre


@dataclass(frozen=True, kw_only=True, eq=False)
class RejectionSampler:
    """The rejection step of a scenario choice: accepts the ``accepted_count`` table rows nearest to each target."""

    iter_blocks: Callable[[], Iterable[TableBlock]]
    class_index_by_scenario: Mapping[str, int]
    scaler: StatisticScaler
    accepted_count: int
    method: ChoiceMethod
    workers: Workers

    @property
    def class_count(self) -> int:
        return max(self.class_index_by_scenario.values()) + 1

    def get_class_indices(self, block: TableBlock) -> Ints:
        return block.scenario.replace_strict(self.class_index_by_scenario, return_dtype=pl.UInt8).to_numpy()

    def split_targets(self, target_count: int) -> list[slice]:
        """Split the targets into batches whose neighbourhoods fit in ``_MAX_BATCH_BYTES``."""
        statistic_count = 0 if self.method == "rejection" else len(self.scaler.scale)
        axis_count = min(statistic_count, self.class_count - 1) if self.method == "lda" else statistic_count
        search_bytes = 27 * self.accepted_count + 50_000  # per target
        fit_bytes = (13 + 4 * axis_count) * self.accepted_count + 8 * statistic_count**2
        batch_count = math.ceil(target_count * max(search_bytes, fit_bytes) / _MAX_BATCH_BYTES)
        return split_into_batches(target_count, math.ceil(target_count / batch_count))

    def find_neighbourhoods(self, targets: Floats, excluded_rows: Ints) -> list[Neighbourhood]:
        """Return the neighbourhood of each of ``targets`` (statistic, target), without its row in ``excluded_rows``."""
        neighbours = find_nearest(
            self.iter_blocks(), targets, self.scaler, self.accepted_count, self.workers, excluded_rows
        )
        neighbourhoods = [
            Neighbourhood(target, neighbours.row_indices[index], neighbours.compute_weights(index), self.class_count)
            for index, target in enumerate(self.scaler.transform(targets))
        ]
        del neighbours
        if self.method == "rejection":
            self._scan_table(neighbourhoods, Neighbourhood.record_classes)
        else:
            self._scan_table(neighbourhoods, Neighbourhood.accumulate_moments)
            self.workers.run_all(
                functools.partial(Neighbourhood.fit_axes, discriminant=self.method == "lda"), neighbourhoods
            )
            self._scan_table(neighbourhoods, Neighbourhood.record_scores)
        return neighbourhoods

    def _scan_table(
        self, neighbourhoods: list[Neighbourhood], update: Callable[[Neighbourhood, int, Ints, Floats], None]
    ) -> None:
        """Make one pass over the table, calling ``update`` on every neighbourhood with each chunk."""

        def update_slice(chunk: tuple[int, Ints, Floats], task_slice: slice) -> None:
            for neighbourhood in neighbourhoods[task_slice]:
                update(neighbourhood, *chunk)

        task_slices = split_into_batches(len(neighbourhoods), _NEIGHBOURHOODS_PER_TASK)
        for chunk in self._iter_chunks():
            self.workers.run_all(functools.partial(update_slice, chunk), task_slices)

    def _iter_chunks(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Yield each chunk's row offset, class indices, and scaled statistics of shape (row, statistic)."""
        row_offset = 0
        for block in self.iter_blocks():
            class_indices = self.get_class_indices(block)
            for row_slice in split_into_batches(len(block), BLOCK_VALUE_COUNT // len(block.statistics)):
                scaled_statistics = self.scaler.transform(block.statistics[:, row_slice])
                yield row_offset + row_slice.start, class_indices[row_slice], scaled_statistics
            row_offset += len(block)
