"""An invasion history, simulated by sewall and by msprime. The naive statistics summarise msprime's genotypes."""

import msprime
import numpy as np
from support import naive_statistics as naive
from support.builders import build_blank_genotypes, compute_z_score, simulate_table

INDIVIDUAL_COUNT, STATE_COUNT, GEOMETRIC_P = 6, 30, 0.3


def build_invasion_demes(duration):
    """B is founded from A, and C from B and an unsampled deme. C's bottleneck lasts ``duration`` generations."""
    return {
        "A": {"epochs": [{"start_size": 2000, "end_time": 150}, {"start_size": 800}]},
        "B": {"ancestors": ["A"], "start_time": 30, "epochs": [{"start_size": 8, "end_time": 26}, {"start_size": 400}]},
        "C": {
            "ancestors": ["ghost", "B"],
            "proportions": [0.3, 0.7],
            "start_time": 12,
            "epochs": [{"start_size": 4, "end_time": 12 - duration}, {"start_size": 200}],
        },
        "ghost": {"ancestors": ["A"], "start_time": 300, "epochs": [{"start_size": 600}]},
    }


def build_msprime_demography(scale):
    """Return the invasion with a one-generation bottleneck in C. ``scale`` is the size relative to an autosome's."""
    demography = msprime.Demography()
    for name, size in (("A", 800), ("B", 400), ("C", 200), ("ghost", 600)):
        demography.add_population(name=name, initial_size=size * scale)
    # msprime's generation t + 1 is born at the size in force at time t, and a move at t comes after generation t.
    demography.add_population_parameters_change(11, population="C", initial_size=4 * scale)
    demography.add_mass_migration(12, source="C", dest="ghost", proportion=0.3)
    demography.add_mass_migration(12, source="C", dest="B", proportion=1)
    demography.add_population_parameters_change(26, population="B", initial_size=8 * scale)
    demography.add_mass_migration(30, source="B", dest="A", proportion=1)
    demography.add_population_parameters_change(150, population="A", initial_size=2000 * scale)
    demography.add_mass_migration(300, source="ghost", dest="A", proportion=1)
    return demography


def simulate_msprime_statistics(inheritance, is_sequence, replicate_count):
    ploidy = 2 if inheritance == "A" else 1
    demography = build_msprime_demography({"A": 1, "X": 0.75, "Y": 0.25, "M": 0.25}[inheritance])
    samples = [msprime.SampleSet(INDIVIDUAL_COUNT * ploidy // 2, name, time=5 * (name == "B")) for name in "ABC"]
    models = [msprime.DiscreteTimeWrightFisher(duration=35), msprime.StandardCoalescent()]
    trees = msprime.sim_ancestry(
        samples,
        demography=demography,
        model=models,
        sequence_length=60 if is_sequence else 1,
        num_replicates=replicate_count,
        random_seed=1,
    )
    model, rate = (msprime.JC69(), 1e-5) if is_sequence else (build_stepwise_model(), 5e-4)
    for seed, tree in enumerate(trees, 1):
        variants = list(msprime.sim_mutations(tree, rate=rate, model=model, random_seed=seed).variants())
        sites = [[variant.alleles[index] for index in variant.genotypes] for variant in variants] or [
            ["1"] * tree.num_samples
        ]
        alleles = ["".join(states) if is_sequence else int(states[0]) for states in zip(*sites, strict=True)]
        genotypes = list(zip(*[iter(alleles)] * ploidy, strict=True))
        locus = [
            genotypes[start : start + INDIVIDUAL_COUNT] for start in range(0, 3 * INDIVIDUAL_COUNT, INDIVIDUAL_COUNT)
        ]
        yield (
            naive.compute_naive_sequence_statistics([locus])
            if is_sequence
            else naive.compute_naive_microsatellite_statistics([locus], [1])
        )


def build_stepwise_model():
    matrix, steps = np.zeros((STATE_COUNT, STATE_COUNT)), np.arange(1, 60)
    for state in range(STATE_COUNT):
        for sign in (-1, 1):
            np.add.at(matrix[state], np.clip(state + sign * steps, 0, STATE_COUNT - 1), GEOMETRIC_P ** (steps - 1.0))
    root = np.eye(STATE_COUNT)[(STATE_COUNT - 1) // 2]
    return msprime.MatrixMutationModel(
        list(map(str, range(STATE_COUNT))), root, matrix / matrix.sum(axis=1, keepdims=True)
    )


def compute_z_scores(inheritance, is_sequence, duration, expected_rows, row_count):
    if is_sequence:
        loci = {"mutation_rate": 1e-5, "model": "JC", "invariant": 0, "site_shape": 0}
    else:
        loci = {"mutation_rate": 5e-4, "geometric_p": GEOMETRIC_P, "indel_rate": 0, "motif": 1, "range": STATE_COUNT}
    genotypes = build_blank_genotypes([INDIVIDUAL_COUNT] * 3, inheritance, bases=60 * is_sequence)
    actual = simulate_table(genotypes, build_invasion_demes(duration), {"all": loci}, row_count, sampled={"B": 5})
    columns = {name: np.array([np.mean(row[name]) for row in expected_rows]) for name in expected_rows[0]}
    return {
        name: compute_z_score(values, actual[name].mean(), actual[name].std() / row_count**0.5)
        for name, values in columns.items()
    }


def assert_invasion_matches_msprime(
    inheritance, is_sequence, replicate_count=1500, row_count=40_000, wrong_durations=(0, 2)
):
    """Assert that every statistic matches msprime's, and that bottlenecks of ``wrong_durations`` do not."""
    expected_rows = list(simulate_msprime_statistics(inheritance, is_sequence, replicate_count))

    def compute_max_z_score(duration):
        return max(map(abs, compute_z_scores(inheritance, is_sequence, duration, expected_rows, row_count).values()))

    assert compute_max_z_score(1) < 4
    for wrong_duration in wrong_durations:
        assert compute_max_z_score(wrong_duration) > 4
