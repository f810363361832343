"""Whitening."""

import numpy as np
import pytest

from sewall.core import compute_whitening


@pytest.mark.parametrize("rank", [5, 3])
def test_whitened_data_have_identity_covariance(rank):
    rng = np.random.default_rng(1)
    data = rng.normal(size=(200, rank)) @ rng.normal(size=(rank, 5)) * [1, 10, 100, 0.1, 1]
    scale = 1 / data.std(axis=0, ddof=1)[:, None]
    whitening = compute_whitening(np.corrcoef(data.T), min_variance=1e-8, scale=scale)
    np.testing.assert_allclose(np.cov((data @ whitening).T), np.eye(rank), atol=1e-9)


def test_ridge_regularises_singular_covariance():
    covariance = np.ones((3, 3))
    whitening = compute_whitening(covariance, ridge=0.5)
    np.testing.assert_allclose(whitening @ whitening.T, np.linalg.inv(covariance + 0.5 * np.eye(3)))
