"""The results of the ``sewall scenarios`` commands."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.abc import (
    Choice,
    ChoiceResult,
    EstimateResult,
    PosteriorPredictiveCheck,
    ReferenceTable,
    select_valid_draws,
)
from sewall.coalescent import AncestryBatch
from sewall.core import FileContent, OutputDirectory, Workers, create_generator, to_stored_dict
from sewall.data import Genotypes, ParameterValues, Snps
from sewall.formats import format_genepop, format_snps
from sewall.report import PlotFunctions, Result, figure, table, table_field
from sewall.scenarios.demes_document import format_yaml
from sewall.scenarios.demes_export import build_demes_graph
from sewall.scenarios.fitted_history_plot import plot_fitted_history
from sewall.scenarios.genotype_simulation import simulate_data_set
from sewall.scenarios.history_layout import HistoryLayout, compute_expression_medians, order_populations
from sewall.scenarios.plots import plot_history
from sewall.scenarios.simulator import build_model
from sewall.scenarios.study.io import STUDY_FILE
from sewall.scenarios.study.model import Scenario, Study, StudyDesign
from sewall.scenarios.study.validation import draw_validation_values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HISTORY_FILE = "history.yaml"


def format_figure_name(scenario_index: int) -> str:
    """Return the name of a scenario's figure. It is numbered, since scenario names may be invalid in paths."""
    return f"scenario-{scenario_index + 1}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StudyResult(Result):
    """A validated study, with a diagram of each scenario."""

    study: StudyDesign

    def plot_scenario(self, name: str) -> Figure:
        """Plot the history of a scenario, with its events in the order of their prior medians."""
        scenario = self.study.get_scenario(name)
        medians = compute_expression_medians(scenario.history, draw_validation_values(scenario))
        layout = HistoryLayout.from_history(scenario.history, medians, self._population_order)
        return plot_history(scenario.history, layout, self.study.samples, f"Scenario {name}")

    @functools.cached_property
    def _population_order(self) -> list[str]:
        return order_populations(self.study.scenarios)

    def plots(self) -> PlotFunctions:
        return super().plots() | {
            format_figure_name(scenario_index): functools.partial(self.plot_scenario, scenario.name)
            for scenario_index, scenario in enumerate(self.study.scenarios)
        }

    def to_dict(self) -> dict[str, Any]:
        return {"negative_times": list(map(to_stored_dict, self.study.negative_times)), "notes": list(self.study.notes)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StatisticsResult(StudyResult):
    """A validated study, and its observed ``statistics`` in the columns ``statistic`` and ``value``."""

    study: Study
    statistics: pl.DataFrame = field(metadata=table_field("statistics"))

    @table("loci")
    def tabulate_loci(self) -> pl.DataFrame:
        return self.study.tabulate_loci()

    @table("samples")
    def tabulate_samples(self) -> pl.DataFrame:
        return self.study.tabulate_samples()

    @table("priors")
    def tabulate_priors(self) -> pl.DataFrame:
        return self.study.tabulate_priors()

    @table("filters")
    def tabulate_filters(self) -> pl.DataFrame | None:
        return self.study.filters


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConversionResult(StatisticsResult):
    """A DIYABC project converted to a study file, whose contents are ``text``, with its genotypes in ``data_file``."""

    text: str
    data_file: Path

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        yield STUDY_FILE, self.text.encode()
        yield self.data_file.name, self.data_file.read_bytes()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SimulationResult(StatisticsResult):
    """A study and its reference table."""

    table: ReferenceTable

    def publish(self, output: OutputDirectory, *, report: bool) -> None:
        self.table.save(output)
        super().publish(output, report=report)

    def to_dict(self) -> dict[str, Any]:
        return {"rows": self.table.row_count, "study": self.study.files, **super().to_dict()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FittedScenario(Result):
    """A scenario with its parameter estimates and its posterior predictive check.

    Attributes
    ----------
    estimate
        The estimates, or None if all parameters are constant.
    posterior_sample
        Joint posterior draws of shape (draw,) by parameter name, including constant and derived parameters.
    """

    study: Study
    scenario: Scenario
    estimate: EstimateResult | None
    posterior_sample: ParameterValues
    check: PosteriorPredictiveCheck

    @functools.cached_property
    def values(self) -> dict[str, float]:
        """The posterior medians or, if they jointly violate a condition, the posterior draw nearest to them."""
        medians = pl.DataFrame()
        if self.estimate is not None:
            medians = self.estimate.parameters.select("parameter", "median").transpose(column_names="parameter")
        if (values := select_valid_draws(build_model(self.study, self.scenario), medians)) is not None:
            return {name: float(value[0]) for name, value in values.items()}
        draws = np.array(list(self.posterior_sample.values()))
        distances = np.abs(draws - np.median(draws, axis=1)[:, None]) / (draws.std(axis=1)[:, None] + 1e-300)
        nearest_index = distances.sum(axis=0).argmin()
        return {name: float(value[nearest_index]) for name, value in self.posterior_sample.items()}

    def to_demes(self) -> str:
        """Return the fitted history as Demes YAML, which msprime and other simulators read."""
        description = f"Scenario {self.scenario.name} of {self.study.name}, at the posterior medians of its parameters"
        is_haploid = (self.study.tabulate_loci()["type"] == "H").all()  # the sex ratio then has no effect
        males_per_female = 1.0 if is_haploid else self.study.genotypes.males_per_female
        history, samples = self.scenario.history, self.study.samples
        return format_yaml(
            build_demes_graph(history, self.values, samples, description, males_per_female=males_per_female)
        )

    @figure("history")
    def plot_history(self) -> Figure:
        """Plot the history at ``values``, with the 90 % interval of each event time."""
        rows = self.estimate.parameters.select("parameter", "q05", "q95").rows() if self.estimate else []
        intervals = {name: (low, high) for name, low, high in rows}
        return plot_fitted_history(self.study, self.scenario, self.values, self.posterior_sample, intervals)

    def plots(self) -> PlotFunctions:
        return super().plots() | (self.estimate.plots() if self.estimate else {}) | self.check.plots()

    def tables(self) -> dict[str, pl.DataFrame]:
        return (self.estimate.tables() if self.estimate else {}) | self.check.tables()

    def to_dict(self) -> dict[str, Any]:
        return (self.estimate.to_dict() if self.estimate else {}) | self.check.to_dict()

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        yield HISTORY_FILE, self.to_demes().encode()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunResult(SimulationResult):
    """A scenario choice, with the fit of the selected scenario.

    Attributes
    ----------
    choice
        The scenario choice, or None if the study has only one scenario.
    fitted
        The estimates and the check, or None if they were not requested or estimation failed.
    estimation_failures
        The reason, if estimation failed.
    """

    choice: ChoiceResult | None
    fitted: FittedScenario | None = None
    estimation_failures: tuple[str, ...] = ()

    def _require_choice(self) -> ChoiceResult:
        if self.choice is None:
            raise AttributeError("The study has one scenario, so the run made no choice.")
        return self.choice

    @property
    def choices(self) -> list[Choice]:
        """A list with one choice, that for the study's genotypes."""
        return self._require_choice().choices

    @property
    def chosen(self) -> str:
        """The name of the selected scenario or group."""
        return self.choices[0].chosen if self.choice else self.study.scenarios[0].name

    @property
    def probabilities(self) -> pl.DataFrame:
        return self._require_choice().probabilities

    @property
    def prior_error(self) -> float:
        return self._require_choice().prior_error

    @property
    def parameters(self) -> pl.DataFrame | None:
        """The parameter estimates under the selected scenario, if there are any."""
        return self.fitted.estimate.parameters if self.fitted and self.fitted.estimate else None

    @property
    def components(self) -> list[Result]:
        """The results among ``choice`` and ``fitted`` that exist."""
        return [component for component in (self.choice, self.fitted) if component]

    def plots(self) -> PlotFunctions:
        plots = {name: plot for component in self.components for name, plot in component.plots().items()}
        return plots | super().plots()

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {name: frame for component in self.components for name, frame in component.tables().items()}
        return tables | super().tables()

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        return self.fitted.iter_files() if self.fitted else iter(())

    def to_dict(self) -> dict[str, Any]:
        fields = {key: value for component in self.components for key, value in component.to_dict().items()}
        notes = [*self.study.notes, *self.estimation_failures]
        return fields | super().to_dict() | {"headline": self.summary()[0], "notes": notes}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CheckResult(Result):
    """The posterior predictive check of one scenario of an earlier run."""

    fitted: FittedScenario

    @property
    def passes(self) -> bool:
        return self.fitted.check.passes

    @property
    def statistics(self) -> pl.DataFrame:
        """Each tested statistic, with its tail probability and its q-value."""
        return self.fitted.check.statistics

    def to_dict(self) -> dict[str, Any]:
        return {"headline": self.summary()[0], **self.fitted.to_dict()}

    def tables(self) -> dict[str, pl.DataFrame]:
        return self.fitted.tables()

    def plots(self) -> PlotFunctions:
        return self.fitted.plots()

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        return self.fitted.iter_files()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GenotypesResult(Result):
    """Data sets under one scenario, which are simulated on demand from ``seed`` and their parameter values.

    Attributes
    ----------
    parameter_draws
        The parameter values of each data set, each of shape (1,).
    workers
        The threads that simulate the data sets when they are written.
    """

    study: Study
    scenario: Scenario
    seed: int
    parameter_draws: list[ParameterValues]
    workers: Workers = field(default_factory=Workers)

    def data_set(self, index: int) -> Genotypes | Snps:
        """Simulate the data set ``index``, counted from 0. It is reproducible, and can be a study's ``genotypes``."""
        rng, values = create_generator(self.seed, "genotypes", index), self.parameter_draws[index]
        ancestry = AncestryBatch.from_history(self.scenario.history, values, 1, rng)
        return simulate_data_set(self.study, ancestry, values, rng)

    @property
    @table("values")
    def values(self) -> pl.DataFrame:
        """The file name and the true parameter values of each data set."""
        extension = "snp" if isinstance(self.study.genotypes, Snps) else "gen"
        files = [f"genotypes/set-{index + 1:05d}.{extension}" for index in range(len(self.parameter_draws))]
        # Without parameters, a placeholder column gives the frame its rows.
        values = pl.concat(pl.DataFrame(dict(draw) or {"file": [""]}) for draw in self.parameter_draws)
        return values.select(pl.Series("file", files), pl.exclude("file"))

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        contents = self.workers.map(self._format_data_set, range(len(self.parameter_draws)))
        return zip(self.values["file"], contents, strict=True)

    def _format_data_set(self, index: int) -> bytes:
        data, title = self.data_set(index), f"Simulated by sewall, data set {index + 1}"
        return (format_snps(data, title) if isinstance(data, Snps) else format_genepop(data, title)).encode()

    def to_dict(self) -> dict[str, Any]:
        return {"scenario": self.scenario.name}
