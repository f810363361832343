"""Simulation of Gaussian trees against dense covariance matrices."""

import numpy as np
import pytest
from support.trait_likelihood import compute_dense_covariance, simulate_irregular_tree

from sewall.traits.models.gaussian import build_gaussian_tree, build_process


def test_sample_tips_has_model_covariance():
    tree = simulate_irregular_tree(6, rng := np.random.default_rng(1))
    values = {"sigma2": 2, "alpha": 1.5, "optimum": 3, "error_variance": 0.2}
    samples = build_gaussian_tree(build_process(tree, "ou_stationary"), values).sample_tips(rng, 100_000)
    assert samples.mean(axis=0) == pytest.approx(3, abs=0.02)
    assert np.cov(samples.T) == pytest.approx(
        2 * compute_dense_covariance(tree, "ou_stationary", 1.5) + 0.2 * np.eye(6), abs=0.02
    )
