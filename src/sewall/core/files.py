"""File primitives: atomic writes, checksums and backups."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeIs

PathLike = str | os.PathLike[str]
FileContent = bytes | Iterator[bytes]  # a large file is written in chunks


def is_path(source: object) -> TypeIs[PathLike]:
    """Return whether an input is a path, as opposed to an in-memory object."""
    return isinstance(source, str | os.PathLike)


@contextmanager
def _open_durably(path: Path) -> Iterator[BinaryIO]:
    """Open ``path`` for writing, creating parent directories, and flush it to disk at the end of the block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_durably(path: Path, content: FileContent) -> str:
    """Write ``content``, creating parent directories, flush it to disk and return its SHA-256."""
    digest = hashlib.sha256()
    with _open_durably(path) as file:
        for chunk in [content] if isinstance(content, bytes) else content:
            file.write(chunk)
            digest.update(chunk)
    return digest.hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that is either complete or unchanged, even if the process is killed."""
    temporary_path = path.with_name(f".{path.name}.unfinished")
    try:
        with _open_durably(temporary_path) as file:
            file.write(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """Return the parsed content of a JSON file, or None if the file is missing or invalid."""
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError:
        return None


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_checksums(*inputs: object) -> dict[str, str]:
    """Return the SHA-256 of each input that is a path, indexed by that path."""
    return {str(Path(source)): compute_checksum(Path(source)) for source in inputs if is_path(source)}


def find_modified_files(directory: Path, checksums: dict[str, str]) -> list[str]:
    """Return the names of the files in ``directory`` that exist and differ from their entry in ``checksums``."""
    paths = {name: directory / name for name in checksums}
    return [name for name, path in paths.items() if path.is_file() and compute_checksum(path) != checksums[name]]


def move_to_backup(path: Path) -> Path:
    """Rename a file to ``<stem>-edited-<n><suffix>``, with the first unused ``n``, and return the new path."""
    stem, dot, suffixes = path.name.partition(".")
    candidates = (path.with_name(f"{stem}-edited-{index}{dot}{suffixes}") for index in itertools.count(1))
    return path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))
