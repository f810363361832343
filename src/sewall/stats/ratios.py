"""Accumulators for statistics that are ratios of two sums over loci.

For a mean, the denominator counts the loci at which the statistic is defined.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats, inlined


class RatioSums(NamedTuple):
    """The numerator and denominator, on the last axis, of each single-sample and pairwise statistic."""

    sample_sums: Floats  # (row, sample, family, 2)
    pair_sums: Floats  # (row, pair, family, 2)

    @classmethod
    def allocate(cls, row_count: int, sample_count: int, sample_family_count: int, pair_family_count: int) -> Self:
        """Allocate zero-filled sums."""
        pair_count = sample_count * (sample_count - 1) // 2
        return cls(
            np.zeros((row_count, sample_count, sample_family_count, 2)),
            np.zeros((row_count, pair_count, pair_family_count, 2)),
        )

    def compute_ratios(self) -> tuple[list[Floats], list[Floats]]:
        """Return each family's values, of shape (row, sample) or (row, pair); 0 where no locus defines them."""
        sample_values, pair_values = (
            np.divide(sums[..., 0], sums[..., 1], out=np.zeros(sums.shape[:-1]), where=sums[..., 1] > 0)
            for sums in self
        )
        for values in (sample_values, pair_values):
            values[np.abs(values) < 1e-12] = 0  # rounding error must not give a constant statistic a variance
        return list(np.moveaxis(sample_values, 2, 0)), list(np.moveaxis(pair_values, 2, 0))


@inlined
def add_ratio_term(sums: Floats, family: int, numerator: float, denominator: float) -> None:
    """Add one locus's ``numerator`` and ``denominator`` to ``sums``, of shape (family, 2)."""
    sums[family, 0] += numerator
    sums[family, 1] += denominator
