"""The result of ``sewall history``."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.core import FileContent, OutputDirectory
from sewall.data import Genotypes, ParameterValues, Snps
from sewall.history.candidates import Candidate
from sewall.history.config import HistoryConfig
from sewall.history.demography import BranchNames, Demography
from sewall.history.descriptions import describe_events
from sewall.history.events import EventSummary, Posterior, summarise_events
from sewall.history.parameters import RELATIVE_SIZE, list_parameters
from sewall.history.populations import SAMPLES_FILE
from sewall.report import PlotFunctions, Result, table
from sewall.scenarios import (
    STUDY_FILE,
    Document,
    FittedScenario,
    FittedSpectra,
    RunResult,
    SpectrumStudy,
    Study,
    format_yaml,
    plot_fitted_history,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PATH_FIELDS = ("genotypes", "samples", "spectrum")
_ESTIMATE_NAMES = ("time", "end_time", "effect", "migration_rate")
_MAX_WIDE_POPULATION_COUNT = 3  # with more, a column for each ancestor makes the drawing too wide to read


@dataclass(frozen=True, kw_only=True)
class Alternative:
    """One of the compared histories.

    Attributes
    ----------
    scenario, values
        Its name in the study, if it is in it, and with spectra its parameter values there.
    score, held_out_gain
        Relative to the best history: twice the log odds, and the decrease in the deviance of held-out blocks.
    """

    candidate: Candidate
    weight: float
    scenario: str | None
    values: Mapping[str, float] | None = None
    score: float | None = None
    deviance: float | None = None
    held_out_gain: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HistoryResult(Result):
    """The best history, its alternatives, and the support of each event.

    Attributes
    ----------
    alternatives
        All compared histories, from the best.
    document
        The study of the leading ones, as ``scenarios.run`` takes it, and parsed as ``study``.
    fitted
        The estimates and the check of the best.
    table_run
        The scenario choice, for microsatellites and sequences.
    unit_branch
        Without a mutation rate, the branch whose first size is the unit N.
    directory
        Where the result is being written.
    """

    config: HistoryConfig
    names: BranchNames
    alternatives: Sequence[Alternative]
    document: Document
    study: SpectrumStudy | Study
    fitted: FittedSpectra | FittedScenario
    table_run: RunResult | None = None
    unit_branch: int | None = None
    notes: Sequence[str] = ()
    directory: Path | None = None

    @property
    def best(self) -> Candidate:
        return self.alternatives[0].candidate

    @property
    def tree(self) -> str:
        """The best history's tree, as in ``((A, B), C)``."""
        return self.names.format_tree(self.best)

    @property
    def passes(self) -> bool:
        """Whether the best history passes the check of its fit."""
        return self.fitted.check.passes

    @property
    def is_relative(self) -> bool:
        """Whether sizes are multiples of one size N, and times are in N generations."""
        return self.unit_branch is not None

    @property
    def time_units(self) -> str:
        return "N generations" if self.is_relative else self.config.time_units

    @functools.cached_property
    def posterior(self) -> Posterior:
        return Posterior(
            demography=Demography(self.best, self.names),
            draws=self.fitted.posterior_sample,
            generation_time=self.config.generation_time or 1,
            unit=RELATIVE_SIZE if self.is_relative else 1,
        )

    @functools.cached_property
    def event_summaries(self) -> list[EventSummary]:
        candidates, weights = zip(
            *((alternative.candidate, alternative.weight) for alternative in self.alternatives), strict=True
        )
        return summarise_events(candidates, weights, self.posterior)

    @property
    @table("events")
    def events(self) -> pl.DataFrame:
        """A row per event of the best history, and per other event with some support."""
        labels = dict.fromkeys(("event", "form", "populations", "source"), pl.String)
        flags = {"symmetric": pl.Boolean, "in_best": pl.Boolean, "support": pl.Float64, "form_support": pl.Float64}
        estimates = {f"{name}{suffix}": pl.Float64 for name in _ESTIMATE_NAMES for suffix in ("", "_q05", "_q95")}
        rows = [
            (
                item.event.kind,
                item.event.form,
                self.names.format_clade(item.event.dest),
                self.names.format_clade(item.event.source) or None,
                item.event.is_symmetric if item.event.source else None,
                item.time is not None,
                round(item.support, 4),
                round(item.form_support, 4),
                *(value for name in _ESTIMATE_NAMES for value in getattr(item, name) or [None] * 3),
            )
            for item in self.event_summaries
        ]
        return pl.DataFrame(rows, {**labels, **flags, **estimates}, orient="row")

    @property
    @table("models")
    def models(self) -> pl.DataFrame:
        """A row per compared history, from the best."""
        rows = [
            {
                "scenario": alternative.scenario,
                "weight": round(alternative.weight, 4),
                "tree": self.names.format_tree(alternative.candidate),
                "events": "; ".join(describe_events(alternative.candidate, self.names)),
                "parameters": len(list_parameters(alternative.candidate)),
                "score": alternative.score,
                "deviance": alternative.deviance,
                "held_out_gain": alternative.held_out_gain,
            }
            for alternative in self.alternatives
        ]
        return pl.DataFrame(rows, infer_schema_length=None).with_row_index("rank", 1)

    def to_demes(self) -> str:
        """Return the best history as Demes YAML, which msprime and other simulators read."""
        return self.fitted.to_demes()

    def plot_alternative(self, alternative: Alternative) -> Figure:
        """Plot a history of the study at its best fit to the spectra, with intervals if it is the best."""
        values, title = alternative.values or {}, f"Scenario {alternative.scenario}"
        draws: ParameterValues = {name: np.array([value]) for name, value in values.items()}
        if alternative.candidate == self.best:
            values, draws, title = self.fitted.values, self.fitted.posterior_sample, "The best history"
        title += f", if N is {RELATIVE_SIZE:,}" * self.is_relative
        return plot_fitted_history(
            self.study,
            self.study.get_scenario(alternative.scenario),
            values,
            draws,
            {},
            title=title,
            is_compact=len(self.best.tips) > _MAX_WIDE_POPULATION_COUNT,
        )

    def plots(self) -> PlotFunctions:
        return (self.table_run or self.fitted).plots() | {
            f"alternative-{item.scenario}" if index else "history": functools.partial(self.plot_alternative, item)
            for index, item in enumerate(self.alternatives)
            if item.values
        }

    def tables(self) -> dict[str, pl.DataFrame]:
        inputs = {"priors": self.study.tabulate_priors(), "samples": self.study.tabulate_samples()}
        return self.fitted.tables() | inputs | super().tables()

    def publish(self, output: OutputDirectory, *, report: bool) -> None:
        Result.publish(replace(self, directory=output.path.resolve()), output, report=report)

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        """Yield ``history.yaml``, and the study with paths in place of the inputs that were objects."""
        yield from self.fitted.iter_files()
        document = {
            name: self._format_path(Path(value)) if name in _PATH_FIELDS and isinstance(value, str) else value
            for name, value in self.document.items()
        }
        if isinstance(samples := document.get("samples"), pl.DataFrame):
            yield SAMPLES_FILE, samples.write_csv().encode()
            document["samples"] = SAMPLES_FILE
        if isinstance(genotypes := document.get("genotypes"), Genotypes | Snps):
            document["genotypes"] = (
                self._format_path(Path(genotypes.source).resolve()) if genotypes.file_format else None
            )
        yield STUDY_FILE, format_yaml(document).encode()

    def _format_path(self, path: Path) -> str:
        """Return an absolute ``path`` as the study names it: relative if it is beside or inside ``directory``."""
        is_near = self.directory is not None and path.is_relative_to(self.directory.parent)
        return (path.relative_to(self.directory, walk_up=True) if self.directory and is_near else path).as_posix()

    def to_dict(self) -> dict[str, Any]:
        snp_count = {"snp_count": self.study.observed.snp_count} if isinstance(self.study, SpectrumStudy) else {}
        return self.fitted.to_dict() | {
            "headline": self.summary()[0],
            "method": "reference table" if self.table_run else "spectrum",
            **snp_count,
            "populations": list(self.names.populations),
            "tree": self.tree,
            "time_units": self.time_units,
            "events": self.events.to_dicts(),
            "notes": [*self.notes, *self.study.notes],
        }
