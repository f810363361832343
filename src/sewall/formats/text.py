"""File access for all readers: path validation, gzip decompression and text decoding."""

import io
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

import charset_normalizer
from isal import igzip, isal_zlib

from sewall.core import InputError, suggest_name

MAX_BYTES = 2**31
MAX_LINE_LENGTH = 2**20

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PREFIX_BYTES, _CHUNK_BYTES = 8192, 2**20
_DETECTION_LENGTH = 2**15
_NON_ASCII_BYTES = bytes(range(128, 256))
_BGZF_MAGIC = bytes.fromhex("1f8b0804")
_BGZF_EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

_allowed_directory: Path | None = None


@contextmanager
def restrict_reads_to(directory: Path) -> Iterator[None]:
    """Make ``require_file`` reject paths outside ``directory``, process-wide, including those named in input files."""
    global _allowed_directory
    previous_directory, _allowed_directory = _allowed_directory, directory.resolve()
    try:
        yield
    finally:
        _allowed_directory = previous_directory


def require_file(path: Path, referenced_at: str = "", *, allow_directory: bool = False) -> Path:
    """Return ``path`` if it is an existing, permitted file, or with ``allow_directory`` a directory. Raise otherwise.

    Every reader calls this first. ``referenced_at`` is the location that named the path, for error messages.
    """
    prefix = f"{referenced_at}: " if referenced_at else ""
    if _allowed_directory and not Path(os.path.abspath(path)).is_relative_to(_allowed_directory):  # noqa: PTH100 (resolve() would access the path)
        raise InputError(f"{prefix}{path} is outside this run's directory. Upload the file, and give only its name.")
    if not path.is_file() and not (allow_directory and path.is_dir()):
        if path.is_dir():
            raise InputError(f"{prefix}{path} is a directory, but a file is needed here. Give the file's name.")
        sibling_names = [file.name for file in path.parent.glob("*") if file.is_file()]
        hint = suggest_name(path.name, sibling_names) if sibling_names else "Check the path."
        raise InputError(f"{prefix}there is no file {path}. {hint}")
    return path


def _require_bgzf_eof_block(path: Path) -> None:
    """Reject a BGZF file without its empty final block: truncation between two blocks causes no gzip error."""
    with path.open("rb") as file:
        prefix = file.read(14)
        file.seek(max(path.stat().st_size - len(_BGZF_EOF_BLOCK), 0))
        if prefix.startswith(_BGZF_MAGIC) and prefix.endswith(b"BC") and file.read() != _BGZF_EOF_BLOCK:
            raise InputError(
                f"{path} is truncated: it lacks the end-of-file marker of a bgzipped file. Copy or make it again."
            )


def read_text(path: Path, *, max_bytes: int = MAX_BYTES) -> str:
    """Read a UTF-8, UTF-16 or Windows-1252 file, optionally gzipped, as NFC-normalised text with LF line ends."""
    content, size = bytearray(), require_file(path).stat().st_size
    with open_bytes(path) as file:
        # A single read of max_bytes would allocate that much memory, which may exceed a cluster job's limit.
        while max(size, len(content)) <= max_bytes and (chunk := file.read(_CHUNK_BYTES)):
            content += chunk
    if max(size, len(content)) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes. Check that it is the right file.")
    text = unicodedata.normalize("NFC", str(_decode_text(path, content)))  # macOS can write decomposed accents
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a file for streaming as text. The encoding is detected from its first bytes."""
    with open_bytes(path) as file:
        prefix = file.read(_PREFIX_BYTES).rstrip(_NON_ASCII_BYTES)  # it may end inside a character
        encoding = _decode_text(path, prefix).encoding
        file.seek(0)
        yield io.TextIOWrapper(file, "utf_8_sig" if encoding == "utf_8" else encoding, errors="replace")


def read_prefix(path: Path) -> str:
    """Return the start of a text file, from which to detect its format."""
    with open_text(path) as file:
        return file.read(_DETECTION_LENGTH)


def stream_lines(path: Path, *, skip_line_count: int, chunk_bytes: int) -> Iterator[bytes]:
    """Yield UTF-8 chunks of about ``chunk_bytes`` of complete lines, after the first ``skip_line_count`` lines."""
    with open_text(path) as text:
        prefix, file = text.buffer.read(_PREFIX_BYTES), cast(Any, text)
        text.buffer.seek(0)
        if prefix.isascii() and b"\r" not in prefix and text.encoding == "utf_8_sig":
            file = text.buffer  # decoding and re-encoding would take longer than parsing
        for _ in range(skip_line_count):
            file.readline(MAX_LINE_LENGTH)
        while chunk := file.read(chunk_bytes) + file.readline(MAX_LINE_LENGTH):
            content = chunk.encode() if isinstance(chunk, str) else chunk
            content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
            yield content if content.endswith(b"\n") else content + b"\n"


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open a file in binary mode, decompressing gzip.

    Compression is detected by magic number, since some browsers decompress a download but keep its name.
    """
    with require_file(path).open("rb") as file:
        opener: Any = igzip.open if file.read(2) == _BGZF_MAGIC[:2] else open
    try:
        _require_bgzf_eof_block(path)
        with opener(path, "rb") as file:
            yield file
    except (igzip.BadGzipFile, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"{path}: the gzip file is truncated or damaged ({error}). Copy it again.") from None


def _decode_text(path: Path, content: bytes | bytearray) -> charset_normalizer.CharsetMatch:
    """Decode with the first of ``_ENCODINGS`` under which ``content`` is valid.

    charset-normalizer's own ranking is not used. It scores resemblance to natural language, and so prefers
    Windows-1252 for some valid UTF-8, such as a table with a Unicode minus sign.
    """
    candidates = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1e9, enable_fallback=False)
    decoded = min(candidates, key=lambda candidate: _ENCODINGS.index(candidate.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not a text file in a known encoding. Save it as UTF-8 text.")
    return decoded


def split_numbered_lines(text: str) -> list[tuple[int, str]]:
    """Return the one-based number and stripped text of each non-blank line."""
    return [
        (line_number, stripped) for line_number, line in enumerate(text.split("\n"), 1) if (stripped := line.strip())
    ]
