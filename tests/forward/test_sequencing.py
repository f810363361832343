"""Sampling of reads from a pool."""

import numpy as np
import pytest
from scipy import stats

from sewall.core import create_rng_state
from sewall.forward import sample_reads


@pytest.mark.parametrize(("coverage", "allele_count"), [(1, 700), (64, 1), (65, 1000), (100, 137), (1000, 1990)])
def test_sample_reads_is_binomial(coverage, allele_count):
    allele_counts, depths = np.full(100_000, allele_count, np.int32), np.full(100_000, coverage, np.int32)
    reads = sample_reads(create_rng_state(np.random.default_rng(1)), allele_counts, 2000, depths)
    actual = np.bincount(reads, minlength=coverage + 1)
    expected = 100_000 * stats.binom.pmf(np.arange(coverage + 1), coverage, allele_count / 2000)
    is_common = expected > 20
    assert stats.chi2.sf(((actual - expected)[is_common] ** 2 / expected[is_common]).sum(), is_common.sum()) > 1e-3
