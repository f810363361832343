"""The neighbour-joining tree of sites."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sewall.formats import format_population_tree
from sewall.stats import build_neighbour_joining_tree


def compute_path_lengths(parent, branch_lengths, tip_count):
    """Return the distances between tips, and from the root to each tip."""
    is_ancestor = np.eye(len(parent))
    for node in reversed(range(len(parent) - 1)):
        is_ancestor[node] += is_ancestor[parent[node]]
    tip_paths = is_ancestor[:tip_count]
    return np.abs(tip_paths[:, None] - tip_paths[None]) @ branch_lengths, tip_paths @ branch_lengths


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_neighbour_joining_recovers_additive_tree_with_midpoint_root(seed, tip_count):
    rng, roots, parent = np.random.default_rng(seed), list(range(tip_count)), np.full(2 * tip_count - 1, -1)
    for node in range(tip_count, 2 * tip_count - 1):
        rng.shuffle(roots)
        parent[[roots.pop(), roots.pop()]] = node
        roots.append(node)
    expected, _ = compute_path_lengths(parent, rng.uniform(0.01, 1, len(parent)), tip_count)
    tree = build_neighbour_joining_tree(expected, [f"t{index}" for index in range(tip_count)])
    actual, depths = compute_path_lengths(tree.parent, tree.length, tip_count)
    np.testing.assert_allclose(actual, expected, atol=1e-9)
    assert depths.max() == pytest.approx(expected.max() / 2)


def test_newick_quotes_site_names():
    names = ["L'Île (nord)", "Sud"]
    tree = build_neighbour_joining_tree(np.array([[0, 0.2], [0.2, 0]]), names)
    assert format_population_tree(tree.parent, tree.length, names) == "('L''Île (nord)':0.1,Sud:0.1);\n"
