"""Formatting of tables for files, pages and the terminal."""

import re

import polars as pl

_FORMULA_PREFIX = r"^([=+\-@\t\r])"  # a spreadsheet evaluates a cell with this prefix as a formula


def format_tsv(table: pl.DataFrame, *, separator: str = "\t") -> bytes:
    """Return a table as delimited text. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    guarded = table.with_columns(pl.col(pl.String).str.replace(_FORMULA_PREFIX, "'$1"))
    return guarded.rename(lambda name: re.sub(_FORMULA_PREFIX, r"'\1", name)).write_csv(separator=separator).encode()


def drop_empty_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Return ``table`` without the columns that are entirely null."""
    return table.select(column.name for column in table if column.null_count() < len(table))


def format_cell(value: object) -> str:
    """Format a value for display: floats to three significant digits, and booleans as "yes" or "no"."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def format_aligned(table: pl.DataFrame, max_row_count: int) -> str:
    """Format the first ``max_row_count`` rows in aligned columns, for a terminal."""
    rows = [table.columns, *([format_cell(value) for value in row] for row in table.head(max_row_count).rows())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join(lines + [f"and {len(table) - max_row_count:,} more"] * (len(table) > max_row_count))
