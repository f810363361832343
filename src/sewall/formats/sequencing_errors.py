"""Sequencing errors in pooled reads: their rate, and the removal of the sites that they alone make variable."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from sewall.data import AlleleCounts, Snps, select_loci

_MIN_SNP_COUNT = 200  # fewer give no usable spectrum
_MAX_ERROR_FREQUENCY = 0.03
_MIN_ERROR_EXCESS = 5  # of the reads in one class, over the neutral expectation
_MAX_RETAINED_EXCESS = 2
_MAX_DECLINE_RATIO = 0.5  # of consecutive classes; an excess that is due to population growth declines more slowly


def estimate_errors(counts: AlleleCounts) -> tuple[int, float]:
    """Return the least minor read count at which SNPs outnumber errors, and the rate of errors to one given base.

    Under neutrality, every minor count holds about the same number of minor reads (Fu 1995). Errors occur at all
    invariant sites, so they add a Poisson distribution to the lowest counts. Without one, the result is (1, 0).
    """
    if len(counts) < _MIN_SNP_COUNT:
        return 1, 0.0
    depth = float(np.median(counts.count_called()))
    max_count = max(round(_MAX_ERROR_FREQUENCY * depth), 3)
    minor_counts = counts.count_minor_alleles()
    read_totals = np.bincount(minor_counts, minor_counts, max_count + 2)
    # Folding doubles the reads near a frequency of one half, so the reference classes end at one quarter.
    reference_total = read_totals[max_count + 1 : max(round(depth / 4), max_count + 1) + 1].mean()
    excesses = read_totals / max(reference_total, 1)
    peak_count = int(excesses[: max_count + 1].argmax())
    if excesses[peak_count] < _MIN_ERROR_EXCESS:
        return 1, 0.0
    is_retained = np.append(excesses[peak_count : max_count + 1] < _MAX_RETAINED_EXCESS, True)
    min_count = peak_count + int(is_retained.argmax())
    error_counts = np.arange(peak_count, min_count)
    ratios = np.maximum((excesses[error_counts + 1] - 1) / (excesses[error_counts] - 1), 0)
    if ratios.min() > _MAX_DECLINE_RATIO:
        return 1, 0.0
    # Each ratio gives the Poisson mean. True rare alleles raise it, and so does taking the highest of three bases.
    return min_count, float((error_counts * ratios).min() / depth)


def drop_sequencing_errors(chunks: Iterator[Snps]) -> Iterator[Snps]:
    """Yield ``chunks`` without the SNPs below the read count that the first gives, and with the errors declared."""
    if (first_chunk := next(chunks, None)) is None:
        return
    min_count, error_rate = estimate_errors(AlleleCounts(first_chunk.allele_counts, first_chunk.called_counts))
    note = f"Left out the sites with under {min_count} reads of the minor allele, since most are sequencing errors."
    for chunk in chain([first_chunk], chunks):
        if min_count > 1:
            is_retained = AlleleCounts(chunk.allele_counts, chunk.called_counts).count_minor_alleles() >= min_count
            chunk = replace(chunk, min_allele_count=min_count, read_error_rate=error_rate, notes=(*chunk.notes, note))
            chunk = select_loci(chunk, is_retained)
        yield chunk
