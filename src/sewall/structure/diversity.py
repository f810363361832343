"""Genetic diversity within sites: heterozygosity, allelic richness and FIS."""

import numpy as np
import polars as pl

from sewall.core import Floats, divide_or_nan, validate_integer_range
from sewall.structure.bootstrap import LocusBootstrap
from sewall.structure.site_counts import SiteCounts

_MIN_RAREFACTION_SIZE = 10  # gene copies; a locus with much missing data does not reduce the default further


def compute_site_diversity(site_counts: SiteCounts, *, seed: int, rarefy: int | None = None) -> pl.DataFrame:
    """Return one row per site. Each statistic is a mean over the loci at which it is defined for that site.

    ``rarefy`` is the rarefaction size for allelic richness, in gene copies. It defaults to the smallest number called
    at any locus and site.
    """
    counts = site_counts.counts
    observed = divide_or_nan(counts.heterozygotes, counts.copies - counts.individuals)
    expected = _compute_gene_diversity(site_counts)
    rarefaction_size = _compute_default_rarefaction_size(counts.copies) if rarefy is None else rarefy
    validate_integer_range(
        "The number of gene copies to rarefy to", rarefaction_size, 2, max(int(counts.copies.max(axis=0).min()), 2)
    )
    bootstrap = LocusBootstrap(len(site_counts.calls.loci), seed)
    deficit_sums, expected_sums = (
        bootstrap.sum_blocks(np.where(np.isnan(expected - observed), 0, values))
        for values in (expected - observed, expected)
    )
    low, high = bootstrap.compute_interval(deficit_sums, expected_sums)
    columns = {
        "site": site_counts.sites,
        "individuals": [None] * len(site_counts.sites) if site_counts.is_pooled else site_counts.sample_sizes,
        "observed_heterozygosity": _average_over_loci(observed),
        "expected_heterozygosity": _average_over_loci(expected),
        "allelic_richness": _average_over_loci(_compute_allelic_richness(site_counts, rarefaction_size)),
        "rarefied_to_copies": np.full(len(site_counts.sites), rarefaction_size),
        "fis": divide_or_nan(deficit_sums.sum(axis=1), expected_sums.sum(axis=1)),
        "fis_low": low,
        "fis_high": high,
        "missing": site_counts.compute_missing_fractions().mean(axis=0),
    }
    return pl.DataFrame(columns, schema_overrides={"individuals": pl.Int64}, nan_to_null=True)


def _compute_gene_diversity(site_counts: SiteCounts) -> Floats:
    """Return Nei and Chesser's (1983) gene diversity, of shape (locus, site).

    It is the probability that gene copies from two different individuals differ.
    """
    counts = site_counts.counts
    differing_pair_count = (
        counts.copies**2 - site_counts.calls.loci.sum_by_locus(counts.alleles**2) - 2 * counts.heterozygotes
    )
    return divide_or_nan(
        differing_pair_count, counts.copies * (counts.copies - 1) - 2 * (counts.copies - counts.individuals)
    )


def _compute_default_rarefaction_size(copies: Floats) -> int:
    """Return the smallest positive element of ``copies`` (locus, site), with a lower bound.

    The bound is ``_MIN_RAREFACTION_SIZE``, or the smallest median of a site if that is lower.
    """
    min_median = min(np.median(site_copies[site_copies > 0]) for site_copies in copies.T)
    return int(max(copies[copies > 0].min(), min(_MIN_RAREFACTION_SIZE, min_median), 2))


def _compute_allelic_richness(site_counts: SiteCounts, rarefaction_size: int) -> Floats:
    """Return the expected number of alleles in ``rarefaction_size`` gene copies (El Mousadik and Petit 1996).

    The shape is (locus, site), with NaN where fewer copies were called.
    """
    from scipy.special import gammaln

    def compute_log_falling_factorial(copies: Floats) -> Floats:
        return np.where(
            copies > rarefaction_size - 1,
            gammaln(copies + 1) - gammaln(np.maximum(copies - rarefaction_size + 1, 1e-9)),
            -np.inf,
        )

    loci, copies = site_counts.calls.loci, np.maximum(site_counts.counts.copies, rarefaction_size)
    absence_probability = np.exp(
        compute_log_falling_factorial(loci.repeat_by_allele(copies) - site_counts.counts.alleles)
        - loci.repeat_by_allele(compute_log_falling_factorial(copies))
    )
    return np.where(site_counts.counts.copies >= rarefaction_size, loci.sum_by_locus(1 - absence_probability), np.nan)


def _average_over_loci(locus_values: Floats) -> Floats:
    """Return the mean of ``locus_values`` (locus, site) over loci, ignoring NaN."""
    return divide_or_nan(np.nansum(locus_values, axis=0), np.isfinite(locus_values).sum(axis=0))
