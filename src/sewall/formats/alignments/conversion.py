"""Conversion of alignments, labelled by individual, to sequence genotypes or SNPs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sewall.core import InputError, Ints, format_count, validate_limit
from sewall.data import ABSENT, BASES, MISSING, UNKNOWN_BASE, Genotypes, IndividualMetadata, Locus, Snps
from sewall.formats.alignments.alignment import BASE_PAIRS, Alignment
from sewall.formats.genepop import MAX_INDIVIDUAL_COUNT
from sewall.formats.markers import MAX_LOCUS_COUNT, build_markers
from sewall.formats.vcf import require_genotype_limit

MISSING_CODE = "N or -"

_BASE_MASKS = np.where(BASE_PAIRS < 0, 0, 1 << BASE_PAIRS.clip(0)).astype(np.uint8)
_CODE_MASKS = _BASE_MASKS[:, 0] | _BASE_MASKS[:, 1]  # (code,): one bit for each base that it stands for
_MIN_HETEROZYGOTE_COUNT = 3
_MIN_HETEROZYGOTES_PER_MINOR_BASE = 0.1  # uncertain base calls are rarer, and an outbred diploid has over 1


def is_phased(alignment: Alignment) -> bool:
    """Return whether any individual has several sequences."""
    return len(set(alignment.labels)) < len(alignment.labels)


def has_heterozygotes(alignments: Iterable[Alignment]) -> bool:
    """Return whether two-base IUPAC codes are too common, relative to minor bases, to be uncertain haploid calls."""
    heterozygote_count = minor_base_count = 0
    for alignment in alignments:
        base_counts = np.array([(alignment.codes == code).sum(axis=0) for code in range(len(BASES))])
        minor_base_count += int(base_counts.sum() - base_counts.max(axis=0).sum())
        heterozygote_count += int((alignment.codes > UNKNOWN_BASE).sum())
    return heterozygote_count >= max(_MIN_HETEROZYGOTE_COUNT, _MIN_HETEROZYGOTES_PER_MINOR_BASE * minor_base_count)


def build_sequence_genotypes(
    source: str, file_format: str, alignments: Sequence[Alignment], ploidy: int | None
) -> Genotypes:
    """Return one sequence locus for each alignment. An individual that an alignment lacks is missing there."""
    validate_limit(source, len(alignments), MAX_LOCUS_COUNT, "loci")
    names = dict.fromkeys(label for alignment in alignments for label in alignment.labels)
    individual_indices = {name: index for index, name in enumerate(names)}
    metadata = _build_metadata(source, file_format, tuple(names))
    alleles = np.full((len(names), len(alignments), 2), MISSING, dtype=np.int16)
    loci, incomplete_site_count = [], 0
    for locus_index, alignment in enumerate(alignments):
        bases = np.minimum(alignment.codes, UNKNOWN_BASE)
        allele_by_sequence: dict[bytes, int] = {}
        row_alleles = np.array(
            [
                allele_by_sequence.setdefault(row.tobytes(), len(allele_by_sequence)) if is_called else MISSING
                for row, is_called in zip(bases, (bases != UNKNOWN_BASE).any(axis=1), strict=True)
            ]
        )
        sequences = np.frombuffer(bytearray().join(allele_by_sequence), dtype=np.uint8).reshape(-1, bases.shape[1])
        incomplete_site_count += int((sequences == UNKNOWN_BASE).any(axis=0).sum())
        labels, rows = _pair_rows(alignment, ploidy)
        alleles[[individual_indices[label] for label in labels], locus_index] = row_alleles[rows]
        if not is_phased(alignment):
            alleles[:, locus_index, 1] = ABSENT
        loci.append(Locus(name=alignment.name, sequences=sequences, location=alignment.location))
    site_count = sum(alignment.codes.shape[1] for alignment in alignments)
    note = (
        f"Of {format_count(site_count, 'aligned site')}, {incomplete_site_count:,} have a gap or an unknown base in "
        "some sequence."
    )
    notes = [note] if incomplete_site_count else []
    if len(alignments) > 1 and len(names) == sum(len(set(alignment.labels)) for alignment in alignments):
        notes.append("No name occurs at two loci, so each locus has its own individuals. If not, make the names agree.")
    metadata = replace(metadata, notes=tuple(notes))
    return Genotypes(**vars(metadata), loci=tuple(loci), alleles=alleles)


def build_variable_sites(
    source: str, file_format: str, alignments: Iterable[Alignment], ploidy: int | None, *, is_diploid: bool
) -> Genotypes | Snps:
    """Return the variable sites as SNPs, holding only those in memory.

    With ``is_diploid``, an individual's only sequence is a diploid consensus, whose IUPAC codes are heterozygotes.
    """
    individual_indices: dict[str, int] = {}
    blocks: list[tuple[list[int], Ints, bool]] = []  # individuals, their bases (individual, site, 2), and haploidy
    names: list[str] = []
    chromosomes: list[str] = []
    positions: list[int] = []
    locus_count = 0
    for locus_count, alignment in enumerate(alignments, 1):  # noqa: B007 (used in the note)
        labels, rows = _pair_rows(alignment, ploidy)
        indices = [individual_indices.setdefault(label, len(individual_indices)) for label in labels]
        is_consensus = is_diploid and not is_phased(alignment)
        codes = alignment.codes if is_consensus else np.minimum(alignment.codes, UNKNOWN_BASE)
        sites = np.flatnonzero(np.bitwise_count(np.bitwise_or.reduce(_CODE_MASKS.take(codes), axis=0)) > 1)
        pairs = BASE_PAIRS.take(codes[:, sites], axis=0)
        bases = pairs if is_consensus else pairs[rows, :, 0].transpose(0, 2, 1)
        blocks.append((indices, bases, not is_diploid and not is_phased(alignment)))
        names += [f"{alignment.name}_pos{site}" for site in sites.tolist()]
        chromosomes += [alignment.chromosome] * len(sites)
        positions += alignment.positions[sites].tolist()
        require_genotype_limit(source, len(names) * len(individual_indices))
    if not names:
        raise InputError(f"{source}: no site varies, so there are no SNPs. Check that it is the right file.")
    metadata = _build_metadata(source, file_format, tuple(individual_indices))
    alleles, start = np.full((len(individual_indices), len(names), 2), MISSING, dtype=np.int8), 0
    for indices, block_bases, is_haploid in blocks:
        site_slice = slice(start, start := start + block_bases.shape[1])
        alleles[indices, site_slice] = block_bases
        if is_haploid:
            alleles[:, site_slice, 1] = ABSENT
    note = f"The SNPs are the variable sites of {format_count(locus_count, 'aligned locus', 'aligned loci')}."
    metadata = replace(metadata, notes=(note,))
    return build_markers(metadata, names, alleles, {"markers": "snps"}, chrom=chromosomes, pos=positions)


def _build_metadata(source: str, file_format: str, names: tuple[str, ...]) -> IndividualMetadata:
    validate_limit(source, len(names), MAX_INDIVIDUAL_COUNT, "individuals")
    block_indices = np.zeros(len(names), dtype=np.int64)
    return IndividualMetadata(
        individuals=names,
        block_indices=block_indices,
        source=source,
        file_format=file_format,
        missing_code=MISSING_CODE,
    )


def _pair_rows(alignment: Alignment, ploidy: int | None) -> tuple[Sequence[str], Ints]:
    """Return the individuals, and their first and last sequences as row indices of shape (individual, 2)."""
    labels = alignment.labels
    if not is_phased(alignment):
        return labels, np.arange(len(labels)).repeat(2).reshape(-1, 2)
    (label, max_count), *_, (rarest_label, min_count) = Counter(labels).most_common() * 2
    if max_count > 2:
        raise InputError(
            f"{alignment.location}: {label} has {max_count} sequences of {alignment.name}, but an individual can have "
            "one or two. Give each individual its own name, and each locus its own file."
        )
    if min_count == 1 and ploidy != 2:
        raise InputError(
            f"{alignment.location}: {label} has two sequences of {alignment.name}, but {rarest_label} has one. Give "
            "each individual its own name or, if homozygotes are written once, give --ploidy 2."
        )
    last_rows = {label: row for row, label in enumerate(labels)}
    first_rows = {label: row for row, label in reversed(list(enumerate(labels)))}
    return list(last_rows), np.array([(first_rows[label], row) for label, row in last_rows.items()])
