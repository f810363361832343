"""Estimation of migrant fractions from a table of individuals."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sewall.core import Floats, InputError, validate_limit
from sewall.traits.time_series.io import MAX_TIME_COUNT, SeriesRecords
from sewall.traits.time_series.mixture import (
    MIN_INDIVIDUAL_COUNT,
    SampleMixture,
    fit_fraction_decay,
    fit_sample_mixtures,
)

_FRACTION_COLUMNS = ("migrant_mode", "sd", "counted", "share", "low", "high")


@dataclass(frozen=True, kw_only=True, eq=False)
class MigrantEstimates:
    """The migrant fraction of each sample, and its exponential decay over time."""

    fractions: pl.DataFrame  # one row per sample; time increases toward the present
    values: list[Floats]  # the trait values of each sample's individuals
    origin: float  # the first time with an estimated fraction
    decay: Floats | None  # (2, 3): the fraction at the origin and its decay rate, as estimate, low and high


def estimate_migrants(records: SeriesRecords) -> tuple[MigrantEstimates, SeriesRecords]:
    """Fit a mixture to each sample of individuals in ``records``.

    Return the migrant estimates, and new records with the main mode of each sample as its mean, with a standard error.
    """
    groups = records.rows.group_by("population", "time").agg(
        pl.col("line").min(), pl.col("^optimum$").mean(), values=pl.col("mean").sort(), n=pl.len()
    )
    if not records.may_be_individuals or not (groups["n"] >= MIN_INDIVIDUAL_COUNT).any():
        raise InputError(
            f"{records.source}: a second mode can be detected only among individuals, at least {MIN_INDIVIDUAL_COUNT} "
            "per sample. Give a row for each individual, with no column of variances, errors or sample sizes."
        )
    validate_limit(records.source, groups["time"].n_unique(), MAX_TIME_COUNT, "sampling times")
    groups = groups.sort("population", "time")
    population_samples = [
        [values.to_numpy() for values in partition["values"]] for partition in groups.partition_by("population")
    ]
    samples = [sample for partition in population_samples for sample in fit_sample_mixtures(partition)]
    fractions = groups.select("time", "population", "n").hstack(
        pl.DataFrame(map(_build_row, samples), nan_to_null=True)
    )
    fractions = fractions.with_columns(pl.col(_FRACTION_COLUMNS).fill_nan(None))
    times = fractions.drop_nulls("share")["time"].to_numpy()
    origin = float(times.min()) if len(times) else 0.0
    decay = fit_fraction_decay(
        times - origin, [sample.migrant_fraction for sample in samples if sample.migrant_fraction]
    )
    standard_errors = np.array([sample.main_mode_error for sample in samples])
    modes = groups.drop("values").with_columns(
        mean=fractions["main_mode"], se=pl.Series(standard_errors, nan_to_null=True)
    )
    migrants = MigrantEstimates(
        fractions=fractions,
        values=[values for partition in population_samples for values in partition],
        origin=origin,
        decay=decay,
    )
    return migrants, replace(records, rows=modes.sort("time", "population"))


def _build_row(sample: SampleMixture) -> dict[str, float]:
    """Return the row of the ``shares`` table for ``sample``, with NaN for undefined values."""
    values = [np.nan] * len(_FRACTION_COLUMNS)
    if fraction := sample.migrant_fraction:
        values = [
            fraction.modes.migrant,
            fraction.modes.sd,
            fraction.raw_fraction,
            fraction.estimate,
            *fraction.interval,
        ]
    return {"bimodal": sample.is_bimodal, "main_mode": sample.main_mode} | dict(
        zip(_FRACTION_COLUMNS, values, strict=True)
    )
