import itertools

import numpy as np
import pytest

from sewall.history import averaging
from sewall.history.candidates import SPLIT, STEP, Candidate, Event
from sewall.history.moves import Addition
from sewall.history.parameters import SIZE, Parameter

TREE = Candidate((1, 2, 3, 4, 7))


def test_gibbs_draws_of_two_competing_events_match_enumeration():
    additions = [Addition(TREE, Event(STEP, clade, ordinal=1), [{}], [{}]) for clade in (1, 2)]
    gradient, curvature = np.array([0.5, 0.4]), np.array([[0.08, 0.06], [0.06, 0.08]])
    draws = averaging._sample_multiples(additions, gradient, curvature, np.random.default_rng(1))
    states = np.array(list(itertools.product(np.log([1, *averaging._SIZE_RATIOS]) / np.log(1.2), repeat=2)))
    log_likelihoods = states @ gradient - np.einsum("ij,jk,ik->i", states, curvature, states) / 2
    weights = np.exp(log_likelihoods) * (0.5 / 8) ** np.count_nonzero(states, axis=1)
    np.testing.assert_allclose((draws != 0).mean(axis=0), weights @ (states != 0) / weights.sum(), atol=0.05)
    np.testing.assert_allclose(draws.mean(axis=0), weights @ states / weights.sum(), atol=0.3)


def test_alternatives_move_only_the_parameters_that_they_share():
    other = Candidate((1, 2, 4, 6, 7), (Event(STEP, 1, ordinal=1),))
    parameters = [Parameter(SPLIT, 7), Parameter(SIZE, 2), Parameter(SPLIT, 3), Parameter(SIZE, 1)]
    values = [dict.fromkeys(parameters, 100.0), dict.fromkeys(parameters, 200.0)]
    factors = averaging.sample_alternative_factors([TREE, other], values, [0.7, 0.3], np.random.default_rng(1))
    assert [factors[parameter].mean() for parameter in parameters] == pytest.approx([1.3, 1.3, 1, 1], abs=0.05)


def test_factors_keep_bounds_and_the_order_of_splits():
    younger, older = Parameter(SPLIT, 3), Parameter(SPLIT, 7)
    draws = {younger: np.full(3, 100.0), older: np.full(3, 150.0)}
    factors = [{younger: np.array([1.2, 2, 50])}]
    actual = averaging.apply_factors(TREE, draws, factors, dict.fromkeys(draws, (10, 1000)))
    assert (actual[younger].tolist(), actual[older].tolist()) == ([120, 200, 1000], [150, 200, 1000])
