"""Content hashes that identify the input of stored work.

A fingerprint has the form ``<value digest>.<type digest>``. The value digest alone cannot distinguish ``None`` from
``"None"``, or two dataclasses with equal fields; the type digest does. Seeds and the labels of table parts use only the
value digest, and stored files may contain it without a type digest.
"""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping

import numpy as np

from sewall.core.serialisation import get_storage_key

_FINGERPRINT = re.compile(r"([0-9a-f]{32})\.([0-9a-f]{8})")


def compute_fingerprint(*values: object) -> str:
    """Hash numbers, strings, arrays, and containers and dataclasses of them.

    Dataclass fields are identified by their storage keys. Fields declared with ``compare=False`` are omitted, and so
    are fields equal to their default, so that adding a field with a default keeps stored fingerprints valid.
    Dataclasses that have the same keys must each define a distinct class variable ``type_key``.
    """
    value_digest, type_digest = hashlib.sha256(), hashlib.sha256()
    for chunk_index, (chunk, type_tag) in enumerate(_encode(values)):
        value_digest.update(len(chunk).to_bytes(8, "little"))
        value_digest.update(chunk)
        if type_tag:
            type_digest.update(f"{chunk_index}:{type_tag};".encode())
    return f"{value_digest.hexdigest()[:32]}.{type_digest.hexdigest()[:8]}"


def get_value_digest(fingerprint: str) -> str:
    """Return ``fingerprint`` without its type digest."""
    return _FINGERPRINT.sub(r"\1", fingerprint)


def matches_fingerprint(stored: object, current: str) -> bool:
    """Return whether a fingerprint read from a file, with or without its type digest, equals ``current``."""
    return stored in (current, get_value_digest(current))


def _encode(value: object, type_tag: str = "") -> Iterator[tuple[bytes, str]]:
    """Yield the chunks of bytes that represent ``value``, each with its type tag or an empty string."""
    if dataclasses.is_dataclass(value):
        fields = ((field, get_storage_key(field)) for field in dataclasses.fields(value) if field.compare)
        items = ((key, getattr(value, field.name), field.default) for field, key in fields)
        non_default = {key: item for key, item, default in items if isinstance(item, np.ndarray) or item != default}
        yield from _encode(non_default, getattr(value, "type_key", ""))
    elif isinstance(value, Mapping):
        yield from _encode(sorted(value.items(), key=lambda item: item[0]), type_tag)
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode(), type_tag
        for item in value:
            yield from _encode(item)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype.str}{value.shape}".encode(), ""
        yield value.tobytes(), ""
    elif isinstance(value, int | float | np.integer | np.floating):
        yield repr(float(value)).encode(), ""
    elif value is None:
        yield b"'None", "none"
    elif isinstance(value, str):
        text, nested_type_digest = match.groups() if (match := _FINGERPRINT.fullmatch(value)) else (value, "")
        yield f"'{text}".encode(), nested_type_digest
    else:
        raise TypeError(f"cannot fingerprint a value of type {type(value).__name__}")
