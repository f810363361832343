"""Parsers of option values that may be one string or, in Python, a collection: names, numbers and assignments."""

import fnmatch
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sewall.core.errors import InputError, suggest_name

NameList = str | Sequence[str]
IntegerList = str | int | Sequence[int]
NumberList = str | float | Sequence[float]

_MAX_DIGIT_COUNT = 9
_MAX_SUGGESTION_COUNT = 5000
# A semicolon, a line break, or a comma that precedes "name=" outside parentheses.
_ASSIGNMENT_SEPARATOR = re.compile(r"[;\n]|,(?=(?:[^(),;=\n]|\([^()=]*\))*=)(?![^(]*\))")
_ASSIGNMENT = re.compile(r"((?:[^()=]|\([^()]*\))*)=(.*)")


def format_flag(name: str) -> str:
    """Return the command-line flag of a parameter, such as ``--max-edges`` for ``max_edges``."""
    return f"--{name.replace('_', '-')}"


def parse_names(
    value: str | int | Iterable[object] | None, known_names: Collection[str] = (), *, separator: str = ","
) -> list[str]:
    """Return the non-empty names, stripped, in a string or a collection. Items of a collection are never split.

    A name may contain ``separator`` if it is in double quotes, or if it is one of ``known_names`` and not all of its
    parts are.

    >>> parse_names("ms1, chrUn*"), parse_names(["a,b", 3]), parse_names(None)
    (['ms1', 'chrUn*'], ['a,b', '3'], [])
    >>> parse_names('"a,b",c'), parse_names("c,Hilo, Hawaii", ["c", "Hilo, Hawaii"])
    (['a,b', 'c'], ['c', 'Hilo, Hawaii'])
    """
    items = _split_names(value, separator) if isinstance(value, str) else _iter_items(() if value is None else value)
    names = [name for item in items if (name := str(item).strip())]
    return _merge_name_parts(names, known_names, separator) if len(names) > 1 and known_names else names


def match_exclusions(patterns: NameList | None, names: Iterable[str], flag: str, noun: str) -> set[str]:
    """Return the ``names`` that match any of the glob ``patterns``. A pattern that equals a name is taken literally.

    A pattern without a match is an error of the option ``flag``. ``noun`` says what the names denote.
    """
    known_names, matched_names = dict.fromkeys(names), set[str]()
    for pattern in parse_names(patterns, known_names):
        if not (matches := [pattern] if pattern in known_names else fnmatch.filter(known_names, pattern)):
            hint = suggest_name(pattern, list(known_names)[:_MAX_SUGGESTION_COUNT])
            raise InputError(f"{flag}: there is no {noun} '{pattern}' to exclude. {hint}")
        matched_names.update(matches)
    return matched_names


def quote_name(name: str, special_characters: str = ",") -> str:
    """Put ``name`` in double quotes if it contains a quote or any of ``special_characters``."""
    return name if set(name).isdisjoint(f'"{special_characters}') else '"{}"'.format(name.replace('"', '""'))


def join_names(names: Iterable[str], separator: str = "+") -> str:
    """Join ``names`` so that ``parse_names`` recovers them.

    >>> join_names(["a+b", "c"])
    '"a+b"+c'
    """
    return separator.join(quote_name(name, separator) for name in names)


def _split_names(text: str, separator: str) -> list[str]:
    pattern = rf'\s*"((?:[^"]|"")*)"\s*(?:[{separator}]|$)|([^{separator}]+)'
    return [quoted.replace('""', '"') or unquoted for quoted, unquoted in re.findall(pattern, text)]


def _merge_name_parts(parts: list[str], known_names: Collection[str], separator: str) -> list[str]:
    """Replace each run of ``parts`` that spells one of ``known_names`` by that name, unless all its parts are known."""
    known = set(known_names)
    name_by_parts = {tuple(parse_names(name, separator=separator)): name for name in known if separator in name}
    lengths = sorted({len(key) for key in name_by_parts if key}, reverse=True)
    names, start = [], 0
    while start < len(parts):
        runs = (tuple(parts[start : start + length]) for length in lengths)
        run = next((run for run in runs if run in name_by_parts and not known.issuperset(run)), None)
        names.append(name_by_parts[run] if run else parts[start])
        start += len(run) if run else 1
    return names


def parse_number(option: str, value: str | float) -> float:
    """Return ``value`` as a finite number. Errors name ``option``."""
    try:
        number = float(value.replace("\u2212", "-") if isinstance(value, str) else value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{option}: found '{value}', but a finite number is needed. Write decimals with a point.")
    return number


def parse_numbers(option: str, value: NumberList) -> list[float]:
    """Return the finite numbers in a collection, or in a string separated by commas, semicolons or spaces.

    >>> parse_numbers("shifts", "4, -2"), parse_numbers("c", 0.5)
    ([4.0, -2.0], [0.5])
    """
    items = re.split(r"[,;\s]+", value.strip(" ,;")) if isinstance(value, str) else _iter_items(value)
    return [parse_number(option, item) for item in items]


def parse_integers(name: str, value: IntegerList, *, minimum: int, example: str) -> list[int]:
    """Return the distinct integers of the parameter ``name``, sorted. Errors show the valid value ``example``.

    A leading zero is rejected, so that "1,000" is not read as two integers.

    >>> parse_integers("generations", "30, 0", minimum=0, example="0,30")
    [0, 30]
    """
    tokens = value.replace(",", " ").split() if isinstance(value, str) else list(map(str, _iter_items(value)))
    integers = [int(token) for token in tokens if token.isdecimal() and len(token) <= _MAX_DIGIT_COUNT]
    if not tokens or list(map(str, integers)) != tokens or min(integers) < minimum:
        raise InputError(
            f"{format_flag(name)} is '{value}'. Give integers from {minimum}, with commas only between them, "
            f"such as {example}."
        )
    return sorted(set(integers))


def parse_assignments(
    option: str,
    value: str | Mapping[Any, Any] | None,
    *,
    example: str = "name=1.5,other=2",
    default_name: Callable[[str], str] | None = None,
) -> dict[str, Any]:
    """Return the ``name=value`` items of a string, with the values as text, or the items of a mapping.

    Items are separated by semicolons or line breaks, or by a comma before the next ``name=``. Other commas, and
    anything in parentheses, belong to the value.

    Parameters
    ----------
    option
        The option's flag, for error messages.
    value
        The string or mapping. None is empty.
    example
        A valid value, for error messages.
    default_name
        Gives the name of an item that has none, from its text. Without it, such an item is an error.

    >>> parse_assignments("--priors", "root=normal(1, sd=2, min=0), r = 0,1; z*2", default_name=str)
    {'root': 'normal(1, sd=2, min=0)', 'r': '0,1', 'z*2': 'z*2'}
    """
    if not isinstance(value, str):
        return {str(name).strip(): item for name, item in (value or {}).items()}
    assignments: dict[str, Any] = {}
    for item in filter(None, (text.strip(" ,\t\r") for text in _ASSIGNMENT_SEPARATOR.split(value))):
        name, text = map(str.strip, match.groups() if (match := _ASSIGNMENT.fullmatch(item)) else ("", item))
        if not text or not (name or default_name):
            raise InputError(f"{option}: cannot read '{item}'. Give a name and a value, as in {example}.")
        if not name and default_name:
            name = default_name(text)
        if name in assignments:
            raise InputError(f"{option}: '{name}' is given twice. Keep one.")
        assignments[name] = text
    return assignments


def parse_named_numbers(option: str, value: str | Mapping[str, float] | None) -> dict[str, float]:
    """Return assignments whose values are finite numbers.

    >>> parse_named_numbers("optima", "lake=10, stream = 2")
    {'lake': 10.0, 'stream': 2.0}
    """
    return {name: parse_number(option, item) for name, item in parse_assignments(option, value).items()}


def _iter_items(value: Any) -> Iterator[Any]:
    """Iterate over a collection, or over a scalar as its only item."""
    return iter(value if isinstance(value, Iterable) else [value])
