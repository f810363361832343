"""The validated configuration of a scenario choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

from sewall.abc.neighbours import validate_tolerance
from sewall.core import (
    InputError,
    format_count,
    format_list,
    parse_assignments,
    parse_names,
    stored_as,
    validate_choice,
    validate_integer_range,
    validate_limit,
)
from sewall.ml import MAX_CLASSES

ChoiceMethod = Literal["network-forest", "forest", "lda", "logistic", "rejection"]
GroupsLike = str | Mapping[str, Sequence[str]]

REJECTION_METHODS = ("lda", "logistic", "rejection")

DEFAULT_PSEUDO_OBSERVED_COUNT = 1000


@dataclass(frozen=True, kw_only=True)
class ChoiceConfig:
    """The options of a scenario choice.

    Attributes
    ----------
    method
        Classification method.
    tree_count
        Trees per forest.
    replicate_count
        Independent repetitions on the same table.
    classes
        Member scenarios of each compared class, which is a group or a single scenario.
    tolerance
        Number or, below 1, fraction of rows that a rejection method accepts; None for the default.
    pseudo_observed_count
        Table rows on which a rejection method's prior error is estimated; None for the forest methods.
    """

    method: ChoiceMethod = field(metadata=stored_as("method"))
    tree_count: int = field(metadata=stored_as("trees"))
    replicate_count: int = field(metadata=stored_as("replicates"))
    classes: dict[str, list[str]] = field(metadata=stored_as("classes"))
    tolerance: float | None = field(default=None, metadata=stored_as("nearest"))
    pseudo_observed_count: int | None = field(default=None, metadata=stored_as("pseudo_observed"))

    @property
    def has_groups(self) -> bool:
        """Whether any class is a group, as opposed to a scenario under its own name."""
        return any(members != [name] for name, members in self.classes.items())

    @classmethod
    def from_options(
        cls,
        table_scenarios: Sequence[str],
        *,
        method: ChoiceMethod,
        trees: int,
        replicates: int,
        groups: GroupsLike | None,
        scenarios: Sequence[str] | None,
        nearest: float | None = None,
        pseudo_observed: int | None = None,
    ) -> Self:
        """Validate the options of ``choose`` against the scenarios of the table."""
        validate_choice("method", method, get_args(ChoiceMethod))
        validate_integer_range("The number of trees", trees, 10, 100_000)
        validate_integer_range("The number of replicates", replicates, 1, 1000)
        pseudo_observed = _resolve_pseudo_observed_count(method, replicates, nearest, pseudo_observed)
        return cls(
            method=method,
            tree_count=trees,
            replicate_count=replicates,
            classes=parse_classes(table_scenarios, groups, scenarios),
            tolerance=nearest,
            pseudo_observed_count=pseudo_observed,
        )


def parse_classes(
    table_scenarios: Sequence[str], groups: GroupsLike | None, scenarios: Sequence[str] | None
) -> dict[str, list[str]]:
    """Return the member scenarios of each compared class, from the options ``groups`` and ``scenarios``."""
    if groups and scenarios:
        raise InputError("Give groups or scenarios, not both. A scenario in no group is excluded anyway.")
    classes = (
        _parse_groups(groups)
        if groups
        else {name: [name] for name in parse_names(scenarios or table_scenarios, table_scenarios)}
    )
    members = [name for names in classes.values() for name in names]
    for index, name in enumerate(members):
        validate_choice("scenario", name, table_scenarios)
        if name in members[:index]:
            raise InputError(f"Scenario '{name}' is in two groups. Keep it in one.")
    if len(classes) < 2:
        class_count = format_count(len(classes), "group" if groups else "scenario")
        raise InputError(f"Found {class_count}, but a choice needs two or more.")
    validate_limit("The choice", len(classes), MAX_CLASSES, "scenarios")
    return classes


def _resolve_pseudo_observed_count(
    method: ChoiceMethod, replicates: int, nearest: float | None, pseudo_observed: int | None
) -> int | None:
    """Return the number of pseudo-observed data sets. Raises InputError for an option that ``method`` would ignore."""
    if method not in REJECTION_METHODS:
        if nearest is not None or pseudo_observed is not None:
            raise InputError(
                f"The method {method} uses all rows. Leave out --nearest and --pseudo-observed, or give --method "
                f"{format_list(REJECTION_METHODS, conjunction='or')}."
            )
        return None
    if replicates > 1:
        raise InputError(f"The method {method} gives the same probabilities every time. Leave out --replicates.")
    if nearest is not None:
        validate_tolerance(nearest)
    pseudo_observed = DEFAULT_PSEUDO_OBSERVED_COUNT if pseudo_observed is None else pseudo_observed
    validate_integer_range("The number of pseudo-observed data sets", pseudo_observed, 10, 100_000)
    return pseudo_observed


def _parse_groups(groups: GroupsLike) -> dict[str, list[str]]:
    """Return the member scenarios of each group. An unnamed group is named after its members.

    >>> _parse_groups("single=1,2; 3,4")
    {'single': ['1', '2'], '3+4': ['3', '4']}
    """
    assignments = parse_assignments(
        "--groups", groups, example="single=1,2; admixed=3", default_name=lambda text: "+".join(parse_names(text))
    )
    return {name: parse_names(members) for name, members in assignments.items()}
