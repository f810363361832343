"""Reading observed statistics, and matching them by name to the columns of a reference table."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import polars as pl

from sewall.abc.model import SCENARIO_COLUMN
from sewall.abc.table.patterns import select_statistics
from sewall.core import Floats, InputError, format_list, is_path
from sewall.data import NAME_PATTERN
from sewall.formats import WORKBOOK_SUFFIXES, Table, TableLike, read_sheets, read_table, read_text, require_file

ObservedLike = TableLike | Mapping[str, float]

SCENARIO_COLUMNS = (SCENARIO_COLUMN, "model")

_LONG_FORMAT_COLUMNS = ("statistic", "value")
_MAX_HEADER_LENGTH = 100_000
_MISSPELLING_SIMILARITY = 0.8  # cutoff of difflib.get_close_matches


@dataclass(frozen=True, eq=False)
class ObservedStatistics:
    """The observed values of the statistics that a reference table also has."""

    names: list[str]
    values: Floats  # (statistic, data set)
    labels: list[str]  # of the data sets
    notes: list[str]  # on statistics that only one side has


def convert_to_table(observed: ObservedLike) -> TableLike:
    """Convert a mapping or a pandas Series to a table of one row; return any other input unchanged."""
    untyped: Any = observed
    if isinstance(untyped, Mapping) or (getattr(untyped, "ndim", 0) == 1 and hasattr(untyped, "items")):
        return pl.DataFrame({str(name): [value] for name, value in untyped.items()})
    return cast(TableLike, observed)


def match_observed(
    table_statistics: Sequence[str], observed: TableLike, patterns: Sequence[str] | None
) -> ObservedStatistics:
    """Read the ``observed`` values of those of ``table_statistics`` that ``patterns`` select."""
    names = select_statistics(table_statistics, patterns, "--statistics")
    table = read_observed(observed, names)
    column_by_name = match_statistic_columns(table, names)
    missing_names = [name for name in names if name not in column_by_name]
    notes = [f"Not used, because {table.source} lacks them: {format_list(missing_names)}."] if missing_names else []
    values = table.parse_numbers(list(column_by_name.values()))
    return ObservedStatistics(list(column_by_name), values, read_labels(table, set(table_statistics)), notes)


def find_candidate_names(observed: TableLike) -> list[str]:
    """Return tokens of ``observed`` that may name statistics, to find the header of a table without scenarios."""
    if not is_path(observed) or Path(observed).suffix.lower() == ".parquet":
        text = read_table(observed, expected_columns=()).cells.head(50).write_csv()
    elif Path(observed).suffix.lower() in WORKBOOK_SUFFIXES:
        text = "".join(sheet.head(50).write_csv() for sheet in read_sheets(require_file(Path(observed))).values())
    else:
        text = read_text(Path(observed))
    return re.findall(r"[^\W\d][^\t\n,;|\"]*", head := text[:_MAX_HEADER_LENGTH]) + re.findall(NAME_PATTERN, head)


def read_observed(source: TableLike, statistics: Sequence[str]) -> Table:
    """Read a table with a row per data set, or one data set in the long format that ``scenarios stats`` writes."""
    table = read_table(source, expected_columns=[*statistics, *_LONG_FORMAT_COLUMNS], name="The observed statistics")
    if len(long_columns := table.match_columns(_LONG_FORMAT_COLUMNS)) < 2:
        if table.cells.width == 2 and len(table.match_columns(statistics)) == 1 and table.cells[0, 0] in statistics:
            raise InputError(f"{table.source} lists a statistic on each line. Add the header 'statistic' and 'value'.")
        return table
    names, (values,) = table.get_text(long_columns["statistic"]), table.parse_numbers([long_columns["value"]])
    if (is_duplicate := names.is_duplicated()).any():
        location = table.format_location(is_duplicate.arg_true()[-1])
        raise InputError(f"{location}: {names.filter(is_duplicate)[-1]} is listed twice. Keep one.")
    return Table(table.source, pl.DataFrame(values[None], names.to_list(), orient="row"), table.line_numbers[:1])


def match_statistic_columns(observed: Table, names: Sequence[str]) -> dict[str, str]:
    """Return the column of ``observed`` for each of ``names`` that has one. Raises InputError if none has."""
    if not (column_by_name := observed.match_columns(names)):
        raise InputError(
            f"{observed.source} has {format_list(observed.cells.columns, max_count=4)}, but the table has "
            f"{format_list(names, max_count=4)}. Give the statistics the same names in both."
        )
    return column_by_name


def read_labels(observed: Table, statistics: set[str]) -> list[str]:
    """Return a label for each observed data set.

    Labels come from a column that is no statistic: a text column if there is one, or else the first column if it has no
    decimal fractions. Otherwise they are row numbers, or ``observed`` for a single row.
    """
    matched_columns = {*observed.match_columns(statistics).values(), *observed.match_columns(SCENARIO_COLUMNS).values()}
    candidates = [
        name for name in observed.cells.columns if name not in matched_columns and not observed.cells[name].has_nulls()
    ]
    text_columns = [name for name in candidates if observed.has_names(name)]
    leading_columns = [
        name
        for name in candidates[:1]
        if name == observed.cells.columns[0] and observed.get_text(name).str.contains(r"^\w+$").all()
    ]
    if text_columns or leading_columns:
        return observed.get_text((text_columns or leading_columns)[0]).to_list()
    return ["observed"] if len(observed) == 1 else [str(row + 1) for row in range(len(observed))]


def validate_spelling(unmatched_observed: Sequence[str], unmatched_columns: Sequence[str], observed: Table) -> None:
    """Raise InputError if an unmatched observed name closely resembles an unmatched column of the table.

    That column would otherwise be dropped from a scenario choice, or estimated as a parameter.
    """
    for name in unmatched_observed:
        if matches := difflib.get_close_matches(name, unmatched_columns, n=1, cutoff=_MISSPELLING_SIMILARITY):
            raise InputError(
                f"{observed.source}: the table has no statistic '{name}'. Did you mean '{matches[0]}'? "
                "Give it the same name in both, or leave it out."
            )
