"""The results of ``sewall selection benchmark``."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from sewall.core import FileContent, InputError, OutputDirectory, Provenance
from sewall.report import Result, figure, table
from sewall.selection.evaluation.method_benchmark.metrics import (
    EvaluationRecord,
    compare_pairs,
    compute_areas,
    compute_mean_curves,
    compute_s_errors,
    rank_tests,
    run_kruskal_wallis,
    summarise_costs,
)
from sewall.selection.evaluation.method_benchmark.plots import plot_areas, plot_roc, plot_s_errors
from sewall.selection.methods.registry import METHODS
from sewall.selection.simulation.config import Protocol
from sewall.selection.simulation.options import ExperimentSetup

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class ExperimentExport:
    """The ``files`` (name and content) that ``--export`` writes for another program to score."""

    provenance: Provenance
    files: Iterable[tuple[str, FileContent]]

    def publish(self, output: OutputDirectory, *, report: bool) -> None:
        """Write the files to ``output``. An export has no report."""
        output.publish(self.provenance, {}, self.files)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BenchmarkResult(Result):
    """The accuracy and cost of each test on simulated experiments. ``ranking`` is the main table."""

    setup: ExperimentSetup
    protocols: Mapping[str, Protocol]  # by regime
    test_records: Sequence[EvaluationRecord]
    megabytes: Mapping[str, float]  # peak memory by test
    simulation_seconds: float  # CPU time per experiment, including the estimation of Ne
    notes: list[str]

    @functools.cached_property
    @table("areas")
    def areas(self) -> pl.DataFrame:
        """One row per test and experiment: the partial AUC, and the true-positive rate at its upper limit."""
        return compute_areas(self.test_records)

    @functools.cached_property
    @table("pairs")
    def pairs(self) -> pl.DataFrame:
        """Pairwise differences in partial AUC between tests, with paired Wilcoxon tests."""
        return compare_pairs(self.areas)

    @functools.cached_property
    @table("ranking")
    def ranking(self) -> pl.DataFrame:
        """Each test's mean partial AUC in each regime, in decreasing order."""
        return rank_tests(self.areas, self.pairs)

    @property
    def best_published(self) -> pl.DataFrame:
        """For each regime, the ``ranking`` row of the published test that does best against sewall's score."""
        published = self.ranking.filter(pl.col("test").is_in(METHODS))
        return published.group_by("regime", maintain_order=True).agg(pl.all().get(pl.col("behind").arg_min()))

    @functools.cached_property
    @table("roc")
    def roc(self) -> pl.DataFrame:
        """ROC curves, averaged over the sets of targets."""
        return compute_mean_curves(self.test_records)

    @functools.cached_property
    @table("kruskal_wallis")
    def kruskal_wallis(self) -> pl.DataFrame:
        """Kruskal-Wallis test of equal partial AUC among all tests, by regime."""
        return run_kruskal_wallis(self.areas)

    @property
    @table("s_errors")
    def s_errors(self) -> pl.DataFrame:
        """Bias and root mean square error of the selection coefficient, under sweeps."""
        return compute_s_errors(self.test_records)

    @property
    @table("costs")
    def costs(self) -> pl.DataFrame:
        """Each test's CPU time and peak memory per experiment."""
        return summarise_costs(self.test_records, self.megabytes)

    @figure("roc")
    def plot_roc(self) -> Figure:
        """Plot each test's ROC curve in each regime."""
        return plot_roc(self.roc, self.ranking)

    @figure("areas")
    def plot_areas(self) -> Figure:
        """Plot the mean and quantiles of each test's partial AUC."""
        return plot_areas(self.areas)

    @figure("s_errors", when=lambda result: not result.s_errors.is_empty())
    def plot_s_errors(self) -> Figure:
        """Plot the error of the selection coefficient at selected and at neutral SNPs."""
        if self.s_errors.is_empty():
            raise InputError("This figure shows the error of s, which is known only under sweeps.")
        return plot_s_errors(self.s_errors)

    def tables(self) -> dict[str, pl.DataFrame]:
        """Return the registered tables, rounded to six significant digits."""
        rounding = pl.col(pl.Float64).round_sig_figs(6)
        return {name: frame.with_columns(rounding) for name, frame in super().tables().items()}

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self.summary()[0],
            "ranking": self.ranking.to_dicts(),
            "best_published": self.best_published.to_dicts(),
            "simulation_seconds": self.simulation_seconds,
            "notes": self.notes,
        }
