"""Estimation of the bounds of bounded Brownian motion."""

import numpy as np
from support.trait_abc import SIZES, run_abc
from support.trait_posteriors import build_trait_table, simulate_newick_tree


def test_posterior_bounds_contain_tips():
    posterior = run_abc(models="bounded").estimate.posterior
    assert posterior["lower"].max() <= SIZES.min() < SIZES.max() <= posterior["upper"].min()


def test_only_reached_bound_is_informed():
    """Brownian motion reflected at 0 is distributed as the absolute value of Brownian motion."""
    tree, shared_times = simulate_newick_tree(150, rng := np.random.default_rng(1))
    values = np.abs(rng.multivariate_normal(np.zeros(150), shared_times))
    priors = "root=0.1; sigma2=1; lower=uniform(-3, 0); upper=uniform(4, 9)"
    result = run_abc(tree, build_trait_table(values), models="bounded", priors=priors, rows=3000, method="forest")
    assert dict(result.parameters.select("parameter", "informed").rows()) == {"lower": True, "upper": False}
    assert f"The tips reach {values.max():.3g}, but do not show how far above" in repr(result)
