"""Species trees within clades against birth-death theory."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from support.trait_abc import CLADE_TREE, FIVE_TIP_TABLE, simulate_tips

from sewall.formats import read_tree
from sewall.traits.abc_inference.simulators.grafting import (
    Backbone,
    build_phylogeny,
    compute_birth_death_log_likelihood,
    graft_clades,
)


def compute_mean_ancestor_age(birth, death, age, richness):
    """Compute the mean age of two species' common ancestor: the maximum of the node ages between them."""

    def compute_unnormalised_cdf(time):
        decay = np.exp((death - birth) * time)
        return time / (1 + birth * time) if birth == death else (1 - decay) / (birth - death * decay)

    def compute_expected_maximum(node_count):
        return integrate.quad(
            lambda time: 1 - (compute_unnormalised_cdf(time) / compute_unnormalised_cdf(age)) ** node_count, 0, age
        )[0]

    return np.average(
        [compute_expected_maximum(node_count) for node_count in range(1, richness)],
        weights=np.arange(richness - 1, 0, -1),
    )


@pytest.mark.parametrize(("birth", "death"), [(2, 0.5), (1, 1), (0.5, 1.5)])
@pytest.mark.parametrize(("model", "constants", "row_count"), [("bm", {}, 20_000), ("eb", {"rate_change": 0}, 2000)])
def test_clade_variances_match_birth_death_theory(birth, death, model, constants, row_count):
    table = FIVE_TIP_TABLE.with_columns(richness=pl.Series([12, 1, 3, 1, 1]), variance=1.0)
    means, variances = simulate_tips(
        model, row_count, CLADE_TREE, table, birth_death_rates=(birth, death), root=0, sigma2=1, **constants
    )
    distances = np.array(
        [compute_mean_ancestor_age(birth, death, 2, 12), compute_mean_ancestor_age(birth, death, 1, 3)]
    )
    actual = np.vstack([variances, means[[0, 2]] ** 2]).reshape(4, -1, 25).mean(axis=2)  # 25 data sets per tree
    expected = [*distances, *(3 - distances * [11 / 12, 2 / 3])]
    assert np.abs((actual.mean(axis=1) - expected) / stats.sem(actual, axis=1)).max() < 4


def test_grafted_clades_inherit_backbone_regimes():
    tree = read_tree("((A:{y,0.5:x,1.5},B:{x,2}):{x,1},C:{y,1:x,1:y,1});")
    backbone = Backbone(tree.parent, tree.branch_lengths, tree.tips, np.array([6, 1, 4]))
    tree_batch = graft_clades(backbone, np.ones(1), np.zeros(1), np.random.default_rng(1))
    grafted_tree, tip_indices = build_phylogeny(tree, tree_batch)
    regime_map, time_in_y = grafted_tree.regime_map, np.zeros(len(grafted_tree))
    np.add.at(
        time_in_y,
        regime_map.node_indices,
        regime_map.segment_lengths * (regime_map.regime_indices == regime_map.regimes.index("y")),
    )
    for node in range(1, len(grafted_tree)):
        time_in_y[node] += time_in_y[grafted_tree.parent[node]]
    np.testing.assert_allclose(time_in_y[grafted_tree.tips[tip_indices]], [0.5] * 6 + [0] + [2] * 4)
    np.testing.assert_allclose(
        np.bincount(regime_map.node_indices, regime_map.segment_lengths), grafted_tree.branch_lengths
    )
    np.testing.assert_allclose(grafted_tree.depth[grafted_tree.tips], 3)


def test_birth_death_likelihood_matches_kendall_formulas():
    tree, richness, actual, expected = read_tree("((A:1,B:1):2,C:3);"), np.array([4, 1, 9]), [], []
    backbone = Backbone(tree.parent, tree.branch_lengths, tree.tips, richness)
    for birth, death in ((1.0, 0.3), (2.0, 1.9), (0.4, 0.0)):
        growth = np.exp((birth - death) * np.array([1, 1, 3]))
        survival_probabilities = (birth - death) * growth / (birth * growth - death)
        rate = integrate.quad(lambda t, b, d: b * (b - d) / (b - d * np.exp((d - b) * t)), 1, 3, (birth, death))[0]
        expected.append(
            np.log(birth * survival_probabilities[0])
            - rate
            + stats.geom.logpmf(richness, survival_probabilities / growth).sum()
        )
        actual += list(
            compute_birth_death_log_likelihood(backbone, tree.depth, np.array([birth]), np.array([birth - death]))
        )
    np.testing.assert_allclose(actual, expected)
