"""Random graphs, and their expected covariance from an independent implementation."""

import numpy as np

from sewall.graph.model.moves import (
    add_edge,
)
from sewall.graph.model.topology_hash import TopologyRules, hash_topology
from sewall.graph.search.beam_search import build_neighbour_joining_graph


def compute_hash(graph):
    return hash_topology(graph, TopologyRules.from_constraints(graph.tip_count, frozenset([0])))


def simulate_graph(tip_count, edge_count, rng):
    distances = rng.random((tip_count, tip_count))
    graph = build_neighbour_joining_graph((distances + distances.T) * (1 - np.eye(tip_count)), frozenset([0]))
    while graph.edge_count < edge_count:
        extended = add_edge(graph, rng.integers(graph.root), rng.integers(graph.root), weight=rng.uniform(0.1, 0.3))
        graph = extended if compute_hash(extended) else graph
    graph.drift[:] = rng.uniform(0.005, 0.03, len(graph.drift))
    return graph


def compute_branch_covariances(graph, weights):
    """Return the covariance per unit length of each branch, by solving the linear system of node frequencies."""
    node_count, tip_count = len(graph.parent), graph.tip_count
    flow, parent_weights = np.zeros((node_count, node_count)), 1 - np.bincount(graph.recipient, weights, node_count)
    for node, parent in enumerate(graph.parent):
        flow[node, parent] += parent_weights[node] * (parent >= 0)
    for edge, node in enumerate(graph.recipient):
        flow[node, 2 * tip_count - 1 + edge] += weights[edge]
    effects = (
        (np.eye(tip_count) - 1 / tip_count) @ np.linalg.inv(np.eye(node_count) - flow)[:tip_count] * parent_weights
    )
    return np.einsum("in,jn->nij", effects, effects)


def compute_expected_covariance(graph):
    return np.tensordot(graph.compute_lengths(), compute_branch_covariances(graph, graph.weight), 1)


def simulate_observed_covariance(graph, rng, noise_scale=1.0):
    standard_errors = rng.uniform(1e-4, 3e-4, (graph.tip_count,) * 2)
    centring = np.eye(graph.tip_count) - 1 / graph.tip_count
    perturbation = rng.normal(0, 2e-4 * noise_scale, standard_errors.shape)
    noise = centring @ (perturbation + perturbation.T) @ centring
    return compute_expected_covariance(graph) + noise, standard_errors + standard_errors.T
