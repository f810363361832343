"""The minimisation of the deviance, against SciPy."""

import numpy as np
import pytest
from scipy import optimize
from support.spectra import build_layout

from sewall.data import BlockSpectra
from sewall.spectrum import Observations, minimise_deviance

COUNTS = np.random.default_rng(1).poisson(900 / np.arange(1, 10) ** 0.7)
OBSERVATIONS = Observations.from_spectra(
    [BlockSpectra(layout=build_layout([10]), counts=np.pad(COUNTS, 1)[None] * 1.0, is_folded=False)],
    has_mutation_rate=False,
)


def predict_power_law(points):
    return np.exp(points[:, :1]) * np.arange(1, 10) ** -points[:, 1:]


@pytest.mark.parametrize(("max_exponent", "max_sum"), [(3, 20), (0.5, 20), (3, 7)])
def test_minimum_matches_scipy_within_bounds_and_constraints(max_exponent, max_sum):
    def penalise(points):
        margins = max_sum - points.sum(axis=1, keepdims=True)
        return np.where(margins[:, 0] > 0, 0, np.inf), margins

    bounds, starts = np.array([[0, 0], [12, max_exponent]]), np.array([[1, 0.1], [6.5, 0.4]])
    fits = minimise_deviance(predict_power_law, starts, bounds, OBSERVATIONS, penalty=penalise)

    def compute_loss(point):
        (means,) = predict_power_law(point[None]) + 0.5
        return (means - (COUNTS + 0.5) * np.log(means)).sum() / 1000

    constraint = optimize.LinearConstraint([1, 1], ub=max_sum)
    expected = optimize.minimize(compute_loss, starts[1], bounds=bounds.T, constraints=constraint, tol=1e-12).x
    np.testing.assert_allclose([fit.point for fit in fits], [expected] * 2, atol=3e-3)


@pytest.mark.parametrize(("max_objective", "should_converge"), [(1e3, True), (-1e5, False)])
def test_start_ends_early_only_if_it_cannot_reach_max_objective(max_objective, should_converge):
    arguments = predict_power_law, np.array([[4, 0.1]]), np.array([[0, 0], [12, 3]]), OBSERVATIONS
    ((expected,), (actual,)) = minimise_deviance(*arguments), minimise_deviance(*arguments, max_objective=max_objective)
    assert (actual.deviance == expected.deviance) == should_converge
