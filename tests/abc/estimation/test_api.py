"""The options, inputs and outputs of ``sewall abc estimate``."""

import functools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.abc_tables import LINEAR_STATISTICS, estimate_linear_model, simulate_linear_observed, simulate_linear_table

import sewall
from sewall import InputError
from sewall.abc import StatisticScaler
from sewall.abc.estimation import regression
from sewall.abc.table import blocks, io, subsample
from sewall.cli import main

METHODS = ["network-forest", "forest", "regression", "rejection"]
SMALL_TABLE = simulate_linear_table(50, 1)


@functools.cache
def estimate_serially(method):
    return estimate_linear_model(method=method, threads=1)


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize("method", METHODS)
def test_estimate_is_independent_of_thread_count(method, threads):
    actual = estimate_linear_model(method=method, threads=threads).tables()
    assert all(expected.equals(actual[name]) for name, expected in estimate_serially(method).tables().items())


@pytest.mark.parametrize("method", METHODS)
def test_estimate_ignores_constant_statistic(method):
    table = simulate_linear_table(400, 1).with_columns(fixed=0.3)
    result = estimate_linear_model(table, observed=simulate_linear_observed(1).with_columns(fixed=0.3), method=method)
    assert result.parameters["mean"].to_list() == pytest.approx(estimate_serially(method).parameters["mean"].to_list())
    assert result.notes == ["Not used, because they are constant in this scenario: fixed."]
    assert result.prior_check.fits.all()


@pytest.mark.parametrize(("method", "value"), [("forest", 50.0), ("network-forest", 1e300), ("regression", -1e300)])
def test_prior_check_flags_out_of_range_statistic(method, value):
    result = estimate_linear_model(observed=simulate_linear_observed(1).with_columns(s3=value), method=method)
    assert result.build_page().is_warning
    assert result.build_page().sections[-1].title == "Outlying statistics under the priors"
    assert "cannot be trusted" in result.summary()[0]
    assert "s3" in result.summary()[0]
    assert not result.parameters["fits"].any()


def test_streamed_regression_matches_in_memory_regression(tmp_path, monkeypatch):
    """The scaler is fixed, because a streamed table estimates it from a subsample."""
    path = tmp_path / "table.parquet"
    simulate_linear_table(3000, 1).with_columns(model=np.arange(3000) % 2).write_parquet(path)
    monkeypatch.setattr(regression, "fit_robust_scaler", lambda *_: StatisticScaler(np.zeros(8), np.ones(8)))
    options = {"method": "regression", "transform": "none", "scenario": 1, "nearest": 0.2}
    expected = estimate_linear_model(path, observed=simulate_linear_observed(9), **options)
    monkeypatch.setattr(io, "_MAX_IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(blocks, "_PARQUET_VALUES_PER_READ", 10_000)
    monkeypatch.setattr(subsample, "_MAX_SUBSAMPLE_ROWS", 400)
    monkeypatch.setattr(regression, "_MAX_BATCH_BYTES", 300_000)
    actual = estimate_linear_model(path, observed=simulate_linear_observed(9), **options)
    assert (actual.row_count, actual.accepted_count) == (1500, 300)
    assert actual.accepted["abc_row"].equals(expected.accepted["abc_row"])
    assert actual.parameters["median"].to_numpy() == pytest.approx(expected.parameters["median"].to_numpy(), abs=1e-9)


def test_estimate_command_reads_csv_with_several_scenarios(tmp_path, capsys):
    table = simulate_linear_table(600, 1).with_columns(Model=np.repeat(["one", "two"], 300))
    table, observed = table.with_columns(b=pl.when(pl.col("Model") == "two").then("b")), simulate_linear_observed(2)
    table.write_csv(tmp_path / "table.csv", separator=";", decimal_comma=True, null_value="NA")
    observed[LINEAR_STATISTICS[::-1]].with_columns(site=np.array(["x", "=y"])).write_csv(tmp_path / "observed.csv")
    options = ["--observed", tmp_path / "observed.csv", "--scenario", "one", "--derived", "twice=2*sharp", "--seed", 1]
    main(list(map(str, ["abc", "estimate", tmp_path / "table.csv", *options, "--out", tmp_path / "out"])))
    assert "of scenario one" in capsys.readouterr().out
    actual = pl.read_csv(tmp_path / "out" / "parameters.tsv", separator="\t")
    assert actual["parameter"].to_list() == ["sharp", "vague", "a", "unseen", "twice"] * 2
    assert actual["observed"].unique(maintain_order=True).to_list() == ["x", "'=y"]
    expected = estimate_linear_model(table, observed=observed, scenario="one", derived="twice=2*sharp", trees=500)
    assert actual["mean"].to_list() == pytest.approx(expected.parameters["mean"].to_list())
    assert "Raynal L" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_rerun_is_refused_after_parameter_values_change(tmp_path):
    for _ in range(2):
        estimate_linear_model(out=tmp_path, report=False)
    with pytest.raises(InputError, match="differs in table's parameters"):
        estimate_linear_model(simulate_linear_table(400, 1).with_columns(pl.col("a") * 2), out=tmp_path)


def test_scenario_defaults_to_choice_of_finished_run(study_file, tmp_path):
    sewall.scenarios.run(study_file, rows=200, trees=10, seed=1, out=tmp_path / "run", report=False)
    (choice,) = json.loads((tmp_path / "run" / "result.json").read_text(encoding="utf-8"))["choices"]
    result = sewall.abc.estimate(tmp_path / "run", method="rejection")
    assert result.scenario == choice["chosen"]
    assert "chose" in result.notes[0]


def test_estimate_accepts_pandas_objects():
    table, observed = simulate_linear_table(400, 1), simulate_linear_observed(1, seed=2)
    frame, series = pd.DataFrame(table.to_dict(as_series=False)), pd.Series(observed.row(0, named=True))
    expected = sewall.abc.estimate(table, observed=observed, method="rejection", seed=1).parameters
    assert sewall.abc.estimate(frame, observed=series, method="rejection", seed=1).parameters.equals(expected)


def test_misspelt_statistic_is_not_estimated_as_parameter():
    table, observed = simulate_linear_table(400, 1).rename({"s0": "logvar"}), {"s1": 0.1, "s2": 0.3}
    with pytest.raises(InputError, match=r"no statistic 'log_var'. Did you mean 'logvar'"):
        sewall.abc.estimate(table, observed=observed | {"log_var": 0.2}, method="rejection")
    result = sewall.abc.estimate(table, observed=observed | {"altitude": 0.2}, method="rejection")
    assert "no such statistic: altitude" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": simulate_linear_table(19, 1)}, "19 rows"),
        ({"table": SMALL_TABLE[LINEAR_STATISTICS]}, "no parameter"),
        ({"table": SMALL_TABLE.with_columns(scenario=np.arange(50) % 2)}, "Name it with --scenario"),
        ({"table": SMALL_TABLE.with_columns(s2=pl.col("s2").sqrt())}, "'s2' is nan"),
        ({"table": SMALL_TABLE.with_columns(a=pl.when(pl.col("a") < 1).then("a"))}, r"line \d+: 'a' is empty"),
        ({"scenario": "2"}, "no scenario '2'"),
        ({"parameters": "sharp,vage"}, "Did you mean 'vague'"),
        ({"derived": "x=a/c"}, "no parameter 'c'"),
        ({"derived": "x=log(a)"}, r"log\(a\) is not a finite number when a is -"),
        ({"derived": "a=2*b"}, "another parameter of that name"),
        ({"derived": "x=a; x=b"}, "given twice"),
        ({"nearest": 100}, "uses all rows"),
        ({"transform": "log"}, "no effect"),
        ({"method": "regression", "nearest": 10}, "needs at least 18"),
        ({"method": "rejection", "nearest": 401}, "only 400 rows"),
        ({"method": "regression", "transform": "log"}, "no logarithm"),
        ({"method": "regression", "bounds": "a=1"}, "lower and the upper"),
        ({"method": "regression", "bounds": "a=50,60"}, "must hold some"),
        ({"method": "regression", "bounds": "aa=0,1"}, "Did you mean 'a'"),
    ],
)
def test_estimate_rejects_invalid_input(options, message):
    with pytest.raises(InputError, match=message):
        estimate_linear_model(**options)
