"""Reading and formatting of symmetric matrices with population names as row and column labels, as in TreeMix."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sewall.core import Floats, InputError, PathLike, format_count, format_list, format_location, suggest_name
from sewall.formats import WORKBOOK_SUFFIXES, read_sheets, read_text, require_file, split_numbered_lines

_MAX_BYTES = 2**24
_ROW_END = re.compile(r'(?:[\s,;"]+-?[\d.]+(?:[eE][-+]?\d+)?){2}[\s,;"]*$')
_SYMMETRY_TOLERANCE = 2e-5  # rounding to six significant digits, relative to the largest entry


def read_matrix(path: PathLike) -> tuple[tuple[str, ...], Floats]:
    """Return the names in header order, and the symmetric matrix. Rows are matched to columns by name."""
    path = Path(path)
    rows = _split_cells(_skip_titles(split_numbered_lines(_read_matrix_text(path))))
    if len(rows) < 2:
        raise InputError(f"{path} holds no matrix. It needs a line of names, then a row for each, led by its name.")
    names = _parse_header_names(path, rows)
    values_by_name: dict[str, list[float]] = {}
    for line_number, (name, *cells) in rows[1:]:
        location = format_location(path, line_number)
        if len(cells) != len(names):
            raise InputError(
                f"{location}: found {format_count(len(cells), 'value')} after '{name}', but the header names "
                f"{len(names)} populations. Give each row a name and a value for every population."
            )
        if name not in names:
            raise InputError(f"{location}: the row '{name}' is not in the header. {suggest_name(name, names)}")
        if name in values_by_name:
            raise InputError(f"{location}: {name} has a second row. Keep one.")
        values_by_name[name] = [_parse_entry(location, cell) for cell in cells]
    if missing_names := [name for name in names if name not in values_by_name]:
        raise InputError(
            f"{path} has no row for {format_list(missing_names)}. If the file is truncated, copy it again."
        )
    return names, _symmetrise_matrix(path, names, np.array([values_by_name[name] for name in names]))


def format_matrix(names: Sequence[str], values: Floats) -> bytes:
    r"""Format ``values`` in the order of ``names``, which must contain no spaces.

    >>> format_matrix(["a", "b"], np.array([[0, 1 / 3], [1 / 3, 0]]))
    b'a b \na 0 0.333333\nb 0.333333 0\n'
    """
    rows = (" ".join([name, *map("{:g}".format, row)]) for name, row in zip(names, values.tolist(), strict=True))
    return "\n".join([" ".join([*names, ""]), *rows, ""]).encode()


def require_distinct_names(location: object, names: Sequence[str]) -> None:
    """Raise ``InputError`` at ``location`` if ``names`` has duplicates."""
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{location}: {format_list(duplicates)} is named more than once. Give each population its own name."
        )


def _read_matrix_text(path: Path) -> str:
    """Return the text of a file, or the only non-empty sheet of a workbook as CSV."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return read_text(path, max_bytes=_MAX_BYTES)
    sheets = {name: cells for name, cells in read_sheets(require_file(path)).items() if not cells.is_empty()}
    if len(sheets) > 1:
        raise InputError(
            f"{path}: the sheets {format_list(sheets)} could each be the matrix. Save it as the only sheet."
        )
    return "".join(cells.write_csv(separator=";", include_header=False) for cells in sheets.values())


def _skip_titles(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Drop comments and the lines above the header.

    The header precedes the first line that ends in two numbers, provided that most of the lines follow it.
    """
    lines = [(line_number, line) for line_number, line in lines if not line.startswith("#") and line.strip(",;")]
    first_row_index = next(
        (index for index, (_, line) in enumerate(lines) if index and _ROW_END.search(line[-200:])), 1
    )
    return lines[first_row_index - 1 :] if 2 * first_row_index <= len(lines) else lines


def _split_cells(lines: list[tuple[int, str]]) -> list[tuple[int, list[str]]]:
    """Split numbered lines at the first of tab, semicolon and comma that is in every line, or else at white space."""
    separator = next((candidate for candidate in "\t;," if all(candidate in line for _, line in lines)), " ")
    rows = []
    for line_number, line in lines:
        text = " ".join(line.split()) if separator == " " else line.rstrip(separator)
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True)) if '"' in text else None
        if text:
            rows.append((line_number, [cell.strip() for cell in cells or text.split(separator)]))
    return rows


def _parse_header_names(path: Path, rows: list[tuple[int, list[str]]]) -> tuple[str, ...]:
    """Return the population names of the header, without the cell above the row labels."""
    (line_number, header), (_, first_row) = rows[:2]
    has_corner_cell = len(header) == len(first_row) and header[0] not in {cells[0] for _, cells in rows[1:]}
    if first_row[0] not in header and len(header) == len(first_row) == len(rows) - 1:
        raise InputError(f"{path}: the rows have no names. Start each with its population, as in the header.")
    names = tuple(header[has_corner_cell:])
    require_distinct_names(format_location(path, line_number), names)
    return names


def _parse_entry(location: str, cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise InputError(f"{location}: found '{cell}', but every entry must be a number. Correct it.")
    return value


def _symmetrise_matrix(path: Path, names: tuple[str, ...], values: Floats) -> Floats:
    """Average ``values`` with its transpose. Raise ``InputError`` if they differ by more than rounding error."""
    asymmetry = np.abs(values - values.T)
    if asymmetry.max() > _SYMMETRY_TOLERANCE * np.abs(values).max():
        row, column = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
        raise InputError(
            f"{path}: {names[row]} with {names[column]} is {values[row, column]:g}, but the transposed entry is "
            f"{values[column, row]:g}. Give a symmetric matrix."
        )
    return (values + values.T) / 2
