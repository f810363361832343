"""Properties that all model-based tests share."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.selection_models import (
    GENERATIONS,
    METHOD_MODULES,
    build_experiment,
    make_frequencies,
    score_snps,
    simulate_counts,
)

# Pairs of allele count and coverage.
SAMPLE_STRATEGY = st.sampled_from([0, 1, 30, 10**6]).flatmap(
    lambda depth: st.tuples(st.integers(0, depth), st.just(depth))
)


@pytest.mark.parametrize("name", ["lls", "clear"])
@pytest.mark.parametrize("h", [0.1, 0.9])
def test_dominance_is_used_or_estimated(name, h):
    counts = simulate_counts(
        build_experiment([GENERATIONS] * 4, 2000), make_frequencies(30, 0.15, 0.3), 0.15, h, depth=150
    )
    fixed_h = score_snps(name, build_experiment([GENERATIONS] * 4, 2000, dominance=h), *counts)
    estimated_h = score_snps(name, build_experiment([GENERATIONS] * 4, 2000, dominance=math.nan), *counts)
    assert "h" not in fixed_h
    assert [np.median(fixed_h["s"]), np.median(estimated_h["s"])] == pytest.approx([0.15, 0.15], abs=0.015)
    assert np.median(estimated_h["h"]) == pytest.approx(h, abs=0.1)


@pytest.mark.parametrize("name", ["lls", "slattice", "wfabc", "clear"])
def test_p_values_are_calibrated_with_drift_pooling_and_shared_founder(name):
    experiment = build_experiment(
        [[0, 10, 20, 30], [0, 15, 30], [0, 10, 25]], [512, 200, 900], 100, shared_founder=True
    )
    depth = np.random.default_rng(4).poisson(np.resize([70, 50, 90], 8), (1500, 8))
    counts = simulate_counts(experiment, make_frequencies(1500, 0.15, 0.4), depth=depth)
    assert 0.03 < np.mean(score_snps(name, experiment, *counts)["log_p"] < math.log(0.05)) < 0.07


@pytest.mark.parametrize("name", ["lls", "slattice", "wfabc", "clear"])
@pytest.mark.parametrize(("ploidy", "copy_count", "depth"), [(1, 1000, 128), (2, math.inf, 10**6), (2, 4000, 10**6)])
def test_s_uses_common_fitness_convention(name, ploidy, copy_count, depth):
    experiment = build_experiment([[0, 10, 20, 30]], copy_count, ploidy=ploidy)
    outcome = score_snps(name, experiment, *simulate_counts(experiment, [0.3] * 60, 0.08, depth=depth))
    assert np.median(outcome["s"]) == pytest.approx(0.08, rel=0.15)
    assert -math.inf < outcome["log_p"].min() <= np.median(outcome["log_p"]) < math.log(0.02)


@pytest.mark.parametrize("name", METHOD_MODULES)
def test_sample_without_reads_is_ignored(name):
    experiment = build_experiment([[0, 10, 20, 30, 40]])
    truncated_experiment = build_experiment([[0, 10, 20, 30]])
    allele_counts, coverage = simulate_counts(experiment, make_frequencies(5, 0.3, 0.35), 0.05)
    allele_counts[:, 4] = coverage[:, 4] = 0
    tolerance = 0.002 if name in ("bbgp", "clear") else 0  # their search grids depend on the last generation
    actual = score_snps(name, experiment, allele_counts, coverage)
    expected = score_snps(name, truncated_experiment, allele_counts[:, :4], coverage[:, :4])
    assert actual["statistic"] == pytest.approx(
        expected["statistic"], rel=0.02 if name == "bbgp" else 0.002, abs=tolerance
    )


@pytest.mark.parametrize("name", METHOD_MODULES)
def test_uninformative_snps_yield_nan(name):
    coverage = np.array([[50, 50, 50], [50, 60, 70], [0, 0, 0], [0, 50, 0]], np.int32)
    allele_counts = np.array([[0, 0, 0], [50, 60, 70], [0, 0, 0], [0, 20, 0]], np.int32)
    outcome, empty_outcome = (
        score_snps(name, build_experiment([[0, 5, 10]]), allele_counts[:snp_count], coverage[:snp_count])
        for snp_count in (4, 0)
    )
    assert np.isnan(list(outcome.values())).all()
    assert {column: values.shape for column, values in empty_outcome.items()} == dict.fromkeys(outcome, (0,))


@pytest.mark.parametrize("name", METHOD_MODULES)
def test_outcome_is_valid_and_independent_of_batch(name):
    experiment = build_experiment([[0, 4, 12], [0, 12]], 200, 300, shared_founder=True)
    scorer = METHOD_MODULES[name].build_scorer(
        experiment.select_line(0) if name in ("slattice", "wfabc") else experiment, 1
    )

    @settings(max_examples=12)
    @given(st.lists(st.lists(SAMPLE_STRATEGY, min_size=4, max_size=4), min_size=2, max_size=3))
    def check_outcome(snps):
        allele_counts, coverage = np.array(snps, np.int32).transpose(2, 0, 1)
        outcome = scorer(allele_counts, coverage)
        single_snp_outcome = scorer(allele_counts[-1:], coverage[-1:])
        assert not np.isinf(list(outcome.values())).any()
        assert not (outcome["statistic"] < 0).any()
        assert not np.any(outcome.get("log_p", 0) > 0)
        assert outcome["statistic"][-1] == pytest.approx(
            single_snp_outcome["statistic"][0], rel=1e-3, abs=1e-3, nan_ok=True
        )

    check_outcome()
