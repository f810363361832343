"""Maximum-likelihood estimation of null allele frequencies (Kalinowski and Taper 2006).

A null allele does not amplify: its heterozygotes are called as homozygotes and its homozygotes as missing. The model
also allows for genotyping failure. It assumes random mating, so inbreeding inflates the estimates, but at all loci
equally.
"""

import numpy as np

from sewall.core import Floats
from sewall.structure.site_counts import SiteCounts

HIGH_NULL_FREQUENCY = 0.1  # estimates above this are reported

_INITIAL_FREQUENCY = 0.1
_MAX_ITERATIONS = 1000
_TOLERANCE = 2e-6


def estimate_null_frequencies(site_counts: SiteCounts) -> Floats:
    """Return null allele frequencies of shape (locus, site), by expectation-maximisation.

    The estimate is NaN where the locus is not diploid or has fewer than two observed alleles.
    """
    loci, counts = site_counts.calls.loci, site_counts.counts
    called_counts, missing_counts = np.maximum(counts.individuals, 1), site_counts.sample_sizes - counts.individuals
    is_estimable = (counts.copies == 2 * counts.individuals) & (loci.sum_by_locus(np.sign(counts.alleles)) > 1)
    null_frequency = np.full(called_counts.shape, _INITIAL_FREQUENCY)
    failure_rate = (missing_counts + 0.5) / (2 * site_counts.sample_sizes)
    visible_frequency = (1 - _INITIAL_FREQUENCY) * counts.alleles / loci.repeat_by_allele(2 * called_counts)
    for _ in range(_MAX_ITERATIONS):
        null_pair_weight = loci.repeat_by_allele(2 * null_frequency)
        null_heterozygotes = counts.homozygotes * null_pair_weight / (visible_frequency + null_pair_weight + 1e-300)
        null_homozygote_probability = (1 - failure_rate) * null_frequency**2
        null_homozygotes = (
            missing_counts * null_homozygote_probability / (null_homozygote_probability + failure_rate + 1e-300)
        )
        copies = 2 * (called_counts + null_homozygotes)
        previous_frequency = null_frequency
        null_frequency = (loci.sum_by_locus(null_heterozygotes) + 2 * null_homozygotes) / copies
        visible_frequency = (counts.alleles - null_heterozygotes) / loci.repeat_by_allele(copies)
        failure_rate = (missing_counts - null_homozygotes) / site_counts.sample_sizes
        if np.abs(null_frequency - previous_frequency).max(where=is_estimable, initial=0) < _TOLERANCE:
            break
    return np.where(is_estimable, null_frequency, np.nan)
