"""Simulation of reference tables, which can be resumed and extended, and do not depend on the number of workers."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sewall.abc.model import SimulationDesign
from sewall.abc.table.storage import MAX_BATCH_COUNT, TABLE_DIRECTORY, TableManifest, TableStore
from sewall.core import (
    InputError,
    OutputDirectory,
    RunContext,
    format_count,
    log_message,
    matches_fingerprint,
    split_into_batches,
    validate_integer_range,
)

DEFAULT_ROWS_PER_SCENARIO = 10_000
MAX_DEFAULT_ROWS = 100_000
MAX_ROWS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceTable:
    """Simulated rows of a scenario name, parameter values and summary statistics, on disk or in memory."""

    manifest: TableManifest
    row_count: int
    storage: TableStore | list[pl.DataFrame]

    def __repr__(self) -> str:
        scenarios = format_count(len(self.manifest.scenarios), "scenario")
        statistics = format_count(len(self.manifest.statistics), "statistic")
        return f"The reference table has {format_count(self.row_count, 'row')} of {scenarios}, with {statistics}."

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield the rows batch by batch, without loading the entire table."""
        frames = self.storage.iter_batches(self.manifest) if isinstance(self.storage, TableStore) else self.storage
        batch_sizes = _compute_batch_sizes(self.row_count, self.manifest.batch_size).values()
        for batch_size, frame in zip(batch_sizes, frames, strict=False):
            if len(frame) < batch_size:  # a cluster can finish later batches before extending this one
                raise InputError("The table was stopped while it grew. Run the command that made it again.")
            yield frame.head(batch_size)

    def to_frame(self) -> pl.DataFrame:
        """Return the columns ``scenario``, the parameters (null where a scenario lacks one) and the statistics."""
        return pl.concat(self.iter_batches())

    def save(self, output: OutputDirectory) -> None:
        """Write the batches that the output directory does not hold yet."""
        store = _prepare_store(output, self.manifest)
        if not (isinstance(self.storage, TableStore) and self.storage.directory.resolve() == store.directory.resolve()):
            for batch_index, frame in enumerate(self.iter_batches()):
                if (stored := store.read_batch(self.manifest, batch_index)) is None or len(stored) < len(frame):
                    store.write_batch(self.manifest, batch_index, frame)


def open_stored_table(directory: Path) -> ReferenceTable | None:
    """Open the table in an output directory with all its completed rows; return None if there is no table."""
    store = TableStore(directory / TABLE_DIRECTORY)
    if (manifest := store.read_manifest()) is None or not (batch_indices := store.list_batches()):
        return None
    last_batch = store.read_batch(manifest, batch_indices[-1])
    last_batch_size = manifest.batch_size if last_batch is None else len(last_batch)
    return ReferenceTable(manifest, (len(batch_indices) - 1) * manifest.batch_size + last_batch_size, store)


def resolve_row_count(
    design: SimulationDesign,
    requested_count: int | None,
    run: RunContext,
    *,
    rows_per_model: int = DEFAULT_ROWS_PER_SCENARIO,
) -> int:
    """Return the validated number of rows. The default is raised to the length of a stored table of ``design``.

    Call this before ``run.start``: unless the user gave a seed, it makes the run adopt that of a stored table.
    """
    previous_table = open_stored_table(run.output.path) if run.output else None
    seed = run.resolve_seed(previous_table.manifest.seed if previous_table else None)
    if (row_count := requested_count) is None:
        row_count = min(rows_per_model * len(design.models), MAX_DEFAULT_ROWS)
        if previous_table and previous_table.manifest.is_same_table(TableManifest.from_design(design, seed)):
            row_count = max(row_count, previous_table.row_count)
    validate_integer_range("The number of rows", row_count, 1, min(MAX_ROWS, MAX_BATCH_COUNT * design.batch_size))
    return row_count


def build_table(design: SimulationDesign, row_count: int, run: RunContext) -> ReferenceTable:
    """Simulate ``row_count`` rows of ``design`` with the run's seed, on its cluster or its threads.

    If the run has an output directory, stored batches are reused, and each new one is written as soon as it is
    complete. Otherwise the table is held in memory.
    """
    manifest = TableManifest.from_design(design, run.seed)
    batch_sizes = _compute_batch_sizes(row_count, design.batch_size)
    store = None if run.output is None else _prepare_store(run.output, manifest)
    if store is not None:
        batch_sizes = _find_missing_batches(batch_sizes, store, manifest)
    frames, simulate_batch = {}, functools.partial(design.simulate_batch, run.seed)
    # A partial last batch is simulated in full and truncated, so that a table is a prefix of any longer one.
    for batch_index, frame in run.map_tasks(simulate_batch, list(batch_sizes), "Simulating"):
        if store is None:
            frames[batch_index] = frame.head(batch_sizes[batch_index])
        else:
            store.write_batch(manifest, batch_index, frame.head(batch_sizes[batch_index]))
    return ReferenceTable(manifest, row_count, store or [frames[batch_index] for batch_index in batch_sizes])


def _compute_batch_sizes(row_count: int, batch_size: int) -> dict[int, int]:
    """Return the number of rows in each batch of a table, by batch index."""
    return {index: rows.stop - rows.start for index, rows in enumerate(split_into_batches(row_count, batch_size))}


def _find_missing_batches(batch_sizes: dict[int, int], store: TableStore, manifest: TableManifest) -> dict[int, int]:
    """Return the entries of ``batch_sizes`` (rows by batch index) whose batch is not fully stored."""
    missing = dict(batch_sizes)
    for batch_index in batch_sizes.keys() & store.list_batches():
        if (frame := store.read_batch(manifest, batch_index)) is not None and len(frame) >= batch_sizes[batch_index]:
            del missing[batch_index]
    if stored_row_count := sum(batch_sizes.values()) - sum(missing.values()):
        log_message(f"Keeping {format_count(stored_row_count, 'row')} simulated earlier.")
    return missing


def _prepare_store(output: OutputDirectory, manifest: TableManifest) -> TableStore:
    """Return the output directory's store, after ensuring that it holds no batch of another table."""
    store = TableStore(output.path / TABLE_DIRECTORY)
    previous = store.read_manifest()
    if previous is not None and not previous.is_same_table(manifest):
        if not output.force:
            is_same_study = matches_fingerprint(previous.fingerprint, manifest.fingerprint)
            origin = f"with the seed {previous.seed}" if is_same_study else "from a different study or function"
            raise InputError(
                f"{store.directory} holds a table simulated {origin}, and tables are never mixed. "
                "Give another --out, or add --force to discard it."
            )
        store.delete_batches()
    if previous != manifest:
        store.write_manifest(manifest)
    return store
