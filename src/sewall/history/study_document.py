"""The study file of some candidates, with priors that are scaled from the data."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sewall.history.candidates import MIGRATION, SPLIT, Candidate
from sewall.history.demography import BranchNames, Demography
from sewall.history.parameters import RATE, SIZE, TIME_ROLES, Parameter, Values, compute_range, list_parameters
from sewall.scenarios import Document

PRIOR_FACTOR = 10  # by which a prior extends beyond the estimates, and by which it is widened

_LOGARITHMIC_ROLES = (SIZE, RATE, *TIME_ROLES)

Bounds = Mapping[Parameter, tuple[float, float]]  # times are in generations


@dataclass(frozen=True, kw_only=True)
class StudyTemplate:
    """What turns candidates into a study document.

    Attributes
    ----------
    fields
        The fields that name the data.
    generation_time
        In years. With None, the study's times are in generations.
    """

    fields: Document
    names: BranchNames
    generation_time: float | None

    def convert_values(self, values: Values) -> dict[str, float]:
        """Return ``values`` by name, in the study's units."""
        return {
            self.names.format_parameter(parameter): value * self.get_unit(parameter)
            for parameter, value in values.items()
        }

    def build_document(self, scenarios: Mapping[str, Candidate], bounds: Bounds) -> Document:
        """Return the study of ``scenarios``. Parameters without ``bounds`` are fractions, with their whole range."""
        parameters = dict.fromkeys(item for candidate in scenarios.values() for item in list_parameters(candidate))
        orderings = sorted({pair for candidate in scenarios.values() for pair in list_orderings(candidate)})
        conditions = [
            " <= ".join(self.names.format_parameter(Parameter(SPLIT, clade)) for clade in pair) for pair in orderings
        ]
        units = {"time_units": "years", "generation_time": self.generation_time} if self.generation_time else {}
        return {
            **self.fields,
            **units,
            "priors": {self.names.format_parameter(item): self._format_prior(item, bounds) for item in parameters},
            **({"conditions": conditions} if conditions else {}),
            "scenarios": {name: Demography(item, self.names).build_scenario() for name, item in scenarios.items()},
        }

    def get_unit(self, parameter: Parameter) -> float:
        """Return the factor from the search's unit of ``parameter`` to the study's."""
        return (self.generation_time or 1) if parameter.role in TIME_ROLES else 1

    def _format_prior(self, parameter: Parameter, bounds: Bounds) -> str | int:
        if parameter not in bounds:
            return "uniform({:g}, {:g})".format(*compute_range(parameter.role, 1)[:2])
        lower, upper = (bound * self.get_unit(parameter) for bound in bounds[parameter])
        if lower == upper:
            return round(lower)
        if parameter.role != RATE:  # sizes and times are whole numbers
            lower = max(math.floor(lower), 1)
            upper = max(math.ceil(upper), lower + 1)
        return f"log_uniform({_round_bound(lower, math.floor):.10g}, {_round_bound(upper, math.ceil):.10g})"


def _round_bound(value: float, round_number: Callable[[float], int]) -> float:
    """Round a positive ``value`` to two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return round_number(round(value / unit, 6)) * unit


def list_orderings(candidate: Candidate) -> list[tuple[int, int]]:
    """Return the pairs of splits, younger and older, whose order the study's conditions must state.

    Only a migration that lasts throughout needs none, since it does not occur if its branches never coexist.
    """
    dated = replace(candidate, events=tuple(flow for flow in candidate.flows if flow.form != MIGRATION))
    return [(younger, older) for older, splits in dated.younger_splits.items() for younger in sorted(splits)]


def scale_bounds(estimates: Iterable[Values], reference_size: float) -> dict[Parameter, tuple[float, float]]:
    """Return bounds of the sizes, times and rates that extend ``PRIOR_FACTOR`` beyond all their ``estimates``."""
    collected: dict[Parameter, list[float]] = {}
    for values in estimates:
        for parameter, value in values.items():
            if parameter.role in _LOGARITHMIC_ROLES:
                floor = compute_range(RATE, reference_size).offset / 10 * (parameter.role == RATE)
                collected.setdefault(parameter, []).append(max(value, floor))
    return {
        parameter: widen_bounds(parameter, (min(values), max(values)), (True, True), reference_size)
        for parameter, values in collected.items()
    }


def widen_bounds(
    parameter: Parameter, bounds: tuple[float, float], is_reached: Sequence[bool], reference_size: float
) -> tuple[float, float]:
    """Move each bound that ``is_reached`` by ``PRIOR_FACTOR``, but not past the range that the search allows."""
    limits = compute_range(parameter.role, reference_size)
    lower, upper = bounds[0] / PRIOR_FACTOR ** is_reached[0], bounds[1] * PRIOR_FACTOR ** is_reached[1]
    return min(max(lower, limits.lower), bounds[0]), max(min(upper, limits.upper), bounds[1])
