"""The summaries and report pages of the ``sewall scenarios`` commands."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import polars as pl

from sewall.abc import (
    build_check_section,
    build_estimation_sections,
    format_check_methods,
    format_estimates,
    format_estimation_caveats,
    format_estimation_headline,
    format_estimation_methods,
    format_prior_check_warning,
)
from sewall.core import format_count, format_list
from sewall.data import Marker, Migration, Pulse
from sewall.report import Block, FigureReference, Page, Section, build_result_page, summarise_result
from sewall.scenarios.loci.mutation import get_rate_specs
from sewall.scenarios.results import (
    HISTORY_FILE,
    CheckResult,
    ConversionResult,
    FittedScenario,
    GenotypesResult,
    RunResult,
    SimulationResult,
    StatisticsResult,
    format_figure_name,
)
from sewall.scenarios.study.io import STUDY_FILE
from sewall.scenarios.study.model import Study, StudyDesign

_MAX_LEADING_DIAGRAMS = 6  # more diagrams follow the diagnostics of the choice, which they would otherwise hide


@summarise_result.register
def _summarise_statistics(result: StatisticsResult) -> list[str]:
    return [f"The study can be simulated. Its genotypes give {format_count(len(result.statistics), 'statistic')}."]


@summarise_result.register
def _summarise_conversion(result: ConversionResult) -> list[str]:
    scenarios = format_count(len(result.study.scenarios), "scenario")
    return [f"Wrote {STUDY_FILE}, with {scenarios}, and a copy of the data."]


@summarise_result.register
def _summarise_simulation(result: SimulationResult) -> list[str]:
    return [repr(result.table)]


@summarise_result.register
def _summarise_fit(fitted: FittedScenario) -> list[str]:
    estimate = fitted.estimate
    estimate_lines = format_estimates(estimate) if estimate and estimate.prior_check.fits.all() else []
    return [*_format_fit_headlines(fitted), *estimate_lines]


@summarise_result.register
def _summarise_run(result: RunResult) -> list[str]:
    lines = [line for component in result.components for line in component.summary()]
    return [*lines, *result.estimation_failures] or _summarise_simulation(result)


@summarise_result.register
def _summarise_check(result: CheckResult) -> list[str]:
    return _format_check_outcome(result.fitted)


@summarise_result.register
def _summarise_genotypes(result: GenotypesResult) -> list[str]:
    return [
        f"Simulated {format_count(len(result.parameter_draws), 'data set')} under scenario {result.scenario.name}.",
        "values.tsv lists the files, with their true parameters.",
    ]


@build_result_page.register
def _build_study_page(result: StatisticsResult) -> Page:
    return Page(
        title=f"Study: {result.study.name}",
        answer=result.summary()[0],
        details=[result.study.describe()],
        sections=[build_scenarios_section(result.study, {}), *_build_input_sections(result)],
    )


@build_result_page.register
def _build_conversion_page(result: ConversionResult) -> Page:
    return replace(_build_study_page(result), title=f"Converted project: {result.study.name}")


@build_result_page.register
def _build_simulation_page(result: SimulationResult) -> Page:
    return replace(_build_study_page(result), methods=_describe_simulation_methods(result.study))


@build_result_page.register
def _build_fit_page(fitted: FittedScenario) -> Page:
    answer, *details = _format_check_outcome(fitted)
    return Page(
        title=f"Model check: {fitted.study.name}",
        answer=answer,
        is_warning=not fitted.check.passes or bool(fitted.estimate and not fitted.estimate.prior_check.fits.all()),
        details=details,
        sections=[build_check_section(fitted.check, fitted.study.statistic_descriptions), *_build_fit_sections(fitted)],
        methods=describe_fit_methods(fitted),
    )


@build_result_page.register
def _build_check_page(result: CheckResult) -> Page:
    return _build_fit_page(result.fitted)


@build_result_page.register
def _build_run_page(result: RunResult) -> Page:
    study, choice, fitted = result.study, result.choice, result.fitted
    choice_page = choice.build_page() if choice else Page(title="", answer="")
    # Unlike the summary, these lines omit the estimates, which the page has as a table.
    lines = [*(choice.summary() if choice else []), *(_format_fit_headlines(fitted) if fitted else [])]
    answer, *details = *lines, *result.estimation_failures
    sections = [_add_statistic_descriptions(study, section) for section in _order_run_sections(result, choice_page)]
    methods = [
        _describe_simulation_methods(study),
        choice_page.methods,
        _describe_inference_methods(fitted) if fitted else "",
    ]
    return Page(
        title=f"{'Scenario choice' if choice else 'Fitted scenario'}: {study.name}",
        answer=answer,
        is_warning=choice_page.is_warning or (fitted is not None and not fitted.check.passes),
        details=details,
        sections=[*sections, *_build_input_sections(result)],
        methods=" ".join(filter(None, methods)),
    )


@build_result_page.register
def _build_genotypes_page(result: GenotypesResult) -> Page:
    sections = [Section("The true parameters", [result.values])]
    return Page(title=f"Simulated genotypes: {result.study.name}", answer=result.summary()[0], sections=sections)


def _format_fit_headlines(fitted: FittedScenario) -> list[str]:
    """Return the outcome of the posterior predictive check, and the headline of the estimates."""
    if fitted.estimate is None:
        return fitted.check.summary()
    lines = [*fitted.check.summary(), *format_estimation_headline(fitted.estimate)]
    if unidentified := [name for name, marginal in fitted.estimate.marginals.items() if not marginal.is_identified]:
        lines.append(
            f"Nothing fixes the scale, so SNPs give only ratios, and the priors determine "
            f"{format_list(unidentified, max_count=8)}. For absolute values, fix one size or date."
        )
    return lines


def _format_check_outcome(fitted: FittedScenario) -> list[str]:
    """Return the outcome of the posterior predictive check, preceded by any failure of the prior predictive check."""
    return [*(format_prior_check_warning(fitted.estimate) if fitted.estimate else []), *fitted.check.summary()]


def _order_run_sections(result: RunResult, choice_page: Page) -> list[Section]:
    """Interleave the sections of the choice and the fit, so that the estimates precede the diagnostics."""
    study, fitted, sections = result.study, result.fitted, list(choice_page.sections)
    diagrams = build_scenarios_section(
        study, result.choices[0].probabilities if result.choice and result.choices[0].fits else {}
    )
    sections.insert(1 if len(study.scenarios) <= _MAX_LEADING_DIAGRAMS else 3, diagrams)
    if fitted is None:
        return sections
    history, *estimates = _build_fit_sections(fitted)
    check = build_check_section(fitted.check, study.statistic_descriptions)
    if result.choice is None:
        return [history, check, *estimates, *sections]
    return [sections[0], history, check, *estimates[:1], *sections[1:], *estimates[1:]]


def _build_fit_sections(fitted: FittedScenario) -> list[Section]:
    """Return the section of the fitted history, followed by those of the estimates."""
    caption = (
        "The history at the posterior medians, with the 90 % intervals of the times. Widths are proportional to "
        f"population sizes, and green arrows are gene flow. {HISTORY_FILE} holds this history in the Demes format."
    )
    estimate = fitted.estimate
    caveats = format_estimation_caveats(estimate) + estimate.notes if estimate else []
    history = Section(
        "The fitted history", [FigureReference("history", caption), *([" ".join(caveats)] if caveats else [])]
    )
    sections = build_estimation_sections(estimate) if estimate else []
    if sections and (descriptions := _describe_mutation_parameters(fitted.study)):
        sections[0] = replace(sections[0], blocks=[*sections[0].blocks, descriptions])
    return [history, *sections]


def build_scenarios_section(study: StudyDesign, probabilities: Mapping[str, float]) -> Section:
    """Return the scenario diagrams, in decreasing order of the posterior ``probabilities``, which may be empty."""
    total_weight = sum(scenario.weight for scenario in study.scenarios)
    ranked = sorted(enumerate(study.scenarios), key=lambda pair: -probabilities.get(pair[1].name, -1))
    diagrams = []
    for scenario_index, scenario in ranked:
        caption = f"Scenario {scenario.name}: prior probability {scenario.weight / total_weight:.2f}"
        if scenario.name in probabilities:
            caption += f", posterior {probabilities[scenario.name]:.2f}"
        diagrams.append(FigureReference(format_figure_name(scenario_index), f"{caption}."))
    legend = (
        "Time runs downward, in the order of the prior medians and not to scale. Wider bars are larger populations, "
        "orange ones are bottlenecks, and grey ones were not sampled. Arrows lead from source to founded population."
    )
    if any(isinstance(event, Migration | Pulse) for scenario in study.scenarios for event in scenario.history.events):
        legend += " Green arrows are gene flow: dashed for a pulse, and in a pale band for continuous migration."
    return Section("The scenarios", [legend, diagrams])


def _build_input_sections(result: StatisticsResult) -> list[Section]:
    """Return the sections on the samples and loci, the priors, and the observed statistics."""
    study = result.study
    conditions = dict.fromkeys(str(item) for scenario in study.scenarios for item in scenario.priors.conditions)
    remarks = [f"Conditions: {'; '.join(conditions)}." if conditions else "", _describe_mutation_parameters(study)]
    if study.filters is None:
        loci = study.tabulate_loci()
        legend = "A name gives the family, the locus group and the samples: FST_1_2.3 is of group 1, samples 2 and 3."
    else:
        loci = study.filters
        legend = "A name gives the family and the samples: FST2m_2.3 is the FST of samples 2 and 3, over all loci."
    return [
        Section("Samples and loci", [study.describe(), *study.notes, study.tabulate_samples(), loci]),
        Section("Prior distributions", [study.tabulate_priors(), *filter(None, remarks)]),
        _add_statistic_descriptions(study, Section("Observed statistics", [legend, result.statistics])),
    ]


def _add_statistic_descriptions(study: Study, section: Section) -> Section:
    """Return ``section`` with the column ``meaning`` added to each table that has the column ``statistic``."""

    def add_description_column(block: Block) -> Block:
        if not isinstance(block, pl.DataFrame) or "statistic" not in block.columns:
            return block
        return block.with_columns(meaning=pl.col("statistic").replace_strict(study.statistic_descriptions, default=""))

    return Section(section.title, [add_description_column(block) for block in section.blocks])


def _describe_mutation_parameters(study: Study) -> str:
    """Explain the mutation parameters that have DIYABC's names. The result is empty if there are none."""
    descriptions = [
        f"{rate.name} is the {spec.description}"
        for group in study.groups
        for rate, spec in zip(group.rates, get_rate_specs(cast(Marker, group.marker)), strict=False)
        if rate.name == f"{spec.column}_{group.number}"
    ]
    return f"As means over the loci of a group, {format_list(descriptions)}." if descriptions else ""


def describe_fit_methods(fitted: FittedScenario) -> str:
    """Return the methods text on the simulations, the estimation and the posterior predictive check."""
    return f"{_describe_simulation_methods(fitted.study)} {_describe_inference_methods(fitted)}"


def _describe_inference_methods(fitted: FittedScenario) -> str:
    check_methods = format_check_methods(fitted.check)
    return f"{format_estimation_methods(fitted.estimate)} {check_methods}" if fitted.estimate else check_methods


def _describe_simulation_methods(study: Study) -> str:
    mutation_models = format_list(group.describe_mutation_model() for group in study.groups)
    return (
        f"We simulated genotypes for {format_count(len(study.samples), 'sample')} under "
        f"{format_count(len(study.scenarios), 'scenario')}, with the observed pattern of missing data. Genealogies "
        "followed the coalescent (Kingman 1982) or, where lineages were many relative to the population size, a "
        f"discrete-generation Wright-Fisher model. Mutation followed {mutation_models}. "
        "Data sets were summarised by the statistics of DIYABC (Collin et al. 2021)."
    )
