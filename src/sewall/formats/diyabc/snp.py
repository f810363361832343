"""Parser and writer for DIYABC's ``.snp`` files, of individuals (IndSeq) or pools (PoolSeq)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from sewall.core import Flags, InputError, Ints, format_count, format_list, format_location
from sewall.data import INHERITANCES, Snps, build_loci_frame
from sewall.formats.genepop import parse_sex_ratio
from sewall.formats.text import split_numbered_lines

MAX_POOL_SIZE = 100_000  # gene copies
MAX_READ_COUNT = 10_000_000  # per allele and pool

_HEADER = re.compile(r"""^[\s"]*(IND[\s,;"]+SEX[\s,;"]+POP\b|POOL[\s,;"]+POP_NAME|POOL[\s,;"]+\S+:\d)""", re.I | re.M)
_SEPARATORS = str.maketrans(',;"', "   ")
_MAX_HEADER_OFFSET = 20_000  # characters
_MISSING_CODE = 9

_Row = tuple[int, list[str]]  # line number and tokens


def is_snp_text(text: str) -> bool:
    """Return whether an IndSeq or PoolSeq header line is near the start of ``text``."""
    return _HEADER.search(text, 0, _MAX_HEADER_OFFSET) is not None


def parse_snps(path: Path, text: str) -> Snps:
    """Parse text for which ``is_snp_text`` is true. ``path`` is used in error messages."""
    header = _HEADER.search(text)
    assert header is not None
    title = text[: header.start()]
    lines = split_numbered_lines("\n" * title.count("\n") + text[header.start() :].translate(_SEPARATORS))
    (line_number, tokens), *rows = ((line_number, line.split()) for line_number, line in lines)
    if not rows:
        raise InputError(
            f"{format_location(path, line_number)}: no data follow. If the file is truncated, copy it again."
        )
    if tokens[0].upper() == "POOL":
        snps = _parse_pools(path, line_number, tokens[1:], rows)
        snps = replace(snps, min_allele_count=int(_parse_tag(path, title, "MRC", 1, 1e6)))
    else:
        snps = _parse_individuals(path, line_number, tokens[3:], rows)
        snps = replace(snps, min_frequency=_parse_tag(path, title, "MAF", 0, 0.5))
    return replace(snps, males_per_female=parse_sex_ratio(path, title), file_format="DIYABC", missing_code="9")


def _parse_tag(path: Path, title: str, name: str, minimum: float, maximum: float) -> float:
    """Return the value of a title tag such as ``<MAF=0.05>``; ``minimum`` if it is absent, lower, or ``hudson``."""
    tag = re.search(rf"<\s*{name}\s*=\s*([^>]*?)\s*>", title, re.IGNORECASE)
    if not tag or tag[1].lower() == "hudson":
        return minimum
    match = re.fullmatch(r"(\d*[.,]?\d+(?:e-?\d+)?)\s*(%?)", tag[1], re.IGNORECASE)
    if not match or (value := float(match[1].replace(",", ".")) / (100 if match[2] else 1)) > maximum:
        raise InputError(
            f"{format_location(path, 1)}: cannot use {tag[0]}. Give a number from {minimum:g} to {maximum:g}."
        )
    return max(value, minimum)


def _require_column_count(path: Path, rows: list[_Row], column_count: int, expected: str) -> None:
    """Raise ``InputError`` unless every row has ``column_count`` tokens. ``expected`` describes a valid row."""
    for line_number, tokens in rows:
        if len(tokens) != column_count:
            is_truncated = line_number == rows[-1][0] and len(tokens) < column_count
            raise InputError(
                f"{format_location(path, line_number)}: found {format_count(len(tokens), 'value')}, but the header "
                f"calls for {column_count:,}. "
                + ("The file looks truncated; copy it again." if is_truncated else f"Give {expected}.")
            )


def _parse_individuals(path: Path, header_line_number: int, type_codes: list[str], rows: list[_Row]) -> Snps:
    """Parse IndSeq rows: name, sex, sample and one genotype code per entry of ``type_codes``."""
    types = [code.upper() for code in type_codes]
    if (invalid_codes := [code for code in types if code not in INHERITANCES]) or not types:
        problem = f"'{invalid_codes[0]}' is not a type of locus" if invalid_codes else "no locus is listed"
        raise InputError(
            f"{format_location(path, header_line_number)}: {problem}. Give each "
            f"{format_list(INHERITANCES, conjunction='or')}."
        )
    _require_column_count(
        path, rows, 3 + len(types), "a name, a sex and a sample, without spaces, then a digit for each SNP"
    )
    site_indices = {site: site_index for site_index, site in enumerate(dict.fromkeys(tokens[2] for _, tokens in rows))}
    is_male = np.array([_parse_is_male(format_location(path, line_number), tokens[1]) for line_number, tokens in rows])
    ploidy = _compute_ploidy(np.array(types), is_male)
    genotype_codes = np.column_stack(
        [
            _parse_genotype_codes(path, row, individual_ploidy)
            for row, individual_ploidy in zip(rows, ploidy.T, strict=True)
        ]
    )
    called_counts = np.where(genotype_codes == _MISSING_CODE, 0, ploidy).astype(np.int8)
    return Snps(
        individuals=tuple(tokens[0] for _, tokens in rows),
        block_indices=np.array([site_indices[tokens[2]] for _, tokens in rows]),
        block_names=tuple(site_indices),
        source=str(path),
        line_numbers=np.array([line_number for line_number, _ in rows]),
        loci=build_loci_frame(len(types), type=types),
        allele_counts=genotype_codes * (called_counts > 0),
        called_counts=called_counts,
        is_male=is_male,
    )


def _parse_is_male(location: str, sex: str) -> bool:
    """Parse M, F or 9. As in DIYABC, an individual of unknown sex has one X and one Y."""
    if sex.upper() not in ("M", "F", "9"):
        raise InputError(f"{location}: the sex is '{sex[:20]}'. Write M, F, or 9 if it is unknown.")
    return sex.upper() != "F"


def _compute_ploidy(types: Ints, is_male: Flags) -> Ints:
    """Return the number of gene copies, of shape (SNP, individual), given each SNP's inheritance type."""
    female_ploidy = np.select([np.isin(types, ("A", "X")), types == "Y"], [2, 0], 1).astype(np.int8)
    male_ploidy = np.where(types == "A", 2, 1).astype(np.int8)
    return np.where(is_male, male_ploidy[:, None], female_ploidy[:, None])


def _parse_genotype_codes(path: Path, row: _Row, ploidy: Ints) -> Ints:
    """Return one individual's codes, of shape (SNP,), validated against its ``ploidy`` at each SNP."""
    line_number, (_, sex, _, *tokens) = row
    joined = "".join(tokens).encode("ascii", "replace")
    if len(joined) == len(tokens):
        digits = np.frombuffer(joined, dtype=np.uint8) - ord("0")
        if not (is_invalid := (digits != _MISSING_CODE) & (digits > np.where(ploidy, ploidy, 2))).any():
            return digits.astype(np.int8)
    else:
        is_invalid = np.array([len(token) > 1 for token in tokens])
    snp_index = int(is_invalid.argmax())
    allowed = f"0 or 1, since it has one copy in an individual of sex {sex}" if ploidy[snp_index] == 1 else "0, 1 or 2"
    raise InputError(
        f"{format_location(path, line_number)}: SNP {snp_index + 1:,} is '{tokens[snp_index][:20]}'. Write {allowed}; "
        "or 9 if missing."
    )


def _parse_pools(path: Path, header_line_number: int, tokens: list[str], rows: list[_Row]) -> Snps:
    """Parse PoolSeq rows of two read counts per pool. ``tokens`` are the header's ``name:size`` entries."""
    pools = [token.rpartition(":") for token in tokens if not token.upper().startswith("POP_NAME")]
    if not pools or not all(name and size.isdecimal() and 2 <= float(size) <= MAX_POOL_SIZE for name, _, size in pools):
        raise InputError(
            f"{format_location(path, header_line_number)}: cannot read the pools. Give each a name and its number of "
            f"gene copies, from 2 to {MAX_POOL_SIZE:,}, as in POP1:200."
        )
    _require_column_count(path, rows, 2 * len(pools), "two counts of reads for each pool")
    for line_number, counts in rows:
        if not ("".join(counts).isdecimal() and max(map(float, counts)) <= MAX_READ_COUNT):
            raise InputError(
                f"{format_location(path, line_number)}: counts of reads must be integers from 0 to {MAX_READ_COUNT:,}."
            )
    reads = np.array([counts for _, counts in rows]).astype(np.int32).reshape(len(rows), -1, 2)
    names = tuple(name for name, _, _ in pools)
    return Snps(
        individuals=names,
        block_indices=np.arange(len(names)),
        block_names=names,
        source=str(path),
        loci=build_loci_frame(len(rows), type=["A"] * len(rows)),
        allele_counts=reads[:, :, 0],
        called_counts=reads.sum(axis=2, dtype=np.int32),
        pool_sizes=np.array([int(size) for _, _, size in pools]),
    )


def format_snps(snps: Snps, title: str) -> str:
    """Return the text of a ``.snp`` file that sewall and DIYABC read. Spaces in names become underscores."""

    def sanitise_name(name: str) -> str:
        return "_".join(name.translate(_SEPARATORS).split())

    sites = [sanitise_name(snps.block_names[block]) for block in snps.block_indices]
    sex_ratio_tag = f"<NM={snps.males_per_female:g}NF>"
    if snps.pool_sizes is not None:
        pools = " ".join(f"{site}:{size}" for site, size in zip(sites, snps.pool_sizes, strict=True))
        other_counts = snps.called_counts - snps.allele_counts
        reads = np.stack([snps.allele_counts, other_counts], axis=2).reshape(len(snps.loci), -1).tolist()
        lines = [f"{title} {sex_ratio_tag} <MRC={snps.min_allele_count}>", f"POOL POP_NAME:HAPLOID_SAMPLE_SIZE {pools}"]
        return "\n".join(lines + [" ".join(map(str, row)) for row in reads]) + "\n"
    frequency = f"{snps.min_frequency:g}" if snps.min_frequency else "hudson"
    lines = [f"{title} {sex_ratio_tag} <MAF={frequency}>", f"IND SEX POP {' '.join(snps.loci['type'])}"]
    digits = (np.where(snps.called_counts > 0, snps.allele_counts, _MISSING_CODE) + ord("0")).astype(np.uint8).T
    for individual_index, name in enumerate(snps.individuals):
        sex = "9" if snps.is_male is None else "M" if snps.is_male[individual_index] else "F"
        genotypes = " ".join(digits[individual_index].tobytes().decode())
        lines.append(f"{sanitise_name(name)} {sex} {sites[individual_index]} {genotypes}")
    return "\n".join(lines) + "\n"
