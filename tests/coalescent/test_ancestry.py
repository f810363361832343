"""Simulated genealogies against exact results. Deliberately wrong expectations show that a test can fail."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from support.builders import build_blank_genotypes, compute_z_score, simulate_table
from support.coalescent import (
    MAX_Z_SCORE,
    build_bottleneck_demes,
    build_constant_demes,
    build_sequence_loci,
    build_stepwise_loci,
)

from sewall.data.genotypes import MISSING, Genotypes


@pytest.mark.parametrize(("size", "generations"), [(5, 1), (5, 2), (5, 8), (1, 3), (30, 40), (400, 300)])
@pytest.mark.parametrize("lost_generations", [0, 1])
def test_ancestry_bottleneck_diversity_matches_wright_fisher(size, generations, lost_generations):
    table = simulate_table(
        build_blank_genotypes([20], "A" * 10),
        build_bottleneck_demes(size, generations),
        build_stepwise_loci(2e-6),
        6000,
    )
    initial_diversity = 1 - 1 / np.sqrt(1 + 8 * 10**6 * 2e-6)  # Ohta and Kimura (1973)
    z = compute_z_score(table["HET_1_1"], initial_diversity * (1 - 1 / (2 * size)) ** (generations - lost_generations))
    if not lost_generations:
        assert abs(z) < MAX_Z_SCORE
    elif size < 400:  # DIYABC loses a generation, which only a short bottleneck shows
        assert abs(z) > MAX_Z_SCORE


@pytest.mark.parametrize(
    ("size", "generations", "should_match"), [(6, 1, True), (6, 3, True), (60, 5, True), (7, 1, False)]
)
def test_ancestry_lineage_count_matches_markov_chain(size, generations, should_match):
    copy_count, parent_count = 20, 2 * (size if should_match else 6)
    transitions = np.zeros((copy_count + 1, copy_count + 1))
    transitions[0, 0] = 1
    for lineages in range(1, copy_count + 1):  # each lineage samples an already sampled parent, or a new one
        collision_probabilities = np.minimum(np.arange(copy_count + 1) / parent_count, 1)
        transitions[lineages] = transitions[lineages - 1] * collision_probabilities + np.roll(
            transitions[lineages - 1] * (1 - collision_probabilities), 1
        )
    expected = np.linalg.matrix_power(transitions, generations)[copy_count]
    # Before the bottleneck, coalescence is so slow that each ancestor has its own haplotype; during it, none mutates.
    demes = build_bottleneck_demes(size, generations, ancestral_size=10**3)
    demes["P"]["epochs"].insert(1, {"start_size": 10**10, "end_time": generations})
    demes["P"]["epochs"][0]["end_time"] = 10**5
    table = simulate_table(
        build_blank_genotypes([10], bases=100), demes, build_sequence_loci(1e-6), 4000, statistics="NHA"
    )
    observed = np.bincount(table["NHA_1_1"].cast(int), minlength=copy_count + 1)
    is_common = expected > 0.002
    counts, probabilities = (np.append(values[is_common], values[~is_common].sum()) for values in (observed, expected))
    p_value = scipy.stats.chisquare(counts, (probabilities + 1e-4) / (probabilities + 1e-4).sum() * 4000).pvalue
    assert (p_value > 1e-3) == should_match


@pytest.mark.parametrize(
    ("inheritance", "males_per_female", "gene_copies"),
    [
        ("A", 1, 2),
        ("H", 1, 1),
        ("X", 1, 1.5),
        ("Y", 1, 0.5),
        ("M", 1, 0.5),
        ("A", 3, 1.5),
        ("H", 3, 1),
        ("X", 3, 27 / 28),
        ("Y", 3, 0.75),
        ("M", 3, 0.25),
    ],
)
@pytest.mark.parametrize("size", [5, 2000])
def test_ancestry_uses_effective_size_of_inheritance_type(inheritance, males_per_female, gene_copies, size):
    genotypes = build_blank_genotypes([10], inheritance, males_per_female=males_per_female)
    variance = simulate_table(
        genotypes, build_constant_demes(size), build_stepwise_loci(0.4 / size), 30_000, statistics="VAR"
    )["VAR_1_1"]
    expected = gene_copies * 0.4  # the rate times the mean time to a pair's ancestor
    assert abs(compute_z_score(variance, expected)) < MAX_Z_SCORE < abs(compute_z_score(variance, 1.15 * expected))


@pytest.mark.parametrize(("inheritance_types", "is_linked"), [("MM", True), ("YY", True), ("MY", False), ("HH", False)])
def test_ancestry_is_shared_only_by_y_linked_or_mitochondrial_loci(inheritance_types, is_linked):
    blank = build_blank_genotypes([8], inheritance_types)
    blank.alleles[0, 0, 0], blank.alleles[:, 1, 0] = MISSING, 0
    sequence = build_blank_genotypes([8], inheritance_types, bases=500).loci[1]
    genotypes = Genotypes(**vars(blank) | {"loci": (blank.loci[0], sequence)})
    loci = {"microsatellites": build_stepwise_loci(0.01)["all"], "sequences": build_sequence_loci(2e-5)["all"]}
    table = simulate_table(genotypes, build_constant_demes(1000), loci, 4000)
    correlation = scipy.stats.spearmanr(table["VAR_1_1"], table["MPD_2_1"]).statistic
    assert correlation > 0.3 if is_linked else abs(correlation) < MAX_Z_SCORE / 4000**0.5


def test_ancestry_of_serial_samples_includes_time_difference():
    table = simulate_table(
        build_blank_genotypes([5, 5], bases=100_000),
        build_constant_demes(500),
        build_sequence_loci(1e-8),
        20_000,
        samples=["P", "old"],
        sampled={"old": {"deme": "P", "time": 1500}},
    )
    assert abs(compute_z_score(table["MPB_1_1.2"], 1e-3 * (1500 + 2 * 1000))) < MAX_Z_SCORE
    assert abs(compute_z_score(table["MPD_1_2"], 1e-3 * 2 * 1000)) < MAX_Z_SCORE


def test_ancestry_of_three_way_admixture_matches_proportions():
    source = {"ancestors": ["root"], "start_time": 10**5, "epochs": [{"start_size": 1}]}
    admixed = {
        "ancestors": list("ABC"),
        "proportions": [0.5, 0.3, 0.2],
        "start_time": 0,
        "epochs": [{"start_size": 99}],
    }
    demes = {"admixed": admixed, "A": source, "B": source, "C": source, "root": {"epochs": [{"start_size": 1}]}}
    table = simulate_table(build_blank_genotypes([20, 1, 1, 1], bases=10_000), demes, build_sequence_loci(1e-8), 5000)
    expected_divergence = 10_000 * 0.75 * (1 - np.exp(-4 / 3 * 2e-3))
    for sample, proportion in zip("234", (0.5, 0.3, 0.2), strict=True):
        assert abs(compute_z_score(table[f"MPB_1_1.{sample}"], (1 - proportion) * expected_divergence)) < MAX_Z_SCORE


def test_ancestry_clips_unfinished_bottleneck_at_sampling_time():
    demes = {
        "P": {
            "epochs": [
                {"start_size": 10**6, "end_time": 3},
                {"start_size": 5, "end_time": "3 - d"},
                {"start_size": 10**6},
            ]
        }
    }
    table = simulate_table(
        build_blank_genotypes([20], "A" * 10), demes, build_stepwise_loci(2e-6), 4000, priors={"d": "uniform(4, 9)"}
    )
    assert abs(compute_z_score(table["HET_1_1"], (1 - 17**-0.5) * 0.9**3)) < MAX_Z_SCORE
