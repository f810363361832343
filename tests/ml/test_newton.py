"""The Newton driver, on objectives with a known maximum."""

import numpy as np
import pytest

from sewall.ml.newton import maximise_newton


def evaluate_log_cosh(parameters):
    """Evaluate ``-log cosh(x - 3)``, on which undamped Newton steps from 0 diverge."""
    offset = parameters - 3
    return -np.logaddexp(offset, -offset).sum(), lambda: -np.sinh(offset) * np.cosh(offset)


def test_step_halving_converges_where_full_steps_diverge():
    parameters, has_converged = maximise_newton(evaluate_log_cosh, np.zeros(1), max_iterations=20)
    assert has_converged
    assert parameters == pytest.approx([3])


def test_max_step_limits_each_iteration():
    parameters, has_converged = maximise_newton(evaluate_log_cosh, np.zeros(1), max_iterations=2, max_step=0.5)
    assert not has_converged
    assert parameters == pytest.approx([1])


def test_divergence_stops_iteration():
    def evaluate_unbounded(parameters):
        return -np.exp(-parameters).sum(), lambda: np.ones(1)

    parameters, has_converged = maximise_newton(
        evaluate_unbounded, np.zeros(1), max_iterations=20, has_diverged=lambda parameters: parameters[0] > 4
    )
    assert not has_converged
    assert parameters == pytest.approx([5])
