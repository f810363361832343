"""Conversion of in-memory pandas data frames to Polars."""

from typing import Any

import polars as pl

from sewall.core import InputError
from sewall.formats.tables.table import ROW_NAMES


def convert_to_polars(frame: Any, name: str) -> pl.DataFrame:
    """Return a Polars or pandas ``frame`` as a Polars frame. ``name`` is used in error messages.

    A pandas index that is named or is not of integers becomes the first column.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise InputError(f"{name} is a {type(frame).__name__}. Give a file, or a Polars or pandas DataFrame.")
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(names=[level or ROW_NAMES for level in frame.index.names], allow_duplicates=True)
    if len(duplicates := frame.columns[frame.columns.astype(str).duplicated()]):
        raise InputError(f"{name}: two columns are named '{duplicates[0]}'. Rename one.")
    return pl.DataFrame([_convert_column(str(label), cells) for label, cells in frame.items()])


def _convert_column(name: str, cells: Any) -> pl.Series:
    """Convert a pandas series without ``pl.from_pandas``, which requires pyarrow for text."""
    if (values := cells.to_numpy()).dtype.kind in "iuf":
        return pl.Series(name, values, nan_to_null=True)
    texts = [None if is_missing else str(value) for value, is_missing in zip(cells, cells.isna(), strict=True)]
    return pl.Series(name, texts, pl.String)
