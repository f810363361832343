"""Parsing of integer columns, in which a point or comma before three digits is a thousands separator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from sewall.core import InputError, Ints
from sewall.formats.tables.table import Table

_GROUPED_THOUSANDS = r"^[1-9]\d{0,2}([.,]\d{3})+$"
_AMBIGUOUS_THOUSANDS = r"^[1-9]\d{0,2}\.000$"  # 1.000 may be 1000 or 1


def parse_integers(table: Table, columns: Sequence[str], minimum: int, maximum: int) -> Ints:
    """Parse ``columns`` as integers from ``minimum`` to ``maximum``, of shape (row, column)."""
    text_columns = [column for column in columns if table.cells.schema[column] == pl.String]
    for column in text_columns:
        if len(ambiguous_rows := table.cells[column].str.contains(_AMBIGUOUS_THOUSANDS).arg_true()):
            raise InputError(
                f"{table.format_location(ambiguous_rows[0])}: '{column}' is "
                f"'{table.cells[column][ambiguous_rows[0]]}', which could hold thousands or decimals. Write the "
                "number without a point."
            )
    cell = pl.col(text_columns)
    ungrouped = pl.when(cell.str.contains(_GROUPED_THOUSANDS)).then(cell.str.replace_all("[.,]", "")).otherwise(cell)
    numbers = replace(table, cells=table.cells.with_columns(ungrouped)).parse_numbers(columns).T
    if len(invalid_cells := np.argwhere((numbers < minimum) | (numbers > maximum) | (numbers % 1 != 0))):
        row, column_index = invalid_cells[0]
        raise InputError(
            f"{table.format_location(row)}: '{columns[column_index]}' is {numbers[row, column_index]:g}. Give an "
            f"integer from {minimum} to {maximum:,}."
        )
    return np.ascontiguousarray(numbers, dtype=np.int64)
