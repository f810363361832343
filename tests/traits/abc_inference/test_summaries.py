"""Summary statistics against dense generalised least squares."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from scipy.optimize import minimize
from support.trait_abc import FIVE_TIP_TABLE, FOSSIL_SHARED_TIMES, FOSSIL_TREE
from support.trait_likelihood import build_path_matrix, simulate_irregular_tree, solve_gls
from support.trait_posteriors import build_trait_table

from sewall.formats import read_trees
from sewall.traits.abc_inference.io import read_observations
from sewall.traits.abc_inference.regime_rates import estimate_regime_rates
from sewall.traits.abc_inference.simulator import TraitSimulator


@hypothesis.given(strategies.permutations(range(5)))
def test_rate_and_root_statistics_match_gls(order):
    values = FIVE_TIP_TABLE["size"].to_numpy()[order]
    simulator = TraitSimulator.from_observations(
        read_observations(read_trees(FOSSIL_TREE), build_trait_table(values), trait="size")
    )
    weights = np.linalg.solve(FOSSIL_SHARED_TIMES, np.ones(5))
    root = weights @ values / weights.sum()
    assert simulator.brownian_rate == pytest.approx(
        (values - root) @ np.linalg.solve(FOSSIL_SHARED_TIMES, values - root) / 4
    )
    assert values.mean() + simulator.compute_observed_statistics()["origin"] * values.std(ddof=1) == pytest.approx(root)


def test_regime_rates_maximise_dense_restricted_likelihood():
    tree = simulate_irregular_tree(40, rng := np.random.default_rng(1))
    regime_lengths = np.stack([is_first_regime := rng.random(len(tree)) < 0.5, ~is_first_regime]) * tree.branch_lengths
    paths, error_variances = build_path_matrix(tree)[tips := tree.tips[3:]], rng.uniform(0, 0.01, 37)
    y = paths @ rng.normal(0, np.sqrt([4, 1] @ regime_lengths)) + rng.normal(0, np.sqrt(error_variances))

    def compute_deviance(log_rates):
        covariance = paths * (np.exp(log_rates) @ regime_lengths) @ paths.T + np.diag(error_variances)
        (root,), ((root_variance,),) = solve_gls(covariance, np.ones((37, 1)), y)
        return (
            np.linalg.slogdet(covariance)[1]
            - np.log(root_variance)
            + (y - root) @ np.linalg.solve(covariance, y - root)
        )

    rates, _ = estimate_regime_rates(tree.parent, regime_lengths, tips, error_variances, y[:, None], np.ones(1))
    assert rates[:, 0] == pytest.approx(np.exp(minimize(compute_deviance, [0, 0]).x), rel=0.02)
