"""Variance components of Weir and Cockerham's (1984) FST: a nested ANOVA of gene copies in individuals in sites.

The formulas hold for individuals with one or two copies, so haploid and X-linked loci need no special case.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats, Ints, allocate_workspace, inlined, kernel
from sewall.structure.site_counts import SiteCounts


class SufficientStatistics(NamedTuple):
    """Per-site sufficient statistics of the ANOVA, in the memory layout that the kernel reads."""

    allele_offsets: Ints  # (locus + 1,)
    allele_counts: Floats  # (site, allele)
    terms: Floats  # (site, locus, 6): the terms that _compute_locus_components sums over sites

    @classmethod
    def from_site_counts(cls, site_counts: SiteCounts) -> Self:
        counts, copies = site_counts.counts, np.maximum(site_counts.counts.copies, 1)
        squared_counts = site_counts.calls.loci.sum_by_locus(counts.alleles**2) / copies
        mean_ploidy = (3 * counts.copies - 2 * counts.individuals) / copies  # averaged over gene copies
        term_arrays = (
            counts.individuals,
            counts.copies,
            counts.copies**2,
            counts.heterozygotes,
            squared_counts,
            mean_ploidy,
        )
        terms = np.stack([term.T for term in term_arrays], axis=2)
        return cls(
            site_counts.calls.loci.allele_offsets, np.ascontiguousarray(counts.alleles.T), np.ascontiguousarray(terms)
        )


def compute_variance_components(statistics: SufficientStatistics, site_indices: Ints, block_offsets: Ints) -> Floats:
    """Return the among-site and total variance for ``site_indices``, summed in blocks of loci, with shape (2, block).

    ``block_offsets`` has shape (block + 1,). A locus called in fewer than two of the sites contributes to neither sum.
    """
    variances = allocate_workspace((2, len(block_offsets) - 1))
    _accumulate_variances(statistics, site_indices, block_offsets, variances)
    return variances


@kernel
def _accumulate_variances(
    statistics: SufficientStatistics, site_indices: Ints, block_offsets: Ints, variances: Floats
) -> None:
    """Add each locus's among-site and total variance to its block's column of ``variances``."""
    for block in range(len(block_offsets) - 1):
        for locus in range(block_offsets[block], block_offsets[block + 1]):
            among_sites, total = _compute_locus_components(statistics, site_indices, locus)
            variances[0, block] += among_sites
            variances[1, block] += total


@inlined
def _compute_locus_components(statistics: SufficientStatistics, site_indices: Ints, locus: int) -> tuple[float, float]:
    """Return the among-site and total variance of one locus."""
    called_site_count = 0
    individuals = copies = squared_sizes = heterozygotes = squared_counts = ploidy_sum = 0.0
    for site in site_indices:
        terms = statistics.terms[site, locus]
        called_site_count += terms[0] > 0
        individuals += terms[0]
        copies += terms[1]
        squared_sizes += terms[2]
        heterozygotes += terms[3]
        squared_counts += terms[4]
        ploidy_sum += terms[5]
    if called_site_count < 2 or individuals <= called_site_count:
        return 0.0, 0.0
    # Each component is its sum of squares, less the expectation under the lower levels, over its coefficient.
    within_individuals = heterozygotes / max(copies - individuals, 1.0)
    individual_squares = copies - heterozygotes - squared_counts
    individual_expectation = (individuals - called_site_count) * within_individuals
    among_individuals = (individual_squares - individual_expectation) / (copies - ploidy_sum)
    site_squares = squared_counts - _sum_squared_allele_counts(statistics, site_indices, locus) / copies
    mean_ploidy = (3 * copies - 2 * individuals) / copies
    site_expectation = (called_site_count - 1) * within_individuals + (ploidy_sum - mean_ploidy) * among_individuals
    among_sites = (site_squares - site_expectation) / (copies - squared_sizes / copies)
    return among_sites, among_sites + among_individuals + within_individuals


@inlined
def _sum_squared_allele_counts(statistics: SufficientStatistics, site_indices: Ints, locus: int) -> float:
    """Return the sum over alleles of the squared allele count, pooled over ``site_indices``."""
    squares = 0.0
    for allele in range(statistics.allele_offsets[locus], statistics.allele_offsets[locus + 1]):
        copies = 0.0
        for site in site_indices:
            copies += statistics.allele_counts[site, allele]
        squares += copies * copies
    return squares
