"""Entry point for reading pooled read counts from sync files, VCF, BCF and tables."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sewall.core import Flags, InputError, Ints, PathLike, Workers, format_count, format_list, is_path
from sewall.data import TimeSeries
from sewall.formats import vcf
from sewall.formats.counts.alleles import INVARIANT_REASON, MAX_READ_COUNT, SYNC_BASES, SnpBuffer, store_variable_sites
from sewall.formats.counts.frequencies import find_frequency_columns, parse_frequency_counts
from sewall.formats.counts.sync_parser import MAX_POSITION
from sewall.formats.counts.sync_reader import read_sync_header, stream_sync
from sewall.formats.tables.integers import parse_integers
from sewall.formats.tables.reader import WORKBOOK_SUFFIXES, read_table
from sewall.formats.tables.table import ROW_NAMES, Table
from sewall.formats.text import require_file
from sewall.formats.vcf_records import VariantLoci, open_records

CountsLike = PathLike | pl.DataFrame | TimeSeries

_CHUNK_RECORD_COUNT = 4096
_CHROMOSOME_COLUMNS = ("chrom", "chr", "chromosome", "contig", "scaffold", "#chrom", "#chr")
_POSITION_COLUMNS = ("pos", "position", "bp")
_NAME_COLUMNS = ("snp", "snp_id", "id", "name", "marker", "locus", "site", "variant")
_COORDINATE_PATTERN = r"^(?<chrom>.+?)[:_](?<pos>\d{1,12})([:_][A-Z:_/>]+)?$"  # 2L:1021, 2L_1021 or 2L:1021:G:C
_SAMPLE_COLUMN = re.compile(r"(?i)(.+?)[\s_.]+(count|alt|depth|coverage|cov|ref)s?")


def read_counts(source: CountsLike) -> TimeSeries:
    """Read the variable sites of a sync file, a VCF or BCF file of pools, or a table of counts or frequencies.

    Of the two most frequent bases over all samples, the minor one is counted. A table names the counted allele itself.

    Parameters
    ----------
    source
        Path of the file, or the table as a data frame.
    """
    return TimeSeries.concatenate(list(stream_counts(source, Workers())))


def stream_counts(source: CountsLike, workers: Workers) -> Iterator[TimeSeries]:
    """Return the sites of ``read_counts`` as an iterator of one or more consecutive chunks."""
    if isinstance(source, TimeSeries):
        return iter([source])
    if not is_path(source):
        return iter([_parse_count_table(read_table(source, expected_columns=_POSITION_COLUMNS, name="The counts"))])
    path = require_file(Path(source))
    if vcf.VCF_SUFFIX.search(path.name):
        return _stream_vcf(path)
    if path.suffix.lower() not in {*WORKBOOK_SUFFIXES, ".parquet"}:
        if header := read_sync_header(path):
            return stream_sync(path, header, workers)
        if "sync" in path.name.lower():
            raise InputError(f"{path} holds no line of counts such as '2L 59 T 0:64:12:0:0:0'. Check the file.")
    expected_columns = [*_CHROMOSOME_COLUMNS, *_POSITION_COLUMNS, *_NAME_COLUMNS]
    return iter([_parse_count_table(read_table(path, expected_columns=expected_columns))])


def _stream_vcf(path: Path) -> Iterator[TimeSeries]:
    loci: VariantLoci = []
    with open_records(path, loci) as (file, samples):
        records = iter(file)
        while True:
            reads = np.zeros((_CHUNK_RECORD_COUNT, len(samples), len(SYNC_BASES)), dtype=np.int32)
            skipped_counts = Counter[str]()
            del loci[:-1]
            first_index = len(loci)
            for record in islice(records, _CHUNK_RECORD_COUNT):
                if reason := _fill_base_counts(path, record, reads[len(loci) - first_index]):
                    skipped_counts[reason] += 1
                else:
                    loci.append((None, record.CHROM, record.start + 1))
            yield _select_variable_sites(
                reads[: len(loci) - first_index], loci[first_index:], tuple(samples), skipped_counts
            )
            if len(loci) - first_index + skipped_counts.total() < _CHUNK_RECORD_COUNT:
                return


def _fill_base_counts(path: Path, record: Any, reads: Ints) -> str | None:
    """Write a VCF record's reads to ``reads``, of shape (sample, base), or return the reason for skipping it."""
    alleles = [allele.upper() for allele in (record.REF, *record.ALT)]
    if vcf.has_failed_filter(record):
        return vcf.FAILED_FILTER_REASON
    if len(alleles) == 1:
        return INVARIANT_REASON
    if any(len(allele) > 1 and not allele.startswith("<") for allele in alleles):
        return "were not single bases"
    depths = vcf.get_allele_depths(path, record)
    if "RD" in record.FORMAT and depths.shape[1] < len(alleles):
        return "had several alternative bases but one count for them"
    for allele, column in zip(alleles, depths.T, strict=False):
        if allele in SYNC_BASES:
            reads[:, SYNC_BASES.index(allele)] = column.clip(0, MAX_READ_COUNT)
    return None


def _select_variable_sites(
    reads: Ints, loci: VariantLoci, samples: tuple[str, ...], skipped_counts: Counter[str]
) -> TimeSeries:
    """Convert ``reads``, of shape (site, sample, base), to a chunk of the variable sites."""
    buffer, site_indices = SnpBuffer.allocate(len(reads), len(samples)), np.empty(len(reads), dtype=np.int64)
    snp_count = store_variable_sites(reads.reshape(len(reads), len(samples) * len(SYNC_BASES)), buffer, site_indices)
    site_indices = site_indices[:snp_count]
    positions = np.array([loci[site_index][2] for site_index in site_indices], dtype=np.int64)
    series = buffer.to_time_series([locus[1] for locus in loci], site_indices, positions, samples, len(reads))
    return replace(series, skipped_counts=skipped_counts + Counter(series.skipped_counts))


def _parse_count_columns(table: Table) -> tuple[tuple[str, ...], Ints, Ints]:
    """Return the sample names, and their allele counts and coverages, of shape (SNP, sample)."""
    samples, count_columns, total_columns, is_depth = _find_sample_columns(table)
    cells = (
        pl.when(table.has_value(name)).then(pl.col(name)).otherwise(pl.lit(0).cast(table.cells.schema[name]))
        for name in (*count_columns, *total_columns)
    )
    filled_table = replace(table, cells=table.cells.with_columns(cells))  # an empty cell means no reads
    allele_counts, coverage = (
        parse_integers(filled_table, columns, 0, MAX_READ_COUNT) for columns in (count_columns, total_columns)
    )
    coverage += allele_counts * ~is_depth
    if len(invalid_cells := np.argwhere(allele_counts > coverage)):
        row, sample = invalid_cells[0]
        raise InputError(
            f"{table.format_location(row)}: '{count_columns[sample]}' is {allele_counts[row, sample]:,}, but "
            f"'{total_columns[sample]}' is only {coverage[row, sample]:,}. The depth counts the reads of both alleles."
        )
    return samples, allele_counts, coverage


def _parse_count_table(table: Table) -> TimeSeries:
    """Convert a table with a count or frequency column, and a depth or reference column, per sample."""
    if frequency_columns := find_frequency_columns(table):
        samples, (allele_counts, coverage) = tuple(frequency_columns), parse_frequency_counts(table, frequency_columns)
        allele_columns, other_columns = ["allele"], ["other"]  # a frequency may be of either 'ref' or 'alt'
    else:
        samples, allele_counts, coverage = _parse_count_columns(table)
        allele_columns, other_columns = ["allele", "alt"], ["other", "ref"]
    sites = {
        **_parse_coordinates(table),
        "allele": _get_allele_names(table, "counted", *allele_columns),
        "other": _get_allele_names(table, "other", *other_columns),
    }
    is_variable = np.asarray(allele_counts.any(axis=1) & (allele_counts < coverage).any(axis=1))
    return TimeSeries(
        sites=pl.DataFrame(sites).cast({pl.String: pl.Categorical}).filter(is_variable),
        carried=allele_counts[is_variable].astype(np.int32),
        coverage=coverage[is_variable].astype(np.int32),
        samples=samples,
        skipped_counts={INVARIANT_REASON: int((~is_variable).sum())},
    )


def _find_sample_columns(table: Table) -> tuple[tuple[str, ...], list[str], list[str], Flags]:
    """Return the sample names, their count columns, their total columns, and whether each total is a depth.

    A total that is not a depth counts the reference allele.
    """
    columns_by_sample: dict[str, dict[str, str]] = {}
    for column in table.cells.columns:
        if match := _SAMPLE_COLUMN.fullmatch(column):
            suffix = match[2].lower()
            role = "count" if suffix in ("count", "alt") else "ref" if suffix == "ref" else "depth"
            spelling = next((name for name in columns_by_sample if name.casefold() == match[1].casefold()), match[1])
            columns_by_sample.setdefault(spelling, {})[role] = column
    incomplete_samples = [name for name, roles in columns_by_sample.items() if "count" not in roles or len(roles) < 2]
    if incomplete_samples or not columns_by_sample:
        subject = (
            f"{format_list(incomplete_samples)} ({format_count(len(incomplete_samples), 'sample')})"
            if columns_by_sample
            else "any sample"
        )
        raise InputError(
            f"{table.source}: found no pair of columns for {subject}. Give each sample two, such as R1F0_count and "
            "R1F0_depth, or R1F0_freq and R1F0_depth, or use a sync file."
        )
    total_columns = [roles.get("depth") or roles["ref"] for roles in columns_by_sample.values()]
    is_depth = np.array(["depth" in roles for roles in columns_by_sample.values()])
    return tuple(columns_by_sample), [roles["count"] for roles in columns_by_sample.values()], total_columns, is_depth


def _parse_coordinates(table: Table) -> dict[str, pl.Series]:
    """Return ``chrom`` and ``pos``, from their columns or else from the SNP names.

    If the names contain no coordinates, each SNP is placed on its own scaffold.
    """
    has_coordinates = table.match_columns([*_CHROMOSOME_COLUMNS, *_POSITION_COLUMNS])
    if has_coordinates or not table.match_columns([*_NAME_COLUMNS, ROW_NAMES]):
        positions = parse_integers(table, [table.find_column(*_POSITION_COLUMNS)], 0, MAX_POSITION)[:, 0]
        return {"chrom": _get_row_labels(table, table.find_column(*_CHROMOSOME_COLUMNS)), "pos": pl.Series(positions)}
    names = _get_row_labels(table, table.find_column(*_NAME_COLUMNS, ROW_NAMES))
    coordinates = names.str.extract_groups(_COORDINATE_PATTERN).struct.unnest()
    # A name such as SNP_12 matches the pattern, but has no coordinates.
    if coordinates["pos"].has_nulls() or coordinates["chrom"].str.to_lowercase().is_in(_NAME_COLUMNS).all():
        return {"chrom": names, "pos": pl.ones(len(table), pl.Int64, eager=True)}
    return {"chrom": coordinates["chrom"], "pos": coordinates["pos"].cast(pl.Int64)}


def _get_row_labels(table: Table, column: str) -> pl.Series:
    """Return a text column, rejecting a spreadsheet's summary row at its end."""
    names = table.get_text(column)
    if names[-1].lower() in ("total", "sum", "mean", "average"):
        raise InputError(
            f"{table.format_location(len(table) - 1)}: found a row named '{names[-1]}', which is not a SNP. Remove it."
        )
    return names


def _get_allele_names(table: Table, default: str, *columns: str) -> pl.Series:
    """Return the first of ``columns`` that the table has, with ``default`` for missing values."""
    if not table.match_columns(columns):
        return pl.repeat(default, len(table), eager=True)
    return table.get_optional_text(table.find_column(*columns)).fill_null(default)
