"""Bootstrap confidence intervals for ratios of sums over loci."""

import numpy as np

from sewall.core import Floats, Ints, create_generator, divide_or_nan

REPLICATE_COUNT = 2000
MAX_BLOCK_COUNT = 200

_MIN_BLOCK_COUNT = 5  # intervals from fewer blocks have poor coverage


class LocusBootstrap:
    """Resamples loci with replacement; beyond ``MAX_BLOCK_COUNT`` loci, in contiguous blocks to allow for linkage."""

    def __init__(self, locus_count: int, seed: int) -> None:
        block_count = min(locus_count, MAX_BLOCK_COUNT)
        self.block_offsets: Ints = np.arange(block_count + 1) * locus_count // block_count  # shape (block + 1,)
        draws = create_generator(seed, "bootstrap").multinomial(
            block_count, np.full(block_count, 1 / block_count), REPLICATE_COUNT
        )
        self._weights = draws.T.astype(np.float64)

    def sum_blocks(self, locus_values: Floats) -> Floats:
        """Sum ``locus_values`` of shape (locus, statistic) within blocks, giving shape (statistic, block)."""
        return np.add.reduceat(locus_values, self.block_offsets[:-1], axis=0).T

    def compute_interval(self, numerators: Floats, denominators: Floats) -> Floats:
        """Return 95 % confidence limits of shape (2, statistic), from block sums of shape (statistic, block).

        Percentile intervals are too narrow with few loci, so the expanded percentile interval of Hesterberg (2015) is
        used. The limits are NaN with fewer than ``_MIN_BLOCK_COUNT`` informative blocks.
        """
        from scipy.special import ndtr, stdtrit

        block_count = len(self._weights)
        if block_count < _MIN_BLOCK_COUNT:
            return np.full((2, len(numerators)), np.nan)
        tail_probability = ndtr(np.sqrt(block_count / (block_count - 1)) * stdtrit(block_count - 1, 0.025))
        sorted_ratios = np.sort(divide_or_nan(numerators @ self._weights, denominators @ self._weights), axis=1)
        last_finite_indices = np.maximum(np.isfinite(sorted_ratios).sum(axis=1) - 1, 0)
        ranks = np.rint(np.outer([tail_probability, 1 - tail_probability], last_finite_indices)).astype(np.int64)
        bounds = sorted_ratios[np.arange(len(sorted_ratios)), ranks]
        return np.where((denominators > 0).sum(axis=1) >= _MIN_BLOCK_COUNT, bounds, np.nan)
