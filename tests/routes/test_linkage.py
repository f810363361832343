"""The variance from linkage between blocks, against residuals whose covariance is known."""

import numpy as np
import pytest

from sewall.routes.likelihood.linkage import estimate_contrast_variances, estimate_excess_covariance

BLOCK_COUNT, CHROMOSOME_COUNT, STATISTIC_COUNT, REPLICATE_COUNT = 60, 10, 6, 200
LINKED_VARIANCE = BLOCK_COUNT**2 / CHROMOSOME_COUNT  # of a sum of blocks that share one normal deviate per chromosome


def draw_residuals(rng, *, is_linked):
    """Return centred standard normal residuals. With linkage, each chromosome adds 2 deviates to statistic 0."""
    residuals = rng.normal(size=(BLOCK_COUNT, STATISTIC_COUNT))
    residuals[:, 0] += is_linked * 2 * rng.normal(size=CHROMOSOME_COUNT).repeat(BLOCK_COUNT // CHROMOSOME_COUNT)
    return residuals - residuals.mean(axis=0)


def estimate_mean_excess(*, is_linked):
    rng, covariance = np.random.default_rng(1), BLOCK_COUNT * np.eye(STATISTIC_COUNT)
    residuals = (draw_residuals(rng, is_linked=is_linked) for _ in range(REPLICATE_COUNT))
    return np.mean([np.diagonal(estimate_excess_covariance(values, covariance)) for values in residuals], axis=0)


def test_independent_blocks_have_almost_no_excess_covariance():
    assert estimate_mean_excess(is_linked=False).max() < 0.1 * BLOCK_COUNT


def test_excess_covariance_lies_in_the_linked_statistic():
    excess = estimate_mean_excess(is_linked=True)
    assert excess[0] == pytest.approx(0.75 * 4 * LINKED_VARIANCE, rel=0.15)  # Bartlett's weights of 8 on runs of 6
    assert excess[1:].max() < 0.2 * BLOCK_COUNT


def test_intervals_of_a_linked_contrast_cover():
    rng, contrast = np.random.default_rng(2), np.eye(STATISTIC_COUNT)[:, :1]
    sds = np.sqrt([estimate_contrast_variances(draw_residuals(rng, is_linked=True), contrast)[0] for _ in range(1000)])
    errors = rng.normal(0, np.sqrt(BLOCK_COUNT + 4 * LINKED_VARIANCE), len(sds))
    assert np.mean(np.abs(errors) < 1.645 * sds) == pytest.approx(0.9, abs=0.04)
