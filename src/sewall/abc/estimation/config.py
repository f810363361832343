"""The validated configuration of a parameter estimation."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from sewall.abc.limits import DEFAULT_TREE_COUNT
from sewall.abc.neighbours import validate_tolerance
from sewall.core import InputError, parse_assignments, parse_names, stored_as, validate_choice, validate_integer_range
from sewall.data import Expression

EstimationMethod = Literal["network-forest", "forest", "regression", "rejection"]
AssignmentsLike = str | Mapping[str, Any]  # as text, "first=...; second=..."

LOCAL_METHODS = ("regression", "rejection")
TRANSFORMS = ("logit", "log", "none")
DEFAULT_KEY = "*"  # key of the transform for parameters without their own


@dataclass(frozen=True, kw_only=True)
class EstimationConfig:
    """The options of ``estimate``, parsed and validated; ``tolerance`` is its option ``nearest``."""

    scenario: str | None = field(metadata=stored_as("scenario"))  # None if the table has only one
    method: EstimationMethod = field(metadata=stored_as("method"))
    parameters: list[str] | None = field(metadata=stored_as("parameters"))  # None for all
    derived: dict[str, str] = field(metadata=stored_as("derived"))
    tree_count: int = field(metadata=stored_as("trees"))
    tolerance: float | None = field(metadata=stored_as("nearest"))
    transform: dict[str, str] = field(metadata=stored_as("transform"))
    bounds: dict[str, tuple[float, float]] = field(metadata=stored_as("bounds"))
    variance_correction: bool = field(metadata=stored_as("variance_correction"))

    @classmethod
    def from_options(
        cls,
        *,
        scenario: str | int | None = None,
        method: EstimationMethod = "network-forest",
        parameters: Sequence[str] | None = None,
        derived: AssignmentsLike | None = None,
        trees: int = DEFAULT_TREE_COUNT,
        nearest: float | None = None,
        transform: AssignmentsLike | None = None,
        bounds: AssignmentsLike | None = None,
        variance_correction: bool = True,
    ) -> Self:
        """Parse and validate the options of ``estimate``."""
        validate_choice("method", method, get_args(EstimationMethod))
        validate_integer_range("The number of trees", trees, 10, 10_000)
        if nearest is not None:
            if method not in LOCAL_METHODS:
                raise InputError(
                    f"The method {method} uses all rows. Leave out --nearest, or give --method regression."
                )
            validate_tolerance(nearest)
        if method != "regression" and (transform or bounds):
            raise InputError(f"--transform and --bounds have no effect on {method}. Give --method regression.")
        bounds = parse_assignments("--bounds", bounds, example="r=0,1")
        return cls(
            scenario=None if scenario is None else str(scenario).strip(),
            method=method,
            parameters=parse_names(parameters) or None,
            derived=_parse_derived(derived),
            tree_count=trees,
            tolerance=nearest,
            transform=_parse_transforms(transform),
            bounds={name: _parse_bounds(name, pair) for name, pair in bounds.items()},
            variance_correction=variance_correction,
        )


def _parse_derived(derived: AssignmentsLike | None) -> dict[str, str]:
    """Return the normalised expressions by name. An unnamed expression is its own name."""
    assignments = parse_assignments("--derived", derived, example="ratio=t1/t2", default_name=str)
    return {name: str(Expression.parse(str(text), f"--derived {name}")) for name, text in assignments.items()}


def _parse_transforms(transform: AssignmentsLike | None) -> dict[str, str]:
    """Return the transform by parameter name, with the default under ``DEFAULT_KEY``."""
    assignments = parse_assignments("--transform", transform, example="N=log", default_name=lambda _: DEFAULT_KEY)
    transforms = {name: str(value).lower() for name, value in assignments.items()}
    for value in transforms.values():
        validate_choice("transform", value, TRANSFORMS)
    return {DEFAULT_KEY: TRANSFORMS[0]} | transforms


def _parse_bounds(name: str, pair: str | Sequence[float]) -> tuple[float, float]:
    try:
        lower, upper = map(float, re.split("[,:]", pair) if isinstance(pair, str) else pair)
    except TypeError, ValueError:
        lower = upper = math.nan
    if not (name and -math.inf < lower < upper < math.inf):
        raise InputError(f"--bounds: cannot read '{name}={pair}'. Write a name, the lower and the upper bound: r=0,1.")
    return lower, upper
