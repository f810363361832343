"""Opening every supported kind of reference table: sewall's own, DIYABC's, and table files or data frames."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sewall.abc.model import SCENARIO_COLUMN
from sewall.abc.table.blocks import iter_parquet_chunks, read_finite_statistics
from sewall.abc.table.observed import (
    SCENARIO_COLUMNS,
    ObservedLike,
    ObservedStatistics,
    convert_to_table,
    find_candidate_names,
    match_observed,
    match_statistic_columns,
    read_labels,
    read_observed,
    validate_spelling,
)
from sewall.abc.table.patterns import select_statistics
from sewall.abc.table.reference import ReferenceTable, open_stored_table
from sewall.abc.table.sources import TableSource, build_source
from sewall.core import (
    InputError,
    compute_checksum,
    compute_checksums,
    compute_fingerprint,
    format_list,
    is_path,
)
from sewall.formats import (
    POLARS_ERRORS,
    ROW_NAMES,
    DiyabcTable,
    Table,
    TableLike,
    find_diyabc_table,
    normalise_column_name,
    read_diyabc_table,
    read_table,
)
from sewall.report import Result

ReferenceTableLike = TableLike | ReferenceTable | Result  # a Result must have the attribute ``table``

DEFAULT_SCENARIO = "1"  # of a table without a scenario column

_MAX_IN_MEMORY_CELLS = 30_000_000  # larger Parquet files are streamed
_MISSING_OBSERVED_MESSAGE = (
    "The observed statistics are missing. Give them with --observed, as a row under their names."
)


def open_source(
    table: ReferenceTableLike,
    observed: ObservedLike | None,
    patterns: Sequence[str] | None,
    *,
    require_scenario_column: bool = True,
) -> TableSource:
    """Open a reference table, and match the observed statistics to its columns.

    Parameters
    ----------
    table
        An output directory, a DIYABC project, a table file, a data frame, a ``ReferenceTable`` or a result with one.
    observed
        Observed statistics; None for those stored with the table.
    patterns
        Families, names or patterns of the statistics to use; None for all.
    require_scenario_column
        If false, a table without a scenario column is read as a single scenario.
    """
    observed = None if observed is None else convert_to_table(observed)
    if isinstance(table, Result):
        table = _get_result_table(table)
    paths = [Path(file) for file in (table, observed) if is_path(file)]
    if is_path(table):
        if stored_reference := open_stored_table(Path(table)):
            table = stored_reference
        elif diyabc_path := find_diyabc_table(Path(table)):
            return _open_diyabc_table(read_diyabc_table(diyabc_path), observed, patterns)
        elif Path(table).is_dir():
            raise InputError(
                f"{table} holds no reference table. Give the output directory of 'sewall scenarios simulate' or "
                "'run', a CSV or Parquet table, or a DIYABC project with its reftableRF.bin; without one, use "
                "'scenarios run'."
            )
    if observed is None and isinstance(table, ReferenceTable) and table.manifest.observed:
        observed = pl.DataFrame([table.manifest.observed], table.manifest.statistics, orient="row")
    if observed is None:
        raise InputError(_MISSING_OBSERVED_MESSAGE)
    if isinstance(table, ReferenceTable):
        source = _open_reference_table(table, observed, patterns)
    else:
        source = _open_table_file(table, observed, patterns, require_scenario_column)
    inputs = {str(path): compute_checksum(path) if path.is_file() else source.fingerprint for path in paths}
    return replace(source, inputs=inputs, fingerprint=source.fingerprint or inputs[str(paths[0])])


def _get_result_table(result: Result) -> ReferenceTable:
    if not isinstance(table := getattr(result, "table", None), ReferenceTable):
        raise InputError(f"The result of '{result.provenance.command}' holds no table. Give that of a simulation.")
    return table


def _open_reference_table(table: ReferenceTable, observed: TableLike, patterns: Sequence[str] | None) -> TableSource:
    matched = match_observed(table.manifest.statistics, observed, patterns)
    return replace(build_source(table, matched.names, matched.values, matched.labels), notes=matched.notes)


def _open_diyabc_table(table: DiyabcTable, observed: TableLike | None, patterns: Sequence[str] | None) -> TableSource:
    observed = table.observed_path if observed is None else observed
    if observed is None:
        raise InputError(f"{table.path} has no statobsRF.txt beside it. {_MISSING_OBSERVED_MESSAGE}")
    matched = match_observed(table.statistics, observed, patterns)
    inputs = compute_checksums(table.path, table.header_path, observed)
    return TableSource(
        statistics=matched.names,
        scenarios=list(table.parameters_by_scenario),
        row_count=table.row_count,
        iter_chunks=table.iter_chunks,
        table_parameters=table.parameters,
        observed=matched.values,
        labels=matched.labels,
        fingerprint=compute_fingerprint(inputs[str(table.path)], table.parameters_by_scenario, table.statistics),
        inputs=inputs,
        notes=table.notes + matched.notes,
    )


def _open_table_file(
    file: TableLike, observed: TableLike, patterns: Sequence[str] | None, require_scenario_column: bool
) -> TableSource:
    """Open a file or data frame. Numeric columns that ``observed`` has are statistics; the others are parameters."""
    streamed_row_count = _count_rows_if_streamed(file)
    expected_columns = [*SCENARIO_COLUMNS, *([] if require_scenario_column else find_candidate_names(observed))]
    if streamed_row_count is None:
        table = read_table(file, expected_columns=expected_columns)
    else:
        table = _read_parquet_head(Path(str(file)))
    has_scenarios = require_scenario_column or table.match_columns(SCENARIO_COLUMNS)
    scenario_columns = [table.find_column(*SCENARIO_COLUMNS)] if has_scenarios else []
    matched, parameters = _match_file_columns(table, scenario_columns, observed, patterns)
    statistics = matched.names

    def add_scenario_column(chunk: Table) -> Table:
        scenario = chunk.get_categories(*scenario_columns) if scenario_columns else pl.lit(DEFAULT_SCENARIO)
        return replace(chunk, cells=chunk.cells.with_columns(scenario.alias(SCENARIO_COLUMN)))

    def iter_chunks(columns: list[str]) -> Iterable[Table]:
        if streamed_row_count is None:
            return [table]
        chunks = iter_parquet_chunks(Path(str(file)), scenario_columns + columns, streamed_row_count)
        return map(add_scenario_column, chunks)

    fingerprint = parameter_fingerprint = ""  # for a streamed file, open_source substitutes the file's checksum
    if streamed_row_count is None:
        table, fingerprint = _parse_statistics(add_scenario_column(table), statistics, parameters)
        if not require_scenario_column:
            parameter_fingerprint = _compute_column_fingerprint(table, parameters)
    return TableSource(
        statistics=statistics,
        scenarios=_list_scenarios(iter_chunks(statistics[:1])),
        row_count=streamed_row_count or len(table),
        iter_chunks=lambda: iter_chunks(statistics + parameters),
        table_parameters=parameters,
        observed=matched.values,
        labels=matched.labels,
        fingerprint=fingerprint,
        parameter_fingerprint=parameter_fingerprint,
        notes=matched.notes,
    )


def _match_file_columns(
    table: Table, scenario_columns: list[str], observed: TableLike, patterns: Sequence[str] | None
) -> tuple[ObservedStatistics, list[str]]:
    """Split the numeric columns of ``table`` into the statistics that ``observed`` has, and the parameters."""
    numeric_columns = [
        name
        for name in table.cells.columns
        if name not in (*scenario_columns, SCENARIO_COLUMN)
        and table.has_numbers(name)
        and not _is_row_index(table, name)
    ]
    observed_table = read_observed(observed, numeric_columns)
    column_by_name = match_statistic_columns(observed_table, numeric_columns)
    statistics = select_statistics(list(column_by_name), patterns, "--statistics")
    parameters = [name for name in numeric_columns if name not in column_by_name]
    used_keys = {normalise_column_name(name) for name in (*column_by_name, *scenario_columns, ROW_NAMES)}
    unused_columns = [
        name
        for name in observed_table.cells.columns
        if normalise_column_name(name) not in used_keys and observed_table.has_numbers(name)
    ]
    validate_spelling(unused_columns, parameters, observed_table)
    values = observed_table.parse_numbers([column_by_name[name] for name in statistics])
    notes = (
        [f"Not used, because the table has no such statistic: {format_list(unused_columns)}."] if unused_columns else []
    )
    return ObservedStatistics(statistics, values, read_labels(observed_table, set(numeric_columns)), notes), parameters


def _list_scenarios(chunks: Iterable[Table]) -> list[str]:
    """Return the scenario names in order of first appearance or, if all are integers, in numerical order."""
    columns = [chunk.cells[SCENARIO_COLUMN].unique(maintain_order=True) for chunk in chunks]
    names: list[str] = pl.concat(columns).unique(maintain_order=True).to_list()
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names


def _compute_column_fingerprint(table: Table, columns: list[str]) -> str:
    return compute_fingerprint(
        columns, [table.cells[name].cast(pl.Float64, strict=False).to_numpy() for name in columns]
    )


def _count_rows_if_streamed(file: TableLike) -> int | None:
    """Return the row count of a Parquet file that is too large to load, and None for any other input."""
    if not is_path(file) or Path(file).suffix.lower() != ".parquet" or not Path(file).is_file():
        return None
    try:
        scan = pl.scan_parquet(Path(file), glob=False)
        row_count: int = scan.select(pl.len()).collect().item()
    except POLARS_ERRORS:
        return None  # read_table reports the error
    return row_count if row_count * len(scan.collect_schema()) > _MAX_IN_MEMORY_CELLS else None


def _read_parquet_head(path: Path) -> Table:
    return next(iter_parquet_chunks(path, list(pl.read_parquet_schema(path)), 1000))


def _parse_statistics(table: Table, statistics: list[str], parameters: list[str]) -> tuple[Table, str]:
    """Return ``table`` with numeric statistics, and their fingerprint. Parameters are validated only when read."""
    values = read_finite_statistics(table, statistics)
    cells = table.cells[[SCENARIO_COLUMN, *parameters]].hstack(list(map(pl.Series, statistics, values, strict=True)))
    fingerprint = compute_fingerprint(values.astype(np.float32), "\n".join(cells[SCENARIO_COLUMN]))
    return replace(table, cells=cells), fingerprint


def _is_row_index(table: Table, column: str) -> bool:
    """Return whether ``column`` is a row counter, which in a table sorted by scenario would leak the class label."""
    if column == ROW_NAMES:
        return True
    values = table.cells[column].head(1000)
    differences = values.cast(pl.Int64, strict=False).diff()[1:]
    is_integer = not differences.has_nulls() and (values.cast(pl.Float64, strict=False) % 1 == 0).all()
    return is_integer and ((differences > 0).all() or (differences == 1).sum() > 0.9 * len(differences))
