"""The approximate simulator of one SNP, against the exact Wright-Fisher chain."""

import numpy as np
import pytest
from scipy import stats
from support.selection_models import compute_selected_frequency

from sewall.selection.methods.trajectories import simulate_frequencies


@pytest.mark.parametrize(("initial_frequency", "s", "copy_count"), [(0.02, 0.0, 400), (0.3, 0.1, 400), (0.6, -0.1, 20)])
def test_simulate_frequencies_matches_exact_chain(initial_frequency, s, copy_count):
    grid, ones = np.arange(copy_count + 1) / copy_count, np.ones(20_000)
    transition = stats.binom.pmf(
        np.arange(copy_count + 1), copy_count, np.clip(compute_selected_frequency(grid, s), 0, 1)[:, None]
    )
    expected_cdf = np.linalg.matrix_power(transition, 20)[round(initial_frequency * copy_count)] @ stats.binom.cdf(
        np.arange(61), 60, grid[:, None]
    )
    rng, times = np.random.default_rng(1), np.array([0, 20])
    frequencies = simulate_frequencies(
        initial_frequency * ones, s * ones, ones / 2, times, float(copy_count), 2, 60, rng
    )
    assert np.mean(np.rint(60 * frequencies[:, 1:]) <= np.arange(61), axis=0) == pytest.approx(expected_cdf, abs=0.015)
