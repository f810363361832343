"""Conversion of any input to batches of loci, with a mean and a variance per locus and population."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from sewall.core import (
    Flags,
    Floats,
    InputError,
    Ints,
    PathLike,
    format_count,
    format_flag,
    format_list,
    is_path,
    log_message,
    match_exclusions,
    parse_names,
    split_into_batches,
    suggest_name,
    validate_limit,
)
from sewall.data import AlleleDosages, Genotypes, LocusMatcher, Snps, is_autosome, mask_partial_sequences, select_loci
from sewall.formats import (
    MISSING_SITE_CODES,
    InputOptions,
    TableLike,
    UnknownFormatError,
    describe_reading,
    resolve_sites,
    stream_genotypes,
)
from sewall.graph.inputs.treemix_counts import CountsHeader, read_counts_header, stream_fields

MAX_POPULATIONS = 200

_GENOTYPES_PER_BATCH = 500_000
# Keys of "filters" in result.json.
_EXCLUDED_KEY, _NON_AUTOSOMAL_KEY = "excluded by name", "on a sex or organelle chromosome"


class LocusBatch(NamedTuple):
    """Per-population summaries of consecutive loci.

    A SNP has one row of ``means``. Any other locus has one row per allele, scaled so that a biallelic locus is
    equivalent to a SNP.
    """

    means: Floats  # (row, population): allele frequencies, or mean allele lengths
    row_offsets: Ints  # (locus + 1,): index of each locus's first row
    variances: Floats  # (locus, population): among gene copies, with divisor n
    copy_counts: Floats  # (locus, population); 0 where missing
    minor_frequencies: Floats  # (locus,): 1 - the major allele frequency, over all gene copies
    call_rates: Floats  # (locus,)
    is_biallelic: bool = False  # whether the loci are SNPs
    # (2, locus, population): variances and copy_counts with the individual as the sampling unit; None if unknown
    individual_moments: Floats | None = None

    def select_loci(self, locus_mask: Flags) -> LocusBatch:
        """Return the batch of the loci where ``locus_mask`` is true."""
        if locus_mask.all():
            return self
        row_counts = np.diff(self.row_offsets)
        return LocusBatch(
            means=self.means[np.repeat(locus_mask, row_counts)],
            row_offsets=np.append(0, row_counts[locus_mask].cumsum()),
            variances=self.variances[locus_mask],
            copy_counts=self.copy_counts[locus_mask],
            minor_frequencies=self.minor_frequencies[locus_mask],
            call_rates=self.call_rates[locus_mask],
            is_biallelic=self.is_biallelic,
            individual_moments=None if self.individual_moments is None else self.individual_moments[:, locus_mask],
        )


@dataclass(frozen=True, kw_only=True)
class LocusStream:
    """An open input: its populations, and an iterator that reads its loci once."""

    source: str
    populations: tuple[str, ...]
    batches: Iterator[LocusBatch]
    removed_counts: Counter[str] = field(default_factory=Counter)  # loci by filter; updated as batches are read
    notes: list[str] = field(default_factory=list)
    has_lengths: bool = False
    is_pooled: bool = False


def open_locus_stream(
    source: PathLike | Genotypes | Snps,
    samples: TableLike | None,
    requested_populations: Sequence[str],
    excluded_loci: Sequence[str],
    options: InputOptions,
) -> LocusStream:
    """Open TreeMix counts or genotypes as a stream of locus batches.

    Parameters
    ----------
    source
        Path of a file, or genotypes in memory.
    samples
        Table that assigns individuals to populations; for genotypes only.
    requested_populations
        Populations to retain; all if empty.
    excluded_loci
        Names or patterns of loci or chromosomes to exclude; for genotypes only.
    options
        Validated input options; for genotypes only, except ``exclude_sites``.
    """
    if isinstance(source, Genotypes | Snps):
        return _open_genotypes(source, samples, requested_populations, excluded_loci, options)
    if not is_path(source):
        raise InputError(f"The data are a {type(source).__name__}. Give a file, or what read_genotypes returns.")
    path = Path(source)
    header = None if "format" in options else read_counts_header(path)
    if header is None:
        try:
            return _open_genotypes(path, samples, requested_populations, excluded_loci, options)
        except UnknownFormatError:
            raise InputError(
                f"{path} holds neither TreeMix's counts nor genotypes in a known format. Counts need a line of names, "
                "then a line for each SNP with a field such as 12,8 for each population, and no other column. "
                "A matrix of f2 needs --f2-errors."
            ) from None
    if samples is not None:
        raise InputError(f"{path} holds counts of populations, not individuals. Give no sample table.")
    if genotype_options := [name for name in options if name != "exclude_sites"]:
        raise InputError(
            f"{path} holds counts of populations, not genotypes. Remove {format_flag(genotype_options[0])}."
        )
    if excluded_loci:
        raise InputError(f"{path} is in TreeMix's format, whose loci have no names. Remove their lines instead.")
    excluded = match_exclusions(options.get("exclude_sites"), header.populations, "--exclude-sites", "population")
    retained = [name for name in header.populations if name not in excluded]
    populations = _select_populations(str(path), retained, requested_populations, "")
    notes = (
        [f"Left out {format_count(len(excluded), 'population')}: {format_list(sorted(excluded))}."] if excluded else []
    )
    for note in notes:
        log_message(note)
    batches = _stream_count_batches(path, header, populations)
    return LocusStream(
        source=str(path), populations=populations, batches=batches, notes=notes, has_lengths=header.has_lengths
    )


def _select_populations(
    source: str, available_populations: Sequence[str], requested_populations: Sequence[str], advice: str
) -> tuple[str, ...]:
    """Return the requested populations in input order. ``advice`` extends the error for too few populations."""
    requested_populations = parse_names(requested_populations, available_populations)
    for name in requested_populations:
        if name not in available_populations:
            raise InputError(f"{source} has no population '{name}'. {suggest_name(name, available_populations)}")
    selected = tuple(
        name for name in available_populations if not requested_populations or name in requested_populations
    )
    if len(selected) < 3:
        raise InputError(
            f"{source}: at least three populations are needed, but found only {format_list(selected)}.{advice}"
        )
    validate_limit(source, len(selected), MAX_POPULATIONS, "populations")
    return selected


def _stream_count_batches(path: Path, header: CountsHeader, populations: tuple[str, ...]) -> Iterator[LocusBatch]:
    """Yield batches of the selected ``populations`` from a TreeMix counts file."""
    columns = [header.populations.index(name) for name in populations]
    for all_fields in stream_fields(path, header):
        fields = all_fields if populations == header.populations else all_fields.take(columns, axis=2)
        if header.has_lengths:
            yield _build_length_batch(*fields)
        else:
            copy_counts = fields[0] + fields[1]
            yield _build_snp_batch(fields[0], copy_counts, _sum_rows(np.sign(copy_counts)) / len(populations))


def _build_length_batch(means: Floats, variances: Floats, copy_counts: Floats) -> LocusBatch:
    """Build a batch from microsatellite length means and unbiased variances, of shape (locus, population)."""
    return LocusBatch(
        means=means,
        row_offsets=np.arange(len(means) + 1),
        variances=variances * (1 - 1 / np.maximum(copy_counts, 1)),
        copy_counts=copy_counts,
        minor_frequencies=np.ones(len(means)),
        call_rates=(copy_counts > 0).mean(axis=1),
    )


def _build_snp_batch(allele_counts: Floats, copy_counts: Floats, call_rates: Floats) -> LocusBatch:
    """Build a batch from the counts of one allele and of all gene copies, of shape (locus, population)."""
    means = allele_counts / np.maximum(copy_counts, 1)
    total_allele_counts, total_copy_counts = _sum_rows(allele_counts), _sum_rows(copy_counts)
    minor_counts = np.minimum(total_allele_counts, total_copy_counts - total_allele_counts)
    return LocusBatch(
        means=means,
        row_offsets=np.arange(len(means) + 1),
        variances=means * (1 - means),
        copy_counts=copy_counts,
        minor_frequencies=minor_counts / np.maximum(total_copy_counts, 1),
        call_rates=call_rates,
        is_biallelic=True,
    )


def _build_multiallelic_batch(
    allele_counts: Floats, row_offsets: Ints, copy_counts: Floats, call_rates: Floats
) -> LocusBatch:
    """Build a batch from ``allele_counts`` of shape (allele, population); ``row_offsets`` delimits the loci."""
    frequencies = allele_counts / np.repeat(np.maximum(copy_counts, 1), np.diff(row_offsets), axis=0)
    total_copy_counts = _sum_rows(copy_counts)
    major_counts = np.maximum.reduceat(_sum_rows(allele_counts), row_offsets[:-1])
    return LocusBatch(
        means=frequencies / np.sqrt(2),
        row_offsets=row_offsets,
        variances=np.add.reduceat(frequencies * (1 - frequencies), row_offsets[:-1]) / 2,
        copy_counts=copy_counts,
        minor_frequencies=(total_copy_counts - major_counts) / np.maximum(total_copy_counts, 1),
        call_rates=call_rates,
    )


def _sum_rows(values: Floats) -> Floats:
    return np.asarray(np.einsum("ij->i", values))  # several times faster than sum on short rows


def _add_individual_moments(batch: LocusBatch, within_pair_counts: Floats, squared_copy_counts: Floats) -> LocusBatch:
    """Return ``batch`` with the sampling moments that hold at any level of inbreeding.

    Gene copies of different individuals are independent, so pairs of them give an unbiased estimate of p(1 - p).

    Parameters
    ----------
    within_pair_counts
        Pairs of gene copies that are in one individual and differ, of shape (locus, population).
    squared_copy_counts
        Sum over individuals of the squared number of called gene copies, of the same shape.
    """
    squared_totals = batch.copy_counts**2
    individual_counts = squared_totals / np.maximum(squared_copy_counts, 1)
    between_individuals = batch.variances - within_pair_counts / np.maximum(squared_copy_counts, 1)
    return batch._replace(individual_moments=np.stack([between_individuals, individual_counts]))


def _open_genotypes(
    source: PathLike | Genotypes | Snps,
    samples: TableLike | None,
    requested_populations: Sequence[str],
    excluded_loci: Sequence[str],
    options: InputOptions,
) -> LocusStream:
    """Open genotypes as a stream, with one population per site."""
    if not MISSING_SITE_CODES.isdisjoint(requested_populations):
        options = InputOptions(na_is_site=True) | options
    chunks = stream_genotypes(source, samples, **options)
    first_chunk = next(chunks)
    sites, removed_counts = resolve_sites(first_chunk, samples, options), Counter[str]()
    advice = " Give a sample table with the columns 'sample' and 'site'." if samples is None else ""
    populations = _select_populations(first_chunk.source, list(dict.fromkeys(sites)), requested_populations, advice)
    membership = np.equal.outer(sites, populations).astype(np.float32)
    notes: list[str] = []
    if isinstance(first_chunk, Genotypes):  # then it is the only chunk
        first_chunk, notes = mask_partial_sequences(first_chunk, np.unique(sites, return_inverse=True)[1])
    all_chunks = _describe_chunks(chain([first_chunk], chunks), notes)
    filtered_chunks = _filter_loci(all_chunks, first_chunk.source, excluded_loci, removed_counts)
    return LocusStream(
        source=first_chunk.source,
        populations=populations,
        batches=(batch for chunk in filtered_chunks for batch in _stream_genotype_batches(chunk, membership)),
        removed_counts=removed_counts,
        notes=notes,
        is_pooled=isinstance(first_chunk, Snps) and first_chunk.pool_sizes is not None,
    )


def _describe_chunks(chunks: Iterator[Genotypes | Snps], notes: list[str]) -> Iterator[Genotypes | Snps]:
    """Yield ``chunks``. After the last, log how the file was read, and insert that at the start of ``notes``."""
    yield (first_chunk := next(chunks))
    locus_count = len(first_chunk.loci)
    for chunk in chunks:
        locus_count += len(chunk.loci)
        yield chunk
    notes[:0] = description = describe_reading(first_chunk, snp_count=locus_count)
    for sentence in description:
        log_message(sentence)


def _filter_loci(
    chunks: Iterable[Genotypes | Snps], source: str, excluded_loci: Sequence[str], removed_counts: Counter[str]
) -> Iterator[Genotypes | Snps]:
    """Yield ``chunks`` without excluded loci or non-autosomal SNPs of unknown ploidy, and update ``removed_counts``."""
    locus_filter, roman_numerals = LocusMatcher(excluded_loci), pl.Series(dtype=pl.String)
    for chunk in chunks:
        is_retained = ~locus_filter.match_chunk(chunk) if excluded_loci else np.ones(len(chunk.loci), dtype=bool)
        removed_counts[_EXCLUDED_KEY] += int((~is_retained).sum())
        if isinstance(chunk, Snps):
            chromosomes = pl.concat([roman_numerals, chunk.loci["chrom"]])  # a previous IX shows that X is a numeral
            has_ploidy = chunk.loci["type"].is_not_null()
            is_supported = (is_autosome(chromosomes).tail(len(is_retained)) | has_ploidy).to_numpy()
            roman_numerals = chromosomes.filter(chromosomes.str.contains("(?i)(ix|xi)$")).unique()
            removed_counts.update(chunk.skipped_counts)
            removed_counts[_NON_AUTOSOMAL_KEY] += int((is_retained & ~is_supported).sum())
            is_retained &= is_supported
        if is_retained.any():
            yield select_loci(chunk, is_retained)
    locus_filter.require_all_matched(source)


def _stream_genotype_batches(chunk: Genotypes | Snps, membership: Floats) -> Iterator[LocusBatch]:
    """Yield batches from a chunk of genotypes. ``membership`` is an indicator matrix of shape (sample, population)."""

    is_selected = membership.sum(axis=1)

    def compute_call_rates(called_counts: Ints) -> Floats:
        return np.asarray((called_counts > 0) @ is_selected, dtype=np.float64) / np.count_nonzero(is_selected)

    def sum_by_population(counts: Ints | Floats) -> Floats:
        return np.asarray(counts @ membership, dtype=np.float64)

    locus_slices = split_into_batches(len(chunk.loci), max(_GENOTYPES_PER_BATCH // len(membership), 1))
    if isinstance(chunk, Genotypes):
        for calls in map(AlleleDosages.from_genotypes(chunk).take, locus_slices):
            dosages, copy_counts = calls.dosage.astype(np.float32), calls.called_counts.astype(np.float32)
            batch = _build_multiallelic_batch(
                sum_by_population(dosages),
                calls.loci.allele_offsets,
                sum_by_population(copy_counts),
                compute_call_rates(calls.called_counts),
            )
            squared_copy_counts = sum_by_population(copy_counts**2)
            within_pair_counts = (squared_copy_counts - calls.loci.sum_by_locus(sum_by_population(dosages**2))) / 2
            yield _add_individual_moments(batch, within_pair_counts, squared_copy_counts)
        return
    for locus_slice in locus_slices:
        allele_counts, called_counts = chunk.allele_counts[locus_slice], chunk.called_counts[locus_slice]
        call_rates = compute_call_rates(called_counts)
        if chunk.pool_sizes is None:
            dosages, copy_counts = allele_counts.astype(np.float32), called_counts.astype(np.float32)
            batch = _build_snp_batch(sum_by_population(dosages), sum_by_population(copy_counts), call_rates)
            within_pair_counts = sum_by_population(dosages * (copy_counts - dosages))
            yield _add_individual_moments(batch, within_pair_counts, sum_by_population(copy_counts**2))
        else:
            # Two reads are of the same gene copy with probability 1 / pool size.
            copies_per_read = chunk.pool_sizes / (np.maximum(called_counts, 1) + chunk.pool_sizes - 1)
            yield _build_snp_batch(
                sum_by_population(allele_counts * copies_per_read),
                sum_by_population(called_counts * copies_per_read),
                call_rates,
            )
