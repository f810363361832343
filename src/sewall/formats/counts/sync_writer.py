"""Writer for gzipped sync files with a header of sample names."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from isal import isal_zlib

from sewall.core import Ints, inlined, kernel, split_into_batches, to_int64
from sewall.data import TimeSeries
from sewall.formats.counts.alleles import SYNC_BASES

_BASE_INDICES = {base: base_index for base_index, base in enumerate(SYNC_BASES)}
_CHUNK_FIELD_COUNT = 2**18
_MAX_FIELD_LENGTH = 30  # a tab, five colons, four zeros and two ten-digit counts
_TAB, _NEWLINE, _COLON, _ZERO = b"\t\n:0"


def format_sync(series: TimeSeries, reference: pl.Series) -> Iterator[bytes]:
    """Yield the compressed file in chunks. ``reference`` has the reference base of each SNP."""
    compressor = isal_zlib.compressobj(1, wbits=31)  # wbits=31 selects the gzip container
    yield compressor.compress("\t".join(["#chr", "pos", "ref", *series.samples]).encode() + b"\n")
    for rows in split_into_batches(len(series), max(1, _CHUNK_FIELD_COUNT // len(series.samples))):
        sites, allele_counts = series.sites[rows], series.carried[rows]
        line_prefixes = sites.select(pl.concat_str("chrom", "pos", reference[rows], separator="\t") + "\n").to_series()
        prefix_bytes = np.frombuffer("".join(line_prefixes).encode(), np.uint8)
        base_columns = sites.select(pl.col("allele", "other").replace_strict(_BASE_INDICES))
        base_indices = base_columns.to_numpy(order="c", writable=True)
        text = np.empty(len(prefix_bytes) + _MAX_FIELD_LENGTH * allele_counts.size, np.uint8)
        byte_count = _write_lines(prefix_bytes, base_indices, allele_counts, series.coverage[rows], text)
        yield compressor.compress(text[:byte_count].data)
    yield compressor.flush()


@kernel
def _write_lines(prefix_bytes: Ints, base_indices: Ints, allele_counts: Ints, coverage: Ints, text: Ints) -> int:
    """Write one sync line per SNP to ``text``, and return the number of bytes written.

    ``prefix_bytes`` has one line per SNP with its first three columns. ``base_indices``, of shape (SNP, 2), gives the
    counted and the other base. ``allele_counts`` and ``coverage`` have shape (SNP, sample).
    """
    read_offset = write_offset = 0
    for site in range(len(allele_counts)):
        while prefix_bytes[read_offset] != _NEWLINE:
            text[write_offset] = prefix_bytes[read_offset]
            read_offset, write_offset = read_offset + 1, write_offset + 1
        allele_base, other_base = base_indices[site, 0], base_indices[site, 1]
        for sample in range(allele_counts.shape[1]):
            allele_count = allele_counts[site, sample]
            other_count = coverage[site, sample] - allele_counts[site, sample]
            for base_index in range(6):
                text[write_offset] = _COLON if base_index else _TAB
                count = allele_count if base_index == allele_base else other_count if base_index == other_base else 0
                write_offset = _append_number(text, write_offset + 1, to_int64(count))
        text[write_offset] = _NEWLINE
        read_offset, write_offset = read_offset + 1, write_offset + 1
    return write_offset


@inlined
def _append_number(text: Ints, start: int, number: int) -> int:
    """Write the decimal digits of ``number`` at offset ``start``, and return the offset after them."""
    end, limit = start + 1, 10
    while number >= limit:
        end, limit = end + 1, limit * 10
    for offset in range(end - 1, start - 1, -1):
        text[offset], number = _ZERO + number % 10, number // 10
    return end
