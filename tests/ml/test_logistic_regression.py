"""Weighted multinomial logistic regression, against its sampling distribution and scikit-learn."""

import numpy as np
import pytest
from scipy import special
from sklearn import linear_model

from sewall.ml import PRIOR_SD, LogisticRegression, logistic


def simulate_regression_data(rng):
    """Return features, classes from a logistic model, and weights as uneven as a kernel's on many statistics."""
    columns = rng.normal(size=(2, 1000))
    return columns, (np.eye(3, 2) @ columns + rng.gumbel(size=(3, 1000))).argmax(axis=0), rng.exponential(size=1000)


def test_standard_errors_match_sampling_distribution_of_log_odds():
    """Standard errors from the inverse information alone would be too small by a factor of 1.4."""
    rng, point = np.random.default_rng(1), np.full(2, 0.3)
    predictions = [LogisticRegression.fit(*simulate_regression_data(rng)).predict_log_odds(point) for _ in range(400)]
    log_odds, standard_errors = np.stack(predictions, axis=1)
    expected = special.logit(special.softmax(np.eye(3, 2) @ point))
    assert np.sqrt(np.mean(((log_odds - expected) / standard_errors) ** 2)) == pytest.approx(1, abs=0.08)


def test_iterative_solver_matches_dense_solver(monkeypatch):
    data = simulate_regression_data(np.random.default_rng(1))
    expected = LogisticRegression.fit(*data).predict_log_odds(np.ones(2))
    monkeypatch.setattr(logistic, "_MAX_DENSE_COEFFICIENTS", 0)
    np.testing.assert_allclose(LogisticRegression.fit(*data).predict_log_odds(np.ones(2)), expected, rtol=1e-3)


def test_penalised_fit_matches_scikit_learn_ridge():
    columns = np.random.default_rng(1).normal(size=(3, 90))
    model = LogisticRegression.fit(columns, columns.argmax(axis=0), np.ones(90))
    ridge = linear_model.LogisticRegression(alpha=3 / PRIOR_SD**2, tol=1e-10).fit(columns.T, columns.argmax(axis=0))
    np.testing.assert_allclose(model.predict_logits(np.ones(3)), ridge.decision_function([np.ones(3)])[0], atol=1e-5)
