"""The sampled sites, their model-free genetic summaries, and the selection of each group's representative sites."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from sewall import structure
from sewall.core import Floats, InputError, Ints, Workers
from sewall.data import AlleleDosages, Genotypes, Snps
from sewall.routes.dates import DateInterval
from sewall.routes.io import Site
from sewall.routes.labels import PROPOSED_GROUP_NAME

_TARGET_SAMPLE_SIZE = 25  # individuals; a smaller sample is pooled with undifferentiated sites
_SIGNIFICANCE_LEVEL = 0.05  # of the permutation test of differentiation
_PERMUTATION_COUNT = 199
_MAX_SUMMARY_SNP_COUNT = 100_000  # for selecting sites and screening sources; more would only cost memory
_MAX_BLOCK_COUNT = 200  # blocks of consecutive loci


@dataclass(frozen=True)
class Population:
    """A native or introduced population.

    Attributes
    ----------
    members
        The names of its sites.
    representatives
        The sites whose individuals form its sample.
    first_record
        The earliest first record of its sites, or None if it is native.
    """

    name: str
    members: tuple[str, ...]
    representatives: tuple[str, ...]
    first_record: DateInterval | None


@dataclass(frozen=True, kw_only=True, eq=False)
class SiteData:
    """Genotypes and the sites table, with the summaries that all steps of a route search share.

    Attributes
    ----------
    individual_sites
        Site name of each individual.
    locus_indices
        The loci that are used: all but the SNPs on sex and organelle chromosomes.
    site_counts, differentiation, diversity
        Allele counts, pairwise FST with p-values, and diversity statistics, all in the order of ``site_counts.sites``.
        They use at most ``_MAX_SUMMARY_SNP_COUNT`` evenly spaced SNPs.
    groups
        Site names by group name.
    are_groups_proposed
        Whether the groups were inferred from the genotypes because the sites table has none.
    """

    genotypes: Genotypes | Snps
    individual_sites: Sequence[str]
    sites: Mapping[str, Site]
    generations_per_year: float
    locus_indices: Ints
    site_counts: structure.SiteCounts
    differentiation: structure.Differentiation
    diversity: pl.DataFrame
    groups: Mapping[str, tuple[str, ...]]
    are_groups_proposed: bool

    @classmethod
    def from_genotypes(
        cls,
        genotypes: Genotypes | Snps,
        individual_sites: Sequence[str],
        sites: Mapping[str, Site],
        generations_per_year: float,
        workers: Workers,
    ) -> Self:
        """Compute the summaries. Their seeds are fixed, so that the populations do not depend on the run's seed."""
        subset, locus_indices = genotypes, np.arange(len(genotypes.loci))
        if isinstance(genotypes, Snps):
            locus_indices = locus_indices[structure.find_usable_snps(genotypes)]
            if (stride := -(-len(locus_indices) // _MAX_SUMMARY_SNP_COUNT)) > 1:
                subset = genotypes.take(locus_indices[::stride])
        site_counts = structure.SiteCounts.from_genotypes(subset, individual_sites, workers)
        is_proposed = not any(site.group for site in sites.values())
        return cls(
            genotypes=genotypes,
            individual_sites=individual_sites,
            sites=sites,
            generations_per_year=generations_per_year,
            locus_indices=locus_indices,
            site_counts=site_counts,
            differentiation=structure.estimate_differentiation(
                site_counts, seed=0, workers=workers, permutation_count=_PERMUTATION_COUNT
            ),
            diversity=structure.compute_site_diversity(site_counts, seed=0),
            groups=_propose_groups(site_counts, sites, workers) if is_proposed else _collect_groups(sites),
            are_groups_proposed=is_proposed,
        )

    @functools.cached_property
    def _latest_sampling_year(self) -> float:
        return max(site.sampled.year for site in self.sites.values())

    def to_generations(self, date: DateInterval) -> int:
        """Convert ``date`` to generations before the most recent sample."""
        return max(round((self._latest_sampling_year - date.year) * self.generations_per_year), 0)

    def get_sampling_time(self, site: str) -> int:
        """Return the sampling time of ``site`` in generations before the most recent sample."""
        return self.to_generations(self.sites[site].sampled)

    def get_group(self, site: str) -> str:
        return next(name for name, members in self.groups.items() if site in members)

    def take_calls(self, locus_indices: Ints) -> AlleleDosages:
        """Return the calls at some loci. Those of a whole genome would take several times the genotypes' memory."""
        if isinstance(self.genotypes, Snps):
            return AlleleDosages.from_genotypes(self.genotypes.take(locus_indices))
        return self.site_counts.calls.take(locus_indices)

    def get_site_indices(self, sites: Collection[str]) -> list[int]:
        return [self.site_counts.sites.index(site) for site in sites]

    def compute_mean_fst(self, first_sites: Collection[str], second_sites: Collection[str]) -> float:
        """Return the mean pairwise FST between two sets of sites. Undefined values count as 0."""
        cells = np.ix_(self.get_site_indices(first_sites), self.get_site_indices(second_sites))
        return float(np.nan_to_num(self.differentiation.fst[cells]).mean())

    def are_undifferentiated(self, first_site: str, second_site: str) -> bool:
        """Return whether the permutation test finds no differentiation. Pools cannot be tested, and give False."""
        first, second = self.get_site_indices([first_site, second_site])
        return bool(self.differentiation.p_value[first, second] > _SIGNIFICANCE_LEVEL)

    def compute_mean_diversity(self, sites: Collection[str], column: str = "expected_heterozygosity") -> float:
        """Return the mean over ``sites`` of one ``column`` of the diversity table."""
        return float(self.diversity[column].to_numpy()[self.get_site_indices(sites)].mean())

    def sum_allele_counts(self, sites: Collection[str]) -> tuple[Floats, Floats]:
        """Sum over ``sites`` the allele counts, of shape (allele,), and the called gene copies, of shape (locus,)."""
        counts, columns = self.site_counts.counts, self.get_site_indices(sites)
        return counts.alleles[:, columns].sum(axis=1), counts.copies[:, columns].sum(axis=1)

    def compute_gene_identity(self, populations: Sequence[Population]) -> Floats:
        """Return the probability that two distinct gene copies have the same allele.

        The result has shape (block, population, population). It is summed over the loci of each block that have two or
        more called copies in all ``populations``.
        """
        loci = self.site_counts.calls.loci
        counts = [self.sum_allele_counts(population.representatives) for population in populations]
        alleles, copies = (np.column_stack(arrays) for arrays in zip(*counts, strict=True))
        is_used = copies.min(axis=1, keepdims=True) > 1
        copies = np.maximum(copies, 1 + 1e-9)
        frequency = alleles / loci.repeat_by_allele(copies) * loci.repeat_by_allele(is_used)
        sampling_bias = (1 - loci.sum_by_locus(frequency**2)) / (copies - 1) * is_used
        blocks = []
        for block in np.array_split(np.arange(len(loci)), min(len(loci), _MAX_BLOCK_COUNT)):
            block_frequencies = frequency[loci.allele_offsets[block[0]] : loci.allele_offsets[block[-1] + 1]]
            blocks.append(block_frequencies.T @ block_frequencies - np.diag(sampling_bias[block].sum(axis=0)))
        return np.array(blocks)

    def build_native_populations(self) -> list[Population]:
        """Return one population per native group."""
        populations = (self.build_population(name, members) for name, members in self.groups.items())
        return [population for population in populations if not population.first_record]

    def build_population(self, name: str, members: Sequence[str], avoided: Collection[str] = ()) -> Population:
        """Return the population of the sites ``members``, with its representative sites.

        The first representative is, of the earliest sites, the one with the lowest mean FST to ``members``.
        Undifferentiated sites with the same sampling time are added until the sample has ``_TARGET_SAMPLE_SIZE``
        individuals. A site in ``avoided`` is used only if there is no other.
        """
        records = [record for site in members if (record := self.sites[site].first_record)]
        first_record = min(records, key=lambda record: record.year, default=None)

        def rank_site(site: str) -> tuple[bool, bool, float, float]:
            is_later = first_record is not None and first_record.is_before(
                self.sites[site].first_record or first_record
            )
            return (
                site in avoided,
                is_later,
                round(self.compute_mean_fst([site], members), 9),
                -self.compute_mean_diversity([site]),
            )

        first, *others = sorted(members, key=rank_site)
        representatives = [first]
        for site in others:
            is_small = self.site_counts.sample_sizes[self.get_site_indices(representatives)].sum() < _TARGET_SAMPLE_SIZE
            has_same_date = self.get_sampling_time(site) == self.get_sampling_time(first)
            is_undifferentiated = all(
                self.are_undifferentiated(site, representative) for representative in representatives
            )
            if is_small and has_same_date and is_undifferentiated and site not in avoided:
                representatives.append(site)
        return Population(name, tuple(members), tuple(representatives), first_record)


def _collect_groups(sites: Mapping[str, Site]) -> dict[str, tuple[str, ...]]:
    """Return the site names of each group in the sites table. A site without a group forms its own."""
    groups: dict[str, tuple[str, ...]] = {}
    for site in sites.values():
        name = site.group or site.name
        groups[name] = (*groups.get(name, ()), site.name)
        first = groups[name][0]
        if (sites[first].first_record is None) != (site.first_record is None):
            raise InputError(
                f"{site.location}: the group {name} holds both native and introduced sites, {first} and {site.name}. "
                "Split them into two groups, or fill in the missing first record."
            )
    return groups


def _propose_groups(
    site_counts: structure.SiteCounts, sites: Mapping[str, Site], workers: Workers
) -> dict[str, tuple[str, ...]]:
    """Partition the sites by their genotypes, and by native status. Name each group after its first site."""
    groups = {}
    for members in structure.partition_sites(site_counts, seed=0, workers=workers).groups.values():
        for is_native in (True, False):
            if subgroup := tuple(site for site in members if (sites[site].first_record is None) == is_native):
                groups[PROPOSED_GROUP_NAME.format(site=subgroup[0]) if len(subgroup) > 1 else subgroup[0]] = subgroup
    return groups
