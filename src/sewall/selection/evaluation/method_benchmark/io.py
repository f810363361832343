"""Reader of the scores that another program computed for exported experiments."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from sewall.core import Floats, InputError, Ints, format_count
from sewall.formats import Table, parse_integers, read_table, require_file
from sewall.selection.evaluation.scan_adapter import find_site_indices, invert_selection_coefficient, scatter_values
from sewall.selection.simulation.config import RegimeName

_EXPERIMENT_PATTERN = re.compile(rf"({'|'.join(get_args(RegimeName))})-[1-9]\d*")
_CHROMOSOME_COLUMNS, _POSITION_COLUMNS = ("chrom", "chr", "chromosome"), ("pos", "position")


@dataclass(frozen=True)
class ScoreFiles:
    """External scores: a directory with a table per experiment, or one table with an experiment column."""

    name: str
    files: Mapping[str, Path]  # by experiment name

    @staticmethod
    def from_path(source: str | os.PathLike[str], experiments: Sequence[str]) -> ScoreFiles:
        """Locate the table of each of ``experiments`` in ``source``, a directory or a single file."""
        path = Path(source)
        if not path.is_dir():
            return ScoreFiles(_get_stem(require_file(path)), dict.fromkeys(experiments, path))
        by_stem: dict[str, list[Path]] = {}
        for file in sorted(path.iterdir()):
            by_stem.setdefault(_get_stem(file).casefold(), []).append(file)
        for experiment in experiments:
            if len(matches := by_stem.get(experiment, [])) != 1:
                raise InputError(
                    f"{path} has {format_count(len(matches), 'file')} for the experiment {experiment}. "
                    f"Give it one, such as {experiment}.tsv."
                )
        return ScoreFiles(path.resolve().name, {experiment: by_stem[experiment][0] for experiment in experiments})

    @property
    def paths(self) -> list[Path]:
        """The distinct files."""
        return list(dict.fromkeys(self.files.values()))

    def read_scores(self, sites: pl.DataFrame) -> Iterator[tuple[str, Floats, Floats | None]]:
        """Yield each experiment's name, scores and estimates of s, aligned with ``sites``. Omitted SNPs are NaN."""
        for path in self.paths:
            table = read_table(path, expected_columns=["score", *_POSITION_COLUMNS])
            experiments = [experiment for experiment, file in self.files.items() if file == path]
            if len(experiments) > 1 or table.match_columns(["experiment"]):
                tables = _split_by_experiment(table)
            else:
                tables = {experiments[0]: table}
            for experiment in experiments:
                if experiment not in tables:
                    raise InputError(f"{path} has no row for the experiment {experiment}. Score every experiment.")
                yield experiment, *_align_scores(tables[experiment], sites)


def _align_scores(table: Table, sites: pl.DataFrame) -> tuple[Floats, Floats | None]:
    """Return one experiment's scores and, if the table has them, its estimates of s, in the order of ``sites``."""
    snp_indices = _match_sites(table, sites)
    s = None
    if table.match_columns(["s"]):
        s = scatter_values(len(sites), snp_indices, _parse_selection_coefficients(table, sites[snp_indices]))
    return scatter_values(len(sites), snp_indices, _parse_scores(table, table.find_column("score"))), s


def _get_stem(path: Path) -> str:
    """Return the file name without its extension and any ``.gz`` suffix."""
    return Path(path.name.removesuffix(".gz")).stem


def _split_by_experiment(table: Table) -> dict[str, Table]:
    """Split ``table`` by its experiment column.

    Experiments outside this run are allowed, but a malformed name is an error, since its rows would be dropped
    silently.
    """
    labels = table.get_text(table.find_column("experiment")).str.to_lowercase().alias("label")
    groups, tables = labels.to_frame().with_row_index().group_by("label", maintain_order=True).agg("index"), {}
    for label, indices in zip(groups["label"], groups["index"], strict=True):
        if not _EXPERIMENT_PATTERN.fullmatch(label):
            raise InputError(
                f"{table.format_location(indices[0])}: the experiment is {label!r}. Name it as its file, like sweep-1."
            )
        tables[label] = replace(table, cells=table.cells[indices], line_numbers=table.line_numbers[indices.to_numpy()])
    return tables


def _match_sites(table: Table, sites: pl.DataFrame) -> Ints:
    """Return the index in ``sites`` of each row of ``table``. Unknown and repeated SNPs are errors."""
    positions = parse_integers(table, [table.find_column(*_POSITION_COLUMNS)], 0, 10**15)[:, 0]
    coordinates = pl.DataFrame({"chrom": table.get_text(table.find_column(*_CHROMOSOME_COLUMNS)), "pos": positions})
    snp_indices = find_site_indices(sites, coordinates)
    checks = {
        "is not among the SNPs of these experiments": snp_indices.is_null(),
        "has a score already": ~snp_indices.is_first_distinct(),
    }
    for problem, is_invalid in checks.items():
        if is_invalid.any():
            row = is_invalid.arg_true()[0]
            raise InputError(
                f"{table.format_location(row)}: {coordinates['chrom'][row]}:{positions[row]} {problem}. "
                "Give each SNP once, and use the options and the seed with which the experiments were exported."
            )
    return snp_indices.to_numpy()


def _parse_selection_coefficients(table: Table, sites: pl.DataFrame) -> Floats:
    """Return s for the counted allele of ``sites``.

    A sync file does not identify the counted allele, so the table must name the allele to which each s refers.
    """
    s = _parse_scores(table, table.find_column("s"))
    bases = table.get_text(table.find_column("allele")).str.to_uppercase()
    if (is_invalid := (bases != sites["allele"]) & (bases != sites["other"])).any():
        row = is_invalid.arg_true()[0]
        raise InputError(
            f"{table.format_location(row)}: the allele is '{bases[row]}'. "
            f"Give {sites['allele'][row]} or {sites['other'][row]}."
        )
    return np.where((bases == sites["allele"]).to_numpy(), s, invert_selection_coefficient(s))


def _parse_scores(table: Table, column: str) -> Floats:
    """Parse a numeric column. Missing values become NaN; infinities, such as the log of a zero p-value, are kept."""
    values = table.cells[column].cast(pl.Float64, strict=False).to_numpy().copy()
    needs_validation = table.has_value(column) & pl.Series(~np.isinf(values))
    values[needs_validation.to_numpy()] = table.filter(needs_validation).parse_numbers([column])[0]
    return values
