"""Figures of a simulated experiment."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sewall.core import Floats
from sewall.forward import StabilisingRegime, get_scheduled_value
from sewall.report import ACCENT_COLOUR, ALERT_COLOUR, MUTED_COLOUR, TEXT_COLOUR, create_figure, shorten_label
from sewall.selection.inputs.genome import Genome
from sewall.selection.plots import ManhattanTrack, add_frequency_panels, plot_manhattan
from sewall.selection.simulation.config import Protocol
from sewall.selection.simulation.experiment import SimulatedExperiment

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANEL_COUNT = 12

_MAX_COLUMN_COUNT = 4
_MAX_LINE_COUNT = 50  # per treatment


def plot_trajectories(experiment: SimulatedExperiment, protocol: Protocol) -> Figure:
    """Plot the true allele frequencies of the targets with the largest mean change, one panel per target."""
    trajectories, truth = experiment.trajectories, experiment.truth
    frequency_changes = np.abs(trajectories[: protocol.replicates, -1].mean(axis=0) - truth["start_freq"].to_numpy())
    target_indices = np.sort(np.argsort(-frequency_changes, kind="stable")[:MAX_PANEL_COUNT])
    effect_column, titles = "s" if "s" in truth.columns else "effect", []
    for site in truth[target_indices].to_dicts():
        effect_label = "" if site[effect_column] is None else f"\n{effect_column} = {site[effect_column]:.2g}"
        titles.append(f"{shorten_label(site['chrom'], 10)}:{site['pos']} {site['favoured']}{effect_label}")
    column_count = min(len(target_indices), _MAX_COLUMN_COUNT)
    with create_figure(1 + 1.9 * column_count, 0.7 + 1.7 * -(-len(target_indices) // column_count)) as figure:
        for axes, target in zip(add_frequency_panels(figure, titles, column_count), target_indices, strict=True):
            _draw_replicates(axes, trajectories[:, :, target], protocol)
        figure.supxlabel("Generation", fontsize=9.5)
    return figure


def plot_response(means: Floats, variable: str, experiment: SimulatedExperiment, protocol: Protocol) -> Figure:
    """Plot the mean phenotype or fitness. ``means`` has shape (line, sequenced generation)."""
    with create_figure(8.6, 3.2) as figure:
        axes = figure.add_subplot()
        _draw_replicates(axes, means, protocol)
        if isinstance(experiment.regime, StabilisingRegime):
            generations = range(protocol.generations[0], protocol.generations[-1] + 1)
            optima = [
                get_scheduled_value(experiment.regime.curves, generation + 1).optimum for generation in generations
            ]
            axes.plot(generations, optima, color=ALERT_COLOUR, linestyle="--", drawstyle="steps-post", label="Optimum")
        axes.set(xlabel="Generation", ylabel=f"Mean {variable}")
        figure.legend(loc="outside right upper")
    return figure


def _draw_replicates(axes: Axes, values: Floats, protocol: Protocol) -> None:
    """Draw ``values`` of shape (line, sequenced generation), and their mean over the selected lines."""
    selected, controls = np.split(values, [protocol.replicates])
    for replicate_values, colour, label in (
        (controls, MUTED_COLOUR, "Control lines"),
        (selected, ACCENT_COLOUR, "Selected lines"),
    ):
        if len(replicate_values):
            artists = axes.plot(
                protocol.generations, replicate_values[:_MAX_LINE_COUNT].T, color=colour, linewidth=0.7, alpha=0.55
            )
            artists[0].set_label(label)
    axes.plot(
        protocol.generations,
        selected.mean(axis=0),
        ".-",
        color=TEXT_COLOUR,
        linewidth=1.3,
        label="Mean of selected lines",
    )


def plot_genome(experiment: SimulatedExperiment, protocol: Protocol) -> Figure:
    """Plot the absolute allele frequency change of each SNP along the genome, with the targets highlighted."""
    initial_frequencies, final_frequencies = (
        _compute_pooled_frequency(experiment, protocol, protocol.generations[index]) for index in (0, -1)
    )
    is_target = pl.int_range(len(initial_frequencies), eager=True).is_in(experiment.truth["row"].to_list())
    track = ManhattanTrack(
        "",
        "Change in frequency",
        pl.Series(np.abs(final_frequencies - initial_frequencies)),
        is_target,
        candidate_size=5,
    )
    return plot_manhattan(Genome.from_sites(experiment.series.sites), [track])


def _compute_pooled_frequency(experiment: SimulatedExperiment, protocol: Protocol, generation: int) -> Floats:
    """Return each SNP's read frequency over all selected lines in ``generation``; NaN where the coverage is 0."""
    design, series = experiment.design, experiment.series
    is_selected = design["replicate"].fill_null(1) <= protocol.replicates
    sample_mask = (is_selected & (design["generation"] == generation)).to_numpy()
    with np.errstate(invalid="ignore"):
        return np.asarray(series.carried[:, sample_mask].sum(axis=1) / series.coverage[:, sample_mask].sum(axis=1))
