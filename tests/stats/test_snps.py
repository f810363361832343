"""The summary statistics of SNPs, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import naive_snp_statistics as naive
from support.builders import build_snps, compute_observed_statistics
from support.snp_counts import SEEDS, build_haploid_snps, build_study, draw_counts


@given(SEEDS, st.integers(1, 6), st.sampled_from([1, 2, 30]), st.booleans())
def test_snp_statistics_match_definitions(seed, sample_count, locus_count, is_pooled):
    allele_counts, called_counts, polymorphic = draw_counts(seed, sample_count, locus_count)
    sizes = list(range(4, 4 + 9 * sample_count, 9)) if is_pooled else None
    if is_pooled:
        snps = build_snps(allele_counts, called_counts, range(sample_count), pool_sizes=np.array(sizes))
    else:
        snps = build_haploid_snps(allele_counts, called_counts)
    actual = compute_observed_statistics(build_study(snps, sample_count, loci={"maf": 0, "max_missing": 1}))
    assert actual == pytest.approx(naive.compute_naive_snp_statistics(polymorphic, sizes), abs=1e-9)


def test_snp_statistics_are_invariant_to_locus_order_and_counted_allele():
    allele_counts, called_counts, polymorphic = draw_counts(1, 4, 1500)
    actual = compute_observed_statistics(
        build_study(build_haploid_snps(allele_counts, called_counts), 4, loci={"maf": 0, "max_missing": 1})
    )
    assert actual == pytest.approx(naive.compute_naive_snp_statistics(polymorphic), abs=1e-10)
    reversed_snps = build_haploid_snps((called_counts - allele_counts)[::-1], called_counts[::-1])
    assert compute_observed_statistics(
        build_study(reversed_snps, 4, loci={"maf": 0, "max_missing": 1})
    ) == pytest.approx(actual)


@pytest.mark.parametrize("family", ["FST1m", "FST2v", "F4m", "ML2p"])
def test_snp_family_values_are_independent_of_other_families(family):
    study = build_study(build_haploid_snps(*draw_counts(2, 4, 50)[:2]), 4, loci={"max_missing": 1})
    family_values = compute_observed_statistics(study, statistics=[family])
    assert family_values == {
        name: value for name, value in compute_observed_statistics(study).items() if name.startswith(family)
    }
