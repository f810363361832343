"""Arithmetic expressions of parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sewall import InputError
from sewall.data import Expression

FORMULAS = st.recursive(
    st.sampled_from(["a", "b", "2", "0.5", "1e1"]),
    lambda operand: st.one_of(
        st.builds("{} {} {}".format, operand, st.sampled_from("+-*"), operand),
        st.builds("({}) / a".format, operand),
        st.builds("-({})".format, operand),
        st.builds("max({}, {})".format, operand, operand),
    ),
    max_leaves=12,
)


@given(FORMULAS)
def test_evaluate_matches_python(formula):
    (actual,) = Expression.parse(formula).evaluate({"a": np.array([3.0]), "b": np.array([-7.0])}, 1)
    assert actual == pytest.approx(eval(formula, {"a": 3.0, "b": -7.0}))


def test_parse_accepts_dotted_names_and_python_keywords():
    assert Expression.parse("t1b.2-lambda+007").names == ("t1b.2", "lambda")


@pytest.mark.parametrize(
    "text", ["", "open('x')", "a[0]", "a; b", "1,5", "a b", "2a", "a +", "print(a)", "(" * 300, "a # b"]
)
def test_parse_rejects_non_arithmetic_text(text):
    with pytest.raises(InputError):
        Expression.parse(text)
