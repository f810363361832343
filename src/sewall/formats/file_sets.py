"""Genotypes stored in several files that differ only in their extension."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from sewall.core import InputError, format_list, format_location
from sewall.formats.text import open_text

_GZIP_SUFFIX = re.compile(r"\.gz$", re.IGNORECASE)


def get_format_suffix(path: Path) -> str:
    """Return the lower-case extension of ``path``, before any ``.gz``."""
    return Path(_GZIP_SUFFIX.sub("", path.name)).suffix.lower()


def find_member(path: Path, suffixes: Sequence[str]) -> Path:
    """Return the file of ``path``'s set that has one of ``suffixes``, or else the path that it would have."""
    if get_format_suffix(path) in suffixes:
        return path
    stem = Path(_GZIP_SUFFIX.sub("", path.name)).stem
    names = [f"{stem}{spelling}" for suffix in suffixes for spelling in (suffix, suffix.upper(), f"{suffix}.gz")]
    return next(filter(Path.is_file, map(path.with_name, names)), path.with_name(names[0]))


def iter_fields(path: Path, column_counts: Sequence[int], layout: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of one or more lines, without blank lines and comments.

    All lines must have the same one of ``column_counts``. ``layout`` names the columns, for error messages.
    """
    is_empty = True
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if (fields := unicodedata.normalize("NFC", line).split()) and fields[0][0] != "#":
                if len(fields) not in column_counts:
                    raise InputError(
                        f"{format_location(path, line_number)}: found {len(fields)} columns, but expected "
                        f"{format_list(column_counts, conjunction='or')}, separated by spaces or tabs: {layout}."
                    )
                if is_empty:
                    is_empty, column_counts = False, [len(fields)]
                yield line_number, fields
    if is_empty:
        raise InputError(f"{path} is empty. It needs lines of {layout}.")


def parse_position(path: Path, line_number: int, text: str) -> int:
    """Parse a base-pair position, which R may have written as ``1e+05``."""
    if (text.isascii() and text.isdecimal() and len(text) < 16) or re.fullmatch(r"-?\d{1,9}(\.\d+)?(e\+0\d)?", text):
        return int(float(text))
    raise InputError(f"{format_location(path, line_number)}: the position is '{text[:40]}'. Give an integer.")
