"""Calibration of the jackknife standard errors of f4."""

import numpy as np
from support.graph_counts import build_snps, simulate_frequencies

from sewall.graph.f_statistics.api import fstats


def test_f4_standard_errors_are_calibrated_with_missing_data():
    rng, z_scores = np.random.default_rng(1), []
    for _ in range(200):
        copy_counts = 2 * rng.binomial(2, [0.3, 0.5, 0.7, 0.9], (2000, 4))
        snps = build_snps(rng.binomial(copy_counts, simulate_frequencies(rng, 2000)), copy_counts)
        z_scores.append(fstats(snps, threads=1).f4["z"][0])
    assert abs(np.mean(z_scores)) < 0.25
    assert 0.85 < np.std(z_scores) < 1.15
