"""Resumable work: completed units of a run, stored by key so that a restarted run skips them."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sewall.core.files import read_json, write_atomically
from sewall.core.fingerprint import compute_fingerprint, matches_fingerprint

CacheEntry = Mapping[str, Any]  # NumPy arrays and JSON values, by stored key

_SCHEMA_VERSION = 2  # increment when the keys or the meaning of any entry change; other entries become cache misses
_JSON_MEMBER = "__json__"


@dataclass(frozen=True)
class Cache:
    """A store of completed work. A missing, damaged or outdated entry is a cache miss.

    Attributes
    ----------
    directory
        Where entries are stored. With None, nothing is stored.
    namespace
        The fingerprint of everything that the entries depend on, other than their keys.
    """

    directory: Path | None = None
    namespace: str = ""

    def get_or_compute(self, key: str, compute: Callable[[], CacheEntry], *, path: Path | None = None) -> CacheEntry:
        """Return the entry stored under ``key``, or else compute and store it. See ``store`` for ``path``."""
        if (entry := self.load(key, path=path)) is None:
            self.store(key, entry := compute(), path=path)
        return entry

    def load(self, key: str, *, path: Path | None = None) -> CacheEntry | None:
        """Return the entry stored under ``key``, or None."""
        if path is not None:
            entry = read_json(path)
            return entry if isinstance(entry, dict) and matches_fingerprint(entry.pop("key", None), key) else None
        if self.directory is not None:
            with (
                suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile),
                (self.directory / self._get_file_name(key)).open("rb") as file,
            ):
                arrays = dict(np.load(file))
                return dict(json.loads(arrays.pop(_JSON_MEMBER).tobytes())) | arrays
        return None

    def store(self, key: str, entry: CacheEntry, *, path: Path | None = None) -> None:
        """Store an entry atomically.

        An entry that users may read goes to the JSON file ``path``, together with its key, which must then be a
        fingerprint of all its inputs. It may contain no arrays, and ``clear`` does not remove it.
        """
        if path is not None:
            write_atomically(path, json.dumps({"key": key, **entry}, indent=2).encode())
        elif self.directory is not None:
            arrays: dict[str, Any] = {
                name: value for name, value in entry.items() if isinstance(value, np.ndarray | np.generic)
            }
            text = json.dumps({name: value for name, value in entry.items() if name not in arrays})
            arrays[_JSON_MEMBER] = np.frombuffer(text.encode(), np.uint8)
            np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
            write_atomically(self.directory / self._get_file_name(key), buffer.getvalue())

    def clear(self) -> None:
        """Remove the entries of every namespace, and the directory if it is then empty."""
        if self.directory is not None:
            for path in self.directory.glob(f"*{'[0-9a-f]' * 8}.npz*"):
                path.unlink()
            with suppress(OSError):
                self.directory.rmdir()

    def _get_file_name(self, key: str) -> str:
        return f"{compute_fingerprint(_SCHEMA_VERSION, self.namespace, key)}.npz"
