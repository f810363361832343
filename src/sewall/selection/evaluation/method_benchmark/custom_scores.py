"""User-supplied tests, as Python functions that score the SNPs of an experiment."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sewall.abc import format_error_location, run_python_file
from sewall.core import (
    Floats,
    InputError,
    compute_checksum,
    compute_fingerprint,
    format_list,
    parse_names,
    suggest_name,
)
from sewall.data import TimeSeries
from sewall.formats import normalise_column_name, require_file

type ScoreFunction = Callable[[TimeSeries, pl.DataFrame], Any]
type CustomTestSpec = str | ScoreFunction | Mapping[str, ScoreFunction] | None


@dataclass(frozen=True)
class CustomTest:
    """A user-supplied scoring function, and the ``file`` that defines it, if any."""

    name: str
    function: ScoreFunction
    version: str  # cache key: stored scores are reused only for the same version
    file: Path | None = None

    def compute_scores(self, counts: TimeSeries, design: pl.DataFrame) -> tuple[Floats, Floats | None]:
        """Return the scores and, if provided, the estimates of s, each of shape (SNP,).

        The function receives copies, so it cannot modify the input of later tests.
        """
        counts_copy = replace(
            counts, sites=counts.sites.clone(), carried=counts.carried.copy(), coverage=counts.coverage.copy()
        )
        try:
            returned = self.function(counts_copy, design.clone())
        except Exception as error:
            raise InputError(
                f"The test '{self.name}' raised {type(error).__name__}: {error}{format_error_location(error)}. "
                "Correct it."
            ) from error
        names = returned.keys() if isinstance(returned, Mapping) else getattr(returned, "columns", None)
        if names is None:
            return self._validate_scores(returned, len(counts)), None
        if "score" not in names:
            raise InputError(f"The test '{self.name}' returned {format_list(names)}, but no 'score'. Add that column.")
        s = self._validate_scores(returned["s"], len(counts)) if "s" in names else None
        return self._validate_scores(returned["score"], len(counts)), s

    def _validate_scores(self, values: Any, snp_count: int) -> Floats:
        """Return ``values`` as floats, or raise unless they are numeric and of shape (snp_count,)."""
        column = np.asarray(values)
        if column.shape != (snp_count,) or column.dtype.kind not in "biuf":
            raise InputError(
                f"The test '{self.name}' returned values of shape {column.shape} and type {column.dtype}. "
                f"Return a number for each of the {snp_count:,} SNPs, in their order, with NaN where there is none."
            )
        return column.astype(np.float64)


def load_custom_tests(specification: CustomTestSpec) -> list[CustomTest]:
    """Load the tests in ``specification``: ``file.py:function`` references, a function, or functions by name.

    Changes to an in-memory function cannot be detected, so it gets a new random version on every call.
    """
    if specification is None or isinstance(specification, str):
        return [_load_from_file(reference) for reference in parse_names(specification)]
    functions = (
        specification
        if isinstance(specification, Mapping)
        else {getattr(specification, "__name__", "own").strip("<>"): specification}
    )
    return [CustomTest(name, function, secrets.token_hex(8)) for name, function in functions.items()]


def _load_from_file(reference: str) -> CustomTest:
    """Load ``file.py:function``. The version is derived from the file's checksum."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Your own test is '{reference}'. Give a file and its function, such as mine.py:score.")
    path = require_file(Path(file))
    functions = {name: value for name, value in run_python_file(path).items() if callable(value)}
    if name not in functions:
        raise InputError(f"{path} has no function '{name}'. {suggest_name(name, functions)}")
    return CustomTest(name, functions[name], compute_fingerprint(compute_checksum(path), name), path)


def require_unique_names(names: Sequence[str]) -> None:
    """Raise ``InputError`` if two test names are equal after normalisation as column names."""
    keys = [normalise_column_name(name) for name in names]
    if repeated := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"Two tests are named '{repeated[-1]}'. Rename your own.")
