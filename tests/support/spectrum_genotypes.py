"""SNPs of one constant population, whose expected spectrum is known exactly, and study documents for them."""

import numpy as np
import polars as pl

from sewall.data import Snps, build_loci_frame

SIZE, MUTATION_RATE = 10_000, 1e-8


def compute_neutral_spectrum(copy_count, sequence_length):
    """Return the expected SNPs by derived allele count, from 0 to ``copy_count``: theta / count."""
    return np.r_[0, 4 * SIZE * MUTATION_RATE * sequence_length / np.arange(1, copy_count), 0]


def draw_haplotypes(rng, copy_count, sequence_length):
    """Return unlinked SNPs of shape (SNP, copy), with 1 for the derived allele."""
    derived_counts = np.repeat(
        np.arange(copy_count + 1), rng.poisson(compute_neutral_spectrum(copy_count, sequence_length))
    )
    return rng.permuted(np.arange(copy_count) < rng.permutation(derived_counts)[:, None], axis=1).astype(np.int8)


def build_snps(allele_counts, called_counts, sequence_length, chromosomes=("1",), **fields):
    """Return ``Snps`` at random positions on chromosomes of equal length. Individuals are named i0, i1 and so on."""
    snp_count, individual_count = allele_counts.shape
    coordinates = np.sort(np.random.default_rng(0).choice(int(sequence_length), snp_count, replace=False))
    chromosome_indices, positions = np.divmod(coordinates, int(sequence_length) // len(chromosomes))
    return Snps(
        individuals=tuple(f"i{index}" for index in range(individual_count)),
        block_indices=np.zeros(individual_count, dtype=np.int64),
        loci=build_loci_frame(snp_count, chrom=np.array(chromosomes)[chromosome_indices], pos=positions + 1),
        allele_counts=allele_counts * (called_counts > 0),
        called_counts=called_counts,
        **fields,
    )


def build_diploid_snps(haplotypes, sequence_length, is_called=True, **fields):
    dosages = haplotypes[:, ::2] + haplotypes[:, 1::2]
    return build_snps(dosages, np.full_like(dosages, 2) * is_called, sequence_length, **fields)


def build_study(genotypes, sites, snp_fields=None, **fields):
    """Return a study whose samples, ``sites`` by individual, are all from one deme of size N."""
    outgroup = (snp_fields or {}).get("outgroup")
    return {
        "genotypes": genotypes,
        "samples": pl.DataFrame({"sample": [f"i{index}" for index in range(len(sites))], "site": list(sites)}),
        "sampled": {site: {"deme": "root"} for site in sites if site != outgroup},
        "loci": {"snps": snp_fields or {}},
        "priors": {"N": "log_uniform(1000, 100000)"},
        "demes": {"root": {"epochs": [{"start_size": "N"}]}},
        **fields,
    }
