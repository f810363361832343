"""Simulated data and dense-matrix oracles for the tests of trait likelihoods."""

from dataclasses import replace

import numpy as np
import polars as pl

from sewall.demo.lizards import simulate_yule_tree
from sewall.traits.models.gaussian import build_gaussian_tree, build_process

PAINTED_TREE = "((A:{a,2},B:{b,1.5}):{a,1},(C:{c,1},D:{c,2.5},E:{d,2.5}):{c,0.5});"
FIVE_SPECIES_TABLE = pl.DataFrame({"species": list("ABCDE"), "y": [0.1, -0.4, 0.9, 1.3, 1.1]})
SHAPE_PARAMETERS = {"ou": "alpha", "ou_stationary": "alpha", "eb": "rate_change"}


def simulate_irregular_tree(tip_count, rng):
    """Simulate a tree with fossil tips and polytomies."""
    tree = simulate_yule_tree(tip_count, rng)
    is_retained = (rng.random(len(tree)) > 0.2) | (tree.child_counts == 0)
    return replace(tree, branch_lengths=tree.branch_lengths * rng.uniform(0.2, 2, len(tree)) * is_retained)


def build_path_matrix(tree):
    """Return the indicator of each branch on the path from the root to each node, of shape (node, branch)."""
    paths = np.eye(len(tree))
    for node in range(1, len(tree)):
        paths[node] += paths[tree.parent[node]]
    return paths


def solve_gls(covariance, design, y):
    """Return the generalised least squares coefficients and their covariance matrix."""
    precision = np.linalg.inv(covariance)
    coefficient_covariance = np.linalg.inv(design.T @ precision @ design)
    return coefficient_covariance @ design.T @ precision @ y, coefficient_covariance


def simulate_trait_table(tree, model, rng, gene_flow="before_split", **values):
    gaussian = build_gaussian_tree(
        build_process(tree, model, gene_flow=gene_flow), {"root": 0, "optimum": 0, "sigma2": 1} | values
    )
    return pl.DataFrame({"species": tree.tip_names, "y": gaussian.sample_tips(rng)[0]})


def compute_dense_covariance(tree, model, shape, nodes=None):
    """Compute the covariance of ``nodes`` (by default the tips) for ``sigma2 = 1`` and the parameter ``shape``."""
    paths = build_path_matrix(tree)[tree.tips if nodes is None else nodes]
    shared_times = paths * tree.branch_lengths @ paths.T
    depth = shared_times.diagonal()
    distances = depth[:, None] + depth - 2 * shared_times
    return {
        "bm": lambda: shared_times,
        "ou": lambda: np.exp(-shape * distances) * -np.expm1(-2 * shape * shared_times) / (2 * shape),
        "ou_stationary": lambda: np.exp(-shape * distances) / (2 * shape),
        "eb": lambda: np.expm1(shape * shared_times) / shape,
        "lambda": lambda: shape * shared_times + (1 - shape) * np.diag(depth),
        "kappa": lambda: paths * tree.branch_lengths**shape @ paths.T,
        "delta": lambda: shared_times**shape * depth.max() ** (1 - shape),
    }[model]()
