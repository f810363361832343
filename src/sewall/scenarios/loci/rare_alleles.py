"""The minor allele threshold, and its detection in data that were filtered beforehand."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sewall.core import Ints
from sewall.data import AlleleCounts

_COMMON_FREQUENCIES = (0.005, 0.01, 0.02, 0.025, 0.03, 0.04, 0.05, 0.1, 0.15, 0.2)
_COMMON_COUNTS = range(2, 11)
_MAX_FREQUENCY = 0.25
_SIGNIFICANCE_LEVEL = 1e-3


@dataclass(frozen=True)
class MinorAlleleThreshold:
    """Minimum frequency and count of the minor allele over all samples. For pools, the count is of reads."""

    frequency: float = 0.0
    count: int = 1

    def compute_min_counts(self, total_counts: Ints) -> Ints:
        """Return the minimum minor allele count of each SNP, given its gene copies or reads in ``total_counts``."""
        return np.asarray(np.maximum(np.ceil(self.frequency * total_counts - 1e-9).astype(np.int64), self.count))

    def compute_subset_min_counts(self, total_counts: Ints, subset_counts: Ints) -> Ints:
        """Return the minor allele count in a subset of individuals that implies the threshold in all individuals.

        ``total_counts`` and ``subset_counts`` are gene copies per SNP. The implied frequency is capped at
        ``_MAX_FREQUENCY`` so that SNPs remain.
        """
        sufficient_counts = np.minimum(
            self.compute_min_counts(total_counts), (_MAX_FREQUENCY * subset_counts).astype(int)
        )
        return np.asarray(np.maximum(self.compute_min_counts(subset_counts), sufficient_counts))

    def __or__(self, other: MinorAlleleThreshold) -> MinorAlleleThreshold:
        return MinorAlleleThreshold(max(self.frequency, other.frequency), max(self.count, other.count))

    def __str__(self) -> str:
        parts = [f"frequency of {self.frequency:.3g}"] if self.frequency > 0 else []
        if self.count > 1 or not parts:
            parts.append(f"count of {self.count}")
        return f"a minor allele {' and '.join(parts)} or more"


def detect_threshold(counts: AlleleCounts) -> MinorAlleleThreshold:
    """Return the threshold at the sharpest step in the minor allele spectrum, or the default if there is none.

    A step has under half as many SNPs just below it as just above, which no demographic history produces. A few SNPs
    may lie below it, as when genotypes or individuals were removed after filtering.
    """
    # Fixed differences between diverged samples would make a peak, and so a step, at the size of a sample.
    is_polymorphic = (counts.allele_counts > 0) & (counts.allele_counts < counts.called_counts)
    counts = counts[np.asarray(is_polymorphic.any(axis=1))]
    minor_counts, total_counts = counts.count_minor_alleles(), counts.count_called()
    min_frequency = float((minor_counts / total_counts).min(initial=1))
    thresholds = [
        MinorAlleleThreshold(frequency)
        for frequency in (*_COMMON_FREQUENCIES, min_frequency)
        if frequency <= _MAX_FREQUENCY
    ]
    thresholds += [
        MinorAlleleThreshold(count=count)
        for count in _COMMON_COUNTS
        if count <= _MAX_FREQUENCY * total_counts.max(initial=0)
    ]
    scores = {
        threshold: _score_threshold(minor_counts, threshold.compute_min_counts(total_counts), total_counts)
        for threshold in thresholds
    }
    best_score = max(scores.values())
    if not best_score:
        return MinorAlleleThreshold()
    # Among thresholds with equal scores, the first is the roundest number.
    return next(threshold for threshold in thresholds if scores[threshold] >= 0.999 * best_score)


def _score_threshold(minor_counts: Ints, min_counts: Ints, total_counts: Ints) -> float:
    """Return the z-score of the SNP counts in equal intervals around ``min_counts``, or 0 if not significant."""
    width = np.minimum(min_counts - 1, total_counts // 2 - min_counts)
    count_below = int(np.count_nonzero((minor_counts < min_counts) & (minor_counts >= min_counts - width)))
    count_above = int(np.count_nonzero((minor_counts >= min_counts) & (minor_counts < min_counts + width)))
    is_significant = (
        count_above > 0 and special.bdtr(count_below, count_below + count_above, 1 / 3) < _SIGNIFICANCE_LEVEL
    )
    return (count_above - count_below) / (count_above + count_below) ** 0.5 if is_significant else 0.0
