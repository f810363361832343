"""Parsing and sampling of univariate priors, against SciPy."""

import numpy as np
import pytest
import scipy.stats

from sewall import InputError
from sewall.abc import Prior


@pytest.mark.parametrize(
    ("text", "distribution", "lower", "upper"),
    [
        ("uniform(2, 5)", scipy.stats.uniform(2, 3), 2, 5),
        ("Log-Uniform(2, 1e3)", scipy.stats.loguniform(2, 1000), 2, 1000),
        ("normal(10, 4, 8, 30)", scipy.stats.norm(10, 4), 8, 30),
        ("normal(0, 1, min=12, max=13)", scipy.stats.norm(0, 1), 12, 13),
        ("normal(sd=2, mean=-1)", scipy.stats.norm(-1, 2), -np.inf, np.inf),
        ("log_normal(100, 3, 10, 500)", scipy.stats.lognorm(np.log(3), scale=100), 10, 500),
        ("log_normal(100, 3)", scipy.stats.lognorm(np.log(3), scale=100), 0, np.inf),
        ("gamma(6, 2, 1, 9)", scipy.stats.gamma(2, scale=3), 1, 9),
        ("gamma(1, 0.5, 0.01, 20)", scipy.stats.gamma(0.5, scale=2), 0.01, 20),
        ("gamma(1, 2, 30, 40)", scipy.stats.gamma(2, scale=0.5), 30, 40),
    ],
)
def test_sample_matches_scipy_distribution(text, distribution, lower, upper):
    draws = Prior.parse(text).sample(np.random.default_rng(1), 50_000)
    levels = (distribution.sf(lower) - distribution.sf(draws)) / (distribution.sf(lower) - distribution.sf(upper))
    assert scipy.stats.kstest(levels, "uniform").pvalue > 1e-3
    assert scipy.stats.kstest(levels**1.05, "uniform").pvalue < 1e-3


@pytest.mark.parametrize(("lower", "upper"), [(-1, 2), (-np.inf, 0.5), (3, np.inf), (50, 51), (-51, -50)])
def test_truncated_normal_inverts_scipy_cdf(lower, upper):
    """Each draw is a quantile at one uniform variate, counted from either end. Bounds are in standard deviations."""
    draws = Prior("normal", 10 + 4 * lower, 10 + 4 * upper, 10, 4).sample(np.random.default_rng(1), 1000)
    expected = scipy.stats.truncnorm(lower, upper, loc=10, scale=4)
    levels = expected.cdf(draws) if lower > 0 else expected.sf(draws)
    np.testing.assert_allclose(levels, np.random.default_rng(1).random(1000), atol=1e-9)


def test_integer_prior_gives_bounds_half_weight():
    draws = Prior("uniform", 1, 4, is_integer=True).sample(np.random.default_rng(1), 60_000)
    assert scipy.stats.chisquare(np.bincount(draws.astype(int))[1:], [10_000, 20_000, 20_000, 10_000]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("uniform(5, 2)", "minimum is above"),
        ("log_uniform(0, 2)", "above 0"),
        ("normal(1, 0)", "sd must be above 0"),
        ("log_normal(1, 0.5)", "factor must be above 1"),
        ("unifrom(1, 2)", "Did you mean 'uniform'"),
        ("uniform(1)", "Write uniform"),
        ("uniform(1,000, 10,000)", "Write uniform"),
        ("uniform(1, inf)", "finite"),
        ("nan", "minimum is above"),
        ("plenty", "a distribution such as"),
    ],
)
def test_parse_rejects_invalid_prior(text, message):
    with pytest.raises(InputError, match=message):
        Prior.parse(text)
