"""Estimation targets (parameters and expressions of them), and their empirical priors in the reference table."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sewall.core import Flags, Floats, InputError, format_list, suggest_name, validate_choice
from sewall.data import Expression

_MIN_ROWS_FOR_ORDERING = 20  # with fewer rows, an ordering of two parameters may hold by chance


@dataclass(frozen=True, eq=False)
class EmpiricalPrior:
    """The prior distribution of one target, represented by its values in the table."""

    sorted_values: Floats
    is_integer: bool

    @classmethod
    def from_values(cls, values: Floats) -> Self:
        return cls(np.sort(values), bool((values == np.rint(values)).all()))

    @property
    def minimum(self) -> float:
        return float(self.sorted_values[0])

    @property
    def maximum(self) -> float:
        return float(self.sorted_values[-1])

    def compute_cdf(self, values: Floats, tie_weight: Floats | float = 0.5) -> Floats:
        """Return the fraction of the prior below ``values``; equal values count with ``tie_weight``."""
        below_counts, at_most_counts = (np.searchsorted(self.sorted_values, values, side) for side in ("left", "right"))
        return np.asarray((below_counts + tie_weight * (at_most_counts - below_counts)) / len(self.sorted_values))

    def to_normal_scores(self, values: Floats, tie_weight: Floats | float = 0.5) -> Floats:
        """Transform ``values`` to the scale on which the prior is standard normal."""
        margin = 0.5 / len(self.sorted_values)
        return special.ndtri(np.clip(self.compute_cdf(values, tie_weight), margin, 1 - margin))

    def from_normal_scores(self, scores: Floats) -> Floats:
        """Transform normal ``scores`` back to values that occur in the table."""
        return self.sorted_values.take((special.ndtr(scores) * len(self.sorted_values)).astype(np.intp), mode="clip")


@dataclass(frozen=True, eq=False)
class EstimationTargets:
    """The quantities to estimate."""

    names: list[str]  # of parameters and derived quantities
    parameters: list[str]  # columns to read from the table
    derived: dict[str, Expression]  # one named after a column is recomputed in joint samples

    @classmethod
    def from_options(
        cls, scenario_parameters: Sequence[str], parameters: Sequence[str] | None, derived: Mapping[str, str]
    ) -> Self:
        """Validate the requested ``parameters`` (None for all) and ``derived`` expressions against the scenario's."""
        parsed = {name: Expression.parse(text, f"--derived {name}") for name, text in derived.items()}
        available_names = [name for name in scenario_parameters if name not in parsed]
        for name, expression in parsed.items():
            if undefined_names := [used_name for used_name in expression.names if used_name not in available_names]:
                raise InputError(
                    f"--derived {name}: the scenario has no parameter '{undefined_names[0]}' to compute it from. "
                    f"{suggest_name(undefined_names[0], available_names)}"
                )
            available_names.append(name)
        for name in parameters or ():
            validate_choice("parameter of this scenario named", name, available_names)
        names = list(dict.fromkeys([*(parameters or scenario_parameters), *parsed]))
        if "observed" in names:
            raise InputError("The results use the name 'observed' for the data sets. Give the parameter another name.")
        required_names = {*names, *(name for expression in parsed.values() for name in expression.names)}
        return cls(names, [name for name in scenario_parameters if name in required_names], parsed)

    def add_derived(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return ``values`` with every derived quantity that can be computed from them."""
        values, row_count = dict(values), max(map(len, values.values()), default=0)
        for name, expression in self.derived.items():
            if values.keys() >= set(expression.names):
                values[name] = expression.evaluate(values, row_count)
        return values

    def evaluate(self, parameters: Floats) -> dict[str, Floats]:
        """Return the values of each target, from table ``parameters`` of shape (parameter, row)."""
        stored = dict(zip(self.parameters, parameters, strict=True))
        values = self.add_derived(stored)
        for name, expression in self.derived.items():
            if not (is_finite := np.isfinite(values[name])).all():
                inputs = format_list(
                    f"{used_name} is {values[used_name][is_finite.argmin()]:g}" for used_name in expression.names
                )
                raise InputError(
                    f"--derived {name}: {expression} is not a finite number{f' when {inputs}' if inputs else ''}. "
                    "Change the expression so that it is defined over the entire prior."
                )
            if name in stored and not np.allclose(values[name], stored[name], rtol=1e-4, atol=0):
                raise InputError(f"--derived {name}: the table has another parameter of that name. Choose a new name.")
        return {name: values[name] for name in self.names}


class PriorSupport:
    """The range of each target in the table, and the pairwise orderings that hold in all rows."""

    def __init__(self, values: Mapping[str, Floats]) -> None:
        self.priors = priors = {name: EmpiricalPrior.from_values(column) for name, column in values.items()}
        self._orderings = [
            (first, second, np.less if (values[first] < values[second]).all() else np.less_equal)
            for first, second in itertools.permutations(values, 2)
            if priors[first].maximum >= priors[second].minimum  # otherwise the ranges imply the ordering
            and len(values[first]) >= _MIN_ROWS_FOR_ORDERING
            and (values[first] <= values[second]).all()
        ]

    @property
    def constants(self) -> dict[str, float]:
        return {name: prior.minimum for name, prior in self.priors.items() if prior.minimum == prior.maximum}

    def contains(self, values: Mapping[str, Floats]) -> Flags:
        """Return whether each row of ``values`` satisfies all ranges and orderings."""
        is_in_range = [
            (prior.minimum <= values[name]) & (values[name] <= prior.maximum) for name, prior in self.priors.items()
        ]
        is_ordered = [compare(values[first], values[second]) for first, second, compare in self._orderings]
        return np.asarray(np.all([*is_in_range, *is_ordered], axis=0))
