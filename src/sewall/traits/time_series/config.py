"""The validated options of ``sewall traits series``, and the model that they specify."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from sewall.core import (
    Floats,
    InputError,
    parse_named_numbers,
    parse_numbers,
    stored_as,
    to_stored_dict,
    validate_choice,
    validate_range,
)
from sewall.formats import normalise_column_name
from sewall.traits.time_series.io import MAX_MAGNITUDE, SeriesRecords
from sewall.traits.time_series.model import SeriesModel, SeriesSamples
from sewall.traits.time_series.sample_means import Pooling

Method = Literal["likelihood", "paper", "bimodal"]

_ESTIMATED_OPTIMA = ("constant", "linear")


@dataclass(frozen=True, kw_only=True)
class SeriesConfig:
    """The options of ``series`` that affect the analysis, as documented there. Times are as in the input table."""

    method: Method = field(metadata=stored_as("method"))
    m0: float | None = field(metadata=stored_as("m0"))
    plateau: float = field(metadata=stored_as("plateau"))
    start_time: float | None = field(metadata=stored_as("start_time"))
    start: float | None = field(metadata=stored_as("start"))
    measurement_error: bool | None = field(metadata=stored_as("measurement_error"))
    pool_variances: Pooling = field(metadata=stored_as("pool_variances"))
    from_time: float | None = field(metadata=stored_as("from_time"))
    to_time: float | None = field(metadata=stored_as("to_time"))
    log: bool = field(metadata=stored_as("log"))
    optima: str | float | Mapping[str, float] | None = field(metadata=stored_as("optima"))

    def __post_init__(self) -> None:
        validate_choice("choice of method", self.method, get_args(Method))
        validate_choice("choice of pool_variances", self.pool_variances, get_args(Pooling))
        for name, value, min_value in (
            ("m0", self.m0, 0),
            ("plateau", self.plateau, 0),
            ("start_time", self.start_time, -MAX_MAGNITUDE),
            ("start", self.start, -MAX_MAGNITUDE),
            ("from_time", self.from_time, -MAX_MAGNITUDE),
            ("to_time", self.to_time, -MAX_MAGNITUDE),
        ):
            if value is not None:
                validate_range(name, value, min_value, MAX_MAGNITUDE)
        if self.start is not None and self.start_time is None:
            raise InputError("The start is given, but not its time. Give --start-time too.")

    def to_settings(self) -> dict[str, Any]:
        """Return the settings of the run's provenance. The stored format omits ``log`` if it is false."""
        return {key: value for key, value in to_stored_dict(self).items() if key != "log" or value}

    def build_model(self, records: SeriesRecords, samples: SeriesSamples, *, is_ordered: bool) -> SeriesModel:
        """Return the model of ``samples``, which summarise ``records``.

        ``is_ordered`` is whether the user listed the populations, so that unnamed optima can be matched by position.
        """
        if self.optima is not None:
            samples = replace(samples, optima=_parse_optima(self.optima, samples, is_ordered=is_ordered, log=self.log))
        is_error_estimated = not samples.are_errors_known if self.measurement_error is None else self.measurement_error
        return SeriesModel(
            samples=samples,
            m0=self.m0,
            error_variance=None if is_error_estimated else 0.0,
            plateau=self.plateau,
            start_time=None if self.start_time is None else _convert_start_time(records, self.start_time),
            start=_compute_log("The start", self.start) if self.log and self.start is not None else self.start,
            has_trends=self.optima == "linear",
        )


def _convert_start_time(records: SeriesRecords, start_time: float) -> float:
    """Return ``start_time`` on the forward time axis of ``records``, and reject a time after the first sample."""
    direction, first_time = records.time_direction, records.rows["time"][0]
    if direction * start_time > first_time:
        raise InputError(
            f"The start time is {start_time:g}, but the first sample is earlier, at {direction * first_time:zg}. "
            f"Give an earlier start, or exclude those samples with --from-time {start_time:g}."
        )
    return float(direction * start_time)


def _compute_log(description: str, value: float) -> float:
    """Return the natural logarithm of an option's ``value``. Errors start with ``description``."""
    if value <= 0:
        raise InputError(f"{description} is {value:g}, which has no logarithm. Give it in the unit of the table.")
    return math.log(value)


def _parse_optima(
    optima: str | float | Mapping[str, float], samples: SeriesSamples, *, is_ordered: bool, log: bool
) -> Floats | None:
    """Return the known optima, of shape (time, population), or None if they are to be estimated."""
    if isinstance(optima, str) and optima.isalpha():
        validate_choice("kind of optima", optima, _ESTIMATED_OPTIMA)
        return None
    names = samples.populations
    values = _match_optima(optima, names, is_ordered=is_ordered)
    if len(values) != len(names):
        example = ",".join(f"{name}={value}" for name, value in zip(names, (10, 2), strict=False))
        raise InputError(f"The optima are '{optima}'. Give each population's by name, as in --optima '{example}'.")
    if log:
        values = [_compute_log("An optimum", value) for value in values]
    return np.tile(np.array(values, dtype=np.float64), (len(samples.times), 1))


def _match_optima(optima: str | float | Mapping[str, float], names: Sequence[str], *, is_ordered: bool) -> list[float]:
    """Return the optimum of each population in ``names``; a list of another length if they cannot be matched."""
    if isinstance(optima, Mapping) or (isinstance(optima, str) and "=" in optima):
        by_key = {normalise_column_name(name): value for name, value in parse_named_numbers("optima", optima).items()}
        keys = map(normalise_column_name, names)
        return [by_key[key] for key in keys if key in by_key] if len(by_key) == len(names) else []
    is_numbered = [re.sub(r"\D", "", name) for name in names] == ["1", "2"]
    return parse_numbers("optima", optima) if len(names) == 1 or is_ordered or is_numbered else []
