"""Explicit storage keys for dataclass fields, so that renaming a field never changes a stored format."""

import dataclasses
from collections.abc import Mapping
from typing import Any


def stored_as(key: str) -> dict[str, str]:
    """Return the metadata of a dataclass field that files and fingerprints identify by ``key``."""
    return {"key": key}


def get_storage_key(field: dataclasses.Field[Any]) -> str:
    """Return the key declared with ``stored_as``, and reject a field without one."""
    if "key" not in field.metadata:
        raise TypeError(f"field {field.name!r} has no storage key; declare it with field(metadata=stored_as(...))")
    return str(field.metadata["key"])


def to_stored_dict(instance: Any) -> dict[str, Any]:
    """Convert a dataclass instance, recursively, to a dictionary indexed by storage key."""
    return {get_storage_key(field): _convert(getattr(instance, field.name)) for field in dataclasses.fields(instance)}


def from_stored_dict[Instance](cls: type[Instance], values: Mapping[str, Any]) -> Instance:
    """Construct a dataclass from values indexed by storage key. Nested values are not converted.

    Raises ``KeyError`` for an unknown key, and ``TypeError`` if a required key is missing.
    """
    field_names = {get_storage_key(field): field.name for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    return cls(**{field_names[key]: value for key, value in values.items()})


def _convert(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return to_stored_dict(value)
    if isinstance(value, Mapping):
        return {key: _convert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_convert, value))
    return value
