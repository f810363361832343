"""Reduction of per-base read counts to biallelic SNPs, shared by all formats of pooled counts."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sewall.core import Ints, allocate_workspace, inlined, kernel
from sewall.data import TimeSeries

SYNC_BASES = "ATCG"  # in the order of a sync field
MAX_READ_COUNT = 10**9  # per base and sample, so that the sum of two fits in int32
INVARIANT_REASON = "had reads of fewer than two bases"


class SnpBuffer(NamedTuple):
    """Preallocated output arrays, which the parsing kernels fill from row 0.

    Attributes
    ----------
    allele_counts
        Reads of the minor allele, of shape (SNP, sample).
    coverage
        Reads of the minor and major alleles, of shape (SNP, sample).
    base_indices
        Minor and major base, as indices into ``SYNC_BASES``, of shape (2, SNP).
    base_totals
        Scratch array of shape (4,).
    multiallelic_count
        Running count of SNPs with reads of a third base, of shape (1,).
    """

    allele_counts: Ints
    coverage: Ints
    base_indices: Ints
    base_totals: Ints
    multiallelic_count: Ints

    @staticmethod
    def allocate(capacity: int, sample_count: int) -> SnpBuffer:
        """Allocate a buffer for ``capacity`` SNPs."""
        allele_counts, coverage = np.empty((2, capacity, sample_count), dtype=np.int32)
        base_indices = np.empty((2, capacity), dtype=np.uint8)
        return SnpBuffer(
            allele_counts,
            coverage,
            base_indices,
            allocate_workspace(len(SYNC_BASES), np.int64),
            allocate_workspace(1, np.int64),
        )

    def to_time_series(
        self,
        chromosome_names: list[str],
        chromosome_indices: Ints,
        positions: Ints,
        samples: tuple[str, ...],
        site_count: int,
    ) -> TimeSeries:
        """Convert the first ``len(positions)`` rows, which are the variable ones among ``site_count`` sites.

        ``chromosome_indices`` index ``chromosome_names``.
        """
        snp_count, categories = len(positions), pl.Series([*SYNC_BASES, *chromosome_names], dtype=pl.Categorical)
        labels = categories.gather(
            np.concatenate([chromosome_indices + len(SYNC_BASES), *self.base_indices[:, :snp_count]])
        )
        chrom, allele, other = (labels.slice(column_index * snp_count, snp_count) for column_index in range(3))
        return TimeSeries(
            sites=pl.DataFrame({"chrom": chrom, "pos": positions, "allele": allele, "other": other}),
            carried=self.allele_counts[:snp_count],
            coverage=self.coverage[:snp_count],
            samples=samples,
            skipped_counts={INVARIANT_REASON: site_count - snp_count},
            multiallelic_count=int(self.multiallelic_count[0]),
        )


@inlined
def store_biallelic_site(reads: Ints, stride: int, buffer: SnpBuffer, row: int) -> bool:
    """Write a site's two most frequent bases to ``row`` of ``buffer``. Return False for an invariant site.

    ``reads`` has ``stride`` counts per sample, of which the first four are those of ``SYNC_BASES``.
    """
    sample_count = buffer.allele_counts.shape[1]
    a = t = c = g = 0
    for sample in range(sample_count):
        offset = np.uint64(stride * sample)  # unsigned, so that Numba compiles no check for a negative index
        a, t = a + reads[offset], t + reads[offset + np.uint64(1)]
        c, g = c + reads[offset + np.uint64(2)], g + reads[offset + np.uint64(3)]
    buffer.base_totals[0], buffer.base_totals[1], buffer.base_totals[2], buffer.base_totals[3] = a, t, c, g
    major = _find_most_frequent_base(buffer.base_totals)
    buffer.base_totals[major] = -1
    minor = _find_most_frequent_base(buffer.base_totals)
    if buffer.base_totals[minor] == 0:
        return False
    buffer.multiallelic_count[0] += (a > 0) + (t > 0) + (c > 0) + (g > 0) > 2
    buffer.base_indices[0, row], buffer.base_indices[1, row] = minor, major
    for sample in range(sample_count):
        allele_count = reads[np.uint64(stride * sample + minor)]
        buffer.allele_counts[row, sample] = allele_count
        buffer.coverage[row, sample] = allele_count + reads[np.uint64(stride * sample + major)]
    return True


@inlined
def _find_most_frequent_base(totals: Ints) -> int:
    """Return the index of the largest total. Ties go to the later base, as in poolSeq."""
    best_base = 0
    for base in range(1, len(totals)):
        best_base = base if totals[base] >= totals[best_base] else best_base
    return best_base


@kernel
def store_variable_sites(reads: Ints, buffer: SnpBuffer, site_indices: Ints) -> int:
    """Write the variable sites of ``reads``, of shape (site, 4 * sample), to ``buffer``, and return their number.

    Their indices are written to ``site_indices``.
    """
    snp_count = 0
    for site in range(len(reads)):
        site_indices[snp_count] = site
        snp_count += store_biallelic_site(reads[site], 4, buffer, snp_count)
    return snp_count
