"""Frequency of each migration edge among repeated runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from sewall.core import join_names

NamedEdge = tuple[frozenset[str], frozenset[str], float]  # source tips, recipient tips, weight


def tabulate_recurrence(edges_by_run: Iterable[tuple[int, Sequence[NamedEdge]]]) -> pl.DataFrame:
    """Count each edge among the runs with the same edge count, given each run's edge count and edges.

    The columns are ``edges``, ``source`` and ``recipient`` (tips joined by ``+``), ``runs``, ``share`` and
    ``mean_weight``. Rows are sorted by edge count, then by decreasing frequency.
    """
    run_counts: dict[int, int] = defaultdict(int)
    weights: dict[tuple[int, frozenset[str], frozenset[str]], list[float]] = defaultdict(list)
    for edge_count, edges in edges_by_run:
        run_counts[edge_count] += 1
        run_weights: dict[tuple[frozenset[str], frozenset[str]], float] = defaultdict(float)
        for source, recipient, weight in edges:  # parallel edges of one run count as one
            run_weights[source, recipient] += weight
        for (source, recipient), weight in run_weights.items():
            weights[edge_count, source, recipient].append(weight)
    rows = [
        (
            edge_count,
            *(join_names(sorted(tips)) for tips in clades),
            len(edge_weights),
            len(edge_weights) / run_counts[edge_count],
            sum(edge_weights) / len(edge_weights),
        )
        for (edge_count, *clades), edge_weights in weights.items()
    ]
    schema = {"edges": int, "source": str, "recipient": str, "runs": int, "share": float, "mean_weight": float}
    sort_keys = "edges", -pl.col("runs"), -pl.col("mean_weight"), "source", "recipient"
    return pl.DataFrame(rows, schema=schema, orient="row").sort(sort_keys)
