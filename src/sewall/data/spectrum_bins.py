"""The resolution at which joint site frequency spectra are fitted: bins of allele counts, and tables of samples."""

import itertools

import numpy as np

from sewall.core import Ints

# Bins per axis, by the number of samples. A table then has at most about 2,500 cells.
_BIN_COUNTS = {1: 101, 2: 25, 3: 11, 4: 7}
_PAIRWISE_BIN_COUNT = 7


def select_tables(sample_count: int) -> tuple[tuple[int, ...], ...]:
    """Return the sample indices of each table: one joint table for up to four samples, and otherwise all pairs."""
    if sample_count in _BIN_COUNTS:
        return (tuple(range(sample_count)),)
    return tuple(itertools.combinations(range(sample_count), 2))


def assign_count_bins(copy_count: int, sample_count: int) -> Ints:
    """Return the bin index of each allele count from 0 to ``copy_count``, in a study of ``sample_count`` samples.

    Bins are symmetric, and widen geometrically from both ends, so the rarest classes have bins of their own.

    >>> assign_count_bins(12, 4).tolist()
    [0, 1, 2, 2, 3, 3, 3, 3, 3, 4, 4, 5, 6]
    """
    bin_count = _BIN_COUNTS.get(sample_count, _PAIRWISE_BIN_COUNT)
    counts = np.arange(copy_count + 1)
    if copy_count < bin_count:
        return counts
    half_count = bin_count // 2
    ranks = np.arange(1, half_count + 1)
    first_counts = np.rint((copy_count / 2) ** ((ranks - 1) / (half_count - 0.5))).astype(np.int64)
    first_counts = np.maximum(np.minimum(first_counts, copy_count // 2 - half_count + ranks), ranks)
    first_counts[1] = 2
    first_counts = np.maximum.accumulate(first_counts - ranks) + ranks
    minor_bins = np.searchsorted(first_counts, np.minimum(counts, copy_count - counts), side="right")
    return np.where(2 * counts <= copy_count, minor_bins, bin_count - 1 - minor_bins)
