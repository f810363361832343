"""Newton's method with step halving, for the concave log-posteriors of the softmax models."""

from collections.abc import Callable

import numpy as np

from sewall.core import Floats

# The objective at some parameters, and a function that computes the Newton step there. The line search needs only the
# first, which is much cheaper.
Evaluation = tuple[float, Callable[[], Floats]]

_STEP_TOLERANCE = 1e-4
_MAX_HALVINGS = 30


def maximise_newton(
    evaluate: Callable[[Floats], Evaluation],
    parameters: Floats,
    *,
    max_iterations: int,
    max_step: float = np.inf,
    has_diverged: Callable[[Floats], bool] | None = None,
) -> tuple[Floats, bool]:
    """Maximise a concave objective.

    Parameters
    ----------
    evaluate
        Evaluates the objective at an array of parameters.
    parameters
        The initial parameters, of any shape.
    max_iterations
        Maximum number of Newton steps.
    max_step
        Each step is scaled so that no parameter changes by more than this.
    has_diverged
        Stops the iteration if it is true of the current parameters. So does a singular Hessian.

    Returns
    -------
    The final parameters, and whether they converged.
    """
    objective, compute_step = evaluate(parameters)
    for _ in range(max_iterations):
        try:
            step = compute_step()
        except np.linalg.LinAlgError:
            break
        if (step_norm := np.abs(step).max()) < _STEP_TOLERANCE:
            return parameters + step, True
        step = step / max(1, step_norm / max_step)
        for step_length in 0.5 ** np.arange(_MAX_HALVINGS):
            trial_parameters = parameters + step_length * step
            trial_objective, compute_step = evaluate(trial_parameters)
            if trial_objective >= objective:
                break
        parameters, objective = trial_parameters, trial_objective
        if has_diverged and has_diverged(parameters):
            break
    return parameters, False
