"""Parser for GenAlEx sheets: a row of counts, a title row, a header, then each individual's name, site and alleles."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sewall.core import InputError, format_count, format_location
from sewall.data import ABSENT, MISSING, Genotypes, Snps
from sewall.formats.allele_tables.grid import GridRow, build_genotypes, is_count, parse_alleles, skip_title_rows
from sewall.formats.allele_tables.missing_codes import is_zero_an_allele
from sewall.formats.options import MAX_PLOIDY, FormatOptions

_FIRST_ALLELE_COLUMN = 2


def is_genalex(rows: list[GridRow]) -> bool:
    """Return whether ``rows`` start with GenAlEx's counts and header."""
    if len(rows := skip_title_rows(rows)) < 3 or not all(map(is_count, rows[0].pad_cells(3)[:3])):
        return False
    _, site, locus = rows[_find_header_index(rows)].pad_cells(3)[:3]
    # A STRUCTURE file can also start with numbers (its locus names), but it has no empty cells.
    has_names = "" in rows[1].cells or not locus.lstrip("-").isdecimal()
    return bool(site and locus) and not site.isdecimal() and has_names


def _find_header_index(rows: list[GridRow]) -> int:
    """Return the index of the header row: 2, or 1 if the title row was empty and has been dropped.

    A title row has no value in the site column.
    """
    return 1 if rows[1].pad_cells(2)[1] and rows[2].pad_cells(3)[2].isdecimal() else 2


def parse_genalex(path: Path, rows: list[GridRow], options: FormatOptions) -> Genotypes | Snps:
    """Parse GenAlEx rows. Columns after the declared loci, such as coordinates, are ignored."""
    rows = skip_title_rows(rows)
    locus_count, individual_count = map(int, rows[0].cells[:2])
    header, *records = rows[_find_header_index(rows) :]
    if len(records) != individual_count or not records:
        raise InputError(
            f"{format_location(path, rows[0].line_number)} announces {format_count(individual_count, 'individual')}, "
            f"but the file has {len(records):,}. Correct the count or, if the file is truncated, copy it again."
        )
    ploidy = _infer_ploidy(path, header, locus_count, max(len(row.cells) for row in records))
    names, sites, notes = _assign_labels(rows[0], rows[1] if rows[1] is not header else None, records)
    columns = range(_FIRST_ALLELE_COLUMN, _FIRST_ALLELE_COLUMN + ploidy * locus_count)
    codes = parse_alleles(path, records, columns, options).reshape(individual_count, locus_count, ploidy)
    is_binary = codes.max() == 1 and (codes == 0).any()
    if is_binary and ploidy == 1 and options.get("ploidy") != 1:
        raise InputError(
            f"{path} holds GenAlEx's binary (0/1) data. Dominant markers such as AFLPs are not supported, since they "
            "do not show heterozygotes. If the individuals are haploid, give --ploidy 1."
        )
    is_binary &= "missing_code" not in options
    has_zero_allele = is_binary or is_zero_an_allele(path, codes, options, is_missing_by_default=True)
    alleles = np.full((individual_count, locus_count, max(ploidy, 2)), ABSENT, dtype=codes.dtype)
    alleles[:, :, :ploidy] = np.where(codes >= (0 if has_zero_allele else 1), codes, MISSING)
    genotypes = build_genotypes(
        path,
        individuals=[name or str(number) for number, name in enumerate(names, 1)],
        file_format="GenAlEx",
        records=records,
        sites=sites,
        loci=[header.cells[column] for column in columns[::ploidy]],
        alleles=alleles,
        missing_code="-1" if has_zero_allele else "0",
        options=options,
    )
    return replace(genotypes, notes=(*genotypes.notes, *notes))


def _assign_labels(
    count_row: GridRow, title_row: GridRow | None, records: list[GridRow]
) -> tuple[list[str], list[str], list[str]]:
    """Return the name and the site of each individual, and a note if the sites contradict ``count_row``.

    GenAlEx itself assigns sites by the sizes in ``count_row``, and so works whatever the first two columns hold.
    """
    names, sites = ([row.pad_cells(2)[column] for row in records] for column in range(2))
    site_count = int(count_row.cells[2])
    name_count, found_count = len(set(names)), len(set(sites))
    if name_count < found_count == len(records) != site_count:
        names, sites, found_count = sites, names, name_count
    sizes = [int(cell) for cell in count_row.cells[3:][:site_count] if is_count(cell)]
    is_uninformative = found_count in (1, len(records)) and found_count != site_count
    if is_uninformative and len(sizes) == site_count and sum(sizes) == len(records):
        labels = title_row.cells[3:][:site_count] if title_row else []
        if len(set(labels) - {""}) < site_count:
            labels = [str(number) for number in range(1, site_count + 1)]
        sites = [label for label, size in zip(labels, sizes, strict=True) for _ in range(size)]
        return names, sites, ["The sites are those of the first two rows, since no column divides the individuals so."]
    note = f"The first row announces {format_count(site_count, 'site')}, but their column names {found_count:,}."
    return names, sites, [note] if found_count != site_count and any(sites) else []


def _infer_ploidy(path: Path, header: GridRow, locus_count: int, column_count: int) -> int:
    """Return the number of columns per locus. The column after the last locus must not look like another one."""
    names = header.pad_cells(column_count)[_FIRST_ALLELE_COLUMN:]
    second_start = next((index for index, name in enumerate(names) if index and name), 2)
    for ploidy in (second_start, 2, 1) if locus_count > 1 and 2 < second_start <= MAX_PLOIDY else (2, 1):
        end = ploidy * locus_count
        is_spanned = ploidy > 1 and not any(names[1:end:ploidy])  # the names stand over unnamed columns
        has_other_locus = any(names[end : end + 1]) and (not is_spanned or names[end + 1 : end + 2] == [""])
        if 0 < end <= len(names) and all(names[:end:ploidy]) and not has_other_locus:
            return ploidy
    raise InputError(
        f"{format_location(path, header.line_number)}: the first row announces "
        f"{format_count(locus_count, 'locus', 'loci')}, but the header does not name that many, each over one or two "
        "columns. Correct the count, and leave an empty column before any other data."
    )
