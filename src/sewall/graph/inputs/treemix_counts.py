"""Parser of TreeMix's input format: a line of population names, then a line per locus with a field per population."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from sewall.core import Floats, InputError, Ints, format_count, format_location, inlined, kernel
from sewall.formats import MAX_LINE_LENGTH, has_known_suffix, open_text, stream_lines
from sewall.graph.inputs.matrices import require_distinct_names

_BYTES_PER_CHUNK = 2**18
_MAX_HEADER_LINES = 10
_MAX_INSPECTED_TOKENS = 50
_MAX_VALUE = 1e9
_FIELD = re.compile(r'"?(-?[\d.]+|NA)(,(-?[\d.e+-]+|NA)){1,2}"?')
_CSV_COUNTS = re.compile(r'(?:"?(?:\d+|NA),(?:\d+|NA)"?(?:[,;]+ *|$))+')
_CSV_SEPARATORS = re.compile(rb'(?m)(\b\w+,\w+"?|^)[,;]+')
_NEWLINE, _SPACE, _TAB, _QUOTE, _COMMENT, _COMMA, _POINT, _PLUS, _MINUS, _ZERO, _NINE = b'\n \t"#,.+-09'
_EXPONENT, _CAPITAL_EXPONENT, _N, _A = b"eENA"


class CountsHeader(NamedTuple):
    """The populations and the layout of a counts file."""

    populations: tuple[str, ...]
    line_number: int
    values_per_field: int
    is_csv: bool = False  # fields are separated by commas or semicolons

    @property
    def has_lengths(self) -> bool:
        """Whether fields hold a microsatellite's mean, variance and gene copy count, instead of two allele counts."""
        return self.values_per_field == 3


def read_counts_header(path: Path) -> CountsHeader | None:
    """Return the header of a TreeMix counts file, or None if the file has another format."""
    if has_known_suffix(path):
        return None
    with open_text(path) as file:
        lines = [(1, ""), *islice(_read_content_lines(file), _MAX_HEADER_LINES)]
    data_index = next((index for index, (_, line) in enumerate(lines) if _is_data_line(line)), None)
    if data_index is None:
        if header := _parse_csv_header(path, lines):
            return header
        if "treemix" in path.name.lower() and len(lines) < 3:
            raise InputError(f"{path} holds no loci. It needs a line of names, then a line of counts for each SNP.")
        return None
    (line_number, header_line), (_, first_data_line) = lines[data_index - 1 : data_index + 1]
    fields = [token for token in first_data_line.split() if _FIELD.fullmatch(token)]
    if not _FIELD.fullmatch(first_data_line.split()[0]) and header_line.count("\t") == first_data_line.count("\t") > 0:
        return None  # a table of individuals whose alleles have decimal commas
    if not header_line or any(map(_FIELD.fullmatch, header_line.split())):
        raise InputError(
            f"{format_location(path, line_number)}: found counts, but the first line must name the populations."
        )
    tokens = header_line.split("\t") if header_line.count("\t") + 1 == len(fields) else header_line.split()
    return CountsHeader(
        _parse_population_names(format_location(path, line_number), tokens),
        line_number,
        fields[len(fields) // 2].count(",") + 1,
    )


def _parse_csv_header(path: Path, lines: list[tuple[int, str]]) -> CountsHeader | None:
    """Detect counts saved by a spreadsheet: a line of names, then lines of exactly two integers per name."""
    for index, (line_number, line) in enumerate(lines[:-2]):
        names, rows = re.split("[,;]", line.rstrip(",;")), [row for _, row in lines[index + 1 : index + 3]]
        row_matches = (_CSV_COUNTS.fullmatch(row) and len(re.findall(r"\w+", row)) == 2 * len(names) for row in rows)
        if len(names) > 2 and all(names) and all(row_matches):
            return CountsHeader(
                _parse_population_names(format_location(path, line_number), names), line_number, 2, is_csv=True
            )
    return None


def _parse_population_names(location: str, tokens: list[str]) -> tuple[str, ...]:
    populations = tuple(unicodedata.normalize("NFC", token.strip(' "')) for token in tokens)
    require_distinct_names(location, populations)
    return populations


def stream_fields(path: Path, header: CountsHeader) -> Iterator[Floats]:
    """Yield the data as arrays of shape (value, locus, population). All values of a missing field are 0."""
    line_number = header.line_number + 1
    for raw_chunk in stream_lines(path, skip_line_count=header.line_number, chunk_bytes=_BYTES_PER_CHUNK):
        content = _replace_csv_separators(raw_chunk) if header.is_csv else raw_chunk
        max_locus_count = len(content) // (2 * header.values_per_field * len(header.populations)) + 1
        fields = np.empty((header.values_per_field, max_locus_count, len(header.populations)))
        locus_count, line_count, is_valid = _parse_chunk(np.frombuffer(content, dtype=np.uint8), fields)
        if not is_valid:
            raise _build_line_error(
                format_location(path, line_number + line_count),
                content.split(b"\n")[line_count].decode(errors="replace"),
                header,
            )
        line_number += line_count
        yield fields[:, :locus_count]


def _replace_csv_separators(content: bytes) -> bytes:
    """Replace the commas and semicolons between fields, and those that pad a row, with spaces."""
    return _CSV_SEPARATORS.sub(rb"\1 ", content)


def _read_content_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Yield the line number and stripped text of each line that is neither blank nor a comment."""
    for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
        if (stripped := line.strip()) and not stripped.startswith("#"):
            yield line_number, stripped


def _is_data_line(line: str) -> bool:
    """Return whether most of the leading tokens of ``line`` are count fields."""
    tokens = line.split()[:_MAX_INSPECTED_TOKENS]
    return 2 * sum(bool(_FIELD.fullmatch(token)) for token in tokens) > max(len(tokens), 2)


def _build_line_error(location: str, line: str, header: CountsHeader) -> InputError:
    """Diagnose a line that ``_parse_chunk`` rejected."""
    tokens = line.split()
    if len(tokens) != len(header.populations):
        return InputError(
            f"{location}: found {format_count(len(tokens), 'field')}, but the header names {len(header.populations)} "
            "populations. Give each one field, and a name without spaces. If the file is truncated, copy it again."
        )
    expected_form = "two integer counts, or 0,0"
    if header.has_lengths:
        expected_form = "a mean, a variance and the number of gene copies, as in 12.5,3.1,20, or 0,0,0"
    for name, token in zip(header.populations, tokens, strict=True):
        token_bytes = np.frombuffer(f"{token}\n".encode(), dtype=np.uint8)
        _, _, is_valid = _parse_chunk(token_bytes, np.empty((header.values_per_field, 2, 1)))
        if not is_valid:
            return InputError(f"{location}: found '{token[:40]}' for {name}. Give {expected_form} if it is missing.")
    return InputError(f"{location}: the field separator is not recognised. Separate fields with plain spaces or tabs.")


@kernel
def _parse_chunk(text: Ints, fields: Floats) -> tuple[int, int, bool]:
    """Parse the bytes of ``text``, which ends in a newline, into ``fields``, of shape (value, locus, population).

    Returns the numbers of loci and lines parsed, and False if parsing stopped at an invalid line.
    """
    offset = locus_count = line_count = 0
    while offset < len(text):
        offset = _skip_blanks(text, offset)
        if text[offset] == _COMMENT:
            while text[offset] != _NEWLINE:
                offset += 1
        elif text[offset] != _NEWLINE:
            for population in range(fields.shape[2]):
                offset = _read_field(text, offset, fields, locus_count, population)
                if offset < 0:
                    return locus_count, line_count, False
                offset = _skip_blanks(text, offset)
            if text[offset] != _NEWLINE:
                return locus_count, line_count, False
            locus_count += 1
        offset, line_count = offset + 1, line_count + 1
    return locus_count, line_count, True


@inlined
def _is_blank(character: int) -> bool:
    return (character == _SPACE) | (character == _TAB) | (character == _QUOTE)


@inlined
def _skip_blanks(text: Ints, offset: int) -> int:
    while _is_blank(text[offset]):
        offset += 1
    return offset


@inlined
def _read_field(text: Ints, offset: int, fields: Floats, locus: int, population: int) -> int:
    """Parse one field, and return its end offset, or -1 if it is invalid. NA is valid only with no gene copies."""
    value_count, has_missing_value, copy_count = len(fields), False, 0.0
    for value_index in range(value_count):
        if text[offset] == _N and text[offset + 1] == _A:
            value, end, has_missing_value = 0.0, offset + 2, True
        else:
            value, end = _read_number(text, offset)
        is_count = value_count == 2 or value_index == 2
        is_terminated = (
            text[end] == _COMMA if value_index < value_count - 1 else _is_blank(text[end]) or text[end] == _NEWLINE
        )
        if end == offset or not is_terminated or not value < _MAX_VALUE or (is_count and value != np.floor(value)):
            return -1
        fields[value_index, locus, population] = value
        copy_count += value * is_count
        offset = end + 1
    return -1 if has_missing_value and copy_count else offset - 1


@inlined
def _read_number(text: Ints, start: int) -> tuple[float, int]:
    """Return the non-negative decimal number at ``start``, and its end offset."""
    value, offset = _read_digits(text, start, 0.0)
    if text[offset] == _POINT and _ZERO <= text[offset + 1] <= _NINE:
        value, end = _read_digits(text, offset + 1, value)
        value, offset = value / 10.0 ** (end - offset - 1), end
    if offset > start and text[offset] in (_EXPONENT, _CAPITAL_EXPONENT):  # R writes 100000 as 1e+05
        sign = text[offset + 1]
        exponent_start = offset + 2 if sign in (_PLUS, _MINUS) else offset + 1
        exponent, end = _read_digits(text, exponent_start, 0.0)
        if end > exponent_start:
            value, offset = value / 10.0**exponent if sign == _MINUS else value * 10.0**exponent, end
    return value, offset


@inlined
def _read_digits(text: Ints, offset: int, value: float) -> tuple[float, int]:
    """Append the digits at ``offset`` to ``value``, and return the result and the end offset."""
    while _ZERO <= text[offset] <= _NINE:
        value, offset = 10 * value + (text[offset] - _ZERO), offset + 1
    return value, offset
