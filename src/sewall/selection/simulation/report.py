"""Summary, report page and methods text of a simulated experiment."""

from collections.abc import Sequence

import numpy as np

from sewall import __version__
from sewall.core import format_count, format_list
from sewall.forward import StabilisingRegime, get_scheduled_value
from sewall.report import FigureReference, Page, Section, build_result_page, format_percent, summarise_result
from sewall.selection.simulation.options import ExperimentSetup
from sewall.selection.simulation.plots import MAX_PANEL_COUNT
from sewall.selection.simulation.results import SimulationResult

REGIME_NAMES = {
    "sweep": "selective sweeps",
    "truncating": "truncating selection",
    "stabilising": "stabilising selection",
}


@summarise_result.register
def _summarise_simulation(result: SimulationResult) -> list[str]:
    """Return the summary lines, headline first."""
    protocol, truth = result.setup.protocol, result.truth
    ploidy_name = "haploid" if result.setup.founders.ploidy == 1 else "diploid"
    controls = f" and {format_count(protocol.controls, 'control line')}" if protocol.controls else ""
    regime = f"{REGIME_NAMES[protocol.regime]} at {len(truth):,} of" if len(truth) else "drift alone at"
    individuals = format_count(protocol.population_size, ploidy_name)
    duration = format_count(protocol.generations[-1], "generation")
    lines = [
        f"Simulated {format_count(protocol.replicates, 'line')}{controls} of {individuals} for {duration}, with "
        f"{regime} {format_count(len(result.counts), 'SNP')}."
    ]
    if len(truth):
        final_frequencies = result.selected_trajectories[:, -1]
        fixed, lost = (format_percent(np.mean(final_frequencies == boundary)) for boundary in (1, 0))
        lines.append(
            f"The favoured alleles went from a mean frequency of {truth['start_freq'].to_numpy().mean():.2f} to "
            f"{final_frequencies.mean():.2f}; {fixed} were fixed and {lost} lost."
        )
        if len(protocol.generations) > 1:
            lines.append(_describe_response(result))
    return lines


def _describe_response(result: SimulationResult) -> str:
    """Return a sentence on the change in mean phenotype or fitness."""
    protocol, regime = result.setup.protocol, result.experiment.regime
    initial_mean, *_, final_mean = result.response[: protocol.replicates].mean(axis=0)
    optimum_clause = ""
    if isinstance(regime, StabilisingRegime):
        optimum_clause = f"; the optimum is {get_scheduled_value(regime.curves, protocol.generations[-1]).optimum:.3g}"
    return (
        f"The mean {result.response_variable} went from {initial_mean:.3g} in generation {protocol.generations[0]} "
        f"to {final_mean:.3g}{optimum_clause}."
    )


@build_result_page.register
def _build_simulation_page(result: SimulationResult) -> Page:
    """Return the report page."""
    headline, *details = _summarise_simulation(result)
    scan_hint = "To look for selection in these counts, run: sewall selection scan counts.sync.gz --design design.tsv"
    genome_figure = FigureReference(
        "genome",
        "Each SNP's change from the first sample to the last, in the reads of the selected lines together. Targets "
        "are coloured. Other SNPs change by drift, sequencing noise and hitchhiking.",
    )
    sections = [Section("Along the genome", [genome_figure])]
    if len(result.truth):
        targets_phrase = (
            f"the {MAX_PANEL_COUNT} targets that changed most" if len(result.truth) > MAX_PANEL_COUNT else "each target"
        )
        trajectory_figure = FigureReference(
            "trajectories", f"The true frequency of the favoured allele at {targets_phrase}, in each line."
        )
        response_figure = FigureReference(
            "response", f"The mean {result.response_variable} in each line, before selection."
        )
        sections = [
            Section("Response to selection", [response_figure, trajectory_figure]),
            *sections,
            Section("Targets", [result.truth]),
        ]
    return Page(
        title="A simulated selection experiment",
        answer=headline,
        details=[*details, *result.setup.notes, scan_hint],
        sections=sections,
        methods=f"{describe_simulation([result.setup])} {describe_sequencing(result.setup)}",
    )


def describe_simulation(setups: Sequence[ExperimentSetup]) -> str:
    """Return the methods text on the shared founders and breeding, followed by the selection in each of ``setups``."""
    sentences = [_describe_founders(setups[0]), _describe_breeding(setups[0])]
    for setup in setups:
        label = f"{setup.protocol.regime.capitalize()} regime: " if len(setups) > 1 else ""
        sentences.append(label + _describe_selection(setup))
    return " ".join(sentences)


def _describe_founders(setup: ExperimentSetup) -> str:
    """Return the methods text on the founders."""
    introduction = f"We simulated the experiment forward in time, individual by individual, with sewall {__version__}."
    if not (founder_config := setup.founder_config):
        return f"{introduction} The founders were {format_count(len(setup.founders.individuals), 'phased individual')}."
    inbred = ", and made each homozygous" if founder_config.inbred and setup.founders.ploidy == 2 else ""
    chromosomes = format_count(founder_config.chromosomes, "chromosome")
    return (
        f"{introduction} We drew {founder_config.haplotypes:,} founder haplotypes of {chromosomes} of "
        f"{founder_config.length / 1e6:g} Mb from the sequentially Markov coalescent (Marjoram and Wall 2006), with "
        f"4Nr = 1 over {founder_config.ld_distance:,g} bases{inbred}."
    )


def _describe_breeding(setup: ExperimentSetup) -> str:
    """Return the methods text on mating, recombination, population size and migration."""
    protocol, chromosome_ends = setup.protocol, setup.founders.chromosome_ends
    map_positions = setup.founders.map_positions
    map_lengths = map_positions[:, chromosome_ends - 1] - map_positions[:, [0, *chromosome_ends[:-1]]]
    female_cm, male_cm = 100 * map_lengths.sum(axis=1)
    male_cm *= protocol.male_recombination
    sexes = "Hermaphrodites" if protocol.males is None else f"Females and {format_percent(protocol.males)} males"
    selfing = f", with {format_percent(protocol.selfing)} selfing" if protocol.selfing else ""
    male_clause = f" in females and {male_cm:.1f} cM in males" if male_cm != female_cm else ""
    text = f"{sexes} mated at random{selfing}."
    text += f" Crossovers occurred without interference on {female_cm:.1f} cM{male_clause}."
    if protocol.size_changes:
        sizes = format_list(f"{size:,} in generation {generation}" for generation, size in protocol.size_changes)
        text += f" The population size became {sizes}."
    if migrant_count := sum(count for generation, count in protocol.migrants if generation <= protocol.generations[-1]):
        text += f" In all, {format_count(migrant_count, 'migrant')} from the founders replaced residents in each line."
    return text


def _describe_selection(setup: ExperimentSetup) -> str:
    """Return the methods text on the targets and the selection regime."""
    protocol = setup.protocol
    if not protocol.targets:
        return "No SNP was selected."
    min_frequency, max_frequency = protocol.start_frequencies
    sampling_clause = (
        "As in Vlachos et al. 2019, we sampled targets at random among alleles at frequencies of "
        f"{min_frequency:g} to {max_frequency:g}"
    )
    effects_clause = f"gave each s = {protocol.s:g} and h = {protocol.h:g}"
    if protocol.regime != "sweep":
        effects_clause = f"drew their effects from a gamma distribution of shape {protocol.effect_shape:g}"
    text = "The targets and their effects were given." if setup.targets else f"{sampling_clause}, and {effects_clause}."
    if protocol.regime == "sweep":
        return f"{text} Fitness was multiplicative across targets."
    text += f" The trait was additive, with a heritability of {protocol.heritability:g} in generation 0."
    if protocol.regime == "truncating":
        fractions = dict(((1, protocol.kept), *protocol.kept_changes))
        clauses = (
            f"the {'top' if fraction > 0 else 'bottom'} {format_percent(abs(fraction))} from generation {generation}"
            for generation, fraction in fractions.items()
        )
        return f"{text} The parents were {format_list(clauses)}."
    if protocol.curves:
        return f"{text} Fitness followed the given Gaussian functions."
    return (
        f"{text} Fitness followed a Gaussian function with its optimum {protocol.optimum:g} founder standard "
        f"deviations above the mean, and a width of {protocol.width:g}."
    )


def describe_sequencing(setup: ExperimentSetup) -> str:
    """Return the methods text on pool sequencing."""
    protocol = setup.protocol
    pools = (
        f"pools of {format_count(protocol.pool_individuals, 'individual')}"
        if protocol.pool_individuals
        else "the whole lines"
    )
    samples = f"{pools} in generations {format_list(protocol.generations, max_count=12)}"
    if protocol.exact_counts:
        return f"We counted the alleles in {samples}."
    depth = f"a coverage of {protocol.coverage:,}"
    if protocol.unevenness:
        depth = f"Poisson depths, whose means were {protocol.coverage:,} with a CV of {protocol.unevenness:g}"
    return f"We drew binomial reads from {samples}, at {depth}."
