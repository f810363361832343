"""Recombination and mating, against theory and explicit genomes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.founders import build_founders, evolve_neutrally

from sewall.forward import count_alleles


@settings(max_examples=30)
@given(st.integers(1, 40), st.integers(2, 140), st.integers(2, 150), st.floats(0, 2), st.booleans(), st.integers(0, 99))
def test_mosaic_genomes_match_explicit_genomes(snp_count, haplotype_count, population_size, spacing, is_haploid, seed):
    rng = np.random.default_rng(seed)
    alleles = rng.integers(2, size=(snp_count, haplotype_count))
    tracked_snps = np.flatnonzero(rng.random(snp_count) < 0.3)
    founders = build_founders(alleles, np.sort(rng.integers(3, size=snp_count)), spacing * np.arange(snp_count))
    if is_haploid:
        founders = founders.to_haploid()
    genomes = evolve_neutrally(founders, population_size, 5, tracked_snps, seed, migrant_counts={3: 1})

    sources = [
        genomes.segment_sources[segments].repeat(np.diff(genomes.segment_ends[segments], prepend=0))
        for segments in map(slice, genomes.segment_offsets, genomes.segment_offsets[1:], strict=False)
    ]
    expected = alleles[np.arange(snp_count), np.array(sources)]
    assert expected.shape == (population_size * (1 if is_haploid else 2), snp_count)
    assert np.array_equal(genomes.favoured_alleles, expected[:, tracked_snps])
    pool = np.flatnonzero(rng.random(len(expected)) < 0.7)
    assert np.array_equal(count_alleles(founders.packed_alleles, genomes, pool), expected[pool].sum(axis=0))


@pytest.mark.parametrize("system", ["diploid", "females only", "haploid"])
def test_linkage_disequilibrium_decays_by_haldane_map(system):
    founders = build_founders([[0, 1]] * 5, "11112", [0, 0.02, 0.1, 0.6, 0])
    founders = founders.to_haploid() if system == "haploid" else founders
    genomes = evolve_neutrally(founders, 50_000, 5, range(5), male_recombination=system != "females only")
    linked_fractions = (1 - np.exp(-2 * np.array([0.02, 0.1, 0.6]))) / 2 * (0.5 if system == "females only" else 1)
    meiosis_count = 5 if system == "haploid" else 4  # meiosis in the inbred founders has no effect
    expected = (1 - np.append(linked_fractions, 0.5)) ** meiosis_count
    assert np.corrcoef(genomes.favoured_alleles.T)[0, 1:] == pytest.approx(expected, abs=0.025)


def test_selfing_gives_equilibrium_inbreeding_coefficient():
    alleles = evolve_neutrally(build_founders([[0, 1]]), 30_000, 10, [0], selfing_rate=0.6).favoured_alleles
    assert np.corrcoef(alleles.reshape(-1, 2).T)[0, 1] == pytest.approx(0.6 / (2 - 0.6), abs=0.025)
