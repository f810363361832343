"""Reader for EIGENSTRAT file sets: ``.snp``, ``.ind``, and a ``.geno`` that is text, packed or transposed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from sewall.core import InputError, Ints, format_count, format_location, split_into_batches
from sewall.data import Snps, build_loci_frame, select_individuals
from sewall.formats.chromosomes import DosageReader, resolve_chromosome_codes
from sewall.formats.diyabc.snp import is_snp_text
from sewall.formats.file_sets import find_member, get_format_suffix, iter_fields, parse_position
from sewall.formats.markers import NOT_BIALLELIC_REASON
from sewall.formats.options import FormatOptions
from sewall.formats.plink import compute_chunk_size, is_snp_pair
from sewall.formats.text import open_bytes, open_text, read_prefix, require_file
from sewall.formats.vcf import require_genotype_limit

GENO_SUFFIXES = (".geno", ".eigenstratgeno", ".packedancestrymapgeno", ".tgeno")

_PACKED_HEADER = re.compile(rb"(T?)GENO +(\d{1,10}) +(\d{1,12}) +([0-9a-f]+) ")
_TEXT_START = re.compile(r"\s*[0129]+\s*(\n[0129]|$)")
_MIN_RECORD_BYTES = 48
_CHROMOSOME_CODES = {"90": "MT", "91": "XY"}
_IGNORED_LABEL = "Ignore"
_INVALID_DOSAGE = 3
_TEXT_DOSAGES = np.full(256, _INVALID_DOSAGE, dtype=np.int8)
_TEXT_DOSAGES[list(b"0129")] = 0, 1, 2, -1
# (byte, 4): a byte holds four dosages, from its high bits down, and 3 is missing.
_PACKED_DOSAGES = np.array([0, 1, 2, -1], dtype=np.int8)[np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3]


def is_eigenstrat(path: Path) -> bool:
    """Return whether ``path`` is a member of an EIGENSTRAT file set. DIYABC also uses the extension ``.snp``."""
    suffix = get_format_suffix(path)
    if suffix in GENO_SUFFIXES:
        return bool(_match_packed_header(path) or _TEXT_START.match(read_prefix(path)))
    has_genotypes = suffix in (".snp", ".ind") and find_member(path, GENO_SUFFIXES).is_file()
    return has_genotypes and not is_snp_text(read_prefix(path))


def list_eigenstrat_files(path: Path) -> list[Path]:
    """Return the ``.geno``, ``.snp`` and ``.ind`` paths."""
    geno_path = find_member(path, GENO_SUFFIXES) if get_format_suffix(path) in (".snp", ".ind") else path
    return [geno_path, find_member(path, [".snp"]), find_member(path, [".ind"])]


def stream_eigenstrat(path: Path, options: FormatOptions, *, enforce_size_limit: bool = False) -> Iterator[Snps]:
    """Yield consecutive chunks of the file set of which ``path`` is a member. The labels of ``.ind`` become blocks.

    ``enforce_size_limit`` is for callers that keep all chunks in memory.
    """
    referenced_at = f"{path} needs EIGENSTRAT's .geno, .snp and .ind files"
    geno_path, snp_path, ind_path = (require_file(file, referenced_at) for file in list_eigenstrat_files(path))
    metadata = _read_individuals(ind_path)
    runs = [(name, sum(1 for _ in run)) for name, run in groupby(row[1] for _, row in _iter_snps(snp_path))]
    shape = sum(snp_count for _, snp_count in runs), len(metadata.individuals)
    if enforce_size_limit:
        require_genotype_limit(geno_path, shape[0] * shape[1])
    read_dosages: DosageReader
    chunks: Iterator[Ints]
    if header := _match_packed_header(geno_path):
        read_dosages = partial(_read_packed_dosages, _map_records(geno_path, header, shape), bool(header[1]))
        snp_slices = split_into_batches(shape[0], compute_chunk_size(shape[1]))
        chunks = (read_dosages(np.arange(*batch.indices(shape[0])), np.arange(shape[1])) for batch in snp_slices)
        if int(header[4], 16) not in (0, _hash_names(metadata.individuals)):
            note = f"The names in {ind_path.name} changed after {geno_path.name} was written. Their order must not."
            metadata = replace(metadata, notes=(note,))
    else:
        read_dosages, chunks = partial(_read_text_dosages, geno_path, shape), _iter_text_dosages(geno_path, shape)
    # Scaffolds that are numbered consecutively also reach 90.
    fixed_codes = {} if any(name == "89" for name, _ in runs) else _CHROMOSOME_CODES
    numbered_runs = [(None if name in fixed_codes else name, snp_count) for name, snp_count in runs]
    codes, notes = resolve_chromosome_codes(metadata, numbered_runs, read_dosages, options)
    codes = fixed_codes | codes
    is_used = np.array(metadata.block_names)[metadata.block_indices] != _IGNORED_LABEL
    if not is_used.any():
        raise InputError(f"{ind_path} labels every individual '{_IGNORED_LABEL}'. Give them populations.")
    if ignored_count := int((~is_used).sum()):
        notes += (f"Left out {format_count(ignored_count, 'individual')} labelled '{_IGNORED_LABEL}'.",)
    rows = _iter_snps(snp_path)
    for dosages in chunks:
        records = list(islice(rows, len(dosages)))
        is_snp = np.array([len(row) < 6 or is_snp_pair(row[4], row[5]) for _, row in records])
        loci = build_loci_frame(
            len(records),
            name=[row[0] for _, row in records],
            chrom=[codes.get(row[1], row[1]) for _, row in records],
            pos=[parse_position(snp_path, line_number, row[3]) for line_number, row in records],
        )
        snp_dosages = dosages[is_snp]
        chunk = replace(
            metadata,
            loci=loci.filter(is_snp),
            allele_counts=np.maximum(snp_dosages, 0),
            called_counts=(snp_dosages >= 0) * np.int8(2),
            skipped_counts={NOT_BIALLELIC_REASON: int((~is_snp).sum())},
        )
        yield select_individuals(chunk, is_used, notes)


def _iter_snps(path: Path) -> Iterator[tuple[int, list[str]]]:
    return iter_fields(path, (4, 6), "name, chromosome, genetic position, position and perhaps two alleles")


def _read_individuals(path: Path) -> Snps:
    """Read an ``.ind`` file into ``Snps`` with zero loci."""
    line_numbers, rows = zip(*iter_fields(path, (3,), "name, sex and population"), strict=True)
    names, sexes, labels = zip(*rows, strict=True)
    block_indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
    upper_sexes, empty_counts = np.char.upper(sexes), np.empty((0, len(names)), dtype=np.int8)
    return Snps(
        individuals=names,
        block_indices=np.array([block_indices[label] for label in labels]),
        block_names=tuple(block_indices),
        source=str(path),
        file_format="EIGENSTRAT",
        missing_code="9",
        line_numbers=np.array(line_numbers),
        loci=build_loci_frame(0),
        allele_counts=empty_counts,
        called_counts=empty_counts,
        is_male=upper_sexes == "M" if set(upper_sexes) <= {"M", "F"} else None,
    )


def _hash_names(names: tuple[str, ...]) -> int:
    """Return the order-dependent 32-bit hash of ``names`` that a packed file's header holds."""
    name_hashes = (reduce(lambda value, byte: (23 * value + byte) % 2**32, name.encode(), 0) for name in names)
    return reduce(lambda value, name_hash: 17 * value % 2**32 ^ name_hash, name_hashes, 0)


def _match_packed_header(path: Path) -> re.Match[bytes] | None:
    with open_bytes(path) as file:
        return _PACKED_HEADER.match(file.read(_MIN_RECORD_BYTES))


def _map_records(path: Path, header: re.Match[bytes], shape: tuple[int, int]) -> Ints:
    """Memory-map a packed file as (SNP, byte) or, if transposed, (individual, byte). ``shape`` is (SNP, individual)."""
    if (int(header[3]), int(header[2])) != shape:
        raise InputError(
            f"{path} holds {int(header[3]):,} SNPs of {int(header[2]):,} individuals, but its .snp and .ind files list "
            f"{shape[0]:,} and {shape[1]:,}. Restore them, and use --exclude-samples or --exclude-loci for a subset."
        )
    record_count, dosage_count = shape[::-1] if header[1] else shape
    record_bytes = max(-(-dosage_count // 4), _MIN_RECORD_BYTES)
    header_bytes = _MIN_RECORD_BYTES if header[1] else record_bytes
    if (size := path.stat().st_size) != (expected_size := header_bytes + record_count * record_bytes):
        raise InputError(
            f"{path} has {size:,} bytes, but its header implies {expected_size:,}. If it is gzipped, unpack it; "
            "otherwise copy it again."
        )
    return np.asarray(np.memmap(path, np.uint8, "r", header_bytes, (record_count, record_bytes)))


def _read_packed_dosages(records: Ints, is_transposed: bool, snp_indices: Ints, individual_indices: Ints) -> Ints:
    """Return dosages of shape (SNP, individual), negative if missing."""
    rows, columns = (individual_indices, snp_indices) if is_transposed else (snp_indices, individual_indices)
    byte_indices, byte_ranks = np.unique(columns // 4, return_inverse=True)
    unpacked = _PACKED_DOSAGES.take(records[np.ix_(rows, byte_indices)], axis=0).reshape(len(rows), -1)
    dosages = unpacked.take(4 * byte_ranks + columns % 4, axis=1)
    return np.ascontiguousarray(dosages.T) if is_transposed else dosages


def _iter_text_dosages(path: Path, shape: tuple[int, int]) -> Iterator[Ints]:
    """Yield chunks of dosages of shape (SNP, individual), negative if missing, and validate the total ``shape``."""
    remaining_count, individual_count = shape
    with open_text(path) as file:
        lines = ((number, line) for number, line in enumerate(map(str.strip, file), 1) if line)
        while batch := list(islice(lines, min(compute_chunk_size(individual_count), remaining_count))):
            for line_number, line in batch:
                if len(line) != individual_count:
                    raise InputError(
                        f"{format_location(path, line_number)}: found {format_count(len(line), 'character')}, but the "
                        f".ind file lists {individual_count:,} individuals. Check that the files are complete and "
                        "belong together."
                    )
            content = "".join(line for _, line in batch).encode("ascii", "replace")
            dosages = _TEXT_DOSAGES[np.frombuffer(content, dtype=np.uint8)].reshape(len(batch), individual_count)
            if dosages.max() == _INVALID_DOSAGE:
                row, column = divmod(int(dosages.argmax()), individual_count)
                raise InputError(
                    f"{format_location(path, batch[row][0])}: genotype {column + 1} is '{batch[row][1][column]}'. Give "
                    "0, 1, 2, or 9 if it is missing."
                )
            remaining_count -= len(batch)
            yield dosages
        if (line_count := shape[0] - remaining_count + sum(1 for _ in lines)) != shape[0]:
            raise InputError(
                f"{path} has {format_count(line_count, 'line')} of genotypes, but the .snp file lists {shape[0]:,} "
                "SNPs. Check that the files are complete and belong together."
            )


def _read_text_dosages(path: Path, shape: tuple[int, int], snp_indices: Ints, individual_indices: Ints) -> Ints:
    """Return the selected dosages, of shape (SNP, individual), in one pass over a text file."""
    dosages, start = np.empty((len(snp_indices), len(individual_indices)), dtype=np.int8), 0
    for chunk in _iter_text_dosages(path, shape):
        is_in_chunk = (snp_indices >= start) & (snp_indices < start + len(chunk))
        dosages[is_in_chunk] = chunk[np.ix_(snp_indices[is_in_chunk] - start, individual_indices)]
        start += len(chunk)
    return dosages
