"""Small data sets and quick runs for the tests of ``traits abc``."""

import numpy as np
from scipy import linalg, stats
from support.trait_posteriors import build_trait_table, simulate_newick_tree

import sewall
from sewall.abc import Prior
from sewall.formats import read_trees
from sewall.traits.abc_inference.io import read_observations
from sewall.traits.abc_inference.models import build_model_spec
from sewall.traits.abc_inference.simulator import TraitSimulator

FOSSIL_TREE = "((t0:2,t1:1.5):1,(t2:1,t3:2.5,t4:2.5):0.5);"
FOSSIL_SHARED_TIMES = linalg.block_diag(1 + np.diag([2, 1.5]), 0.5 + np.diag([1, 2.5, 2.5]))
CLADE_TREE = "((t0:2,t1:2):1,(t2:1,t3:1,t4:1):2);"
TREE, SHARED_TIMES = simulate_newick_tree(30, np.random.default_rng(1))
SIZES = np.random.default_rng(2).multivariate_normal(np.zeros(30), SHARED_TIMES)
FIVE_TIP_TABLE = build_trait_table([0.1, -0.4, 0.9, 1.3, 1.1])
QUICK_OPTIONS = {"trait": "size", "rows": 400, "method": "rejection", "check_rows": 100, "seed": 1, "threads": 1}


def simulate_tips(
    model,
    row_count=20_000,
    tree=FOSSIL_TREE,
    table=FIVE_TIP_TABLE,
    step_count=50,
    birth_death_rates=(),
    columns=None,
    **constants,
):
    """Simulate the tips' means and the clades' variances, of shape (tip, data set)."""
    data = read_observations(read_trees(tree), table, trait="size", **(columns or {}))
    model_spec = (
        build_model_spec(model, data.trees[0], step_count=step_count, gene_flow="before_split")
        if isinstance(model, str)
        else model
    )
    values = {name: np.full(row_count, float(value)) for name, value in constants.items()}
    simulator = TraitSimulator.from_observations(
        data, birth_death_priors=tuple(map(Prior.from_constant, birth_death_rates))
    )
    return simulator.simulate_tip_data(model_spec, values, row_count, np.random.default_rng(1))


def has_moments(tips, mean, expected):
    """Return whether every sample mean and covariance is within four standard errors of its expected value."""
    centred = tips - np.reshape(mean, (-1, 1))
    terms = np.vstack([centred, (centred[:, None] * centred - expected[..., None]).reshape(-1, tips.shape[1])])
    return np.abs(terms.mean(axis=1) / stats.sem(terms, axis=1)).max() < 4


def run_abc(tree=TREE, traits=None, **options):
    return sewall.traits.abc(tree, build_trait_table(SIZES) if traits is None else traits, **QUICK_OPTIONS | options)
