"""Random SNP counts and a study for them, for tests of the statistics."""

import numpy as np
from hypothesis import strategies as st
from support.builders import build_snps

SEEDS = st.integers(0, 2**32)


def build_study(genotypes, sample_count, **overrides):
    demes = {name: {"epochs": [{"start_size": 9}], "ancestors": ["root"], "start_time": 9} for name in "ABCDEF"}
    demes["root"] = {"epochs": [{"start_size": 9}]}
    return {"genotypes": genotypes, "samples": list("ABCDEF"[:sample_count]), "demes": demes, **overrides}


def draw_counts(seed, sample_count, locus_count):
    """Return allele counts, totals and the polymorphic loci. Many samples are fixed; locus 0 is polymorphic."""
    rng = np.random.default_rng(seed)
    called_counts = rng.integers(2, 30, (locus_count, sample_count))
    allele_counts = rng.binomial(called_counts, rng.beta(0.3, 0.3, called_counts.shape))
    allele_counts[0] = 1
    return (
        allele_counts,
        called_counts,
        [
            (np.column_stack([c, t]).tolist())
            for c, t in zip(allele_counts, called_counts, strict=True)
            if 0 < c.sum() < t.sum()
        ],
    )


def build_haploid_snps(allele_counts, called_counts):
    """Return haploid individuals whose sums by sample are the given counts, of shape (SNP, sample)."""
    copy_indices = np.arange(called_counts.max())
    alleles, is_called = (
        (copy_indices < counts[..., None]).reshape(len(counts), -1).astype(np.int8)
        for counts in (allele_counts, called_counts)
    )
    return build_snps(alleles, is_called, np.arange(called_counts.shape[1]).repeat(len(copy_indices)), "H")
