"""Single-pass reduction of counts or genotypes to per-block f2 matrices."""

from itertools import compress
from typing import Unpack

import numpy as np

from sewall.core import (
    InputError,
    PathLike,
    format_count,
    format_list,
    suggest_name,
    validate_integer_range,
    validate_limit,
    validate_range,
)
from sewall.data import Genotypes, Snps
from sewall.formats import TableLike
from sewall.graph.inputs.batches import LocusBatch, LocusStream, open_locus_stream
from sewall.graph.inputs.block_sums import BlockSums
from sewall.graph.inputs.blocks import F2Blocks
from sewall.graph.inputs.options import GraphInputOptions, parse_graph_options
from sewall.graph.inputs.sampling_variance import SamplingVariance
from sewall.graph.inputs.trio_sums import MAX_TRIO_POPULATIONS, TrioSums
from sewall.report import format_percent

MIN_BLOCKS = 5

_MIN_RELIABLE_BLOCKS = 20
# Keys of "filters" in result.json.
_UNSHARED_KEY = "typed in fewer than two populations"
_CALL_RATE_KEY = "call rate under {:g}"
_MAF_KEY = "minor allele frequency under {:g}"


def read_blocks(
    source: PathLike | Genotypes | Snps,
    *,
    samples: TableLike | None = None,
    outgroup: str | None = None,
    **options: Unpack[GraphInputOptions],
) -> F2Blocks:
    """Compute per-block f2 from counts or genotypes in one pass. Each pair of populations uses the loci called in both.

    Parameters
    ----------
    source
        A file in TreeMix's format or any format that ``formats.read_genotypes`` reads, or the genotypes that it
        returns.
    samples
        For genotypes, a table with the columns ``sample`` and ``site``, and ``pool_individuals`` if a VCF holds pools.
    outgroup
        A population for which to accumulate the sums of Patterson's D as well.
    **options
        The fields of ``GraphInputOptions``, such as ``populations``, ``block`` and ``maf``.
    """
    filters, input_options = parse_graph_options(options)
    block, maf, min_call_rate, correction = (filters[name] for name in ("block", "maf", "min_call_rate", "correction"))
    _validate_options(block, maf, min_call_rate)
    stream = open_locus_stream(source, samples, filters["populations"], filters["exclude_loci"], input_options)
    if maf and stream.has_lengths:
        raise InputError(f"{stream.source} holds mean lengths, not frequencies of alleles. Give no maf.")
    block_sums = BlockSums(len(stream.populations), block)
    sampling_variance = SamplingVariance(len(stream.populations), is_pooled=stream.is_pooled)
    trio_sums = None if outgroup is None else _create_trio_sums(stream, outgroup, block)
    for batch in stream.batches:
        filtered_batch = _filter_batch(batch, stream, maf, min_call_rate)
        block_sums.add_batch(filtered_batch)
        sampling_variance.add_batch(filtered_batch)
        if trio_sums:
            trio_sums.add_batch(filtered_batch)
    _require_enough_data(stream, block_sums, sampling_variance)
    f2, remainder_f2 = block_sums.compute_f2()
    if not f2.any():
        raise InputError(f"{stream.source}: no locus differs between the populations. Check the file.")
    biases = correction * sampling_variance.compute_by_partner(block_sums.count_shared_loci())
    notes = stream.notes + _build_data_notes(stream, block_sums, sampling_variance)
    if correction:
        notes += _build_sample_size_notes(stream, sampling_variance)
    return F2Blocks(
        populations=stream.populations,
        f2=f2,
        sampling_variance=(biases + biases.T) * (1 - np.eye(len(biases))),
        block_size=block_sums.block_size,
        locus_count=block_sums.locus_count,
        removed_counts=dict(+stream.removed_counts),
        notes=notes,
        remainder_f2=remainder_f2,
        haploid_populations=tuple(compress(stream.populations, sampling_variance.is_single_copy)),
        population_variances=biases.diagonal(),
        trio_sums=trio_sums,
    )


def _create_trio_sums(stream: LocusStream, outgroup: str, block: int | None) -> TrioSums:
    """Return empty sums for Patterson's D, after checking that the input allows it."""
    populations = stream.populations
    if outgroup not in populations:
        raise InputError(f"--outgroup: there is no population '{outgroup}'. {suggest_name(outgroup, populations)}")
    if stream.has_lengths:
        raise InputError(f"{stream.source} holds mean lengths, but D needs frequencies of alleles. Give no outgroup.")
    if len(populations) < 4:
        raise InputError(f"D needs three populations and an outgroup, but found only {format_list(populations)}.")
    validate_limit(stream.source, len(populations), MAX_TRIO_POPULATIONS, "populations for Patterson's D")
    return TrioSums(len(populations), populations.index(outgroup), block)


def _validate_options(block: int | None, maf: float, min_call_rate: float) -> None:
    if block is not None:
        validate_integer_range("The size of a block", block, 1, 10**9)
    validate_range("maf", maf, 0, 0.5)
    validate_range("min_call_rate", min_call_rate, 0, 1)


def _filter_batch(batch: LocusBatch, stream: LocusStream, maf: float, min_call_rate: float) -> LocusBatch:
    """Return the loci of ``batch`` that pass the filters, and count the others in ``stream.removed_counts``."""
    is_retained = np.ones(len(batch.copy_counts), dtype=bool)
    filters = {
        _UNSHARED_KEY: is_retained if batch.copy_counts.all() else (batch.copy_counts > 0).sum(axis=1) > 1,
        _CALL_RATE_KEY.format(min_call_rate): batch.call_rates >= min_call_rate,
        _MAF_KEY.format(maf): batch.minor_frequencies >= maf,
    }
    for reason, passes_filter in filters.items():
        stream.removed_counts[reason] += int((is_retained & ~passes_filter).sum())
        is_retained = is_retained & passes_filter
    return batch.select_loci(is_retained)


def _describe_removed_loci(stream: LocusStream) -> list[str]:
    return [
        f"Excluded {format_count(count, 'locus', 'loci')}: {reason}."
        for reason, count in (+stream.removed_counts).items()
    ]


def _require_enough_data(stream: LocusStream, block_sums: BlockSums, sampling_variance: SamplingVariance) -> None:
    """Raise ``InputError`` unless standard errors can be estimated for every pair of populations."""
    if len(block_sums) < MIN_BLOCKS:
        has_loci = block_sums.locus_count >= MIN_BLOCKS
        advice = f"Give a block of at most {block_sums.locus_count // MIN_BLOCKS:,}." if has_loci else "Add loci."
        raise InputError(
            f"{stream.source}: found {format_count(block_sums.locus_count, 'usable locus', 'usable loci')}, or "
            f"{format_count(len(block_sums), 'block')} of {block_sums.block_size:,}, but standard errors need at "
            f"least {MIN_BLOCKS} blocks. " + " ".join([*_describe_removed_loci(stream), advice])
        )
    if empty_populations := list(compress(stream.populations, ~sampling_variance.has_data)):
        raise InputError(
            f"{stream.source} has no data for {format_list(empty_populations)}. Select the others with --populations."
        )
    for first, second in np.argwhere(np.triu(block_sums.count_shared_blocks() < 2, 1)):
        overlap = "loci in fewer than two blocks" if block_sums.count_shared_loci()[first, second] else "no locus"
        raise InputError(
            f"{stream.source}: {stream.populations[first]} and {stream.populations[second]} share {overlap}. "
            "Exclude one of them with --populations."
        )


def _build_data_notes(stream: LocusStream, block_sums: BlockSums, sampling_variance: SamplingVariance) -> list[str]:
    """Return notes on removed loci, missing data and a low block count."""
    notes = _describe_removed_loci(stream)
    if sampling_variance.missing_fraction:
        min_shared_count = block_sums.count_shared_loci()[np.triu_indices(len(stream.populations), 1)].min()
        notes.append(
            f"Populations lack {format_percent(sampling_variance.missing_fraction)} of the loci on average. Each "
            f"pair uses those that both have: at least {min_shared_count:,.0f} of {block_sums.locus_count:,}."
        )
    if len(block_sums) < _MIN_RELIABLE_BLOCKS:
        notes.append(f"With only {len(block_sums)} blocks, the standard errors are imprecise.")
    return notes


def _build_sample_size_notes(stream: LocusStream, sampling_variance: SamplingVariance) -> list[str]:
    """Return notes on inbred and single-copy populations."""
    notes = []
    is_single_copy = sampling_variance.is_single_copy
    if names := list(compress(stream.populations, sampling_variance.is_inbred)):
        notes.append(
            f"Heterozygotes are too rare in {format_list(names)}, as in inbred, subdivided or pseudo-haploid samples. "
            "The correction for sample size allows for that."
        )
    if names := list(compress(stream.populations, is_single_copy)):
        notes.append(
            f"There is one gene copy at each locus in {format_list(names)}. Its sampling variance is confounded with "
            "drift: it lengthens that tip's branch and raises f3 with that target, and changes nothing else."
        )
    return notes
