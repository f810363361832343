"""The ``sewall graph edges`` command."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from sewall.core import (
    InputError,
    PathLike,
    command,
    compute_checksum,
    compute_fingerprint,
    format_list,
    open_run,
    parse_integers,
    parse_names,
)
from sewall.graph.edge_criteria.criteria import EdgeCriteria
from sewall.graph.edge_criteria.recurrence import tabulate_recurrence
from sewall.graph.edge_selection.io import TreemixRun, read_runs
from sewall.graph.edge_selection.results import EdgesResult


@command()
def edges(
    folder: PathLike,
    *,
    skip: int | str | Iterable[int] | None = None,
    threshold: float = 0.05,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> EdgesResult:
    """Choose the number of migration edges from existing runs of TreeMix or OrientAGraph, as OptM does.

    Parameters
    ----------
    folder
        The directory with a ``.llik`` file for each run. The ``.cov.gz`` and ``.modelcov.gz`` files add the variance
        explained, and the ``.treeout.gz`` files the frequency of each edge.
    skip
        Numbers of edges to exclude, such as ``9,10``. In Python, also an integer or a list.
    threshold
        The relative gain in log-likelihood below which the exponential models add no further edge.
    seed
        The seed of the bootstrap interval of the piecewise-linear change point. Nothing else is random.
    """
    if not 0 < threshold < 1:
        raise InputError(f"The threshold is {threshold:g}. Give a fraction between 0 and 1, such as 0.05 for 5 %.")
    skip_text = ",".join(parse_names(skip))
    skipped = parse_integers("skip", skip_text, minimum=0, example="0,9,10") if skip_text else []
    with open_run("graph edges", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        treemix_runs, notes = read_runs(Path(folder), run.workers)
        points = _tabulate_points(treemix_runs, skipped)
        paths = [path for treemix_run in treemix_runs for path in treemix_run.files]
        provenance = run.start(
            settings={"skip": skipped, "threshold": threshold},
            inputs=dict(zip(map(str, paths), run.workers.map(compute_checksum, paths), strict=True)),
            content={"runs": compute_fingerprint(points.rows())},
        )
        result = EdgesResult(
            provenance=provenance,
            points=points,
            criteria=EdgeCriteria.from_points(points, seed=run.seed, threshold=threshold),
            recurrence=_tabulate_edge_recurrence(treemix_runs, skipped),
            notes=notes,
        )
        return run.publish(result)


def _tabulate_edge_recurrence(runs: Sequence[TreemixRun], skipped: Sequence[int]) -> pl.DataFrame:
    """Count each edge among the ``runs`` whose edges are known, without the ``skipped`` edge counts."""
    return tabulate_recurrence(
        (run.end.edge_count, run.migrations)
        for run in runs
        if run.end and run.migrations is not None and run.end.edge_count not in skipped
    )


def _tabulate_points(runs: Sequence[TreemixRun], skipped: Sequence[int]) -> pl.DataFrame:
    """Return the start and exit points of ``runs``, without the ``skipped`` edge counts."""
    rows = [
        (run.name, stage, *point, explained)
        for run in runs
        for stage, point, explained in (("start", run.start, None), ("exit", run.end, run.variance_explained))
        if point
    ]
    schema = {"run": str, "stage": str, "edges": int, "log_likelihood": float, "variance_explained": float}
    points = pl.DataFrame(rows, schema=schema, orient="row")
    present = set(points["edges"])
    if missing := [edge_count for edge_count in skipped if edge_count not in present]:
        raise InputError(
            f"Cannot skip m = {format_list(missing)}: the runs have {format_list(sorted(present), max_count=12)} edges."
        )
    if present == set(skipped):
        raise InputError(f"Skipping m = {format_list(skipped)} leaves no run. Skip fewer.")
    return points.filter(~pl.col("edges").is_in(skipped))
