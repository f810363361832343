"""The coverage of the confidence intervals of ``traits fit``."""

import numpy as np
from scipy.stats import binom
from support.trait_likelihood import simulate_trait_table

from sewall.demo.lizards import simulate_yule_tree
from sewall.traits import fit


def test_intervals_have_nominal_coverage():
    rng, truth, is_covered = np.random.default_rng(1), {"sigma2": 1, "alpha": 3, "optimum": 0}, []
    for _ in range(100):
        tree = simulate_yule_tree(80, rng)
        rows = fit(tree, simulate_trait_table(tree, "ou", rng, alpha=3), trait="y", models="ou").estimates["ou"]
        is_covered.append([row.low <= truth[row.parameter] <= row.high for row in rows if row.parameter in truth])
    assert np.sum(is_covered, axis=0).min() >= binom.ppf(0.002, 100, 0.95)
    assert not np.all(is_covered)
