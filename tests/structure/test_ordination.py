"""Principal component analysis and DAPC."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support.islands import (
    SINGLE_THREAD,
    build_microsatellite_genotypes,
    build_snp_genotypes,
    count_site_alleles,
    simulate_islands,
)

from sewall.structure.ordination import compute_principal_components, run_discriminant_analysis


@pytest.mark.parametrize(
    ("build_genotypes", "locus_count", "allele_count"),
    [(build_microsatellite_genotypes, 8, 5), (build_microsatellite_genotypes, 90, 5), (build_snp_genotypes, 400, 2)],
)
def test_ordinations_match_scikit_learn(build_genotypes, locus_count, allele_count):
    rng = np.random.default_rng(1)
    alleles, site_indices = simulate_islands(
        rng, [0, 1, 2], size=100, loci=locus_count, alleles=allele_count, missing=0.1
    )
    frequencies = np.where(alleles[:, :, :1] < 0, np.nan, (alleles[..., None] == np.arange(allele_count)).mean(axis=2))
    imputed = np.where(np.isnan(frequencies), np.nanmean(frequencies, axis=0), frequencies).reshape(300, -1)
    calls = count_site_alleles(build_genotypes(alleles, site_indices)).calls

    expected_pca, actual_pca = (
        PCA(2, svd_solver="full").fit(imputed),
        compute_principal_components(calls, 2, SINGLE_THREAD),
    )
    np.testing.assert_allclose(actual_pca.variance_fractions, expected_pca.explained_variance_ratio_, rtol=1e-4)
    np.testing.assert_allclose(np.abs(actual_pca.scores), np.abs(expected_pca.transform(imputed)), atol=1e-3)

    expected_lda = LinearDiscriminantAnalysis().fit(actual_pca.scores, site_indices)
    actual_lda = run_discriminant_analysis(actual_pca, site_indices).ordination
    expected_scores = expected_lda.transform(actual_pca.scores)
    np.testing.assert_allclose(actual_lda.variance_fractions, expected_lda.explained_variance_ratio_, rtol=1e-3)
    np.testing.assert_allclose(np.abs(actual_lda.scores), np.abs(expected_scores), rtol=0.01, atol=1e-3)


@pytest.mark.parametrize(
    ("island_indices", "min_accuracy", "max_accuracy"), [([0, 0, 0, 0], 0.15, 0.35), ([0, 1, 2, 3], 0.95, 1)]
)
def test_dapc_accuracy_reflects_differentiation(island_indices, min_accuracy, max_accuracy):
    alleles, site_indices = simulate_islands(np.random.default_rng(1), island_indices, size=50, loci=1000, alleles=2)
    calls = count_site_alleles(build_snp_genotypes(alleles, site_indices)).calls
    analysis = run_discriminant_analysis(compute_principal_components(calls, 10, SINGLE_THREAD), site_indices)
    assert min_accuracy <= np.mean(analysis.assigned_sites == site_indices) <= max_accuracy
