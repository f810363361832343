"""The log density of a prior, against its own draws."""

import numpy as np
import pytest
from scipy import integrate

from sewall.abc import Prior


@pytest.mark.parametrize(
    "text",
    ["uniform(2, 9)", "log_uniform(0.1, 50)", "normal(1, 2, 3, 8)", "log_normal(5, 2)", "gamma(3, 2, 1, 10)"],
)
def test_density_integrates_to_the_quantiles_of_the_draws(text):
    prior = Prior.parse(text)
    grid = np.linspace(*np.quantile(prior.sample(np.random.default_rng(1), 100_000), [0.1, 0.7]), 1000)
    assert integrate.trapezoid(np.exp(prior.compute_log_density(grid)), grid) == pytest.approx(0.6, abs=0.01)
