"""The stages of ``scenarios run``: simulation, scenario choice, and the fit of the selected scenario."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sewall.abc import ChoiceConfig, EstimationConfig, SimulationDesign, build_table, open_stored_table, select_scenario
from sewall.core import (
    InputError,
    OutputDirectory,
    RunContext,
    format_count,
    format_list,
    log_message,
    matches_fingerprint,
)
from sewall.report import format_aligned
from sewall.scenarios.model_check import check_scenario, estimate_scenario
from sewall.scenarios.results import RunResult, SimulationResult
from sewall.scenarios.simulator import build_study_source, build_table_design
from sewall.scenarios.study.model import Study, StudyDesign

_MAX_DISPLAYED_LOCI = 30


def log_study(study: Study) -> None:
    """Log how the study was parsed: its size, its loci or SNP filters, and its notes."""
    loci = study.tabulate_loci() if study.filters is None else study.filters
    log_message(f"{study.describe()}\n\n{format_aligned(loci, _MAX_DISPLAYED_LOCI)}\n")
    for note in study.notes:
        log_message(note)


def validate_derived_parameters(study: StudyDesign, derived: Mapping[str, str]) -> None:
    """Raise ``InputError`` if no scenario has all the parameters of one of the expressions in ``derived``."""
    for name, expression_text in derived.items():
        if not any(name in scenario.filter_derived(derived) for scenario in study.scenarios):
            names = sorted({name for scenario in study.scenarios for name in scenario.priors.varying_parameters})
            raise InputError(
                f"--derived: no scenario has all the parameters of {expression_text}. "
                f"Use {format_list(names, max_count=40)}."
            )


def select_table_design(study: Study, output: OutputDirectory | None) -> SimulationDesign:
    """Return the study's table design, or that of a table in ``output`` that only has additional statistics."""
    stored = open_stored_table(output.path) if output else None
    if stored and set(study.statistics) < set(stored.manifest.statistics) <= study.available_statistics:
        superset_design = build_table_design(replace(study, statistics=tuple(stored.manifest.statistics)))
        if matches_fingerprint(stored.manifest.fingerprint, superset_design.fingerprint):
            return superset_design
    return build_table_design(study)


def start_run(context: RunContext, study: Study, settings: Mapping[str, Any], *, is_random: bool = True) -> None:
    """Start the run, with the study's files, content and statistics in its provenance."""
    context.start(
        settings={**settings, "statistics": study.statistics, **study.input_options},
        inputs=study.inputs,
        content=study.compute_content_fingerprints(),
        is_random=is_random,
    )


def simulate_study(study: Study, design: SimulationDesign, row_count: int, context: RunContext) -> SimulationResult:
    """Build, resume or extend the reference table of ``design`` to ``row_count`` rows."""
    log_message(f"Simulating {row_count:,} data sets under {format_count(len(study.scenarios), 'scenario')}.")
    table = build_table(design, row_count, context)
    statistics = study.tabulate_observed_statistics(context.workers)
    return SimulationResult(provenance=context.provenance, study=study, statistics=statistics, table=table)


def choose_scenario(simulation: SimulationResult, config: ChoiceConfig | None, context: RunContext) -> RunResult:
    """Return the result of the scenario choice. ``config`` is None if the study has only one scenario."""
    study, table = simulation.study, simulation.table
    choice = select_scenario(build_study_source(study, table), config, context) if config else None
    return RunResult(
        provenance=simulation.provenance, study=study, statistics=simulation.statistics, table=table, choice=choice
    )


def add_fitted_scenario(
    result: RunResult, config: EstimationConfig, check_row_count: int, context: RunContext
) -> RunResult:
    """Return ``result`` with the selected scenario estimated, and checked on ``check_row_count`` simulations.

    If estimation is impossible, as with too few rows, the error becomes a note so that the choice is not lost.
    """
    study = result.study
    scenario = study.get_scenario(_select_best_scenario(result, context))
    config = replace(config, scenario=scenario.name, derived=scenario.filter_derived(config.derived))
    log_message(f"Estimating the parameters of scenario {scenario.name}.")
    try:
        estimate = estimate_scenario(study, result.table, config, context)
    except InputError as error:
        return replace(result, estimation_failures=(f"No parameters were estimated. {error}",))
    return replace(result, fitted=check_scenario(study, scenario, estimate, check_row_count, context))


def _select_best_scenario(result: RunResult, context: RunContext) -> str:
    """Return the selected scenario or, if a group was selected, the result of a second choice among its members."""
    if result.choice is None:
        return result.chosen
    members = result.choice.config.classes[result.chosen]
    if len(members) == 1:
        return members[0]
    config = replace(result.choice.config, classes={name: [name] for name in members}, replicate_count=1)
    return select_scenario(build_study_source(result.study, result.table), config, context).choices[0].chosen
