"""The pruning likelihood against dense covariance matrices."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from support.trait_likelihood import (
    FIVE_SPECIES_TABLE,
    SHAPE_PARAMETERS,
    compute_dense_covariance,
    simulate_irregular_tree,
    solve_gls,
)

from sewall.formats import read_tree
from sewall.traits import fit


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([*SHAPE_PARAMETERS, "lambda", "kappa", "delta"]), st.floats(0.05, 1))
def test_likelihood_and_slopes_match_dense_gls(seed, model, shape):
    tree = simulate_irregular_tree(15, rng := np.random.default_rng(seed))
    y, x, se = rng.normal(size=15), rng.normal(2000, 1, 15), rng.uniform(0, 0.3, 15)
    table = pl.DataFrame({"species": tree.tip_names, "y": y, "x": x, "se": se, "diet": list("abc") * 5})
    shape *= {"eb": -5, "ou": 40, "delta": 3}.get(model, 1)
    fixed = {SHAPE_PARAMETERS.get(model, model): shape, "sigma2": 0.7, "error_variance": 0.01}
    options = {"covariates": "x,diet", "standard_error": "se", "fixed": fixed}
    actual = fit(tree, table.reverse(), trait="y", models=model, **options).best
    design = np.column_stack([np.ones(15), x - 2000, np.arange(15) % 3 == 1, np.arange(15) % 3 == 2])
    covariance = 0.7 * compute_dense_covariance(tree.simplify(), model, shape) + np.diag(se**2 + 0.01)
    slopes, coefficient_covariance = solve_gls(covariance, design, y)
    assert actual.log_likelihood == pytest.approx(multivariate_normal(design @ slopes, covariance).logpdf(y), abs=1e-8)
    assert actual.regression[0][1:] == pytest.approx(slopes[1:])
    assert actual.regression[1][1:, 1:] == pytest.approx(coefficient_covariance[1:, 1:])


def test_error_variance_allows_distinct_sisters_at_distance_zero():
    tree = read_tree("((A:0,B:0):1,(C:1,D:1,E:1):1);")
    best = fit(tree, FIVE_SPECIES_TABLE, trait="y", models="bm", measurement_error=True).best
    covariance = best.estimates["sigma2"] * compute_dense_covariance(tree, "bm", 0) + best.estimates[
        "error_variance"
    ] * np.eye(5)
    expected = multivariate_normal(np.full(5, best.estimates["root"]), covariance).logpdf(FIVE_SPECIES_TABLE["y"])
    assert best.log_likelihood == pytest.approx(expected)
