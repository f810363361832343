"""Benjamini-Hochberg q-values, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sewall.stats import compute_q_values


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_match_scipy(p_values):
    assert compute_q_values(np.array(p_values)) == pytest.approx(stats.false_discovery_control(p_values))


@given(st.lists(st.floats(0, 1) | st.just(np.nan), max_size=30).map(np.array))
def test_q_values_exclude_nan_from_tests(p_values):
    is_tested, expected = ~np.isnan(p_values), np.full(len(p_values), np.nan)
    expected[is_tested] = stats.false_discovery_control(p_values[is_tested])
    assert compute_q_values(p_values) == pytest.approx(expected, nan_ok=True)
