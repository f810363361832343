"""Transition matrices on the angular grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sewall.selection.methods.wright_fisher import compute_transition_matrix


@given(st.integers(1, 200), st.floats(4, 1e7), st.floats(-0.9, 9), st.floats(-0.5, 2))
def test_transition_matrix_is_stochastic_with_absorbing_boundaries(generations, copy_count, s, h):
    probabilities = compute_transition_matrix(32, generations, copy_count, s, h, 2)
    assert probabilities.min() >= 0
    assert [*probabilities.sum(axis=1), probabilities[0, 0], probabilities[-1, -1]] == pytest.approx(np.ones(34))
