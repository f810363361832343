"""Generated founders, against msprime and the neutral frequency spectrum."""

import msprime
import numpy as np
import pytest

from sewall.forward import Stock, generate_founders

REPLICATE_COUNT = 80
DISTANCE_EDGES = [0, 100, 400, 1600, 6400, 20_000]


def generate_replicates(ld_distance):
    """Return the positions and the (SNP, haplotype) alleles of each replicate."""
    config = Stock(snps=300, haplotypes=40, length=20_000, ld_distance=ld_distance, min_frequency=0.1)
    replicates = (generate_founders(config, seed) for seed in range(REPLICATE_COUNT))
    return [(founders.sites["pos"].to_numpy(), founders.unpack_alleles()) for founders in replicates]


def simulate_with_msprime(seed):
    trees = msprime.sim_ancestry(
        20, population_size=1, recombination_rate=1 / (4 * 200), sequence_length=20_000, random_seed=seed
    )
    mutated = msprime.sim_mutations(trees, 1.8e-3, model="binary", discrete_genome=False, random_seed=seed)
    alleles = mutated.genotype_matrix()
    is_common = np.abs(alleles.sum(axis=1) - 20) <= 16
    return mutated.sites_position[is_common], alleles[is_common]


def compute_mean_r2_by_distance(replicates):
    r2_sums = pair_counts = 0
    for positions, alleles in replicates:
        pairs = np.triu_indices(len(positions), 1)
        distances, r2 = (positions - positions[:, None])[pairs], (np.corrcoef(alleles) ** 2)[pairs]
        r2_sums += np.histogram(distances, DISTANCE_EDGES, weights=r2)[0]
        pair_counts += np.histogram(distances, DISTANCE_EDGES)[0]
    return r2_sums / pair_counts


@pytest.fixture(scope="module")
def replicates():
    return generate_replicates(ld_distance=200)


def test_linkage_disequilibrium_matches_msprime(replicates):
    expected = compute_mean_r2_by_distance(map(simulate_with_msprime, range(1, REPLICATE_COUNT + 1)))
    assert compute_mean_r2_by_distance(replicates) == pytest.approx(expected, rel=0.08)
    assert compute_mean_r2_by_distance(generate_replicates(ld_distance=400)) != pytest.approx(expected, rel=0.08)


def test_frequency_spectrum_is_neutral(replicates):
    allele_counts, edges = np.concatenate([alleles.sum(axis=1) for _, alleles in replicates]), [4, 7, 13, 22, 37]
    expected = np.histogram(np.arange(4, 37), edges, weights=1 / np.arange(4, 37))[0]
    actual = np.histogram(allele_counts, edges)[0] / len(allele_counts)
    assert actual == pytest.approx(expected / expected.sum(), abs=0.02)
