"""Maximisation by preconditioned limited-memory BFGS (Liu and Nocedal 1989).

SciPy's implementation is slower here: it takes no preconditioner, uses double precision, and holds the GIL.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, allocate_workspace, inlined, kernel

MAX_ITERATIONS = 2000

_HISTORY_SIZE = 6
_CONVERGENCE_WINDOW = 5  # iterations over which the improvement is compared with the tolerance
_MAX_BACKTRACKING_STEPS = 10
_MIN_RELATIVE_GAIN = 1e-3  # fraction of the tolerance


class ObjectiveEvaluation(NamedTuple):
    """The objective's value and gradient at one position."""

    value: float
    gradient: Floats
    preconditioner: Floats  # approximate diagonal of the inverse negative Hessian


class _UpdateHistory(NamedTuple):
    """Ring buffer of the most recent L-BFGS updates."""

    steps: Floats  # (step, parameter)
    gradient_changes: Floats  # (step, parameter): decrease in the gradient
    curvatures: Floats  # (step,)
    alphas: Floats  # (step,): work array of the two-loop recursion


def maximise_lbfgs(
    evaluate: Callable[[Floats], ObjectiveEvaluation], position: Floats, tolerance: float
) -> tuple[Floats, float, bool]:
    """Maximise ``evaluate`` from ``position``; return the maximiser, the maximum, and whether it converged.

    It has converged when ``_CONVERGENCE_WINDOW`` iterations improve the objective by less than ``tolerance``, within
    ``MAX_ITERATIONS``.
    """
    steps, gradient_changes = np.empty((2, _HISTORY_SIZE, len(position)), np.float32)
    history = _UpdateHistory(
        steps, gradient_changes, allocate_workspace(_HISTORY_SIZE), allocate_workspace(_HISTORY_SIZE)
    )
    direction = np.empty_like(position)
    current, update_count = evaluate(position), 0
    objective_values = [current.value]
    for _ in range(MAX_ITERATIONS):
        _compute_direction(current.gradient, current.preconditioner, history, update_count, direction)
        if current.gradient @ direction < _MIN_RELATIVE_GAIN * tolerance:  # predicted gain is below rounding error
            return position, current.value, True
        for _ in range(_MAX_BACKTRACKING_STEPS):
            trial_position = position + direction
            trial = evaluate(trial_position)
            if trial.value >= current.value:
                break
            direction *= 0.4
        else:  # line search failed: retry without the history, then stop
            if not update_count:
                return position, current.value, True
            update_count = 0
            continue
        gradient_change = current.gradient - trial.gradient
        if (curvature := float(direction @ gradient_change)) > 0:
            slot, update_count = update_count % _HISTORY_SIZE, update_count + 1
            steps[slot], gradient_changes[slot], history.curvatures[slot] = direction, gradient_change, curvature
        position, current = trial_position, trial
        objective_values.append(current.value)
        recent_values = objective_values[-1 - _CONVERGENCE_WINDOW :]
        if len(recent_values) > _CONVERGENCE_WINDOW and recent_values[-1] - recent_values[0] < tolerance:
            return position, current.value, True
    return position, current.value, False


@kernel
def _compute_direction(
    gradient: Floats, preconditioner: Floats, history: _UpdateHistory, update_count: int, direction: Floats
) -> None:
    """Write the ascent direction to ``direction``, by the two-loop recursion over the last ``update_count`` updates."""
    for index in range(len(direction)):
        direction[index] = gradient[index]
    oldest, scale = max(update_count - _HISTORY_SIZE, 0), 1.0
    for step in range(update_count - 1, oldest - 1, -1):
        slot = step % _HISTORY_SIZE
        history.alphas[slot] = _compute_dot_product(history.steps[slot], direction) / history.curvatures[slot]
        _add_scaled(history.gradient_changes[slot], -history.alphas[slot], direction)
    if update_count:
        latest_change, squared_norm = history.gradient_changes[(update_count - 1) % _HISTORY_SIZE], 0.0
        for index in range(len(direction)):
            squared_norm += latest_change[index] * latest_change[index] * preconditioner[index]
        scale = history.curvatures[(update_count - 1) % _HISTORY_SIZE] / squared_norm
    for index in range(len(direction)):
        direction[index] *= scale * preconditioner[index]
    for step in range(oldest, update_count):
        slot = step % _HISTORY_SIZE
        beta = _compute_dot_product(history.gradient_changes[slot], direction) / history.curvatures[slot]
        _add_scaled(history.steps[slot], history.alphas[slot] - beta, direction)


@inlined
def _compute_dot_product(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inlined
def _add_scaled(vector: Floats, scale: float, out: Floats) -> None:
    """Add ``scale * vector`` to ``out`` in single precision."""
    for index in range(len(out)):
        out[index] += np.float32(scale) * vector[index]
