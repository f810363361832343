"""WFABC, against rejection sampling for one SNP at a time."""

import numpy as np
import pytest
from support.selection_models import GENERATIONS, build_experiment, score_snps, simulate_counts

from sewall.selection.methods import wfabc


def compute_naive_statistics(frequencies, depth, generation_count):
    x, y = frequencies[:, :-1], frequencies[:, 1:]
    fs = (x - y) ** 2 / np.maximum((x + y) / 2 * (1 - (x + y) / 2), 1e-12)
    unbiased = (fs * (1 - 1 / (2 * depth)) - 2 / depth) / (generation_count * (1 + fs / 4) * (1 - 1 / depth))
    return np.column_stack([(unbiased * (y > x)).sum(axis=1), (unbiased * (y < x)).sum(axis=1)])


def test_posterior_mean_matches_per_snp_rejection():
    experiment = build_experiment([GENERATIONS], 512)
    rng = np.random.default_rng(3)
    allele_counts, coverage = simulate_counts(experiment, [0.3] * 12, np.linspace(-0.06, 0.12, 12), depth=128)
    s = rng.uniform(-1 / 3, 1 / 3, 30_000)
    simulated = simulate_counts(experiment, rng.beta(38.5, 90.5, len(s)), s, depth=128)[0]
    allele_counts[:, 0] = simulated[:, 0] = 38
    table = compute_naive_statistics(simulated / 128, 128, 10)
    observed = compute_naive_statistics(allele_counts / 128, 128, 10)
    assert wfabc.compute_statistics(np.array(GENERATIONS), allele_counts / 128, coverage * 1.0) == pytest.approx(
        observed
    )
    means = [s[np.argsort(((table - snp) ** 2).sum(axis=1))[:300]].mean() for snp in observed]
    assert score_snps("wfabc", experiment, allele_counts, coverage)["s"] == pytest.approx(means, abs=0.012)
