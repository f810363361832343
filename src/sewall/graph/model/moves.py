"""Topology moves. A move is encoded as a row of floats, so that kernels can list and apply many in one call.

A move can create a cycle, which ``hash_topology`` detects. A *branch* argument is the index of the node below a
segment.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, inlined, kernel, to_int64
from sewall.graph.model.topology import (
    Graph,
    find_child,
    find_lower_node,
    find_sibling,
    find_top_segment,
    find_upper_node,
    get_root,
    sum_incoming_edges,
)

# NumPy integers, because Numba compiles a separate specialisation for each Python integer literal.
IDENTITY, ADD, REGRAFT, REGRAFT_WITH_EDGES, SHIFT_SOURCE, SHIFT_RECIPIENT, REVERSE, EXCHANGE, REORIENT = map(
    to_int64, range(9)
)

_MAX_REORIENTATION_STEPS = 4
_MAX_LOCAL_MOVES = 12  # per edge or split
_MAX_INCOMING_WEIGHT = 0.9


class Move(NamedTuple):
    """One topology change.

    Attributes
    ----------
    move_type
        One of this module's move constants.
    subject
        The recipient node for ``ADD``, the pruned node for a regraft, and otherwise the index of the edge that changes.
    destination
        The node below the segment that receives the source or the subtree; the new recipient for ``SHIFT_RECIPIENT``;
        the variant for ``REORIENT``.
    position
        Fraction of that segment, from its upper end.
    weight
        Initial weight of an added edge.
    """

    move_type: int
    subject: int = 0
    destination: int = 0
    position: float = 0.5
    weight: float = 0.0


def stack_moves(moves: Iterable[Move]) -> Floats:
    """Encode moves as an array of shape (move, field)."""
    return np.array(list(moves), dtype=float).reshape(-1, len(Move._fields))


def apply_move(graph: Graph, move: Move | Floats) -> Graph | None:
    """Return a copy of ``graph`` after ``move``, or None if the move is not applicable."""
    output = Graph.allocate(graph.tip_count, graph.edge_count + int(move[0] == ADD))
    return output if write_moved_graph(graph, np.asarray(move, dtype=float), output) else None


def add_edge(graph: Graph, recipient: int, branch: int, weight: float) -> Graph:
    """Return a copy of ``graph`` with a migration edge from the midpoint of ``branch`` to ``recipient``."""
    extended = apply_move(graph, Move(ADD, recipient, branch, weight=weight))
    assert extended is not None
    return extended


def balance_root(graph: Graph) -> Graph:
    """Return a copy of ``graph`` whose two root branches have equal length. Only their sum is identifiable."""
    _equalise_root_branches(copy := graph.copy())
    return copy


def remove_edge(graph: Graph, edge: int) -> Graph:
    """Return a copy of ``graph`` without migration edge ``edge`` and its source node."""
    reduced, source = graph.copy(), graph.get_source(edge)
    _detach_node(reduced, source, find_child(graph, source, source))
    node_mask, edge_mask = np.arange(len(reduced.parent)) != source, np.arange(graph.edge_count) != edge
    return Graph(
        (reduced.parent - (reduced.parent > source))[node_mask],
        reduced.drift[node_mask],
        reduced.recipient[edge_mask],
        reduced.weight[edge_mask],
    )


def list_local_moves(graph: Graph) -> Floats:
    """Return each edge's shifts, reversal and exchange, last edge first, then the nearest-neighbour interchanges."""
    moves = np.zeros((_MAX_LOCAL_MOVES * (graph.edge_count + graph.tip_count), len(Move._fields)))
    return moves[: _append_local_moves(graph, moves)]


def list_edge_shifts(graph: Graph, edge: int) -> Floats:
    """Return the moves that shift either end of ``edge`` to an adjacent branch."""
    moves = list_local_moves(graph)
    return np.asarray(moves[np.isin(moves[:, 0], (SHIFT_SOURCE, SHIFT_RECIPIENT)) & (moves[:, 1] == edge)])


def list_reorientations(edges: Iterable[int]) -> Floats:
    """Return the moves that shift an admixture around its cycle in the undirected network (Molloy et al. 2021)."""
    return stack_moves(
        Move(REORIENT, edge, variant) for edge in edges for variant in range(2 * _MAX_REORIENTATION_STEPS)
    )


@kernel
def _append_local_moves(graph: Graph, moves: Floats) -> int:
    """Write the local moves to ``moves``, and return their count."""
    move_count = to_int64(0)
    for edge in range(len(graph.recipient) - 1, -1, -1):
        move_count = _append_shifts(graph, edge, moves, move_count)
        move_count = _append_move(moves, move_count, REVERSE, edge, edge, 0.5)
        move_count = _append_move(moves, move_count, EXCHANGE, edge, edge, 0.5)
    for split in range(get_root(graph) // 2 + 1, get_root(graph)):
        move_count = _append_interchanges(graph, split, moves, move_count)
    return move_count


@inlined
def _append_shifts(graph: Graph, edge: int, moves: Floats, move_count: int) -> int:
    """Append the shifts of both ends of ``edge``, and return the new ``move_count``."""
    source, recipient = get_root(graph) + 1 + edge, graph.recipient[edge]
    move_count = _append_move(moves, move_count, SHIFT_SOURCE, edge, graph.parent[source], 0.9)
    lower_node = find_child(graph, source, source)
    for branch in _find_children(graph, graph.parent[source]) + _find_children(graph, lower_node):
        move_count = _append_move(moves, move_count, SHIFT_SOURCE, edge, branch, 0.1)
    first, second = _find_children(graph, recipient)
    sibling = find_sibling(graph, find_top_segment(graph, recipient))
    for node in (find_upper_node(graph, recipient), sibling, first, second):
        move_count = _append_move(moves, move_count, SHIFT_RECIPIENT, edge, find_lower_node(graph, node), 0.5)
    return move_count


@inlined
def _append_interchanges(graph: Graph, split: int, moves: Floats, move_count: int) -> int:
    """Append the nearest-neighbour interchanges at ``split``, and return the new ``move_count``.

    The root is not a node of the unrooted tree, so a child of the root also has its sibling's children as neighbours.
    """
    split_sibling = find_sibling(graph, find_top_segment(graph, split))
    is_root_child = find_upper_node(graph, split) == get_root(graph)
    first, second = _find_children(graph, find_lower_node(graph, split_sibling)) if is_root_child else (-1, -1)
    for node in _find_children(graph, split):
        for branch in (split_sibling, first, second):
            move_count = _append_move(moves, move_count, REGRAFT_WITH_EDGES, node, branch, 0.5)
            if sum_incoming_edges(graph, split)[0]:
                move_count = _append_move(moves, move_count, REGRAFT, node, branch, 0.5)
    return move_count


@inlined
def _find_children(graph: Graph, node: int) -> tuple[int, int]:
    """Return the two children of ``node``, with -1 for each that is absent."""
    first = find_child(graph, node, node)
    return first, find_child(graph, node, first)


@kernel
def _append_move(
    moves: Floats, move_count: int, move_type: int, subject: int, destination: int, position: float
) -> int:
    """Append one move unless ``destination`` is -1, and return the new ``move_count``."""
    if destination < 0:
        return move_count
    moves[move_count, 0] = move_type
    moves[move_count, 1] = subject
    moves[move_count, 2] = destination
    moves[move_count, 3] = position
    return move_count + 1


@kernel
def write_moved_graph(graph: Graph, move: Floats, output: Graph) -> bool:
    """Write ``graph`` after ``move`` to ``output``, and return whether the move is applicable.

    For ``ADD``, ``output`` must have one more edge than ``graph``.
    """
    for node in range(len(graph.parent)):
        output.parent[node], output.drift[node] = graph.parent[node], graph.drift[node]
    for edge in range(len(graph.recipient)):
        output.recipient[edge], output.weight[edge] = graph.recipient[edge], graph.weight[edge]
    move_type, subject, destination, position = int(move[0]), int(move[1]), int(move[2]), move[3]
    if move_type == ADD:
        output.recipient[-1], output.weight[-1] = subject, move[4]
        _insert_node(output, len(graph.parent), destination, position)
        return True
    if move_type in (REGRAFT, REGRAFT_WITH_EDGES):
        return _regraft_subtree(output, subject, destination, position, move_type == REGRAFT_WITH_EDGES)
    if move_type == SHIFT_SOURCE:
        return _shift_source(output, subject, destination, position)
    if move_type == SHIFT_RECIPIENT:
        return _shift_recipient(output, subject, destination)
    if move_type == REVERSE:
        return _reverse_edge(output, subject)
    if move_type == EXCHANGE:
        return _exchange_parents(output, subject)
    return move_type == IDENTITY or _reorient_edge(output, subject, destination)


@inlined
def _regraft_subtree(graph: Graph, node: int, branch: int, position: float, moves_incoming_edges: bool) -> bool:
    """Prune the subtree of ``node`` and regraft it on ``branch``.

    Edges into the parent of ``node`` move with it if ``moves_incoming_edges``, and are otherwise redirected to the
    sibling.
    """
    split, sibling_node = graph.parent[node], find_sibling(graph, node)
    if split >= get_root(graph) or branch in (node, split, sibling_node):
        return False
    new_recipient = find_lower_node(graph, sibling_node)
    _detach_node(graph, split, sibling_node)
    _insert_node(graph, split, branch, position)
    if not moves_incoming_edges:
        _redirect_edges(graph, split, new_recipient)
    return True


@kernel
def _shift_source(graph: Graph, edge: int, branch: int, position: float) -> bool:
    """Move the source of ``edge`` to ``position`` on ``branch``. Return False if the move is not applicable."""
    source = get_root(graph) + 1 + edge
    lower_node = find_child(graph, source, source)
    if branch in (source, lower_node, get_root(graph)):
        return False
    _detach_node(graph, source, lower_node)
    _insert_node(graph, source, branch, position)
    return True


@inlined
def _shift_recipient(graph: Graph, edge: int, recipient: int) -> bool:
    """Redirect ``edge`` to ``recipient``. Return False if that is the root."""
    graph.recipient[edge] = recipient
    _cap_incoming_weight(graph, recipient)
    return recipient != get_root(graph)


@kernel
def _reverse_edge(graph: Graph, edge: int) -> bool:
    """Swap the source and recipient branches of ``edge``. Return False if the move is not applicable."""
    source_lineage = find_lower_node(graph, get_root(graph) + 1 + edge)
    return _shift_source(graph, edge, graph.recipient[edge], 0.5) and _shift_recipient(graph, edge, source_lineage)


@kernel
def _exchange_parents(graph: Graph, edge: int) -> bool:
    """Swap the roles of ``edge`` and its recipient's tree branch. The source and one split swap node indices."""
    parent, recipient, source = graph.parent, graph.recipient[edge], get_root(graph) + 1 + edge
    branch = find_top_segment(graph, recipient)
    split, sibling_node = parent[branch], find_sibling(graph, branch)
    if split == get_root(graph) or find_lower_node(graph, source) == recipient:
        return False
    new_recipient = split if sibling_node == source else find_lower_node(graph, sibling_node)
    parent[branch], graph.weight[edge] = source, 1 - sum_incoming_edges(graph, recipient)[1]
    for node in range(len(parent)):
        if parent[node] in (split, source):
            parent[node] = split + source - parent[node]
    parent[split], parent[source] = parent[source], parent[split]
    graph.drift[split], graph.drift[source] = graph.drift[source], graph.drift[split]
    _redirect_edges(graph, split, new_recipient)
    return True


@inlined
def _reorient_edge(graph: Graph, edge: int, variant: int) -> bool:
    """Alternate reversals and exchanges of ``edge``.

    ``variant`` encodes the number of steps and the direction around the cycle, which depends on the first operation.
    """
    starts_with_exchange, step_count = divmod(variant, _MAX_REORIENTATION_STEPS)
    for step in range(step_count + 1):
        if (step or starts_with_exchange) and not (
            _exchange_parents(graph, edge) and _is_connected_to_root(graph, graph.recipient[edge])
        ):
            return False
        if not _reverse_edge(graph, edge):
            return False
        graph.weight[edge] = min(graph.weight[edge], 0.5)
    return True


@inlined
def _is_connected_to_root(graph: Graph, node: int) -> bool:
    """Return whether following parents from ``node`` reaches the root."""
    for _ in range(len(graph.parent)):
        node = graph.parent[node]
        if node == get_root(graph):
            return True
    return False


@kernel
def _detach_node(graph: Graph, node: int, lower_node: int) -> None:
    """Remove ``node`` from its branch, and merge its segment into that of its child ``lower_node``."""
    graph.parent[lower_node] = graph.parent[node]
    graph.drift[lower_node] += graph.drift[node]


@inlined
def _insert_node(graph: Graph, node: int, branch: int, position: float) -> None:
    """Insert ``node`` above ``branch``, giving it the fraction ``position`` of that segment's drift."""
    graph.parent[node], graph.parent[branch] = graph.parent[branch], node
    graph.drift[node], graph.drift[branch] = position * graph.drift[branch], (1 - position) * graph.drift[branch]


@inlined
def _redirect_edges(graph: Graph, old_recipient: int, new_recipient: int) -> None:
    """Redirect all edges that enter ``old_recipient`` to ``new_recipient``."""
    if sum_incoming_edges(graph, old_recipient)[0]:
        for edge in range(len(graph.recipient)):
            if graph.recipient[edge] == old_recipient:
                graph.recipient[edge] = new_recipient
        _cap_incoming_weight(graph, new_recipient)


@kernel
def _cap_incoming_weight(graph: Graph, recipient: int) -> None:
    """If several edges enter ``recipient``, scale their weights to a total of at most ``_MAX_INCOMING_WEIGHT``."""
    edge_count, total_weight = sum_incoming_edges(graph, recipient)
    for edge in range(len(graph.recipient)):
        if edge_count > 1 and graph.recipient[edge] == recipient:
            graph.weight[edge] *= _MAX_INCOMING_WEIGHT / max(total_weight, _MAX_INCOMING_WEIGHT)


@kernel
def _equalise_root_branches(graph: Graph) -> None:
    """Set both root segments to their mean length, in place."""
    left, right = _find_children(graph, get_root(graph))
    left_scale = (1 - sum_incoming_edges(graph, left)[1]) ** 2
    right_scale = (1 - sum_incoming_edges(graph, right)[1]) ** 2
    length = (graph.drift[left] / left_scale + graph.drift[right] / right_scale) / 2
    graph.drift[left], graph.drift[right] = length * left_scale, length * right_scale
