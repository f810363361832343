"""The ``sewall graph fit`` command."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, get_args

from sewall.core import (
    InputError,
    PathLike,
    command,
    compute_fingerprint,
    open_run,
    validate_choice,
    validate_integer_range,
)
from sewall.data import Genotypes, Snps
from sewall.formats import TableLike, compute_input_checksums
from sewall.graph.fitting.analysis import GraphAnalysis
from sewall.graph.fitting.config import MAX_REPLICATES, GraphFitConfig, resolve_max_edges
from sewall.graph.fitting.io import find_start_files, read_constraints
from sewall.graph.fitting.results import GraphResult
from sewall.graph.inputs.options import GraphInputOptions, build_input_settings, parse_graph_options
from sewall.graph.inputs.reader import read_blocks
from sewall.graph.model.observed import ObservedCovariance, Resampling


@command()
def fit(
    counts: PathLike | Genotypes | Snps,
    *,
    root: str | Sequence[str] | None = None,
    max_edges: int | None = None,
    edges: int | None = None,
    replicates: int = 20,
    resample: Resampling = "bootstrap",
    known_edges: str | Sequence[str] | None = None,
    start: PathLike | None = None,
    f2_errors: PathLike | None = None,
    samples: TableLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[GraphInputOptions],
) -> GraphResult:
    """Fit a population graph for each number of migration edges, and choose that number.

    Parameters
    ----------
    counts
        TreeMix's allele counts, genotypes in any format or, with ``f2_errors``, an f2 matrix.
    root
        The outgroup: one population or several, such as ``San,Mbuti``. By default, the tree is rooted at its midpoint.
    max_edges
        The maximum number of migration edges. By default 10, or as many as the populations can identify.
    edges
        Report the graph with this number of edges, instead of choosing the number.
    replicates
        The number of searches on resampled data, for the support of splits and edges and for delta m.
    resample
        How replicates are made: ``bootstrap`` draws blocks, and ``block-size`` merges 1, 2, 3... adjacent blocks.
    known_edges
        Edges that every graph must have, such as ``'Wolf>Dog,A>B'``.
    start
        A Newick file, or the stem of a TreeMix run, from which to start the search.
    f2_errors
        If the data are an f2 matrix, the matrix of its standard errors.
    """
    validate_integer_range("The number of replicates", replicates, 0, MAX_REPLICATES)
    validate_choice("resampling method", resample, get_args(Resampling))
    blocks = None if f2_errors else read_blocks(counts, samples=samples, **options)
    observed = (
        ObservedCovariance.from_blocks(blocks) if blocks else _read_f2_matrix(counts, f2_errors, samples, options)
    )
    constraints = read_constraints(observed.populations, root, known_edges, start)
    names = observed.populations
    config = GraphFitConfig(
        constraints=constraints,
        max_edge_count=resolve_max_edges(len(names), max_edges, edges, constraints),
        fixed_edge_count=edges,
        replicate_count=replicates if blocks else 0,
        resampling=resample,
    )
    settings = {
        "root": sorted(names[tip] for tip in constraints.outgroup),
        "known_edges": [f"{names[source]}>{names[recipient]}" for source, recipient in constraints.known_edges],
        "max_edges": config.max_edge_count,
        "edges": edges,
        "replicates": config.replicate_count,
        "resample": resample,
    }
    input_settings = build_input_settings(options, blocks.block_size if blocks else None)
    settings |= {name: value for name, value in input_settings.items() if value != []}  # stored runs omit empty lists
    importlib.import_module("scipy.linalg")  # load the kernels' BLAS first, so that its thread count can be limited
    with open_run("graph fit", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        run.start(
            settings=settings,
            inputs=compute_input_checksums(counts, samples, f2_errors, *(find_start_files(start) if start else ())),
            content={
                "counts": compute_fingerprint(names, observed.covariance, observed.standard_errors),
                "start": compute_fingerprint(constraints.start_graph and constraints.start_graph.to_dict()),
            },
        )
        return run.publish(GraphAnalysis(observed, blocks, config, run).compute_result())


def _read_f2_matrix(
    f2_path: object, errors_path: PathLike | None, samples: TableLike | None, options: GraphInputOptions
) -> ObservedCovariance:
    """Read an f2 matrix and its standard errors. Raise ``InputError`` if ``samples`` or any filter is given."""
    filters, input_options = parse_graph_options(options)
    active_filters = ["samples"] * (samples is not None)
    active_filters += [*(name for name, value in filters.items() if value and name != "correction"), *input_options]
    if active_filters:
        raise InputError(f"An f2 matrix has no SNPs or individuals, so '{active_filters[0]}' cannot apply. Remove it.")
    if not (isinstance(f2_path, str | Path) and errors_path):
        raise InputError("With f2_errors, the data must be the file of an f2 matrix.")
    return ObservedCovariance.from_f2_files(f2_path, errors_path)
