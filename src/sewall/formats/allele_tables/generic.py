"""Generic allele tables: wide (one or two columns per locus), or long (a row per sample and marker)."""

import re
from pathlib import Path

import numpy as np

from sewall.core import InputError, Ints, format_location, validate_limit
from sewall.data import ABSENT, MISSING, Genotypes, Snps
from sewall.formats.allele_tables.genotype_cells import has_genotype_cells, parse_genotype_cells
from sewall.formats.allele_tables.grid import BLANK, MAX_CELL_COUNT, GridRow, build_genotypes, parse_alleles
from sewall.formats.allele_tables.missing_codes import is_zero_an_allele
from sewall.formats.options import FormatOptions
from sewall.formats.samples import INDIVIDUAL_COLUMNS, SITE_COLUMNS
from sewall.formats.tables.header import MAX_HEADER_LINES
from sewall.formats.tables.table import normalise_column_name

_INDIVIDUAL_COLUMNS = ("sample_name", *INDIVIDUAL_COLUMNS, "sample_file")
_MARKER_COLUMNS = ("marker", "locus")
_SITE_COLUMNS = ("deme", *SITE_COLUMNS)
# ms1_1, ms1.2, ms1-a, ms1b, ms1_A1, ms1 - Allele 2
_ALLELE_COLUMN = re.compile(r"(.+?)(?:[\s._-]*allele[\s._-]*[12ab]|[\s._-]+a?[12]|[\s._-]*[ab])", re.IGNORECASE)
_EXTRA_ALLELE_COLUMN = re.compile(r".*allele_?([3-9]|\d\d)")


def is_allele_table(rows: list[GridRow]) -> bool:
    """Return whether ``rows`` has the header of a wide or long allele table."""
    return _find_header_index(rows) is not None


def _find_header_index(rows: list[GridRow]) -> int | None:
    has_table_above = False
    for row_index, row in enumerate(rows[:-1][:MAX_HEADER_LINES]):
        next_rows = rows[row_index + 1 : row_index + 1 + MAX_HEADER_LINES]
        if _find_column_index(row, _INDIVIDUAL_COLUMNS) is not None and (
            _is_long_format(row) or find_column_pairs(row, len(next_rows[0].cells))
        ):
            return row_index
        is_as_wide = max(len(next_row.cells) for next_row in next_rows) - len(row.cells) in (0, 1)
        is_first_row = is_as_wide and not has_table_above and not row.cells[-1].lstrip("-").isdecimal()
        if is_first_row and (_has_unnamed_individuals(row) or has_genotype_cells(row, next_rows)):
            return row_index
        has_table_above |= is_as_wide
    return None


def _has_unnamed_individuals(header: GridRow) -> bool:
    """Return whether ``header`` has a column of sites, and ends in pairs of columns."""
    has_site_column = _find_column_index(header, _SITE_COLUMNS) is not None
    return has_site_column and bool(find_column_pairs(GridRow(0, header.cells[-2:]), 2))


def _find_column_index(header: GridRow, names: tuple[str, ...]) -> int | None:
    """Return the index of the first of ``names`` that the header has, or None."""
    keys = [normalise_column_name(cell).replace(".", "_") for cell in header.cells]
    return next((keys.index(name) for name in names if name in keys), None)


def _is_long_format(header: GridRow) -> bool:
    return (
        _find_column_index(header, _MARKER_COLUMNS) is not None
        and _find_column_index(header, ("allele_1", "allele1")) is not None
    )


def find_column_pairs(header: GridRow, column_count: int) -> dict[str, list[int]]:
    """Return the column indices of each locus, in column order.

    The columns of a locus have the same name, or numbered suffixes, or the second has no name.
    """
    names, indices_by_name = header.pad_cells(column_count), dict[str, list[int]]()
    for column_index, name in enumerate(names):
        if name := name or (names[column_index - 1] if column_index else ""):
            indices_by_name.setdefault(name, []).append(column_index)
    pairs = {name: indices for name, indices in indices_by_name.items() if len(indices) > 1}
    spellings = dict[str, str]()
    stems = {
        name: match[1] for name in indices_by_name if name not in pairs and (match := _ALLELE_COLUMN.fullmatch(name))
    }
    # R renames a duplicate column ms1 to ms1.1, so a stem may itself be a column.
    unsuffixed_stems = {stem for stem in stems.values() if stem in indices_by_name}
    for name in [name for name in indices_by_name if name not in pairs]:
        stem = name if name in unsuffixed_stems else stems.get(name, name)
        pairs.setdefault(spellings.setdefault(stem.casefold(), stem), []).append(indices_by_name[name][0])
    loci = [(name, indices) for name, indices in pairs.items() if len(indices) > 1]
    return dict(sorted(loci, key=lambda locus: locus[1]))


def parse_allele_table(path: Path, rows: list[GridRow], options: FormatOptions) -> Genotypes | Snps:
    """Parse rows for which ``is_allele_table`` is true."""
    header, *records = rows[_find_header_index(rows) :]
    column_count = max(len(row.cells) for row in (header, *records))
    if column_count == len(header.cells) + 1 and all(header.cells) and _has_row_names(header, records):
        header = GridRow(header.line_number, ["", *header.cells])
    records = [GridRow(row.line_number, row.pad_cells(column_count)) for row in records]
    individual_column = _find_column_index(header, _INDIVIDUAL_COLUMNS)
    site_column = _find_column_index(header, _SITE_COLUMNS)
    if individual_column is not None:
        _require_values(path, header, records, individual_column)
    _require_diploid(path, header, records)
    if individual_column is not None and _is_long_format(header):
        records, loci, alleles = _parse_long_format(path, header, records, individual_column, options)
    elif has_genotype_cells(header, records):
        loci, alleles = parse_genotype_cells(path, header, records, (individual_column, site_column), options)
    else:
        loci, alleles = _parse_wide_format(path, header, records, options)
    if individual_column is None and site_column != 0 and not any(map(header.cells[0].startswith, loci)):
        individual_column = 0 if len({row.cells[0] for row in records} - {""}) == len(records) else None
    names = [
        str(number) if individual_column is None else row.cells[individual_column]
        for number, row in enumerate(records, 1)
    ]
    has_zero_allele = is_zero_an_allele(path, alleles, options, is_missing_by_default=True)
    alleles[alleles == 0] = 0 if has_zero_allele else MISSING
    return build_genotypes(
        path,
        individuals=names,
        file_format="an allele table",
        records=records,
        sites=None if site_column is None else [row.cells[site_column] for row in records],
        loci=loci,
        alleles=_resolve_blank_alleles(alleles),
        missing_code="NA" if has_zero_allele else "0 or NA",
        options=options,
    )


def _require_values(path: Path, header: GridRow, records: list[GridRow], column: int) -> None:
    """Raise ``InputError`` if ``column`` is empty in one of ``records``."""
    if row := next((row for row in records if not row.cells[column]), None):
        location = format_location(path, row.line_number)
        raise InputError(f"{location}: '{header.cells[column]}' is empty. Fill it in, or remove the row.")


def _has_row_names(header: GridRow, records: list[GridRow]) -> bool:
    """Return whether the rows' surplus cell is a name, as R's ``write.table`` writes, and not an unnamed allele."""
    if len({row.cells[0] for row in records}) < len(records) or len(records[0].cells) == len(header.cells):
        return False
    has_pairs = bool(find_column_pairs(header, len(header.cells)))
    return has_pairs or has_genotype_cells(header, records)


def _require_diploid(path: Path, header: GridRow, records: list[GridRow]) -> None:
    """Raise ``InputError`` if a column for a third or later allele has a value."""
    for column_index, name in enumerate(header.cells):
        if _EXTRA_ALLELE_COLUMN.fullmatch(normalise_column_name(name)) and (
            filled_rows := [row for row in records if row.cells[column_index]]
        ):
            raise InputError(
                f"{format_location(path, filled_rows[0].line_number)}: '{name}' is filled, but polyploid genotypes "
                "are not supported in a table. Correct the call, or empty it."
            )


def _parse_wide_format(
    path: Path, header: GridRow, records: list[GridRow], options: FormatOptions
) -> tuple[list[str], Ints]:
    """Return the locus names, and allele codes of shape (individual, locus, 2)."""
    pairs = find_column_pairs(header, len(records[0].cells))
    names = set(header.cells)
    if polyploid_loci := [name for name in pairs if len(pairs[name]) > 3 or {f"{name}_3", f"{name}.3"} & names]:
        raise InputError(
            f"{format_location(path, header.line_number)}: {polyploid_loci[0]} has over two columns, but polyploid "
            "genotypes are not supported in a table. Export SNPs as a VCF or STRUCTURE file."
        )
    columns = [column for pair in pairs.values() if len(pair) == 2 for column in pair]
    paired_columns, locus_range = set(columns), range(min(columns, default=0), max(columns, default=len(header.cells)))
    for column_index, name in enumerate(header.cells):
        has_allele_suffix = _ALLELE_COLUMN.fullmatch(name) and re.search(r"\d", name)
        # An unnamed first column holds row names, unless its values repeat.
        is_unnamed = not name and len({row.cells[column_index] for row in records}) < len(records)
        is_unpaired = column_index not in paired_columns and (
            column_index in locus_range or has_allele_suffix or (is_unnamed and column_index == locus_range.start - 1)
        )
        if is_unpaired and any(row.cells[column_index].isdecimal() for row in records):
            raise InputError(
                f"{format_location(path, header.line_number)}: column {column_index + 1}, '{name}', is not one of a "
                "pair. Give each locus two columns, such as ms1_1 and ms1_2, and put other numbers before the first "
                "locus."
            )
    loci = [name for name, pair in pairs.items() if len(pair) == 2]
    alleles = parse_alleles(path, records, columns, options).reshape(len(records), -1, 2)
    if alleles.max() == 2 and 0 in alleles and (alleles.sum(axis=2)[alleles[:, :, 0] >= 0] == 2).all():
        raise InputError(
            f"{path}: the two columns of each locus sum to 2, so they count alleles rather than name them. Export the "
            "alleles themselves, as adegenet's genind2df does."
        )
    return loci, alleles


def _parse_long_format(
    path: Path, header: GridRow, records: list[GridRow], individual_column: int, options: FormatOptions
) -> tuple[list[GridRow], list[str], Ints]:
    """Return each sample's first row, the locus names, and allele codes of shape (sample, locus, 2).

    If a sample was genotyped repeatedly at a marker, the successful call is used.
    """
    marker_column, first_column, second_column = (
        _find_column_index(header, names)
        for names in (_MARKER_COLUMNS, *((f"allele_{suffix}", f"allele{suffix}") for suffix in "12"))
    )
    if marker_column is None or first_column is None or second_column is None:
        raise InputError(
            f"{format_location(path, header.line_number)}: there is no column 'Allele 2'. Export both alleles."
        )
    _require_values(path, header, records, marker_column)
    sample_indices, locus_indices = (
        {name: index for index, name in enumerate(dict.fromkeys(row.cells[column] for row in records))}
        for column in (individual_column, marker_column)
    )
    validate_limit(
        path, 2 * len(sample_indices) * len(locus_indices), MAX_CELL_COUNT, "alleles of all samples at all markers"
    )
    alleles, first_rows = np.full((len(sample_indices), len(locus_indices), 2), BLANK), dict[str, GridRow]()
    for row, call in zip(
        records, parse_alleles(path, records, [first_column, second_column], options).tolist(), strict=True
    ):
        first_rows.setdefault(name := row.cells[individual_column], row)
        previous_call = alleles[sample_indices[name], locus_indices[row.cells[marker_column]]]
        if max(call) <= 0:
            continue
        if previous_call.max() > 0 and set(previous_call.tolist()) - {BLANK} != set(call) - {BLANK}:
            raise InputError(
                f"{format_location(path, row.line_number)}: {name} already has another genotype at "
                f"{row.cells[marker_column]}. Keep one of the two rows, or give the samples different names."
            )
        previous_call[:] = call
    return list(first_rows.values()), list(locus_indices), alleles


def _resolve_blank_alleles(alleles: Ints) -> Ints:
    """Replace ``BLANK`` and non-positive codes in ``alleles``, of shape (individual, locus, 2), in place.

    GeneMapper leaves the second allele of a homozygote blank. If the table writes out most homozygotes, a blank is
    missing instead. A polymorphic locus without any second allele is haploid.
    """
    first, second = alleles[:, :, 0], alleles[:, :, 1]
    is_haploid = (second == BLANK).all(axis=0) & ((first >= 0) & (first < first.max(axis=0))).any(axis=0)
    has_single_allele = (first >= 0) & (second == BLANK) & ~is_haploid
    if has_single_allele.sum() > ((first >= 0) & (first == second)).sum():
        second[has_single_allele] = first[has_single_allele]
    alleles[alleles < 0] = MISSING
    second[:, is_haploid] = ABSENT
    return alleles
