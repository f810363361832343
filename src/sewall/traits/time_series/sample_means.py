"""Reduction of table rows to sample means and their sampling variances, with variance pooling."""

from typing import Literal

import numpy as np
import polars as pl
from scipy.special import chdtrc

from sewall.core import Floats, InputError, format_list, format_location, validate_limit
from sewall.traits.time_series.io import MAX_TIME_COUNT, SeriesRecords
from sewall.traits.time_series.model import SeriesSamples

Pooling = Literal["auto", "always", "never"]

_MIN_SAMPLE_SIZE_FOR_VARIANCE = 5  # individuals
_MIN_POOLED_DEGREES_OF_FREEDOM = 10
_ZERO_VARIANCE_TOLERANCE = 1e-12  # relative to the pooled variance; smaller variances are rounding error


def build_samples(records: SeriesRecords, pooling: Pooling = "auto") -> tuple[SeriesSamples, list[str]]:
    """Return the sample means with their error variances, and notes on any variance pooling."""
    rows = _summarise_individuals(records.rows) if records.may_be_individuals else _require_unique_means(records)
    times, time_indices = np.unique(rows["time"].to_numpy(), return_inverse=True)
    validate_limit(records.source, len(times), MAX_TIME_COUNT, "sampling times")
    population_indices = (
        rows["population"].replace_strict(records.populations, range(len(records.populations))).to_numpy()
    )

    def to_grid(values: Floats, fill: float) -> Floats:
        grid = np.full((len(times), len(records.populations)), fill)
        grid[time_indices, population_indices] = values
        return grid

    error_variances, notes = _compute_error_variances(records.source, rows, pooling)
    weight_by_size = np.isnan(error_variances).all() and "n" in rows and not rows["n"].has_nulls()
    weights = 1 / _get_column_or_nan(rows, "n") if weight_by_size else np.ones(len(rows))
    samples = SeriesSamples(
        populations=records.populations,
        times=times,
        means=to_grid(_get_column_or_nan(rows, "mean"), np.nan),
        error_variances=to_grid(np.nan_to_num(error_variances), 0.0),
        weights=to_grid(weights / weights.mean(), 0.0),
        optima=_interpolate_optima(records, times, to_grid(_get_column_or_nan(rows, "optimum"), np.nan)),
        are_errors_known=not np.isnan(error_variances).all(),
    )
    return samples, notes


def _get_column_or_nan(rows: pl.DataFrame, name: str) -> Floats:
    return rows[name].cast(pl.Float64).to_numpy() if name in rows else np.full(len(rows), np.nan)


def _summarise_individuals(individuals: pl.DataFrame) -> pl.DataFrame:
    """Return the mean, variance and size of each sample of ``individuals``."""
    return individuals.group_by("time", "population", maintain_order=True).agg(
        pl.col("line").min(), pl.col("^(mean|optimum)$").mean(), variance=pl.col("mean").var(), n=pl.len()
    )


def _require_unique_means(records: SeriesRecords) -> pl.DataFrame:
    """Return the rows of ``records``, or raise ``InputError`` if a population has two means at one time."""
    if len(duplicates := records.rows.filter(pl.struct("time", "population").is_duplicated())):
        line_numbers = format_list(sorted(duplicates["line"][:2]))
        raise InputError(
            f"{records.source}, lines {line_numbers}: found two means of one population at the time "
            f"{records.time_direction * duplicates['time'][0]:zg}. Merge them, or distinguish them in a column "
            "'population'."
        )
    return records.rows


def _compute_error_variances(source: str, rows: pl.DataFrame, pooling: Pooling) -> tuple[Floats, list[str]]:
    """Return the sampling variance of each mean, or all NaN if the table has none, and notes on pooling."""
    error_variances = _get_column_or_nan(rows, "se") ** 2
    sample_sizes = _get_column_or_nan(rows, "n")
    notes = list[str]()
    if np.isnan(error_variances).any():
        variances = np.fmax(_get_column_or_nan(rows, "variance"), _get_column_or_nan(rows, "sd") ** 2)
        variances = np.where(np.isnan(error_variances), variances, error_variances * sample_sizes)
        variances, notes = _pool_variances(variances, sample_sizes, pooling)
        error_variances = np.where(np.isnan(error_variances), variances / sample_sizes, error_variances)
    if np.isnan(error_variances).any() and not np.isnan(error_variances).all():
        line_number = rows["line"][int(np.isnan(error_variances).argmax())]
        raise InputError(
            f"{format_location(source, line_number)}: this mean has no standard error, and no variance and n to "
            "compute one from, though other means do. Fill it in, or remove the row."
        )
    return error_variances, notes


def _pool_variances(variances: Floats, sample_sizes: Floats, pooling: Pooling) -> tuple[Floats, list[str]]:
    """Replace sample variances by the pooled variance as ``pooling`` specifies, and return them with notes.

    The variance of a small sample is often a severe underestimate, which would give its mean too much weight.
    """
    degrees_of_freedom = np.where(np.isfinite(variances), np.nan_to_num(sample_sizes - 1), 0)
    if pooling == "never" and np.isfinite(variances).all():
        return variances, []
    if degrees_of_freedom.sum() < _MIN_POOLED_DEGREES_OF_FREEDOM:
        return np.full(len(sample_sizes), np.nan), []
    pooled = float(np.average(np.nan_to_num(variances), weights=degrees_of_freedom))
    is_reliable = np.isfinite(variances)
    if pooling == "auto":
        is_reliable = (variances > _ZERO_VARIANCE_TOLERANCE * pooled) & (sample_sizes >= _MIN_SAMPLE_SIZE_FOR_VARIANCE)
    if pooling == "always" or (
        pooling == "auto" and _are_variances_equal(variances[is_reliable], degrees_of_freedom[is_reliable])
    ):
        return np.full(len(sample_sizes), pooled), []
    replaced_count = (~is_reliable).sum()
    note = f"The pooled variance replaces that of {replaced_count} of the samples, which are small or do not vary."
    return np.where(is_reliable, variances, pooled), [note] * (not is_reliable.all())


def _are_variances_equal(variances: Floats, degrees_of_freedom: Floats) -> bool:
    """Return whether Bartlett's test does not reject equal variances at the 5 % level."""
    if (group_count := len(variances)) < 2:
        return True
    statistic = degrees_of_freedom @ np.log(np.average(variances, weights=degrees_of_freedom) / variances)
    correction = 1 + ((1 / degrees_of_freedom).sum() - 1 / degrees_of_freedom.sum()) / (3 * (group_count - 1))
    return bool(chdtrc(group_count - 1, np.maximum(statistic, 0) / correction) > 0.05)


def _interpolate_optima(records: SeriesRecords, times: Floats, optima: Floats) -> Floats | None:
    """Interpolate the known ``optima``, of shape (time, population), linearly over NaN; None if none is known."""
    if not (is_present := np.isfinite(optima)).any():
        return None
    if not is_present.any(axis=0).all():
        raise InputError(
            f"{records.source}: the optimum is given for {records.populations[is_present.any(axis=0).argmax()]} only. "
            "Give both, or remove the column to have them estimated."
        )
    paths = zip(optima.T, is_present.T, strict=True)
    return np.column_stack([np.interp(times, times[has_optimum], path[has_optimum]) for path, has_optimum in paths])
