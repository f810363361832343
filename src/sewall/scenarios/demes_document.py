"""Serialisation of a parameterised history to the Demes fields of a study file, and YAML output."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import yaml

from sewall.core import InputError
from sewall.data import Expression, Founding, History, ParameterValues, SizeChange

Document = dict[str, Any]


def describe_demes(history: History, names: Sequence[str], values: ParameterValues) -> dict[str, Document]:
    """Return the study-file fields of each deme in ``history``, whose sizes must be piecewise constant.

    ``names`` gives the deme name of each population. ``values`` are prior draws, which determine the order of the
    epochs.
    """
    return {name: _describe_deme(history, population, names, values) for population, name in enumerate(names)}


def _describe_deme(history: History, population: int, names: Sequence[str], values: ParameterValues) -> Document:
    """Return the origin and the epochs of one population, without the size changes that precede its founding."""

    def evaluate_time(time: Expression) -> Any:
        return np.rint(time.evaluate(values, max(map(len, values.values()), default=1)))

    changes = [event for event in history.get_events(SizeChange) if event.population == population]
    changes.sort(key=lambda change: float(evaluate_time(change.time).mean()))
    for recent, older in itertools.pairwise(changes):
        if (evaluate_time(recent.time) > evaluate_time(older.time)).any():
            raise InputError(
                f"{older.time.location}: the changes of size at {recent.time} and {older.time} can come in either "
                f"order, but the epochs of a study file cannot. Add the condition {recent.time}<={older.time}."
            )
    deme: Document = {}
    epoch_ends = [(change.time, change.size) for change in changes]
    if founding := find_founding(history, population):
        deme = describe_origin(founding, names, _serialise_expression)
        deme["start_time"] = _serialise_expression(founding.time)
        founding_time = evaluate_time(founding.time)
        epoch_ends = [
            (
                Expression.parse(f"min({time}, {founding.time})")
                if (evaluate_time(time) > founding_time).any()
                else time,
                size,
            )
            for time, size in epoch_ends
            if (evaluate_time(time) < founding_time).any()
        ]
    epochs = [
        {"start_size": _serialise_expression(size), "end_time": _serialise_expression(time)}
        for time, size in reversed(epoch_ends)
    ]
    return deme | {"epochs": [*epochs, {"start_size": _serialise_expression(history.sizes[population])}]}


def _serialise_expression(expression: Expression) -> str | float:
    """Return a constant expression as a number, and any other as text."""
    return round_for_yaml(expression.term) if isinstance(expression.term, float) else str(expression)


def round_for_yaml(value: float) -> float:
    """Return ``value`` as an ``int`` if it is integral, and otherwise rounded to ten significant digits."""
    return int(value) if float(value).is_integer() else float(f"{value:.10g}")


def find_founding(history: History, population: int) -> Founding | None:
    """Return the founding event of ``population``, or None for a root. Raise ``InputError`` if it has several."""
    foundings = [event for event in history.get_events(Founding) if event.population == population]
    if len(foundings) > 1:
        raise InputError(
            f"{foundings[1].time.location}: {history.populations[population]} is founded twice, which Demes cannot "
            "describe. Use another population the second time."
        )
    return foundings[0] if foundings else None


def describe_origin(founding: Founding, names: Sequence[str], serialise: Callable[[Expression], Any]) -> Document:
    """Return the ``ancestors`` of a founded deme and, if there are several, their ``proportions``."""
    origin: Document = {"ancestors": [names[source] for source in founding.sources]}
    return origin | ({"proportions": list(map(serialise, founding.proportions))} if len(founding.sources) > 1 else {})


def factor_common_fields(histories: dict[str, dict[str, Document]]) -> tuple[dict[str, Document], Document]:
    """Split the demes of each scenario into the fields that all scenarios share and the scenario-specific fields.

    ``histories`` maps a scenario name to its demes by name. The results are the ``demes`` and ``scenarios`` of a study
    file.
    """
    first, *others = histories.values()
    common = {
        name: {
            field: value for field, value in deme.items() if all(other[name].get(field) == value for other in others)
        }
        for name, deme in first.items()
        if all(name in other for other in others)
    }
    for deme in common.values():
        if "ancestors" not in deme:  # a scenario that names ancestors discards the common proportions
            deme.pop("proportions", None)
    common = {name: deme for name, deme in common.items() if deme}
    specific = {
        scenario: {
            name: {field: value for field, value in deme.items() if field not in common.get(name, ())}
            for name, deme in demes.items()
        }
        for scenario, demes in histories.items()
    }
    overrides = {scenario: {name: deme for name, deme in demes.items() if deme} for scenario, demes in specific.items()}
    return common, overrides


def make_identifiers(names: Sequence[str]) -> list[str]:
    """Convert ``names`` to distinct Python identifiers. Names that are valid identifiers are unchanged.

    >>> make_identifiers(["São Paulo", "São_Paulo", "1990 <a>"])
    ['São_Paulo_2', 'São_Paulo', '_1990_a_']
    """
    identifiers: list[str] = []
    for name in names:
        stem = "".join(
            character if f"_{character}".isidentifier() else "_" for character in unicodedata.normalize("NFC", name)
        )
        stem = name if name.isidentifier() else re.sub("_+", "_", stem if stem.isidentifier() else f"_{stem}")
        candidates = (f"{stem}_{suffix}" if suffix > 1 else stem for suffix in itertools.count(1))
        identifiers.append(
            next(candidate for candidate in candidates if candidate == name or candidate not in (*names, *identifiers))
        )
    return identifiers


class _Dumper(yaml.SafeDumper):
    """YAML dumper that writes no aliases, and uses flow style only for short mappings of scalars."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        return super().represent_mapping(tag, mapping, False if len(str(mapping)) > 90 else flow_style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


# YAML 1.2 parsers, such as that of Demes, read names like 08 and 1e3 as numbers unless they are quoted.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(0o)?[\d_.]+([eE][-+]?\d+)?$"), list("-+.0123456789")
)


def format_yaml(document: Document) -> str:
    """Serialise ``document`` as YAML, preserving the order of its keys."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
