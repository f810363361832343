"""Simulated sequence substitutions against exact results."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from support.builders import build_blank_genotypes, compute_z_score, simulate_table
from support.coalescent import (
    MAX_Z_SCORE,
    build_constant_demes,
    build_sequence_loci,
)

import sewall
from sewall.coalescent import AncestryBatch
from sewall.data.genotypes import UNKNOWN_BASE, Genotypes, Locus
from sewall.data.sequences import HIGH_BIT, KNOWN_BIT, LOW_BIT


def test_sequence_statistics_include_monomorphic_loci():
    table = simulate_table(
        build_blank_genotypes([15], "A" * 10, bases=1000), build_constant_demes(1000), build_sequence_loci(2.5e-8), 4000
    )
    assert abs(compute_z_score(table["MPD_1_1"], 0.1)) < MAX_Z_SCORE
    assert abs(compute_z_score(table["NSS_1_1"], 0.1 * sum(1 / i for i in range(1, 30)))) < MAX_Z_SCORE


@pytest.mark.parametrize(("invariant", "shape"), [(0, 0), (0.5, 0), (0, 0.3), (0.4, 2)])
def test_sequence_saturation_matches_site_rate_distribution(invariant, shape):
    tip = {"ancestors": ["root"], "start_time": 10**4, "epochs": [{"start_size": 1}]}
    demes = {"A": tip, "B": tip, "root": {"epochs": [{"start_size": 1}]}}
    loci = build_sequence_loci(2e-5, invariant=invariant, site_shape=shape)
    table = simulate_table(build_blank_genotypes([1, 1], "H", bases=200), demes, loci, 4000)
    variable, rng = round(200 * (1 - invariant)), np.random.default_rng(1)
    rate_fractions = rng.dirichlet(np.full(variable, shape or 1e9), 20_000)
    expected = (0.75 * (1 - np.exp(-4 / 3 * 2 * 10_001 * 2e-5 * 200 * rate_fractions))).sum(axis=1)
    assert abs(compute_z_score(table["MPB_1_1.2"], expected.mean(), expected.std() / 20_000**0.5)) < MAX_Z_SCORE


@pytest.mark.parametrize("model", ["JC", "K2P", "HKY", "TN"])
def test_sequence_substitutions_match_model(model):
    frequencies = np.array([0.4, 0.1, 0.2, 0.3])
    weights = 1 - np.eye(4)
    if model != "JC":
        weights[0, 2] = weights[2, 0] = 8
        weights[1, 3] = weights[3, 1] = 3 if model == "TN" else 8
    weights *= frequencies if model in ("HKY", "TN") else 1
    transitions = scipy.linalg.expm(0.3 * (weights / weights.sum(axis=1, keepdims=True) - np.eye(4)))
    joint = (
        transitions.T @ np.diag(frequencies) @ transitions
    )  # two tips, each 0.3 mutations per site from their ancestor
    sequence = np.repeat(np.arange(4, dtype=np.uint8), (frequencies * 640).astype(int))[None]
    genotypes = Genotypes(
        **vars(build_blank_genotypes([2], "H", bases=1)) | {"loci": (Locus(name="L", sequences=sequence),)}
    )
    kappas = {"JC": {}, "TN": {"kappa": 8, "kappa2": 3}}.get(model, {"kappa": 8})
    demes = {"P": {"epochs": [{"start_size": 1, "end_time": 9999}, {"start_size": 10**8}]}}
    loci = build_sequence_loci(3e-5, model=model, **kappas)
    study = sewall.scenarios.read_study({"genotypes": genotypes, "samples": ["P"], "demes": demes, "loci": loci})
    rng, (scenario,) = np.random.default_rng(1), study.scenarios
    values = scenario.priors.sample(rng, 300)
    (packed,) = study.groups[0].simulate(AncestryBatch.from_history(scenario.history, values, 300, rng), values, rng)
    words = np.concatenate([planes[:word_count] for planes, word_count in zip(*packed, strict=True)])
    bits = (words[..., None] >> np.arange(64, dtype=np.uint64)).astype(int) & 1
    first_bases, second_bases = (2 * bits[:, HIGH_BIT] + bits[:, LOW_BIT]).transpose(1, 0, 2)[
        :, bits[:, KNOWN_BIT, 0] == 1
    ]
    is_off_diagonal = ~np.eye(4, dtype=bool)
    observed = np.bincount(4 * first_bases + second_bases, minlength=16).reshape(4, 4)[is_off_diagonal]
    assert (
        scipy.stats.chisquare(observed, joint[is_off_diagonal] / joint[is_off_diagonal].sum() * observed.sum()).pvalue
        > 1e-3
    )


def test_sequence_simulation_reproduces_unknown_bases():
    genotypes = build_blank_genotypes([2], "H", bases=100_000)
    sequences = np.repeat(genotypes.loci[0].sequences, 2, axis=0)
    sequences[1, :75_000], genotypes.alleles[1, 0, 0] = UNKNOWN_BASE, 1
    genotypes = Genotypes(**vars(genotypes) | {"loci": (Locus(name="L", sequences=sequences),)})
    table = simulate_table(genotypes, build_constant_demes(1000), build_sequence_loci(2e-8, invariant=0.5), 10_000)
    assert abs(compute_z_score(table["MPD_1_1"], 4 * 0.25)) < MAX_Z_SCORE
