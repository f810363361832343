"""The rules for an informed parameter and for a posterior at a bound of its prior."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import sewall
from sewall.abc import Marginal
from sewall.abc.estimation.prior_comparison import compute_prior_masses

LEVELS = (np.arange(4000) + 0.5) / 4000


def build_marginal(prior, posterior, transform=np.asarray):
    return Marginal.from_draws(transform(prior.ppf(LEVELS)), transform(posterior.ppf(LEVELS)))


@pytest.mark.parametrize("transform", [np.asarray, np.exp, np.negative])
@pytest.mark.parametrize(("posterior_sd", "expected"), [(1, False), (0.8, False), (0.6, True), (0.2, True)])
def test_prior_mass_matches_normal_theory(posterior_sd, expected, transform):
    marginal = build_marginal(stats.norm(), stats.norm(0, posterior_sd), transform)
    expected_mass = 2 * stats.norm.cdf(1.645 * posterior_sd) - 1
    assert compute_prior_masses(marginal.posteriors.points, marginal.prior) == pytest.approx(expected_mass, abs=0.06)
    assert marginal.is_informed.tolist() == [expected]


def test_integer_parameter_is_informed_only_if_narrowed():
    assert not build_marginal(stats.randint(1, 4), stats.randint(1, 4)).is_informed[0]
    assert build_marginal(stats.randint(1, 4), stats.randint(2, 3)).is_informed[0]


@pytest.mark.parametrize("transform", [np.asarray, lambda values: 10 ** (5 * values)])
@pytest.mark.parametrize(
    ("mode", "sd", "expected"),
    [
        (-0.02, 0.01, "lower"),
        (0.01, 0.01, "lower"),
        (0.03, 0.01, None),
        (0.5, 0.1, None),
        (1, 0.3, "upper"),
        (0, 9, None),
    ],
)
def test_interval_is_open_if_untruncated_interval_crosses_bound(mode, sd, expected, transform):
    posterior = stats.truncnorm(-mode / sd, (1 - mode) / sd, mode, sd)
    assert build_marginal(stats.uniform(), posterior, transform).reached_bounds == [expected]


def test_tail_of_unbounded_prior_is_not_a_bound():
    assert build_marginal(stats.norm(), stats.norm(2, 0.35)).reached_bounds == [None]


@pytest.mark.parametrize("method", ["network-forest", "regression", "rejection"])
def test_each_data_set_is_judged_on_its_own_posterior(method):
    """The statistic measures the rate only where the switch is positive."""
    rng = np.random.default_rng(1)
    rate, switch = rng.uniform(size=3000), rng.choice([-1.0, 1.0], 3000)
    measured = np.where(switch > 0, rate, rng.uniform(size=3000)) + rng.normal(0, 0.05, 3000)
    table = pl.DataFrame({"rate": rate, "switch": switch, "measured": measured})
    observed = pl.DataFrame({"switch": [1.0, -1.0, 1.0], "measured": [-0.03, 0.5, 0.5]})
    result = sewall.abc.estimate(table, observed=observed, method=method, seed=1, threads=1)
    assert result.parameters["informed", "at_bound"].rows() == [(True, "lower"), (False, None), (True, None)]
    assert "pressed against a bound of the prior for rate (minimum near" in result.summary()[0]
    assert " or less to " in repr(result)
