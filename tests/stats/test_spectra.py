"""The held-out statistics of posterior predictive checks, against their definitions."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import naive_snp_statistics as naive
from support.builders import build_blank_genotypes
from support.snp_counts import SEEDS, build_haploid_snps, build_study, draw_counts

import sewall


def compute_check_statistics(study):
    study = sewall.scenarios.read_study(study)
    study = replace(study, statistics=tuple(study.groups[0].list_check_statistics()))
    members = [tuple(int(token) - 1 for token in name.split("_")[-1].split(".")) for name in study.statistics]
    keys = [(name[:3], indices) for name, indices in zip(study.statistics, members, strict=True)]
    return dict(zip(keys, study.compute_observed_statistics(), strict=True))


@given(SEEDS)
def test_spectra_of_snps_match_definitions(seed):
    allele_counts, called_counts, polymorphic = draw_counts(seed, 3, 20)
    loci = [[+Counter({0: total - count, 1: count}) for count, total in locus] for locus in polymorphic]
    actual = compute_check_statistics(
        build_study(build_haploid_snps(allele_counts, called_counts), 3, loci={"maf": 0, "max_missing": 1})
    )
    assert actual == pytest.approx(naive.compute_naive_spectra(loci))


@given(SEEDS, st.booleans())
def test_spectra_of_lengths_and_haplotypes_match_definitions(seed, as_sequences):
    rng, genotypes = np.random.default_rng(seed), build_blank_genotypes([5, 2, 7], "AAA")
    alleles = rng.integers(0, 4, genotypes.alleles.shape) + (0 if as_sequences else 100 + 9 * np.arange(3)[:, None])
    alleles[1:][rng.random((13, 3)) < 0.4] = -1
    sequences = np.eye(4, dtype=np.uint8) if as_sequences else None
    genotypes = replace(
        genotypes,
        alleles=alleles.astype(np.int16),
        loci=tuple(replace(locus, sequences=sequences) for locus in genotypes.loci),
    )
    loci = [
        [
            Counter(allele for allele in locus[genotypes.block_indices == block].ravel() if allele >= 0)
            for block in range(3)
        ]
        for locus in alleles.transpose(1, 0, 2)
    ]
    assert compute_check_statistics(build_study(genotypes, 3)) == pytest.approx(naive.compute_naive_spectra(loci))
