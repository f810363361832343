"""Ancestral states against dense conditional distributions."""

import numpy as np
import polars as pl
import pytest
from support.trait_likelihood import FIVE_SPECIES_TABLE, compute_dense_covariance, solve_gls

from sewall.formats import read_tree
from sewall.traits import fit


def test_ancestral_states_match_dense_prediction_with_zero_length_tip():
    tree = read_tree("(((A:0,B:1.5):1,F:1):1,(C:1,D:2.5,E:2.5):0.5);")
    table = pl.concat([FIVE_SPECIES_TABLE, pl.DataFrame({"species": ["F"], "y": [0.3]})])
    result = fit(tree, table, trait="y", models="ou", ancestors="ou", fixed="alpha=0.4,sigma2=1")
    node_covariance, internal_nodes = (
        compute_dense_covariance(tree, "ou", 0.4, np.arange(len(tree))),
        np.flatnonzero(tree.child_counts),
    )
    tip_covariance, cross_covariance, y = (
        node_covariance[np.ix_(tree.tips, tree.tips)],
        node_covariance[np.ix_(internal_nodes, tree.tips)],
        result.data.values,
    )
    ((mean,), ((coefficient_covariance,),)), weights = (
        solve_gls(tip_covariance, np.ones((6, 1)), y),
        cross_covariance @ np.linalg.inv(tip_covariance),
    )
    variances = (
        node_covariance.diagonal()[internal_nodes]
        - (weights * cross_covariance).sum(axis=1)
        + (1 - weights.sum(axis=1)) ** 2 * coefficient_covariance
    )
    assert result.ancestral["state"].to_numpy() == pytest.approx(mean + weights @ (y - mean))
    assert result.ancestral["variance"].to_numpy() == pytest.approx(variances, abs=1e-12)
