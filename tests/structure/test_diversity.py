"""Heterozygosity, allelic richness and FIS."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.islands import build_microsatellite_genotypes, count_site_alleles, simulate_islands
from support.structure_analyses import compute_unbiased_diversity

from sewall.data import ABSENT
from sewall.structure import compute_site_diversity


@given(st.integers(0, 10**6), st.booleans())
def test_site_diversity_matches_enumeration(seed, is_x_linked):
    alleles, site_indices = simulate_islands(np.random.default_rng(seed), [0], size=5, loci=3, alleles=4)
    if is_x_linked:
        alleles[:2, :, 1] = ABSENT
    genotypes = build_microsatellite_genotypes(alleles, site_indices, None, "X" if is_x_linked else "A")
    actual = compute_site_diversity(count_site_alleles(genotypes), seed=1, rarefy=4).row(0, named=True)
    loci, diploids = alleles.transpose(1, 0, 2), alleles[2 * is_x_linked :]
    richness = [len(set(subsample)) for locus in loci for subsample in itertools.combinations(locus[locus >= 0], 4)]
    assert actual["allelic_richness"] == pytest.approx(np.mean(richness))
    assert actual["expected_heterozygosity"] == pytest.approx(np.mean(list(map(compute_unbiased_diversity, loci))))
    assert actual["observed_heterozygosity"] == pytest.approx(np.mean(diploids[:, :, 0] != diploids[:, :, 1]))


def test_fis_estimates_inbreeding_coefficient():
    rng = np.random.default_rng(1)
    alleles, site_indices = simulate_islands(rng, [0, 0], size=100, loci=50)
    is_autozygous = (rng.random(alleles.shape[:2]) < 0.3) & (site_indices == 1)[:, None]
    alleles[is_autozygous, 1] = alleles[is_autozygous, 0]
    actual = compute_site_diversity(count_site_alleles(build_microsatellite_genotypes(alleles, site_indices)), seed=1)
    np.testing.assert_allclose(actual["fis"], [0, 0.3], atol=0.03)
    assert (actual["fis_low"] > 0).to_list() == [False, True]
