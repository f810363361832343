"""Estimation of null allele frequencies."""

from collections import Counter

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from support.islands import build_microsatellite_genotypes, count_site_alleles, draw_alleles

from sewall.data import MISSING
from sewall.structure.null_alleles import estimate_null_frequencies


def test_null_frequencies_maximise_likelihood():
    rng = np.random.default_rng(1)
    frequencies = np.array([[0.2, 0.3, 0.3, 0.2], [0, 0.4, 0.3, 0.3]])  # allele 0 is the null allele
    true_alleles = np.sort(draw_alleles(rng, np.broadcast_to(frequencies, (2000, 2, 4))), axis=2)
    called_alleles = np.where(true_alleles == 0, true_alleles[:, :, 1:], true_alleles)
    called_alleles[(true_alleles[:, :, 1] == 0) | (rng.random((2000, 2)) < 0.05)] = MISSING
    genotype_counts = Counter(map(tuple, called_alleles[:, 0].tolist()))

    def compute_negative_log_likelihood(logits):
        p, failure_rate = softmax(np.append(0, logits[1:])), 1 / (1 + np.exp(-logits[0]))
        probabilities = {
            (a, b): (1 - failure_rate) * (p[a] * (p[a] + 2 * p[0] if a == b else 2 * p[b]))
            for a, b in genotype_counts
            if a > 0
        }
        missing_probability = 1 - sum(probabilities.values())
        return -sum(
            count * np.log(probabilities.get(genotype, missing_probability))
            for genotype, count in genotype_counts.items()
        )

    genotypes = build_microsatellite_genotypes(called_alleles, np.zeros(2000, dtype=int))
    actual = estimate_null_frequencies(count_site_alleles(genotypes))[:, 0]
    best_logits = minimize(compute_negative_log_likelihood, np.zeros(4)).x
    assert actual[0] == pytest.approx(softmax(np.append(0, best_logits[1:]))[0], abs=1e-4)
    np.testing.assert_allclose(actual, [0.2, 0], atol=0.025)
