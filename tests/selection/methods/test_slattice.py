"""slattice, against expectation-maximisation with dense matrices and the original program."""

import math

import numpy as np
import pytest
from scipy import stats
from support.selection_models import build_experiment, load_peer_case, make_frequencies, score_snps, simulate_counts


def estimate_s_by_dense_em(times, allele_counts, coverage, copy_count):
    frequencies = allele_counts / coverage
    grid, cell_width = np.linspace(max(frequencies.min() - 0.1, 0), min(frequencies.max() + 0.1, 1), 100, retstep=True)
    trajectory = np.interp(np.arange(times[-1] + 1), times, frequencies)
    heterozygosity = grid * (1 - grid)
    emissions = np.ones((len(trajectory), 100))
    emissions[times] = stats.binom.pmf(allele_counts[:, None], coverage[:, None], grid)
    previous_s = math.inf
    s = (trajectory[-1] - trajectory[0]) / np.sum(trajectory[:-1] * (1 - trajectory[:-1]))
    while abs(s - previous_s) > 0.001:
        distribution = stats.norm(
            (grid + s * heterozygosity)[:, None], np.sqrt(heterozygosity / copy_count + 1e-30)[:, None]
        )
        transition = distribution.cdf(grid + cell_width / 2) - distribution.cdf(grid - cell_width / 2)
        forward = [emissions[0]]
        backward = [np.ones(100)]
        for t in range(1, len(trajectory)):
            forward.append(forward[-1] @ transition * emissions[t])
            backward.append(transition @ (backward[-1] * emissions[-t]))
        posterior = np.array(forward) * backward[::-1]
        previous_s = s
        s = (posterior[-1] - posterior[0]) @ grid / np.sum(posterior[:-1] @ heterozygosity)
    return s


@pytest.mark.parametrize(("ploidy", "copy_count"), [(2, 600), (1, 50)])
def test_estimate_matches_dense_em(ploidy, copy_count):
    times = np.array([0, 3, 10, 24])
    experiment = build_experiment([times], copy_count, ploidy=ploidy)
    allele_counts, coverage = simulate_counts(experiment, make_frequencies(8, 0.2, 0.7), 0.04)
    expected = [
        ploidy * estimate_s_by_dense_em(times, *snp, copy_count) for snp in zip(allele_counts, coverage, strict=True)
    ]
    assert score_snps("slattice", experiment, allele_counts, coverage)["s"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.reference
def test_estimate_matches_original_program(reference):
    *case, expected = load_peer_case(reference, "sim_sweep_subset", "slattice", 1116)
    assert score_snps("slattice", *case)["s"] == pytest.approx(2 * expected["s"].to_numpy(), rel=1e-6)
