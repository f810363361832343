"""Comparisons with TreeMix's recorded runs, and with the true graphs of their simulated inputs."""

import pytest

import sewall
from sewall.graph.fitting.io import read_constraints
from sewall.graph.inputs.matrices import read_matrix
from sewall.graph.model.targets import build_composite_target
from sewall.graph.search.beam_search import THOROUGH_SEARCH, BeamSearch, GraphConstraints


def assert_search_matches_or_exceeds_treemix(reference, case, root):
    runs = [path.with_suffix("") for path in (reference / "treemix" / case).glob("*.llik")]
    assert runs
    for stem in (run for run in runs if not run.name.endswith(("noss", "_se"))):  # these two misreport their graphs
        (names, observed), (_, standard_errors) = (read_matrix(f"{stem}.{suffix}.gz") for suffix in ("cov", "covse"))
        treemix_graph = read_constraints(names, root, None, stem).start_graph
        search = BeamSearch(
            build_composite_target(observed, standard_errors),
            GraphConstraints(frozenset([names.index(root)])),
            THOROUGH_SEARCH,
        )
        compute_log_likelihood = search.fitter.compute_log_likelihood
        reported = float(stem.with_suffix(".llik").read_text().split()[-1])
        assert compute_log_likelihood(treemix_graph) == pytest.approx(reported, abs=0.02)
        assert (
            compute_log_likelihood(search.find_best_graphs(observed, treemix_graph.edge_count)[-1])
            > compute_log_likelihood(search.fitter.fit_graph(treemix_graph)[0]) - 1e-3
        )


def assert_fit_recovers_serial_founder_edges(reference, edge_count):
    path = reference / "treemix" / f"serial20_m{edge_count}" / "counts.treemix.gz"
    edges = sewall.graph.fit(path, root="pop1", replicates=0).chosen
    true_edges = [(13, 5), (4, 12), (7, 16), (6, 3), (9, 17), (15, 1), (14, 8), (19, 10)][:edge_count]
    actual = {(source.removesuffix("+pop20"), recipient) for source, recipient in edges["source", "recipient"].rows()}
    assert actual == {(f"pop{source}", f"pop{recipient}") for source, recipient in true_edges}
    assert edges["weight"].to_list() == pytest.approx([0.3] * edge_count, abs=0.05)
