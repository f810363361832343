"""LLS, against SciPy and poolSeq."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, stats
from support.selection_models import (
    GENERATIONS,
    build_experiment,
    compute_selected_frequency,
    load_peer_case,
    make_frequencies,
    score_snps,
    simulate_counts,
)


def test_recursion_fit_matches_scipy_least_squares():
    experiment = build_experiment([GENERATIONS], dominance=math.nan)
    allele_counts, coverage = simulate_counts(experiment, make_frequencies(5, 0.2, 0.4), 0.12, 0.3, depth=500)
    outcome = score_snps("lls", experiment, allele_counts, coverage)

    def compute_residuals(values, frequencies):
        trajectory = itertools.accumulate(
            range(60), lambda p, _: compute_selected_frequency(p, *values), initial=frequencies[0]
        )
        return np.array(list(trajectory))[::10] - frequencies

    for snp, frequencies in enumerate(allele_counts / coverage):
        optimum = optimize.least_squares(
            compute_residuals, [0.1, 0.5], args=[frequencies], bounds=([-0.9, -0.5], [9, 2])
        )
        assert [outcome["s"][snp], outcome["h"][snp]] == pytest.approx(optimum.x, abs=2e-3)


def test_consensus_averages_lines_sampled_at_each_time():
    experiment = build_experiment([[0, 10, 30], [0, 10, 20], [0, 10, 30]], shared_founder=True)
    allele_counts, coverage = np.array([[[20, 30, 60, 40, 50, 0, 0]], [[100, 100, 100, 100, 100, 0, 100]]], np.int32)
    slope, intercept = np.polyfit([0, 10, 20, 30], stats.logistic.ppf([0.2, 0.35, 0.5, 0.6]), 1)
    outcome = score_snps("lls", experiment, allele_counts, coverage)
    assert [outcome["s"][0], outcome["p0"][0]] == pytest.approx([2 * slope, stats.logistic.cdf(intercept)])


@pytest.mark.reference
@pytest.mark.parametrize("dataset_name", ["sim_sweep_subset", "dsim_barghi", "dmel_hot"])
def test_estimates_match_poolseq(reference, dataset_name):
    experiment, allele_counts, coverage, expected = load_peer_case(reference, dataset_name, "poolseq_lls", 1116)
    is_complete = (coverage > 0).all(axis=1)
    outcome = score_snps("lls", experiment, allele_counts[is_complete], coverage[is_complete])
    for column in ("s", "p0"):
        assert outcome[column] == pytest.approx(
            expected[column].to_numpy()[is_complete], rel=1e-6, abs=1e-12, nan_ok=True
        )
