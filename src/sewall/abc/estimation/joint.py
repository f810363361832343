"""Joint posterior samples that combine the reported marginals with the dependence among similar table rows."""

from collections.abc import Mapping

import numpy as np

from sewall.abc.estimation.marginals import POINT_COUNT
from sewall.abc.estimation.targets import EstimationTargets, PriorSupport
from sewall.core import Floats, Ints

JOINT_DRAW_COUNT = 1000

_MIN_NEIGHBOUR_COUNT, _MAX_NEIGHBOUR_COUNT = 100, 2000
_RAKING_ITERATIONS, _MAX_RELATIVE_WEIGHT = 8, 20
_RAKING_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])

Columns = Mapping[str, Floats]


def find_similar_rows(predictions: Floats, target: Floats) -> Ints:
    """Return the indices of the rows whose ``predictions`` (quantity, row) are nearest to ``target``."""
    row_count = predictions.shape[1]
    neighbour_count = min(max(row_count // 5, _MIN_NEIGHBOUR_COUNT), _MAX_NEIGHBOUR_COUNT, row_count)
    return np.argpartition(((predictions - target[:, None]) ** 2).sum(axis=0), neighbour_count - 1)[:neighbour_count]


def match_marginal(residuals: Floats, points: Floats) -> Floats:
    """Return quantiles of ``points`` in the rank order of ``residuals``: marginal adjustment (Nott et al. 2014)."""
    levels = (np.argsort(np.argsort(residuals)) + 0.5) / len(residuals)
    return np.interp(levels, (np.arange(POINT_COUNT) + 0.5) / POINT_COUNT, points)


def apply_constraints(
    values: Columns, weights: Floats, targets: EstimationTargets, support: PriorSupport
) -> tuple[Columns, Floats]:
    """Round integer targets, recompute derived ones, and zero the weights of rows outside the prior's support."""
    rounded = {name: np.rint(column) if support.priors[name].is_integer else column for name, column in values.items()}
    constants = {name: np.full(len(weights), value) for name, value in support.constants.items()}
    completed = targets.add_derived(rounded | constants)
    return completed, weights * support.contains(completed)


def rake_weights(values: Columns, weights: Floats, points: Columns) -> Floats:
    """Reweight rows by iterative proportional fitting, so that ``values`` match their marginal ``points``.

    This restores the marginals after rows were dropped, and imposes those of derived quantities.
    """
    margins = []
    for name, target_points in points.items():
        target_points = np.rint(target_points) if (values[name] % 1 == 0).all() else target_points
        edges = target_points[(_RAKING_LEVELS * POINT_COUNT).astype(int)]
        target_fractions = np.bincount(np.searchsorted(edges, target_points), minlength=len(edges) + 1) / POINT_COUNT
        margins.append((np.searchsorted(edges, values[name]), np.maximum(target_fractions, 0.1 / POINT_COUNT)))
    for _ in range(_RAKING_ITERATIONS):
        for bin_indices, target_fractions in margins:
            totals = np.bincount(bin_indices, weights, len(target_fractions))
            factors = target_fractions / np.maximum(totals, 1e-12)
            weights = np.minimum(weights * factors[bin_indices], _MAX_RELATIVE_WEIGHT / len(weights))
    return weights


def resample_systematically(
    values: Columns, weights: Floats, draw_count: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Return ``draw_count`` rows by systematic resampling, which minimises the number of duplicates."""
    order = rng.permutation(np.flatnonzero(weights))
    cumulative_weights = weights[order].cumsum()
    positions = (np.arange(draw_count) + rng.random()) / draw_count * cumulative_weights[-1]
    row_indices = order[np.searchsorted(cumulative_weights[:-1], positions)]
    rng.shuffle(row_indices)
    return {name: column[row_indices] for name, column in values.items()}
