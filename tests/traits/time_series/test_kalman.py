"""The Kalman filter's likelihood, against a dense multivariate normal density."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from support.time_series import (
    PAPER_PARAMETERS,
    build_example_table,
    build_model,
    compute_dense_moments,
    compute_log_likelihood,
)


def test_likelihood_matches_reference_value():
    values = np.array([[0.4, 0.1], [0.9, np.nan], [1.2, -0.3], [1.7, -0.8]])
    known = {"optima": np.tile([2.0, -1], (4, 1)), "start_time": 0.0, "start": 0.2}
    model = build_model(np.array([1, 2.5, 4, 8]), values, [0.01, 0.04], **known)
    assert compute_log_likelihood(model, 0.3, 0.5, 0.8, 0.04) == pytest.approx(2.5104847581, abs=1e-9)


@settings(max_examples=15)
@given(rates=st.tuples(*[st.just(0.0) | st.floats(0.02, 3)] * 3), plateau=st.floats(0, 2), seed=st.integers(0, 99))
def test_likelihood_matches_dense_normal_density(rates, plateau, seed):
    rng, (alpha, m0, c) = np.random.default_rng(seed), rates
    times, errors = np.cumsum(rng.uniform(0.05, 1, 6)), rng.uniform(0, 0.1, 12) * (seed % 2)
    moving = {"optima": (2, -1), "slopes": (0.5, 0.2), "start": 0.3, "plateau": plateau}
    mean, covariance = compute_dense_moments(times, alpha=alpha, m0=m0, c=c, sigma2=0.2, **moving)
    values, is_observed = rng.normal(mean, 0.3), ~np.isin(np.arange(12), [2, 7])
    expected = multivariate_normal(
        mean[is_observed], (covariance + np.diag(errors))[np.ix_(is_observed, is_observed)]
    ).logpdf(values[is_observed])
    means = np.r_[np.nan, np.nan, np.where(is_observed, values, np.nan)].reshape(-1, 2)
    optima = [2, -1] + np.r_[0, times][:, None] * [0.5, 0.2]
    known = {"optima": optima, "start_time": 0.0, "start": 0.3, "plateau": plateau}
    model = build_model(np.r_[0, times], means, np.r_[0, 0, errors].reshape(-1, 2), **known)
    assert compute_log_likelihood(model, alpha, m0, c, 0.2) == pytest.approx(expected, abs=1e-5)


def test_likelihood_restricted_matches_dense_form():
    times, values = (
        build_example_table()["time"].to_numpy()[1:7],
        build_example_table().select("z1", "z2").to_numpy()[1:7],
    )
    truth = PAPER_PARAMETERS | {"sigma2": 0.002}
    unit_parameters = [{"optima": (1, 0)}, {"optima": (0, 1)}, {"optima": (0, 0), "start": 1}]
    columns = np.column_stack([compute_dense_moments(times, **truth | parameters)[0] for parameters in unit_parameters])
    covariance = compute_dense_moments(times, **truth)[1] + 0.01 * np.eye(12)
    weighted = np.linalg.solve(covariance, columns)
    coefficients = np.linalg.solve(columns.T @ weighted, weighted.T @ values.ravel())
    unrestricted = multivariate_normal(columns @ coefficients, covariance).logpdf(values.ravel())
    model = build_model(times, values, 0.01, start_time=0.0)
    determinant_ratio = np.linalg.det(model.scale**2 * columns.T @ weighted) / np.linalg.det(columns.T @ columns)
    assert compute_log_likelihood(model, 0.05, 0.5, 0.1, 0.002) == pytest.approx(unrestricted, abs=1e-6)
    restricted = compute_log_likelihood(replace(model, is_restricted=True), 0.05, 0.5, 0.1, 0.002)
    assert restricted == pytest.approx(unrestricted - np.log(determinant_ratio) / 2, abs=1e-6)
