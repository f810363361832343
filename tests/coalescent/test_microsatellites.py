"""Simulated microsatellite mutations against exact results."""

import numpy as np
import scipy.linalg
import scipy.stats
from support.builders import build_blank_genotypes, compute_z_score, simulate_table
from support.coalescent import (
    MAX_Z_SCORE,
    build_constant_demes,
    build_stepwise_loci,
)

from sewall.data.genotypes import MISSING


def test_microsatellite_steps_are_geometric_and_indels_single_bases():
    loci = build_stepwise_loci(
        1e-3, motif=3, range=300, geometric_p={"mean": 0.4, "shape": 0}, indel_rate={"mean": 4e-3, "shape": 0}
    )
    table = simulate_table(build_blank_genotypes([10], "A" * 10), build_constant_demes(500), loci, 6000)
    squared_step = (1 + 0.4) / (1 - 0.4) ** 2
    assert abs(compute_z_score(table["VAR_1_1"], 1000 * (1e-3 * squared_step + 4e-3 / 9))) < MAX_Z_SCORE


def test_microsatellite_rates_are_gamma_distributed_among_loci():
    loci = build_stepwise_loci(1e-3, mutation_rate={"mean": 1e-3, "shape": 0.5})
    table = simulate_table(build_blank_genotypes([10], "A" * 10), build_constant_demes(1000), loci, 4000)
    expected = scipy.stats.gamma(0.5, scale=2e-3).expect(lambda rate: 1 - 1 / np.sqrt(1 + 8000 * rate), ub=0.1)
    assert (
        abs(compute_z_score(table["HET_1_1"], expected)) < MAX_Z_SCORE < abs(compute_z_score(table["HET_1_1"], 2 / 3))
    )


def test_microsatellite_lengths_are_motif_multiples_within_range():
    table = simulate_table(
        build_blank_genotypes([30]), build_constant_demes(10_000), build_stepwise_loci(0.01, motif=2, range=6), 500
    )
    assert table["NAL_1_1"].max() == 6


def test_microsatellite_simulation_reproduces_missing_genotypes():
    genotypes = build_blank_genotypes([6, 6], "A")
    genotypes.alleles[1:6] = MISSING
    demes = build_constant_demes(10_000) | {
        "Q": {"ancestors": ["P"], "start_time": 1, "epochs": [{"start_size": 10_000}]}
    }
    table = simulate_table(genotypes, demes, build_stepwise_loci(0.01), 300)
    assert table["NAL_1_1"].max() == 2
    assert table["NAL_1_2"].max() > 8
