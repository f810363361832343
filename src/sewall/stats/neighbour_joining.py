"""The neighbour-joining tree (Saitou and Nei 1987)."""

from dataclasses import dataclass

import numpy as np

from sewall.core import Floats, Ints

_Adjacency = dict[int, dict[int, float]]  # node -> neighbour -> branch length


@dataclass(frozen=True, eq=False)
class DistanceTree:
    """A rooted tree whose first nodes are the tips and whose last node is the root."""

    tips: list[str]
    parent: Ints  # (node,): -1 for the root
    length: Floats  # (node,): length of the branch to the parent


def build_neighbour_joining_tree(distances: Floats, names: list[str]) -> DistanceTree:
    """Return the midpoint-rooted neighbour-joining tree of ``distances``, of shape (tip, tip).

    NaN distances are replaced by the maximum distance, and negative ones by 0.
    """
    clipped = np.nan_to_num(distances).clip(0)
    adjacency = _join_neighbours(np.where(np.isnan(distances), clipped.max(), clipped))
    visited = _traverse_breadth_first(adjacency, _add_midpoint_root(adjacency, len(names)))
    # Tips keep their indices, and every internal node follows its children.
    nodes = [*range(len(names)), *(node for node in reversed(visited) if node >= len(names))]
    new_indices = {-1: -1} | {node: index for index, node in enumerate(nodes)}
    parents = [visited[node][0] for node in nodes]
    lengths = [adjacency[node].get(parent, 0.0) for node, parent in zip(nodes, parents, strict=True)]
    return DistanceTree(names, np.array([new_indices[parent] for parent in parents]), np.array(lengths))


def _join_neighbours(distances: Floats) -> _Adjacency:
    """Return the adjacency map of the unrooted tree. ``distances`` is modified in place."""
    nodes = list(range(len(distances)))
    adjacency: _Adjacency = {node: {} for node in nodes}
    while (node_count := len(nodes)) > 2:
        divergence = distances.sum(axis=1) / (node_count - 2)
        criterion = distances - divergence - divergence[:, None] + np.diag(np.full(node_count, np.inf))
        first, second = sorted(divmod(int(criterion.argmin()), node_count))
        pair_distance, new_node = distances[first, second], len(adjacency)
        first_length = np.clip((pair_distance + divergence[first] - divergence[second]) / 2, 0, max(pair_distance, 0))
        _add_edge(adjacency, new_node, nodes[first], first_length)
        _add_edge(adjacency, new_node, nodes.pop(second), pair_distance - first_length)
        distances[first] = distances[:, first] = (distances[first] + distances[second] - pair_distance) / 2
        nodes[first], distances = new_node, np.delete(np.delete(distances, second, 0), second, 1)
    _add_edge(adjacency, nodes[0], nodes[1], distances[0, 1])
    return adjacency


def _add_edge(adjacency: _Adjacency, node: int, neighbour: int, length: float) -> None:
    """Connect ``node`` and ``neighbour``, clipping a negative ``length`` to 0."""
    adjacency.setdefault(node, {})[neighbour] = adjacency[neighbour][node] = max(float(length), 0.0)


def _traverse_breadth_first(adjacency: _Adjacency, start: int) -> dict[int, tuple[int, float]]:
    """Map each node, in breadth-first order, to its predecessor and its distance from ``start``."""
    visited, queue = {start: (-1, 0.0)}, [start]
    for node in queue:
        for neighbour in sorted(adjacency[node].keys() - visited.keys()):
            visited[neighbour] = node, visited[node][1] + adjacency[node][neighbour]
            queue.append(neighbour)
    return visited


def _add_midpoint_root(adjacency: _Adjacency, tip_count: int) -> int:
    """Insert a node at the midpoint of the longest path between two tips, and return its index."""
    visited = _traverse_breadth_first(adjacency, 0)
    visited = _traverse_breadth_first(adjacency, endpoint := max(range(tip_count), key=lambda tip: visited[tip][1]))
    node = max((tip for tip in range(tip_count) if tip != endpoint), key=lambda tip: visited[tip][1])
    half_diameter, root = visited[node][1] / 2, len(adjacency)
    while visited[predecessor := visited[node][0]][1] > half_diameter:
        node = predecessor
    del adjacency[node][predecessor], adjacency[predecessor][node]
    _add_edge(adjacency, root, node, visited[node][1] - half_diameter)
    _add_edge(adjacency, root, predecessor, half_diameter - visited[predecessor][1])
    return root
