"""The exception for invalid input, with validators and formatters for its messages."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Invalid input. The message gives the location, the value received and the remedy."""


def format_location(source: object, line_number: int) -> str:
    """Format a position in an input file. ``line_number`` starts at 1."""
    return f"{source}, line {line_number}"


def format_list(items: Iterable[object], *, max_count: int = 8, conjunction: str = "and") -> str:
    """Join ``items`` with commas and a final ``conjunction``. Items beyond ``max_count`` are only counted.

    >>> format_list("abc"), format_list(range(5), max_count=2)
    ('a, b and c', '0, 1 and 3 more')
    """
    texts = [str(item) for item in items]
    if len(texts) > max_count:
        texts[max_count:] = [f"{len(texts) - max_count:,} more"]
    return "".join(texts) if len(texts) < 2 else f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Format ``count`` followed by the singular or the plural noun. The default plural appends "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def suggest_close_match(name: str, valid_names: Collection[str]) -> str:
    """Return a question that suggests the valid name closest to ``name``, or an empty string if none is close."""
    by_casefold = {candidate.casefold(): candidate for candidate in valid_names}
    matches = difflib.get_close_matches(name.casefold(), by_casefold, n=1)
    return f"Did you mean '{by_casefold[matches[0]]}'?" if matches else ""


def suggest_name(name: str, valid_names: Collection[str]) -> str:
    """Return the suggestion of ``suggest_close_match``, or else a sentence that lists ``valid_names``."""
    if close_match := suggest_close_match(name, valid_names):
        return close_match
    return (
        f"Use one of {format_list(valid_names, max_count=12, conjunction='or')}." if valid_names else "None is defined."
    )


def validate_choice(noun: str, name: str, valid_names: Collection[str]) -> None:
    """Reject a ``name`` that is not in ``valid_names``. ``noun`` says what it names, such as "scenario"."""
    if name not in valid_names:
        raise InputError(f"There is no {noun} '{name}'. {suggest_name(name, valid_names)}")


def validate_integer_range(name: str, value: int, minimum: int, maximum: int) -> None:
    """Reject an integer outside ``[minimum, maximum]``. ``name`` starts the message."""
    if not minimum <= value <= maximum:
        raise InputError(f"{name} is {value:,}. Give an integer from {minimum:,} to {maximum:,}.")


def validate_range(name: str, value: float, minimum: float, maximum: float) -> None:
    """Reject a number outside ``[minimum, maximum]``, or NaN. ``name`` starts the message."""
    if not minimum <= value <= maximum:
        allowed = f"of at least {minimum:g}" if maximum == float("inf") else f"from {minimum:g} to {maximum:g}"
        raise InputError(f"{name} is {value:g}. Give a number {allowed}.")


def validate_limit(location: object, count: int, limit: int, noun: str) -> None:
    """Reject an input at ``location`` that has more than ``limit`` items. ``noun`` is their plural name."""
    if count > limit:
        raise InputError(f"{location}: found {count:,} {noun}, but the limit is {limit:,}. Use fewer.")
