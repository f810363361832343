"""Validation of graph topologies, and a hash that is invariant to the numbering of splits and edges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sewall.core import Ints, allocate_workspace, inlined, kernel, to_int64
from sewall.graph.model.topology import Clade, Graph, get_root, sort_topologically, sum_incoming_edges

MAX_EDGES = 100


class TopologyRules(NamedTuple):
    """The constraints on a topology, as arrays for kernels. Not thread-safe, because it includes a workspace."""

    is_outgroup: Ints  # (tip,)
    known_edges: Ints  # (edge, 2): source and recipient tips of the first edges
    workspace: Ints  # (5, node)

    @classmethod
    def from_constraints(
        cls, tip_count: int, outgroup: Clade = frozenset(), known_edges: Sequence[tuple[int, int]] = ()
    ) -> TopologyRules:
        """Build the rules from the outgroup's tips and the (source tip, recipient tip) pairs of the known edges."""
        is_outgroup = np.array([tip in outgroup for tip in range(tip_count)], dtype=np.int64)
        known_edge_array = np.array(known_edges, dtype=np.int64).reshape(-1, 2)
        return cls(is_outgroup, known_edge_array, allocate_workspace((5, 2 * tip_count + MAX_EDGES), np.int64))


@kernel
def hash_topology(graph: Graph, rules: TopologyRules) -> int:
    """Return a hash of the network, or 0 if it has a cycle or violates ``rules``.

    The hash is invariant to node numbering and to which parent of an admixed node is its tree parent, since neither
    changes the model.
    """
    order, hashes = rules.workspace[0], rules.workspace[2]
    if not (
        sort_topologically(graph, order, rules.workspace[1])
        and _is_rooted_at_outgroup(graph, rules)
        and _has_known_edges(graph, rules)
    ):
        return 0
    for node in range(len(graph.parent)):
        hashes[node] = node + 1 if node < len(rules.is_outgroup) else 0
    for index in range(len(graph.parent) - 1):
        node = order[index]
        # The incoming edge count distinguishes a node with two parents from two nodes with the same children.
        contribution = _mix_bits(_mix_bits(hashes[node]) + sum_incoming_edges(graph, node)[0])
        hashes[graph.parent[node]] += contribution
        for edge in range(len(graph.recipient)):
            if graph.recipient[edge] == node:
                hashes[get_root(graph) + 1 + edge] += contribution
    return to_int64((hashes[get_root(graph)] + 2 * len(graph.recipient)) | 1)


@inlined
def _is_rooted_at_outgroup(graph: Graph, rules: TopologyRules) -> bool:
    """Return whether the root separates the outgroup from the ingroup. ``rules.workspace[0]`` holds the node order."""
    order = rules.workspace[0]
    outgroup_counts = rules.workspace[3]
    ingroup_counts = rules.workspace[4]
    outgroup_size = 0
    for node in range(len(graph.parent)):
        is_tip = node < len(rules.is_outgroup)
        outgroup_counts[node] = rules.is_outgroup[node] if is_tip else 0
        ingroup_counts[node] = is_tip - outgroup_counts[node]
        outgroup_size += outgroup_counts[node]
    for index in range(len(graph.parent) - 1):
        node, parent = order[index], graph.parent[order[index]]
        if (
            parent == get_root(graph)
            and outgroup_counts[node]
            and (ingroup_counts[node] or outgroup_counts[node] < outgroup_size)
        ):
            return False
        outgroup_counts[parent] += outgroup_counts[node]
        ingroup_counts[parent] += ingroup_counts[node]
    return True


@inlined
def _has_known_edges(graph: Graph, rules: TopologyRules) -> bool:
    """Return whether the first migration edges connect the tips in ``rules.known_edges``."""
    for edge in range(len(rules.known_edges)):
        node, source = graph.parent[rules.known_edges[edge, 0]], get_root(graph) + 1 + edge
        while node > get_root(graph) and node != source:
            node = graph.parent[node]
        if node != source or graph.recipient[edge] != rules.known_edges[edge, 1]:
            return False
    return True


@inlined
def _mix_bits(value: int) -> int:
    """Apply a 64-bit xorshift-multiply mixing function."""
    value = (value ^ (value >> 31)) * 0x2545F4914F6CDD1D + 1
    value = (value ^ (value >> 29)) * 0x5851F42D4C957F2D
    return value ^ (value >> 32)
