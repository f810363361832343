"""A score test of all possible migration edges at once.

An edge of weight w adds w (u g' + g u') to the covariance. Here u is the recipient's loading, and the *direction* g is
the covariance of the source with the populations, minus that of the recipient's parent. The effects of the other free
parameters are projected out. At w = 1 the edge replaces the recipient's branch, so the same sums rank all regrafts.
"""

from typing import NamedTuple

import numpy as np

from sewall.core import Floats, inlined, kernel, matrix_kernel, raise_if_cancelled, split_into_batches
from sewall.graph.model.least_squares import Tableau, initialise_active_set
from sewall.graph.model.likelihood import FitWorkspace, GraphFitter, Linearisation, linearise_covariance
from sewall.graph.model.moves import ADD, Move, write_moved_graph
from sewall.graph.model.targets import FitTarget
from sewall.graph.model.topology import Graph, get_root
from sewall.graph.model.topology_hash import TopologyRules, hash_topology

_SOURCE_POSITIONS = 0.05, 0.5, 0.95  # fractions of the branch, from its upper end
_DAMPING, _MIN_CURVATURE = 1e-7, 1e-12
_MIN_INITIAL_WEIGHT, _MAX_INITIAL_FRACTION = 0.002, 0.5
_CELLS_PER_CALL = 200_000_000  # design cells * nodes per kernel call, which Ctrl-C cannot interrupt


class _ScoreBuffers(NamedTuple):
    """Working arrays for one recipient."""

    products: Floats  # (axis, variable + 1): components of g times the design; the last column is the residual
    projected_products: Floats  # products times minus the inverse cross-products of the free variables
    curvature: Floats  # (axis, axis): the quadratic form in g
    directions: Floats  # (branch and position, axis): g
    curvature_products: Floats  # directions @ curvature


def rank_moves(graph: Graph, move_type: int, max_move_count: int, fitter: GraphFitter, rules: TopologyRules) -> Floats:
    """Return the valid moves with the largest predicted reduction in the residual sum of squares, best first.

    Parameters
    ----------
    graph
        A fitted graph.
    move_type
        ``ADD`` or ``REGRAFT``.
    max_move_count
        Maximum number of moves to return.
    fitter
        Provides the target and the working arrays.
    rules
        Constraints that the resulting graphs must satisfy.

    Returns
    -------
    Encoded moves of shape (move, field).
    """
    workspace = fitter.get_workspace(graph.edge_count)
    node_count = len(graph.parent)
    axis_count = len(fitter.target.basis)
    product_shape = axis_count, len(workspace.tableau.cross_products)
    direction_shape = node_count * len(_SOURCE_POSITIONS), axis_count
    buffers = _ScoreBuffers(
        products=np.empty(product_shape),
        projected_products=np.empty(product_shape),
        curvature=np.empty((axis_count, axis_count)),
        directions=np.empty(direction_shape),
        curvature_products=np.empty(direction_shape),
    )
    moves, gains = np.empty((node_count**2, len(Move._fields))), np.full(node_count**2, -np.inf)
    linearise_covariance(graph, fitter.target, workspace.linearisation, workspace.tableau.cross_products)
    _invert_free_variables(graph, workspace.tableau)
    _subtract_fit(graph.drift, workspace.linearisation.design)
    for node_slice in split_into_batches(node_count, max(_CELLS_PER_CALL // workspace.linearisation.design.size, 1)):
        raise_if_cancelled()
        _score_moves(
            graph, move_type, node_slice.start, node_slice.stop, fitter.target, workspace, buffers, moves, gains
        )
    selected_moves = np.empty((max_move_count, moves.shape[1]))
    moved_graph = Graph.allocate(graph.tip_count, graph.edge_count + int(move_type == ADD))
    return selected_moves[: _select_valid_moves(graph, moves, gains, rules, moved_graph, selected_moves)]


@matrix_kernel
def _score_moves(
    graph: Graph,
    move_type: int,
    start_node: int,
    end_node: int,
    target: FitTarget,
    workspace: FitWorkspace,
    buffers: _ScoreBuffers,
    moves: Floats,
    gains: Floats,
) -> None:
    """Fill ``moves`` and ``gains``, indexed by ``node * node_count + branch``, for a half-open range of nodes."""
    linearisation, tableau, node_count = workspace.linearisation, workspace.tableau, len(graph.parent)
    for node in range(start_node, end_node):
        can_move = node < get_root(graph) if move_type == ADD else 0 <= graph.parent[node] < get_root(graph)
        if can_move:
            _compute_design_products(target, linearisation, node, buffers.products)
            np.dot(buffers.products, tableau.cross_products, buffers.projected_products)
            np.dot(buffers.projected_products, buffers.products.T, buffers.curvature)
            _add_effect_products(target, linearisation, node, buffers.curvature)
            _fill_directions(graph, linearisation, node, buffers.directions)
            np.dot(buffers.directions, buffers.curvature, buffers.curvature_products)
            _propose_moves(
                graph,
                move_type,
                node,
                linearisation.parent_weights[node],
                buffers,
                moves[node * node_count :],
                gains[node * node_count :],
            )


@kernel
def _invert_free_variables(graph: Graph, tableau: Tableau) -> None:
    """Replace the cross-products by minus their inverse for the positive drifts and weights, and by zero elsewhere."""
    node_count, variable_count = len(graph.drift), len(tableau.is_free)
    for variable in range(variable_count):
        tableau.origin[variable] = 0
        tableau.values[variable] = (
            graph.drift[variable] if variable < node_count else graph.weight[variable - node_count]
        )
    initialise_active_set(tableau)
    for variable in range(variable_count + 1):
        if variable == variable_count or not tableau.is_free[variable]:
            for index in range(variable_count + 1):
                tableau.cross_products[variable, index] = tableau.cross_products[index, variable] = 0


@kernel
def _subtract_fit(drift: Floats, design: Floats) -> None:
    """Replace the target in the last column of ``design`` by the residual."""
    for entry in range(len(design)):
        fitted = 0.0
        for node in range(len(drift)):
            fitted += design[entry, node] * drift[node]
        design[entry, -1] -= fitted


@inlined
def _compute_entry_effects(
    target: FitTarget, linearisation: Linearisation, node: int, entry: int
) -> tuple[int, float, int, float]:
    """Return the two axes of ``entry``, each with the derivative of the entry for that component of g."""
    row, column, inverse_error = target.rows[entry], target.columns[entry], target.inverse_errors[entry]
    row_effect = inverse_error * linearisation.loading[column, node]
    column_effect = inverse_error * linearisation.loading[row, node]
    if target.is_f2:
        row_effect, column_effect = 2 * (column_effect - row_effect), 2 * (row_effect - column_effect)
    return row, row_effect, column, column_effect


@kernel
def _compute_design_products(target: FitTarget, linearisation: Linearisation, node: int, products: Floats) -> None:
    """Fill ``products`` with the inner products of each component of g with each column of the design."""
    products[:] = 0
    for entry in range(len(linearisation.design)):
        row, row_effect, column, column_effect = _compute_entry_effects(target, linearisation, node, entry)
        for axis, factor in ((row, row_effect), (column, column_effect)):
            totals, design_row = products[axis], linearisation.design[entry]
            for index in range(len(design_row)):
                totals[index] += factor * design_row[index]


@kernel
def _add_effect_products(target: FitTarget, linearisation: Linearisation, node: int, curvature: Floats) -> None:
    """Add the damped inner products between the components of g to ``curvature``."""
    for entry in range(len(linearisation.design)):
        row, row_effect, column, column_effect = _compute_entry_effects(target, linearisation, node, entry)
        for axis, factor in ((row, row_effect), (column, column_effect)):
            curvature[axis, row] += (1 + _DAMPING) * factor * row_effect
            curvature[axis, column] += (1 + _DAMPING) * factor * column_effect


@kernel
def _fill_directions(graph: Graph, linearisation: Linearisation, node: int, directions: Floats) -> None:
    """Fill ``directions`` with g for each source position on each branch, with ``node`` as the recipient."""
    covariance, loading = linearisation.covariance, linearisation.loading
    for branch in range(len(graph.parent)):
        length = graph.drift[branch] / linearisation.parent_weights[branch]
        for axis in range(directions.shape[1]):
            upper_difference = covariance[axis, graph.parent[branch]] - covariance[axis, graph.parent[node]]
            for position_index, position in enumerate(_SOURCE_POSITIONS):
                direction_index = branch * len(_SOURCE_POSITIONS) + position_index
                directions[direction_index, axis] = upper_difference + position * length * loading[axis, branch]


@kernel
def _propose_moves(
    graph: Graph, move_type: int, node: int, parent_weight: float, buffers: _ScoreBuffers, moves: Floats, gains: Floats
) -> None:
    """Write each branch's best move for ``node`` to ``moves``, and its predicted reduction in rss to ``gains``."""
    for direction_index in range(len(buffers.directions)):
        branch, position_index = divmod(direction_index, len(_SOURCE_POSITIONS))
        gradient = curvature = 0.0
        for axis in range(buffers.directions.shape[1]):
            gradient += buffers.directions[direction_index, axis] * buffers.products[axis, -1]
            curvature += buffers.directions[direction_index, axis] * buffers.curvature_products[direction_index, axis]
        curvature = max(curvature, _MIN_CURVATURE)
        weight = min(max(gradient / curvature, 0), parent_weight) if move_type == ADD else parent_weight
        gain = weight * (2 * gradient - weight * curvature)
        if gain > gains[branch] and branch != node and branch != get_root(graph):
            gains[branch], move = gain, moves[branch]
            move[0], move[1], move[2], move[3] = move_type, node, branch, _SOURCE_POSITIONS[position_index]
            move[4] = min(max(weight, _MIN_INITIAL_WEIGHT), _MAX_INITIAL_FRACTION * parent_weight)


@kernel
def _select_valid_moves(
    graph: Graph, moves: Floats, gains: Floats, rules: TopologyRules, moved_graph: Graph, selected_moves: Floats
) -> int:
    """Fill ``selected_moves`` with the valid moves of the highest ``gains``, and return their count.

    ``gains`` and ``moved_graph`` are overwritten.
    """
    selected_count = 0
    while selected_count < len(selected_moves):
        best_index, max_gain = -1, -np.inf
        for index in range(len(gains)):
            if gains[index] > max_gain:
                best_index, max_gain = index, gains[index]
        if best_index < 0:
            break
        gains[best_index] = -np.inf
        if write_moved_graph(graph, moves[best_index], moved_graph) and hash_topology(moved_graph, rules):
            for column in range(moves.shape[1]):
                selected_moves[selected_count, column] = moves[best_index, column]
            selected_count += 1
    return selected_count
