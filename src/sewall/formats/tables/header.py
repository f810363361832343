"""Detection of a table's header row and, in a text file, of its column separator."""

import csv
import re
from collections.abc import KeysView, Sequence
from typing import NamedTuple

from sewall.formats.tables.numbers import NUMBER_PATTERN
from sewall.formats.tables.table import normalise_column_name

MAX_HEADER_LINES = 50

_DELIMITERS = "\t;,|"

Rows = Sequence[Sequence[str | None]]


class TextHeader(NamedTuple):
    """The header of a text file: its zero-based line, its separator and its column names."""

    line_index: int
    separator: str
    names: list[str]


def find_text_header(lines: Sequence[str], keys: KeysView[str]) -> TextHeader | None:
    """Return the header among the first ``lines`` of a file, or None if there is none.

    The separator is inferred from the header if it has any of ``keys``: titles and decimal commas make other lines
    unreliable.
    """
    rows_by_separator = {}
    for separator in _DELIMITERS:
        rows = rows_by_separator[separator] = _split_lines(lines, separator)
        if (line_index := find_header_index(rows, keys)) is not None and len(rows[line_index]) > 1:
            return _build_header(rows, line_index, separator)
    spaced_rows = rows_by_separator[" "] = _split_lines([collapse_spaces(line) for line in lines], " ")
    guesses = (
        _build_header(rows, line_index, separator)
        for separator, rows in rows_by_separator.items()
        if (line_index := guess_header_index(rows)) is not None
    )
    guess = next(guesses, None)
    if (line_index := find_header_index(spaced_rows, keys)) is None:
        return guess
    # A key may be a mere word of a title, or of a name such as "Sample name in VCF" in a delimited header.
    header = _build_header(spaced_rows, line_index, " ")
    is_rectangular = all(len(row) in (0, len(header.names)) for row in spaced_rows[line_index + 1 :])
    return (
        guess if guess and (guess.line_index == line_index or not is_rectangular) and guess.separator != " " else header
    )


def find_header_index(rows: Rows, keys: KeysView[str]) -> int | None:
    """Return the index of the first row with the most names in ``keys``, or None if no row has any."""
    scores = [
        (len(keys & {normalise_column_name(cell) for cell in row if cell}), sum(map(bool, row)) > 1) for row in rows
    ]
    best_score = max(scores, default=(0, False))
    return scores.index(best_score) if best_score[0] else None


def guess_header_index(rows: Rows) -> int | None:
    """Return the index of the first row that fills the table's width, unless it has a number or NA and so is data.

    Its first cell may be empty, as above R's row names.
    """
    widths = [max((index + 1 for index, cell in enumerate(row) if cell), default=0) for row in rows]
    if (table_width := max(widths, default=0)) < 2:
        return None
    header_index = widths.index(table_width)
    lengths = [len(row) for row in rows[header_index + 1 :] if any(row)]
    is_rectangular = 2 * lengths.count(len(rows[header_index])) > len(lengths)
    has_numbers = any(cell and (cell == "NA" or re.match(NUMBER_PATTERN, cell)) for cell in rows[header_index])
    return header_index if is_rectangular and not has_numbers else None


def collapse_spaces(text: str) -> str:
    """Separate columns that are aligned with spaces or tabs by single spaces."""
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))


def _split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]


def _build_header(rows: Sequence[list[str]], line_index: int, separator: str) -> TextHeader:
    names, widths = rows[line_index], {len(row) for row in rows[line_index + 1 :] if row}
    has_row_names = separator.isspace() and widths == {len(names) + 1}  # R's write.table omits their header
    return TextHeader(line_index, separator, ["", *names] if has_row_names else names)
