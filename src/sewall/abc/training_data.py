"""A reference table and the observed data in memory, as features for forests and networks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from sewall.abc.limits import validate_class_sizes
from sewall.abc.table.sources import TableSource
from sewall.core import Floats, InputError, Ints, Workers
from sewall.ml import BinIndices, bin_columns, compute_whitened_scores

_EXCLUDED = -1


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingData:
    """Shuffled table rows followed by the observed data sets, with binned and whitened features.

    The table rows from ``training_count`` on are held out: no transformation is fitted to them, so they can serve as
    pseudo-observed data with a known class.

    Attributes
    ----------
    statistics
        Names of all statistics.
    classes
        Names of the scenarios or groups.
    class_indices
        Class of each table row.
    training_count
        Number of table rows before the held-out ones.
    columns
        Statistics of shape (statistic, row).
    varying_statistics
        Names of the statistics that are not constant in the training rows.
    bins
        Quantile bin indices of shape (varying statistic, row).
    scores
        Whitened normal scores of shape (row, varying statistic).
    """

    statistics: list[str]
    classes: list[str]
    class_indices: Ints
    training_count: int
    columns: Floats
    varying_statistics: list[str]
    bins: BinIndices
    scores: Floats

    @property
    def row_count(self) -> int:
        """Number of table rows, without the observed data sets."""
        return len(self.class_indices)

    @classmethod
    def from_source(
        cls, source: TableSource, classes: Mapping[str, Sequence[str]], rng: np.random.Generator, workers: Workers
    ) -> Self:
        """Load the rows of ``classes``, which has the scenarios of each class, and shuffle them with stratification."""
        columns, class_indices = _load_columns(source, index_classes(classes))
        order = _shuffle_stratified(class_indices, list(classes), rng)
        columns = _reorder_columns(columns, order, source.observed, workers)
        return cls.from_columns(columns, source.statistics, class_indices[order], list(classes), workers)

    @classmethod
    def from_columns(
        cls, columns: Floats, statistics: list[str], class_indices: Ints, classes: list[str], workers: Workers
    ) -> Self:
        """Compute the features of ``columns`` (statistic, row): shuffled table rows, followed by the observed ones."""
        row_count = len(class_indices)
        held_out_count = min(max(row_count // 20, min(row_count // 5, 200)), 5000)
        training_count = row_count - held_out_count
        bins = bin_columns(columns, training_count, workers)
        if not (is_varying := np.asarray(bins[:, :training_count].any(axis=1))).any():
            raise InputError("Every statistic is constant in the table, so nothing can be learnt from them.")
        bins = bins if is_varying.all() else bins[is_varying]
        return cls(
            statistics=statistics,
            classes=classes,
            class_indices=class_indices,
            training_count=training_count,
            columns=columns,
            varying_statistics=[name for name, is_retained in zip(statistics, is_varying, strict=True) if is_retained],
            bins=bins,
            scores=compute_whitened_scores(bins, training_count, workers),
        )


def index_classes(classes: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Return the class index of each scenario, given the scenarios of each class."""
    return {name: class_index for class_index, members in enumerate(classes.values()) for name in members}


def _load_columns(source: TableSource, class_index_by_scenario: Mapping[str, int]) -> tuple[Floats, Ints]:
    """Return the statistics, with spare columns for the observed data, and the class index of each table row."""
    columns = np.empty((len(source.statistics), source.row_count + len(source.labels)), dtype=np.float32)
    class_indices, row_offset = np.full(source.row_count, _EXCLUDED), 0
    for block in source.iter_blocks():
        row_slice = slice(row_offset, row_offset + len(block))
        columns[:, row_slice] = block.statistics
        class_indices[row_slice] = block.scenario.replace_strict(
            class_index_by_scenario, default=_EXCLUDED, return_dtype=pl.Int64
        )
        row_offset = row_slice.stop
    return columns, class_indices


def _shuffle_stratified(class_indices: Ints, classes: list[str], rng: np.random.Generator) -> Ints:
    """Return a random order of the included rows in which every prefix has the overall class proportions."""
    counts = np.bincount(class_indices[class_indices != _EXCLUDED], minlength=len(classes)).tolist()
    validate_class_sizes(dict(zip(classes, counts, strict=True)))
    sort_keys = np.full(len(class_indices), np.inf)
    for class_index, count in enumerate(counts):
        sort_keys[class_indices == class_index] = (rng.permutation(count) + rng.random(count)) / count
    return np.argsort(sort_keys)[: sum(counts)]


def _reorder_columns(columns: Floats, order: Ints, observed: Floats, workers: Workers) -> Floats:
    """Permute the rows by ``order`` and append ``observed``, in place to avoid a second copy of the table."""
    workers.run_all(lambda column: np.copyto(column[: len(order)], column.take(order)), columns)
    reordered = columns[:, : len(order) + observed.shape[1]]
    reordered[:, len(order) :] = round_to_float32(observed)
    return reordered


def round_to_float32(observed: Floats) -> Floats:
    """Round to the precision of a reference table, so that equal observed and simulated values compare equal."""
    return np.clip(observed, np.finfo(np.float32).min, np.finfo(np.float32).max).astype(np.float32)
