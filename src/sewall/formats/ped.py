"""Reader for PLINK's text file sets: ``.ped`` and ``.map``."""

import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from sewall.core import Flags, InputError, Ints, format_count, format_location
from sewall.data import MISSING, Genotypes, Snps
from sewall.formats.chromosomes import name_chromosomes
from sewall.formats.file_sets import find_member, get_format_suffix, iter_fields, parse_position
from sewall.formats.markers import NOT_BIALLELIC_REASON, build_markers
from sewall.formats.options import FormatOptions
from sewall.formats.plink import build_individuals
from sewall.formats.text import open_text, require_file
from sewall.formats.vcf import require_genotype_limit

_MAP_SUFFIXES = (".map", ".pedsnp")
_LEADING_COLUMN_COUNT = 6
_MISSING_TOKENS = ("0", "N", "n", ".", "?", "NA", "-9")
# An allele's code is its number, or one of these.
_FIRST_LETTER_CODE, _DASH_CODE, _INDEL_CODE, _INVALID_CODE = 10_000, 10_100, 10_101, 10_102


def is_ped(path: Path) -> bool:
    """Return whether ``path`` is a ``.ped`` file, or the ``.map`` file beside one."""
    suffix = get_format_suffix(path)
    return suffix == ".ped" or (suffix in _MAP_SUFFIXES and find_member(path, [".ped"]).is_file())


def list_ped_files(path: Path) -> list[Path]:
    """Return the ``.ped`` and ``.map`` paths."""
    is_map = get_format_suffix(path) in _MAP_SUFFIXES
    return [find_member(path, [".ped"]) if is_map else path, find_member(path, _MAP_SUFFIXES)]


def read_ped(path: Path, options: FormatOptions) -> Genotypes | Snps:
    """Read the file set of which ``path`` is a member. As in PLINK, a negative position excludes a locus."""
    ped_path, map_path = list_ped_files(path)
    names, chromosomes, positions = _read_map(require_file(map_path, f"{ped_path} needs its .map file"))
    missing_code = str(options.get("missing_code", "0"))
    metadata, alleles = _read_rows(ped_path, map_path, len(names), _AlleleCodes(missing_code))
    is_dash = alleles == _DASH_CODE
    if (is_dash[:, :, 0] == is_dash[:, :, 1]).all():  # without heterozygotes, it is a failed call and not a deletion
        alleles[is_dash] = MISSING
    highest_codes = alleles.max(axis=0).max(axis=1)
    is_indel, is_excluded = highest_codes >= _DASH_CODE, positions < 0
    is_retained: Flags = ~is_indel & ~is_excluded
    if not is_retained.any():
        raise InputError(f"{ped_path} has only indels and loci with a negative position. Give a file of SNPs.")
    if highest_codes.max() >= _FIRST_LETTER_CODE:
        options = options | FormatOptions(markers="snps")
    genotypes = build_markers(
        replace(metadata, file_format="PLINK's .ped", missing_code=missing_code),
        list(compress(names, is_retained)),
        alleles if is_retained.all() else alleles.compress(is_retained, axis=1),
        options,
        chrom=list(compress(chromosomes, is_retained)),
        pos=positions[is_retained],
    )
    if isinstance(genotypes, Genotypes):
        return genotypes
    skipped_counts = Counter(genotypes.skipped_counts) + Counter(
        {NOT_BIALLELIC_REASON: int((is_indel & ~is_excluded).sum()), "with a negative position": int(is_excluded.sum())}
    )
    return name_chromosomes(replace(genotypes, is_male=metadata.is_male, skipped_counts=dict(skipped_counts)), options)


class _AlleleCodes(dict[str, int]):
    """The code of each allele's text, computed on first use."""

    def __init__(self, missing_code: str) -> None:
        super().__init__(dict.fromkeys((*_MISSING_TOKENS, missing_code), MISSING))
        self.by_byte = np.array([self[chr(byte)] for byte in range(256)], dtype=np.int16)

    def __missing__(self, token: str) -> int:
        if not token.isascii():
            code = _INVALID_CODE
        elif token.isdecimal():
            code = (int(token) or MISSING) if len(token) < 5 else _INVALID_CODE
        elif token == "-":
            code = _DASH_CODE
        elif token in ("I", "D", "*", "+") or (len(token) > 1 and token.strip("<>").isalpha()):
            code = _INDEL_CODE
        else:
            code = _FIRST_LETTER_CODE + ord(token.upper()) - ord("A") if token.isalpha() else _INVALID_CODE
        self[token] = code
        return code


def _read_map(path: Path) -> tuple[list[str], list[str], Ints]:
    """Return the names, chromosomes and positions of the loci."""
    names, chromosomes, positions = [], [], []
    for line_number, fields in iter_fields(path, (3, 4, 6), "chromosome, name, perhaps centimorgans, and position"):
        chromosomes.append(fields[0])
        names.append(fields[1])
        positions.append(parse_position(path, line_number, fields[:4][-1]))
    return names, chromosomes, np.array(positions)


def _read_rows(path: Path, map_path: Path, locus_count: int, codes: _AlleleCodes) -> tuple[Snps, Ints]:
    """Return the individuals, and allele codes of shape (individual, locus, 2)."""
    line_numbers, leading_fields, content = [], [], bytearray()
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            fields = line.split(maxsplit=_LEADING_COLUMN_COUNT)
            if not fields or fields[0][0] == "#":
                continue
            location = format_location(path, line_number)
            row = _parse_alleles("".join(fields[_LEADING_COLUMN_COUNT:]), locus_count, codes, location)
            if len(row) != 2 * locus_count:
                raise InputError(
                    f"{location}: found {format_count(len(line.split()), 'column')}, but the {locus_count:,} loci of "
                    f"{map_path.name} need {_LEADING_COLUMN_COUNT + 2 * locus_count:,}: family, individual, father, "
                    "mother, sex, phenotype and two alleles for each. Check that the files are complete and belong "
                    "together."
                )
            line_numbers.append(line_number)
            leading_fields.append([unicodedata.normalize("NFC", field) for field in fields[:_LEADING_COLUMN_COUNT]])
            content += row.tobytes()
            require_genotype_limit(path, len(line_numbers) * locus_count)
    if not line_numbers:
        raise InputError(f"{path} has no individuals. Check that it is the right file, and complete.")
    alleles = np.frombuffer(content, dtype=np.int16).reshape(-1, locus_count, 2)
    return build_individuals(path, line_numbers, leading_fields), alleles


def _parse_alleles(text: str, locus_count: int, codes: _AlleleCodes, location: str) -> Ints:
    """Return the codes of one individual's alleles. Those of one character need no separator, as in ``AG``."""
    characters = np.frombuffer(text.encode().translate(None, b" \t\n"), dtype=np.uint8)
    if len(characters) == 2 * locus_count and (row := codes.by_byte.take(characters)).max() < _INVALID_CODE:
        has_single_characters = text[1 : 4 * locus_count - 1 : 2].isspace()
        if has_single_characters or {len(token) for token in text.split()} in ({1}, {2}):
            return row
    tokens = text.split()
    row = np.array([codes[token] for token in tokens], dtype=np.int16)
    if len(tokens) == 2 * locus_count and row.max() == _INVALID_CODE:
        raise InputError(
            f"{location}: found the allele '{tokens[row.argmax()][:40]}'. Give a base or a number below 10,000, or 0 "
            "if it is missing."
        )
    return row
