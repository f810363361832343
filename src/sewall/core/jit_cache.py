"""The disk cache of compiled kernels.

Numba's own cache ignores edits to the functions that a kernel calls in other files, and fails on a damaged file. Here
each module has a directory named by a hash of its source and that of its dependencies, and each entry has a checksum.
"""

import functools
import hashlib
import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from sewall.core.progress import log_once
from sewall.core.sources import find_dependencies, read_source

_CHECKSUM_SIZE = 4  # bytes


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one function, with one file for each signature and processor. It implements Numba's interface."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._directory = _get_cache_directory(function.__module__)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compiled function, or None if its entry is missing or damaged."""
        # Machine code needs only the runtime's symbols. Numba's own cache calls ``target_context.refresh``, which also
        # imports the implementations of all NumPy functions; the compiler does that itself after a cache miss.
        rtsys.initialize(target_context)
        with suppress(OSError):
            content = self._get_path(signature, target_context.codegen()).read_bytes()
            payload = content[_CHECKSUM_SIZE:]
            if payload and content[:_CHECKSUM_SIZE] == _compute_crc(payload):
                stored_signature, state = pickle.loads(payload)
                if stored_signature == signature:
                    return compiler.CompileResult._rebuild(target_context, *state)
        _log_compilation(self._directory.parent)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store a compiled function atomically. A failure is reported, and does not stop the run."""
        if result.library.has_dynamic_globals:  # the code contains addresses that are valid only in this process
            return
        payload = serialize.dumps((signature, result._reduce()))
        temporary_path = self._directory / f"{uuid.uuid4().hex}.tmp"  # unique among concurrent processes
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(_compute_crc(payload) + payload)
            temporary_path.replace(self._get_path(signature, result.codegen))
        except OSError:
            _log_unwritable_cache(self._directory.parent)
            with suppress(OSError):
                temporary_path.unlink()

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        code, closure = self._function.__code__, [cell.cell_contents for cell in self._function.__closure__ or ()]
        key = repr((code.co_firstlineno, code.co_code, signature, codegen.magic_tuple(), serialize.dumps(closure)))
        return self._directory / f"{code.co_name.strip('<>')}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"


@functools.cache
def _get_cache_directory(module: str) -> Path:
    digest = hashlib.sha256(f"{sys.implementation.cache_tag} {numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for name in sorted(find_dependencies(module)):
        digest.update(read_source(name).encode())
    root = Path(os.environ.get("SEWALL_CACHE") or numba.config.CACHE_DIR or platformdirs.user_cache_dir("sewall"))
    return root / f"{module}-{digest.hexdigest()[:16]}"


def _compute_crc(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CHECKSUM_SIZE)


def _log_compilation(root: Path) -> None:
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    if root.is_dir() and os.access(root, os.W_OK):
        log_once("Compiling for this machine. This takes up to a minute, on the first run only.")
    else:
        _log_unwritable_cache(root)


def _log_unwritable_cache(root: Path) -> None:
    log_once(f"Cannot write to {root}, so every run compiles afresh. Set SEWALL_CACHE to a writable directory.")
