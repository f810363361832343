"""Accuracy and interval coverage of scenario choice, on tables that are too large for the test suite."""

import numpy as np
import pytest
from scipy import special
from support.abc_tables import choose_by_rejection, is_correct_choice, simulate_shifted_normals

import sewall


def test_network_forest_is_at_least_as_accurate_as_abc_rf_on_genotypes(tmp_path):
    """On normal statistics the two tie, because the discriminant axes are then nearly sufficient."""
    study = sewall.scenarios.read_study(sewall.demo.write_invasion(tmp_path))
    table = sewall.scenarios.simulate(study, rows=12_000, seed=1).table
    test_set = sewall.scenarios.simulate(study, rows=12_000, seed=2).table.to_frame()
    accuracy = {
        method: is_correct_choice(sewall.abc.choose(table, observed=test_set, method=method, seed=1), test_set).mean()
        for method in ("network-forest", "forest")
    }
    assert accuracy["network-forest"] >= accuracy["forest"]


@pytest.mark.parametrize("method", ["logistic", "lda"])
def test_regression_intervals_cover_exact_posterior(method):
    """Without the estimation error of the discriminant axes, ABC-LDA's coverage would be 41 %."""
    is_covered = []
    for seed in range(4):
        table = simulate_shifted_normals(10_000, 40, seed=seed)
        observed = simulate_shifted_normals(60, 40, seed=100 + seed).drop("scenario")
        expected = special.softmax(1.2 * observed.to_numpy()[:, :3], axis=1).ravel()
        actual = choose_by_rejection(table, observed, method, nearest=1000).probabilities
        is_covered.append((actual["low"].to_numpy() < expected) & (expected < actual["high"].to_numpy()))
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.035)
