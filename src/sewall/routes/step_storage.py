"""Storage of step directories. Users may copy or edit a step's files, so only unmodified ones are ever deleted."""

import contextlib
import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from sewall.abc import MANIFEST_FILE, TABLE_DIRECTORY, TableStore
from sewall.core import RunContext, find_modified_files, move_to_backup, read_json, write_atomically
from sewall.scenarios import STUDY_FILE

STEP_RESULT_FILE = "answer.json"
SAMPLES_FILE = "samples.csv"

_STEPS_DIRECTORY = "steps"
_STEP_MANIFEST_FILE = ".step.json"  # the checksums of the step's files, and the directory's name to detect copies
_LEGACY_SEED_FILE = "seed.json"


def get_steps_directory(context: RunContext) -> Path | None:
    """Return the parent of the step directories, or None if the run writes nothing."""
    return context.output.path / _STEPS_DIRECTORY if context.output else None


@contextlib.contextmanager
def migrate_seed(context: RunContext) -> Iterator[None]:
    """Adopt any seed that an earlier release stored in the steps directory, and delete its file afterwards.

    The block must start the run, which stores the seed in the current format.
    """
    directory = get_steps_directory(context)
    if directory is None or not isinstance(seed := read_json(directory / _LEGACY_SEED_FILE), int):
        yield
        return
    context.resolve_seed(seed)
    yield
    (directory / _LEGACY_SEED_FILE).unlink()


def write_step(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write ``files`` (name to content) to ``directory`` and remove its stored result. Edited files are renamed."""
    checksums = _read_checksums(directory)
    unmodified_names = checksums.keys() - find_modified_files(directory, checksums)
    for name, content in files.items():
        if name not in unmodified_names and (path := directory / name).is_file() and path.read_bytes() != content:
            move_to_backup(path)
    (directory / STEP_RESULT_FILE).unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(directory / name, content)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    write_atomically(
        directory / _STEP_MANIFEST_FILE, json.dumps({"folder": directory.name, "files": checksums}).encode()
    )


def discard_table(directory: Path) -> None:
    """Remove the reference table of the step in ``directory``."""
    TableStore(table_directory := directory / TABLE_DIRECTORY).delete_batches()
    (table_directory / MANIFEST_FILE).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        table_directory.rmdir()


def remove_stale_steps(steps_directory: Path, current: Collection[Path | None]) -> None:
    """Remove the unedited step directories of earlier runs: those in ``steps_directory`` but not in ``current``."""
    for directory in set(steps_directory.iterdir()).difference(current):
        if (checksums := _read_checksums(directory)) and not find_modified_files(directory, checksums):
            discard_table(directory)
            for name in (*checksums, STEP_RESULT_FILE, _STEP_MANIFEST_FILE):
                (directory / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                directory.rmdir()


def _read_checksums(directory: Path) -> dict[str, str]:
    """Return the recorded checksums by file name, or none if ``directory`` is a copy or has no manifest."""
    manifest = read_json(directory / _STEP_MANIFEST_FILE)
    is_original = isinstance(manifest, dict) and manifest.get("folder") == directory.name
    return {name: manifest["files"][name] for name in (STUDY_FILE, SAMPLES_FILE)} if is_original else {}
