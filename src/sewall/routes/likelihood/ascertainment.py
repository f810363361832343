"""Correction for SNP files from which rare alleles were removed.

Such a filter retains the alleles that drifted up in a founded population and drops those that drifted down, which
mimics an unsampled source. After a mild filter, the rarest SNPs that remain get more weight, to stand for the removed
ones. After a stronger one, the SNPs are selected anew, on the native samples alone, which has no bias but less power.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sewall.core import Floats
from sewall.data import AlleleCounts, Snps
from sewall.routes.site_data import SiteData
from sewall.scenarios import MinorAlleleThreshold, detect_threshold

_MAX_MILD_FREQUENCY = 0.0125
# The removed SNPs bias the gene diversities about twice as much as the same number of classes above the threshold.
_RAREST_SNP_WEIGHT = 3.0
_MAX_DETECTION_SNP_COUNT = 50_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Ascertainment:
    """A filter on rare alleles, and the selection of SNPs that corrects for it.

    Attributes
    ----------
    threshold
        The filter, or None if there is none.
    tolerance
        Standard deviation of the relative bias of gene diversities that is left uncorrected.
    allele_weights
        Shape (SNP, allele): the SNP's weight, given the native samples less one copy of this allele. After a strong
        filter, it is 0 if the SNP fails the filter there, and rises linearly to 1 above the threshold.
    locus_weights, weight_slopes
        Shape (SNP,): the mean of ``allele_weights`` over the native gene copies, and its derivative with respect to
        the native count of the first allele.
    """

    threshold: MinorAlleleThreshold | None = None
    tolerance: float = 0.0
    allele_weights: Floats | None = None
    locus_weights: Floats | None = None
    weight_slopes: Floats | None = None

    @classmethod
    def detect(cls, site_data: SiteData) -> Self:
        """Find the filter that the file declares or that its minor allele spectrum shows."""
        snps, indices = site_data.genotypes, site_data.locus_indices
        if not isinstance(snps, Snps):
            return cls()
        counts = AlleleCounts(snps.allele_counts, snps.called_counts)
        threshold = detect_threshold(counts[indices[:: 1 + len(indices) // _MAX_DETECTION_SNP_COUNT]])
        threshold |= MinorAlleleThreshold(snps.min_frequency, snps.min_allele_count)
        if threshold == MinorAlleleThreshold():
            return cls()
        total_counts = counts.count_called()
        min_counts = threshold.compute_min_counts(total_counts)
        if (frequency := float(min_counts.sum() / total_counts.sum())) <= _MAX_MILD_FREQUENCY:
            weights = np.where(counts.count_minor_alleles() < 2 * min_counts - 1, _RAREST_SNP_WEIGHT, 1.0)
            return cls(
                threshold=threshold,
                tolerance=frequency,
                allele_weights=np.broadcast_to(weights[:, None], (len(weights), 2)),
                locus_weights=weights,
                weight_slopes=np.zeros_like(weights),
            )
        is_native = [not site_data.sites[site].first_record for site in site_data.individual_sites]
        first_counts, copy_counts = (
            values.sum(axis=1, where=is_native) for values in (snps.allele_counts, snps.called_counts)
        )
        allele_counts = np.column_stack([first_counts, copy_counts - first_counts])
        min_counts = np.maximum(threshold.compute_subset_min_counts(total_counts, copy_counts), 1)[:, None]
        minor_counts = np.minimum(allele_counts - 1, allele_counts[:, ::-1])
        weights = np.clip((minor_counts - min_counts + 1) / (1 + min_counts // 2), 0, 1)
        return cls(
            threshold=threshold,
            allele_weights=weights,
            locus_weights=(weights * allele_counts).sum(axis=1) / np.maximum(copy_counts, 1),
            weight_slopes=weights[:, 1] - weights[:, 0],
        )

    def describe(self) -> list[str]:
        """Return a note on the filter and its consequence, if there is one."""
        if self.threshold is None:
            return []
        selection = (
            ""
            if self.locus_weights is None or self.tolerance
            else f" Only the {np.count_nonzero(self.locus_weights):,} that pass it in the native samples alone "
            "are used."
        )
        return [
            f"The SNPs were filtered to {self.threshold}.{selection} An unsampled source is harder to detect than in "
            "the unfiltered file."
        ]
