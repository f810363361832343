"""Conversion of a table's allele frequencies and coverages to read counts."""

import re

import numpy as np
import polars as pl

from sewall.core import InputError, Ints, format_list
from sewall.formats.counts.alleles import MAX_READ_COUNT
from sewall.formats.tables.integers import parse_integers
from sewall.formats.tables.table import Table

_SHARED_COVERAGE_COLUMNS = ("coverage", "depth", "cov")
_FREQUENCY_WORDS, _COVERAGE_WORDS = "frequency|freq|af", "coverage|depth|cov"
_COUNT_COLUMN = re.compile(r"(?i).+[\s_.](count|alt)s?")


def find_frequency_columns(table: Table) -> dict[str, tuple[str, str]]:
    """Return each sample's frequency and coverage columns. The result is empty if ``table`` has counts."""
    if any(map(_COUNT_COLUMN.fullmatch, table.cells.columns)):
        return {}
    frequency_columns = _find_sample_columns(table, _FREQUENCY_WORDS)
    coverage_columns = {
        name.casefold(): column for name, column in _find_sample_columns(table, _COVERAGE_WORDS).items()
    }
    if frequency_columns and not coverage_columns and table.match_columns(_SHARED_COVERAGE_COLUMNS):
        coverage_columns = dict.fromkeys(
            map(str.casefold, frequency_columns), table.find_column(*_SHARED_COVERAGE_COLUMNS)
        )
    if names := [name for name in frequency_columns if name.casefold() not in coverage_columns]:
        raise InputError(
            f"{table.source}: found frequencies but no coverage for {format_list(names)}, so their sampling variance "
            f"is unknown. Give each sample a column such as {names[0]}_coverage, or all of them one named 'coverage'."
        )
    return {name: (column, coverage_columns[name.casefold()]) for name, column in frequency_columns.items()}


def parse_frequency_counts(table: Table, columns: dict[str, tuple[str, str]]) -> tuple[Ints, Ints]:
    """Return the nearest allele counts and the coverages, of shape (SNP, sample). An empty cell means no reads."""
    allele_counts, coverage = np.zeros((2, len(table), len(columns)), dtype=np.int64)
    for sample_index, (frequency_column, coverage_column) in enumerate(columns.values()):
        has_reads: pl.Series = table.has_value(frequency_column) & table.has_value(coverage_column)
        rows = table.filter(has_reads)
        frequencies = rows.parse_numbers([frequency_column])[0]
        if len(invalid_rows := np.flatnonzero((frequencies < 0) | (frequencies > 1))):
            raise InputError(
                f"{rows.format_location(invalid_rows[0])}: '{frequency_column}' is {frequencies[invalid_rows[0]]:g}. "
                "Give a frequency from 0 to 1, not a percentage, and NA if it is missing."
            )
        depths = parse_integers(rows, [coverage_column], 0, MAX_READ_COUNT)[:, 0]
        coverage[has_reads.to_numpy(), sample_index] = depths
        allele_counts[has_reads.to_numpy(), sample_index] = np.rint(frequencies * depths)
    return allele_counts, coverage


def _find_sample_columns(table: Table, words: str) -> dict[str, str]:
    """Return the columns named by a sample and one of the alternatives ``words``, in either order, by sample."""
    pattern = re.compile(rf"(?i)(.+?)[\s_.]+(?:{words})s?|(?:{words})s?[\s_.]+(.+)")
    return {match[1] or match[2]: column for column in table.cells.columns if (match := pattern.fullmatch(column))}
