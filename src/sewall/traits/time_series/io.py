"""Reading of time series tables: long or wide, with sample means or individuals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sewall.core import InputError, format_list, format_location, parse_names
from sewall.formats import Table, TableLayout, TableLike, find_missing_codes, mask_missing_codes, read_table
from sewall.traits.time_series.columns import EXPECTED_HEADERS, ColumnRoles, detect_columns, select_populations

MAX_TIME_COUNT = 5000
MAX_MAGNITUDE = 1e50

_MIN_TIME_CODE = 999  # in magnitude; -9 and 99 are ordinary times
_DISPERSION_ROLES = ("se", "sd", "variance")


@dataclass(frozen=True, kw_only=True, eq=False)
class SeriesRecords:
    """The rows of an input table in long format.

    ``rows`` has the columns line, time, population and mean, and any of se, sd, variance, n and optimum.
    """

    source: str
    rows: pl.DataFrame  # time increases toward the present
    populations: tuple[str, ...]
    trait: str
    time_label: str
    time_direction: int  # -1 if the table's time is an age, and 1 otherwise
    notes: tuple[str, ...]

    @property
    def may_be_individuals(self) -> bool:
        """Whether rows can be individuals, because there is no column of dispersions or sample sizes."""
        return not {*_DISPERSION_ROLES, "n"} & set(self.rows.columns)


def read_series_records(
    source: TableLike,
    *,
    sheet: str | None = None,
    time: str | None = None,
    population: str | None = None,
    trait: str | None = None,
    standard_error: str | None = None,
    populations: Sequence[str] = (),
    require_time: bool = True,
) -> SeriesRecords:
    """Read a time series table.

    Parameters
    ----------
    source
        A path or a data frame.
    sheet
        The sheet of a workbook. By default it is detected from the header.
    time, population, trait, standard_error
        Column names. By default they are detected from the header.
    populations
        The populations to read. By default all, of which there may be at most two.
    require_time
        Whether a missing time column is an error. Otherwise all rows get the time 0.
    """
    named_columns = [name for name in (time, population, trait) if name]
    table = read_table(
        source,
        expected_columns=[*EXPECTED_HEADERS, *named_columns, *populations],
        required_columns=[[name] for name in named_columns],
        layout=TableLayout(sheet=sheet, sheet_flag="--sheet"),
    )
    populations = parse_names(populations, table.cells.columns)
    columns = detect_columns(
        table, time=time, population=population, trait=trait, standard_error=standard_error, populations=populations
    )
    if columns.time is None and require_time:
        raise InputError(
            f"{table.source}: found the columns {format_list(table.cells.columns)}, but no time. "
            "Name its column 'time' (or 'age', if it counts back from the present), or give --time."
        )
    _reject_replicates(table, columns)
    table, notes = mask_missing_codes(table, (name for roles in columns.by_role.values() for name in roles.values()))
    partitions = _partition_by_population(table, columns, populations)
    rows = pl.concat(
        [_parse_rows(partition, name, roles, columns) for name, (partition, roles) in partitions.items()],
        how="diagonal",
    )
    value_columns = list(dict.fromkeys(roles["mean"] for _, roles in partitions.values()))
    if len(value_columns) > 1:
        notes.append(f"The columns {format_list(value_columns)} are read as one trait in two populations.")
    if columns.is_age:
        notes.append(f"'{columns.time}' is read as time before the present.")
    is_named_after_trait = len(value_columns) == 1 and value_columns[0].lower() not in ("mean", "value")
    return SeriesRecords(
        source=table.source,
        rows=rows.sort("time", "population", "mean"),
        populations=tuple(partitions),
        trait=value_columns[0] if is_named_after_trait else trait or "trait",
        time_label=columns.time or "time",
        time_direction=-1 if columns.is_age else 1,
        notes=tuple(notes),
    )


def _reject_replicates(table: Table, columns: ColumnRoles) -> None:
    """Raise ``InputError`` if a replicate column has more than one value."""
    for name in table.match_columns(["replicate", "rep"]).values():
        if name != columns.population and table.cells[name].drop_nulls().n_unique() > 1:
            raise InputError(
                f"{table.source}: the column '{name}' has several values, but one series is analysed at a time. "
                "Keep one replicate, or remove the column if they are individuals of one sample."
            )


def _partition_by_population(
    table: Table, columns: ColumnRoles, requested: Sequence[str]
) -> dict[str, tuple[Table, dict[str, str]]]:
    """Return, for each selected population, its rows that have a trait value and its column names by role."""

    def select_measured(roles: Mapping[str, str]) -> Table:
        return table.filter(table.has_value(roles["mean"]))

    if columns.population is None:
        return {name: (select_measured(roles), roles) for name, roles in columns.by_role.items()}
    roles = columns.by_role[""]
    measured = select_measured(roles)
    names = measured.get_categories(columns.population)
    selected = select_populations(table.source, names.unique().sort().to_list(), requested)
    return {name: (measured.filter(names == name), roles) for name in selected}


def _parse_rows(table: Table, population: str, roles: Mapping[str, str], columns: ColumnRoles) -> pl.DataFrame:
    """Parse and validate the numeric columns of one population. Ages are negated."""
    times = table.parse_numbers([columns.time])[0] if columns.time else np.zeros(len(table))
    for code in find_missing_codes(times):
        if abs(code) >= _MIN_TIME_CODE:
            raise InputError(
                f"{table.format_location(int(np.argmax(times == code)))}: '{columns.time}' is {code:g}, which looks "
                "like a code for a missing value. Give the sample's time, or remove the row."
            )
    rows = {"line": table.line_numbers, "time": 0 - times if columns.is_age else times}
    for role, column in roles.items():
        is_present, rows[role] = table.has_value(column), np.full(len(table), np.nan)
        rows[role][is_present.to_numpy()] = table.filter(is_present).parse_numbers([column])[0]
        min_value = 1 if role == "n" else 0 if role in _DISPERSION_ROLES else -MAX_MAGNITUDE
        is_out_of_range = (rows[role] < min_value) | (rows[role] > MAX_MAGNITUDE)
        if is_out_of_range.any():
            row = int(is_out_of_range.argmax())
            raise InputError(
                f"{table.format_location(row)}: '{column}' is {rows[role][row]:g}, but as the "
                f"{role} of a sample it must be from {min_value:g} to {MAX_MAGNITUDE:g}. Correct it."
            )
    if "se" not in roles and "n" not in roles and (dispersion_column := roles.get("sd", roles.get("variance"))):
        raise InputError(
            f"{table.source}: '{dispersion_column}' gives the standard error of a mean only with its sample size. "
            "Add a column 'n', or give --standard-error if it holds standard errors."
        )
    return pl.DataFrame(rows, nan_to_null=True).with_columns(population=pl.lit(population))


def log_transform_records(records: SeriesRecords) -> SeriesRecords:
    """Take the natural logarithm of means and optima, and transform dispersions by the delta method."""
    rows = records.rows
    for column in ("mean", "optimum"):
        if column in rows and (rows[column] <= 0).any():
            line, value = rows.filter(pl.col(column) <= 0).select("line", column).row(0)
            raise InputError(
                f"{format_location(records.source, line)}: found {value:g}, which has no logarithm. "
                "Correct it, or leave out --log."
            )
    mean = pl.col("mean")
    rows = rows.with_columns(
        pl.col("^(mean|optimum)$").log(), pl.col("^(se|sd)$") / mean, pl.col("^variance$") / mean**2
    )
    return replace(records, rows=rows, trait=f"ln {records.trait}")


def select_time_range(records: SeriesRecords, from_time: float | None, to_time: float | None) -> SeriesRecords:
    """Return the records between two times of the input table, inclusive. None is unbounded."""
    low = -math.inf if from_time is None else records.time_direction * from_time
    high = math.inf if to_time is None else records.time_direction * to_time
    rows = records.rows.filter(pl.col("time").is_between(min(low, high), max(low, high)))
    if missing_names := [name for name in records.populations if name not in rows["population"]]:
        raise InputError(
            f"{records.source}: no sample of {format_list(missing_names)} lies between --from-time and --to-time."
        )
    return replace(records, rows=rows)
