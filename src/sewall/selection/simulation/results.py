"""The result of ``sewall selection simulate``."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.core import FileContent, Floats, InputError
from sewall.data import TimeSeries
from sewall.formats import format_sync
from sewall.report import Result, figure, table
from sewall.selection.simulation.experiment import SimulatedExperiment
from sewall.selection.simulation.options import ExperimentSetup
from sewall.selection.simulation.plots import plot_genome, plot_response, plot_trajectories

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _has_targets(result: SimulationResult) -> bool:
    return not result.experiment.truth.is_empty()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SimulationResult(Result):
    """A simulated experiment: the ``counts`` and ``design`` that ``scan`` takes, and the true targets in ``truth``."""

    setup: ExperimentSetup
    experiment: SimulatedExperiment

    @property
    def counts(self) -> TimeSeries:
        """Read counts of every founder SNP in every sample."""
        return self.experiment.series

    @property
    @table("design")
    def design(self) -> pl.DataFrame:
        """One row per sample, in the column order of ``counts``."""
        return self.experiment.design

    @property
    def phenotypes(self) -> pl.DataFrame:
        """One row per individual of each sequenced generation, before selection."""
        return self.experiment.phenotypes

    @property
    @table("truth")
    def truth(self) -> pl.DataFrame:
        """One row per target. ``end_freq`` is the mean final frequency over the selected lines."""
        return self.experiment.truth.drop("row").with_columns(
            end_freq=self.selected_trajectories[:, -1].mean(axis=0).round(6)
        )

    @property
    def selected_trajectories(self) -> Floats:
        """Frequencies of the favoured alleles, of shape (selected line, sequenced generation, target)."""
        return self.experiment.trajectories[: self.setup.protocol.replicates]

    @property
    @table("trajectories")
    def trajectories(self) -> pl.DataFrame:
        """True frequencies of the favoured alleles, with one row per line, sequenced generation and target."""
        frequencies, truth = self.experiment.trajectories, self.experiment.truth
        line_indices, time_indices, target_indices = np.indices(frequencies.shape).reshape(3, frequencies.size)
        generations = np.take(self.setup.protocol.generations, time_indices)
        return truth.select("chrom", "pos")[target_indices].hstack(
            pl.DataFrame({"replicate": line_indices + 1, "generation": generations, "frequency": frequencies.ravel()})
        )

    @property
    def response_variable(self) -> str:
        """The column of ``phenotypes`` that measures the response to selection."""
        return "fitness" if self.setup.protocol.regime == "sweep" else "phenotype"

    @property
    def response(self) -> Floats:
        """Mean phenotype (mean fitness under sweeps), of shape (line, sequenced generation)."""
        means = self.phenotypes.group_by("replicate", "generation", maintain_order=True).agg(
            pl.mean(self.response_variable)
        )
        return means[self.response_variable].to_numpy().reshape(self.experiment.trajectories.shape[:2])

    @table("phenotypes")
    def _round_phenotypes(self) -> pl.DataFrame:
        return self.phenotypes.with_columns(pl.col(pl.Float64).round_sig_figs(7))

    @figure("trajectories", when=_has_targets)
    def plot_trajectories(self) -> Figure:
        """Plot the true frequencies in each line of the targets with the largest change."""
        self._require_targets()
        return plot_trajectories(self.experiment, self.setup.protocol)

    @figure("response", when=_has_targets)
    def plot_response(self) -> Figure:
        """Plot each line's mean phenotype (mean fitness under sweeps)."""
        self._require_targets()
        return plot_response(self.response, self.response_variable, self.experiment, self.setup.protocol)

    @figure("genome")
    def plot_genome(self) -> Figure:
        """Plot each SNP's allele frequency change, with the targets highlighted."""
        return plot_genome(self.experiment, self.setup.protocol)

    def _require_targets(self) -> None:
        if not _has_targets(self):
            raise InputError("This figure shows the response to selection, but no SNP was selected.")

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        yield "counts.sync.gz", format_sync(self.counts, self.setup.founders.reference_bases)

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self.summary()[0],
            "snps": len(self.counts),
            "samples": len(self.design),
            "targets": len(self.truth),
            "notes": self.setup.notes,
        }
