"""Random species trees within clades of known richness and stem age (Slater et al. 2012).

In the reconstructed tree of a birth-death process, a lineage of age ``t`` leaves ``W(t)`` species on average. Node ages
are independent, and each exceeds ``t`` with probability ``1 / W(t)`` (Lambert and Stadler 2013).
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sewall.core import (
    Bits,
    Floats,
    Ints,
    allocate_workspace,
    create_rng_state,
    draw_integer,
    fill_exponential,
    inlined,
    kernel,
)
from sewall.data import Phylogeny, RegimeMap

_NET_RATE_COUNT, _TURNOVER_COUNT = 200, 40  # Grid sizes.


class Backbone(NamedTuple):
    """A tree whose tips are clades. Parents precede their children."""

    parent: Ints  # (node,)
    length: Floats
    tips: Ints  # (clade,) node index
    richness: Ints  # (clade,)


class TreeBatch(NamedTuple):
    """Trees with equal node counts. Backbone nodes keep their indices, and backbone tips become crown nodes."""

    parent: Ints  # (tree, node)
    length: Floats
    species_nodes: Ints  # (tree, species) node index, grouped by clade


def graft_clades(backbone: Backbone, birth: Floats, death: Floats, rng: np.random.Generator) -> TreeBatch:
    """Sample one species tree for each pair of ``birth`` and ``death`` rates.

    The rates have shape (tree,), and are per unit of tree time.
    """
    tree_count, backbone_size, species_count = len(birth), len(backbone.parent), int(backbone.richness.sum())
    node_count = backbone_size + 2 * (species_count - len(backbone.tips))
    tree_batch = TreeBatch(
        np.empty((tree_count, node_count), np.intp),
        np.empty((tree_count, node_count)),
        np.empty((tree_count, species_count), np.intp),
    )
    tree_batch.parent[:, :backbone_size], tree_batch.length[:, :backbone_size] = backbone.parent, backbone.length
    _graft_clades(
        backbone, birth, death, create_rng_state(rng), allocate_workspace(int(backbone.richness.max())), tree_batch
    )
    return tree_batch


@kernel
def _graft_clades(
    backbone: Backbone, birth: Floats, death: Floats, rng_state: Bits, ages: Floats, tree_batch: TreeBatch
) -> None:
    """Fill the nodes of ``tree_batch`` beyond the backbone. ``ages`` is workspace of the size of the largest clade."""
    for tree_index in range(len(birth)):
        node, species_offset = len(backbone.parent), 0
        for clade in range(len(backbone.tips)):
            stem, richness = backbone.tips[clade], backbone.richness[clade]
            extant_nodes = tree_batch.species_nodes[tree_index, species_offset : species_offset + richness]
            extant_nodes[0] = stem
            _sample_node_ages(backbone.length[stem], birth[tree_index], death[tree_index], rng_state, ages[:richness])
            _split_lineages(
                ages, node, rng_state, extant_nodes, tree_batch.parent[tree_index], tree_batch.length[tree_index]
            )
            node, species_offset = node + 2 * (richness - 1), species_offset + richness


@inlined
def _sample_node_ages(stem_age: float, birth: float, death: float, rng_state: Bits, ages: Floats) -> None:
    """Write ``len(ages) - 1`` node ages in descending order.

    Cumulative exponential spacings give sorted uniform variates.
    """
    fill_exponential(rng_state, ages)
    total, net_rate = ages.sum(), birth - death
    growth = birth * (math.expm1(net_rate * stem_age) / net_rate if net_rate else stem_age)
    remaining, branching_probability = total, 1 / (1 + 1 / growth)
    for index in range(len(ages) - 1):
        remaining -= ages[index]
        cumulative_probability = branching_probability * max(remaining, 0.0) / total
        odds = cumulative_probability / ((1 - cumulative_probability) * birth)
        ages[index] = min(math.log1p(net_rate * odds) / net_rate if net_rate else odds, stem_age)


@inlined
def _split_lineages(ages: Floats, node: int, rng_state: Bits, extant_nodes: Ints, parent: Ints, length: Floats) -> None:
    """Split a random extant lineage at each of ``ages``.

    Branches extend to the present until they split, and new nodes start at index ``node``.
    """
    for lineage_count in range(1, len(extant_nodes)):
        slot, age = draw_integer(rng_state, lineage_count), ages[lineage_count - 1]
        length[extant_nodes[slot]] -= age
        parent[node] = parent[node + 1] = extant_nodes[slot]
        length[node] = length[node + 1] = age
        extant_nodes[slot], extant_nodes[lineage_count] = node, node + 1
        node += 2


def build_phylogeny(tree: Phylogeny, tree_batch: TreeBatch) -> tuple[Phylogeny, Ints]:
    """Convert the first tree of ``tree_batch``, grafted onto ``tree``, to a ``Phylogeny``.

    Also return each species' tip index.
    """
    parent, node_count = tree_batch.parent[0].tolist(), tree_batch.parent.shape[1]
    subtree_sizes = [1] * node_count
    preorder_indices = [0] * node_count
    next_offsets = [1] * node_count
    backbone_nodes = list(range(node_count))
    for node in range(node_count - 1, 0, -1):
        subtree_sizes[parent[node]] += subtree_sizes[node]
    for node, parent_node in enumerate(parent[1:], 1):
        preorder_indices[node] = preorder_indices[parent_node] + next_offsets[parent_node]
        next_offsets[parent_node] += subtree_sizes[node]
        backbone_nodes[node] = node if node < len(tree) else backbone_nodes[parent_node]
    order, new_indices = np.argsort(preorder_indices), np.array([*preorder_indices, -1])
    names = tuple(map(str, range(tree_batch.species_nodes.shape[1])))
    grafted_tree = Phylogeny(
        parent=new_indices[tree_batch.parent[0, order]], branch_lengths=tree_batch.length[0, order], tip_names=names
    )
    if tree.regime_map:
        grafted_tree = replace(
            grafted_tree,
            regime_map=_transfer_regimes(tree, tree.regime_map, grafted_tree, np.take(backbone_nodes, order)),
        )
    return grafted_tree, np.searchsorted(grafted_tree.tips, new_indices[tree_batch.species_nodes[0]])


def _transfer_regimes(
    tree: Phylogeny, regime_map: RegimeMap, grafted_tree: Phylogeny, backbone_nodes: Ints
) -> RegimeMap:
    """Give each lineage of ``grafted_tree`` the contemporaneous regime of the branch ``backbone_nodes[node]``."""
    segment_counts = np.bincount(regime_map.node_indices, minlength=len(tree))
    cumulative_lengths = regime_map.segment_lengths.cumsum()
    segment_stops = segment_counts.cumsum()
    end_depths = tree.depth[regime_map.node_indices] - (
        cumulative_lengths[segment_stops[regime_map.node_indices] - 1] - cumulative_lengths
    )
    node = np.repeat(np.arange(len(grafted_tree)), segment_counts[backbone_nodes])
    segment = (segment_stops[backbone_nodes] - segment_counts[backbone_nodes].cumsum())[node] + np.arange(len(node))
    start = np.maximum(
        grafted_tree.depth[grafted_tree.parent[node]], (end_depths - regime_map.segment_lengths)[segment]
    )
    length = (np.minimum(grafted_tree.depth[node], end_depths[segment]) - start).clip(0)
    is_retained = length > 0
    return replace(
        regime_map,
        node_indices=node[is_retained],
        regime_indices=regime_map.regime_indices[segment[is_retained]],
        segment_lengths=length[is_retained],
    )


@dataclass(frozen=True, eq=False)
class BirthDeathPosterior:
    """The posterior of the birth and death rates, on a grid that is uniform in net rate and turnover.

    All fields have shape (grid point,), and ``cumulative_weights`` is not normalised.
    """

    birth: Floats
    death: Floats
    cumulative_weights: Floats

    @classmethod
    def from_backbones(cls, backbones: list[Backbone], depths: list[Floats]) -> Self:
        """Average the posteriors of ``backbones``, whose node depths are ``depths``."""
        max_net_rate = (5 + 3 * math.log(backbones[0].richness.sum())) / min(depth.max() for depth in depths)
        net_rates = max_net_rate * (np.arange(_NET_RATE_COUNT) + 0.5) / _NET_RATE_COUNT
        births = net_rates / (1 - (np.arange(_TURNOVER_COUNT)[:, None] + 0.5) / _TURNOVER_COUNT)
        weights = sum(
            special.softmax([compute_birth_death_log_likelihood(backbone, depth, birth, net_rates) for birth in births])
            for backbone, depth in zip(backbones, depths, strict=True)
        )
        return cls(births.ravel(), (births - net_rates).ravel(), np.cumsum(weights))

    def sample_rates(self, rng: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """Sample birth and death rates, each of shape (size,)."""
        grid_indices = np.searchsorted(self.cumulative_weights, rng.random(size) * self.cumulative_weights[-1])
        return self.birth[grid_indices], self.death[grid_indices]


def compute_birth_death_log_likelihood(backbone: Backbone, depth: Floats, birth: Floats, net_rate: Floats) -> Floats:
    """Compute the log-likelihood of the splits after the root and of the clades' richness (Rabosky et al. 2007).

    ``depth`` has shape (node,); ``birth``, ``net_rate`` and the result have shape (grid point,).
    """
    age, parents = depth.max() - depth, backbone.parent[1:]
    birth, net_rate = birth[:, None], net_rate[:, None]
    log_size = np.log1p(birth * np.expm1(net_rate * age) / net_rate)  # log W
    split_counts = np.maximum(np.bincount(parents, minlength=len(age)) - 1, 0)
    split_counts[0] = max(split_counts[0] - 1, 0)
    branch_term = (log_size[:, 1:] - log_size[:, parents]).sum(axis=1)
    branching_probabilities = -np.expm1(-log_size[:, backbone.parent[backbone.tips]])
    richness_term = special.xlogy(backbone.richness - 1, branching_probabilities).sum(axis=1)
    return np.asarray(branch_term + (np.log(birth) + net_rate * age - log_size) @ split_counts + richness_term)
