"""Compiled parser for sync lines: chromosome, position, reference base, and A:T:C:G:N:del for each sample.

Text is a uint8 array of complete lines, and offsets index it.
"""

from typing import NamedTuple

import numpy as np

from sewall.core import Ints, inlined, kernel, to_int64
from sewall.formats.counts.alleles import MAX_READ_COUNT, SnpBuffer, store_biallelic_site

COUNTS_PER_FIELD = 6
MAX_POSITION = 10**12

_NEWLINE, _SPACE, _QUOTE, _COMMENT, _COLON, _POINT, _ZERO, _NINE = b'\n "#:.09'
_SCAN_BLOCK_BYTES = 128
_POWERS_OF_TEN = (1, 10, 100, 1000)
_MAX_SHORT_DIGITS = len(_POWERS_OF_TEN)
_VALUE_MASK, _FIELD_END_BIT, _COUNT_END_BIT = 2**14 - 1, 2**14, 2**15  # bit fields of a tag


class SyncDialect(NamedTuple):
    """Column layout of a sync file."""

    separator: int  # byte value
    sample_count: int
    trailing_column_count: int  # columns after the samples, which hold results of PoPoolation2's tests


class SiteCoordinates(NamedTuple):
    """Output arrays of shape (SNP,)."""

    positions: Ints
    chromosome_offsets: Ints  # offset of the chromosome name; equal for consecutive lines of one chromosome


class TokenBuffer(NamedTuple):
    """Scratch arrays with the length of the longest line."""

    values: Ints
    tags: Ints  # uint16


def find_line_ends(text: Ints) -> Ints:
    """Return the offsets of the newlines in ``text``."""
    line_ends = np.empty(len(text), dtype=np.int32)
    return line_ends[: _fill_line_ends(text, line_ends)].astype(np.int64)


@kernel
def _fill_line_ends(text: Ints, line_ends: Ints) -> int:
    """Write the offsets of the newlines, and return their number. A vectorised test skips the blocks without one."""
    line_count = 0
    for start in range(0, len(text), _SCAN_BLOCK_BYTES):
        block, has_newline = text[start : start + _SCAN_BLOCK_BYTES], np.uint8(0)
        for offset in range(len(block)):
            has_newline = np.uint8(has_newline | np.uint8(block[offset] == _NEWLINE))
        for offset in range(len(block) if has_newline else 0):
            if block[offset] == _NEWLINE:
                line_ends[line_count], line_count = start + offset, line_count + 1
    return line_count


@kernel
def parse_sync_lines(
    text: Ints,
    line_ends: Ints,
    dialect: SyncDialect,
    tokens: TokenBuffer,
    buffer: SnpBuffer,
    coordinates: SiteCoordinates,
) -> tuple[int, int, int]:
    """Parse ``text``, whose newlines are at ``line_ends``, into ``buffer`` and ``coordinates``.

    Return the numbers of SNPs stored, of sites parsed, and of lines before the first invalid one.
    """
    snp_count = site_count = 0
    chromosome_offset = -1
    for line_index in range(len(line_ends)):
        start = _skip_blanks(text, line_ends[line_index - 1] + 1 if line_index else 0, dialect.separator)
        if text[start] == _NEWLINE or text[start] == _COMMENT:
            continue
        position, offset = _parse_position(text, _find_next_field(text, start, dialect.separator), dialect.separator)
        counts_start = _find_next_field(text, offset, dialect.separator)
        counts_end = _find_counts_end(text, line_ends[line_index], start, dialect)
        if position < 0 or not _parse_counts(text, counts_start, counts_end, dialect, tokens):
            return snp_count, site_count, line_index
        if chromosome_offset < 0 or not _is_same_name(text, chromosome_offset, start, dialect.separator):
            chromosome_offset = start
        coordinates.positions[snp_count], coordinates.chromosome_offsets[snp_count] = position, chromosome_offset
        snp_count += store_biallelic_site(tokens.values, COUNTS_PER_FIELD, buffer, snp_count)
        site_count += 1
    return snp_count, site_count, len(line_ends)


@inlined
def _is_blank(character: int, separator: int) -> bool:
    return (character == separator) | (character == _SPACE) | (character == _QUOTE)


@inlined
def _is_digit(character: int) -> bool:
    return (character >= _ZERO) & (character <= _NINE)


@inlined
def _skip_blanks(text: Ints, offset: int, separator: int) -> int:
    while _is_blank(text[offset], separator):
        offset += 1
    return offset


@inlined
def _find_next_field(text: Ints, offset: int, separator: int) -> int:
    while text[offset] != separator and text[offset] != _NEWLINE:
        offset += 1
    return _skip_blanks(text, offset, separator)


@inlined
def _is_same_name(text: Ints, first_offset: int, second_offset: int, separator: int) -> bool:
    """Return whether the fields at two offsets are equal."""
    while text[first_offset] == text[second_offset] and text[first_offset] != separator:
        first_offset, second_offset = first_offset + 1, second_offset + 1
    return bool(text[first_offset] == text[second_offset])


@inlined
def _parse_position(text: Ints, start: int, separator: int) -> tuple[int, int]:
    """Return the position at ``start``, or -1 if it is invalid, and the offset of the next field."""
    position, offset = 0, start
    while _is_digit(text[offset]) and position < MAX_POSITION:
        position, offset = 10 * position + (text[offset] - _ZERO), offset + 1
    is_valid = offset > start and _is_blank(text[offset], separator)
    return position if is_valid else -1, _skip_blanks(text, offset, separator)


@inlined
def _find_counts_end(text: Ints, end: int, start: int, dialect: SyncDialect) -> int:
    """Return the offset after the last count of the line from ``start`` to ``end``, skipping trailing columns.

    If a trailing column contains counts, the offset is at most ``start``, which invalidates the line.
    """
    for _ in range(dialect.trailing_column_count):
        while end > start and _is_blank(text[end - 1], dialect.separator):
            end -= 1
        while end > start and not _is_blank(text[end - 1], dialect.separator):
            end = start if text[end - 1] == _COLON else end - 1
    return end - (dialect.trailing_column_count > 0)


@inlined
def _parse_counts(text: Ints, start: int, end: int, dialect: SyncDialect, tokens: TokenBuffer) -> bool:
    """Parse the counts in ``text[start:end]`` into ``tokens.values``, and return whether they are valid."""
    fields = text[start : end + 1]
    if end <= start or not _is_well_formed(fields, dialect):
        return False
    has_long_counts = _tag_count_ends(text[start - _MAX_SHORT_DIGITS : end + 1], tokens.tags)
    token_count = _compact_count_ends(tokens.tags[: len(fields) - 1])
    if token_count != COUNTS_PER_FIELD * dialect.sample_count:
        return False
    all_fields_end, field_end_count = _FIELD_END_BIT, np.uint16(0)
    for sample in range(dialect.sample_count):
        all_fields_end &= tokens.tags[np.uint64(COUNTS_PER_FIELD * (sample + 1) - 1)]
    for token_index in range(token_count):
        tokens.values[token_index] = tokens.tags[token_index] & _VALUE_MASK
        field_end_count = np.uint16(field_end_count + np.uint16(tokens.tags[token_index] & _FIELD_END_BIT != 0))
    has_complete_fields = all_fields_end != 0 and field_end_count == dialect.sample_count
    return bool(has_complete_fields) and (not has_long_counts or _parse_long_counts(fields, tokens.values))


@inlined
def _is_well_formed(fields: Ints, dialect: SyncDialect) -> bool:
    """Return whether every colon is between two counts, and every point (a masked count) stands alone.

    The loop uses only 8-bit values, so that it vectorises at the maximum SIMD width.
    """
    error_flags = np.uint8(fields[0] == _COLON)
    for offset in range(len(fields) - 1):
        character, next_character = fields[offset], fields[offset + 1]
        is_count = _is_digit(character) | (character == _POINT)
        is_next_count = _is_digit(next_character) | (next_character == _POINT)
        is_blank = _is_blank(character, np.uint8(dialect.separator))  # type: ignore[arg-type]
        is_invalid = not (is_count | (character == _COLON) | is_blank)
        is_stray_colon = ((character == _COLON) & (not is_next_count)) | ((next_character == _COLON) & (not is_count))
        is_decimal = is_count & is_next_count & ((character == _POINT) | (next_character == _POINT))
        error_flags = np.uint8(error_flags | np.uint8(is_invalid | is_stray_colon | is_decimal))
    return bool(error_flags == 0)


@inlined
def _tag_count_ends(padded: Ints, tags: Ints) -> bool:
    """Write a tag for each character after the padding: the short count that ends there, and the two end bits.

    Count lengths are unpredictable, so branching on them would be slow; this loop is branchless and vectorises. Return
    whether any count has more than ``_MAX_SHORT_DIGITS`` digits.
    """
    is_long = np.uint8(0)
    for offset in range(len(padded) - _MAX_SHORT_DIGITS - 1):
        value, is_digit_run = np.uint16(0), True
        for digit_index in range(_MAX_SHORT_DIGITS):
            digit_character = padded[offset + _MAX_SHORT_DIGITS - digit_index]
            is_digit_run &= _is_digit(digit_character)
            digit = np.uint16(np.uint8(digit_character - _ZERO) * is_digit_run)
            value = np.uint16(value + digit * np.uint16(_POWERS_OF_TEN[digit_index]))
        is_long = np.uint8(is_long | np.uint8(is_digit_run & _is_digit(padded[offset])))
        character, next_character = padded[offset + _MAX_SHORT_DIGITS], padded[offset + _MAX_SHORT_DIGITS + 1]
        is_end = (_is_digit(character) | (character == _POINT)) & (not _is_digit(next_character))
        field_end_bit = np.uint16((next_character != _COLON) * _FIELD_END_BIT)
        tags[offset] = value | np.uint16(is_end * _COUNT_END_BIT) | field_end_bit
    return bool(is_long)


@inlined
def _compact_count_ends(tags: Ints) -> int:
    """Move the tags that end a count to the front, without branching, and return their number."""
    token_count = np.uint64(0)
    for tag in tags:
        tags[token_count] = tag
        token_count += np.uint64(tag // np.uint16(_COUNT_END_BIT))
    return to_int64(token_count)


@inlined
def _parse_long_counts(fields: Ints, values: Ints) -> bool:
    """Parse counts of any length into ``values``. Return False if one exceeds ``MAX_READ_COUNT``."""
    token_count = value = 0
    for offset in range(len(fields) - 1):
        value = 10 * value + (fields[offset] - _ZERO) if _is_digit(fields[offset]) else 0
        if value > MAX_READ_COUNT:
            return False
        if fields[offset] == _POINT or (_is_digit(fields[offset]) and not _is_digit(fields[offset + 1])):
            values[token_count], token_count = value, token_count + 1
    return True
