"""Bounded least squares by the sweep operator on the cross-product matrix (Goodnight 1979).

The last row and column of the matrix belong to the response. Sweeping a variable frees it, and sweeping it again fixes
it. The last diagonal entry is the residual sum of squares, and the last row holds the optimal steps of the free
variables.
"""

from typing import NamedTuple

import numpy as np

from sewall.core import Flags, Floats, allocate_workspace, inlined, kernel

_RELATIVE_PIVOT_TOLERANCE, _ABSOLUTE_PIVOT_TOLERANCE = 1e-9, 1e-12
_MIN_GAIN = 1e-7


class Tableau(NamedTuple):
    """State of the active-set solver. Each vector has one element per variable."""

    cross_products: Floats  # (variable + 1, variable + 1)
    values: Floats  # always within the bounds
    origin: Floats  # the point from which steps are measured; equals the value of a fixed variable
    lower_bounds: Floats
    upper_bounds: Floats
    min_pivots: Floats
    is_free: Flags
    pivot_row: Floats


def allocate_tableau(variable_count: int) -> Tableau:
    """Allocate the solver's arrays for ``variable_count`` variables."""
    values, origin, lower_bounds, upper_bounds, min_pivots, pivot_row = allocate_workspace((6, variable_count + 1))
    cross_products = allocate_workspace((variable_count + 1, variable_count + 1))
    is_free = allocate_workspace(variable_count, bool)
    return Tableau(cross_products, values, origin, lower_bounds, upper_bounds, min_pivots, is_free, pivot_row)


@kernel
def initialise_active_set(tableau: Tableau) -> None:
    """Free each variable whose value differs from its origin, as a warm start. Collinear variables stay fixed."""
    for variable in range(len(tableau.is_free)):
        tableau.min_pivots[variable] = (
            _RELATIVE_PIVOT_TOLERANCE * tableau.cross_products[variable, variable] + _ABSOLUTE_PIVOT_TOLERANCE
        )
        tableau.is_free[variable] = False
    for variable in range(len(tableau.is_free)):
        if (
            tableau.values[variable] != tableau.origin[variable]
            and tableau.cross_products[variable, variable] > tableau.min_pivots[variable]
        ):
            _sweep_variable(tableau.cross_products, tableau.pivot_row, tableau.is_free, variable)
        else:
            tableau.values[variable] = tableau.origin[variable]


@kernel
def minimise_rss(tableau: Tableau, variable_count: int) -> float:
    """Minimise over the first ``variable_count`` variables by the active-set method of Lawson and Hanson.

    Returns the residual sum of squares, or infinity if the iteration limit is reached.
    """
    for _ in range(10 * variable_count):
        blocking_variable = _step_towards_optimum(tableau, variable_count)
        variable = blocking_variable if blocking_variable >= 0 else _select_entering_variable(tableau, variable_count)
        if variable < 0:
            return float(tableau.cross_products[-1, -1])
        _sweep_variable(tableau.cross_products, tableau.pivot_row, tableau.is_free, variable)
        if blocking_variable >= 0:
            _move_origin(tableau, variable)
    return np.inf


@kernel
def _sweep_variable(cross_products: Floats, pivot_row: Floats, is_free: Flags, variable: int) -> None:
    """Sweep ``cross_products`` on ``variable`` in place, and toggle ``is_free[variable]``."""
    inverse, size = 1 / cross_products[variable, variable], len(cross_products)
    for column in range(size):
        pivot_row[column] = cross_products[variable, column]
    for row in range(size):
        factor, row_values = pivot_row[row] * inverse, cross_products[row]
        for column in range(size):
            row_values[column] -= factor * pivot_row[column]
    signed_inverse = -inverse if is_free[variable] else inverse
    for index in range(size):
        cross_products[variable, index] = cross_products[index, variable] = pivot_row[index] * signed_inverse
    cross_products[variable, variable], is_free[variable] = -inverse, not is_free[variable]


@inlined
def _step_towards_optimum(tableau: Tableau, variable_count: int) -> int:
    """Move the free variables towards their optimum, and return the first to reach a bound, or -1."""
    steps, values, step_fraction, blocking_variable, bound = tableau.cross_products[-1], tableau.values, 1.0, -1, 0.0
    for variable in range(variable_count):
        optimum = tableau.origin[variable] + steps[variable]
        clipped = min(max(optimum, tableau.lower_bounds[variable]), tableau.upper_bounds[variable])
        if tableau.is_free[variable] and clipped != optimum:
            fraction = (clipped - values[variable]) / (optimum - values[variable])
            if fraction < step_fraction:
                step_fraction, blocking_variable, bound = max(fraction, 0.0), variable, clipped
    for variable in range(variable_count):
        if tableau.is_free[variable]:
            updated = values[variable] + step_fraction * (tableau.origin[variable] + steps[variable] - values[variable])
            clipped = min(max(updated, tableau.lower_bounds[variable]), tableau.upper_bounds[variable])
            values[variable] = bound if variable == blocking_variable else clipped
    return blocking_variable


@inlined
def _move_origin(tableau: Tableau, variable: int) -> None:
    """Set the origin of a fixed ``variable`` to its value, and update the response's cross-products."""
    cross_products, step = tableau.cross_products, tableau.values[variable] - tableau.origin[variable]
    cross_products[-1, -1] += step * (step * cross_products[variable, variable] - 2 * cross_products[-1, variable])
    for index in range(len(cross_products) - 1):
        updated = cross_products[-1, index] - step * cross_products[variable, index]
        cross_products[index, -1] = cross_products[-1, index] = updated
    tableau.origin[variable] = tableau.values[variable]


@inlined
def _select_entering_variable(tableau: Tableau, variable_count: int) -> int:
    """Return the fixed variable whose release most reduces the residual sum of squares, or -1."""
    max_gain, selected = _MIN_GAIN, -1
    for variable in range(variable_count):
        gradient = tableau.cross_products[-1, variable]
        pivot = tableau.cross_products[variable, variable]
        value = tableau.values[variable]
        is_feasible = value < tableau.upper_bounds[variable] if gradient > 0 else value > tableau.lower_bounds[variable]
        if (
            is_feasible
            and not tableau.is_free[variable]
            and pivot > tableau.min_pivots[variable]
            and gradient**2 > max_gain * pivot
        ):
            max_gain, selected = gradient**2 / pivot, variable
    return selected
