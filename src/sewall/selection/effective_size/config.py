"""The validated options of ``sewall selection ne``."""

import math
from dataclasses import dataclass, field

from sewall.core import InputError, IntegerList, parse_integers, stored_as, validate_choice
from sewall.selection.drift.temporal import ESTIMATORS, requires_census


@dataclass(frozen=True, kw_only=True)
class EffectiveSizeConfig:
    """The options of ``sewall.selection.ne`` that affect its result, with ``method`` and ``generations`` resolved."""

    census: float | None = field(metadata=stored_as("census"))
    method: str = field(metadata=stored_as("method"))
    generation_pair: list[int] | None = field(metadata=stored_as("generations"))
    min_frequency: float | None = field(metadata=stored_as("min_frequency"))
    window_length: int | None = field(metadata=stored_as("window"))
    window_snp_count: int | None = field(metadata=stored_as("window_snps"))
    with_likelihood: bool = field(metadata=stored_as("likelihood"))

    def __post_init__(self) -> None:
        if self.census is not None and not 2 <= self.census < math.inf:
            raise InputError(f"The census is {self.census:g}. Give the number of individuals in each line, at least 2.")
        validate_choice("estimator", self.method, ESTIMATORS)
        if requires_census(self.method) and self.census is None:
            raise InputError(f"{self.method} needs the number of individuals in each line. Give --census.")
        if self.min_frequency is not None and not 0 <= self.min_frequency < 0.5:
            raise InputError(f"min_frequency is {self.min_frequency:g}. Give a frequency from 0 to below 0.5.")

    @property
    def estimator_names(self) -> list[str]:
        """All applicable estimators; those of plan I require ``census``."""
        return [name for name in ESTIMATORS if self.census or not requires_census(name)]


def resolve_estimator_name(method: str | None, census: float | None) -> str:
    """Return ``method`` in its canonical letter case, or the default estimator for ``census``."""
    if not method:
        return "P.planI" if census else "P.planII"
    return {name.lower(): name for name in ESTIMATORS}.get(method.lower(), method)


def parse_generation_pair(value: IntegerList | None) -> list[int] | None:
    """Parse the option ``generations`` into two ascending generations."""
    if value is None:
        return None
    generations = parse_integers("generations", value, minimum=0, example="0,30")
    if len(generations) != 2:
        raise InputError(f"The generations are '{value}'. Give two different ones, such as 0,30.")
    return generations
