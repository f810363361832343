"""The interface of a locus group: simulation, and one code path for observed and simulated summary statistics."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from sewall.coalescent import AncestryBatch
from sewall.core import Floats, Ints
from sewall.data import ParameterValues
from sewall.scenarios.loci.mutation import MutationRate
from sewall.stats import CHECK_FAMILIES, StatisticFamily, enumerate_sample_tuples, format_statistic_names

StatisticSelection = Mapping[str, Ints]  # statistic indices, by family name


@dataclass(frozen=True, kw_only=True, eq=False)
class LocusGroup(ABC):
    """Loci of one marker type that share mutation parameters and summary statistics.

    Attributes
    ----------
    families
        The families of statistics that can be fitted.
    number
        Group number in the names of statistics, or None for SNPs.
    rates
        Mutation parameters, the mutation rate first.
    """

    families: ClassVar[Sequence[StatisticFamily]]
    marker: ClassVar[str]

    number: int | None
    rates: tuple[MutationRate, ...] = ()
    males_per_female: float

    @functools.cached_property
    def _names_by_family(self) -> dict[str, list[str]]:
        families = (*self.families, *CHECK_FAMILIES)
        return {family.name: format_statistic_names(family, self.number, self.sample_count) for family in families}

    def list_statistics(self) -> list[str]:
        """Return the names of the statistics that can be fitted."""
        return [name for family in self.families for name in self._names_by_family[family.name]]

    def list_check_statistics(self) -> list[str]:
        """Return the names of the statistics reserved for the posterior predictive check."""
        return [name for family in CHECK_FAMILIES for name in self._names_by_family[family.name]]

    def describe_statistics(self, samples: Sequence[str]) -> dict[str, str]:
        """Return a description of each statistic by name, given the sample names ``samples``."""
        descriptions = {}
        for family in (*self.families, *CHECK_FAMILIES):
            # A family that needs more samples than the study has contributes no names.
            for name, members in zip(
                self._names_by_family[family.name], enumerate_sample_tuples(family.scope, len(samples)), strict=False
            ):
                sample_suffix = "" if family.scope == "all" else f" ({', '.join(samples[index] for index in members)})"
                descriptions[name] = family.description + sample_suffix
        return descriptions

    def select_statistics(self, requested: Collection[str]) -> StatisticSelection:
        """Return the indices, within each family, of this group's statistics whose names are in ``requested``."""
        indices_by_family = {
            family: [index for index, name in enumerate(names) if name in requested]
            for family, names in self._names_by_family.items()
        }
        return {family: np.array(indices) for family, indices in indices_by_family.items() if indices}

    def compute_observed_statistics(self, selection: StatisticSelection) -> list[float]:
        """Compute the statistics in ``selection`` on the observed data."""
        return self._compute_selected(self._get_observed_batch(), 1, selection)[0].tolist()  # type: ignore[no-any-return]

    def simulate_statistics(
        self, ancestry: AncestryBatch, values: ParameterValues, rng: np.random.Generator, selection: StatisticSelection
    ) -> Floats:
        """Simulate one data set per row of ``ancestry``, and return ``selection`` with shape (row, statistic)."""
        return self._compute_selected(self.simulate(ancestry, values, rng), len(ancestry), selection)

    def _compute_selected(self, data: Any, row_count: int, selection: StatisticSelection) -> Floats:
        """Compute the statistics in ``selection`` on a batch of data sets, with shape (row_count, statistic)."""
        include_check_families = any(family.name in selection for family in CHECK_FAMILIES)
        by_family = self._compute_families(data, row_count, selection, include_check_families=include_check_families)
        return np.hstack([by_family[family][:, indices] for family, indices in selection.items()])

    @property
    @abstractmethod
    def sample_count(self) -> int: ...

    @property
    @abstractmethod
    def locus_count(self) -> int: ...

    @abstractmethod
    def simulate(self, ancestry: AncestryBatch, values: ParameterValues, rng: np.random.Generator) -> Any:
        """Simulate one data set per row of ``ancestry``, in the subclass's batch representation."""

    @abstractmethod
    def _get_observed_batch(self) -> Any:
        """Return the observed data as a batch of one data set."""

    @abstractmethod
    def _compute_families(
        self, data: Any, row_count: int, selection: StatisticSelection, *, include_check_families: bool
    ) -> dict[str, Floats]:
        """Compute at least the families in ``selection``, each of shape (row_count, statistic)."""

    @abstractmethod
    def estimate_row_bytes(self) -> int:
        """Return the approximate memory of one simulated data set, in bytes."""

    @abstractmethod
    def estimate_row_cost(self) -> int:
        """Return the approximate time to simulate one data set, in units of one microsatellite gene copy."""

    @abstractmethod
    def get_simulation_key(self) -> object:
        """Return every attribute that the simulations depend on, for the reference table's fingerprint."""

    @abstractmethod
    def get_data_key(self) -> object:
        """Return the observed data, for the run's fingerprint."""

    @abstractmethod
    def tabulate_loci(self) -> pl.DataFrame:
        """Return a table with one row per locus."""

    @abstractmethod
    def describe_mutation_model(self) -> str:
        """Return the phrase that completes "Mutation followed ..." in the methods paragraph."""
