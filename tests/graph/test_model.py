"""The least-squares solver, the likelihood, the moves and the topology hash."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear, minimize, nnls
from support.graph_simulation import (
    compute_branch_covariances,
    compute_expected_covariance,
    compute_hash,
    simulate_graph,
    simulate_observed_covariance,
)

from sewall.graph.model.least_squares import allocate_tableau, initialise_active_set, minimise_rss
from sewall.graph.model.likelihood import GraphFitter
from sewall.graph.model.moves import (
    EXCHANGE,
    Move,
    apply_move,
    list_local_moves,
    list_reorientations,
    remove_edge,
)
from sewall.graph.model.targets import build_composite_target
from sewall.graph.model.topology import Graph

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 12), st.booleans())
def test_bounded_least_squares_match_scipy(seed, variable_count, has_duplicate_column):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(20, variable_count))
    response = rng.normal(size=20)
    tableau = allocate_tableau(variable_count)
    design[:, -1] = design[:, 0] if has_duplicate_column else design[:, -1]
    lower_bounds, upper_bounds = -rng.random(variable_count) / 3, rng.random(variable_count) / 3
    tableau.cross_products[:] = (augmented := np.c_[design, response]).T @ augmented
    tableau.lower_bounds[:-1] = lower_bounds
    tableau.upper_bounds[:-1] = upper_bounds
    tableau.values[:-1] = upper_bounds * rng.random(variable_count).round(1)
    initialise_active_set(tableau)
    rss = minimise_rss(tableau, variable_count)
    assert rss == pytest.approx(2 * lsq_linear(design, response, (lower_bounds, upper_bounds), "bvls").cost, abs=1e-5)
    assert rss == pytest.approx(np.square(design @ tableau.values[:-1] - response).sum())


@settings(max_examples=15)
@given(SEEDS, st.integers(0, 3))
def test_lengths_and_weights_maximise_likelihood(seed, edge_count):
    rng = np.random.default_rng(seed)
    true_graph = simulate_graph(8, edge_count, rng)
    (observed, standard_errors), upper = simulate_observed_covariance(true_graph, rng), np.triu_indices(8)

    def compute_profile_rss(weights):
        design = (compute_branch_covariances(true_graph, weights) / standard_errors)[:, *upper].T
        return nnls(design, (observed / standard_errors)[upper])[1] ** 2

    fitter, start = GraphFitter(build_composite_target(observed, standard_errors)), true_graph.copy()
    start.weight[:], start.drift[:] = 0.1, 0.01
    fitted, rss = fitter.fit_graph(start)
    assert fitter.compute_covariance(fitted) == pytest.approx(compute_expected_covariance(fitted), abs=1e-12)
    assert rss == pytest.approx(compute_profile_rss(fitted.weight), abs=1e-4)
    assert (
        not edge_count or rss < minimize(compute_profile_rss, fitted.weight, bounds=[(0, 0.99)] * edge_count).fun + 0.01
    )
    densities = (
        -np.log(standard_errors * np.sqrt(2 * np.pi))
        - ((observed - compute_expected_covariance(fitted)) / standard_errors) ** 2 / 2
    )
    assert fitter.compute_log_likelihood(fitted) == pytest.approx(densities[upper].sum())


@given(SEEDS, st.integers(1, 4))
def test_moves_preserve_binary_structure_and_outgroup(seed, edge_count):
    graph = simulate_graph(7, edge_count, np.random.default_rng(seed))
    candidate_moves = [*list_local_moves(graph), *list_reorientations(range(edge_count))]
    for moved in [*(apply_move(graph, move) for move in candidate_moves), remove_edge(graph, 0)]:
        if moved and compute_hash(moved):
            assert [len(children) for children in moved.children] == [0] * 7 + [2] * 6 + [1] * moved.edge_count
            assert {0} in [moved.clades[child] for child in moved.children[moved.root]]
            assert (moved.compute_parent_weights() > 0).all()
            assert (moved.recipient < moved.root).all()


def test_hash_distinguishes_edges_into_sisters_from_edge_into_ancestor():
    """Both graphs unfold to the same tree, in which tips 1 and 2 are sisters twice: beside tip 3 and beside tip 4."""

    def build_graph(parent, recipient):
        return Graph(np.array(parent), np.ones(len(parent)), np.array(recipient), np.full(len(recipient), 0.2))

    single_edge = build_graph([8, 5, 5, 9, 6, 6, 7, 8, -1, 7], [5])
    double_edge = build_graph([8, 9, 10, 5, 6, 7, 7, 8, -1, 5, 6], [2, 1])
    assert len({compute_hash(single_edge), compute_hash(double_edge), 0}) == 3


@given(SEEDS)
def test_exchange_preserves_model_and_hash(seed):
    graph = simulate_graph(7, 1, np.random.default_rng(seed))
    exchanged = apply_move(graph, Move(EXCHANGE, 0))
    if exchanged and compute_hash(exchanged):
        assert compute_hash(exchanged) == compute_hash(graph)
        target = build_composite_target(compute_expected_covariance(graph), np.full((7, 7), 1e-4))
        assert GraphFitter(target).fit_graph(exchanged)[1] < 1e-4
