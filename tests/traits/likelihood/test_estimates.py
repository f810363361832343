"""Confidence intervals against dense profile likelihoods and simulations."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal
from support.trait_likelihood import compute_dense_covariance, simulate_trait_table, solve_gls

from sewall.demo.lizards import simulate_yule_tree
from sewall.formats import read_tree
from sewall.traits import fit
from sewall.traits.likelihood.profiles import compute_profile_threshold


def test_confidence_limits_match_dense_restricted_profile():
    tree = simulate_yule_tree(80, rng := np.random.default_rng(2))
    result = fit(tree, table := simulate_trait_table(tree, "ou", rng, alpha=4), trait="y", models="ou")

    def compute_deficit(log_alpha, sigma2):
        covariance, y = sigma2 * compute_dense_covariance(tree, "ou", np.exp(log_alpha)), table["y"].to_numpy()
        (mean,), ((coefficient_covariance,),) = solve_gls(covariance, np.ones((80, 1)), y)
        log_likelihood = (
            multivariate_normal(np.full(80, mean), covariance).logpdf(y)
            + np.log(2 * np.pi * coefficient_covariance) / 2
        )
        return result.best.restricted.log_likelihood - log_likelihood

    sigma2, alpha, *_ = result.estimates["ou"]
    deficits = [
        minimize_scalar(compute_deficit, bounds=(-5, 5), args=(limit,)).fun for limit in (sigma2.low, sigma2.high)
    ]
    deficits.append(minimize_scalar(lambda rate: compute_deficit(np.log(alpha.high), rate), bounds=(0.01, 100)).fun)
    assert deficits == pytest.approx([compute_profile_threshold(result.best.restricted) / 2] * 3, abs=0.01)
    assert compute_deficit(np.log(alpha.restricted), sigma2.restricted) == pytest.approx(0, abs=1e-6)


def test_delay_interval_is_profiled_over_m0():
    tree = simulate_yule_tree(150, rng := np.random.default_rng(1), height=6)
    table = simulate_trait_table(tree, "ou_migration", rng, "after_split", alpha=0.2, m0=3, c=3)
    options = {"trait": "y", "models": "ou_migration", "gene_flow": "after_split", "measurement_error": False}
    free_m0 = fit(tree, table, **options)
    fixed_m0 = fit(tree, table, **options, fixed={"m0": free_m0.gene_flow.m0})
    (wide,), (narrow,) = (
        result.parameters.filter(parameter="delay").rows(named=True) for result in (free_m0, fixed_m0)
    )
    assert wide["estimate"] == pytest.approx(narrow["estimate"])
    assert wide["low"] <= narrow["low"] < narrow["high"] < wide["high"]


def test_fit_flags_estimates_at_bounds():
    tree = read_tree("(((A:1,B:1):1,(C:1,D:1):1):1,((E:1,F:1):1,(G:1,H:1):1):1);")
    result = fit(tree, pl.DataFrame({"species": tree.tip_names, "y": [1, -1] * 4}), trait="y", models="lambda,ou")
    assert dict(result.models.select("model", "at_bound").rows()) == {"lambda": "lambda", "ou": "alpha"}
    assert [row.high for row in result.estimates["ou"][:2]] == [np.inf, np.inf]
    assert "bound" in " ".join(result.summary())
