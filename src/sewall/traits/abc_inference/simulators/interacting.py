"""Simulators that advance all extant lineages together: competition, displacement and user-defined steps."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.special import exprel

from sewall.core import Floats, Ints, allocate_workspace, kernel
from sewall.data import ParameterValues
from sewall.traits.abc_inference.simulators.grafting import TreeBatch

# Maps the trait of shape (lineage, data set), the time since the root and the step length to the new trait.
StepKernel = Callable[[Floats, float, float, ParameterValues, np.random.Generator], Floats]

_TIME_TOLERANCE = 1e-6  # Relative to the height: tips this close to the present are extant.


def simulate_stepwise(
    step: StepKernel, step_count: int, tree_batch: TreeBatch, values: ParameterValues, rng: np.random.Generator
) -> Floats:
    """Simulate the trait at each node of the only tree of ``tree_batch``, with shape (data set, node).

    A step ends at every node, and none is longer than the tree height divided by ``step_count``.
    """
    (parent,), (length,) = tree_batch.parent.tolist(), tree_batch.length.tolist()
    depth, children = [0.0] * len(parent), [list[int]() for _ in parent]
    for node in range(1, len(parent)):
        depth[node] = depth[parent[node]] + length[node]
        children[parent[node]].append(node)
    height = max(depth)
    end_times = [
        height if not node_children and node_depth > height * (1 - _TIME_TOLERANCE) else node_depth
        for node_depth, node_children in zip(depth, children, strict=True)
    ]
    node_traits = np.empty((len(parent), len(values["root"])))
    lineages = _ExtantLineages(values["root"], tree_batch)
    time = 0.0
    for node in np.argsort(end_times, kind="stable").tolist():
        if end_times[node] > time:
            substep_count = max(math.ceil((end_times[node] - time) * step_count / height - _TIME_TOLERANCE), 1)
            trait, dt = lineages.trait, (end_times[node] - time) / substep_count
            for substep_index in range(substep_count):
                trait = step(trait, time + substep_index * dt, dt, values, rng)
            lineages.trait[:], time = trait, end_times[node]
        node_traits[node] = lineages.replace_lineage(node, children[node])
    return node_traits.T


class _ExtantLineages:
    """The traits of the extant lineages, in the leading rows of an array of shape (species, data set)."""

    def __init__(self, root: Floats, tree_batch: TreeBatch) -> None:
        self._trait, self._nodes, self._slots = np.empty((tree_batch.species_nodes.shape[1], len(root))), [0], {0: 0}
        self._trait[0] = root

    @property
    def trait(self) -> Floats:
        return self._trait[: len(self._nodes)]

    def replace_lineage(self, node: int, children: list[int]) -> Floats:
        """Replace the lineage ``node`` with its ``children``, and return the trait that they inherit."""
        slot, last = self._slots[node], len(self._nodes) - 1
        value: Floats = self._trait[slot].copy()
        self._trait[slot], self._nodes[slot] = self._trait[last], self._nodes[last]  # Swap-remove.
        self._slots[self._nodes[last]] = slot
        self._nodes[last:], self._trait[last : last + len(children)] = children, value
        self._slots.update(zip(children, itertools.count(last)))
        return value


def step_competition(
    trait: Floats, _time: float, dt: float, values: ParameterValues, rng: np.random.Generator
) -> Floats:
    """Advance lineages that are repelled from their mean, which is itself Brownian. Exact for any ``dt``."""
    growth, noise = values["repulsion"] * dt, rng.standard_normal(trait.shape)
    mean, mean_noise = trait.mean(axis=0), noise.mean(axis=0)
    brownian_sd = np.sqrt(values["sigma2"] * dt)
    expansion, deviation_sd = np.exp(growth), brownian_sd * np.sqrt(exprel(2 * growth))
    noise *= deviation_sd
    noise += (trait - mean) * expansion
    noise += mean + mean_noise * (brownian_sd - deviation_sd)
    return noise


def step_displacement(
    trait: Floats, _time: float, dt: float, values: ParameterValues, rng: np.random.Generator
) -> Floats:
    """Advance lineages that repel each other pairwise, with a force that decays exponentially with trait distance.

    Half of the noise is added before the repulsion, which breaks the tie between new sister lineages at random, and
    half after.
    """
    new_trait, final_noise = rng.standard_normal((2, *trait.shape[::-1])) * np.sqrt(values["sigma2"] * dt / 2)[:, None]
    new_trait += trait.T
    _apply_repulsion(
        new_trait.argsort(axis=1), values["push"] * dt, values["reach"], allocate_workspace(len(trait)), new_trait
    )
    return np.asarray((new_trait + final_noise).T)


@kernel
def _apply_repulsion(
    orders: Ints, displacements: Floats, length_scales: Floats, decay_factors: Floats, trait: Floats
) -> None:
    """Add the pairwise repulsion to ``trait``, of shape (data set, lineage), in linear time.

    ``orders`` sorts each row, so the force from either side is a running sum. ``displacements`` (at distance 0) and
    ``length_scales`` have shape (data set,). ``decay_factors`` is workspace of shape (lineage,).
    """
    for data_set in range(len(trait)):
        order, value = orders[data_set], trait[data_set]
        for rank in range(1, len(order)):
            decay_factors[rank] = math.exp((value[order[rank - 1]] - value[order[rank]]) / length_scales[data_set])
        upward_force = downward_force = 0.0
        for ascending_rank in range(1, len(order)):
            descending_rank = len(order) - ascending_rank
            upward_force = (upward_force + displacements[data_set]) * decay_factors[ascending_rank]
            downward_force = (downward_force + displacements[data_set]) * decay_factors[descending_rank]
            value[order[ascending_rank]] += upward_force
            value[order[descending_rank - 1]] -= downward_force
