"""BBGP, against a dense Gaussian process and the original program."""

import numpy as np
import pytest
from scipy import optimize
from support.selection_models import build_experiment, load_peer_case, make_frequencies, score_snps, simulate_counts


def compute_dense_bayes_factor(times, allele_counts, coverage):
    y = (allele_counts + 1) / (coverage + 2)
    v = y * (1 - y) / (coverage + 3)
    y = y - y.mean()
    time_differences = np.subtract.outer(times, times)

    def compute_cost(log_parameters):
        noise, signal, length = np.exp([*log_parameters, -np.inf, 0][:3])
        covariance = np.diag(v + noise) + signal * np.exp(-((time_differences / length) ** 2) / 2)
        return (np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2

    log_length_bounds = np.log([0.8199 * np.diff(np.unique(times)).min(), times.max()])
    fits = [
        optimize.minimize(
            compute_cost, [-8, -7, length], bounds=[(-20, 0), (-20, 2), log_length_bounds], method="Nelder-Mead"
        ).fun
        for length in np.linspace(*log_length_bounds, 3)
    ]
    return max(optimize.minimize(compute_cost, [-7], bounds=[(-20, 0)], method="Nelder-Mead").fun - min(fits), 0)


def test_bayes_factor_matches_dense_gaussian_process():
    experiment = build_experiment([[0, 8, 20, 45], [0, 15, 45], [0, 8, 30, 45]], 500, shared_founder=True)
    depth = np.random.default_rng(2).integers(20, 200, (12, 9)) * (np.eye(12, 9, 2) * [0, 0, 0, 1, 0, 1, 0, 0, 1] == 0)
    allele_counts, coverage = simulate_counts(
        experiment, make_frequencies(12), np.resize([0, 0.05, 0.12], 12), depth=depth
    )
    times = np.array([0, 8, 20, 45, 15, 45, 8, 30, 45])
    expected = [
        compute_dense_bayes_factor(times[c > 0], a[c > 0], c[c > 0])
        for a, c in zip(allele_counts, coverage, strict=True)
    ]
    assert score_snps("bbgp", experiment, allele_counts, coverage)["statistic"] == pytest.approx(expected, abs=0.01)


@pytest.mark.reference
def test_bayes_factor_matches_original_program(reference):
    *case, expected = load_peer_case(reference, "sim_sweep_subset", "bbgp", 1116)
    assert score_snps("bbgp", *case)["statistic"] == pytest.approx(expected["ln_bayes_factor"].to_numpy(), abs=0.005)
