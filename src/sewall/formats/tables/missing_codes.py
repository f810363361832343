"""Detection of numeric codes for missing measurements, such as -999."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from sewall.core import Floats, format_count
from sewall.formats.tables.table import Table

_CODE_PATTERN = re.compile(r"-9|-?9{2,}(\.9+)?")
_MIN_OTHER_VALUE_COUNT = 3
# Distances from the other values, in units of their range, beyond which a number is a code.
_NEGATIVE_CODE_DISTANCE, _MINUS_NINE_DISTANCE, _POSITIVE_CODE_DISTANCE = 1, 2, 10


def mask_missing_codes(table: Table, columns: Iterable[str]) -> tuple[Table, list[str]]:
    """Empty the cells of the numeric ``columns`` that hold a missing-value code, and return the table with notes.

    The notes also say how ambiguous thousands separators are read.
    """
    notes = []
    for column in filter(table.has_numbers, dict.fromkeys(columns)):
        values = table.parse_optional_numbers(column)
        notes += table.number_format.describe_grouping(column) if table.number_format else []
        for code in find_missing_codes(values):
            is_code = pl.Series(values == code)
            table = replace(table, cells=table.cells.with_columns(table.cells[column].set(is_code, None)))
            rows = format_count(int(is_code.sum()), "row")
            notes.append(f"{code:.10g} in '{column}' is read as a code for a missing value, in {rows}.")
    return table, notes


def find_missing_codes(values: Floats) -> list[float]:
    """Return the extremes of ``values`` that consist of nines and cannot belong to the other values. NaN is ignored.

    >>> find_missing_codes(np.array([-999, 5, 8e6, 999, 20])), find_missing_codes(np.array([-99, -70, 0, 80]))
    ([-999.0], [])
    """
    distinct = np.unique(values[np.isfinite(values)])
    extremes = {*distinct[:3].tolist(), *distinct[-3:].tolist()}
    candidates = sorted(value for value in extremes if _CODE_PATTERN.fullmatch(f"{value:.10g}"))
    return [code for code in candidates if _is_code(code, values, distinct[~np.isin(distinct, candidates)])]


def _is_code(candidate: float, values: Floats, other_values: Floats) -> bool:
    """Return whether ``candidate`` is too far from ``other_values``, which are sorted and distinct."""
    if len(other_values) < _MIN_OTHER_VALUE_COUNT:
        return candidate <= -999
    low, high = other_values[[0, -1]]
    if candidate > 0:
        return bool(candidate - high > _POSITIVE_CODE_DISTANCE * (high - low))
    if low >= 0 and (candidate != -9 or np.count_nonzero(values == candidate) > 1):
        return True
    return bool(low - candidate > (_MINUS_NINE_DISTANCE if candidate == -9 else _NEGATIVE_CODE_DISTANCE) * (high - low))
