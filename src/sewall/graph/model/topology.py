"""The graph data structure: a rooted tree with migration edges, as defined by TreeMix.

With P populations, nodes 0 to P - 1 are the tips. The P - 1 internal nodes (*splits*) follow, with the root last. Each
migration edge then has one node, its *source*, which divides a branch into two segments. The edge enters a tip or a
split, its *recipient*.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sewall.core import Floats, Ints, inlined, kernel

Clade = frozenset[int]  # tip indices


class _GraphArrays(NamedTuple):
    """The arrays of a graph. A named tuple, so that kernels can take it as an argument."""

    parent: Ints  # (node,): -1 for the root
    drift: Floats  # (node,): effective drift on the segment above: length * parent weight ** 2
    recipient: Ints  # (edge,)
    weight: Floats  # (edge,)


class Graph(_GraphArrays):
    """A tree with migration edges. Kernels can access only its arrays, and traverse it with this module's functions."""

    @classmethod
    def allocate(cls, tip_count: int, edge_count: int) -> Graph:
        """Return a graph of zero-filled arrays."""
        node_count = 2 * tip_count - 1 + edge_count
        return cls(
            np.zeros(node_count, np.int64), np.zeros(node_count), np.zeros(edge_count, np.int64), np.zeros(edge_count)
        )

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Graph:
        """Return the graph whose ``to_dict`` is ``values``."""
        return cls(
            parent=np.array(values["parent"], np.int64),
            drift=np.array(values["drift"], np.float64),
            recipient=np.array(values["recipient"], np.int64),
            weight=np.array(values["weight"], np.float64),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the arrays by their keys in fingerprints and cache entries."""
        return {"parent": self.parent, "drift": self.drift, "recipient": self.recipient, "weight": self.weight}

    @property
    def edge_count(self) -> int:
        return len(self.recipient)

    @property
    def root(self) -> int:
        return len(self.parent) - len(self.recipient) - 1

    @property
    def tip_count(self) -> int:
        return self.root // 2 + 1

    def get_source(self, edge: int) -> int:
        """Return the source node of migration edge ``edge``."""
        return self.root + 1 + edge

    def copy(self) -> Graph:
        return Graph(self.parent.copy(), self.drift.copy(), self.recipient.copy(), self.weight.copy())

    @functools.cached_property
    def children(self) -> list[list[int]]:
        """The child nodes of each node."""
        children: list[list[int]] = [[] for _ in self.parent]
        for node, parent in enumerate(self.parent.tolist()):
            if parent >= 0:
                children[parent].append(node)
        return children

    def compute_parent_weights(self) -> Floats:
        """Return the fraction of each node's ancestry that comes from its parent in the tree, of shape (node,)."""
        return np.asarray(1.0 - np.bincount(self.recipient, self.weight, len(self.parent)))

    def compute_lengths(self) -> Floats:
        """Return segment lengths as TreeMix defines them: all of a recipient's drift precedes the migration."""
        return self.drift / self.compute_parent_weights() ** 2

    def list_nodes_bottom_up(self) -> list[int]:
        """Return the nodes in an order in which each precedes its parent."""
        nodes = [self.root]
        for node in nodes:
            nodes += self.children[node]
        return nodes[::-1]

    @functools.cached_property
    def clades(self) -> list[Clade]:
        """The set of tips that descend from each node."""
        clades = [frozenset([node] if node < self.tip_count else ()) for node in range(len(self.parent))]
        for node in self.list_nodes_bottom_up()[:-1]:
            clades[self.parent[node]] |= clades[node]
        return clades

    def list_edge_clades(self) -> list[tuple[Clade, Clade]]:
        """Return the source clade and the recipient clade of each migration edge."""
        return [(self.clades[self.get_source(edge)], self.clades[node]) for edge, node in enumerate(self.recipient)]


def count_identifiable_edges(population_count: int) -> int:
    """Return the maximum number of migration edges that leaves fewer parameters than pairwise distances.

    >>> [count_identifiable_edges(population_count) for population_count in (3, 4, 5, 6, 7)]
    [0, 0, 1, 2, 4]
    """
    return max((population_count * (population_count - 1) // 2 - (2 * population_count - 3) - 1) // 2, 0)


@inlined
def get_root(graph: Graph) -> int:
    return len(graph.parent) - len(graph.recipient) - 1


@kernel
def find_child(graph: Graph, node: int, excluded_child: int) -> int:
    """Return the first child of ``node`` other than ``excluded_child``, or -1."""
    for candidate in range(len(graph.parent)):
        if graph.parent[candidate] == node and candidate != excluded_child:
            return candidate
    return -1


@inlined
def find_sibling(graph: Graph, node: int) -> int:
    """Return the other child of the parent of ``node``, or -1."""
    return find_child(graph, graph.parent[node], node)


@kernel
def find_lower_node(graph: Graph, node: int) -> int:
    """Return the tip or split at the lower end of the branch that contains ``node``."""
    while node > get_root(graph):
        node = find_child(graph, node, node)
    return node


@inlined
def find_top_segment(graph: Graph, node: int) -> int:
    """Return the node whose segment is the uppermost of the branch that contains ``node``."""
    while graph.parent[node] > get_root(graph):
        node = graph.parent[node]
    return node


@kernel
def find_upper_node(graph: Graph, node: int) -> int:
    """Return the split at the upper end of the branch that contains ``node``."""
    return int(graph.parent[find_top_segment(graph, node)])


@kernel
def sum_incoming_edges(graph: Graph, node: int) -> tuple[int, float]:
    """Return the number and the total weight of the migration edges that enter ``node``."""
    edge_count, total_weight = 0, 0.0
    for edge in range(len(graph.recipient)):
        if graph.recipient[edge] == node:
            edge_count, total_weight = edge_count + 1, total_weight + graph.weight[edge]
    return edge_count, total_weight


@kernel
def sort_topologically(graph: Graph, order: Ints, pending_counts: Ints) -> bool:
    """Fill ``order`` so that each node precedes its parent and its migration sources. Return False if there is a cycle.

    ``order`` and the buffer ``pending_counts`` need one element per node.
    """
    parent, first_source = graph.parent, get_root(graph) + 1
    sorted_count = tip_count = (first_source + 1) // 2
    for node in range(len(parent)):
        order[node], pending_counts[node] = node, 0 if node < tip_count else 2
    for index in range(len(parent) - 1):
        if index == sorted_count or parent[order[index]] < 0:
            return False
        sorted_count = _resolve_dependency(parent[order[index]], order, pending_counts, sorted_count)
        for edge in range(len(graph.recipient)):
            if graph.recipient[edge] == order[index]:
                sorted_count = _resolve_dependency(first_source + edge, order, pending_counts, sorted_count)
    return sorted_count == len(parent)


@inlined
def _resolve_dependency(node: int, order: Ints, pending_counts: Ints, sorted_count: int) -> int:
    """Decrement the pending count of ``node``, append it to ``order`` at zero, and return the new ``sorted_count``."""
    pending_counts[node] -= 1
    if pending_counts[node]:
        return sorted_count
    order[sorted_count] = node
    return sorted_count + 1
