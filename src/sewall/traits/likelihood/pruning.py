"""The pruning algorithm: the likelihood and ancestral states of a Gaussian tree, in time linear in the tip count.

A *message* summarises a clade's tips as one pseudo-observation of a node's value x, which is normal with a known
variance and the mean ``loading * x``. Joining two messages gives one message and an independent contrast. The loading
never grows, so nothing overflows, and a variance of 0 needs no special case.
"""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, inlined, kernel
from sewall.data import Phylogeny

Message = tuple[float, float, float, float]  # Loading, variance, and the pseudo-observations of two columns.

_MIN_LOADING = 1e-100


class BranchParameters(NamedTuple):
    """The transitions and tip variances of a Gaussian tree.

    Attributes
    ----------
    f, q
        Each node's multiplier of its parent's value, and its variance at unit rate, of shape (node,).
    rate
        Factor of all ``q``.
    known_variances
        Squared standard errors, of shape (tip,).
    error_variance
        Measurement error variance added to every tip.
    """

    f: Floats
    q: Floats
    rate: float
    known_variances: Floats
    error_variance: float


def build_join_schedule(tree: Phylogeny) -> Ints:
    """Return the joins in postorder, of shape (tip - 1, 4): two node indices, then the slots of their messages.

    A clade's message is stored in the slot of its last tip. In a polytomy, node index 0 denotes the siblings joined so
    far.
    """
    joins = np.empty((len(tree.tips) - 1, 4), dtype=np.uint32)
    _fill_join_schedule(tree.parent, tree.child_counts, np.zeros((len(tree), 2), dtype=np.uint32), joins)
    return joins


def decompose_columns(joins: Ints, branches: BranchParameters, columns: Floats) -> tuple[float, Floats]:
    """Orthogonalise ``columns`` under the inverse of the tips' covariance matrix.

    Parameters
    ----------
    joins
        The schedule from ``build_join_schedule``.
    branches
        The transitions and tip variances.
    columns
        Tip values of shape (column, tip).

    Returns
    -------
    The log-determinant of the covariance matrix, and an upper triangular matrix of shape (column, column). Its diagonal
    holds the residual sums of squares, and the rest each column's coefficients on the residuals of the preceding
    columns.
    """
    column_count, tip_count = columns.shape
    workspace, regression = np.empty((column_count + 1, tip_count)), np.zeros((column_count, column_count))
    return _decompose_columns(joins, *branches, columns, np.empty((tip_count, 4)), workspace, regression), regression


def smooth_states(tree: Phylogeny, joins: Ints, branches: BranchParameters, column: Floats) -> tuple[Floats, Floats]:
    """Compute each node's conditional mean and variance, given the tips' deviations from the mean in ``column``."""
    messages = np.empty((len(tree), 4))
    _smooth_states(tree.parent, tree.tips, joins, *branches, column, np.empty((len(column), 4)), messages)
    return messages[:, 2].copy(), messages[:, 1].copy()


@kernel
def _fill_join_schedule(parent: Ints, child_counts: Ints, pending: Ints, joins: Ints) -> None:
    """Fill ``joins``. ``pending[node]`` is zeroed workspace for the node's last unjoined child, and its slot plus 1."""
    tip_index, join_index = len(joins), 0
    for node in range(len(parent) - 1, 0, -1):
        if child_counts[node] == 0:
            pending[node, 1], tip_index = tip_index + 1, tip_index - 1
        parent_node = parent[node]
        if pending[parent_node, 1] == 0:
            pending[parent_node, 0], pending[parent_node, 1] = node, pending[node, 1]
        else:
            joins[join_index, 0], joins[join_index, 1] = node, pending[parent_node, 0]
            joins[join_index, 2], joins[join_index, 3] = pending[node, 1] - 1, pending[parent_node, 1] - 1
            pending[parent_node, 0], join_index = 0, join_index + 1


@inlined
def _read_message(slots: Floats, index: int) -> Message:
    return slots[index, 0], slots[index, 1], slots[index, 2], slots[index, 3]


@inlined
def _write_message(slots: Floats, index: int, message: Message) -> None:
    slots[index, 0], slots[index, 1], slots[index, 2], slots[index, 3] = message


@inlined
def _propagate_message(message: Message, f: float, q: float) -> Message:
    """Return ``message`` propagated to the parent end of a branch with the transition ``f``, ``q``."""
    loading, variance, first, second = message
    return max(loading * f, _MIN_LOADING), variance + loading * loading * q, first, second


@inlined
def _join_messages(
    joins: Ints, join_index: int, f: Floats, q: Floats, rate: float, slots: Floats
) -> tuple[float, float, float]:
    """Store the joint message in its slot, and return the contrast variance and the two columns' contrasts."""
    node, sister = joins[join_index, 0], joins[join_index, 1]
    left = _propagate_message(_read_message(slots, joins[join_index, 2]), f[node], rate * q[node])
    right = _read_message(slots, joins[join_index, 3])
    if sister:
        right = _propagate_message(right, f[sister], rate * q[sister])
    loading = max(left[0], right[0])
    left_loading, right_loading = left[0] / loading, right[0] / loading
    contrast_variance = left_loading * left_loading * right[1] + right_loading * right_loading * left[1]
    precision = 1 / contrast_variance
    left_weight, right_weight = left_loading * right[1] * precision, right_loading * left[1] * precision
    joint = (
        loading,
        left[1] * right[1] * precision,
        left_weight * left[2] + right_weight * right[2],
        left_weight * left[3] + right_weight * right[3],
    )
    _write_message(slots, joins[join_index, 3], joint)
    return (
        contrast_variance,
        left_loading * right[2] - right_loading * left[2],
        left_loading * right[3] - right_loading * left[3],
    )


@kernel
def _decompose_columns(
    joins: Ints,
    f: Floats,
    q: Floats,
    rate: float,
    known_variances: Floats,
    error_variance: float,
    columns: Floats,
    slots: Floats,
    workspace: Floats,
    regression: Floats,
) -> float:
    """Fill ``regression``, two columns per pass, and return the log-determinant.

    ``slots`` has shape (tip, 4), and ``workspace`` (column + 1, tip).
    """
    weights, last = workspace[len(columns)], len(joins)
    for first in range(0, len(columns), 2):
        second = min(first + 1, len(columns) - 1)
        for tip in range(last + 1):
            tip_variance = known_variances[tip] + error_variance
            _write_message(slots, tip, (1.0, tip_variance, columns[first, tip], columns[second, tip]))
        for index in range(last):
            contrast = _join_messages(joins, index, f, q, rate, slots)
            weights[index], workspace[first, index], workspace[second, index] = contrast
        root_message = _propagate_message(_read_message(slots, last), 1.0, rate * q[0])
        _, weights[last], workspace[first, last], workspace[second, last] = root_message
    log_determinant = _compute_log_product(weights)
    for index in range(len(weights)):
        weights[index] = 1 / weights[index]
    _orthogonalise_columns(workspace, weights, regression)
    return log_determinant


@inlined
def _compute_log_product(factors: Floats) -> float:
    """Compute the logarithm of the product of ``factors``.

    Binary exponents are summed and mantissas multiplied, which needs one logarithm per 1,000 factors.
    """
    total = 0.0
    for start in range(0, len(factors), 1000):
        block, exponents, product = factors[start : start + 1000], 0, 1.0
        for index in range(len(block)):
            bits = np.float64(block[index]).view(np.int64)
            exponent = (bits >> 52) - 1023
            exponents, product = exponents + int(exponent), product * np.int64(bits - (exponent << 52)).view(np.float64)
        total += exponents * math.log(2) + math.log(product)
    return total


@inlined
def _orthogonalise_columns(contrasts: Floats, weights: Floats, regression: Floats) -> None:
    """Apply weighted Gram-Schmidt to ``contrasts``.

    Unlike the normal equations, it stays precise for nearly collinear columns.
    """
    for column in range(len(regression)):
        residuals = contrasts[column]
        for basis_column in range(column):
            basis = contrasts[basis_column]
            coefficient = regression[basis_column, column] = (
                _compute_weighted_dot(basis, residuals, weights) / regression[basis_column, basis_column]
            )
            for index in range(len(residuals)):
                residuals[index] -= coefficient * basis[index]
        regression[column, column] = _compute_weighted_dot(residuals, residuals, weights)


@inlined
def _compute_weighted_dot(left: Floats, right: Floats, weights: Floats) -> float:
    total = 0.0
    for index in range(len(weights)):
        total += left[index] * right[index] * weights[index]
    return total


@kernel
def _smooth_states(
    parent: Ints,
    tips: Ints,
    joins: Ints,
    f: Floats,
    q: Floats,
    rate: float,
    known_variances: Floats,
    error_variance: float,
    column: Floats,
    slots: Floats,
    node_messages: Floats,
) -> None:
    """Write each node's conditional variance and mean to columns 1 and 2 of ``node_messages``.

    The array has shape (node, 4), and holds the nodes' messages between the two passes.
    """
    for tip in range(len(tips)):
        _write_message(slots, tip, (1.0, known_variances[tip] + error_variance, column[tip], 0.0))
        _write_message(node_messages, tips[tip], _read_message(slots, tip))
    for index in range(len(joins)):
        _join_messages(joins, index, f, q, rate, slots)
        _write_message(node_messages, parent[joins[index, 0]], _read_message(slots, joins[index, 3]))
    for node in range(len(parent)):
        loading, variance, observation, _ = _read_message(node_messages, node)
        branch_variance, parent_node = rate * q[node], parent[node]
        total_variance = variance + loading * loading * branch_variance
        gain = branch_variance * loading / total_variance if branch_variance > 0 else 0.0
        node_messages[node, 1], node_messages[node, 2] = branch_variance * (1 - gain * loading), gain * observation
        if node:
            parent_weight = f[node] * (1 - gain * loading)
            node_messages[node, 1] += parent_weight * parent_weight * node_messages[parent_node, 1]
            node_messages[node, 2] += parent_weight * node_messages[parent_node, 2]
