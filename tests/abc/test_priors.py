"""Joint priors with conditions."""

import numpy as np
import pytest
import scipy.stats

from sewall import InputError
from sewall.abc import Condition, JointPrior, Prior

UNIFORM = Prior.parse("uniform(0, 1)")


def test_conditions_yield_order_statistics():
    conditions = (*Condition.parse("a < b <= c"), *Condition.parse("d > 2 * e"))
    values = JointPrior(dict.fromkeys("abcde", UNIFORM), conditions).sample(np.random.default_rng(1), 20_000)
    for name, shapes in {"a": (1, 3), "b": (2, 2), "c": (3, 1), "d": (2, 1)}.items():
        assert scipy.stats.kstest(values[name], scipy.stats.beta(*shapes).cdf).pvalue > 1e-3


def test_independent_conditions_are_sampled_separately():
    """Sampled together, these 40 conditions would have an acceptance rate of 1e-12."""
    distributions = {f"{prefix}{index}": UNIFORM for prefix in "ab" for index in range(40)}
    conditions = tuple(Condition.parse(f"a{index} < b{index}")[0] for index in range(40))
    values = JointPrior(distributions, conditions).sample(np.random.default_rng(1), 100)
    assert all((values[f"a{index}"] < values[f"b{index}"]).all() for index in range(40))


def test_contradictory_conditions_are_named_in_error():
    priors = JointPrior(dict.fromkeys("ab", UNIFORM), (*Condition.parse("a < b < a"),))
    with pytest.raises(InputError, match="a < b and b < a together can never hold"):
        priors.compute_acceptance_rate()
