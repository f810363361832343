"""Streaming reader for PoPoolation2's sync files, with an optional header. Chunks are parsed in parallel."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sewall.core import (
    InputError,
    Workers,
    allocate_workspace,
    format_count,
    format_location,
    validate_limit,
)
from sewall.data import TimeSeries
from sewall.formats.counts.alleles import MAX_READ_COUNT, SnpBuffer
from sewall.formats.counts.sync_parser import (
    COUNTS_PER_FIELD,
    MAX_POSITION,
    SiteCoordinates,
    SyncDialect,
    TokenBuffer,
    find_line_ends,
    parse_sync_lines,
)
from sewall.formats.text import MAX_LINE_LENGTH, open_text, stream_lines

MAX_SAMPLE_COUNT = 5000

_CHUNK_BYTES = 2**22
_MAX_HEADER_LINES = 1000
_MIN_FIELD_LENGTH = len("0:0:0:0:0:0")
_FIELD = re.compile(r"(\d+|\.)(:(\d+|\.)){5}")
_COUNTS = re.compile(r"[\t ,;\"][\d.-]+(:[\d.-]*){3}")  # excludes SNP names in a table, such as 2:1021:G:C
_POSITION_COLUMN = re.compile(r"(?i)pos(ition)?|bp|loc(us|ation)?|coord(inate)?|site|start")
_EXPONENT = re.compile(rb"(?<=[\t ,;])\d(\.\d+)?e\+\d\d(?=[\t ,;])")  # R writes the position 100000 as 1e+05
_COMMENT = re.compile(rb"(?m)^#.*")
_EMPTY_FIELD = re.compile(rb"(?<=[\t ,;])(-(:-){5}|-)(?=[\t ,;\n])")  # as PoPoolation2 allows


class SyncHeader(NamedTuple):
    """Layout and sample names of a sync file, inferred from its first lines."""

    dialect: SyncDialect
    samples: tuple[str, ...]
    preamble_tokens: tuple[tuple[str, ...], ...]  # of each line before the counts
    first_data_line: int  # one-based


class _ParsedChunk(NamedTuple):
    """Result of parsing one chunk."""

    valid_line_count: int
    result: TimeSeries | str  # the SNPs, or the text of the first invalid line


def read_sync_header(path: Path) -> SyncHeader | None:
    """Read up to the first line of counts. Return None if the file is not in sync format."""
    preamble: list[str] = []
    with open_text(path) as file:
        for line_number in range(1, _MAX_HEADER_LINES):
            line = file.readline(MAX_LINE_LENGTH)
            if not line.lstrip().startswith("#") and _COUNTS.search(line):
                return _build_header(format_location(path, line_number), line_number, line, preamble)
            preamble += [unicodedata.normalize("NFC", line)] if line.strip(" \t,;\n") else []
    return None


def _build_header(location: str, line_number: int, line: str, preamble: list[str]) -> SyncHeader:
    """Infer the dialect from ``line``, the first with counts, and the sample names from the ``preamble`` before it."""
    separator = _detect_separator(line)
    fields = _split_fields(line, separator)[3:]
    sample_count = max(
        (column_number for column_number, field in enumerate(fields, 1) if ":" in field or field == "-"),
        default=len(fields) or 1,
    )
    validate_limit(location, sample_count, MAX_SAMPLE_COUNT, "samples")
    name_lists = [names for text in preamble if (names := _parse_sample_names(text))]
    matching_names = [names[:sample_count] for names in name_lists if sample_count <= len(names) <= len(fields)]
    if name_lists and not matching_names:
        raise InputError(
            f"{location}: found {format_count(sample_count, 'sample')}, but the header names {len(name_lists[-1])}. "
            "Give the header one name for each column."
        )
    dialect = SyncDialect(ord(separator), sample_count, max(len(fields) - sample_count, 0))
    return SyncHeader(
        dialect, matching_names[-1] if matching_names else (), tuple(map(_split_header_tokens, preamble)), line_number
    )


def _parse_sample_names(line: str) -> tuple[str, ...]:
    """Return the sample names of a header line, or an empty tuple for a title or comment."""
    tokens = _split_header_tokens(line)
    return tokens[3:] if len(tokens) > 3 and _POSITION_COLUMN.fullmatch(tokens[1]) else ()


def _split_header_tokens(line: str) -> tuple[str, ...]:
    return tuple(_split_fields(line.lstrip("# "), _detect_separator(line)))


def _detect_separator(line: str) -> str:
    return next(candidate for candidate in "\t;, \n" if candidate in f"{line}\n")


def _split_fields(line: str, separator: str) -> list[str]:
    return [field for cell in line.split(separator) if (field := cell.strip(' "\n'))]


def stream_sync(path: Path, header: SyncHeader, workers: Workers) -> Iterator[TimeSeries]:
    """Yield the variable sites in consecutive chunks, each with the header tokens, which may name the samples."""
    line_number = header.first_data_line
    chunks = stream_lines(path, skip_line_count=header.first_data_line - 1, chunk_bytes=_CHUNK_BYTES)
    for line_count, result in workers.map(functools.partial(_parse_chunk, header), chunks):
        line_number += line_count
        if isinstance(result, str):
            raise _build_line_error(format_location(path, line_number), result, header)
        yield replace(result, header_tokens=header.preamble_tokens)


def _parse_chunk(header: SyncHeader, content: bytes) -> _ParsedChunk:
    """Parse complete lines. After an invalid line, retry with empty fields and exponents normalised."""
    text, dialect = np.frombuffer(content, dtype=np.uint8), header.dialect
    line_ends = find_line_ends(text)
    max_line_length = np.diff(line_ends, prepend=-1).max()
    capacity = min(len(line_ends), len(text) // (_MIN_FIELD_LENGTH * dialect.sample_count)) + 1
    buffer = SnpBuffer.allocate(capacity, dialect.sample_count)
    coordinates = SiteCoordinates(*np.empty((2, capacity), dtype=np.int64))
    tokens = TokenBuffer(allocate_workspace(max_line_length, np.int32), allocate_workspace(max_line_length, np.uint16))
    snp_count, site_count, line_count = parse_sync_lines(text, line_ends, dialect, tokens, buffer, coordinates)
    if line_count < len(line_ends):
        normalised = _EXPONENT.sub(lambda match: b"%.15g" % float(match[0]), _EMPTY_FIELD.sub(b"0:0:0:0:0:0", content))
        if normalised != content:
            return _parse_chunk(header, normalised)
        return _ParsedChunk(line_count, content.split(b"\n")[line_count].decode(errors="replace"))
    for comment in _COMMENT.finditer(content) if b"#" in content else ():  # headers inside concatenated files
        line = unicodedata.normalize("NFC", comment[0].decode(errors="replace"))
        if _parse_sample_names(line)[: dialect.sample_count] not in ((), header.samples):
            return _ParsedChunk(content.count(b"\n", 0, comment.start()), line)
    name_offsets, chromosome_indices = np.unique(coordinates.chromosome_offsets[:snp_count], return_inverse=True)
    names = [
        content[start : content.index(dialect.separator, start)].decode(errors="replace").strip(' "')
        for start in name_offsets
    ]
    positions = coordinates.positions[:snp_count]
    series = buffer.to_time_series(names, chromosome_indices, positions, header.samples, site_count)
    return _ParsedChunk(line_count, series)


def _build_line_error(location: str, line: str, header: SyncHeader) -> InputError:
    """Diagnose a line that the compiled parser rejected."""
    if line.startswith("#"):
        return InputError(f"{location}: this header does not match the file's start. Keep the samples in one order.")
    fields, dialect = _split_fields(line, chr(header.dialect.separator)), header.dialect
    if len(fields) != (column_count := 3 + dialect.sample_count + dialect.trailing_column_count):
        return InputError(
            f"{location}: found {format_count(len(fields), 'column')}, but line {header.first_data_line} has "
            f"{column_count}: chromosome, position, base and {format_count(dialect.sample_count, 'sample')}. If the "
            "file is truncated, copy it again."
        )
    if not fields[1].isdecimal() or len(fields[1]) >= len(str(MAX_POSITION)):
        return InputError(f"{location}: the position is '{fields[1][:40]}'. Give an integer below {MAX_POSITION:,}.")
    for column, field in enumerate(fields[3 : 3 + dialect.sample_count], 4):
        if not _FIELD.fullmatch(field) or max(float(f"0{count}") for count in field.split(":")) > MAX_READ_COUNT:
            return InputError(
                f"{location}: column {column} is '{field[:60]}'. Give {COUNTS_PER_FIELD} integer counts of up to "
                f"{MAX_READ_COUNT:,}, as A:T:C:G:N:del. If the file is truncated, copy it again."
            )
    return InputError(
        f"{location}: the columns are not laid out as on line {header.first_data_line}. Use one separator throughout."
    )
