"""Genotypes grouped by site and their allele counts: the input of every structure analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sewall.core import (
    Flags,
    Floats,
    InputError,
    Ints,
    Workers,
    create_generator,
    format_count,
    format_list,
    split_into_batches,
    validate_limit,
)
from sewall.data import AlleleDosages, Genotypes, Snps, is_autosome, mask_partial_sequences, select_loci
from sewall.structure.sequence_variants import SequenceVariants, extract_sequence_variants

MAX_SITES = 500
MAX_SAMPLED_LOCI = 10_000  # for searches and resampling; more loci cost time but add little precision

_GENOTYPE_BATCH_SIZE = 250_000


class CountTables(NamedTuple):
    """Allele and genotype counts by site.

    A pool counts as the number of haploid individuals that would estimate its frequencies with the same precision.
    """

    alleles: Floats  # (allele, site): gene copies
    homozygotes: Floats  # (allele, site)
    copies: Floats  # (locus, site)
    individuals: Floats  # (locus, site): individuals with a called genotype
    heterozygotes: Floats  # (locus, site)


@dataclass(frozen=True, kw_only=True, eq=False)
class SiteCounts:
    """Genotype calls, each individual's site, and the counts by site."""

    sites: list[str]  # in order of first appearance in the genotypes
    site_indices: Ints  # (individual,)
    individuals: tuple[str, ...]
    calls: AlleleDosages
    variants: SequenceVariants | None  # for sequence loci only
    counts: CountTables
    is_pooled: bool
    has_microsatellites: bool
    notes: list[str]

    @classmethod
    def from_genotypes(cls, genotypes: Genotypes | Snps, sites: Sequence[str], workers: Workers) -> Self:
        """Count alleles by site. ``sites`` gives the site name of each individual or pool."""
        pool_sizes = genotypes.pool_sizes if isinstance(genotypes, Snps) else None
        index_by_site = {site: site_index for site_index, site in enumerate(dict.fromkeys(sites))}
        validate_limit(genotypes.source, len(index_by_site), MAX_SITES, "sites")
        site_indices = np.array([index_by_site[site] for site in sites])
        if isinstance(genotypes, Snps):
            genotypes, notes = _drop_sex_chromosomes(genotypes)
        else:
            genotypes, notes = mask_partial_sequences(genotypes, site_indices)
        calls = AlleleDosages.from_genotypes(genotypes)
        membership = np.eye(len(index_by_site), dtype=np.float32)[site_indices]
        counts = count_by_site(calls, membership, pool_sizes, workers)
        has_two_called = (counts.individuals > 1).any(axis=0)
        if uncalled_sites := [site for site, index in index_by_site.items() if not has_two_called[index]]:
            raise InputError(
                f"{genotypes.source}: no locus is typed in two individuals of {format_list(uncalled_sites)}. "
                "Exclude that site with --exclude-sites."
            )
        has_microsatellites = isinstance(genotypes, Genotypes) and any(
            locus.sequences is None for locus in genotypes.loci
        )
        return cls(
            sites=list(index_by_site),
            site_indices=site_indices,
            individuals=genotypes.individuals,
            calls=calls,
            variants=extract_sequence_variants(genotypes, calls) if isinstance(genotypes, Genotypes) else None,
            counts=counts,
            is_pooled=pool_sizes is not None,
            has_microsatellites=has_microsatellites,
            notes=notes,
        )

    @property
    def sample_sizes(self) -> Ints:
        """The number of individuals or pools at each site."""
        return np.bincount(self.site_indices)

    def list_members(self) -> list[Ints]:
        """Return the indices of each site's individuals."""
        return np.split(np.argsort(self.site_indices, kind="stable"), self.sample_sizes.cumsum()[:-1])

    def select_individuals(self, mask: Flags, workers: Workers) -> Self:
        """Return the counts of the individuals in ``mask``, which must leave no site empty."""
        if mask.all():
            return self
        indices, variants = np.flatnonzero(mask), self.variants
        subset = replace(
            self,
            site_indices=self.site_indices[indices],
            individuals=tuple(self.individuals[index] for index in indices),
            variants=variants and replace(variants, calls=select_calls(variants.calls, indices)),
        )
        return subset._replace_calls(select_calls(self.calls, indices), workers)

    def split_sequences(self) -> tuple[Self, Ints]:
        """Return the counts with each sequence locus replaced by its variable columns, and the locus of each marker."""
        locus_indices: Ints = np.arange(len(self.calls.loci))
        if self.variants is None:
            return self, locus_indices
        other_indices = np.setdiff1d(locus_indices, self.variants.locus_indices)
        calls, locus_indices, _ = self.variants.merge_with_loci(self.calls, other_indices)
        return replace(self, variants=None)._replace_calls(calls, Workers()), locus_indices

    def _replace_calls(self, calls: AlleleDosages, workers: Workers) -> Self:
        membership = np.eye(len(self.sites), dtype=np.float32)[self.site_indices]
        return replace(self, calls=calls, counts=_count_genotypes(calls, membership, workers))

    def compute_missing_fractions(self) -> Floats:
        """Return the fraction of individuals without a called genotype, of shape (locus, site)."""
        called_counts = self.counts.individuals
        if self.is_pooled:
            return np.asarray(called_counts == 0, dtype=np.float64)
        return 1 - called_counts / self.sample_sizes

    def count_observed_alleles(self) -> Ints:
        """Return the number of distinct alleles observed at each locus."""
        return self.calls.loci.sum_by_locus((self.counts.alleles.sum(axis=1) > 0).astype(np.int32))

    def find_variable_loci(self) -> Ints:
        """Return the indices of the polymorphic loci."""
        return np.flatnonzero(self.count_observed_alleles() > 1)

    def sample_loci(self, seed: int) -> Ints:
        """Return the sorted indices of the polymorphic loci, randomly subsampled to at most ``MAX_SAMPLED_LOCI``."""
        return np.sort(create_generator(seed, "loci").permutation(self.find_variable_loci())[:MAX_SAMPLED_LOCI])


def select_calls(calls: AlleleDosages, individuals: Ints) -> AlleleDosages:
    """Return the calls of the individuals with the indices ``individuals``."""
    return AlleleDosages(
        calls.loci, *(values.take(individuals, axis=1) for values in (calls.dosage, calls.called_counts))
    )


def find_usable_snps(snps: Snps) -> Flags:
    """Return a mask of the SNPs that are autosomal or have a stated ploidy. Others would cluster individuals by sex."""
    is_usable = (snps.loci["type"].is_not_null() | is_autosome(snps.loci["chrom"])).to_numpy()
    if not is_usable.any():
        raise InputError(f"{snps.source} has SNPs only on sex or organelle chromosomes. Add autosomal ones.")
    return is_usable


def _drop_sex_chromosomes(snps: Snps) -> tuple[Snps, list[str]]:
    """Return the usable SNPs, and notes on the others."""
    is_retained = find_usable_snps(snps)
    excluded_counts = {**snps.skipped_counts, "on a sex or organelle chromosome": int((~is_retained).sum())}
    notes = [
        f"Left out {format_count(count, 'record')}: {reason}." for reason, count in excluded_counts.items() if count
    ]
    return select_loci(snps, is_retained), notes


def count_by_site(calls: AlleleDosages, membership: Floats, pool_sizes: Ints | None, workers: Workers) -> CountTables:
    """Count genotypes, or the reads of pools. ``membership`` is an indicator matrix of shape (individual, site)."""
    if pool_sizes is None:
        return _count_genotypes(calls, membership, workers)
    return _count_reads(calls, membership, pool_sizes)


def _count_genotypes(calls: AlleleDosages, membership: Floats, workers: Workers) -> CountTables:
    def count_batch(batch: slice) -> list[Floats]:
        chunk = calls.take(batch)
        return [
            (values @ membership)
            for values in (chunk.dosage, chunk.dosage == 2, chunk.called_counts, chunk.called_counts > 0)
        ]

    batches = split_into_batches(len(calls.loci), max(_GENOTYPE_BATCH_SIZE // calls.individual_count, 1))
    chunks = zip(*workers.map(count_batch, batches), strict=True)
    alleles, homozygotes, copies, individuals = (np.concatenate(chunk, dtype=np.float64) for chunk in chunks)
    return CountTables(
        alleles, homozygotes, copies, individuals, copies - individuals - calls.loci.sum_by_locus(homozygotes)
    )


def _count_reads(calls: AlleleDosages, membership: Floats, pool_sizes: Ints) -> CountTables:
    """Convert pooled read counts to effective gene copies by site.

    Two reads derive from the same gene copy with probability ``1 / pool_sizes``.
    """
    reads = np.maximum(calls.called_counts, 1).astype(np.float64)
    copies = np.where(calls.called_counts > 0, reads * pool_sizes / (reads + pool_sizes - 1), 0)
    alleles, copies = (calls.dosage * calls.loci.repeat_by_allele(copies / reads)) @ membership, copies @ membership
    return CountTables(alleles, np.zeros_like(alleles), copies, copies, np.zeros_like(copies))
