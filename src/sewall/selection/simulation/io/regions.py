"""Readers of genomic interval files: recombination maps and BED masks."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from sewall.core import Flags, Floats, InputError, Ints, format_count, format_list, validate_range
from sewall.selection.simulation.io.records import Record, read_records, split_header

MAX_MORGANS = 1000  # per chromosome

_WINDOW_PATTERN = re.compile(r"(.+):(.+?)\.\.(.+)")
_MIN_CM_PER_MB = 1e-4  # if all rates are lower, their unit is probably per base


class _MapWindow(NamedTuple):
    """An interval of a recombination map, with the ``record`` that defined it."""

    chrom: str
    start: int
    end: int
    morgans: list[float]  # map length in females and in males
    record: Record


def read_recombination_map(path: Path, sites: pl.DataFrame, *, has_sexes: bool) -> tuple[Floats, list[str]]:
    """Return the map positions of ``sites`` in Morgans, of shape (sex, SNP), and notes on the assumptions made.

    ``has_sexes`` selects the male and female columns of a three-column map, rather than the hermaphrodite column.
    """
    records, chromosomes = read_records(path), sites["chrom"].unique(maintain_order=True).to_list()
    if records[0].header.startswith("[") or _WINDOW_PATTERN.fullmatch(records[0].fields[0]):
        unit, records = split_header(records, ("cM/Mb", "rf", "lambda"))
        windows, notes = [_parse_mimicree_window(record, unit, has_sexes) for record in records], []
    else:
        windows = _parse_bedgraph_windows(path, records, chromosomes)
        notes = [f"{path.name}: the rates are taken as cM/Mb."]
    by_chromosome: dict[str, list[_MapWindow]] = {}
    for window in sorted(windows, key=lambda window: window.start):
        by_chromosome.setdefault(window.chrom, []).append(window)
    if missing := [chrom for chrom in chromosomes if chrom not in by_chromosome]:
        raise InputError(
            f"{path} misses the founders' chromosome{'s' * (len(missing) > 1)} {format_list(missing)}; it has "
            f"{format_list(by_chromosome)}. Match the names, or add windows, with a rate of 0 where nothing recombines."
        )
    map_positions, unmapped_count = [], 0
    for (chrom,), chromosome_sites in sites.group_by("chrom", maintain_order=True):
        positions, count = _interpolate_map_positions(path, by_chromosome[chrom], chromosome_sites["pos"].to_numpy())
        map_positions.append(positions)
        unmapped_count += count
    if unmapped_count:
        snps = format_count(unmapped_count, "SNP")
        notes.append(f"{path.name} has no window for {snps}. Nothing recombines outside its windows.")
    return np.hstack(map_positions), notes


def _parse_mimicree_window(record: Record, unit: str, has_sexes: bool) -> _MapWindow:
    """Parse a record such as ``2L:0..100000 2.1``, whose rates are in ``unit``."""
    record.validate_field_count("2L:0..100000 2.1", 2, 4)
    if not (match := _WINDOW_PATTERN.fullmatch(record.fields[0])):
        raise record.build_error(
            f"found '{record.fields[0][:40]}', but a window is like 2L:0..100000, from start to end."
        )
    start, end = _parse_bounds(Record(record.location, list(match.groups())))
    # Field indices of the female and the male rate. With three rates, their order is male, female, hermaphrodite.
    columns = (1, 1) if len(record.fields) == 2 else (2, 1) if has_sexes else (3, 3)
    morgans = [_parse_map_length(record, field_index, unit, end - start) for field_index in columns]
    return _MapWindow(match[1], start, end, morgans, record)


def _parse_bedgraph_windows(path: Path, records: list[Record], chromosomes: list[str]) -> list[_MapWindow]:
    """Parse records of chromosome, start, end and cM/Mb; or, for a single chromosome, of start and cM/Mb."""
    if len(chromosomes) == 1 and len(records) > 1 and all(len(record.fields) == 2 for record in records):
        starts = [record.parse_integer(0, "the window's start") for record in records]
        ends = [*starts[1:], 2 * starts[-1] - starts[-2]]  # the last window repeats the previous width
        records = [
            Record(record.location, [chromosomes[0], record.fields[0], str(end), record.fields[1]])
            for record, end in zip(records, ends, strict=True)
        ]
    windows = []
    for record in records:
        record.validate_field_count("2L 0 100000 2.1")
        start, end = _parse_bounds(record)
        windows.append(
            _MapWindow(record.fields[0], start, end, [_parse_map_length(record, 3, "cm/mb", end - start)] * 2, record)
        )
    if 0 < (max_rate := max(record.parse_float(3, "the recombination rate") for record in records)) < _MIN_CM_PER_MB:
        raise InputError(
            f"{path}: the highest rate is {max_rate:g}. Give cM/Mb, which is 1e8 times the rate for a base."
        )
    return windows


def _parse_bounds(record: Record) -> tuple[int, int]:
    """Return the window's start and end from fields 1 and 2."""
    start = record.parse_integer(1, "the window's start")
    return start, record.parse_integer(2, "the window's end", start + 1)


def _interpolate_map_positions(path: Path, windows: list[_MapWindow], positions: Ints) -> tuple[Floats, int]:
    """Return one chromosome's map positions of shape (sex, SNP), and the number of SNPs outside all ``windows``.

    ``windows`` must be sorted by start.
    """
    for previous, window in pairwise(windows):
        if window.start < previous.end:
            raise window.record.build_error(
                f"the window from {window.start:,} overlaps another. Give each base one rate."
            )
    edges = np.ravel([(window.start, window.end) for window in windows])
    edge_positions = np.cumsum([[0, 0], *(window.morgans for window in windows)], axis=0).repeat(2, axis=0)[1:-1]
    validate_range(f"{path}: the length of {windows[0].chrom} in Morgans", edge_positions.max(), 0, MAX_MORGANS)
    map_positions = np.array([np.interp(positions, edges, morgans) for morgans in edge_positions.T])
    return map_positions, int(np.count_nonzero(np.searchsorted(edges, positions) % 2 == 0))


def _parse_map_length(record: Record, field_index: int, unit: str, base_count: int) -> float:
    """Return the length in Morgans of a window of ``base_count`` bases, from a field in ``unit``."""
    if unit == "rf":
        fraction = record.parse_float(field_index, "the recombination fraction", 0, 0.499999)
        return -math.log1p(-2 * fraction) / 2  # Haldane's map function
    return record.parse_float(field_index, "the recombination rate", 0) * (base_count * 1e-8 if unit == "cm/mb" else 1)


def read_mask(path: Path, sites: pl.DataFrame) -> Flags:
    """Return a mask of the ``sites`` inside a BED file's regions, which cover positions start + 1 to end."""
    regions: dict[str, list[tuple[int, int]]] = {}
    for record in read_records(path):
        if record.fields[0] not in ("track", "browser"):
            record.validate_field_count("2L 0 1000000", *range(3, max(4, len(record.fields) + 1)))
            start = record.parse_integer(1, "the start")
            regions.setdefault(record.fields[0], []).append((start, record.parse_integer(2, "the end", start)))
    chromosomes = sites["chrom"].unique(maintain_order=True)
    if regions.keys().isdisjoint(chromosomes):
        raise InputError(
            f"{path} names none of the founders' chromosomes, {format_list(chromosomes)}. Match the names."
        )
    masks = []
    for (chrom,), chromosome_sites in sites.group_by("chrom", maintain_order=True):
        starts, ends = np.sort(regions.get(chrom, [(0, 0)]), axis=0).T
        positions = chromosome_sites["pos"].to_numpy()
        masks.append(np.searchsorted(starts, positions) > np.searchsorted(ends, positions))
    return np.concatenate(masks)
