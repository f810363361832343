"""Genotypes simulated under an island model, in which populations drift independently from one ancestral population."""

import numpy as np

from sewall.core import Workers
from sewall.data import MISSING, Genotypes, Locus, Snps
from sewall.data.snps import build_loci_frame
from sewall.formats import resolve_sites
from sewall.structure import SiteCounts

SINGLE_THREAD = Workers()


def draw_island_frequencies(rng, island_count, locus_count, allele_count, fst):
    """Return Dirichlet-distributed allele frequencies of shape (island, locus, allele)."""
    ancestral_frequencies = rng.dirichlet(np.full(allele_count, 2.0), locus_count)
    weights = rng.gamma(ancestral_frequencies * (1 / fst - 1), size=(island_count, locus_count, allele_count)) + 1e-12
    return weights / weights.sum(axis=2, keepdims=True)


def draw_alleles(rng, frequencies):
    """Return alleles of shape (individual, locus, 2), from ``frequencies`` of shape (individual, locus, allele)."""
    return (rng.random((*frequencies.shape[:2], 2, 1)) > frequencies.cumsum(axis=2)[:, :, None, :-1]).sum(axis=3)


def simulate_islands(rng, island_indices, *, size=20, loci=20, alleles=6, fst=0.1, missing=0.0):
    """Return alleles of shape (individual, locus, 2), and each individual's site index.

    ``island_indices`` gives each site's island. ``size`` (individuals) and ``missing`` (fraction of genotypes) are
    scalars or have one value per site. ``loci`` and ``alleles`` are the numbers of loci and of alleles per locus.
    """
    site_indices = np.repeat(np.arange(len(island_indices)), size)
    island_frequencies = draw_island_frequencies(rng, max(island_indices) + 1, loci, alleles, fst)
    genotypes = draw_alleles(rng, island_frequencies[island_indices][site_indices])
    missing_fractions = np.broadcast_to(missing, len(island_indices))[site_indices, None]
    genotypes[rng.random(genotypes.shape[:2]) < missing_fractions] = MISSING
    return genotypes, site_indices


def _build_sample_fields(site_indices, site_names):
    return {
        "individuals": tuple(f"ind{index}" for index in range(len(site_indices))),
        "block_indices": site_indices,
        "block_names": tuple(site_names or (f"s{index}" for index in range(site_indices.max() + 1))),
    }


def build_microsatellite_genotypes(alleles, site_indices, site_names=None, inheritance=None):
    loci = tuple(Locus(name=f"ms{index}", inheritance=inheritance) for index in range(alleles.shape[1]))
    lengths = np.where(alleles < 0, alleles, 100 + 2 * alleles).astype(np.int16)
    return Genotypes(**_build_sample_fields(site_indices, site_names), loci=loci, alleles=lengths)


def build_snp_genotypes(alleles, site_indices, **columns):
    allele_counts, called_counts = (mask.sum(axis=2, dtype=np.int8).T.copy() for mask in (alleles == 1, alleles >= 0))
    return Snps(
        **_build_sample_fields(site_indices, None),
        loci=build_loci_frame(len(called_counts), **columns),
        allele_counts=allele_counts,
        called_counts=called_counts,
    )


def count_site_alleles(genotypes):
    return SiteCounts.from_genotypes(genotypes, resolve_sites(genotypes), SINGLE_THREAD)
