"""YAML configuration files, loaded as strings with line numbers.

Scalars are converted only on request, so that a deme may be named ``NO`` or ``001`` and ``1e-4`` is a number.
"""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import yaml

from sewall.core import InputError, format_list, format_location, suggest_name
from sewall.data import Expression
from sewall.formats.text import read_text

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUE_COUNT = 100_000  # in one call of to_python, with aliases expanded


_LAYOUT_SPACES = re.compile(r"(?<![^\n:,-])[ \xa0]+")  # text pasted from a web page has no-break spaces
_DISTRIBUTION_CALL = re.compile(r"(uniform|normal|gamma)\s*\(", re.IGNORECASE)
_NULL_LITERALS = ("", "~", "null")


def _is_bare_list(node: yaml.ScalarNode) -> bool:
    """Return whether a scalar is a comma-separated list without brackets or quotes."""
    return node.style is None and "," in node.value and "(" not in node.value


@dataclass(frozen=True)
class YamlEntry:
    """A value in a document, with its location. Children are wrapped lazily, so aliases are not expanded.

    Attributes
    ----------
    value
        A YAML node, or a Python value that was passed in place of a file.
    source
        Name of the document, for error messages.
    label
        Description of the entry, for error messages.
    """

    value: object
    source: str
    label: str = "the file"

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read the root entry of a file, enforcing ``MAX_BYTES`` and ``MAX_DEPTH``."""
        text = read_text(path, max_bytes=MAX_BYTES)
        text = _LAYOUT_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
        try:
            depth = 0
            for event in yaml.parse(text, yaml.BaseLoader):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH and event.start_mark:
                    location = format_location(path, event.start_mark.line + 1)
                    raise InputError(f"{location}: values are nested over {MAX_DEPTH} deep. Check the brackets.")
            return cls(yaml.compose(text, yaml.BaseLoader), str(path))
        except yaml.MarkedYAMLError as error:
            mark = error.context_mark if error.context and "flow" in error.context else error.problem_mark
            raise InputError(
                f"{format_location(path, mark.line + 1) if mark else path}: this is not valid YAML ({error.problem}). "
                "Check, there and on the line above, that brackets are closed, that each name ends in a colon and a "
                "space, and that lines are indented with spaces."
            ) from None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not a YAML file ({error}). Check that it is the right file.") from None

    @property
    def location(self) -> str:
        """File and line or, for a Python value, source and label."""
        if isinstance(self.value, yaml.Node):
            return format_location(self.source, self.value.start_mark.line + 1)
        return f"{self.source}, {self.label}" if self.value is not None else self.source

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, yaml.MappingNode | Mapping)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, yaml.SequenceNode | list | tuple)

    @property
    def is_empty(self) -> bool:
        if isinstance(self.value, yaml.ScalarNode):
            return self.value.style is None and self.value.value in _NULL_LITERALS
        return self.value is None

    def build_error(self, problem: str) -> InputError:
        """Return an ``InputError`` that prefixes ``problem`` with this entry's location."""
        return InputError(f"{self.location}: {problem}")

    def get_fields(
        self, allowed: Collection[str] | None = None, hints: Mapping[str, str] | None = None
    ) -> dict[str, YamlEntry]:
        """Return a mapping's entries, rejecting duplicate keys and keys that are not in ``allowed``.

        ``hints`` maps common wrong keys, in lower case, to the remedy shown in the error.
        """
        if self.is_empty:
            return {}
        if not self.is_mapping:
            raise self.build_error(f"{self.label} must hold 'name: value' pairs. Put each on its own indented line.")
        pairs = self.value.items() if isinstance(self.value, Mapping) else self._node.value
        fields: dict[str, YamlEntry] = {}
        for key, value in pairs:
            name = (key := YamlEntry(key, self.source, f"a name in {self.label}")).get_text()
            if name in fields:
                raise key.build_error(f"'{name}' appears twice in {self.label}. Rename or remove one.")
            fields[name] = value if isinstance(value, YamlEntry) else YamlEntry(value, self.source, f"'{name}'")
            if name.endswith(")") and "(" not in name:
                raise key.build_error(
                    "inside { }, a comma ends the value. Put quotes around a value that holds commas."
                )
            if allowed is not None and name not in allowed:
                hint = (hints or {}).get(name.lower()) or suggest_name(name, allowed)
                raise key.build_error(f"'{name}' is not a field of {self.label}. {hint}")
        return fields

    def get_named_entries(self) -> dict[str, YamlEntry]:
        """Return a mapping's entries or, as Demes writes them, a list's entries by their ``name`` field."""
        if not self.is_list:
            return self.get_fields()
        entries: dict[str, YamlEntry] = {}
        for item in self.get_items():
            name = item.get_fields().get("name")
            if name is None or name.get_text() in entries:
                raise item.build_error(
                    f"each item of {self.label} needs a name of its own. Give one, as in 'name: Asia'."
                )
            entries[name.get_text()] = replace(item, label=f"'{name.get_text()}'")
        return entries

    def get_items(self, literal_names: Collection[str] = ()) -> list[YamlEntry]:
        """Return a list's entries. A scalar is a list of one entry.

        ``a, b`` without brackets or quotes is a list of two, unless it is in ``literal_names``.
        """
        node = self.value
        if isinstance(node, yaml.ScalarNode) and _is_bare_list(node) and node.value not in literal_names:
            texts = filter(str.strip, node.value.split(","))
            nodes = [yaml.ScalarNode(node.tag, text, node.start_mark, node.end_mark) for text in texts]
            return [YamlEntry(item_node, self.source, f"an item of {self.label}") for item_node in nodes]
        if not self.is_list:
            return [] if self.is_empty else [self]
        values = self.value if isinstance(self.value, list | tuple) else self._node.value
        return [YamlEntry(value, self.source, f"an item of {self.label}") for value in values]

    def get_text(self) -> str:
        """Return a non-empty scalar as stripped text."""
        if self.is_mapping or self.is_list or self.is_empty:
            raise self.build_error(f"{self.label} must be a single value. Give one.")
        return str(self.value.value if isinstance(self.value, yaml.Node) else self.value).strip()

    def to_python(self) -> object:
        """Convert to nested dictionaries, lists and strings, with None for an empty value."""
        value_counter = itertools.count()

        def convert_entry(entry: YamlEntry, depth: int) -> object:
            if depth > MAX_DEPTH or next(value_counter) > MAX_VALUE_COUNT:
                raise self.build_error(
                    f"{self.label} holds over {MAX_VALUE_COUNT:,} values or {MAX_DEPTH} levels. Check its anchors."
                )
            if entry.is_mapping:
                return {name: convert_entry(child, depth + 1) for name, child in entry.get_fields().items()}
            if entry.is_list:
                return [convert_entry(child, depth + 1) for child in entry.get_items()]
            return None if entry.is_empty else entry.get_text()

        return convert_entry(self, 0)

    def parse_expression(self) -> Expression:
        """Parse a scalar as an arithmetic expression."""
        if _DISTRIBUTION_CALL.search(self.get_text()):
            raise self.build_error(
                "a prior distribution is not allowed here. Give it a name under 'priors', and write that name here."
            )
        return Expression.parse(self.get_text(), self.location)

    def parse_choice[Choice: str](self, choices: Collection[Choice]) -> Choice:
        """Return the element of ``choices`` that equals the scalar, ignoring case."""
        if choice := next((choice for choice in choices if choice.casefold() == self.get_text().casefold()), None):
            return choice
        raise self.build_error(f"{self.label} is '{self.get_text()}'. Use {format_list(choices, conjunction='or')}.")

    def parse_number(self, minimum: float, maximum: float, *, is_integer: bool = False) -> float:
        """Parse a scalar as a number from ``minimum`` to ``maximum``, inclusive."""
        try:
            number = float(self.get_text())
        except ValueError:
            number = math.nan
        if not minimum <= number <= maximum or (is_integer and number % 1):
            expected_type = "an integer" if is_integer else "a number"
            raise self.build_error(
                f"{self.label} is '{self.get_text()}'. Give {expected_type} from {minimum:g} to {maximum:g}."
            )
        return number

    @property
    def _node(self) -> yaml.Node:
        assert isinstance(self.value, yaml.Node)
        return self.value
