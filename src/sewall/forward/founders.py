"""Phased founder haplotypes, stored as packed bits."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sewall.core import Bits, Flags, Floats, Ints, split_into_batches

MAX_HAPLOTYPES = 20_000
MAX_ALLELES = 2**34  # SNPs times haplotypes: 2 GB when packed

_SITE_BATCH_SIZE = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class Founders:
    """Phased founder individuals, with SNPs sorted by position within each chromosome.

    Attributes
    ----------
    sites
        One row per SNP: ``chrom``, ``pos``, ``allele`` (the base that a set bit encodes), ``other`` and, for founders
        read from a file, ``ref``.
    packed_alleles
        Shape (SNP, word). Haplotype ``h`` is bit ``h % 64`` of word ``h // 64``.
    individuals
        Haplotype indices of shape (individual, ploidy). An inbred line has the same index twice.
    map_positions
        Genetic map positions within each chromosome in Morgans, of shape (sex, SNP), females first.
    """

    sites: pl.DataFrame
    packed_alleles: Bits
    individuals: Ints
    map_positions: Floats

    def __len__(self) -> int:
        return len(self.packed_alleles)

    @property
    def ploidy(self) -> int:
        return int(self.individuals.shape[1])

    @property
    def reference_bases(self) -> pl.Series:
        """The reference base of each SNP; for generated founders, the ancestral base."""
        return self.sites["ref" if "ref" in self.sites.columns else "other"]

    @property
    def chromosome_ends(self) -> Ints:
        """The exclusive end index of each chromosome's SNPs."""
        return np.cumsum(self.sites["chrom"].rle().struct.field("len").to_numpy(), dtype=np.int64)

    def unpack_alleles(self, snp_indices: slice | Ints = slice(None)) -> Ints:
        """Return bytes of shape (SNP, haplotype) for ``snp_indices``: 1 for ``allele``, 0 for ``other``."""
        haplotype_count = int(self.individuals.max()) + 1
        return np.unpackbits(
            self.packed_alleles[snp_indices].view(np.uint8), axis=1, count=haplotype_count, bitorder="little"
        )

    def select_snps(self, selection: Ints | Flags) -> Founders:
        """Return the founders restricted to ``selection``, an index array or a Boolean mask over SNPs."""
        snp_indices = np.arange(len(self))[selection]
        return replace(
            self,
            sites=self.sites[snp_indices],
            packed_alleles=self.packed_alleles[snp_indices],
            map_positions=self.map_positions.take(snp_indices, 1),
        )

    def to_haploid(self) -> Founders:
        """Return founders in which each distinct haplotype is one haploid individual."""
        return replace(self, individuals=np.unique(self.individuals)[:, None])

    def deduplicate_haplotypes(self) -> Founders:
        """Store one haplotype per individual if all individuals are fully homozygous; otherwise return ``self``."""
        batches, first_haplotypes = split_into_batches(len(self), _SITE_BATCH_SIZE), self.individuals[:, 0]
        genotype_batches = (self.unpack_alleles(batch).take(self.individuals, axis=1) for batch in batches)
        is_homozygous = (np.array_equal(genotypes[..., 0], genotypes[..., 1]) for genotypes in genotype_batches)
        if self.ploidy == 1 or not all(is_homozygous):
            return self
        packed_batches = [pack_alleles(self.unpack_alleles(batch).take(first_haplotypes, axis=1)) for batch in batches]
        individuals = np.arange(len(first_haplotypes)).repeat(2).reshape(-1, 2)
        return replace(self, packed_alleles=np.concatenate(packed_batches), individuals=individuals)


def pack_alleles(alleles: Ints | Flags) -> Bits:
    """Pack zeros and ones of shape (SNP, haplotype) into 64-bit words of shape (SNP, word)."""
    packed = np.zeros((len(alleles), 8 * count_words(alleles.shape[1])), dtype=np.uint8)
    packed[:, : -(-alleles.shape[1] // 8)] = np.packbits(alleles, axis=1, bitorder="little")
    return packed.view(np.uint64)


def count_words(haplotype_count: int) -> int:
    """Return the number of 64-bit words that hold one bit per haplotype."""
    return -(-haplotype_count // 64)


def build_uniform_map(sites: pl.DataFrame, cm_per_mb: float) -> Floats:
    """Return map positions in Morgans, of shape (sex, SNP), for a constant recombination rate in cM/Mb."""
    return np.tile(sites["pos"].to_numpy() * (cm_per_mb * 1e-8), (2, 1))
