"""Small founder populations and selected loci for tests of the forward simulator."""

import numpy as np
import polars as pl

from sewall.forward import (
    BasePopulation,
    BreedingConfig,
    Founders,
    NeutralRegime,
    SelectedLoci,
    evolve_population,
    pack_alleles,
    sample_founders,
)


def build_founders(alleles, chromosomes=None, map_positions=None):
    """Return inbred lines from ``alleles`` of shape (SNP, haplotype). By default each SNP has its own chromosome."""
    snp_count, haplotype_count = np.shape(alleles)
    chrom = [str(name) for name in (range(snp_count) if chromosomes is None else chromosomes)]
    morgans = np.zeros(snp_count) if map_positions is None else np.array(map_positions, dtype=float)
    return Founders(
        sites=pl.DataFrame({"chrom": chrom, "pos": np.arange(1, snp_count + 1), "allele": "A", "other": "C"}),
        packed_alleles=pack_alleles(np.array(alleles, dtype=np.uint8)),
        individuals=np.arange(haplotype_count).repeat(2).reshape(-1, 2),
        map_positions=np.tile(morgans, (2, 1)),
    )


def build_targets(snp_indices, values=(1, 1, 1)):
    snp_indices = np.array(snp_indices, dtype=np.int64)
    return SelectedLoci(
        snp_indices=snp_indices,
        favours_allele=np.ones(len(snp_indices), bool),
        values=np.tile(values, (len(snp_indices), 1)),
    )


def evolve_neutrally(founders, population_size, generation_count, tracked_snps=(), seed=1, **breeding_options):
    """Return the last generation's genomes, whose ``favoured_alleles`` are those of ``tracked_snps``."""
    rng, targets = np.random.default_rng(seed), build_targets(tracked_snps)
    breeding = BreedingConfig(size_schedule=((0, population_size),), **breeding_options)
    individuals = sample_founders(founders, population_size, rng)
    base = BasePopulation.from_founders(founders, individuals, targets, targets.values, breeding)
    return list(evolve_population(base, NeutralRegime(), 0, generation_count, rng))[-1].genomes
