"""The quantiles of accepted rows, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sewall.abc.estimation.marginals import QUANTILE_LEVELS
from sewall.abc.estimation.regression import _compute_quantiles, _compute_weighted_quantiles


@given(row_count=st.integers(2, 500), decimals=st.integers(0, 3), seed=st.integers(0, 99))
def test_quantiles_match_numpy(row_count, decimals, seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(3, row_count)).round(decimals), np.r_[0, rng.random(row_count - 1)]
    expected = np.quantile(values, QUANTILE_LEVELS, axis=1, weights=weights, method="inverted_cdf").T
    np.testing.assert_array_equal(_compute_weighted_quantiles(values, weights), expected)
    np.testing.assert_allclose(_compute_quantiles(values), np.quantile(values, QUANTILE_LEVELS, axis=1).T, atol=1e-12)
