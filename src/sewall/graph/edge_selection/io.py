"""Reading of the output directories of TreeMix and OrientAGraph."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, InputError, Workers, format_count, format_list, format_location, validate_limit
from sewall.formats import read_text, split_numbered_lines
from sewall.graph.edge_criteria.criteria import compute_variance_explained
from sewall.graph.edge_criteria.recurrence import NamedEdge
from sewall.graph.inputs.matrices import read_matrix

MAX_RUNS = 20_000
MAX_EDGES = 500
_MAX_BYTES = 2**24
# Early versions of OrientAGraph give the likelihood before the number of edges.
_LIKELIHOOD_LINE = re.compile(
    r"\b(?P<stage>\w+)\s+ln\(likelihood\)\s+(?:(?P<before>\S+)\s+)?with\s+(?P<edges>\d{1,9})\s+migration\s+\w+"
    r":?[^\S\n]*(?P<after>\S*)"
)
_TIP_NAME = re.compile(r"(?:^|[(,])([^(),:;]+)")
_LIKELIHOOD_TOLERANCE = 1e-4  # relative, for a log-likelihood recomputed from printed matrices

_UNFINISHED_NOTE = "Excluded as unfinished or damaged"
_NAN_LIKELIHOOD_NOTE = "Excluded, because the likelihood is not a number, as with one block or no complete SNP"
_UNFITTED_START_NOTE = (
    "The starting likelihood is excluded, because it is that of a tree without branch lengths, as TreeMix gives for "
    "-tf without -global"
)


class LikelihoodPoint(NamedTuple):
    """The edge count and log-likelihood at the start or the end of a run."""

    edge_count: int
    log_likelihood: float


@dataclass(kw_only=True)
class TreemixRun:
    """The contents of one run's files."""

    name: str  # path stem, relative to the input directory
    start: LikelihoodPoint | None = None
    end: LikelihoodPoint | None = None  # None if the run is unusable
    variance_explained: float | None = None
    migrations: list[NamedEdge] | None = None
    populations: frozenset[str] = frozenset()  # empty if no file names them
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def register_file(self, path: Path) -> bool:
        """Return whether ``path`` is a file and, if so, append it to ``files``."""
        self.files += [path] * path.is_file()
        return path.is_file()


def read_runs(directory: Path, workers: Workers | None = None) -> tuple[list[TreemixRun], list[str]]:
    """Return the completed runs in ``directory``, and notes on excluded or irregular runs.

    The runs are read in parallel on ``workers``, if given.
    """
    paths, notes = _find_likelihood_files(directory)
    runs = list((workers or Workers()).map(lambda path: _read_run(path, directory), paths))
    names_by_warning = defaultdict(list)
    for run in runs:
        for warning in run.warnings:
            names_by_warning[warning].append(run.name)
    notes += [f"{warning}: {format_list(names)}." for warning, names in names_by_warning.items()]
    if not (finished := [run for run in runs if run.end]):
        raise InputError(f"{directory}: no run can be used. {' '.join(notes)} Run them again.")
    _require_same_populations(directory, finished)
    if incomplete := _list_incomplete_runs(finished):
        notes.append(
            f"Counted at the number of edges reached, which is fewer than the name says: {format_list(incomplete)}."
        )
    return finished, notes


def _find_likelihood_files(directory: Path) -> tuple[list[Path], list[str]]:
    """Return the ``.llik`` files to read, and notes on skipped subdirectories.

    These are the files in ``directory`` if it has any, else those in its ``replicates``, else those in all
    subdirectories.
    """
    if not directory.is_dir():
        reason = "is a file" if directory.exists() else "does not exist"
        raise InputError(f"{directory} {reason}. Give the directory with the .llik files of TreeMix or OrientAGraph.")
    all_paths = sorted(
        path
        for path in directory.rglob("*.llik")
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )
    if not all_paths:
        raise InputError(f"{directory} holds no .llik file. Give the output directory of TreeMix or OrientAGraph.")
    top_level, replicates = (
        [path for path in all_paths if path.parent == parent] for parent in (directory, directory / "replicates")
    )
    paths = top_level or replicates or all_paths
    validate_limit(directory, len(paths), MAX_RUNS, "runs")
    skipped_directories = {path.parent.relative_to(directory).as_posix() for path in set(all_paths) - set(paths)}
    if not top_level:
        skipped_directories.discard("treemix")
    if not skipped_directories:
        return paths, []
    return paths, [f"The runs in {format_list(sorted(skipped_directories))} are not read."]


def _read_run(llik_path: Path, directory: Path) -> TreemixRun:
    """Read one run. An unusable run has no ``end``, and the reason in its ``warnings``."""
    run = TreemixRun(name=llik_path.relative_to(directory).as_posix().removesuffix(".llik"), files=[llik_path])
    try:
        matches = list(_LIKELIHOOD_LINE.finditer(read_text(llik_path, max_bytes=_MAX_BYTES)))
    except InputError:  # a killed job can leave a file of null bytes
        matches = []
    if len(matches) < 2 or matches[-1]["stage"] != "Exiting":
        run.warnings.append(_UNFINISHED_NOTE)
        return run
    start, end = (
        LikelihoodPoint(int(match["edges"]), _parse_float(match["before"] or match["after"]))
        for match in (matches[0], matches[-1])
    )
    validate_limit(llik_path, max(start.edge_count, end.edge_count), MAX_EDGES, "migration edges")
    if not math.isfinite(start.log_likelihood + end.log_likelihood):
        run.warnings.append(_NAN_LIKELIHOOD_NOTE)
        return run
    run.start, run.end = start, end
    for read_file in (_read_matrices, _read_migrations):
        try:
            read_file(run, llik_path)
        except InputError as error:
            run.warnings.append(f"An unreadable file is ignored ({error})")
    return run


def _parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:  # such as -nan(ind)
        return math.nan


def _read_matrices(run: TreemixRun, llik_path: Path) -> None:
    """Set the populations and the variance explained of ``run``, and discard a ``start`` that has no branch lengths."""
    cov_path, modelcov_path, covse_path = (
        llik_path.with_suffix(f".{suffix}.gz") for suffix in ("cov", "modelcov", "covse")
    )
    if not run.register_file(cov_path):
        return
    names, observed = read_matrix(cov_path)
    run.populations = frozenset(names)

    def read_aligned_matrix(path: Path) -> Floats:
        matrix_names, values = read_matrix(path)
        if set(matrix_names) != run.populations:
            raise InputError(
                f"{path} and {cov_path.name} differ in {format_list(sorted(set(matrix_names) ^ run.populations))}."
            )
        order = [matrix_names.index(name) for name in names]
        return values[np.ix_(order, order)]

    if run.register_file(modelcov_path) and len(names) > 2:
        explained = compute_variance_explained(observed, read_aligned_matrix(modelcov_path))
        run.variance_explained = explained if math.isfinite(explained) else None
    pairs = np.triu_indices(len(names))
    if run.start and run.register_file(covse_path) and ((errors := read_aligned_matrix(covse_path)[pairs]) > 0).all():
        null_log_likelihood = -np.sum(np.log(errors * math.sqrt(2 * math.pi)) + (observed[pairs] / errors) ** 2 / 2)
        if math.isclose(run.start.log_likelihood, null_log_likelihood, rel_tol=_LIKELIHOOD_TOLERANCE):
            run.start = None
            run.warnings.append(_UNFITTED_START_NOTE)


def _read_migrations(run: TreemixRun, llik_path: Path) -> None:
    """Set ``run.migrations`` from its ``.treeout.gz`` file, if that exists."""
    if not run.register_file(path := llik_path.with_suffix(".treeout.gz")):
        return
    migrations = []
    for line_number, line in split_numbered_lines(read_text(path, max_bytes=_MAX_BYTES)):
        tokens = line.split()
        if line.startswith("("):
            run.populations = run.populations or _parse_tip_names(line)
        elif len(tokens) >= 3 and math.isfinite(weight := _parse_float(tokens[0])):
            migrations.append((_parse_tip_names(tokens[-2]), _parse_tip_names(tokens[-1]), weight))
        else:
            raise InputError(f"{format_location(path, line_number)} is neither a tree nor a weight with two subtrees.")
    if run.end and len(migrations) != run.end.edge_count:
        raise InputError(
            f"{path} lists {format_count(len(migrations), 'edge')}, but {llik_path.name} says {run.end.edge_count}."
        )
    run.migrations = migrations


def _parse_tip_names(newick: str) -> frozenset[str]:
    return frozenset(_TIP_NAME.findall(newick))


def _require_same_populations(directory: Path, runs: Sequence[TreemixRun]) -> None:
    population_sets = Counter(run.populations for run in runs if run.populations)
    if len(population_sets) > 1:
        (most_common, _), (second_most_common, _) = population_sets.most_common(2)
        outlier_names, typical_names = (
            [run.name for run in runs if run.populations == populations]
            for populations in (second_most_common, most_common)
        )
        raise InputError(
            f"{directory}: the runs are of different populations, so their likelihoods cannot be compared. "
            f"{format_list(outlier_names, max_count=3)} and {typical_names[0]} differ in "
            f"{format_list(sorted(most_common ^ second_most_common))}. Give each data set a separate directory."
        )


def _list_incomplete_runs(runs: Sequence[TreemixRun]) -> list[str]:
    """Describe the runs that have fewer edges than their names specify."""
    reached_counts = {run.name: run.end.edge_count for run in runs if run.end}
    return [
        f"{name} ({reached_counts[name]})"
        for name, requested_count in _infer_requested_edges(reached_counts).items()
        if requested_count > reached_counts[name]
    ]


def _infer_requested_edges(reached_counts: dict[str, int]) -> dict[str, int]:
    """Infer the requested edge count from each run's name.

    It is the number in the names that varies between runs and is closest above ``reached_counts`` or, if there is none,
    the number after an ``m``.
    """
    numbers_by_position: dict[int, dict[str, int]] = defaultdict(dict)
    for name in reached_counts:
        for position, digits in enumerate(reversed(re.findall(r"\d+", name))):
            numbers_by_position[position][name] = int(digits)
    consistent = [
        parsed
        for parsed in numbers_by_position.values()
        if len(parsed) == len(reached_counts)
        and len(set(parsed.values())) > 1
        and min(parsed[name] - reached_counts[name] for name in parsed) in (0, 1)  # -tf loses one edge
    ]
    prefixed = {
        name: int(parsed) for name in reached_counts for parsed in re.findall(r"(?<![A-Za-z])m(\d+)[^/\d]*$", name)
    }
    return min(consistent, key=lambda parsed: sum(parsed.values()), default=prefixed)
