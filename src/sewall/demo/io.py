"""Writing of demo input files without loss of a user's edits."""

from collections.abc import Mapping
from pathlib import Path

from sewall.core import InputError, log_message, move_to_backup, write_atomically


def write_demo_files(files: Mapping[Path, str], *, force: bool) -> None:
    """Write ``files`` (text by path).

    An existing file with different content is an error or, with ``force``, is moved to a backup.
    """
    modified_paths = [path for path, text in files.items() if path.exists() and path.read_bytes() != text.encode()]
    if modified_paths and not force:
        raise InputError(
            f"{modified_paths[0]} is not the demo's own file. Give another --out, or add --force, which keeps a copy."
        )
    for path in modified_paths:
        log_message(f"Kept the previous {path.name} as {move_to_backup(path)}.")
    for path, text in files.items():
        write_atomically(path, text.encode())
