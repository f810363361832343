"""The output directory: one run at a time, atomic publication, and no loss of a user's files or edits."""

import itertools
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sewall.core.errors import InputError, format_list
from sewall.core.files import (
    FileContent,
    PathLike,
    compute_checksum,
    move_to_backup,
    read_json,
    write_atomically,
    write_durably,
)
from sewall.core.locking import LockHeldError, acquire_lock
from sewall.core.progress import log_message
from sewall.core.provenance import Provenance

RESULT_FILE = "result.json"
STATE_DIRECTORY = ".sewall"  # the lock, the seed of an unfinished run, cached work and staged files

_EDITABLE_SUFFIXES = (".yaml", ".csv")  # listed under "editable" in result.json
_REQUIRED_KEYS = frozenset(("command", "seed", "content", "settings", "files"))


@dataclass(frozen=True)
class OutputDirectory:
    """A directory that receives the results of a run.

    Attributes
    ----------
    path
        The directory.
    force
        Whether the results of a different run, or edited results, may be replaced.
    """

    path: Path
    force: bool

    @property
    def state_path(self) -> Path:
        return self.path / STATE_DIRECTORY

    def read_previous_result(self) -> dict[str, Any]:
        """Return the directory's ``result.json``, or an empty dictionary if sewall has written none."""
        try:
            previous = json.loads((self.path / RESULT_FILE).read_bytes())
        except FileNotFoundError, ValueError:
            return {}
        return previous if isinstance(previous, dict) and previous.keys() >= _REQUIRED_KEYS else {}

    def is_input(self, name: str, provenance: Provenance) -> bool:
        """Return whether the file ``name`` in this directory is an input of the run."""
        return (self.path / name).resolve() in {Path(file).resolve() for file in provenance.inputs}

    def validate_run(self, provenance: Provenance) -> None:
        """Without ``force``, reject a run that would replace the results of a different run, or edited results."""
        if self.force or not (previous := self.read_previous_result()):
            return
        modified = [name for name in self._find_modified_files(previous) if not self.is_input(name, provenance)]
        if differences := provenance.find_differences(previous):
            is_same_command = previous["command"] == provenance.command
            reason = f"it differs in {format_list(differences)}" if is_same_command else f"of '{previous['command']}'"
            backup_note = f" --force keeps a copy of the edited {format_list(modified)}." if modified else ""
            raise InputError(
                f"{self.path} holds the results of a different run ({reason}). "
                f"Give another --out, or add --force to replace them.{backup_note}"
            )
        if modified:
            raise InputError(
                f"{self.path / modified[0]} has been edited since sewall wrote it, and this run would replace it. "
                "Move it away, give another --out, or add --force, which keeps a copy."
            )

    def publish(
        self, provenance: Provenance, fields: Mapping[str, Any], files: Iterable[tuple[str, FileContent]]
    ) -> None:
        """Replace the directory's results. The previous results stay intact until all new files are on disk.

        Parameters
        ----------
        provenance
            The run, which ``validate_run`` has accepted.
        fields
            The result's own fields of ``result.json``.
        files
            The relative path and the content of every other file.
        """
        staging_path = self.state_path / "staging"
        shutil.rmtree(staging_path, ignore_errors=True)
        try:
            checksums = {name: write_durably(staging_path / name, content) for name, content in files}
            previous = self.read_previous_result()
            previous_names = self._list_previous_files(previous)
            new_names = [RESULT_FILE, *checksums]
            foreign_names = self._find_foreign_files(new_names, previous_names, provenance)
            stale_names = {name for name in previous_names - {*new_names} if not self.is_input(name, provenance)}
            # The report of an identical run is still valid, so a repeat with --no-report retains it.
            retained_names = sorted(stale_names) if provenance.is_repeat_of(previous) else []
            removed_names = stale_names.difference(retained_names)
            replaced_names = removed_names | (previous_names & checksums.keys())
            self._back_up_files(previous, replaced_names, foreign_names, checksums)

            previous_checksums = _get_checksums(previous)
            checksums |= {name: previous_checksums[name] for name in retained_names if name in previous_checksums}
            editable = {name: digest for name, digest in checksums.items() if name.endswith(_EDITABLE_SUFFIXES)}
            manifest = {"files": new_names[1:] + retained_names, "checksums": checksums}
            result = {**provenance.to_dict(), **fields, **manifest, **({"editable": editable} if editable else {})}
            write_durably(staging_path / RESULT_FILE, f"{json.dumps(result, indent=2, ensure_ascii=False)}\n".encode())

            # result.json is replaced first, so that a run killed here still owns every file. Until the last file is
            # replaced, the journal identifies the previous versions as unedited.
            journal = {name: previous_checksums[name] for name in replaced_names if name in previous_checksums}
            write_atomically(self._journal_path, json.dumps(journal | self._read_journal()).encode())
            for name in removed_names:
                (self.path / name).unlink(missing_ok=True)
            for name in new_names:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_path / name).replace(self.path / name)
            self._journal_path.unlink()
        finally:
            shutil.rmtree(staging_path, ignore_errors=True)

    @property
    def _journal_path(self) -> Path:
        return self.state_path / "journal.json"

    def _read_journal(self) -> dict[str, str]:
        return read_json(self._journal_path) or {}

    def _find_foreign_files(self, names: list[str], previous_names: set[str], provenance: Provenance) -> list[str]:
        """Return the existing files among ``names`` that no run wrote. Reject them without ``force``, inputs always."""
        if inputs := [name for name in names if self.is_input(name, provenance)]:
            raise InputError(f"The results would overwrite the input {self.path / inputs[0]}. Give another --out.")
        foreign_names = [name for name in names if name not in previous_names and (self.path / name).exists()]
        if foreign_names and not self.force:
            raise InputError(
                f"{self.path} already holds {format_list(foreign_names)}, which no run of sewall wrote. "
                "Give another --out, or add --force, which keeps a copy."
            )
        return foreign_names

    def _back_up_files(
        self,
        previous: Mapping[str, Any],
        replaced_names: set[str],
        foreign_names: list[str],
        checksums: Mapping[str, str],
    ) -> None:
        """Move aside every file about to be replaced whose content is not known to be sewall's own.

        ``checksums`` are those of the new files.
        """
        modified_names = replaced_names.intersection(self._find_modified_files(previous))
        for name in [*sorted(modified_names), *foreign_names]:
            log_message(f"Kept the previous {name} as {move_to_backup(self.path / name)}.")
        # A result.json may list files without checksums, for which an edit cannot be ruled out.
        unverified_names = [
            name
            for name in sorted(replaced_names - _get_checksums(previous).keys())
            if compute_checksum(self.path / name) != checksums.get(name)
        ]
        if unverified_names:
            candidates = (self.path / f"previous-results-{index}" for index in itertools.count(1))
            backup_path = next(candidate for candidate in candidates if not candidate.exists())
            for name in unverified_names:
                (backup_path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).rename(backup_path / name)
            log_message(f"Kept the previous {format_list(unverified_names, max_count=3)} in {backup_path}.")

    def _find_modified_files(self, previous: Mapping[str, Any]) -> list[str]:
        """Return the previous run's files that differ from their recorded checksums."""
        previous_names, journal = self._list_previous_files(previous), self._read_journal()
        return [
            name
            for name, checksum in _get_checksums(previous).items()
            if name in previous_names and compute_checksum(self.path / name) not in (checksum, journal.get(name))
        ]

    def _list_previous_files(self, previous: Mapping[str, Any]) -> set[str]:
        """Return the previous run's files that still exist. Names that resolve outside the directory are ignored."""
        names = [RESULT_FILE, *previous["files"]] if previous else []
        root, paths = self.path.resolve(), {name: (self.path / name).resolve() for name in names}
        return {name for name, path in paths.items() if path.is_relative_to(root) and path.is_file()}


@contextmanager
def open_output(directory: PathLike, *, force: bool = False) -> Iterator[OutputDirectory]:
    """Create ``directory`` if necessary, and lock it against other runs."""
    output = OutputDirectory(Path(directory), force)
    if output.path.is_file():
        raise InputError(f"{output.path} is a file, but the results need a directory. Give another --out.")
    with ExitStack() as stack:
        try:
            stack.enter_context(acquire_lock(output.state_path / "lock"))
        except LockHeldError:
            raise InputError(
                f"Another run is writing to {output.path}. Wait for it to end, or give another --out."
            ) from None
        yield output


def _get_checksums(result: Mapping[str, Any]) -> dict[str, str]:
    """Return the checksums that a ``result.json`` records for its files."""
    return {**result.get("editable", {}), **result.get("checksums", {})}
