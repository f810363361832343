"""The record of a run that heads ``result.json``, and its comparison with a previous run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sewall import __version__
from sewall.core.fingerprint import matches_fingerprint
from sewall.core.serialisation import stored_as, to_stored_dict

RESULT_FORMAT = 1

_EXTENSIBLE_SETTINGS = ("rows", "sets", "robustness")  # a run that only increases these continues the previous run


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Everything that is needed to reproduce a run.

    Attributes
    ----------
    command
        The command's name, such as ``"abc choose"``.
    settings
        JSON values of the options that affect the result.
    seed
        The seed, or None if the run draws no random numbers.
    inputs
        The SHA-256 of each input file, by path.
    content
        The fingerprint of each parsed input, by stored key. It does not depend on the file's location or formatting.
    """

    command: str = field(metadata=stored_as("command"))
    settings: Mapping[str, Any] = field(default_factory=dict, metadata=stored_as("settings"))
    seed: int | None = field(default=None, metadata=stored_as("seed"))
    inputs: Mapping[str, str] = field(default_factory=dict, metadata=stored_as("inputs"))
    content: Mapping[str, str] = field(default_factory=dict, metadata=stored_as("content"))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of ``result.json`` that describe the run, as they are after a JSON round trip."""
        return {"format_version": RESULT_FORMAT, "version": __version__, **json.loads(json.dumps(to_stored_dict(self)))}

    def find_differences(self, previous: Mapping[str, Any]) -> list[str]:
        """Return the keys that prevent this run from repeating or continuing the run in a ``result.json``."""
        current = self.to_dict()
        previous_values = {"seed": previous["seed"], **previous["content"], **previous["settings"]}
        current_values = {"seed": current["seed"], **current["content"], **current["settings"]}
        for key in _EXTENSIBLE_SETTINGS:
            if (current_values.get(key) or 0) >= (previous_values.get(key) or 0):
                previous_values.pop(key, None)
        if previous_values["seed"] is None:
            del previous_values["seed"]
        return [
            key
            for key, value in previous_values.items()
            if key not in current_values or not _is_equal(value, current_values[key])
        ]

    def is_repeat_of(self, previous: Mapping[str, Any]) -> bool:
        """Return whether a ``result.json`` describes exactly this run."""
        return all(key in previous and _is_equal(previous[key], value) for key, value in self.to_dict().items())


def _is_equal(stored: object, current: object) -> bool:
    """Compare two JSON values, in which stored fingerprints may lack their type digests."""
    return stored == current or matches_fingerprint(json.dumps(stored), json.dumps(current))
