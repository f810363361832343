"""FST, its confidence interval and the permutation test."""

import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.islands import (
    SINGLE_THREAD,
    build_microsatellite_genotypes,
    build_snp_genotypes,
    count_site_alleles,
    simulate_islands,
)
from support.structure_analyses import compute_unbiased_diversity, compute_weir_cockerham_sums

from sewall.core import create_generator
from sewall.data import ABSENT, Locus
from sewall.formats import read_genotypes, resolve_sites
from sewall.structure import SiteCounts, compute_site_diversity, estimate_differentiation
from sewall.structure.permutation import PermutationTest


def compare_sites(genotypes, permutation_count=0, seed=1):
    site_counts = count_site_alleles(genotypes)
    return estimate_differentiation(site_counts, seed=seed, workers=SINGLE_THREAD, permutation_count=permutation_count)


def compute_permutation_p_value(genotypes, seed):
    """Return the p-value of ``compare_sites`` for the first two sites, without the cost of its bootstrap."""
    site_counts = count_site_alleles(genotypes)
    test = PermutationTest(site_counts.calls.take(site_counts.sample_loci(seed)), site_counts.site_indices)
    return test.compute_p_value(0, 1, 99, create_generator(seed, "shuffle", 0, 1))


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from([0, 0.2, 0.5]))
def test_fst_matches_weir_and_cockerham_equations(seed, allele_count, missing_fraction):
    rng = np.random.default_rng(seed)
    sample = simulate_islands(rng, [0, 1, 2], size=5, loci=12, alleles=allele_count, missing=missing_fraction)
    actual = compare_sites((build_snp_genotypes if allele_count == 2 else build_microsatellite_genotypes)(*sample))
    assert actual.fst[0, 2] == pytest.approx(np.divide(*compute_weir_cockerham_sums(*sample, [0, 2])))
    assert actual.overall[0] == pytest.approx(np.divide(*compute_weir_cockerham_sums(*sample, [0, 1, 2])))


@pytest.mark.reference
@pytest.mark.parametrize(
    "file_name", ["cattle/microbov.gen", "cats/nancycats.gen", "cats/nancycats.dat", "cats/nancycats.str"]
)
def test_diversity_and_fst_match_hierfstat(reference, file_name):
    path = reference / "routes" / file_name
    directory, genotypes = path.parent, read_genotypes(path)
    sites = resolve_sites(genotypes, directory / "samples.csv" if "cattle" in file_name else None)
    site_counts = SiteCounts.from_genotypes(genotypes, sites, SINGLE_THREAD)
    expected_diversity = pl.read_csv(directory / "diversity.tsv", separator="\t", schema_overrides={"site": pl.String})
    actual_diversity = compute_site_diversity(site_counts, seed=1).select(expected_diversity.columns)
    assert actual_diversity["site"].equals(expected_diversity["site"])
    np.testing.assert_allclose(actual_diversity.drop("site"), expected_diversity.drop("site"), atol=1e-9)

    expected_fst = pl.read_csv(directory / "fst.tsv", separator="\t", null_values="NA").drop("site").fill_null(0)
    fst = estimate_differentiation(site_counts, seed=1, workers=SINGLE_THREAD, permutation_count=0).fst
    if "cats" in file_name:
        # Colony 17 has no genotypes at the fourth locus. Unlike sewall, hierfstat still adds the other colony's
        # diversity at that locus to the denominator. With that term restored, the two agree.
        for site in range(16):
            among_sites, total = compute_weir_cockerham_sums(genotypes.alleles, genotypes.block_indices, [site, 16])
            assert fst[site, 16] == pytest.approx(among_sites / total)
            extra_term = compute_unbiased_diversity(genotypes.alleles[genotypes.block_indices == site, 3])
            fst[site, 16] = fst[16, site] = among_sites / (total + extra_term)
    np.testing.assert_allclose(fst, expected_fst.to_numpy(), atol=1e-8)


def simulate_two_sites(rng, data_type):
    """Return genotypes or pooled reads of two sites with an FST of 0.1."""
    if data_type == "pools":
        alleles, _ = simulate_islands(rng, [0, 1], loci=100, alleles=2)
        coverage = rng.poisson(30, (100, 2))
        allele_counts = rng.binomial(coverage, alleles.reshape(2, 20, 100, 2).mean(axis=(1, 3)).T)
        template = build_snp_genotypes(alleles[:2], np.arange(2))
        return replace(template, allele_counts=allele_counts, called_counts=coverage, pool_sizes=np.full(2, 40))
    alleles, site_indices = simulate_islands(rng, [0, 1], loci=20, alleles=6)
    if data_type == "haploid":
        alleles[:, :, 1] = ABSENT
    return build_microsatellite_genotypes(alleles, site_indices)


@pytest.mark.parametrize("data_type", ["diploid", "haploid", "pools"])
def test_fst_is_unbiased_and_interval_has_nominal_coverage(data_type):
    rng = np.random.default_rng(1)
    estimates = [compare_sites(simulate_two_sites(rng, data_type), seed=seed).overall for seed in range(150)]
    fst, low, high = np.transpose(estimates)
    assert abs(fst.mean() - 0.1) < 3 * fst.std() / np.sqrt(len(fst))
    assert 0.88 < np.mean((low < 0.1) & (high > 0.1)) < 0.995


@pytest.mark.parametrize(
    ("build_genotypes", "options"),
    [
        (build_microsatellite_genotypes, {"size": 10}),
        (build_snp_genotypes, {"size": (5, 25), "loci": 500, "alleles": 2, "missing": (0, 0.6)}),
        (build_snp_genotypes, {"size": (5, 25), "loci": 500, "alleles": 2, "missing": (0.6, 0)}),
    ],
)
def test_permutation_test_is_calibrated_under_unequal_missingness(build_genotypes, options):
    rng = np.random.default_rng(1)
    null_samples = (build_genotypes(*simulate_islands(rng, [0, 0], **options)) for _ in range(200))
    p_values = np.array([compute_permutation_p_value(genotypes, seed) for seed, genotypes in enumerate(null_samples)])
    assert np.mean(p_values <= 0.05) < 0.1
    assert abs(p_values.mean() - 0.5) < 0.065
    differentiated = build_genotypes(*simulate_islands(rng, [0, 1], fst=0.1, **options))
    assert compare_sites(differentiated, 99).p_value[0, 1] == 0.01


def test_permutation_test_converges_to_exact_test():
    alleles, site_indices = simulate_islands(np.random.default_rng(1), [0, 1], size=4, loci=5, fst=0.03)

    def compute_chi_square(first_members):
        first_counts, total_counts = (
            np.eye(6)[sample].sum(axis=(0, 2)) for sample in (alleles[list(first_members)], alleles)
        )
        return np.sum((first_counts - total_counts / 2) ** 2 / np.maximum(total_counts, 1))

    threshold = compute_chi_square(range(4)) - 1e-9
    expected = np.mean([compute_chi_square(members) >= threshold for members in itertools.combinations(range(8), 4)])
    actual = compare_sites(build_microsatellite_genotypes(alleles, site_indices), 50_000).p_value[0, 1]
    assert actual == pytest.approx(expected, abs=0.007)


def test_unknown_base_does_not_define_haplotype():
    sequences = np.array([[0, 1, 2], [0, 4, 2], [3, 1, 2]])
    alleles = np.array([[[allele, ABSENT]] for allele in (0, 1, 0, 2, 2, 2)])
    genotypes = build_microsatellite_genotypes(alleles, np.repeat([0, 1], 3))
    genotypes = replace(genotypes, alleles=alleles, loci=(Locus(name="cytb", sequences=sequences),))
    assert compare_sites(genotypes).fst[0, 1] == pytest.approx(1)
