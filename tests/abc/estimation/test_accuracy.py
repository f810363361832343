"""Parameter estimation on problems whose exact posterior or prior support is known."""

import numpy as np
import polars as pl
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from support.abc_tables import (
    LINEAR_STATISTICS,
    NOISE_SD,
    compute_linear_posterior,
    estimate_linear_model,
    get_posterior_summary,
    simulate_linear_observed,
    simulate_linear_table,
)

import sewall

METHODS = ["network-forest", "forest", "regression", "rejection"]


@pytest.fixture(scope="module")
def test_set():
    return simulate_linear_table(2000, 2).with_columns(total=pl.col("a") + pl.col("b"))


@pytest.fixture(scope="module")
def results(test_set):
    table = simulate_linear_table(6000, 1)
    options = {"observed": test_set[LINEAR_STATISTICS], "derived": "total=a+b", "trees": 150, "seed": 1}
    return {method: sewall.abc.estimate(table, method=method, **options) for method in METHODS}


@pytest.mark.parametrize("name", NOISE_SD)
def test_network_forest_approximates_exact_posterior(results, test_set, name):
    mean, sd = compute_linear_posterior(test_set, name)
    errors = {
        method: np.median(np.abs(get_posterior_summary(result, name, "mean") - mean)) / sd
        for method, result in results.items()
    }
    assert errors["network-forest"] < min(0.3, errors["forest"], errors["rejection"])
    lower, upper, mode = (get_posterior_summary(results["network-forest"], name, key) for key in ("q05", "q95", "mode"))
    assert np.median(upper - lower) == pytest.approx(2 * scipy.stats.norm.ppf(0.95) * sd, rel=0.2)
    assert np.median(np.abs(mode - mean)) < 0.4 * sd


@pytest.mark.parametrize("method", METHODS)
def test_reported_error_and_coverage_match_test_set(results, test_set, method):
    result = results[method]
    for reported in result.errors.iter_rows(named=True):
        name, true_values = reported["parameter"], test_set[reported["parameter"]].to_numpy()
        lower, upper, mean = (get_posterior_summary(result, name, key) for key in ("q05", "q95", "mean"))
        coverage = np.mean((lower <= true_values) & (true_values <= upper))
        assert reported["coverage"] == pytest.approx(coverage, abs=0.04)
        assert reported["rmse"] == pytest.approx(np.std(mean - true_values), rel=0.2)
        assert method != "network-forest" or 0.88 <= coverage <= 0.95
    assert result.uninformed == ["unseen"]
    assert any("next to nothing about unseen" in line for line in result.summary())


@pytest.mark.parametrize("method", ["network-forest", "regression"])
def test_joint_sample_preserves_correlation_and_marginals(results, method):
    result = results[method]
    samples = result.posterior.group_by("observed", maintain_order=True)
    correlations = samples.agg(correlation=pl.corr("a", "b"))["correlation"]
    assert correlations.median() == pytest.approx(-1 / (1 + NOISE_SD["total"] ** 2), abs=0.03)
    assert (result.posterior["total"] == result.posterior["a"] + result.posterior["b"]).all()
    for name in ("sharp", "a", "total"):
        sd = get_posterior_summary(result, name, "sd")[:100]
        for column, level in {"q05": 0.05, "median": 0.5, "q95": 0.95}.items():
            actual = samples.agg(pl.col(name).quantile(level))[name].to_numpy()
            expected = get_posterior_summary(result, name, column)[:100]
            assert np.median(np.abs((actual - expected) / sd)) < 0.2, (name, column)


def simulate_constrained_table(row_count, seed):
    """Return a table with two ordered integer parameters, a bounded one and a constant."""
    rng = np.random.default_rng(seed)
    early, late = np.sort(rng.integers(1, 60, size=(2, row_count)), axis=0) + np.array([[0], [1]])
    proportion = rng.uniform(0.1, 0.9, row_count)
    statistics = np.array([late - early, late, 30 * proportion]) + rng.normal(size=(3, row_count)) * [[3], [9], [3]]
    parameters = {"early": early, "late": late, "proportion": proportion, "fixed": 7.0}
    return pl.DataFrame(parameters | dict(zip("xyz", statistics, strict=True)))


@settings(max_examples=12)
@given(st.sampled_from(METHODS), st.sampled_from([20, 45, 600]), st.lists(st.floats(-200, 200), min_size=3, max_size=3))
def test_estimates_lie_within_prior_support(method, row_count, observed_values):
    table = simulate_constrained_table(row_count, 1).with_columns(ratio=7 * pl.col("early") / pl.col("late"))
    observed, derived = dict(zip("xyz", observed_values, strict=True)), "ratio = fixed * early / late"
    result = sewall.abc.estimate(table, observed=observed, method=method, derived=derived, trees=25, seed=1)
    sample, quantile_columns = result.posterior, ("q025", "q05", "q25", "median", "q75", "q95", "q975")
    for name in ("early", "late", "proportion", "ratio"):
        quantiles = [get_posterior_summary(result, name, column) for column in quantile_columns]
        assert (np.diff(np.ravel(quantiles)) >= 0).all()
        point_estimates = [get_posterior_summary(result, name, column) for column in ("mean", "mode")]
        values = np.concatenate([*quantiles, *point_estimates, sample[name]])
        assert table[name].min() - 1e-12 <= values.min() <= values.max() <= table[name].max() + 1e-12
    assert (sample["early"] < sample["late"]).all()
    assert (sample["early"] % 1 == 0).all()
    assert (sample["ratio"] == sample["fixed"] * sample["early"] / sample["late"]).all()
    assert "never vary in this scenario: fixed" in result.notes[0]


def test_parameter_identified_up_to_sign_is_informed():
    noisy_magnitude = pl.col("a").abs() + 0.1 * pl.col("unseen")
    table = simulate_linear_table(3000, 1).select("a", s1="sharp", s2="vague", s0=noisy_magnitude)
    result = sewall.abc.estimate(table, observed=table.head(1).drop("a").with_columns(s0=1.5), seed=1)
    assert not result.uninformed
    assert result.parameters["q25", "q75"].row(0) == pytest.approx((-1.5, 1.5), abs=0.25)


def test_many_noise_statistics_inform_no_parameter():
    values = np.random.default_rng(1).normal(size=(404, 300))
    table = pl.DataFrame(values, [f"s{index}" for index in range(404)], orient="col")
    result = sewall.abc.estimate(table, observed=table[:1, 4:], seed=1)
    assert len(result.uninformed) == 4
    assert result.errors["rmse"].to_numpy() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("method", ["network-forest", "regression"])
def test_estimate_tolerates_duplicate_statistic(method):
    table = simulate_linear_table(3000, 1).with_columns(duplicate="s0")
    observed = simulate_linear_observed(1).with_columns(duplicate="s0")
    result = estimate_linear_model(table, observed=observed, method=method)
    (mean,), sd = compute_linear_posterior(observed, "vague")
    assert get_posterior_summary(result, "vague", "mean") == pytest.approx(mean, abs=0.5 * sd)
