"""The units of a scenario's parameters, and the ratios that SNPs identify when nothing fixes the scale.

Multiplying all sizes and times by a factor, and dividing migration rates by it, leaves allele frequencies unchanged.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from sewall.data import Expression, Founding, Growth, History, Migration, ParameterValues, SizeChange, Term
from sewall.scenarios.study.model import Scenario
from sewall.scenarios.study.validation import VALIDATION_DRAW_COUNT, draw_validation_values

SIZE_UNIT, RATE_UNIT = "individuals", "per generation"

_MAX_ANCHOR_RATIO = 2.0  # of the ends of a prior's 90 % interval


def infer_units(scenario: Scenario, time_units: str = "generations") -> dict[str, str]:
    """Return the unit of each parameter that is a size, a time or a migration rate."""
    history, units = scenario.history, dict[str, str]()
    for unit, expressions in (
        (SIZE_UNIT, history.all_sizes),
        (time_units, history.times),
        (RATE_UNIT, _list_rates(history)),
    ):
        units |= {name: unit for expression in expressions for name in _iter_linear_names(expression.term)}
    derived = scenario.priors.derived
    for name in reversed(list(derived)):
        if name in units:
            units = dict.fromkeys(_iter_linear_names(derived[name].term), units[name]) | units
    return units


def _list_rates(history: History) -> list[Expression]:
    return [migration.rate for migration in history.get_events(Migration)]


def _iter_linear_names(term: Term) -> Iterator[str]:
    """Yield the names that have the unit of ``term``: those that are only added, compared or scaled by a number."""
    match term:
        case str():
            yield term
        case ("+" | "-" | "min" | "max", first, second):
            yield from _iter_linear_names(first)
            yield from _iter_linear_names(second)
        case ("*" | "/", operand, float() | int()) | ("*", float() | int(), operand):
            yield from _iter_linear_names(operand)


def is_scale_fixed(scenario: Scenario) -> bool:
    """Return whether some size, time or migration rate is a positive constant, or has a prior nearly as narrow."""
    history, values = scenario.history, draw_validation_values(scenario)
    for expression in dict.fromkeys([*history.all_sizes, *history.times, *_list_rates(history)]):
        lower, upper = np.quantile(expression.evaluate(values, VALIDATION_DRAW_COUNT), [0.05, 0.95])
        if lower > 0 and upper <= _MAX_ANCHOR_RATIO * lower:
            return True
    return False


def find_scaled_parameters(scenario: Scenario, derived: Mapping[str, Expression]) -> set[str]:
    """Return the parameters that change with the scale, among those of ``scenario`` and the additional ``derived``."""
    units, values = infer_units(scenario), draw_validation_values(scenario)
    factors = {name: 0.5 if unit == RATE_UNIT else 2.0 for name, unit in units.items()}
    rescaled: ParameterValues = {name: values[name] * factors.get(name, 1.0) for name in scenario.priors.distributions}
    rescaled = add_derived_values(rescaled, {**scenario.priors.derived, **derived})
    values = add_derived_values(values, derived)
    return units.keys() | {
        name for name in values if not np.allclose(values[name], rescaled[name], 1e-9, 0, equal_nan=True)
    }


def add_derived_values(values: ParameterValues, derived: Mapping[str, Expression]) -> ParameterValues:
    """Return ``values`` with each expression of ``derived``, which may use the earlier ones."""
    values, row_count = dict(values), max(map(len, values.values()), default=1)
    for name, expression in derived.items():
        values[name] = expression.evaluate(values, row_count)
    return values


def build_ratios(scenario: Scenario) -> dict[str, Expression]:
    """Return each varying size and time over the ancestral size, and each migration rate times it, by their text."""
    reference, units = _find_ancestral_size(scenario.history), infer_units(scenario)
    operand = str(reference) if isinstance(reference.term, str | float) else f"({reference})"
    texts = [
        f"{name} {'*' if units[name] == RATE_UNIT else '/'} {operand}"
        for name in scenario.priors.varying_parameters
        if name in units and name != reference.term
    ]
    return {text: Expression.parse(text) for text in texts}


def _find_ancestral_size(history: History) -> Expression:
    """Return the oldest size of the root population, whose size events are listed from the most recent."""
    founded = {founding.population for founding in history.get_events(Founding)}
    root = min(set(range(len(history.populations))) - founded, default=0)
    size = history.sizes[root]
    for event in history.events:
        if isinstance(event, SizeChange | Growth) and event.population == root:
            size = event.size if isinstance(event, SizeChange) else event.start_size
    return size
