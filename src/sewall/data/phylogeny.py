"""Rooted trees with branch lengths, stored in arrays so that no operation recurses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sewall.core import Flags, Floats, Ints, stored_as


@dataclass(frozen=True, kw_only=True, eq=False)
class RegimeMap:
    """Assignment of branch segments to selective regimes.

    Segments are sorted by node and, within a branch, from oldest to youngest.

    Attributes
    ----------
    regimes
        Regime names.
    node_indices
        Child node of each segment's branch, of shape (segment,).
    regime_indices
        Index into ``regimes``, of shape (segment,).
    segment_lengths
        Lengths in the unit of the tree, of shape (segment,).
    """

    regimes: tuple[str, ...] = field(metadata=stored_as("regimes"))
    node_indices: Ints = field(metadata=stored_as("node"))
    regime_indices: Ints = field(metadata=stored_as("regime"))
    segment_lengths: Floats = field(metadata=stored_as("length"))

    def remap_nodes(self, new_node_indices: Ints) -> RegimeMap:
        """Move the segments of node ``i`` to node ``new_node_indices[i]``.

        Segments of length 0, segments mapped to the root or to -1, and unused regimes are dropped.
        """
        is_retained = (new_node_indices[self.node_indices] > 0) & (self.segment_lengths > 0)
        used_regimes, regime_indices = np.unique(self.regime_indices[is_retained], return_inverse=True)
        regimes = tuple(self.regimes[regime_index] for regime_index in used_regimes)
        return RegimeMap(
            regimes=regimes,
            node_indices=new_node_indices[self.node_indices[is_retained]],
            regime_indices=regime_indices,
            segment_lengths=self.segment_lengths[is_retained],
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Phylogeny:
    """A rooted tree in preorder: the root is node 0, and the descendants of a node directly follow it.

    Attributes
    ----------
    parent
        Parent of each node, of shape (node,); -1 for the root.
    branch_lengths
        Length of the branch above each node, of shape (node,); 0 for the root.
    tip_names
        Names of the tips, in node order.
    regime_map
        Regimes along the branches, if any.
    node_labels
        Labels of internal nodes, by node index.
    """

    parent: Ints
    branch_lengths: Floats
    tip_names: tuple[str, ...]
    regime_map: RegimeMap | None = None
    node_labels: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.parent)

    def __repr__(self) -> str:
        return f"Phylogeny({len(self.tip_names):,} tips, height {self.height:.4g})"

    @cached_property
    def child_counts(self) -> Ints:
        """Number of children of each node."""
        return np.bincount(self.parent[1:], minlength=len(self))

    @cached_property
    def tips(self) -> Ints:
        """Node index of each tip."""
        return np.flatnonzero(self.child_counts == 0)

    @cached_property
    def depth(self) -> Floats:
        """Distance of each node from the root."""
        return _sum_to_root(self.parent, self.branch_lengths)

    @cached_property
    def height(self) -> float:
        """Largest distance from the root to a tip."""
        return float(self.depth.max())

    @cached_property
    def last_descendant(self) -> Ints:
        """Index of each node's last descendant, which is a tip. The clade of node ``i`` spans ``i`` to that index."""
        last_child = np.arange(len(self))
        np.maximum.at(last_child, self.parent[1:], np.arange(1, len(self)))
        return _resolve_pointers(last_child)

    def sum_over_tips(self, tip_values: Floats | Flags) -> Floats:
        """Sum ``tip_values``, of shape (tip,), over the clade of each node."""
        cumulative_sums = np.zeros(len(self) + 1)
        cumulative_sums[self.tips + 1] = tip_values
        np.cumsum(cumulative_sums, out=cumulative_sums)
        return cumulative_sums[self.last_descendant + 1] - cumulative_sums[:-1]

    def find_common_ancestor(self, nodes: Sequence[int]) -> int:
        """Return the most recent common ancestor of ``nodes``."""
        return int(np.flatnonzero(self.last_descendant[: min(nodes) + 1] >= max(nodes))[-1])

    def prune(self, tip_mask: Flags) -> Phylogeny:
        """Return the tree of the tips in ``tip_mask``, in the same order and rooted at their common ancestor.

        Nodes with one child are merged into their branch, and internal branches of length 0 collapse into polytomies.
        """
        if self._is_simple and tip_mask.all():
            return self
        has_retained_tips = self.sum_over_tips(tip_mask) > 0
        # A candidate is a retained tip, or a node with at least two children that lead to retained tips.
        is_candidate = has_retained_tips & (np.bincount(self.parent[1:], has_retained_tips[1:], len(self)) != 1)
        candidates, parent_or_root = np.flatnonzero(is_candidate), self.parent.clip(0)
        merged_lengths = _sum_to_root(np.where(is_candidate[parent_or_root], 0, parent_or_root), self.branch_lengths)
        is_retained = is_candidate & ((merged_lengths > 0) | (self.child_counts == 0))
        is_retained[candidates[0]], merged_lengths[candidates[0]] = True, 0
        new_indices = np.where(is_retained, np.cumsum(is_retained) - 1, -1)
        retained_ancestors = _resolve_pointers(np.where(is_retained, np.arange(len(self)), parent_or_root))
        parent = new_indices[retained_ancestors[parent_or_root]][is_retained]
        parent[0] = -1
        # In preorder, the next candidate is the child end of a merged branch.
        next_candidates = candidates[(np.cumsum(is_candidate) - is_candidate).clip(max=len(candidates) - 1)]
        merged_branch_nodes = np.where(has_retained_tips, new_indices[next_candidates], -1)
        return Phylogeny(
            parent=parent,
            branch_lengths=merged_lengths[is_retained],
            tip_names=tuple(self.tip_names[tip] for tip in np.flatnonzero(tip_mask).tolist()),
            regime_map=self.regime_map and self.regime_map.remap_nodes(merged_branch_nodes),
            node_labels={
                int(new_indices[node]): label for node, label in self.node_labels.items() if is_retained[node]
            },
        )

    @cached_property
    def _is_simple(self) -> bool:
        """Whether there is neither a node with one child nor an internal branch of length 0."""
        return not ((self.child_counts == 1).any() or self.child_counts[1:][self.branch_lengths[1:] == 0].any())

    def simplify(self) -> Phylogeny:
        """Return the tree with all its tips, but without single-child nodes and internal branches of length 0."""
        return self.prune(np.ones(len(self.tip_names), dtype=np.bool_))

    def assign_clade_regimes(self, clades: Mapping[str, int], background: str) -> Phylogeny:
        """Return a copy in which each clade, with its stem branch, has its own regime.

        ``clades`` maps regime names to root nodes; clades may be nested. Other branches get the ``background`` regime.
        """
        regime_indices = np.zeros(len(self), dtype=np.int64)
        for regime_index, node in sorted(enumerate(clades.values(), 1), key=lambda pair: pair[1]):
            regime_indices[node : self.last_descendant[node] + 1] = regime_index
        return self.assign_regimes((background, *clades), regime_indices)

    def assign_regimes(self, regime_names: tuple[str, ...], regime_indices: Ints) -> Phylogeny:
        """Return a copy in which the entire branch above node ``i`` has the regime ``regime_indices[i]``."""
        nodes = np.arange(len(self))
        regime_map = RegimeMap(
            regimes=regime_names, node_indices=nodes, regime_indices=regime_indices, segment_lengths=self.branch_lengths
        )
        return replace(self, regime_map=regime_map.remap_nodes(nodes))


def _sum_to_root(parent: Ints, branch_lengths: Floats) -> Floats:
    """Return the path length from each node to node 0, computed by pointer doubling."""
    ancestor, path_lengths = parent.clip(0), branch_lengths.astype(np.float64)
    path_lengths[0] = 0
    while ancestor.any():
        path_lengths += path_lengths.take(ancestor)
        ancestor = ancestor.take(ancestor)
    return path_lengths


def _resolve_pointers(pointers: Ints) -> Ints:
    """Return the fixed point of each chain of ``pointers``, computed by pointer doubling."""
    while ((next_pointers := pointers.take(pointers)) != pointers).any():
        pointers = next_pointers
    return pointers
