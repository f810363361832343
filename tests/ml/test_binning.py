"""Quantile binning."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sewall.core import Workers
from sewall.ml.binning import bin_columns


@given(st.integers(0, 2**32), st.integers(1, 3000), st.sampled_from([1, 2, 50, 10**6]))
def test_bins_are_monotonic_and_separate_few_distinct_values(seed, row_count, max_value):
    values = np.random.default_rng(seed).zipf(1.5, row_count).clip(max=max_value).astype(np.float32)
    (bins,) = bin_columns(values[None], row_count, Workers())
    assert (np.diff(bins[np.argsort(values)].astype(int)) >= 0).all()
    assert len(set(zip(values, bins, strict=True))) == len(set(values))
    if len(set(values)) <= 256:
        assert len(set(bins)) == len(set(values))


def test_rare_value_below_frequent_value_gets_separate_bin():
    values = np.float32(np.repeat([0.0, 1.0], [3, 5000]))
    assert len(set(bin_columns(values[None], len(values), Workers())[0])) == 2
