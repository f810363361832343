"""CLEAR, against the exact Wright-Fisher chain and the original program."""

import gzip
import math

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from support.selection_models import (
    GENERATIONS,
    build_experiment,
    compute_selected_frequency,
    load_peer_case,
    make_frequencies,
    score_snps,
    simulate_counts,
)

from sewall.selection.methods import clear
from sewall.selection.methods.hmm import DualPrecisionArray, Emissions, build_traversal, compute_log_likelihoods


def compute_exact_log_likelihood(experiment, allele_counts, coverage, transition, grid):
    """Return one SNP's log likelihood, with a uniform prior for each distinct founder sample."""
    probabilities = stats.binom.pmf(allele_counts[:, None], coverage[:, None], grid)
    founders = {}
    for line, time_point_count in enumerate(experiment.time_point_counts):
        columns = experiment.columns[line, :time_point_count]
        message = np.ones(len(grid))
        for column, generation_count in zip(
            columns[:0:-1], np.diff(experiment.generations[line, :time_point_count])[::-1], strict=True
        ):
            message = message * probabilities[column]
            for _ in range(generation_count):
                message = transition @ message
        founders[columns[0]] = founders.get(columns[0], probabilities[columns[0]]) * message
    return sum(np.log(founder.mean()) for founder in founders.values())


def compute_saturated_log_likelihood(allele_counts, coverage):
    return stats.binom.logpmf(allele_counts, coverage, allele_counts / np.maximum(coverage, 1)).sum(axis=1)


@pytest.mark.parametrize(("ploidy", "h", "shared_founder"), [(2, 0.5, False), (2, 0.0, True), (1, 0.5, True)])
def test_log_likelihood_matches_exact_chain(ploidy, h, shared_founder):
    experiment = build_experiment(
        [[0, 8, 20], [0, 15], [0, 5, 11, 30]], 400, shared_founder=shared_founder, ploidy=ploidy, dominance=h
    )
    allele_counts, coverage = simulate_counts(experiment, [0.04, 0.2, 0.5, 0.9], 0.06, h)
    allele_counts[1, 1] = coverage[1, 1] = 0
    grid, expected = np.arange(401) / 400, {}
    for s in (-0.05, 0, 0.06, 0.12):
        transition = stats.binom.pmf(
            np.arange(401), 400, np.clip(compute_selected_frequency(grid, s, h, ploidy), 0, 1)[:, None]
        )
        expected[s] = [
            compute_exact_log_likelihood(experiment, *snp, transition, grid)
            for snp in zip(allele_counts, coverage, strict=True)
        ]
        constant = compute_saturated_log_likelihood(allele_counts, coverage)
        actual = clear.compute_log_likelihood(experiment, allele_counts, coverage, s) + constant
        assert actual == pytest.approx(expected[s], rel=0.01)
    assert expected[0] != pytest.approx(expected[0.06], rel=0.01)


def test_maximum_and_interval_match_direct_optimisation():
    experiment = build_experiment([GENERATIONS] * 4, 600)
    allele_counts, coverage = simulate_counts(experiment, make_frequencies(6), 0.047)
    outcome = score_snps("clear", experiment, allele_counts, coverage)
    intervals = clear.estimate_intervals(experiment, allele_counts, coverage)
    for snp in range(6):

        def evaluate_log_likelihood(s, prior_index=clear.UNIFORM_PRIOR, snp=snp):
            return clear.compute_log_likelihood(experiment, allele_counts[[snp]], coverage[[snp]], s, prior_index)[0]

        optimum = optimize.minimize_scalar(lambda s: -evaluate_log_likelihood(s), bounds=(-0.2, 0.3), method="bounded")
        assert outcome["s"][snp] == pytest.approx(optimum.x, abs=3e-4)
        assert outcome["statistic"][snp] == pytest.approx(2 * (-optimum.fun - evaluate_log_likelihood(0)), abs=0.02)
        low, maximum, high = (
            evaluate_log_likelihood(intervals[name][snp], clear.FLAT_LOGIT_PRIOR) for name in ("s_low", "s", "s_high")
        )
        assert [maximum - low, maximum - high] == pytest.approx([1.92, 1.92], abs=0.02)


@pytest.mark.parametrize(
    ("copy_count", "s", "pool_copies", "depth"),
    [(600, 0.05, 60, 200), (30, 0.1, math.inf, 80), (math.inf, 0.05, math.inf, 40), (600, 0.5, math.inf, 80)],
)
def test_confidence_intervals_cover_true_s(copy_count, s, pool_copies, depth):
    experiment = build_experiment([[0, 10, 20, 30]] * 4, copy_count, pool_copies)
    outcome = clear.estimate_intervals(
        experiment, *simulate_counts(experiment, make_frequencies(600, 0.1, 0.6), s, depth=depth)
    )
    assert 0.92 < np.mean((outcome["s_low"] < s) & (s < outcome["s_high"])) < 0.98


def test_interval_is_unbounded_after_immediate_fixation():
    outcome = clear.estimate_intervals(
        build_experiment([[0, 50]] * 2), np.array([[40, 80, 40, 80]], np.int32), np.full((1, 4), 80, np.int32)
    )
    assert 0.05 < outcome["s_low"][0] < outcome["s"][0] < outcome["s_high"][0] == math.inf


@pytest.mark.parametrize(("copy_count", "pool_copies"), [(60, math.inf), (1000, 100)])
def test_estimate_drift_copies_recovers_true_value(copy_count, pool_copies):
    experiment = build_experiment([[0, 10, 30]] * 3, copy_count, pool_copies)
    counts = simulate_counts(experiment, make_frequencies(500))
    actual = clear.estimate_drift_copies(experiment._replace(drift_copies=np.ones(3)), *counts)
    assert actual == pytest.approx(copy_count, 0.15)


def test_estimate_drift_copies_is_infinite_for_constant_frequencies():
    coverage = np.full((5, 4), 20, np.int32)
    assert clear.estimate_drift_copies(build_experiment([[0, 10]] * 2), coverage // 2, coverage) == math.inf


def test_p_values_are_calibrated_for_rare_alleles():
    experiment = build_experiment([GENERATIONS] * 10, 1000)
    outcome = score_snps("clear", experiment, *simulate_counts(experiment, [0.02] * 1500, depth=100))
    assert 0.03 < np.mean(outcome["log_p"] < math.log(0.05)) < 0.07


def load_clear_case(reference, dataset_name, copy_count):
    """Load the SNPs with reads in every sample, counting all non-reference bases as one allele, as CLEAR does."""
    experiment, allele_counts, coverage, expected = load_peer_case(reference, dataset_name, "clear", copy_count)
    path = next(
        path for path in (reference / "selection" / dataset_name).glob("counts.sync*") if path.suffix != ".pops"
    )
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        fields = {(line[0], int(line[1])): line[2:] for line in map(str.split, file)}
    rows = [fields[site] for site in expected.select("chrom", "pos").iter_rows()]
    bases = np.array([[sample.split(":")[:4] for sample in row[1:]] for row in rows], dtype=np.int32)
    coverage = bases.sum(axis=2, dtype=np.int32)
    allele_counts = coverage - bases[np.arange(len(rows)), :, ["ATCG".index(row[0].upper()) for row in rows]]
    is_complete = (coverage > 0).all(axis=1) & allele_counts.any(axis=1) & (allele_counts < coverage).any(axis=1)
    return experiment, allele_counts[is_complete], coverage[is_complete], expected.filter(is_complete)


@pytest.mark.reference
@pytest.mark.parametrize(("dataset_name", "copy_count"), [("sim_sweep_subset", 1116), ("dmel_f37", 400)])
def test_log_likelihood_matches_original_program(reference, dataset_name, copy_count):
    """The match is exact with CLEAR's rounded transition matrices, and approximate with sewall's."""
    experiment, allele_counts, coverage, expected = load_clear_case(reference, dataset_name, copy_count)
    grid = np.arange(401) / 400
    traversal, intervals = build_traversal(experiment)
    neutral = stats.binom.pmf(np.rint(copy_count * grid), copy_count, grid[:, None])
    neutral /= neutral.sum(axis=1, keepdims=True)
    emissions = Emissions.from_frequencies(allele_counts / coverage, coverage * 1.0, grid)
    constant = compute_saturated_log_likelihood(allele_counts, coverage)
    replicate_count = len(experiment.time_point_counts)
    for s in expected["s"].value_counts(sort=True)["s"][:8]:
        snps = np.flatnonzero(expected["s"] == s)
        selected_states = np.round(400 * compute_selected_frequency(grid, s), 3)[:, None]
        transition = np.maximum(1 - np.abs(selected_states - np.arange(401)), 0) @ neutral
        transitions = DualPrecisionArray.from_array(
            np.stack([np.linalg.matrix_power(transition, generation_count).T for generation_count, _ in intervals])
        )
        exact = compute_log_likelihoods(traversal, emissions, snps, transitions, np.full((1, 401), 1 / 401))[:, 0]
        actual = clear.compute_log_likelihood(experiment, allele_counts[snps], coverage[snps], s)
        assert (exact + constant[snps]) / replicate_count == pytest.approx(expected["alt"].to_numpy()[snps], rel=1e-6)
        assert (actual + constant[snps]) / replicate_count == pytest.approx(expected["alt"].to_numpy()[snps], rel=0.02)


@pytest.mark.reference
def test_s_is_accurate_at_reference_sweep_targets(reference):
    experiment, allele_counts, coverage, truth = load_peer_case(
        reference, "sim_sweep_subset", "../sim_sweep/truth", 1116
    )
    is_favoured = (truth["allele"].cast(pl.String) == truth["favoured"]).to_numpy()[:, None]
    favoured_counts = np.where(is_favoured, allele_counts, coverage - allele_counts)
    s = clear.estimate_intervals(experiment, favoured_counts, coverage)["s"]
    assert len(s) == 30
    assert np.sqrt(np.mean((s - 0.05) ** 2)) <= 0.014
