"""Brownian rates of regimes in many data sets at once, by fixed-point iteration on the restricted likelihood.

One fast regime dominates any mean of squared contrasts, whereas these estimates also resolve the slow regimes.
"""

import math

import numpy as np

from sewall.core import Floats, Ints, kernel

_ITERATION_COUNT = 12
_MAX_UPDATE_FACTOR = 3.0


def estimate_regime_rates(
    parent: Ints, regime_lengths: Floats, tips: Ints, error_variances: Floats, means: Floats, initial_rates: Floats
) -> tuple[Floats, Floats]:
    """Estimate each regime's Brownian rate.

    Parameters
    ----------
    parent
        Parent index of each node, of shape (node,).
    regime_lengths
        Length of each branch in each regime, of shape (regime, node).
    tips, error_variances
        Node index and squared standard error of each measured tip, of shape (tip,).
    means
        Trait values of shape (tip, data set).
    initial_rates
        Starting value of all rates, of shape (data set,).

    Returns
    -------
    Rates of shape (regime, data set), and root estimates of shape (data set,).
    """
    rates = np.tile(initial_rates, (len(regime_lengths), 1))
    trait, variance, length = np.empty((3, len(parent), len(initial_rates)))
    score, precision = np.zeros((2, len(parent), len(initial_rates)))
    for _ in range(_ITERATION_COUNT):
        np.einsum("rn,rd->nd", regime_lengths, rates, out=length)
        variance[:] = np.nan
        trait[tips], variance[tips] = means, error_variances[:, None]
        _run_postorder_pass(parent, length, trait, variance)
        _run_preorder_pass(parent, length, trait, variance, score, precision)
        observed, expected = (
            np.einsum("rn,nd->rd", regime_lengths, node_values) for node_values in (score**2, precision)
        )
        ratio = np.divide(observed, expected, out=np.ones_like(observed), where=expected > 0)
        rates *= ratio.clip(1 / _MAX_UPDATE_FACTOR, _MAX_UPDATE_FACTOR)
    return rates, trait[0].copy()


@kernel
def _run_postorder_pass(parent: Ints, length: Floats, trait: Floats, variance: Floats) -> None:
    """Fill ``trait`` and ``variance``, of shape (node, data set), from the tips below each node.

    Without data, ``variance`` stays NaN.
    """
    for node in range(len(parent) - 1, 0, -1):
        parent_node = parent[node]
        if math.isnan(variance[node, 0]):
            continue
        is_first = math.isnan(variance[parent_node, 0])
        for column in range(trait.shape[1]):
            child_variance = variance[node, column] + length[node, column]
            parent_variance = variance[parent_node, column]
            child_weight = 1.0 if is_first else parent_variance / (child_variance + parent_variance)
            sibling_term = 0.0 if is_first else (1 - child_weight) * trait[parent_node, column]
            trait[parent_node, column] = child_weight * trait[node, column] + sibling_term
            variance[parent_node, column] = child_weight * child_variance


@kernel
def _run_preorder_pass(
    parent: Ints, length: Floats, trait: Floats, variance: Floats, score: Floats, precision: Floats
) -> None:
    """Fill ``score`` and ``precision``, of shape (node, data set), for each branch.

    ``precision`` is the reciprocal variance of the difference between the tips below the branch and all others, and
    ``score`` is that difference times ``precision``.
    """
    for node in range(1, len(parent)):
        parent_node = parent[node]
        if math.isnan(variance[node, 0]):
            continue
        for column in range(trait.shape[1]):
            weight = 1 / (variance[node, column] + length[node, column])
            parent_weight = variance[parent_node, column] * weight
            difference = trait[node, column] - trait[parent_node, column]
            score[node, column] = difference * weight + parent_weight * score[parent_node, column]
            precision[node, column] = (1 - parent_weight) * weight + parent_weight**2 * precision[parent_node, column]
