"""Parsing of numbers written as text, with the decimal mark decided once for the whole table.

A cell such as ``1.250`` or ``1,250`` is ambiguous on its own. The unambiguous numbers of the table resolve it.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

MISSING_VALUES = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", ".", "?"]
NUMBER_PATTERN = r"^[-+\u2212]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?%?$"

_MARK_NAMES = {".": "point", ",": "comma"}
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SPACE_GROUPED = r"^[-+]?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?$"
_GROUPED_BY_MARK = {  # unambiguous uses of each mark as a thousands separator
    ",": r"^[-+]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})$",
    ".": r"^[-+]?\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,})$",
}
_DECIMAL_BY_MARK = {mark: rf"^[-+]?[\d\s'\u2019]*[{mark}]\d+([eE][-+]?\d+)?$" for mark in _MARK_NAMES}
_OTHER_MARK = {".": ",", ",": "."}
_DECIMAL_POINT = re.compile(r"[-+]?(0?\.\d+|\d+\.(\d{1,2}|\d{4,}))([eE][-+]?\d+)?")
_SAMPLE_ROW_COUNT = 1000
_MAX_GROUPED_RATIO = 100  # of the smallest grouped number to the largest other number of its column


@dataclass(frozen=True, eq=False)
class NumberFormat:
    """The evidence on a table's decimal mark, which all subsets of its rows share.

    Attributes
    ----------
    cells
        All rows of the table.
    separator
        The column separator of a text file; empty for a workbook or a data frame.
    plain_numbers
        The values of the columns that are known to hold only plain numbers, and so need not be searched for commas.
    """

    cells: pl.DataFrame
    separator: str = ""
    plain_numbers: Mapping[str, pl.Series] = field(default_factory=dict)

    def parse_column(self, cells: pl.Series) -> tuple[pl.Series, int | None]:
        """Parse ``cells``, which are some or all rows of a text column.

        Returns
        -------
        The numbers, with null for other cells, and the index of the first cell that remains ambiguous, if any.
        """
        is_parsed = cells.name in self.plain_numbers and cells.equals(self.cells.get_column(cells.name))
        numbers = self.plain_numbers[cells.name] if is_parsed else cells.cast(pl.Float64, strict=False)
        if (is_parsed or numbers.null_count() == cells.null_count()) and not self._may_have_grouping_points(cells.name):
            return numbers, None
        cells = cells.str.replace("\u2212", "-")
        is_ambiguous = cells.str.contains(_AMBIGUOUS).fill_null(False)
        grouped_by_separator = {f"[{mark}]": pattern for mark, pattern in _GROUPED_BY_MARK.items()}
        for separator, pattern in (grouped_by_separator | {r"[\s'\u2019]": _SPACE_GROUPED}).items():
            cells = cells.str.replace_all(separator, "").zip_with(cells.str.contains(pattern).fill_null(False), cells)
        for mark in _MARK_NAMES:
            if (has_mark := is_ambiguous & cells.str.contains(mark, literal=True)).any():
                if (decimal_mark := self._resolve_decimal_mark(cells.name, mark)) is None:
                    return numbers, has_mark.arg_true()[0]
                if decimal_mark != mark:
                    cells = cells.str.replace(mark, "", literal=True).zip_with(has_mark, cells)
        return cells.str.replace(",", ".").cast(pl.Float64, strict=False), None

    def describe_grouping(self, column: str) -> list[str]:
        """Return a note if the rest of the table made an ambiguous number of ``column`` count as thousands."""
        if self.cells.schema[column] != pl.String:
            return []
        cells = self.cells[column]
        ambiguous_cells = cells.filter(cells.str.contains(_AMBIGUOUS))
        return [
            f"The table has decimal {_MARK_NAMES[_OTHER_MARK[mark]]}s, so {examples[0]} in '{column}' is read as "
            f"{examples[0].replace(mark, '')}."
            for mark in _MARK_NAMES
            if len(examples := ambiguous_cells.filter(ambiguous_cells.str.contains(mark, literal=True)))
            and self._resolve_decimal_mark(column, mark) == _OTHER_MARK[mark]
        ]

    def _may_have_grouping_points(self, column: str) -> bool:
        """Return whether a column that parses as plain numbers could use points as thousands separators."""
        if self._may_have_decimal_commas:
            return True
        if self.separator in ("", ",") or self._starts_with_decimal_point:
            return False
        cells = self.cells[column].head(_SAMPLE_ROW_COUNT)
        return cells.str.contains(".", literal=True).any() and self._has_bare_integers(cells)

    @functools.cached_property
    def _may_have_decimal_commas(self) -> bool:
        text_cells = self.cells.drop(list(self.plain_numbers)).select(pl.col(pl.String))
        pattern = r"^[-+\u2212]?[\d.\s'\u2019]*(,|\.\d{3}\.)\d"
        return bool(text_cells.width) and any(text_cells.select(pl.all().str.contains(pattern).any()).row(0))

    @functools.cached_property
    def _starts_with_decimal_point(self) -> bool:
        return any(isinstance(cell, str) and _DECIMAL_POINT.fullmatch(cell) for cell in self.cells.row(0))

    def _has_bare_integers(self, cells: pl.Series) -> bool:
        """Return whether ``cells`` has an integer such as 850, where a fixed number of decimals would give 850.000."""
        return cells.str.contains(r"^[-+]?[1-9]\d{1,2}$" if self.separator == ";" else r"^[1-9]\d\d$").any()

    @functools.cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some column of numbers uses unambiguously as a decimal mark."""
        text_columns = (column for column in self.cells if column.dtype == pl.String)
        return {mark for column in text_columns if is_mostly_numeric(column) for mark in _find_decimal_marks(column)}

    def _resolve_decimal_mark(self, column: str, mark: str) -> str | None:
        """Return the decimal mark for the ambiguous cells of ``column`` that contain ``mark``, or None if unknown."""
        cells = self.cells[column].str.replace("\u2212", "-")
        marks = _find_decimal_marks(cells)
        if marks != {mark}:
            marks |= self._decimal_marks
        if marks == {mark}:
            return mark
        if marks:
            # A workbook's numeric cells always have decimal points, whatever its text cells have.
            may_group = len(marks) == 1 and (mark == "," or bool(self.separator)) and _is_grouping_plausible(cells)
            return _OTHER_MARK[mark] if may_group else None
        if mark == "." and self.separator in ("", ","):
            return mark
        return mark if not self._has_bare_integers(cells) and (mark == "." or self.separator == ";") else None


def sample_values(cells: pl.Series) -> pl.Series:
    """Return the non-missing values in the first 1,000 rows, as text."""
    texts = cells.head(_SAMPLE_ROW_COUNT).cast(pl.String)
    return texts.filter(~texts.str.to_lowercase().is_in(MISSING_VALUES))


def is_mostly_numeric(cells: pl.Series) -> bool:
    """Return whether at least half of the sampled values are numbers."""
    if cells.dtype.is_numeric():
        return True
    values = sample_values(cells)
    return 2 * values.str.contains(NUMBER_PATTERN).sum() >= len(values)


def _find_decimal_marks(cells: pl.Series) -> set[str]:
    cells = cells.str.replace("\u2212", "-")
    cells = cells.filter(~cells.str.contains(_AMBIGUOUS))
    return {
        mark
        for mark, pattern in _DECIMAL_BY_MARK.items()
        if cells.str.contains(f"{pattern}|{_GROUPED_BY_MARK[_OTHER_MARK[mark]]}").any()
    }


def _is_grouping_plausible(cells: pl.Series) -> bool:
    """Return whether the other cells of a column agree that its ambiguous cells are thousands.

    They disagree if they write thousands without a separator, or if they are all far smaller, as 1,5 is beside 1.250.
    """
    is_ambiguous = cells.str.contains(_AMBIGUOUS)
    grouped = cells.filter(is_ambiguous).str.replace("[.,]", "").cast(pl.Float64).abs().to_numpy()
    others = cells.filter(~is_ambiguous).str.replace(",", ".").cast(pl.Float64, strict=False).abs()
    largest_other = others.filter(others.is_finite()).to_numpy().max(initial=0)
    return bool(not largest_other or grouped.min() / _MAX_GROUPED_RATIO <= largest_other < 1000)
