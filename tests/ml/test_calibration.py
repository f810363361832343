"""Calibration of vote fractions."""

import numpy as np
import pytest

from sewall.ml.calibration import compute_log_vote_fractions, fit_exponents


def test_calibration_recovers_known_exponents():
    rng = np.random.default_rng(1)
    vote_counts = [rng.multinomial(500, rng.dirichlet([1, 1, 1], 20_000)) for _ in range(2)]
    odds = (vote_counts[0] + 0.5) ** 1.8 * (vote_counts[1] + 0.5) ** 0.4
    labels = rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).argmax(axis=1)
    log_scores = np.stack([compute_log_vote_fractions(votes, 500) for votes in vote_counts], axis=2)
    assert fit_exponents(log_scores, labels, prior_mean=1, prior_sd=1) == pytest.approx([1.8, 0.4], abs=0.06)
