"""Parsing of names, numbers and assignments in option values."""

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

from sewall import InputError
from sewall.core.parsing import parse_assignments, parse_integers, parse_named_numbers, parse_names

NAMES = st.from_regex(r"[A-Za-zé][\w.\-]{0,5}( \w)?", fullmatch=True)
VALUES = st.sampled_from(["1.5", "0,1", "a,b,c", "normal(1, sd=2, min=0)", "min(x, 1 - x)/y", "log"])


@given(st.lists(NAMES), st.sampled_from([",", ", ", " ,, "]))
def test_parse_names_inverts_join(names, separator):
    assert parse_names(separator.join(names)) == parse_names(names) == names


@given(st.dictionaries(NAMES, VALUES), st.sampled_from([",", ", ", ";", " ; ", "\n"]), st.sampled_from(["=", " = "]))
def test_parse_assignments_inverts_join(expected, separator, equals):
    text = separator.join(f"{name}{equals}{value}" for name, value in expected.items())
    assert parse_assignments("--option", text) == parse_assignments("--option", expected) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("a=1,a=2", "'a' is given twice"), ("a=1; 2", "cannot read '2'"), ("a=", "cannot read"), ("a=1,5", "'1,5'")],
)
def test_parse_named_numbers_rejects_invalid_items(text, message):
    with pytest.raises(InputError, match=f"--values: .*{message}"):
        parse_named_numbers("--values", text)


@pytest.mark.parametrize("value", ["30, 0", "0 30", [30, 0, 30], np.array([0, 30])])
def test_parse_integers_sorts_distinct_values(value):
    assert parse_integers("sample_at", value, minimum=0, example="0,30") == [0, 30]


@pytest.mark.parametrize("value", ["1,000", "", "1.5", "-1"])
def test_parse_integers_rejects_ambiguous_values(value):
    with pytest.raises(InputError, match="--sample-at is"):
        parse_integers("sample_at", value, minimum=0, example="0,30")
