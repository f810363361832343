"""The tests of single statistics in a posterior predictive check, and their error rates."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from sewall.abc import (
    GenerativeModel,
    JointPrior,
    PosteriorPredictiveCheck,
    SimulationDesign,
    check_posterior_predictive,
)
from sewall.abc.diagnostics.tail_probabilities import tabulate_tail_probabilities
from sewall.core import open_run


def run_check(simulated, observed):
    return PosteriorPredictiveCheck.from_simulations("model", pl.DataFrame(simulated), observed)


def test_tail_probability_counts_ties_as_half():
    simulated = pl.DataFrame({"count": np.arange(1000) % 10, "constant": 0.3, "extreme": np.arange(1000)})
    table = run_check(simulated.cast(pl.Float32), [8, 0.3, 999.001]).statistics
    expected_rows = [("extreme", 0, True), ("count", 0.15, False), ("constant", 0.5, False)]
    assert table["statistic", "tail_probability", "outlying"].rows() == expected_rows
    assert table["p"].to_list() == pytest.approx([2 / 1001, 302 / 1001, 1], rel=1e-4)


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "standard_cauchy"])
def test_exactly_one_percent_of_exchangeable_data_sets_fail(distribution):
    """Each of 100 data sets is tested against the other 99."""
    values = getattr(np.random.default_rng(1), distribution)(size=(100, 8)) @ np.triu(np.ones((8, 8)))
    tables = (
        tabulate_tail_probabilities(list("abcdefgh"), np.delete(values, row, 0), values[row]) for row in range(100)
    )
    assert sum(table["outlying"].any() for table in tables) == 1


@pytest.mark.parametrize("row_count", [100, 500, 2000])
@pytest.mark.parametrize(("z_score", "expected"), [(3, False), (5.8, True), (-5.8, True)])
def test_extreme_statistic_fails_at_any_row_count(z_score, expected, row_count):
    names = tuple(f"s{index}" for index in range(88))
    model = GenerativeModel(
        name="model", priors=JointPrior({}), simulate=lambda _, count, rng: rng.normal(size=(count, 88))
    )
    design = SimulationDesign(
        models=(model,), statistics=names, observed=(z_score, *[0] * 87), fingerprint="", batch_size=250
    )
    with open_run("abc estimate", seed=1, threads=1) as run:
        run.start(settings={}, inputs={}, content={})
        check, _ = check_posterior_predictive(design, pl.DataFrame(), row_count, run)
    assert check.outlying_statistics == ["s0"] * expected
    assert check.statistics["z"][0] == pytest.approx(z_score, rel=0.2)


@pytest.mark.parametrize("distribution", ["normal", "exponential", "rare count"])
def test_extrapolated_p_values_are_conservative(distribution):
    """With 2,000 tests on 100 rows, about 40 values lie outside the simulated range."""
    rng, shape = np.random.default_rng(1), (101, 2000)
    values = rng.poisson(0.02, shape) * 1.0 if distribution == "rare count" else getattr(rng, distribution)(size=shape)
    table = tabulate_tail_probabilities(list(map(str, range(2000))), values[1:], values[0])
    for level in (0.01, 0.002):
        assert (table["p"] <= level).sum() <= stats.binom.isf(0.01, 2000, level)
