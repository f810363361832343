"""The resolved study model, which study files and DIYABC projects are both parsed into."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from sewall.abc import JointPrior, tabulate_priors
from sewall.core import (
    InputError,
    Ints,
    Workers,
    compute_fingerprint,
    format_count,
    format_list,
    stored_as,
    validate_choice,
)
from sewall.data import Expression, Genotypes, History, Snps
from sewall.report import format_percent
from sewall.scenarios.loci.base import LocusGroup, StatisticSelection
from sewall.scenarios.loci.snp_group import SnpGroup

MAX_SAMPLES = 40  # 40 samples give 36,040 statistics per locus group


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A parameterised demographic history and its prior distributions.

    Attributes
    ----------
    priors
        Priors of the history's parameters and of the mutation parameters.
    weight
        Prior probability of the scenario, up to a constant factor.
    location
        Position of the scenario in its source file, for error messages.
    """

    name: str = field(metadata=stored_as("name"))
    history: History = field(metadata=stored_as("history"))
    priors: JointPrior = field(metadata=stored_as("priors"))
    weight: float = field(default=1.0, metadata=stored_as("weight"))
    location: str = field(default="", compare=False)

    def filter_derived(self, derived: Mapping[str, str]) -> dict[str, str]:
        """Return the entries of ``derived`` (name to expression) whose parameters all vary in this scenario."""
        known_names, applicable = set(self.priors.varying_parameters), {}
        for name, expression_text in derived.items():
            if known_names.issuperset(Expression.parse(expression_text).names):
                applicable[name] = expression_text
                known_names.add(name)
        return applicable


@dataclass(frozen=True)
class NegativeTime:
    """An event time that is negative in a fraction of the prior draws, where it is clipped to 0."""

    time: str = field(metadata=stored_as("time"))
    scenario: str = field(metadata=stored_as("scenario"))
    fraction: float = field(metadata=stored_as("share"))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StudyDesign:
    """The part of a study that does not depend on the method: its samples, its scenarios and its inputs.

    Attributes
    ----------
    samples
        Sample names. Statistic names number the samples from 1, in this order.
    inputs
        Checksum of each input file, by path.
    files
        The arguments that read the study again: ``file`` and, if they were given, ``samples`` and ``exclude_loci``.
    input_options
        The fields of ``InputOptions`` that were given in addition to those of the study file.
    input_notes
        Assumptions made while the input files were read.
    time_units, generation_time
        The unit of the study file's times, and the length of a generation in it.
    """

    name: str
    samples: tuple[str, ...]
    scenarios: tuple[Scenario, ...]
    inputs: Mapping[str, str]
    files: Mapping[str, Any] = field(default_factory=dict)
    input_options: Mapping[str, Any] = field(default_factory=dict)
    input_notes: tuple[str, ...] = ()
    negative_times: tuple[NegativeTime, ...] = ()
    time_units: str = "generations"
    generation_time: float = 1.0

    def get_scenario(self, name: str | None) -> Scenario:
        """Return the scenario called ``name``, which may be None if the study has only one scenario."""
        scenarios = {scenario.name: scenario for scenario in self.scenarios}
        if name is None and len(scenarios) > 1:
            raise InputError(
                f"The study has several scenarios. Give {format_list(scenarios, conjunction='or')} with --scenario."
            )
        name = self.scenarios[0].name if name is None else str(name)
        validate_choice("scenario", name, scenarios)
        return scenarios[name]

    @property
    def notes(self) -> tuple[str, ...]:
        """All notes for the user: ``input_notes``, then one per time expression in ``negative_times``."""
        notes = list(self.input_notes)
        for time in dict.fromkeys(entry.time for entry in self.negative_times):
            fraction = float(np.mean([entry.fraction for entry in self.negative_times if entry.time == time]))
            notes.append(
                f"The time {time} is negative in {format_percent(fraction)} of the prior draws, and is then set to 0: "
                "a bottleneck that lasts until the present."
            )
        return tuple(notes)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study(StudyDesign):
    """Observed genotypes, their summary statistics, and the scenarios to compare.

    Attributes
    ----------
    sample_indices
        Index into ``samples`` of each individual, of shape (individual,). Negative for excluded individuals.
    groups
        Locus groups, each with its own mutation model and statistics.
    statistics
        Names of the summary statistics in use.
    """

    genotypes: Genotypes | Snps
    sample_indices: Ints
    groups: tuple[LocusGroup, ...]
    statistics: tuple[str, ...]

    def __repr__(self) -> str:
        return self.describe()

    def describe(self) -> str:
        """Return a sentence with the numbers of individuals, samples, loci, scenarios and statistics."""
        locus_counts = sum((Counter({group.marker: group.locus_count}) for group in self.groups), Counter[str]())
        loci = format_list(format_count(count, marker) for marker, count in locus_counts.items())
        return (
            f"The study has {format_count(int((self.sample_indices >= 0).sum()), self._sampling_unit)} in "
            f"{format_count(len(self.samples), 'sample')}, {loci}, "
            f"{format_count(len(self.scenarios), 'scenario')} and {format_count(len(self.statistics), 'statistic')}. "
            f"Males per female: {self.genotypes.males_per_female:g}."
        )

    @property
    def _sampling_unit(self) -> str:
        return "pool" if isinstance(self.genotypes, Snps) and self.genotypes.pool_sizes is not None else "individual"

    @property
    def filters(self) -> pl.DataFrame | None:
        """The number of SNPs that each filter removed, or None if the loci are not SNPs."""
        return next((group.filters for group in self.groups if isinstance(group, SnpGroup)), None)

    @functools.cached_property
    def selections(self) -> dict[LocusGroup, StatisticSelection]:
        """The members of ``statistics`` that each locus group computes. Groups that compute none are omitted."""
        requested = set(self.statistics)
        return {group: selection for group in self.groups if (selection := group.select_statistics(requested))}

    @property
    def available_statistics(self) -> set[str]:
        """The names of all statistics that can be fitted, a superset of ``statistics``."""
        return {name for group in self.groups for name in group.list_statistics()}

    @functools.cached_property
    def statistic_descriptions(self) -> dict[str, str]:
        """A description of each statistic, including the held-out ones, with the names of its samples."""
        return {
            name: description
            for group in self.groups
            for name, description in group.describe_statistics(self.samples).items()
        }

    def compute_model_fingerprint(self) -> str:
        """Hash the inputs of the simulations. Of the genotypes, these are only the layout and the missing data."""
        groups = [group.get_simulation_key() for group in self.groups]
        return compute_fingerprint(self.scenarios, groups, self.statistics, self.genotypes.males_per_female)

    def compute_content_fingerprints(self) -> dict[str, str]:
        """Hash the model and the observed genotypes, to identify a run in its provenance."""
        data_keys = [group.get_data_key() for group in self.groups]
        return {"study": compute_fingerprint(self.compute_model_fingerprint(), data_keys)}

    def compute_observed_statistics(self, workers: Workers | None = None) -> list[float]:
        """Compute the statistics of the observed genotypes in the order of ``statistics``, one locus group per task."""
        selections = self.selections
        group_values = (workers or Workers()).map(
            lambda group: group.compute_observed_statistics(selections[group]), list(selections)
        )
        return [value for values in group_values for value in values]

    def tabulate_observed_statistics(self, workers: Workers) -> pl.DataFrame:
        """Return the observed statistics in the columns ``statistic`` and ``value``."""
        return pl.DataFrame({"statistic": self.statistics, "value": self.compute_observed_statistics(workers)})

    def tabulate_loci(self) -> pl.DataFrame:
        """Return one row per locus, with its marker type, group and mutation model."""
        return pl.concat([group.tabulate_loci() for group in self.groups], how="diagonal")

    def tabulate_samples(self) -> pl.DataFrame:
        """Return one row per sample, with its number and its count of individuals or pools."""
        return pl.DataFrame(
            {
                "number": range(1, len(self.samples) + 1),
                "sample": self.samples,
                f"{self._sampling_unit}s": [
                    int((self.sample_indices == sample_index).sum()) for sample_index in range(len(self.samples))
                ],
            }
        )

    def tabulate_priors(self) -> pl.DataFrame:
        """Return one row per prior: the demographic parameters first, then the mutation parameters."""
        mutation_parameters = {rate.name for group in self.groups for rate in group.rates}
        table = tabulate_priors(scenario.priors for scenario in self.scenarios)
        return table[np.argsort([name in mutation_parameters for name in table["parameter"]], kind="stable")]
