"""Rejection, logistic regression and ABC-LDA, against R, scikit-learn and an exact posterior."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from support.abc_tables import choose_by_rejection, get_probabilities, simulate_shifted_normals

import sewall
from sewall import InputError
from sewall.abc.choice import neighbourhoods
from sewall.abc.table import subsample
from sewall.cli import main

METHODS = ["rejection", "logistic", "lda"]
REGRESSION_METHODS = ["logistic", "lda"]


def simulate_observed(row_count, **options):
    return simulate_shifted_normals(row_count, seed=1, **options).drop("scenario")


@pytest.mark.reference
@pytest.mark.parametrize("tolerance", [0.01, 0.05])
@pytest.mark.parametrize(
    ("method", "column", "max_error"),
    [("rejection", "rejection", 1e-12), ("logistic", "weighted_multinom", 1e-5), ("lda", "weighted_multinom", 1e-5)],
)
def test_choose_matches_r_abc_on_human_data(reference, tolerance, method, column, max_error):
    """Two discriminant axes span both statistics. R's optimiser stops up to 6e-6 short of the maximum."""
    directory = reference / "abc" / "human"
    result = choose_by_rejection(directory / "table.csv.gz", directory / "observed.tsv", method, nearest=tolerance)
    expected = pl.read_csv(directory / "postpr.tsv", separator="\t").filter(tol=tolerance)
    joined = expected.join(result.probabilities, left_on=["population", "model"], right_on=["observed", "scenario"])
    assert len(joined) == 9
    assert joined["votes"].to_list() == joined["accepted"].to_list()
    np.testing.assert_allclose(joined["probability"], joined[column], rtol=0, atol=max_error)


@pytest.mark.parametrize("statistic_count", [6, 60])
@pytest.mark.parametrize("method", REGRESSION_METHODS)
def test_regression_matches_scikit_learn(method, statistic_count):
    table = simulate_shifted_normals(6000, statistic_count, 4)
    observed = simulate_observed(2, statistic_count=statistic_count, class_count=4)
    values, classes = table.drop("scenario").to_numpy(), table["scenario"].to_numpy()
    scale = stats.median_abs_deviation(values)
    probabilities = get_probabilities(choose_by_rejection(table, observed, method, nearest=3000))
    for actual, target in zip(probabilities, observed.to_numpy(), strict=True):
        distances = np.linalg.norm((values - target) / scale, axis=1)
        accepted = np.argsort(distances)[:3000]
        x, y = values[accepted] - target, classes[accepted]
        weights = 1 - (distances[accepted] / distances[accepted].max()) ** 2
        if method == "lda":  # scikit-learn's analysis takes no weights, so rows are repeated in proportion to them
            repeats = np.rint(40 * weights / weights.mean()).astype(int)
            x = x @ LinearDiscriminantAnalysis().fit(x.repeat(repeats, axis=0), y.repeat(repeats)).scalings_
        model = LogisticRegression(alpha=0, solver="newton-cg", tol=1e-10).fit(x, y, sample_weight=weights)
        np.testing.assert_allclose(actual, special.softmax(model.intercept_), atol=2e-3 if method == "lda" else 1e-5)


def test_rejection_intervals_match_scipy_wilson_intervals():
    table, observed = simulate_shifted_normals(3000, shift=3), {"s0": 3, "s1": 1, "s2": 0, "s3": 0}
    (choice,) = choose_by_rejection(table, observed, "rejection").choices
    assert min(choice.votes.values()) == 0
    for name, count in choice.votes.items():
        assert choice.intervals[name] == pytest.approx(stats.binomtest(count, 200).proportion_ci(method="wilson"))


@pytest.mark.parametrize("method", METHODS)
def test_prior_error_matches_test_set_error(method):
    """With few accepted rows and weak statistics, a test row that accepted itself would bias the error down."""
    table, test_set = simulate_shifted_normals(3000, 8), simulate_shifted_normals(600, 8, seed=1)
    result = choose_by_rejection(table, test_set.drop("scenario"), method, nearest=30, pseudo_observed=600)
    expected = np.mean([int(choice.chosen) for choice in result.choices] != test_set["scenario"].to_numpy())
    assert abs(result.prior_error - expected) < 3 * 2**0.5 * result.prior_error_se
    assert result.confusion_counts.sum(axis=1).tolist() == [200] * 3


def test_lda_approximates_exact_posterior():
    observed = simulate_observed(30)
    expected = special.softmax(1.2 * observed.to_numpy()[:, :3], axis=1)
    result = choose_by_rejection(simulate_shifted_normals(30_000), observed, "lda", nearest=0.2)
    assert np.abs(get_probabilities(result) - expected).mean() < 0.015


@pytest.mark.parametrize("method", REGRESSION_METHODS)
def test_regression_is_penalised_under_complete_separation(method):
    values = np.random.default_rng(1).normal(size=(4000, 2))
    table = pl.DataFrame(values[np.abs(values[:, 0]) > 0.05], ["x", "y"])
    table = table.with_columns(scenario=(pl.col("x") > 0).cast(int))
    result = choose_by_rejection(table, pl.DataFrame({"x": [0.0, 0.15, 2.5], "y": 0.0}), method)
    on_boundary, near_boundary, distant = result.choices
    assert on_boundary.penalised
    assert 0.01 < on_boundary.intervals["1"][0] < 0.5 < on_boundary.intervals["1"][1] < 0.99
    assert 0.9 < near_boundary.probabilities["1"] < 1
    assert (distant.probabilities["0"], distant.intervals["0"][0]) == (0, 0)
    assert distant.intervals["0"][1] > 0.01
    assert "weak prior" in result.summary()[-1]


@pytest.mark.parametrize("method", REGRESSION_METHODS)
def test_regression_ignores_collinear_and_constant_statistics(method):
    """Every statistic is duplicated, so that all distances change by the same factor."""
    table, observed = simulate_shifted_normals(3000), simulate_observed(3)
    redundant = [(pl.col("^s\\d$") * 3 + 1).name.suffix("_copy"), pl.lit(0.1).alias("constant")]
    expected = choose_by_rejection(table, observed, method, nearest=400)
    actual = choose_by_rejection(table.with_columns(redundant), observed.with_columns(redundant), method, nearest=400)
    np.testing.assert_allclose(get_probabilities(actual), get_probabilities(expected), atol=1e-5)


@settings(max_examples=25)
@given(
    method=st.sampled_from(METHODS),
    accepted_count=st.integers(2, 59),
    statistic_count=st.integers(1, 12),
    class_count=st.integers(2, 6),
    decimals=st.integers(0, 3),
    seed=st.integers(0, 99),
)
def test_probabilities_lie_within_their_intervals(method, accepted_count, statistic_count, class_count, decimals, seed):
    table = simulate_shifted_normals(62, statistic_count, class_count, seed)
    table = table.with_columns(pl.col(pl.Float64).round(decimals))
    actual = choose_by_rejection(table[2:], table[:2].drop("scenario"), method, nearest=accepted_count).probabilities
    assert actual["probability"].sum() == pytest.approx(2)
    assert actual.select(pl.col("probability").is_between("low", "high").all()).item()
    assert actual["low"].min() >= 0
    assert actual["high"].max() <= 1
    assert actual["votes"].sum() == 2 * accepted_count


@pytest.mark.parametrize("method", METHODS)
def test_choose_is_independent_of_batch_size_and_thread_count(method, monkeypatch):
    table, observed = simulate_shifted_normals(4000, class_count=4), simulate_observed(5)
    options = {"groups": "a=1,2; b=4", "pseudo_observed": 40}
    expected = choose_by_rejection(table, observed, method, threads=1, **options)
    monkeypatch.setattr(neighbourhoods, "_MAX_BATCH_BYTES", 500_000)
    monkeypatch.setattr(neighbourhoods, "BLOCK_VALUE_COUNT", 1000)
    actual = choose_by_rejection(table, observed, method, threads=3, **options)
    np.testing.assert_allclose(get_probabilities(actual), get_probabilities(expected), atol=1e-6)
    assert (actual.row_count, actual.prior_error) == (3000, expected.prior_error)


def test_subsample_of_large_table_includes_every_class(monkeypatch):
    monkeypatch.setattr(subsample, "_MAX_SUBSAMPLE_ROWS", 1000)
    table = simulate_shifted_normals(4000, class_count=4, shift=4)
    result = choose_by_rejection(table, {"s0": 0, "s1": 0, "s2": 0, "s3": 4}, "lda")
    assert (result.choices[0].chosen, result.prior_error) == ("4", 0)
    assert result.confusion_counts.diagonal().all()


def test_prior_check_rejects_out_of_range_statistic():
    result = choose_by_rejection(simulate_shifted_normals(3000), {"s0": 0, "s1": 0, "s2": 0, "s3": 40}, "lda")
    assert result.summary()[0].startswith("No scenario fits")
    assert result.choices[0].outlying_statistics == ["s3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "forest", "nearest": 0.1}, "uses all rows"),
        ({"method": "lda", "replicates": 3}, "Leave out --replicates"),
        ({"method": "lda", "nearest": 300}, "not all"),
        ({"method": "lda", "nearest": 0.001}, "two at least"),
        ({"method": "lda", "nearest": 2.5}, "integer number"),
    ],
)
def test_choose_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        sewall.abc.choose(simulate_shifted_normals(300), observed=simulate_observed(1), **options)


def test_commands_accept_lda_options(study_file, tmp_path):
    options = ["--method", "lda", "--tolerance", "0.25", "--pseudo-observed", "30", "--seed", "1", "--out"]
    main(["scenarios", "simulate", str(study_file), "--rows", "2000", "--out", str(tmp_path / "table"), "--no-report"])
    main(["abc", "choose", str(tmp_path / "table"), *options, str(tmp_path / "choice")])
    main(["scenarios", "run", str(study_file), "--rows", "2000", "--no-report", *options, str(tmp_path / "run")])
    for directory in ("choice", "run"):
        result = json.loads((tmp_path / directory / "result.json").read_text(encoding="utf-8"))
        assert sum(result["choices"][0]["votes"].values()) == result["accepted_rows"] == 500
        assert sum(result["choices"][0]["probabilities"].values()) == pytest.approx(1)
    assert "Estoup A, Lombaert E" in (tmp_path / "choice" / "report.html").read_text(encoding="utf-8")
