"""The ``sewall graph compare`` command."""

import importlib
from pathlib import Path
from typing import Unpack

from sewall.core import PathLike, command, compute_fingerprint, open_run, validate_integer_range
from sewall.data import Genotypes, Snps
from sewall.formats import TableLike, compute_input_checksums
from sewall.graph.comparison.bootstrap import compute_held_out_scores, fit_from_several_starts
from sewall.graph.comparison.results import ComparisonResult
from sewall.graph.fitting.fits import GraphFit
from sewall.graph.fitting.io import find_start_files, read_given_graph
from sewall.graph.fitting.weight_profiles import compute_weight_intervals
from sewall.graph.inputs.options import GraphInputOptions, build_input_settings
from sewall.graph.inputs.reader import read_blocks
from sewall.graph.model.likelihood import GraphFitter
from sewall.graph.model.observed import ObservedCovariance
from sewall.graph.model.whitened import WhitenedLikelihood

_MIN_REPLICATES, _MAX_REPLICATES = 50, 100_000


@command(inherits=["graph fit"])
def compare(
    counts: PathLike | Genotypes | Snps,
    first_graph: PathLike,
    second_graph: PathLike,
    *,
    replicates: int = 1000,
    samples: TableLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[GraphInputOptions],
) -> ComparisonResult:
    """Test whether one of two given graphs fits better, by a block bootstrap.

    Parameters
    ----------
    counts
        TreeMix's allele counts, or genotypes in any format.
    first_graph
        A file with a rooted Newick tree, then a line such as ``A+B>C`` for each edge; or the stem of a TreeMix run.
    second_graph
        The other graph, in either form.
    replicates
        The number of bootstrap replicates.
    """
    validate_integer_range("The number of replicates", replicates, _MIN_REPLICATES, _MAX_REPLICATES)
    blocks = read_blocks(counts, samples=samples, **options)
    observed, paths = ObservedCovariance.from_blocks(blocks), (first_graph, second_graph)
    graphs = [read_given_graph(path, blocks.populations, blocks.mean_f2) for path in paths]
    importlib.import_module("scipy.linalg")  # load the kernels' BLAS first, so that its thread count can be limited
    with open_run("graph compare", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        provenance = run.start(
            settings={"replicates": replicates, **build_input_settings(options, blocks.block_size)},
            inputs=compute_input_checksums(
                counts, samples, *(file for path in paths for file in find_start_files(path))
            ),
            content={
                "counts": compute_fingerprint(blocks.populations, observed.covariance, observed.standard_errors),
                "graphs": compute_fingerprint(*(graph.to_dict() for graph in graphs)),
            },
        )
        fitter, likelihood = GraphFitter(observed.target), WhitenedLikelihood(observed)
        whitened_fits = [likelihood.fit_graph(fit_from_several_starts(graph, likelihood.fitter)) for graph in graphs]
        fits = [GraphFit.from_graph(fit_from_several_starts(graph, fitter), fitter) for graph in graphs]
        result = ComparisonResult(
            provenance=provenance,
            blocks=blocks,
            observed=observed,
            file_names=[Path(path).name for path in paths],
            fits=fits,
            fit_p_values=[likelihood.compute_fit_p_value(fit) for fit in whitened_fits],
            weight_intervals=[compute_weight_intervals(fit.graph, likelihood) for fit in fits],
            held_out_scores=compute_held_out_scores([fit.graph for fit in whitened_fits], likelihood, replicates, run),
        )
        return run.publish(result)
