"""The stored form of a reference table: a JSON manifest and one Parquet file per batch."""

import io
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from sewall import __version__
from sewall.abc.model import SimulationDesign
from sewall.core import (
    InputError,
    compute_fingerprint,
    from_stored_dict,
    get_value_digest,
    matches_fingerprint,
    stored_as,
    to_stored_dict,
    write_atomically,
)

TABLE_FORMAT_VERSION = 1
TABLE_DIRECTORY = "table"
MANIFEST_FILE = "manifest.json"
MAX_BATCH_COUNT = 10**7  # file names have seven digits

_METADATA_KEY = "sewall.part"


@dataclass(frozen=True, kw_only=True)
class TableManifest:
    """The identity and columns of a reference table.

    The observed statistics are stored with the table, so that it cannot be paired with another study's data.
    """

    fingerprint: str = field(metadata=stored_as("fingerprint"))
    seed: int = field(metadata=stored_as("seed"))
    batch_size: int = field(metadata=stored_as("batch_rows"))
    scenarios: list[str] = field(metadata=stored_as("scenarios"))
    parameters: list[str] = field(metadata=stored_as("parameters"))
    statistics: list[str] = field(metadata=stored_as("statistics"))
    observed: list[float] = field(metadata=stored_as("observed"))

    @classmethod
    def from_design(cls, design: SimulationDesign, seed: int) -> Self:
        return cls(
            fingerprint=design.fingerprint,
            seed=seed,
            batch_size=design.batch_size,
            scenarios=[model.name for model in design.models],
            parameters=design.parameters,
            statistics=list(design.statistics),
            observed=list(design.observed),
        )

    def get_batch_id(self, batch_index: int) -> str:
        """Return the identifier written into a batch file, which reveals a renamed file or one from another table."""
        table_fingerprint = compute_fingerprint(self.fingerprint, str(self.seed), self.batch_size)
        return f"{batch_index} of {get_value_digest(table_fingerprint)}"

    def is_same_table(self, current: TableManifest) -> bool:
        """Return whether the rows described by this stored manifest are those that ``current`` would simulate."""
        is_same_design = matches_fingerprint(self.fingerprint, current.fingerprint)
        return is_same_design and self.get_batch_id(0) == current.get_batch_id(0)


@dataclass(frozen=True)
class TableStore:
    """The directory that holds a reference table."""

    directory: Path

    def read_manifest(self) -> TableManifest | None:
        """Return the manifest, or None if the directory has no batch file."""
        path = self.directory / MANIFEST_FILE
        if not any(self.directory.glob("*.parquet")):
            return None
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format_version")) > TABLE_FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a later sewall. Upgrade sewall to use this table.")
            del fields["version"]
            return from_stored_dict(TableManifest, fields)
        except InputError:
            raise
        except FileNotFoundError, ValueError, KeyError, TypeError, AttributeError:
            raise InputError(
                f"{path} is missing or damaged, so the parts beside it cannot be trusted. "
                "Restore it, or move the directory away."
            ) from None

    def write_manifest(self, manifest: TableManifest) -> None:
        self.directory.mkdir(exist_ok=True)
        fields = {"format_version": TABLE_FORMAT_VERSION, "version": __version__, **to_stored_dict(manifest)}
        write_atomically(self.directory / MANIFEST_FILE, json.dumps(fields, indent=2).encode())

    def delete_batches(self) -> None:
        for batch_index in self.list_batches():
            self._get_batch_path(batch_index).unlink()

    def list_batches(self) -> list[int]:
        """Return the indices of the stored batches in ascending order."""
        return sorted(int(path.stem[5:]) for path in self.directory.glob(f"part-{'[0-9]' * 7}.parquet"))

    def write_batch(self, manifest: TableManifest, batch_index: int, frame: pl.DataFrame) -> None:
        """Write a batch atomically, with its identifier and checksum in the Parquet metadata."""
        content, prefix = io.BytesIO(), _format_checksum_prefix(manifest, batch_index)
        frame.write_parquet(content, compression="lz4", statistics=False, metadata={_METADATA_KEY: f"{prefix}00000000"})
        before, _, after = _split_at_checksum(content.getvalue(), prefix)
        write_atomically(self._get_batch_path(batch_index), before + _compute_checksum(before, after) + after)

    def read_batch(self, manifest: TableManifest, batch_index: int) -> pl.DataFrame | None:
        """Return a batch, or None if its file is missing, corrupt or from another table."""
        if not self._get_batch_path(batch_index).is_file():
            return None
        content = self._get_batch_path(batch_index).read_bytes()
        before, stored_checksum, after = _split_at_checksum(content, _format_checksum_prefix(manifest, batch_index))
        is_intact = stored_checksum == _compute_checksum(before, after)
        return pl.read_parquet(content, parallel="none") if is_intact else None

    def iter_batches(self, manifest: TableManifest) -> Iterator[pl.DataFrame]:
        """Yield all stored batches in order. Raises InputError at one that is corrupt or from another table."""
        for batch_index in self.list_batches():
            if (frame := self.read_batch(manifest, batch_index)) is None:
                raise InputError(
                    f"{self._get_batch_path(batch_index)} is damaged or belongs to another table. Run the command "
                    "that made the table again: it simulates this part again and keeps the others."
                )
            yield frame

    def _get_batch_path(self, batch_index: int) -> Path:
        return self.directory / f"part-{batch_index:07d}.parquet"


def _format_checksum_prefix(manifest: TableManifest, batch_index: int) -> str:
    return f"part {manifest.get_batch_id(batch_index)}, CRC-32 "


def _split_at_checksum(content: bytes, prefix: str) -> tuple[bytes, bytes, bytes]:
    """Split ``content`` into the bytes before the checksum, the checksum, and the bytes after it.

    Parquet does not detect altered values, so the eight hexadecimal digits after ``prefix`` hold a CRC-32 of all other
    bytes.
    """
    before, separator, remainder = content.rpartition(prefix.encode())
    return before + separator, remainder[:8], remainder[8:]


def _compute_checksum(before: bytes, after: bytes) -> bytes:
    return b"%08x" % zlib.crc32(after, zlib.crc32(before))
