"""Exact simulators of independently evolving lineages: bounded Brownian motion, and jumps.

Each takes a batch of one tree or of one tree per data set, and parameter ``values`` of shape (data set,). It returns
the trait at every node, of shape (data set, node).
"""

import numpy as np

from sewall.core import Floats, Ints, kernel
from sewall.data import ParameterValues
from sewall.traits.abc_inference.simulators.grafting import TreeBatch


def simulate_brownian(tree_batch: TreeBatch, values: ParameterValues, rng: np.random.Generator) -> Floats:
    """Simulate Brownian motion, reflected at ``lower`` and ``upper`` if ``values`` has them."""
    return _simulate_increments(tree_batch, values["sigma2"][:, None] * tree_batch.length, values, rng)


def simulate_poisson_jumps(tree_batch: TreeBatch, values: ParameterValues, rng: np.random.Generator) -> Floats:
    """Simulate Brownian motion with normal jumps at the times of a Poisson process."""
    return _simulate_with_jumps(tree_batch, rng.poisson(values["jump_rate"][:, None] * tree_batch.length), values, rng)


def simulate_speciational_jumps(tree_batch: TreeBatch, values: ParameterValues, rng: np.random.Generator) -> Floats:
    """Simulate Brownian motion with a normal jump in each child of a split.

    An internal branch of length 0 has no jump, so the result does not depend on how a polytomy is resolved.
    """
    tree_count, node_count = tree_batch.parent.shape
    flat_parents = np.maximum(tree_batch.parent, 0) + node_count * np.arange(tree_count)[:, None]
    child_counts = np.bincount(flat_parents[:, 1:].ravel(), minlength=tree_count * node_count)
    is_lineage = (tree_batch.length > 0) | (child_counts.reshape(tree_count, node_count) == 0)
    return _simulate_with_jumps(
        tree_batch, (is_lineage & (child_counts[flat_parents] > 1)).astype(np.intp), values, rng
    )


def _simulate_with_jumps(
    tree_batch: TreeBatch, jump_counts: Ints, values: ParameterValues, rng: np.random.Generator
) -> Floats:
    variance = values["sigma2"][:, None] * tree_batch.length + values["jump_sd"][:, None] ** 2 * jump_counts
    return _simulate_increments(tree_batch, variance, values, rng)


def _simulate_increments(
    tree_batch: TreeBatch, variance: Floats, values: ParameterValues, rng: np.random.Generator
) -> Floats:
    """Sample a normal increment for each branch and accumulate them from the root. ``variance`` is overwritten."""
    trait = rng.standard_normal(variance.shape)
    trait *= np.sqrt(variance, out=variance)
    trait[:, 0], infinities = values["root"], np.full(len(trait), np.inf)
    _accumulate_increments(tree_batch.parent, values.get("lower", -infinities), values.get("upper", infinities), trait)
    return trait


@kernel
def _accumulate_increments(parents: Ints, lower: Floats, upper: Floats, trait: Floats) -> None:
    """Convert the branch increments in ``trait`` to node values in place, reflecting at ``lower`` and ``upper``."""
    for data_set in range(len(trait)):
        parent, low, high = parents[data_set % len(parents)], lower[data_set], upper[data_set]
        for node in range(1, len(parent)):
            value = trait[data_set, parent[node]] + trait[data_set, node]
            if not low <= value <= high:
                value = low + abs((value - high) % (2 * (high - low)) - (high - low))
            trait[data_set, node] = value
