"""Tables with one column for each locus, whose cells are genotypes such as ``141/145``, ``A:G`` or ``AG``."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mode

import numpy as np

from sewall.core import Flags, InputError, Ints, format_location
from sewall.data import MISSING
from sewall.formats.allele_tables.grid import GridRow, parse_allele
from sewall.formats.allele_tables.packed_genotypes import find_allele_digit_count, parse_packed_cells
from sewall.formats.options import FormatOptions

_ALLELE = r"-?\d{1,4}|[ACGT]|NA|[-.?N]"
_GENOTYPE = re.compile(rf"({_ALLELE})([/:|])({_ALLELE})|([ACGTN0-])()([ACGTN0-])", re.IGNORECASE)
_SEPARATORS = ("/", ":", "|", "", None)  # the values of ``_find_separator``
_SAMPLED_ROW_COUNT, _SAMPLED_COLUMN_COUNT = 40, 40
_MIN_LOCUS_COUNT = 2  # a single such column could be a time or a country code


def has_genotype_cells(header: GridRow, records: Sequence[GridRow]) -> bool:
    """Return whether ``records``, but not ``header``, have a genotype in each cell of several columns."""
    return _has_separated_cells(header, records) or _find_packed_digit_count(header, records) is not None


def _find_packed_digit_count(header: GridRow, records: Sequence[GridRow]) -> int | None:
    column_count = max(len(row.cells) for row in records)
    rows = [row.pad_cells(column_count)[2:][-_SAMPLED_COLUMN_COUNT:] for row in records[:_SAMPLED_ROW_COUNT]]
    is_named = all(header.cells[1:]) and len(set(header.cells)) == len(header.cells)
    return find_allele_digit_count(parse_packed_cells(rows)) if is_named else None


def _has_separated_cells(header: GridRow, records: Sequence[GridRow]) -> bool:
    rows = [row.cells[:_SAMPLED_COLUMN_COUNT] for row in (header, *records[:_SAMPLED_ROW_COUNT])]
    header_separators, *separators = ([_find_separator(cell) for cell in cells] for cells in rows)
    counts = [Counter(separator for separator in row if separator is not None) for row in separators]
    locus_count = max((max(row_counts.values(), default=0) for row_counts in counts), default=0)
    return locus_count >= _MIN_LOCUS_COUNT and sum(item is not None for item in header_separators) < _MIN_LOCUS_COUNT


def parse_genotype_cells(
    path: Path, header: GridRow, records: list[GridRow], label_columns: Collection[int | None], options: FormatOptions
) -> tuple[list[str], Ints]:
    """Return the locus names, and allele codes of shape (individual, locus, 2).

    The loci are the columns from the first to the last that hold genotypes and are not ``label_columns``.
    """
    # Each distinct cell is parsed once. ``cell_indices`` has the shape (individual, column).
    index_by_cell = {cell: index for index, cell in enumerate(set().union(*(row.cells for row in records)))}
    cell_indices = np.array([np.fromiter(map(index_by_cell.get, row.cells), np.int32) for row in records])
    digit_count = None if _has_separated_cells(header, records) else _find_packed_digit_count(header, records)
    genotypes = [_parse_genotype(cell, digit_count, options) for cell in index_by_cell]
    if digit_count:
        indices = [
            index
            for index, column in enumerate(cell_indices.T)
            if _has_shared_alleles([genotypes[cell_index] for cell_index in set(column.tolist())])
        ]
    else:
        is_missing = np.array([bool(alleles and max(alleles) < 0) for alleles in genotypes])
        indices = _find_separated_columns(list(index_by_cell), cell_indices, is_missing)
    if not (indices := [index for index in indices if index not in label_columns]):
        raise InputError(f"{path}: no column consists of genotypes such as 141/145. Write both alleles of each.")
    loci, names = slice(indices[0], indices[-1] + 1), header.pad_cells(cell_indices.shape[1])
    is_invalid = np.array([alleles is None for alleles in genotypes])[cell_indices[:, loci]]
    if is_invalid.any():
        locus_index, row_index = np.argwhere(is_invalid.T)[0]
        row, index = records[row_index], loci.start + locus_index
        raise InputError(
            f"{format_location(path, row.line_number)}: '{names[index]}' is '{row.cells[index][:40]}', but a "
            "genotype is two alleles, such as 141/145, or NA. Polyploid genotypes are not supported in a table. "
            "Correct it, or move the column before the first locus."
        )
    codes = np.array([alleles or (MISSING, MISSING) for alleles in genotypes], dtype=np.int16)
    return names[loci], codes[cell_indices[:, loci]]


def _has_shared_alleles(genotypes: list[tuple[int, ...] | None]) -> bool:
    """Return whether most of ``genotypes`` are valid, and an allele occurs in both halves, unlike a year's digits."""
    first, second = ({alleles[index] for alleles in genotypes if alleles} for index in range(2))
    return 2 * genotypes.count(None) < len(genotypes) and max(first & second, default=0) > 0


def _find_separated_columns(cells: list[str], cell_indices: Ints, is_missing: Flags) -> list[int]:
    """Return the indices of the columns in which most values are genotypes with the table's usual separator.

    ``cell_indices``, of shape (individual, column), index the distinct ``cells`` and their flags ``is_missing``.
    """
    cell_codes = np.array([_SEPARATORS.index(_find_separator(cell)) for cell in cells], dtype=np.int8)
    codes = np.where(is_missing, -1, cell_codes)[cell_indices]
    counts = np.array([(codes == code).sum(axis=0) for code in range(len(_SEPARATORS))])
    separators = [_SEPARATORS[code] for code in np.where(counts.any(axis=0), counts.argmax(axis=0), -1)]
    usual_separator = mode([separator for separator in separators if separator is not None] or ["/"])
    return [index for index, separator in enumerate(separators) if separator == usual_separator]


def _find_separator(cell: str) -> str | None:
    """Return the text between the alleles of a genotype, or None for any other cell."""
    match = _GENOTYPE.fullmatch(cell)
    return None if not match or cell.upper() in ("NA", "00", "-0") else match[2] or ""


def _parse_genotype(cell: str, digit_count: int | None, options: FormatOptions) -> tuple[int, ...] | None:
    """Return the two allele codes of ``cell``, or None if it is invalid. Packed alleles have ``digit_count`` digits."""
    missing_code = str(options.get("missing_code"))
    if cell == missing_code or ((code := parse_allele(cell)) is not None and code <= 0):
        return MISSING, MISSING
    if digit_count:
        is_valid = cell.isdecimal() and digit_count < len(cell) <= 2 * digit_count
        return divmod(int(cell), 10**digit_count) if is_valid else None
    if not (match := _GENOTYPE.fullmatch(cell)):
        return None
    tokens = match[1] or match[4], match[3] or match[6]
    return tuple(MISSING if token == missing_code else parse_allele(token) or 0 for token in tokens)
