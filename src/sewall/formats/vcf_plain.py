"""A compiled reader for the plain lines of a large text VCF. htslib reads, repairs or rejects all other lines.

A line is *plain* if it is a passing biallelic SNP (or an invariant site) with no neighbour at the same position, whose
genotypes are haploid or diploid and written in the standard way. Such lines are nearly all of a typical file.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from sewall.core import Flags, Ints, inlined, kernel
from sewall.data import build_loci_frame
from sewall.formats.text import open_bytes

_CHUNK_BYTES = 2**23
_MIN_FILE_BYTES = 2**20  # a smaller file is read before the kernel would have loaded
_FIXED_COLUMN_COUNT = 9
_TAB, _NEWLINE, _SPACE, _HASH, _DOT, _SLASH, _ZERO, _ONE, _NINE, _COLON, _BAR = b"\t\n #./019:|"
_PASS, _GENOTYPE_KEY, _DEPTH_KEY, _END_KEY = (
    np.frombuffer(word, np.uint8) for word in (b"PASS", b"GT", b"DP", b"END=")
)
_IS_BASE, _ENDS_FIELD = (np.isin(np.arange(256), list(characters)) for characters in (b"ACGT", b":\t"))


def iter_plain_chunks(
    path: Path, sample_count: int, is_line_read: bytearray, *, keep_invariant: bool
) -> Iterator[tuple[pl.DataFrame, Ints, Ints]]:
    """Yield the loci of the plain lines, and their allele and called counts of shape (site, sample).

    A flag is appended to ``is_line_read`` for each line examined, which is none for a small or an unusual file.
    """
    if path.stat().st_size < _MIN_FILE_BYTES:
        return
    with open_bytes(path) as file:
        is_text = file.read(16) == b"##fileformat=VCF"
        file.seek(0)
        while is_text and (chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES)):
            if b"\r" in chunk or not chunk.endswith(b"\n"):  # lines would not be numbered as in text mode
                return
            text, line_count = np.frombuffer(chunk, np.uint8), chunk.count(b"\n")
            is_plain, labels = np.zeros(line_count, dtype=np.bool_), np.empty_like(text)
            counts = np.empty((2, min(line_count, len(chunk) // (2 * sample_count) + 1), sample_count), dtype=np.int8)
            bounds = np.empty(_FIXED_COLUMN_COUNT + 1, dtype=np.int64)
            label_size = _parse_lines(text, keep_invariant, bounds, is_plain, labels, counts[0], counts[1])
            is_line_read.extend(is_plain.tobytes())
            if site_count := int(is_plain.sum()):
                schema = {"chrom": pl.String, "pos": pl.Int64, "name": pl.String}
                loci = pl.read_csv(
                    labels[:label_size].tobytes(), has_header=False, separator="\t", quote_char=None, schema=schema
                )
                yield build_loci_frame(site_count, **loci.to_dict()), counts[0, :site_count], counts[1, :site_count]


@kernel
def _parse_lines(
    text: Ints,
    keep_invariant: bool,
    bounds: Ints,
    is_plain: Flags,
    labels: Ints,
    allele_counts: Ints,
    called_counts: Ints,
) -> int:
    """Flag the plain lines, fill a row of counts for each, and copy its first three columns to ``labels``.

    Return the size of ``labels``. The first and the last line are never plain, since a neighbour of each is unknown.
    """
    start, previous_position, row, label_size = 0, -1, 0, 0
    position = _parse_position(text, 0)
    for line_index in range(len(is_plain) - 1):
        end = start
        while text[end] != _NEWLINE:
            end += 1
        next_position = _parse_position(text, end + 1)
        if (
            previous_position > 0
            and position > 0
            and next_position > 0
            and previous_position != position != next_position
            and _find_columns(text, start, bounds)
            and _is_plain_site(text, bounds, keep_invariant)
            and _parse_genotypes(text, bounds, allele_counts[row], called_counts[row])
        ):
            is_plain[line_index] = True
            row += 1
            for index in range(start, bounds[3] - 1):
                labels[label_size] = text[index]
                label_size += 1
            labels[label_size] = _NEWLINE
            label_size += 1
        start, previous_position, position = end + 1, position, next_position
    return label_size


@inlined
def _parse_position(text: Ints, index: int) -> int:
    """Return the second column of the line that starts at ``index``, or -1 unless it is an integer below 10^17."""
    while text[index] > _SPACE:
        index += 1
    if text[index] != _TAB:
        return -1
    position, index = 0, index + 1
    while _ZERO <= text[index] <= _NINE and position < 10**16:
        position, index = 10 * position + int(text[index]) - _ZERO, index + 1
    return position if text[index] == _TAB else -1


@inlined
def _find_columns(text: Ints, index: int, bounds: Ints) -> bool:
    """Store the offsets of the fixed columns and of the first sample. Return whether each is non-empty ASCII."""
    for column in range(_FIXED_COLUMN_COUNT):
        bounds[column] = index
        while _SPACE < text[index] < 128:
            index += 1
        if text[index] != _TAB or index == bounds[column]:
            return False
        index += 1
    bounds[_FIXED_COLUMN_COUNT] = index
    return bool(text[bounds[0]] != _HASH)


@inlined
def _starts_with(text: Ints, index: int, word: Ints) -> bool:
    offset = 0
    while offset < len(word) and text[index + offset] == word[offset]:
        offset += 1
    return offset == len(word)


@inlined
def _is_plain_site(text: Ints, bounds: Ints, keep_invariant: bool) -> bool:
    """Return whether REF and ALT are single bases, or the site is a single invariant one, and FILTER passes."""
    reference, alternate, filter_start = text[bounds[3]], text[bounds[4]], bounds[6]
    filter_length = bounds[7] - filter_start - 1
    passes = (filter_length == 1 and text[filter_start] == _DOT) or (
        filter_length == 4 and _starts_with(text, filter_start, _PASS)
    )
    if not passes or bounds[5] - bounds[3] != 4 or not _IS_BASE[reference]:
        return False
    if alternate != _DOT or not keep_invariant:
        return bool(_IS_BASE[alternate])
    index = bounds[7]
    while index < bounds[8] and not _starts_with(text, index, _END_KEY):
        index += 1
    return bool(index == bounds[8])


@inlined
def _parse_genotypes(text: Ints, bounds: Ints, allele_counts: Ints, called_counts: Ints) -> bool:
    """Fill the counts of each sample, and return whether all its cells are plain. A DP of 0 means a missing call."""
    if not _starts_with(text, bounds[8], _GENOTYPE_KEY) or not _ENDS_FIELD[text[bounds[8] + 2]]:
        return False
    field_count, depth_field = 1, -1
    for index in range(bounds[8], bounds[9]):
        if text[index] == _COLON:
            if _starts_with(text, index + 1, _DEPTH_KEY) and _ENDS_FIELD[text[index + 3]]:
                depth_field = field_count
            field_count += 1
    index = bounds[9]
    for sample in range(len(allele_counts)):
        first = text[index]
        if first != _ZERO and first != _ONE and first != _DOT:
            return False
        is_called, allele_count, copy_count, index = first != _DOT, int(first == _ONE), 1, index + 1
        if text[index] == _SLASH or text[index] == _BAR:
            second = text[index + 1]
            if second != _ZERO and second != _ONE and second != _DOT:
                return False
            is_called &= second != _DOT
            allele_count, copy_count, index = allele_count + int(second == _ONE), 2, index + 2
        field = 1
        while text[index] == _COLON and field < field_count:
            index += 1
            if field != depth_field:
                while text[index] > _SPACE and text[index] != _COLON:
                    index += 1
            elif text[index] == _ZERO or text[index] == _DOT:
                is_called, index = is_called and text[index] == _DOT, index + 1
            else:
                while _ZERO <= text[index] <= _NINE:
                    index += 1
                if text[index - 1] == _COLON:
                    return False
            field += 1
        if text[index] != (_TAB if sample < len(allele_counts) - 1 else _NEWLINE):
            return False
        allele_counts[sample], called_counts[sample] = allele_count * is_called, copy_count * is_called
        index += 1
    return True
