"""Scenario choice by forests, on a problem whose exact posterior is known."""

import numpy as np
import polars as pl
import pytest
import scipy.stats
from support.abc_tables import MIXTURE_STATISTICS, get_probabilities, is_correct_choice, simulate_mixture_table

import sewall
from sewall import InputError

METHODS = ["network-forest", "forest"]


@pytest.fixture(scope="module")
def test_set():
    """Rows that are not in the reference table, and their exact posterior probabilities."""
    return simulate_mixture_table(6000, 2)


@pytest.fixture(scope="module")
def results(test_set):
    table, _ = simulate_mixture_table(9000, 1)
    return {method: sewall.abc.choose(table, observed=test_set[0], method=method, seed=1) for method in METHODS}


def run_choice(row_count=3000, observed=None, **options):
    table, _ = simulate_mixture_table(row_count, 1)
    observed = table.head(1) if observed is None else observed
    return sewall.abc.choose(table, observed=observed, **{"trees": 50, "seed": 1} | options)


def test_network_forest_approximates_exact_posterior(results, test_set):
    observed, expected = test_set
    errors = {method: np.abs(get_probabilities(result) - expected).mean() for method, result in results.items()}
    assert errors["network-forest"] < errors["forest"]
    assert is_correct_choice(results["network-forest"], observed).mean() > expected.max(axis=1).mean() - 0.02


@pytest.mark.parametrize("method", METHODS)
def test_prior_error_matches_test_set_error(results, test_set, method):
    expected = 1 - is_correct_choice(results[method], test_set[0]).mean()
    assert results[method].prior_error == pytest.approx(expected, abs=0.025)
    assert get_probabilities(results[method]).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(("lower", "upper"), [(0.4, 0.6), (0.7, 0.9), (0.9, 1)])
def test_network_forest_probabilities_are_calibrated(results, test_set, lower, upper):
    probabilities = get_probabilities(results["network-forest"]).max(axis=1)
    is_in_bin = (probabilities > lower) & (probabilities <= upper)
    accuracy = is_correct_choice(results["network-forest"], test_set[0])[is_in_bin].mean()
    assert accuracy == pytest.approx(probabilities[is_in_bin].mean(), abs=0.04)


def test_abc_rf_probability_predicts_misclassification(results, test_set):
    probabilities = np.array([choice.probability for choice in results["forest"].choices])
    is_correct = is_correct_choice(results["forest"], test_set[0])
    assert probabilities.mean() == pytest.approx(is_correct.mean(), abs=0.03)
    assert is_correct[probabilities > 0.85].mean() > 0.8 > is_correct[probabilities < 0.6].mean()


def test_prior_check_has_low_false_rejection_rate(results):
    assert 0 < np.mean([not choice.fits for choice in results["forest"].choices]) < 0.025


@pytest.mark.parametrize("row_count", [150, 3000])
def test_prior_check_rejects_out_of_range_statistic(row_count):
    result = run_choice(row_count, simulate_mixture_table(3, 5)[0].head(1).with_columns(s3=500.0))
    assert not result.choices[0].fits
    assert result.choices[0].outlying_statistics[0] == "s3"
    assert result.summary()[0].startswith("No scenario fits")
    assert "s3" in result.build_page().answer
    assert result.build_page().is_warning


def test_prior_check_rejects_impossible_combination_of_typical_values():
    table = simulate_mixture_table(6000, 1)[0].with_columns(duplicate=pl.col("s0"))
    observed = table.median().with_columns(s0=table["s0"].quantile(0.05), duplicate=table["s0"].quantile(0.95))
    (choice,) = sewall.abc.choose(table, observed=observed, trees=20, seed=1).choices
    assert not choice.fits
    assert set(choice.outlying_statistics[:2]) == {"s0", "duplicate"}


def test_constant_statistic_is_ignored_unless_observed_value_differs():
    table = simulate_mixture_table(1500, 1)[0].with_columns(fixed=0.3)
    result = sewall.abc.choose(table, observed=table[[0, 0]].with_columns(fixed=np.array([0.3, 0.4])), trees=20, seed=1)
    assert result.statistics == MIXTURE_STATISTICS
    assert [(choice.fits, choice.outlying_statistics) for choice in result.choices] == [(True, []), (False, ["fixed"])]


def test_learning_curve_flags_small_table():
    assert not run_choice(300).learning_curves.has_enough_rows


def test_learning_curve_accepts_table_with_separable_scenarios():
    scenario_code = pl.col("scenario").str.len_chars() + (pl.col("scenario") == "wide")
    table = simulate_mixture_table(9000, 1)[0].with_columns(scenario_code=scenario_code)
    curves = sewall.abc.choose(table, observed=table.head(1), trees=50, seed=1).learning_curves
    assert curves.has_enough_rows
    assert curves.error_by_rows["rows"].to_list() == [2250, 4500, 9000]


def test_uninformative_statistic_has_importance_of_noise():
    table = simulate_mixture_table(3000, 1)[0].with_columns(uninformative=np.random.default_rng(9).normal(size=3000))
    importance = sewall.abc.choose(table, observed=table.head(1), method="forest", seed=1).importance
    noise = importance.filter(kind="noise")["importance"]
    assert len(noise) == 5
    assert importance.filter(column="uninformative")["importance"][0] == pytest.approx(noise.mean(), rel=0.15)
    assert importance["column"][0] == "LD1"


def test_groups_pool_their_scenarios():
    result = run_choice(groups="round=near,far; wide")
    assert result.scenarios == ["round", "wide"]
    assert result.confusion_counts.sum(axis=1).tolist() == [2000, 1000]


def test_scenario_subset_reaches_bayes_error():
    result = run_choice(scenarios=["far", "near"])
    assert (result.scenarios, result.row_count) == (["far", "near"], 2000)
    assert result.prior_error == pytest.approx(scipy.stats.norm.sf(np.hypot(1.5, 1.5) / 2), abs=0.04)


def test_replicates_report_mean_and_standard_deviation():
    result = run_choice(replicates=3)
    assert len(set(result.prior_errors)) > 1
    assert result.prior_error_sd == pytest.approx(np.std(result.prior_errors, ddof=1))
    assert max(result.choices[0].probability_sd.values()) > 0
    assert sum(result.choices[0].votes.values()) == 150


@pytest.mark.parametrize("method", METHODS)
def test_choose_is_independent_of_thread_count(method):
    expected, actual = (run_choice(9000, method=method, threads=threads) for threads in (1, 3))
    assert actual.to_dict() == expected.to_dict()
    assert all(table.equals(actual.tables()[name]) for name, table in expected.tables().items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenarios": ["near", "fra"]}, "Did you mean 'far'"),
        ({"scenarios": ["near"]}, "two or more"),
        ({"groups": "near,far;far"}, "in two groups"),
        ({"groups": "a=near; a=far"}, "'a' is given twice"),
        ({"method": "forrest"}, "Did you mean 'forest'"),
        ({"trees": 0}, "trees is 0"),
        ({"threads": 0}, "threads is 0"),
        ({"row_count": 9}, "3 rows of 'near'"),
        ({"observed": pl.DataFrame({"other": [1.0]})}, "same names"),
        ({"observed": pl.DataFrame({"s0": [np.nan]})}, "finite number"),
    ],
)
def test_choose_rejects_invalid_input(options, message):
    with pytest.raises(InputError, match=message):
        run_choice(**options)
