"""Locus groups of microsatellites and of sequences."""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall import coalescent, stats
from sewall.coalescent import SubstitutionModel
from sewall.core import Floats, Ints, format_count
from sewall.data import UNKNOWN_BASE, GeneCopyLayout, Locus, PackedSequences, ParameterValues
from sewall.scenarios.loci.base import LocusGroup, StatisticSelection
from sewall.scenarios.loci.motifs import find_ladder_offset

_EMPTY_SELECTION = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class AlleleGroup(LocusGroup):
    """Base class of the locus groups in which every gene copy is simulated.

    Attributes
    ----------
    copies
        Layout of the called gene copies, shared by observed and simulated data.
    observed
        Allele of each gene copy, of shape (copy,): a length, or a row index into ``Locus.sequences``.
    """

    loci: tuple[Locus, ...]
    copies: GeneCopyLayout
    observed: Ints

    @property
    def sample_count(self) -> int:
        return self.copies.sample_count

    @property
    def locus_count(self) -> int:
        return len(self.loci)

    @functools.cached_property
    def leaves(self) -> coalescent.TipLayout:
        return coalescent.TipLayout.from_copies(self.copies, self.males_per_female)

    @abstractmethod
    def count_mutable_sites(self) -> int:
        """Return the number of sites that can mutate in the longest locus."""

    @abstractmethod
    def _get_mutation_model(self) -> object:
        """Return the constants of the mutation model, for the fingerprint."""

    @abstractmethod
    def _build_marker_columns(self) -> dict[str, object]:
        """Return the marker-specific columns of ``tabulate_loci``."""

    def estimate_row_cost(self) -> int:
        # The admixture statistic of a sample triple costs about as much as two gene copies per locus.
        return len(self.copies) + self.sample_count**3 * self.locus_count // 2

    def get_data_key(self) -> object:
        return self.observed, [locus.sequences for locus in self.loci]

    def get_simulation_key(self) -> object:
        copies = self.copies
        return self.number, self.rates, copies.bounds, copies.carrier_counts, self.leaves, self._get_mutation_model()

    def tabulate_loci(self) -> pl.DataFrame:
        individual, locus, _ = self.copies.build_gather_index()
        called_counts = np.bincount(
            np.unique(locus * len(self.copies.sample_indices) + individual) // len(self.copies.sample_indices)
        )
        return pl.DataFrame(
            {
                "locus": [locus.name for locus in self.loci],
                "marker": self.marker,
                "type": self.copies.inheritance,
                "group": self.number,
                "missing": (1 - called_counts / self.copies.carrier_counts.sum(axis=1)).round(3),
                "alleles": [len(np.unique(alleles)) for alleles in self._split_by_locus()],
                **self._build_marker_columns(),
            }
        )

    def _split_by_locus(self) -> list[Ints]:
        """Return the observed alleles as one array per locus."""
        return [self.observed[self.copies.get_locus_slice(locus)] for locus in range(len(self.loci))]

    def _draw_locus_rates(self, values: ParameterValues, rng: np.random.Generator) -> list[Floats]:
        """Draw the per-locus values of each mutation parameter, each of shape (row, locus)."""
        return [rate.draw_per_locus(values, len(self.loci), rng) for rate in self.rates]


@dataclass(frozen=True, kw_only=True, eq=False)
class MicrosatelliteGroup(AlleleGroup):
    """Microsatellites under the generalised stepwise mutation model, within the allele ranges ``ladders``."""

    families = stats.MICROSATELLITE_FAMILIES
    marker = "microsatellite"

    ladders: coalescent.AlleleRanges

    def _get_observed_batch(self) -> Ints:
        return self.observed[None]

    def simulate(self, ancestry: coalescent.AncestryBatch, values: ParameterValues, rng: np.random.Generator) -> Ints:
        """Simulate allele lengths of shape (row, copy)."""
        rates = coalescent.StepwiseRates(*self._draw_locus_rates(values, rng))
        return coalescent.simulate_microsatellites(ancestry, self.leaves, self.ladders, rates, rng)

    def _compute_families(
        self, data: Ints, row_count: int, selection: StatisticSelection, *, include_check_families: bool
    ) -> dict[str, Floats]:
        by_family = stats.compute_microsatellite_statistics(
            data, self.copies, self.ladders.motif_length, selection.get("AML", _EMPTY_SELECTION)
        )
        return by_family | (stats.compute_allele_spectra(data, self.copies) if include_check_families else {})

    def estimate_row_bytes(self) -> int:
        return 2 * len(self.copies)

    def count_mutable_sites(self) -> int:
        return 1

    def describe_mutation_model(self) -> str:
        return (
            f"a generalised stepwise model with single-base indels at {format_count(self.locus_count, self.marker)} "
            f"(Estoup et al. 2002; mean rate {self.rates[0].prior})"
        )

    def _get_mutation_model(self) -> object:
        return self.ladders

    def _build_marker_columns(self) -> dict[str, object]:
        loci = list(zip(self._split_by_locus(), self.ladders.motif_length, strict=True))
        return {
            "shortest": [int(lengths.min()) for lengths, _ in loci],
            "longest": [int(lengths.max()) for lengths, _ in loci],
            "motif": self.ladders.motif_length,
            "range": (self.ladders.max_length - self.ladders.min_length) // self.ladders.motif_length + 1,
            "off_ladder": [
                int((np.unique(lengths) % motif != find_ladder_offset(lengths, motif)).sum()) for lengths, motif in loci
            ],
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class SequenceGroup(AlleleGroup):
    """DNA sequences under a nucleotide substitution model.

    Attributes
    ----------
    invariant_fraction
        Fraction of sites that never mutate.
    site_shape
        Gamma shape of the other sites' rates, or 0 for equal rates.
    """

    families = stats.SEQUENCE_FAMILIES
    marker = "sequence"

    model: SubstitutionModel
    invariant_fraction: float
    site_shape: float

    def _get_observed_batch(self) -> Iterable[PackedSequences]:
        return map(PackedSequences.from_bases, self._iter_observed_bases())

    def simulate(
        self, ancestry: coalescent.AncestryBatch, values: ParameterValues, rng: np.random.Generator
    ) -> Iterable[PackedSequences]:
        """Yield the simulated variable sites of each locus."""
        return self._simulate_sequences(self._sites, ancestry, values, rng)

    def simulate_bases(
        self, ancestry: coalescent.AncestryBatch, values: ParameterValues, rng: np.random.Generator
    ) -> Iterator[Ints]:
        """Yield the complete sequences of each locus for one data set, of shape (copy, site)."""
        unmasked_sites = [sites._replace(has_unknown=np.zeros_like(sites.has_unknown)) for sites in self._sites]
        for sites, packed in zip(
            self._sites, self._simulate_sequences(unmasked_sites, ancestry, values, rng), strict=True
        ):
            (length, copy_count), mutated = sites.is_unknown.shape, packed.unpack_bases(0)
            bases = np.tile(np.uint8(rng.choice(4, length, p=sites.frequencies)), (copy_count, 1))
            bases[:, rng.permutation(length)[: mutated.shape[1]]] = mutated
            yield np.where(sites.is_unknown.T, UNKNOWN_BASE, bases)

    def _simulate_sequences(
        self,
        loci: list[coalescent.SiteModel],
        ancestry: coalescent.AncestryBatch,
        values: ParameterValues,
        rng: np.random.Generator,
    ) -> Iterator[PackedSequences]:
        rate, *kappas = (np.ascontiguousarray(rates.T) for rates in self._draw_locus_rates(values, rng))
        kappa, kappa2 = (kappas[0], kappas[-1]) if kappas else np.ones((2, *rate.shape))
        for locus, sites in enumerate(loci):
            weights = coalescent.compute_substitution_probabilities(
                self.model, sites.frequencies, kappa[locus], kappa2[locus]
            )
            yield coalescent.simulate_sequences(ancestry, self.leaves, locus, sites, rate[locus], weights, rng)

    def _compute_families(
        self,
        data: Iterable[PackedSequences],
        row_count: int,
        selection: StatisticSelection,
        *,
        include_check_families: bool,
    ) -> dict[str, Floats]:
        by_family, haplotypes = stats.compute_sequence_statistics(
            data, self.copies, row_count, selection.get("SML", _EMPTY_SELECTION)
        )
        return by_family | (stats.compute_allele_spectra(haplotypes, self.copies) if include_check_families else {})

    def describe_mutation_model(self) -> str:
        loci = format_count(self.locus_count, self.marker)
        return f"the {self.model} model at {loci} (mean rate {self.rates[0].prior} per site)"

    def estimate_row_bytes(self) -> int:
        return 2 * len(self.copies) + max(sites.is_unknown.size * 3 // 8 for sites in self._sites)

    def count_mutable_sites(self) -> int:
        return max(len(sites.is_unknown) for sites in self._sites)

    @functools.cached_property
    def _sites(self) -> list[coalescent.SiteModel]:
        return [
            coalescent.SiteModel.from_observed(
                bases, invariant_fraction=self.invariant_fraction, gamma_shape=self.site_shape
            )
            for bases in self._iter_observed_bases()
        ]

    def _iter_observed_bases(self) -> Iterable[Ints]:
        """Yield the observed sequences of each locus, of shape (copy, site)."""
        return (
            np.asarray(locus.sequences)[haplotype_indices]
            for locus, haplotype_indices in zip(self.loci, self._split_by_locus(), strict=True)
        )

    def _get_mutation_model(self) -> object:
        return self.model, self._sites

    def _build_marker_columns(self) -> dict[str, object]:
        return {"bases": [len(sites.is_unknown) for sites in self._sites], "model": self.model}
