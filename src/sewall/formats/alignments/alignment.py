"""The aligned sequences of one locus, before they are assigned to individuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from sewall.core import InputError, Ints, format_location, validate_limit
from sewall.data import BASES, UNKNOWN_BASE

MAX_SEQUENCE_LENGTH = 200_000

_HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_UNKNOWN_SYMBOLS = "N-?XBDHV~"
_INVALID_CODE = 255
# A symbol's code is an index into BASES, UNKNOWN_BASE, or above that for an IUPAC code of two bases.
_CODE_BY_SYMBOL = (
    {symbol: code for code, symbol in enumerate([*BASES, "N", *_HETEROZYGOTES])}
    | dict.fromkeys(_UNKNOWN_SYMBOLS, UNKNOWN_BASE)
    | {"U": BASES.index("T")}
)
_CODE_TABLE = bytes(_CODE_BY_SYMBOL.get(chr(byte).upper(), _INVALID_CODE) for byte in range(256))
BASE_PAIRS = np.array(  # (code, 2): the two bases that a code stands for in a diploid, or -1
    [[BASES.find(base) for base in pair] for pair in (*(2 * base for base in f"{BASES}N"), *_HETEROZYGOTES.values())],
    dtype=np.int8,
)


class SequenceRecord(NamedTuple):
    """A labelled sequence, and the line at which it starts."""

    label: str
    sequence: str
    line_number: int


@dataclass(frozen=True, eq=False)
class Alignment:
    """One locus.

    Attributes
    ----------
    labels
        Label of each sequence.
    codes
        Symbols of shape (sequence, site), as row indices into ``BASE_PAIRS``.
    positions
        One-based position of each site on ``chromosome``, of shape (site,).
    location
        File and line, for error messages.
    """

    name: str
    labels: tuple[str, ...]
    codes: Ints
    chromosome: str
    positions: Ints
    location: str


def build_alignment(
    path: Path, name: str, records: Sequence[SequenceRecord], *, origin: tuple[str, int] | None = None
) -> Alignment:
    """Validate and encode ``records``. ``origin`` is the chromosome and position of the first site, if mapped."""
    labels, sequences, _ = zip(*records, strict=True)
    if len(set(map(len, sequences))) > 1:
        length = mode(map(len, sequences))
        record = next(record for record in records if len(record.sequence) != length)
        raise InputError(
            f"{format_location(path, record.line_number)}: {record.label[:60]} has {len(record.sequence):,} bases, but "
            f"others have {length:,}. Align the sequences or, if the file is truncated, copy it again."
        )
    location = format_location(path, records[0].line_number)
    if not (length := len(sequences[0])):
        raise InputError(f"{location}: {labels[0][:60]} has no sequence. Check that the file is complete.")
    validate_limit(location, length, MAX_SEQUENCE_LENGTH, "bases in a sequence")
    text = "".join(sequences)
    content = text.encode("ascii", "backslashreplace").translate(_CODE_TABLE)
    if (offset := content.find(_INVALID_CODE)) >= 0:
        record = records[offset // length]
        raise InputError(
            f"{format_location(path, record.line_number)}: site {offset % length + 1} of {record.label[:60]} is "
            f"'{text[offset]}'. Give DNA: A, C, G, T or IUPAC codes, with N or - for an unknown base."
        )
    chromosome, start = origin or (name, 1)
    codes = np.frombuffer(content, dtype=np.uint8).reshape(len(records), length)
    return Alignment(name, labels, codes, chromosome, np.arange(start, start + length), location)
