"""``run_experiment``, against population genetic theory."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.founders import build_founders, build_targets

from sewall.core import InputError
from sewall.core.parallel import start_workers
from sewall.forward import Stock, generate_founders
from sewall.selection import Protocol, run_experiment


def simulate_final_frequencies(founders, last_generation, **options):
    """Return allele frequencies of shape (SNP, line) under drift alone."""
    protocol = Protocol(generations=(last_generation,), targets=0, exact_counts=True, **options)
    series = run_experiment(founders, protocol, 1).series
    return series.carried / series.coverage


def test_drift_matches_exact_markov_chain():
    """With a selfing rate of 1/N, a line is a Wright-Fisher population."""
    founders = replace(build_founders([[0, 1]]), individuals=np.array([[0, 1]]))
    final_frequencies = simulate_final_frequencies(founders, 4, population_size=4, selfing=1 / 4, replicates=1500)[0]
    actual = np.bincount((8 * final_frequencies).astype(int), minlength=9)

    def compute_p_value(intermediate_copy_count):
        probabilities, frequencies = np.ones(1), np.array([0.5])
        for copy_count in [intermediate_copy_count] * 3 + [8]:
            probabilities = probabilities @ stats.binom.pmf(np.arange(copy_count + 1), copy_count, frequencies[:, None])
            frequencies = np.arange(copy_count + 1) / copy_count
        return stats.chisquare(actual, 1500 * probabilities).pvalue

    assert compute_p_value(8) > 1e-3 > compute_p_value(12)


@pytest.mark.parametrize(
    ("options", "effective_copy_counts"),
    [
        ({}, [200] * 20),
        ({"males": 0.1}, [2 * 4 * 10 * 90 / 100] * 20),
        ({"size_changes": ((6, 20), (9, 100))}, [200] * 5 + [40] * 3 + [200] * 12),
    ],
)
def test_heterozygosity_decays_with_effective_size(options, effective_copy_counts):
    alleles = np.random.default_rng(1).permuted(np.tile([0, 1], (100, 100)), axis=1)
    founders = replace(build_founders(alleles), individuals=np.arange(200).reshape(-1, 2))
    frequencies = simulate_final_frequencies(founders, 20, population_size=100, replicates=30, **options)
    expected_loss = 1 - np.prod(1 - 1 / np.array(effective_copy_counts))
    assert ((2 * frequencies - 1) ** 2).mean() == pytest.approx(expected_loss, rel=0.12)


@pytest.mark.parametrize(
    ("s", "h", "is_haploid"), [(0.2, 0.5, False), (0.5, 0, False), (-1, 0.1, False), (0.1, 0, True)]
)
def test_sweep_matches_deterministic_recursion(s, h, is_haploid):
    founders = replace(build_founders([[1, 0]]), individuals=np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
    protocol = Protocol(population_size=40_000, replicates=1, generations=tuple(range(9)), targets=1)
    targets = build_targets([0], [1, 1 + h * s, 1 + s])
    experiment = run_experiment(founders.to_haploid() if is_haploid else founders, protocol, 1, targets=targets)
    expected = [0.5]
    for _ in range(8):
        p, q = expected[-1], 1 - expected[-1]
        favoured_fitness = 1 + s if is_haploid else p * (1 + s) + q * (1 + h * s)
        other_fitness = 1 if is_haploid else p * (1 + h * s) + q
        expected.append(p * favoured_fitness / (p * favoured_fitness + q * other_fitness))
    assert experiment.trajectories.ravel() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("options", "selection_intensity"),
    [
        ({"regime": "truncating", "kept": 0.2}, stats.norm.pdf(stats.norm.isf(0.2)) / 0.2),
        ({"regime": "truncating", "kept": -0.8}, -stats.norm.pdf(stats.norm.isf(0.8)) / 0.8),
        ({"regime": "stabilising", "optimum": 2, "width": 1.5}, 2 / (1 + 1.5**2)),
    ],
)
def test_response_matches_breeders_equation(options, selection_intensity):
    founders = build_founders(np.random.default_rng(1).integers(2, size=(40, 20_000)))
    design = {"population_size": 20_000, "generations": (0, 1), "replicates": 1, "controls": 1, "heritability": 0.6}
    table = run_experiment(founders, Protocol(**design, **options, targets=40, effect_shape=5), 1).phenotypes
    parents, offspring, _, control_offspring = table["phenotype"].to_numpy().reshape(4, -1)
    assert table["genotypic_value"][:20_000].var() / parents.var() == pytest.approx(0.6, abs=0.02)
    assert (offspring.mean() - parents.mean()) / parents.std() == pytest.approx(0.6 * selection_intensity, abs=0.04)
    assert (control_offspring.mean() - parents.mean()) / parents.std() == pytest.approx(0, abs=0.04)


def test_migrants_restore_founder_alleles():
    protocol = Protocol(population_size=10_000, replicates=1, generations=(1, 2, 3), migrants=((2, 4000),))
    experiment = run_experiment(build_founders([[0, 1]]), protocol, 1, targets=build_targets([0], [0, 0, 1]))
    assert experiment.trajectories.ravel().tolist() == [1, 0.6 + 0.4 / 2, 1]


def test_pooling_and_uneven_coverage_add_expected_variance():
    alleles = np.random.default_rng(1).permuted(np.tile([0, 1], (4000, 50)), axis=1)
    protocol = Protocol(
        population_size=100, generations=(0,), targets=0, pool_individuals=20, coverage=200, unevenness=0.3
    )
    series = run_experiment(build_founders(alleles), protocol, 1).series
    assert series.coverage.mean() == pytest.approx(200, rel=0.02)
    assert series.coverage.var() == pytest.approx(200 + 60**2, rel=0.1)
    pool_variance = (100 - 20) / (20 * 99)  # 20 of 100 homozygotes, without replacement
    expected = pool_variance + (1 - pool_variance) * (1 / series.coverage).mean()
    assert 4 * (series.carried / series.coverage).var() == pytest.approx(expected, rel=0.04)


@pytest.fixture(scope="module")
def founders():
    return generate_founders(Stock(snps=301, haplotypes=70, chromosomes=2, ld_distance=1e6), 1)


PROTOCOL = Protocol(population_size=50, replicates=3, controls=2, generations=(0, 3, 8), shared_founder_sample=True)


def test_experiment_depends_only_on_seed(founders):
    expected = run_experiment(founders, PROTOCOL, 7).series.carried
    with start_workers(3) as workers:
        threaded = run_experiment(*pickle.loads(pickle.dumps((founders, PROTOCOL))), 7, workers)
    assert np.array_equal(threaded.series.carried, expected)
    assert not np.array_equal(run_experiment(founders, PROTOCOL, 8).series.carried, expected)


def test_sequencing_does_not_affect_evolution(founders):
    shallow = run_experiment(founders, replace(PROTOCOL, coverage=5, pool_individuals=9, generations=(0, 8)), 7)
    assert np.array_equal(shallow.trajectories, run_experiment(founders, PROTOCOL, 7).trajectories[:, ::2])


@pytest.mark.parametrize("has_shared_sample", [False, True])
def test_design_and_truth_match_counts(founders, has_shared_sample):
    protocol = Protocol(
        population_size=50,
        replicates=2,
        controls=1,
        size_changes=((4, 30),),
        exact_counts=True,
        generations=(0, 3, 8),
        shared_founder_sample=has_shared_sample,
        start_frequencies=(0.1, 0.3),
    )
    experiment = run_experiment(founders, protocol, 1)
    series = experiment.series.take(experiment.truth["row"].to_numpy())
    favours_allele = (series.sites["allele"] == experiment.truth["favoured"]).to_numpy()[:, None]
    frequencies = np.where(favours_allele, series.carried, series.coverage - series.carried) / series.coverage
    assert len(experiment.design) == (7 if has_shared_sample else 9)
    for column, (_, replicate, generation, pool_size, treatment) in enumerate(experiment.design.rows()):
        expected = experiment.trajectories[(replicate or 1) - 1, protocol.generations.index(generation)]
        assert frequencies[:, column] == pytest.approx(expected)
        assert set(series.coverage[:, column]) == {2 * pool_size} == {60 if generation == 8 else 100}
        assert treatment == {None: None, 3: "control"}.get(replicate, "selected")
    assert experiment.truth["start_freq"].to_list() == pytest.approx(frequencies[:, 0])
    assert experiment.truth["start_freq"].is_between(0.1, 0.3).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regime": "truncating", "kept": 0.01}, "leaves no parents among the 50 individuals of generation 0"),
        ({"regime": "truncating", "kept_changes": ((3, 0.02),)}, "only 1 parent .* generation 2"),
        ({"regime": "stabilising", "optimum": 500}, "no parents"),
        ({"s": -1, "h": 1, "start_frequencies": (0.9, 0.99)}, "no parents"),
        ({"targets": 1000}, "only .* SNPs have an allele"),
        ({"pool_individuals": 51}, "pool size is 51"),
        ({"males": 0.5, "selfing": 0.1}, "cannot self"),
        ({"heritability": float("nan")}, "heritability is nan"),
        ({"generations": (0, 10, 10)}, "each once"),
    ],
)
def test_run_experiment_rejects_infeasible_protocol(founders, options, message):
    with pytest.raises(InputError, match=message):
        run_experiment(founders, Protocol(population_size=50, **options), 1)
