"""Parser for FSTAT's ``.dat`` files: four counts, the locus names, then each individual's sample and genotypes."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from sewall.core import InputError, format_count, format_location
from sewall.data import ABSENT, MISSING, Genotypes, Snps
from sewall.formats.allele_tables.grid import (
    GridRow,
    build_genotypes,
    is_count,
    parse_alleles,
    require_column_count,
    skip_title_rows,
)
from sewall.formats.markers import mark_missing_code
from sewall.formats.options import FormatOptions

# quantiNemo's extended format appends age, sex, the identifiers of the individual and its parents, and fitness.
_QUANTINEMO_COLUMNS = re.compile(r"\d [01] \d+_\d+( \S+){2,3}")


def is_fstat(rows: list[GridRow]) -> bool:
    """Return whether ``rows`` start with FSTAT's four counts and a locus name."""
    if len(rows := skip_title_rows(rows)) < 3 or len(counts := rows[0].tokens) != 4:
        return False
    return all(map(is_count, counts)) and counts[3] in ("1", "2", "3") and len(rows[1].tokens) < 3


def parse_fstat(path: Path, rows: list[GridRow], options: FormatOptions) -> Genotypes | Snps:
    """Parse FSTAT rows. The format has no individual names, so the third individual of sample 5 is named ``5_3``."""
    header, *body = skip_title_rows(rows)
    sample_count, locus_count, _, digit_count = map(int, header.tokens)
    loci = [" ".join(row.tokens) for row in body[:locus_count]]
    records = [GridRow(row.line_number, row.tokens) for row in body[locus_count:]]
    if not (records and loci) or len(body[locus_count - 1].tokens) > max(locus_count, 2):
        raise InputError(
            f"{format_location(path, header.line_number)} announces {format_count(locus_count, 'locus', 'loci')}, but "
            "their names and then the genotypes do not follow. Correct the count or, if the file is truncated, copy "
            "it again."
        )
    if _QUANTINEMO_COLUMNS.fullmatch(" ".join(records[0].cells[locus_count + 1 :])):
        require_column_count(path, records, len(records[0].cells), "the same columns for each individual")
        records = [GridRow(row.line_number, row.cells[: locus_count + 1]) for row in records]
    require_column_count(path, records, locus_count + 1, "the number of the sample, and a genotype for each locus")
    sites = [row.cells[0].lstrip("0") or "0" for row in records]
    if len(set(sites)) != sample_count:
        raise InputError(
            f"{format_location(path, header.line_number)} announces {format_count(sample_count, 'sample')}, but the "
            f"file has {len(set(sites)):,}. Correct the count or, if the file is truncated, copy it again."
        )
    # Genotypes are parsed as integers, so leading zeros are optional.
    codes = parse_alleles(path, records, range(1, locus_count + 1), options, max_allele=100**digit_count - 1).clip(0)
    alleles = np.stack(np.divmod(codes, 10**digit_count), axis=2)
    is_haploid = ~alleles[:, :, 0].any(axis=0)
    alleles[alleles == 0] = MISSING
    alleles[:, is_haploid, 0], alleles[:, is_haploid, 1] = alleles[:, is_haploid, 1], ABSENT
    individual_counts, names = Counter[str](), []
    for site in sites:
        individual_counts[site] += 1
        names.append(f"{site}_{individual_counts[site]}")
    return build_genotypes(
        path,
        file_format="FSTAT",
        records=records,
        individuals=names,
        sites=sites,
        loci=loci,
        alleles=mark_missing_code(alleles, options),
        missing_code="0",
        options=options,
    )
