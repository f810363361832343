"""The locus group of a study's SNPs."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.coalescent import LINKED_INHERITANCE, AncestryBatch, Ascertainment, SnpDesign, simulate_snps
from sewall.core import Floats, Ints, format_count
from sewall.data import INHERITANCES, AlleleCounts, Inheritance, ParameterValues
from sewall.scenarios.loci.base import LocusGroup, StatisticSelection
from sewall.scenarios.loci.rare_alleles import MinorAlleleThreshold
from sewall.stats import SNP_FAMILIES, compute_snp_spectra, compute_snp_statistics


@dataclass(frozen=True, kw_only=True, eq=False)
class SnpGroup(LocusGroup):
    """The SNPs that passed the filters, each simulated with a single mutation.

    Attributes
    ----------
    loci
        The retained rows of ``Snps.loci``, with their original index ``row`` and their fraction ``missing``.
    counts
        Observed allele counts, of shape (locus, sample).
    min_minor_counts
        Minor allele count that each SNP, observed or simulated, must reach, of shape (locus,).
    threshold
        The filter from which ``min_minor_counts`` derive.
    filters
        Filter log, with the columns ``filter``, ``removed`` and ``left``.
    has_reduced_copies
        Whether ``counts`` has one gene copy per individual in some samples.
    uncorrected
        The group before its corrections for genotyping artefacts, or None if it has none.
    """

    families = SNP_FAMILIES
    marker = "SNP"

    loci: pl.DataFrame
    counts: AlleleCounts
    min_minor_counts: Ints
    threshold: MinorAlleleThreshold
    ascertainment: Ascertainment
    filters: pl.DataFrame
    has_reduced_copies: bool = False
    uncorrected: SnpGroup | None = None

    @property
    def sample_count(self) -> int:
        return int(self.counts.called_counts.shape[1])

    @property
    def locus_count(self) -> int:
        return len(self.counts)

    @functools.cached_property
    def designs(self) -> dict[Inheritance, tuple[Ints, SnpDesign]]:
        """The locus indices and the sampling design of each inheritance type present."""
        called_counts, pool_sizes = self.counts.called_counts, self.counts.pool_sizes
        copies, reads = (
            (called_counts, called_counts[:, :0])
            if pool_sizes is None
            else (np.broadcast_to(pool_sizes, called_counts.shape), called_counts)
        )
        arrays = copies, reads, self.min_minor_counts
        designs: dict[Inheritance, tuple[Ints, SnpDesign]] = {}
        for inheritance in INHERITANCES:
            if len(loci := np.flatnonzero((self.loci["type"] == inheritance).to_numpy())):
                design = SnpDesign(*(np.array(array[loci], dtype=np.int32, order="C") for array in arrays))
                designs[inheritance] = loci, design
        return designs

    def simulate(self, ancestry: AncestryBatch, values: ParameterValues, rng: np.random.Generator) -> Ints:
        """Simulate allele counts of shape (row, locus, sample)."""
        allele_counts = np.empty((len(ancestry), *self.counts.called_counts.shape), dtype=np.int32)
        for inheritance, (loci, design) in self.designs.items():
            allele_counts[:, loci if len(self.designs) > 1 else slice(None)] = simulate_snps(
                ancestry,
                design,
                inheritance,
                males_per_female=self.males_per_female,
                ascertainment=self.ascertainment,
                rng=rng,
            )
        return allele_counts

    def _get_observed_batch(self) -> Ints:
        return np.ascontiguousarray(self.counts.allele_counts[None], dtype=np.int32)

    def _compute_families(
        self, data: Ints, row_count: int, selection: StatisticSelection, *, include_check_families: bool
    ) -> dict[str, Floats]:
        fitted_families = [family.name for family in self.families if family.name in selection]
        spectra = (
            compute_snp_spectra(data, np.ascontiguousarray(self.counts.called_counts, dtype=np.int32))
            if include_check_families
            else {}
        )
        return spectra | (compute_snp_statistics(data, self.counts, fitted_families) if fitted_families else {})

    def estimate_row_bytes(self) -> int:
        haplotype_bytes = (
            len(loci) * design.copy_counts.max(axis=0).sum()
            for inheritance, (loci, design) in self.designs.items()
            if inheritance in LINKED_INHERITANCE
        )
        return 8 * self.counts.called_counts.size + int(sum(haplotype_bytes))

    def estimate_row_cost(self) -> int:
        tip_count = sum(int(design.copy_counts.sum()) for _, design in self.designs.values())
        return tip_count // 3 + self.locus_count * self.sample_count**4 // 200

    def get_simulation_key(self) -> object:
        return self.ascertainment, {inheritance: design for inheritance, (_, design) in self.designs.items()}

    def get_data_key(self) -> object:
        return np.ascontiguousarray(self.counts.allele_counts, dtype=np.int32)

    def tabulate_loci(self) -> pl.DataFrame:
        table = self.loci.select(
            pl.col("name").alias("locus"), pl.lit(self.marker).alias("marker"), "type", "chrom", "pos", "missing"
        )
        table = table.with_columns(maf=(self.counts.count_minor_alleles() / self.counts.count_called()).round(4))
        return table.drop("chrom", "pos") if table["chrom"].is_null().all() else table

    def describe_mutation_model(self) -> str:
        weighting = "weighted by their length" if self.ascertainment == "length" else "of equal weight (Hudson 2002)"
        text = f"a single mutation at each of {format_count(self.locus_count, 'SNP')}, on genealogies {weighting}"
        if self.counts.pool_sizes is not None:
            text += "; reads were drawn from the pools at the observed coverage"
        if self.has_reduced_copies:
            text += "; samples with an excess of homozygotes contributed one random gene copy per individual"
        if self.threshold != MinorAlleleThreshold():
            text += f"; observed and simulated SNPs were both filtered for {self.threshold}"
        return text
