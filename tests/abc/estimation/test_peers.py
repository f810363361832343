"""Estimates compared with those of R's abc and abcrf on the same tables."""

import numpy as np
import polars as pl
import pytest

import sewall

pytestmark = pytest.mark.reference

LOG_OPTIONS = {"method": "regression", "transform": "mu=none; sigma2=log"}
LOGIT_OPTIONS = {"method": "regression", "bounds": {"mu": (0, 10), "sigma2": (0, 2)}}
OPTIONS_BY_CASE = {
    "rejection": {"method": "rejection"},
    "loclinear_log": LOG_OPTIONS | {"variance_correction": False},
    "loclinear_log_hcorr": LOG_OPTIONS,
    "loclinear_logit": LOGIT_OPTIONS | {"variance_correction": False},
    "loclinear_logit_hcorr": LOGIT_OPTIONS,
}


def read_tsv(path):
    return pl.read_csv(path, separator="\t")


def run_estimation(directory, **options):
    return sewall.abc.estimate(directory / "table.csv.gz", observed=directory / "observed.tsv", seed=1, **options)


@pytest.mark.parametrize("case", OPTIONS_BY_CASE)
def test_rejection_and_regression_match_r_abc(reference, case):
    directory = reference / "abc" / "musigma2"
    result = run_estimation(directory, nearest=0.05, **OPTIONS_BY_CASE[case])
    expected, columns = read_tsv(directory / "abc_summary.tsv").filter(case=case), ["q05", "median", "mean", "q95"]
    assert result.parameters[columns].to_numpy() == pytest.approx(expected[columns].to_numpy(), rel=0, abs=1e-10)
    assert (abs(result.parameters["mode"] - expected["mode"]) < 0.5 * result.parameters["sd"]).all()
    expected_rows = read_tsv(directory / "abc_accepted.tsv")
    peer_columns = {"abc_row": "row", "abc_distance": "distance"}
    if case != "rejection":
        peer_columns |= {"abc_weight": "weight", "mu": f"{case}.mu", "sigma2": f"{case}.sigma2"}
    for column, peer_column in peer_columns.items():
        expected_values = expected_rows[peer_column].to_numpy()
        assert result.accepted[column].to_numpy() == pytest.approx(expected_values, rel=0, abs=1e-10)


@pytest.mark.parametrize("method", ["network-forest", "regression"])
def test_estimate_approximates_exact_posterior_of_normal_sample(reference, method):
    directory, columns = reference / "abc" / "musigma2", ["mean", "q05", "median", "q95"]
    expected, actual = read_tsv(directory / "exact_posterior.tsv"), run_estimation(directory, method=method).parameters
    widths = (expected["q95"] - expected["q05"]).to_numpy()[:, None]
    assert np.abs((actual[columns].to_numpy() - expected[columns].to_numpy()) / widths).max() < 0.2


def test_forest_matches_abcrf(reference):
    """abcrf's values come from one seed, so each tolerance is a small fraction of the posterior's width."""
    directory = reference / "abc" / "snp"
    result = run_estimation(directory, scenario=3, method="forest", parameters="r,N3")
    for expected in read_tsv(directory / "abcrf_parameters.tsv").iter_rows(named=True):
        name, width = expected["parameter"], expected["q95"] - expected["q05"]
        actual = result.parameters.filter(parameter=name, observed=expected["dataset"]).row(0, named=True)
        for column, tolerance in {"mean": 0.05, "median": 0.06, "q05": 0.15, "q95": 0.15}.items():
            assert actual[column] == pytest.approx(expected[column], abs=tolerance * width), (expected, column)
        assert actual["sd"] == pytest.approx(expected["variance_cdf"] ** 0.5, rel=0.2)
        assert actual["local_rmse"] == pytest.approx(expected["variance"] ** 0.5, rel=0.2)
        errors = result.errors.filter(parameter=name).row(0, named=True)
        assert errors["rmse"] == pytest.approx(expected["oob_mse"] ** 0.5, rel=0.05)
        assert errors["nmae"] == pytest.approx(expected["oob_nmae"], rel=0.1)
