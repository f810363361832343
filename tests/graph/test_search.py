"""The score test and the beam search, against true graphs and TreeMix's graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graph_simulation import (
    compute_expected_covariance,
    simulate_graph,
    simulate_observed_covariance,
)
from support.treemix_reference import assert_search_matches_or_exceeds_treemix

from sewall.graph.fitting.io import read_constraints
from sewall.graph.model.likelihood import GraphFitter
from sewall.graph.model.moves import (
    ADD,
    apply_move,
    balance_root,
    remove_edge,
)
from sewall.graph.model.observed import ObservedCovariance
from sewall.graph.model.targets import build_composite_target
from sewall.graph.model.topology_hash import TopologyRules
from sewall.graph.search import evaluator
from sewall.graph.search.beam_search import THOROUGH_SEARCH, BeamSearch, GraphConstraints
from sewall.graph.search.score_test import rank_moves

SEEDS = st.integers(0, 10**6)


@settings(max_examples=15)
@given(SEEDS, st.booleans())
def test_score_test_ranks_weak_edge_highly(seed, is_f2):
    rng = np.random.default_rng(seed)
    true_graph = simulate_graph(8, 2, rng)
    true_graph.weight[1] = 0.02
    fitter = GraphFitter(
        build_composite_target(compute_expected_covariance(true_graph), np.full((8, 8), 1e-5), is_f2=is_f2)
    )
    reduced, rss = fitter.fit_graph(remove_edge(true_graph, 1))
    ranked = rank_moves(balance_root(reduced), ADD, 5, fitter, TopologyRules.from_constraints(8, frozenset([0])))
    assert min(fitter.fit_graph(apply_move(reduced, move))[1] for move in ranked) < 0.05 * rss + 1e-3


def test_search_is_independent_of_moves_per_call(monkeypatch):
    rng = np.random.default_rng(0)
    observed, standard_errors = simulate_observed_covariance(simulate_graph(9, 2, rng), rng)

    def run_search():
        graphs = BeamSearch(
            build_composite_target(observed, standard_errors), GraphConstraints(frozenset([0])), THOROUGH_SEARCH
        ).find_best_graphs(observed, 3)
        return [array.tolist() for graph in graphs for array in graph]

    expected = run_search()
    monkeypatch.setattr(evaluator, "_PRODUCTS_PER_CALL", 1)
    assert run_search() == expected


def is_search_suboptimal(seed, edge_count):
    rng = np.random.default_rng(seed)
    true_graph = simulate_graph(9, edge_count, rng)
    observed, standard_errors = simulate_observed_covariance(true_graph, rng, noise_scale=0.5)
    search = BeamSearch(
        build_composite_target(observed, standard_errors), GraphConstraints(frozenset([0])), THOROUGH_SEARCH
    )
    graphs = search.find_best_graphs(observed, edge_count)
    log_likelihoods = [search.fitter.compute_log_likelihood(graph) for graph in graphs]
    assert [graph.edge_count for graph in graphs] == list(range(len(graphs)))
    assert log_likelihoods == sorted(log_likelihoods)
    return log_likelihoods[-1] < search.fitter.compute_log_likelihood(search.fitter.fit_graph(true_graph)[0]) - 0.05


@pytest.mark.parametrize(("edge_count", "graph_count", "max_failures"), [(0, 20, 0), (1, 40, 0), (2, 75, 3)])
def test_search_reaches_likelihood_of_true_graph(edge_count, graph_count, max_failures):
    """With two edges, about 1 search in 55 ends at a local optimum."""
    assert sum(is_search_suboptimal(seed, edge_count) for seed in range(graph_count)) <= max_failures


ROOTS = {"arctic12": "Yoruba", "hgdp5": "Yoruba", "kingfisher8": "leucopygius", "micro5": "O"}


ROOTS |= {f"serial20_m{edges}": "pop1" for edges in (1, 3)}


@pytest.mark.reference
@pytest.mark.parametrize(("case", "root"), ROOTS.items())
def test_search_matches_or_exceeds_treemix_likelihood(reference, case, root):
    assert_search_matches_or_exceeds_treemix(reference, case, root)


@pytest.mark.reference
def test_search_escapes_local_optimum_of_lipson_graph(reference):
    directory = reference / "treemix" / "lipson5"
    observed = ObservedCovariance.from_f2_files(directory / "f2.txt", directory / "f2se.txt")
    search = BeamSearch(observed.target, read_constraints(observed.populations, "BakaDG", None, None), THOROUGH_SEARCH)
    graph = search.find_best_graphs(observed.covariance, 1)[-1]
    assert search.fitter.compute_log_likelihood(graph) == pytest.approx(82.914, abs=0.001)
    assert [[observed.populations[tip] for tip in clade] for clade in graph.list_edge_clades()[0]] == [
        ["FrenchDG"],
        ["MixeDG"],
    ]
    assert graph.weight[0] == pytest.approx(0.24, abs=0.001)
