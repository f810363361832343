"""Entry point for reading tables: delimited text, spreadsheet workbooks, Parquet and data frames."""

import csv
import re
from collections import Counter
from collections.abc import Collection, KeysView, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sewall.core import InputError, format_list, format_location, is_path, parse_names, suggest_name
from sewall.formats.tables.dataframes import convert_to_polars
from sewall.formats.tables.header import (
    MAX_HEADER_LINES,
    collapse_spaces,
    find_header_index,
    find_text_header,
    guess_header_index,
)
from sewall.formats.tables.layout import IGNORED_ROLE, TableLayout
from sewall.formats.tables.numbers import NumberFormat
from sewall.formats.tables.table import ROW_NAMES, Table, TableLike, normalise_column_name
from sewall.formats.text import read_text, require_file

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)  # Polars panics on some damaged files
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_table(
    source: TableLike,
    *,
    expected_columns: Collection[str],
    required_columns: Collection[Collection[str]] = (),
    layout: TableLayout | None = None,
    name: str = "The table",
) -> Table:
    """Read a table from a file or a data frame.

    Parameters
    ----------
    source
        Path of the file, or a Polars or pandas data frame.
    expected_columns
        Column names that identify the header row. Rows above it are skipped. If no row has any, the header is the first
        row of names that is as wide as the rows below it.
    required_columns
        The synonyms of each column that the caller needs. They select among the sheets of a workbook.
    layout
        The sheet and the columns that the user named.
    name
        Name of a data frame in error messages.
    """
    layout = layout or TableLayout()
    suffix = Path(source).suffix.lower() if is_path(source) else ""
    if layout.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(f"{source if is_path(source) else name} is not a workbook. Remove {layout.sheet_flag}.")
    if not is_path(source):
        return apply_layout(_wrap_frame(name, convert_to_polars(source, name)), layout)
    path = require_file(Path(source))
    expected_columns = [*expected_columns, *layout.columns.values()]
    keys = dict.fromkeys(map(normalise_column_name, expected_columns)).keys()  # an ordered set, for error messages
    try:
        if suffix == ".parquet":
            table = _wrap_frame(str(path), pl.read_parquet(path, glob=False))
        elif suffix in WORKBOOK_SUFFIXES:
            table = _read_workbook(path, keys, required_columns, layout)
        else:
            table = _read_delimited(path, keys)
    except (*POLARS_ERRORS, csv.Error) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{path} cannot be read as a table ({reason}). Check its quotes, or export it again."
        ) from None
    return apply_layout(table, layout)


def apply_layout(table: Table, layout: TableLayout) -> Table:
    """Return ``table`` with the columns of ``layout`` assigned to their roles, and without the ignored columns."""

    def find_named_column(name: str) -> str:
        if not (matches := table.match_columns([name])):
            hint = suggest_name(name, table.cells.columns)
            raise InputError(f"{layout.columns_flag}: {table.source} has no column '{name}'. {hint}")
        return matches[name]

    ignored = set(map(find_named_column, parse_names(layout.columns.get(IGNORED_ROLE), table.cells.columns)))
    columns = {role: find_named_column(name) for role, name in layout.columns.items() if role != IGNORED_ROLE}
    if conflicts := ignored.intersection(columns.values()):
        raise InputError(f"{layout.columns_flag} both uses and ignores '{min(conflicts)}'. Keep one.")
    if len(ignored) == table.cells.width:
        raise InputError(f"{layout.columns_flag} ignores every column of {table.source}. Keep some.")
    cells = table.cells.drop(ignored) if ignored else table.cells  # even an empty query outlasts a small fit
    return replace(table, cells=cells, layout=replace(layout, columns=columns))


def _wrap_frame(name: str, frame: pl.DataFrame) -> Table:
    if frame.is_empty():
        raise InputError(f"{name} has no rows. Add the data.")
    return Table(name, frame, np.arange(len(frame)) + 1, NumberFormat(frame))


def read_sheets(path: Path) -> dict[str, pl.DataFrame]:
    """Read each sheet of a workbook as text cells, without a header."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(path)
        sheets = (
            workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="string")
            for sheet_name in workbook.sheet_names
        )
        return {sheet.name: sheet.to_polars() for sheet in sheets}
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, or as CSV.") from None


def _read_workbook(
    path: Path, keys: KeysView[str], required_columns: Collection[Collection[str]], layout: TableLayout
) -> Table:
    """Read the sheet that ``layout`` names, or else the one whose header has ``keys`` and ``required_columns``."""
    frames = read_sheets(path)
    if layout.sheet is not None:
        sheet_by_key = {normalise_column_name(sheet): sheet for sheet in frames}
        sheet = layout.sheet if layout.sheet in frames else sheet_by_key.get(normalise_column_name(layout.sheet))
        if sheet is None:
            raise InputError(f"{path} has no sheet '{layout.sheet}'. {suggest_name(layout.sheet, frames)}")
        frames = {sheet: frames[sheet]}
    rows = {sheet: frame.head(MAX_HEADER_LINES).rows() for sheet, frame in frames.items()}
    header_indices = {sheet: index for sheet in rows if (index := find_header_index(rows[sheet], keys)) is not None}
    header_indices = header_indices or {
        sheet: index for sheet in rows if (index := guess_header_index(rows[sheet])) is not None
    }
    if not header_indices:
        raise _build_missing_header_error(path, keys)
    synonym_sets = [
        next(([layout.columns[name]] for name in synonyms if name in layout.columns), synonyms)
        for synonyms in required_columns
    ]
    complete_sheets = [
        sheet for sheet, index in header_indices.items() if _has_columns(rows[sheet][index], synonym_sets)
    ]
    sheet, *other_sheets = candidates = complete_sheets or list(header_indices)
    if other_sheets:
        remedy = f"Name the right one with {layout.sheet_flag}" if layout.sheet_flag else "Save the right one alone"
        raise InputError(f"{path}: the sheets {format_list(candidates)} all look like the table. {remedy}.")
    header_index = header_indices[sheet]
    return _build_table(path, rows[sheet][header_index], frames[sheet][header_index + 1 :], header_index + 2, "")


def _has_columns(header: Sequence[str | None], synonym_sets: Collection[Collection[str]]) -> bool:
    """Return whether ``header`` has a name from each of ``synonym_sets``."""
    keys = {normalise_column_name(cell) for cell in header if cell}
    return all(keys.intersection(map(normalise_column_name, synonyms)) for synonyms in synonym_sets)


def _read_delimited(path: Path, keys: KeysView[str]) -> Table:
    text = read_text(path)
    if (header := find_text_header(text.split("\n", MAX_HEADER_LINES)[:MAX_HEADER_LINES], keys)) is None:
        raise _build_missing_header_error(path, keys)
    body = "".join(text.split("\n", header.line_index + 1)[header.line_index + 1 :])
    cells = _split_cells(
        collapse_spaces(body) if header.separator == " " else body, header.separator, len(header.names) + 2
    )
    return _build_table(path, header.names, cells, header.line_index + 2, header.separator)


def _split_cells(body: str, separator: str, column_count: int) -> pl.DataFrame:
    """Parse ``body`` into ``column_count`` text columns."""
    # A synthetic header sets the column count for Polars. Rows that are too long fill the extra columns.
    text = f"{separator.join(map(str, range(column_count)))}\n{body}"
    # Unless a cell starts with a quote, quotes are literal characters, as in 45°3'1"N.
    is_quoted = '"' in text and (f'{separator}"' in text or '\n"' in text)
    quote = '"' if is_quoted else None
    return pl.read_csv(
        text.encode(), separator=separator, quote_char=quote, infer_schema=False, truncate_ragged_lines=True
    )


def _build_missing_header_error(path: Path, keys: KeysView[str]) -> InputError:
    return InputError(
        f"{path}: none of the first {MAX_HEADER_LINES} lines names a column {format_list(keys, conjunction='or')}. "
        "Add a header line with the names of the columns."
    )


def _build_table(
    path: Path,
    header: Sequence[str | None],
    cells: pl.DataFrame,
    first_line_number: int,
    separator: str,
) -> Table:
    """Name the columns of ``cells`` by ``header``, dropping empty rows and unnamed columns but the first."""
    names = [(name or "").strip() for name in header]
    duplicate_columns = frozenset(name for name, count in Counter(names).items() if count > 1)
    cells, numbers = _strip_cells(cells.cast(pl.String))
    is_filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    line_numbers = first_line_number + is_filled.arg_true().to_numpy().astype(np.int64)
    if not is_filled.all():
        cells, numbers = cells.filter(is_filled), {name: values.filter(is_filled) for name, values in numbers.items()}
    if cells.is_empty():
        raise InputError(f"{path} has a header on line {first_line_number - 1} but no rows below it. Add the data.")
    for extra_column in cells.columns[len(names) :]:
        if len(overflow_rows := cells[extra_column].is_not_null().arg_true()):
            raise InputError(
                f"{format_location(path, line_numbers[overflow_rows[0]])}: found more cells than the header's "
                f"{len(names)}. Name every column, and put quotes around cells that hold the separator."
            )
    names[0] = names[0] or ROW_NAMES
    # Polars would interpret the names * and ^x$ as patterns.
    names = [f"'{name}'" if re.fullmatch(r"\*|\^.*\$", name) else name for name in names]
    columns_by_name = {name: column for column, name in zip(cells.columns, names, strict=False) if name}
    plain_numbers = {name: numbers[column] for name, column in columns_by_name.items() if column in numbers}
    cells = cells[list(columns_by_name.values())]
    cells.columns = list(columns_by_name)
    return Table(
        str(path),
        cells,
        line_numbers,
        number_format=NumberFormat(cells, separator, plain_numbers),
        duplicate_columns=duplicate_columns,
    )


def _strip_cells(cells: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Strip whitespace and replace empty cells with null. Also return the values of the columns of plain numbers."""
    columns = zip(cells.get_columns(), cells.cast(pl.Float64, strict=False).get_columns(), strict=True)
    numbers = {text.name: values for text, values in columns if values.null_count() == text.null_count()}
    text_columns = pl.col([column for column in cells.columns if column not in numbers])
    stripped = text_columns.str.replace(r'^ +"(.*)" *$', "$1").str.strip_chars()
    return cells.with_columns(pl.when(stripped != "").then(stripped).name.keep()), numbers
