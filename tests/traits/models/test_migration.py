"""Processes with gene flow against their moment equations."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import multivariate_normal
from support.trait_likelihood import FIVE_SPECIES_TABLE, PAINTED_TREE, simulate_trait_table

from sewall.formats import read_tree
from sewall.traits import fit
from sewall.traits.likelihood.gls import LikelihoodData, TreeLikelihood
from sewall.traits.models.gaussian import build_gaussian_tree, build_process
from sewall.traits.tip_data import match_traits


def compute_tip_moments(gaussian):
    """Compute the tips' mean and covariance from their loadings on each branch's noise."""
    responses = np.diag(np.sqrt(gaussian.q))
    for node in range(1, len(gaussian.tree)):
        responses[node] += gaussian.f[node] * responses[gaussian.tree.parent[node]]
    return gaussian.mean[gaussian.tree.tips], responses[gaussian.tree.tips] @ responses[gaussian.tree.tips].T


@pytest.mark.parametrize(
    ("alpha", "m0", "optima", "expected"),
    [
        (0.3, 0.5, (0, -1, 1, 2), -3.5389793164),
        (0.3, 0, (0, -1, 1, 2), -3.8458319019),
        (0.3, 0.5, (0, 0, 0, 0), -5.4579949261),
        (0, 0.5, (0, 0, 0, 0), -5.4898393078),
        (0, 0, (0, 0, 0, 0), -5.8593685448),
    ],
)
def test_migration_after_split_matches_known_likelihoods(alpha, m0, optima, expected):
    process = build_process(tree := read_tree(PAINTED_TREE), "ou_migration", gene_flow="after_split", by_regime=True)
    values = {"sigma2": 0.49, "alpha": alpha, "c": 0.8, "m0": m0}
    gaussian = build_gaussian_tree(process, values | dict(zip(process.mean_names, optima, strict=True)) | {"root": 0.2})
    mean, covariance = compute_tip_moments(gaussian)
    assert multivariate_normal(mean, covariance).logpdf(FIVE_SPECIES_TABLE["y"]) == pytest.approx(expected, abs=1e-9)
    residuals = match_traits(tree, FIVE_SPECIES_TABLE.with_columns(y=FIVE_SPECIES_TABLE["y"] - mean), trait="y")
    likelihood = TreeLikelihood(LikelihoodData(residuals), build_process(tree, "ou_migration", gene_flow="after_split"))
    assert likelihood(values | {"optimum": 0}).log_likelihood == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("m0", "c"), [(6, 4), (600, 0.5)])
def test_migration_before_split_matches_moment_equations(m0, c):
    tree, alpha = read_tree("(((A:0.3,B:0.1):0.2,F:1):0.05,(C:1,D:0.2,E:0.5):0.4,G:2);"), 0.8
    start_loadings, tip_loadings = {node: np.zeros(4 * len(tree)) for node in np.flatnonzero(tree.parent == 0)}, []
    for node in range(1, len(tree)):
        k = max(tree.child_counts[node], 2)

        def compute_derivative(time, flat, k=k):
            drift_matrix = alpha * np.eye(k) + m0 * np.exp(-c * time) * (k * np.eye(k) - 1) / (k - 1)
            return (np.eye(k) - drift_matrix @ flat.reshape(k, k) - flat.reshape(k, k) @ drift_matrix).ravel()

        branch_covariance = solve_ivp(
            compute_derivative, (0, tree.branch_lengths[node]), np.zeros(k * k), method="LSODA", rtol=1e-10, atol=1e-13
        ).y[:, -1]
        end_loadings = np.tile(np.exp(-alpha * tree.branch_lengths[node]) * start_loadings[node], (k, 1))
        end_loadings[:, 4 * node : 4 * node + k] = np.linalg.cholesky(branch_covariance.reshape(k, k))
        start_loadings |= dict(zip(np.flatnonzero(tree.parent == node), end_loadings, strict=False))
        tip_loadings += [] if tree.child_counts[node] else [end_loadings.mean(axis=0)]
    table, fixed = (
        simulate_trait_table(tree, "bm", np.random.default_rng(1)),
        {"alpha": alpha, "m0": m0, "c": c, "sigma2": 1},
    )
    actual = fit(tree, table, trait="y", models="ou_migration", fixed=fixed, measurement_error=False).best
    expected = multivariate_normal(
        np.full(7, actual.estimates["optimum"]), np.array(tip_loadings) @ np.array(tip_loadings).T
    )
    assert actual.log_likelihood == pytest.approx(expected.logpdf(table["y"]), abs=1e-7)
