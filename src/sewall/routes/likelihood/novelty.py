"""Novelty statistics: the probability that a gene copy differs from ``order`` copies drawn from a sample.

Order 1 is the gene diversity within or between samples, from which all f-statistics follow. A high order measures
private alleles. A bottleneck does not change the distribution of one gene copy, so a founded population has the
expected statistics of its source, whatever the mutation model, the genotyping errors and the null alleles.

Within a sample, the copy's own individual is left out, so inbreeding has no effect. Between samples, a random
individual is left out, so that the sample sizes match.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats, Ints, Workers, split_into_batches
from sewall.data import LocusLayout, Snps
from sewall.routes.likelihood.ascertainment import Ascertainment
from sewall.routes.site_data import SiteData
from sewall.structure import count_by_site

Sample = tuple[str, ...]  # the sites whose individuals are pooled

_SNP_ORDER, _MULTIALLELIC_ORDER = 30, 80  # of private alleles; a higher one weighs sequencing errors more
_MAX_BLOCK_COUNT = 60
_MAX_COVARIANCE_LOCUS_COUNT = 3000
_BATCH_SIZE = 100_000  # loci times samples
_MIN_NOVELTY = 1e-9


class _AlleleTerms(NamedTuple):
    """The terms of the statistics at some loci. ``dosage`` indexes the copies in heterozygotes and in homozygotes."""

    loci: LocusLayout
    weights: Floats  # (dosage, allele, sample): fraction of the sample's gene copies
    within: Floats  # (dosage, allele, order, sample): novelty of such a copy to the rest of its sample
    between: Floats  # (allele, order, sample): novelty of a copy from another sample
    copy_counts: Floats  # (locus, sample); 0 at the loci that are not used
    ascertainment_terms: Floats  # (sample, sample)


@dataclass(frozen=True, kw_only=True, eq=False)
class NoveltyStatistics:
    """The statistics of a set of samples, summed over the loci that are called in two individuals of each.

    Attributes
    ----------
    orders
        Shape (order,), starting with 1.
    blocks
        Shape (block, sample of the copy, order, sample compared with), for blocks of consecutive loci.
    totals
        Their sum over blocks.
    covariances
        Shape (sample, statistic, statistic): the covariance of a row of ``totals``, flattened, if one gene copy were
        drawn from that sample at each locus independently.
    copy_counts
        Shape (sample,): the mean number of called gene copies.
    ascertainment_terms
        Shape (sample that drifted, sample compared with): how much lower the gene diversity of a copy from a relative
        is, per unit of that drift, because the drift changed which SNPs are selected. It is 0 without a filter.
    locus_count
        The number of loci used.
    """

    samples: tuple[Sample, ...]
    orders: Ints
    blocks: Floats
    totals: Floats
    covariances: Floats
    copy_counts: Floats
    ascertainment_terms: Floats
    locus_count: int

    @classmethod
    def compute(
        cls, site_data: SiteData, samples: Sequence[Sample], ascertainment: Ascertainment, workers: Workers
    ) -> Self:
        """Compute the statistics. Pools and files without their rare alleles have only order 1."""
        has_rare_alleles = not site_data.site_counts.is_pooled and ascertainment.threshold is None
        private_order = _SNP_ORDER if isinstance(site_data.genotypes, Snps) else _MULTIALLELIC_ORDER
        orders = np.array([1, private_order] if has_rare_alleles else [1])
        locus_count, sample_count = len(site_data.locus_indices), len(samples)
        block_count = min(locus_count, _MAX_BLOCK_COUNT)
        compute_terms = functools.partial(_compute_terms, site_data, samples, ascertainment, orders)
        blocks = np.zeros((block_count, sample_count, len(orders), sample_count))
        copy_counts, ascertainment_terms, used_count = np.zeros(sample_count), np.zeros((sample_count,) * 2), 0
        batches = split_into_batches(locus_count, _BATCH_SIZE // sample_count)
        for batch, terms in zip(batches, workers.map(compute_terms, batches), strict=True):
            _add_block_sums(blocks, terms, np.arange(batch.start, batch.stop) * block_count // locus_count)
            copy_counts += terms.copy_counts.sum(axis=0)
            ascertainment_terms += terms.ascertainment_terms
            used_count += int(np.count_nonzero(terms.copy_counts[:, 0]))
        stride = 1 + locus_count // _MAX_COVARIANCE_LOCUS_COUNT
        subset_terms = compute_terms(slice(None, None, stride))
        totals = np.maximum(blocks.sum(axis=0), _MIN_NOVELTY)
        return cls(
            samples=tuple(samples),
            orders=orders,
            blocks=blocks,
            totals=totals,
            covariances=stride * _compute_covariances(subset_terms),
            copy_counts=np.maximum(copy_counts / max(used_count, 1), 2),
            ascertainment_terms=ascertainment_terms,
            locus_count=used_count,
        )

    def get_index(self, sample: Sample) -> int:
        return self.samples.index(sample)

    @property
    def diversities(self) -> Floats:
        """The summed gene diversities, of shape (sample, sample)."""
        return self.totals[:, 0]

    def estimate_drifts(self) -> Floats:
        """Return the drift of each sample (row) since it parted from each other one (column)."""
        log_ratios = np.log(self.diversities / np.diagonal(self.diversities)[:, None])
        return np.asarray(np.maximum(log_ratios, 0))


def _compute_terms(
    site_data: SiteData,
    samples: Sequence[Sample],
    ascertainment: Ascertainment,
    orders: Ints,
    batch: slice,
) -> _AlleleTerms:
    """Return the terms at one ``batch`` of ``site_data.locus_indices``."""
    genotypes, locus_indices = site_data.genotypes, site_data.locus_indices[batch]
    loci = (calls := site_data.take_calls(locus_indices)).loci
    site_counts, pool_sizes = site_data.site_counts, genotypes.pool_sizes if isinstance(genotypes, Snps) else None
    site_membership = np.array([[site in sample for sample in samples] for site in site_counts.sites], dtype=np.float32)
    membership = site_membership[site_counts.site_indices]
    alleles, homozygotes, copies, individuals, _ = count_by_site(calls, membership, pool_sizes, Workers())
    is_used = (individuals > 1.5).all(axis=1, keepdims=True)
    individuals = np.where(is_used, individuals, np.inf)
    other_copies = loci.repeat_by_allele(np.maximum(copies - copies / individuals, 1e-9))
    # The novelty of an allele once an individual with 0, 1 or 2 copies of it is left out.
    complements = 1 - (alleles - np.arange(3)[:, None, None]) / other_copies
    novelties = np.stack([complements if order == 1 else complements.clip(0, 1) ** order for order in orders], axis=2)
    carriers = np.stack([alleles - 2 * homozygotes, homozygotes])
    carrier_fractions = (carriers / loci.repeat_by_allele(individuals))[:, :, None]
    between = novelties[0] + (carrier_fractions * (novelties[1:] - novelties[0])).sum(axis=0)
    weights = carriers * loci.repeat_by_allele(is_used / np.maximum(copies, 1))
    weights[1] *= 2
    ascertainment_terms = np.zeros((len(samples),) * 2)
    if ascertainment.allele_weights is not None:
        assert ascertainment.locus_weights is not None
        assert ascertainment.weight_slopes is not None
        is_native = np.array([not site_data.sites[sample[0]].first_record for sample in samples])
        frequencies = weights.sum(axis=0)[::2]
        slopes = ascertainment.weight_slopes[locus_indices, None] * (calls.called_counts @ membership) * is_native
        ascertainment_terms = (slopes * frequencies * (1 - frequencies)).T @ (1 - 2 * frequencies)
        locus_weights = ascertainment.locus_weights[locus_indices, None]
        weights *= np.where(
            is_native, ascertainment.allele_weights[locus_indices].reshape(-1, 1), loci.repeat_by_allele(locus_weights)
        )
        is_used &= locus_weights > 0
    return _AlleleTerms(loci, weights, novelties[1:], between, copies * is_used, ascertainment_terms)


def _add_block_sums(blocks: Floats, terms: _AlleleTerms, block_indices: Ints) -> None:
    """Add ``terms`` to ``blocks``, given the sorted ``block_indices`` of shape (locus,)."""
    frequencies, diagonal = terms.weights.sum(axis=0), np.arange(blocks.shape[1])
    within = (terms.weights[:, :, None] * terms.within).sum(axis=0)
    indices, starts = np.unique(block_indices, return_index=True)
    bounds = terms.loci.allele_offsets[np.append(starts, len(block_indices))]
    for index, start, stop in zip(indices, bounds, bounds[1:], strict=False):
        sums = np.tensordot(frequencies[start:stop], terms.between[start:stop], (0, 0))
        sums[diagonal, :, diagonal] = within[start:stop].sum(axis=0).T
        blocks[index] += sums


def _compute_covariances(terms: _AlleleTerms) -> Floats:
    """Return ``NoveltyStatistics.covariances`` for the loci of ``terms``."""
    covariances = []
    for sample in range(terms.weights.shape[2]):
        values = np.stack([terms.between] * 2)
        values[..., sample] = terms.within[..., sample]
        values = values.reshape(*values.shape[:2], -1)
        weighted = terms.weights[:, :, sample, None] * values
        means = terms.loci.sum_by_locus(weighted.sum(axis=0))
        covariances.append(np.tensordot(weighted, values, ((0, 1), (0, 1))) - means.T @ means)
    return np.array(covariances)
