"""SNP genotypes of individuals or pools, and their allele counts per sample."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from sewall.core import Flags, Ints
from sewall.data.genotypes import IndividualMetadata

_CHROMOSOME_PREFIX = r"(?i)^(chr(om(osome)?)?|lg|group|super|scaf(fold)?)?[_.-]?"
_NON_AUTOSOME_PATTERN = (
    rf"{_CHROMOSOME_PREFIX}(x|y|z|w|xy|par\d?|m|mt|pt|mito.*|mtdna|cpdna|chloroplast.*|plastid.*)([_.-].*)?$|^chrc$"
)


@dataclass(frozen=True, eq=False)
class AlleleCounts:
    """Allele counts per sample: gene copies for individuals, reads for pools.

    Attributes
    ----------
    allele_counts
        Counts of one of the two alleles, of shape (SNP, sample).
    called_counts
        Counts of both alleles, of shape (SNP, sample).
    pool_sizes
        Gene copies in each pool, of shape (sample,); None for individuals.
    """

    allele_counts: Ints
    called_counts: Ints
    pool_sizes: Ints | None = None

    def __len__(self) -> int:
        return len(self.called_counts)

    def __getitem__(self, snps: Ints | Flags | slice) -> AlleleCounts:
        return AlleleCounts(self.allele_counts[snps], self.called_counts[snps], self.pool_sizes)

    def count_called(self) -> Ints:
        """Return the count of both alleles over all samples, of shape (SNP,)."""
        return np.asarray(self.called_counts.sum(axis=1))

    def count_minor_alleles(self) -> Ints:
        """Return the minor allele count over all samples, of shape (SNP,)."""
        allele_counts = self.allele_counts.sum(axis=1)
        return np.asarray(np.minimum(allele_counts, self.count_called() - allele_counts))


@dataclass(frozen=True, kw_only=True, eq=False)
class Snps(IndividualMetadata):
    """Biallelic SNP genotypes. A pool is stored as one individual, with read counts in place of gene copies.

    Attributes
    ----------
    loci
        One row per SNP, with the columns ``name``, ``chrom``, ``pos`` and ``type``; null where the file has no value.
    allele_counts
        Copies of one allele, of shape (SNP, individual).
    called_counts
        Copies of both alleles, of shape (SNP, individual); 0 for a missing genotype.
    pool_sizes
        Gene copies in each pool, of shape (individual,); None for individuals.
    is_male
        Sex of each individual, if the file has it.
    min_frequency
        Minor allele frequency threshold that the file declares.
    min_allele_count
        Minor allele count threshold that the file declares.
    read_error_rate
        Probability that a pool's read shows the other allele, if an unfiltered file tells it.
    skipped_counts
        Number of records that are not usable SNPs, by reason.
    """

    loci: pl.DataFrame
    allele_counts: Ints
    called_counts: Ints
    pool_sizes: Ints | None = None
    is_male: Flags | None = None
    min_frequency: float = 0.0
    min_allele_count: int = 1
    read_error_rate: float = 0.0
    skipped_counts: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def concatenate(chunks: Sequence[Snps]) -> Snps:
        """Concatenate consecutive chunks of one file."""
        return replace(
            chunks[0],
            loci=pl.concat([chunk.loci for chunk in chunks], rechunk=True),
            allele_counts=np.concatenate([chunk.allele_counts for chunk in chunks]),
            called_counts=np.concatenate([chunk.called_counts for chunk in chunks]),
            skipped_counts=dict(sum((Counter(chunk.skipped_counts) for chunk in chunks), Counter())),
        )

    def take(self, snp_indices: Ints | slice) -> Self:
        """Return the SNPs at ``snp_indices``."""
        allele_counts, called_counts = self.allele_counts[snp_indices], self.called_counts[snp_indices]
        return replace(self, loci=self.loci[snp_indices], allele_counts=allele_counts, called_counts=called_counts)

    def count_alleles(self, sample_indices: Ints) -> AlleleCounts:
        """Sum the counts by ``sample_indices``, of shape (individual,). A negative index excludes the individual."""
        members_by_sample = [
            np.flatnonzero(sample_indices == sample) for sample in range(int(sample_indices.max()) + 1)
        ]
        allele_counts, called_counts = (
            np.column_stack([counts[:, members].sum(axis=1, dtype=np.int32) for members in members_by_sample])
            for counts in (self.allele_counts, self.called_counts)
        )
        pool_sizes = (
            None
            if self.pool_sizes is None
            else np.array([self.pool_sizes[members].sum() for members in members_by_sample])
        )
        return AlleleCounts(allele_counts, called_counts, pool_sizes)


def build_loci_frame(locus_count: int, **columns: object) -> pl.DataFrame:
    """Build ``Snps.loci`` from the given columns. An unnamed SNP is named ``chrom:pos``, or else by its row number."""
    schema = {"name": pl.String, "chrom": pl.String, "pos": pl.Int64, "type": pl.String}
    frame = pl.DataFrame({name: columns.get(name, [None] * locus_count) for name in schema}, schema)
    name = pl.coalesce(
        pl.col("name").replace(".", None),
        pl.format("{}:{}", "chrom", "pos"),
        pl.int_range(1, locus_count + 1).cast(pl.String),
    )
    return frame.with_columns(name=name)


def is_autosome(chromosomes: pl.Series) -> pl.Series:
    """Return whether each chromosome name denotes an autosome. Among Roman numerals, X is chromosome 10.

    >>> is_autosome(pl.Series(["2L", "SUPER_Z", "chrX_random", "ChrC", None])).to_list()
    [True, False, False, False, True]
    """
    names = chromosomes.fill_null("")
    is_roman_ten = (
        names.str.contains(f"{_CHROMOSOME_PREFIX}x$") & names.str.contains(f"{_CHROMOSOME_PREFIX}(ix|xi)$").any()
    )
    return ~names.str.contains(_NON_AUTOSOME_PATTERN) | is_roman_ten
