"""The linear maps of allele counts, against brute-force sampling."""

import numpy as np
import pytest
from scipy import stats

from sewall.scenarios.spectra.projection import (
    compute_read_probabilities,
    project_one_copy_per_individual,
    select_draw_counts,
)
from sewall.stats import compute_hypergeometric


def test_hypergeometric_matches_scipy():
    totals, alleles = np.array([30, 12, 12, 5000]), np.array([7, 0, 12, 2100])
    expected = stats.hypergeom.pmf(np.arange(13), totals[:, None], alleles[:, None], 12)
    np.testing.assert_allclose(compute_hypergeometric(totals, alleles, 12), expected, atol=1e-10)


def test_one_copy_per_individual_matches_sampling():
    rng, dosages = np.random.default_rng(0), np.array([2, 2, 1, 1, 1, 0, 0])
    drawn = rng.permuted(np.tile(dosages, (100_000, 1)), axis=1)[:, :4]
    frequencies = np.bincount(rng.binomial(1, drawn / 2).sum(axis=1)) / len(drawn)
    probabilities = project_one_copy_per_individual(np.array([7, 3]), np.array([2, 1]), np.array([3, 1]), 4)
    np.testing.assert_allclose(probabilities, [frequencies, np.zeros(5)], atol=0.005)


@pytest.mark.parametrize(("pool_sizes", "read_counts"), [([9], [6]), ([4], [4]), ([8, 20], [3, 5])])
@pytest.mark.parametrize("error_rate", [0, 0.05])
def test_read_probabilities_match_sampling_from_whole_pools(pool_sizes, read_counts, error_rate):
    rng, copy_count, derived_count = np.random.default_rng(0), sum(pool_sizes), 3
    copies = rng.permuted(np.tile(np.arange(copy_count) < derived_count, (100_000, 1)), axis=1)
    pools = np.split(copies, np.cumsum(pool_sizes)[:-1], axis=1)
    reads = sum(rng.binomial(count, pool.mean(axis=1)) for count, pool in zip(read_counts, pools, strict=True))
    tip_count = sum(read_counts)
    reads += rng.binomial(tip_count - reads, error_rate) - rng.binomial(reads, error_rate)
    tip_probabilities = stats.hypergeom.pmf(np.arange(tip_count + 1), copy_count, derived_count, tip_count)
    np.testing.assert_allclose(
        tip_probabilities @ compute_read_probabilities(pool_sizes, read_counts, error_rate),
        np.bincount(reads, minlength=tip_count + 1) / len(reads),
        atol=0.005,
    )


def test_projection_keeps_complete_samples_and_most_snps_of_others():
    available = np.column_stack([np.full(5000, 20), 2 * np.random.default_rng(0).binomial(10, 0.7, 5000)])
    complete_count, incomplete_count = select_draw_counts(available, np.array([60, 60]), [[0, 1]])
    assert complete_count == 20
    assert incomplete_count >= 8
    assert np.mean(available[:, 1] >= incomplete_count) > 0.8
