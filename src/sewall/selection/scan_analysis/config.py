"""The validated options of ``sewall selection scan``."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from sewall.core import InputError, NameList, parse_names, validate_choice, validate_integer_range
from sewall.selection.methods.registry import METHODS, CombinationRule, parse_method_names

_MIN_NE = 2


@dataclass(frozen=True, kw_only=True)
class ScanConfig:
    """The analysis options of ``sewall.selection.scan``, which describes each field under the same name."""

    tests: NameList | None
    ne: float | None
    ne_x: float | None
    fdr: float
    control: str | None
    dominance: float | Literal["estimate"]
    combine: CombinationRule | None
    peak_width: int | None
    tsv: bool

    def __post_init__(self) -> None:
        parse_method_names(self.tests)
        for name, ne in {"ne": self.ne, "ne_x": self.ne_x}.items():
            if ne is not None and not (isinstance(ne, Real) and ne >= _MIN_NE):
                raise InputError(f"{name} is {ne!r}. Give one number, {_MIN_NE} individuals or more.")
        if self.dominance != "estimate" and (isinstance(self.dominance, str) or not -1 <= self.dominance <= 2):
            raise InputError(
                f"The dominance is {self.dominance}. Give a number from -1 to 2, such as 0.5, or 'estimate'."
            )
        if not 0 < self.fdr < 1:
            raise InputError(
                f"The false discovery rate is {self.fdr:g}. Give a proportion between 0 and 1, such as 0.05."
            )
        if self.peak_width is not None:
            validate_integer_range("The peak width", self.peak_width, 1, 10**12)
        if self.combine is not None:
            validate_choice("combination method", self.combine, ["fisher", "harmonic"])

    @property
    def method_names(self) -> list[str]:
        """The canonical names of the requested tests."""
        return parse_method_names(self.tests)

    @property
    def requests_all_methods(self) -> bool:
        return "all" in map(str.lower, parse_names(self.tests))

    @property
    def is_stochastic(self) -> bool:
        """Whether the result depends on the seed."""
        return any(METHODS[name].is_stochastic for name in self.method_names)

    @property
    def dominance_coefficient(self) -> float:
        """The coefficient h, or NaN if it is to be estimated."""
        return math.nan if self.dominance == "estimate" else self.dominance

    def to_settings(self) -> dict[str, Any]:
        """Return the options that affect the result, under their stored keys."""
        return {
            "tests": self.method_names,
            "ne": encode_ne(self.ne),
            "ne_x": encode_ne(self.ne_x),
            "fdr": self.fdr,
            "control": self.control,
            "dominance": self.dominance,
            "combine": self.combine,
            "peak_width": self.peak_width,
        }


def encode_ne(ne: float | None) -> float | str | None:
    """Return ``ne`` as a JSON value. JSON has no infinity, so that becomes a string."""
    return "inf" if ne == math.inf else ne
