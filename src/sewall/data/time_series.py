"""Read counts of pooled samples from a time-series experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from sewall.core import Flags, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class TimeSeries:
    """Read counts by SNP and sample. A separate design table assigns samples to replicates and generations.

    Attributes
    ----------
    sites
        One row per SNP, with the columns ``chrom``, ``pos``, ``allele`` (the counted one) and ``other``.
    carried
        Reads of the counted allele, of shape (SNP, sample).
    coverage
        Reads of both alleles, of shape (SNP, sample).
    samples
        Sample names; empty if the file has none.
    header_tokens
        Tokens of each line above the counts, in which the design may find sample names.
    skipped_counts
        Number of skipped sites, by reason.
    multiallelic_count
        Number of SNPs at which reads of a third or fourth base were discarded.
    """

    sites: pl.DataFrame
    carried: Ints
    coverage: Ints
    samples: tuple[str, ...] = ()
    header_tokens: tuple[tuple[str, ...], ...] = ()
    skipped_counts: Mapping[str, int] = field(default_factory=dict)
    multiallelic_count: int = 0

    def __len__(self) -> int:
        return len(self.carried)

    def take(self, rows: slice | Ints | Flags) -> TimeSeries:
        """Return the SNPs selected by a slice, indices or a mask."""
        row_indices = rows if isinstance(rows, slice) else np.arange(len(self))[rows]
        return replace(self, sites=self.sites[row_indices], carried=self.carried[rows], coverage=self.coverage[rows])

    @staticmethod
    def concatenate(chunks: Sequence[TimeSeries]) -> TimeSeries:
        """Concatenate consecutive chunks of one file."""
        reasons = dict.fromkeys(reason for chunk in chunks for reason in chunk.skipped_counts)
        return TimeSeries(
            sites=pl.concat([chunk.sites for chunk in chunks]),
            carried=np.concatenate([chunk.carried for chunk in chunks]),
            coverage=np.concatenate([chunk.coverage for chunk in chunks]),
            samples=chunks[0].samples,
            header_tokens=chunks[0].header_tokens,
            skipped_counts={reason: sum(chunk.skipped_counts.get(reason, 0) for chunk in chunks) for reason in reasons},
            multiallelic_count=sum(chunk.multiallelic_count for chunk in chunks),
        )
