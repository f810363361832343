"""Simulated SNPs, migration, pulses and growth, against msprime's genealogies and against theory."""

import copy
import functools

import demes
import msprime
import numpy as np
import pytest
from scipy import stats
from support.builders import build_blank_genotypes, build_blank_snps, build_snps, compute_z_score, simulate_table
from support.histories import HISTORIES, simulate_snp_counts

import sewall

pytestmark = pytest.mark.filterwarnings("ignore:Multiple pulses")

SAMPLE_SIZES = {"A": 3, "B": 2, "C": 2}
CONSTANT_HISTORY = {"demes": {"A": {"epochs": [{"start_size": 5000}]}}}


@functools.cache
def simulate_msprime_spectra(name):
    """Return the branch-length joint frequency spectrum of each of 6,000 msprime genealogies."""
    history = HISTORIES[name] | {
        "demes": [{"name": deme, **fields} for deme, fields in HISTORIES[name]["demes"].items()]
    }
    demography = msprime.Demography.from_demes(
        demes.Builder.fromdict({"time_units": "generations", **history}).resolve()
    )
    if name == "bottleneck and admixture":
        for event in demography.events:  # in msprime's DTWF model, a move acts one generation before a size change
            event.time -= 1e-6 * isinstance(event, msprime.PopulationParametersChange)
    model = [msprime.DiscreteTimeWrightFisher(duration=61), "hudson"] if name == "bottleneck and admixture" else None
    trees = msprime.sim_ancestry(SAMPLE_SIZES, demography=demography, model=model, num_replicates=6000, random_seed=1)
    sample_sets = np.split(np.arange(14), [6, 10])
    return np.array([tree.allele_frequency_spectrum(sample_sets, mode="branch", polarised=True) for tree in trees])


def compute_max_z_score(name, history, ascertainment, min_minor_count=1, **filters):
    """Return the largest |z| over the first two moments of the joint spectrum and its extreme classes."""
    cells = np.indices((7, 5, 5)).reshape(3, -1).T
    lengths = simulate_msprime_spectra(name).reshape(-1, len(cells))
    lengths = lengths / (lengths.sum(axis=1, keepdims=True) if ascertainment == "hudson" else 1)
    lengths = lengths * (np.minimum(cells.sum(axis=1), 14 - cells.sum(axis=1)) >= min_minor_count)

    def compute_features(counts):
        products = [counts[:, i] * counts[:, j] for i in range(3) for j in range(i + 1)]
        return np.column_stack([counts, *products, counts == 0, counts == 1, counts == [6, 4, 4]]).astype(float)

    (counts,) = simulate_snp_counts(
        build_blank_snps([3, 2, 2], 60_000), history, ascertainment=ascertainment, max_loci=60_000, **filters
    )
    sums, weights = lengths @ compute_features(cells), lengths.sum(axis=1)
    expected = sums.sum(axis=0) / weights.sum()
    standard_errors = (sums - np.outer(weights, expected)).std(axis=0) / weights.mean() / len(weights) ** 0.5
    return max(
        abs(compute_z_score(*arguments))
        for arguments in zip(compute_features(counts).T, expected, standard_errors, strict=True)
    )


@pytest.mark.parametrize("ascertainment", ["length", "hudson"])
@pytest.mark.parametrize("name", HISTORIES)
def test_joint_spectrum_matches_msprime(name, ascertainment):
    assert compute_max_z_score(name, HISTORIES[name], ascertainment) < 4
    assert compute_max_z_score(name, HISTORIES[name], ascertainment, min_minor_count=3, maf=0.2) < 4


@pytest.mark.parametrize(
    ("name", "modify"),
    [
        ("migration", lambda history: history["migrations"][1].update(source="C", dest="A")),
        ("islands", lambda history: history["migrations"][0].update(rate=0.006)),
        ("pulses", lambda history: history["pulses"].reverse()),
        ("growth", lambda history: history["demes"]["B"]["epochs"][0].update(start_size=30)),
    ],
)
def test_joint_spectrum_of_perturbed_history_differs_from_msprime(name, modify):
    modify(history := copy.deepcopy(HISTORIES[name]))
    assert compute_max_z_score(name, history, "length") > 4


@pytest.mark.parametrize("name", ["migration", "islands", "pulses", "growth"])
def test_pairwise_coalescence_times_match_msprime(name):
    """Without multiple hits, pairwise differences measure the branch length that separates two sequences."""
    loci = {"all": {"mutation_rate": 1e-6, "model": "JC", "invariant": 0, "site_shape": 0}}
    history = {field: value for field, value in HISTORIES[name].items() if field != "demes"}
    actual = simulate_table(
        build_blank_genotypes([3, 2, 2], bases=2000), HISTORIES[name]["demes"], loci, 20_000, **history
    )
    spectra, (a, b, c) = 2e-3 * simulate_msprime_spectra(name), np.indices((7, 5, 5))
    weights_by_statistic = {
        "MPD_1_2": b * (4 - b) / 6,
        "MPD_1_3": c * (4 - c) / 6,
        "MPB_1_1.3": (a * (4 - c) + c * (6 - a)) / 24,
    }
    for statistic, weights in (weights_by_statistic | {"NSS_1_1": (a > 0) & (a < 6)}).items():
        expected = (spectra * weights).sum(axis=(1, 2, 3))
        assert abs(compute_z_score(actual[statistic], expected.mean(), expected.std() / len(expected) ** 0.5)) < 4


@pytest.mark.parametrize(("ascertainment", "should_match"), [("length", True), ("hudson", False)])
def test_length_ascertainment_gives_neutral_spectrum_with_missing_data(ascertainment, should_match):
    called_counts = np.tile([[2] * 4, [2, 2, 0, 0]], (50_000, 1))
    (counts,) = simulate_snp_counts(
        build_snps(called_counts // 2, called_counts, [0] * 4),
        CONSTANT_HISTORY,
        ascertainment=ascertainment,
        max_loci=10**5,
    )
    for first_locus, copies in ((0, 8), (1, 4)):
        actual, expected = np.bincount(counts[first_locus::2, 0])[1:], 1 / np.arange(1, copies)
        assert (stats.chisquare(actual, expected / expected.sum() * 50_000).pvalue > 1e-3) == should_match


@pytest.mark.parametrize("coverage", [6, 1300])
def test_pool_reads_use_observed_coverage_and_read_count_filter(coverage):
    pools = build_snps(np.full((40_000, 1), 3), coverage, [0], pool_sizes=np.array([10]))
    (counts,) = simulate_snp_counts(pools, CONSTANT_HISTORY, mrc=2, max_loci=40_000)
    reads = np.arange(coverage + 1)
    probabilities = sum(stats.binom.pmf(reads, coverage, copies / 10) / copies for copies in range(1, 10))
    probabilities[[0, 1, -2, -1]] = 0
    cdf_difference = (
        np.bincount(counts[:, 0], minlength=len(reads)).cumsum() / 40_000 - probabilities.cumsum() / probabilities.sum()
    )
    assert np.abs(cdf_difference).max() < stats.kstwo.isf(1e-3, 40_000)


def test_drift_scales_with_gene_copies_of_inheritance_type():
    """Between demes that diverged t generations ago, F is about t / G."""
    history = {
        "demes": {name: {"epochs": [{"start_size": 1000}], "ancestors": ["root"], "start_time": 40} for name in "AB"}
    }
    history["demes"]["root"] = {"epochs": [{"start_size": 10**6}]}  # so that almost all mutations predate the split
    for inheritance, gene_copies in {"A": 1500, "H": 1000, "X": 9 * 750 * 0.25 / 1.75, "Y": 750, "M": 250}.items():
        counts = simulate_snp_counts(
            build_blank_snps([10, 10], 10, inheritance, males_per_female=3.0), history, rows=4000
        )
        n = 20 if inheritance == "A" else 10
        p, q = counts[..., 0] / n, counts[..., 1] / n
        within, between = (2 * p * (1 - p) * n / (n - 1)).mean(axis=1), (p * (1 - q) + q * (1 - p)).mean(axis=1)
        assert abs(compute_z_score(within - between * (1 - 1 / gene_copies) ** 40, 0)) < 4
        assert abs(compute_z_score(within - between, 0)) > 4


@pytest.mark.parametrize(("inheritance", "is_linked"), [("M", True), ("H", False)])
def test_mitochondrial_snps_share_one_genealogy(inheritance, is_linked):
    """A genealogy of four tips has no branch above three of them with probability 1/3."""
    counts = simulate_snp_counts(
        build_blank_snps([4], 300, inheritance), CONSTANT_HISTORY, rows=300, ascertainment="hudson"
    )
    assert np.mean((counts != 3).all(axis=(1, 2))) == pytest.approx(1 / 3 if is_linked else 0, abs=0.1)


def test_unsatisfiable_allele_filter_raises_input_error():
    history = {"demes": {"A": {"epochs": [{"start_size": 1, "end_time": 1e6}, {"start_size": 1e10}]}}}
    with pytest.raises(sewall.InputError, match="common enough"):
        simulate_snp_counts(build_blank_snps([10], 50), history, maf=0.45)


def test_validation_requires_deme_reachable_from_all_lineages():
    history = copy.deepcopy(HISTORIES["islands"])
    history["migrations"] = [{"source": "A", "dest": "B", "rate": 0.01}, {"source": "C", "dest": "B", "rate": 0.01}]
    with pytest.raises(sewall.InputError, match="never meet"):
        simulate_snp_counts(build_blank_snps([3, 2, 2], 5), history)
    history["migrations"][1].update(source="B", dest="C")
    assert simulate_snp_counts(build_blank_snps([3, 2, 2], 5), history).any(axis=2).all()
