"""Fingerprints and storage keys."""

from dataclasses import dataclass, field, fields

import pytest

from sewall.core import (
    compute_fingerprint,
    from_stored_dict,
    get_value_digest,
    matches_fingerprint,
    stored_as,
    to_stored_dict,
)
from sewall.data.history import Founding, Pulse


@dataclass
class Original:
    law: str = field(metadata=stored_as("law"))


@dataclass
class Renamed:
    distribution: str = field(metadata=stored_as("law"))
    added: int = field(default=0, metadata=stored_as("added"))


@dataclass
class WithoutKey:
    law: str


def test_fingerprint_survives_renamed_and_added_fields():
    assert compute_fingerprint(Original("normal")) == compute_fingerprint(Renamed("normal"))
    assert compute_fingerprint(Original("normal")) != compute_fingerprint(Renamed("normal", 1))


def test_stored_dict_uses_storage_keys():
    assert to_stored_dict(Renamed("normal")) == {"law": "normal", "added": 0}
    assert from_stored_dict(Renamed, to_stored_dict(Original("normal"))) == Renamed("normal")


@pytest.mark.parametrize("function", [compute_fingerprint, to_stored_dict])
def test_field_without_storage_key_is_rejected(function):
    with pytest.raises(TypeError, match="no storage key"):
        function(WithoutKey("normal"))


def build_event(event_type):
    return event_type(**{member.name: 1 for member in fields(event_type)})


@pytest.mark.parametrize(
    ("first", "second"),
    [(None, "None"), ([None, "None"], ["None", None]), (build_event(Founding), build_event(Pulse))],
)
def test_fingerprint_distinguishes_types_also_when_nested(first, second):
    first, second = compute_fingerprint(first), compute_fingerprint(second)
    assert not matches_fingerprint(first, second)
    assert not matches_fingerprint(compute_fingerprint(first), compute_fingerprint(second))


def test_stored_value_digest_matches_also_when_nested():
    inner = compute_fingerprint(None, 1.5)
    stored = get_value_digest(compute_fingerprint(get_value_digest(inner), "outer"))
    assert matches_fingerprint(stored, compute_fingerprint(inner, "outer"))
    assert not matches_fingerprint(stored, compute_fingerprint(inner, "other"))
