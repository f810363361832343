"""Parsing of small headerless text files, such as MimicrEE2's, into records of fields."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sewall.core import InputError, format_list, format_location, validate_range
from sewall.formats import read_text, split_numbered_lines

MAX_BYTES = 2**28

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # excludes spreadsheet errors such as #N/A, which must be reported
_THOUSANDS_SEPARATED = re.compile(r"\d{1,3}\.\d{3}")  # ambiguous: 5.000 may mean 5000
_FIRST_SEPARATOR = re.compile(r"[^\s=,;]*([,;])")  # a later comma may be a decimal separator


@dataclass(frozen=True)
class Record:
    """The fields of one non-empty line, with its ``location`` (file and line number) for error messages."""

    location: str
    fields: list[str]

    @property
    def header(self) -> str:
        """The fields joined and in lower case, for comparison with a header such as ``[s]``."""
        return "".join(self.fields).lower()

    def build_error(self, message: str) -> InputError:
        """Return an ``InputError`` whose message starts with the record's location."""
        return InputError(f"{self.location}: {message}")

    def build_unsupported_error(self, feature: str, remedy: str) -> InputError:
        """Return an ``InputError`` for an unsupported MimicrEE2 ``feature``."""
        return self.build_error(f"sewall does not support MimicrEE2's {feature}. {remedy}")

    def validate_field_count(self, example: str, *field_counts: int) -> None:
        """Raise unless the number of fields is in ``field_counts``, by default the number in ``example``."""
        if len(self.fields) not in (field_counts or [len(example.split())]):
            raise self.build_error(
                f"found '{' '.join(self.fields)[:60]}', but a line of this file is like '{example}'."
            )

    def parse_float(self, field_index: int, name: str, minimum: float = -1e12, maximum: float = 1e12) -> float:
        """Parse a field as a number in [minimum, maximum]. ``name`` identifies it in error messages."""
        try:
            value = float(self.fields[field_index].replace("\u2212", "-"))
        except ValueError:
            raise self.build_error(
                f"{name} is '{self.fields[field_index][:40]}'. Give a number, with a point for decimals."
            ) from None
        validate_range(f"{self.location}: {name}", value, minimum, maximum)
        return value

    def parse_integer(self, field_index: int, name: str, minimum: int = 0) -> int:
        """Parse a field as an integer of at least ``minimum``. ``name`` identifies it in error messages."""
        value = self.parse_float(field_index, name, minimum)
        if value % 1 or _THOUSANDS_SEPARATED.fullmatch(self.fields[field_index]):
            raise self.build_error(f"{name} is {self.fields[field_index]}. Give an integer, with no point in it.")
        return int(value)


def strip_comment_and_quotes(line: str) -> str:
    """Remove a trailing comment, and the quotes that R and spreadsheets put around fields."""
    return _COMMENT.sub("", line).replace('"', "").strip()


def read_records(path: Path) -> list[Record]:
    """Read the lines of ``path`` that have at least one field."""
    lines = split_numbered_lines(read_text(path, max_bytes=MAX_BYTES))
    records = [
        Record(format_location(path, line_number), fields)
        for line_number, text in lines
        if (fields := _split_fields(text))
    ]
    if not records:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    return records


def _split_fields(line: str) -> list[str]:
    """Split at commas or semicolons if one of them ends the first field, and otherwise at whitespace."""
    if match := _FIRST_SEPARATOR.match(strip_comment_and_quotes(line)):
        cells = next(csv.reader([_COMMENT.sub("", line)], delimiter=match[1], skipinitialspace=True))
        return [cell.strip() for cell in cells if cell.strip()]
    return strip_comment_and_quotes(line).split()


def split_header(records: list[Record], allowed_headers: Collection[str]) -> tuple[str, list[Record]]:
    """Return the bracketed name in the first record, in lower case, and the remaining records."""
    header_record, *data_records = records
    if header_record.header not in [f"[{name.lower()}]" for name in allowed_headers]:
        allowed = format_list((f"[{name}]" for name in allowed_headers), conjunction="or")
        raise header_record.build_error(
            f"found '{' '.join(header_record.fields)[:40]}', but this file starts with a line {allowed}."
        )
    if not data_records:
        raise header_record.build_error("nothing follows this line. Check that the file is complete.")
    return header_record.header[1:-1], data_records
