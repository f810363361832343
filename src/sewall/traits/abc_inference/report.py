"""The summary and the report page of ``traits abc``, assembled from those of model choice, estimation and the check."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from sewall.abc import (
    EstimateResult,
    build_check_section,
    build_estimation_sections,
    format_check_methods,
    format_choices,
    format_estimates,
    format_estimation_caveats,
    format_estimation_headline,
    format_estimation_methods,
    format_prior_error,
)
from sewall.core import format_list
from sewall.report import Page, Section, build_result_page, format_cell, summarise_result
from sewall.traits.abc_inference.bounds import BOUNDED
from sewall.traits.abc_inference.io import TraitObservations
from sewall.traits.abc_inference.models import MODEL_NAMES
from sewall.traits.abc_inference.results import TraitAbcResult
from sewall.traits.abc_inference.simulator import MAX_SUMMARISED_TREES
from sewall.traits.abc_inference.summaries import STATISTIC_DESCRIPTIONS
from sewall.traits.models.gaussian import ERROR_VARIANCE


@summarise_result.register
def _summarise_trait_abc(result: TraitAbcResult) -> list[str]:
    return _format_conclusions(result, list_estimates=True)


def _format_conclusions(result: TraitAbcResult, *, list_estimates: bool) -> list[str]:
    """Return the headline, then sentences on the choice, the estimates, the check and the input."""
    lines = [*format_choices(result.choice), format_prior_error(result.choice)] if result.choice else []
    if estimate := result.estimate:
        lines += format_estimation_headline(estimate)
        if list_estimates and estimate.prior_check.fits.all():
            lines += format_estimates(estimate)
        if result.chosen == BOUNDED:
            lines += _format_uninformed_bounds(result.data, estimate)
        lines += format_estimation_caveats(estimate)
    # A failed check directly follows the headline.
    lines.insert(len(lines) if result.check.passes else 1, result.check.summary()[0])
    if not result.check.passes and ERROR_VARIANCE not in result.model_priors[result.chosen].distributions:
        lines.append("Measurement error in the tip values can also cause a lack of fit. Try --measurement-error.")
    return [*lines, *result.notes]


def _format_uninformed_bounds(data: TraitObservations, estimate: EstimateResult) -> list[str]:
    """Return a sentence for each uninformed bound, with the most extreme tip value on its side."""
    sides = {"lower": ("below", np.nanmin(data.means)), "upper": ("above", np.nanmax(data.means))}
    return [
        f"The tips reach {format_cell(float(limit))}, but do not show how far {side} that the {name} bound lies."
        for name, (side, limit) in sides.items()
        if name in estimate.uninformed
    ]


@build_result_page.register
def _build_trait_abc_page(result: TraitAbcResult) -> Page:
    headline, *details = _format_conclusions(result, list_estimates=False)
    choice_page = result.choice.build_page() if result.choice else Page(title="", answer="")
    estimation_sections = build_estimation_sections(result.estimate) if result.estimate else []
    probability_sections = [section for section in choice_page.sections if section.title == "Probabilities"]
    model_table = result.models.with_columns(pl.col("probability").round(3))
    methods = [
        _format_simulation_methods(result),
        choice_page.methods,
        format_estimation_methods(result.estimate) if result.estimate else "",
        format_check_methods(result.check),
    ]
    fails_prior_check = result.estimate is not None and not result.estimate.prior_check.fits.all()
    return Page(
        title=f"Trait evolution by ABC: {result.data.trait}",
        answer=headline,
        is_warning=choice_page.is_warning or fails_prior_check or not result.check.passes,
        details=details,
        sections=[
            *(replace(section, blocks=[section.blocks[0], model_table]) for section in probability_sections),
            *estimation_sections[:1],
            build_check_section(result.check, STATISTIC_DESCRIPTIONS),
            *(section for section in choice_page.sections if section not in probability_sections),
            *estimation_sections[1:],
            _build_prior_section(result),
            _build_data_section(result),
        ],
        methods=" ".join(filter(None, methods)),
    )


def _build_prior_section(result: TraitAbcResult) -> Section:
    rounded_priors = result.priors["prior"].map_elements(_round_numbers, pl.String)
    groups = result.priors.with_columns(rounded_priors).group_by("parameter", "prior", maintain_order=True)
    explanation = (
        "Default priors scale with the tree height and the trait's standard deviation. A model's posterior probability "
        "depends on its priors, and wider ones lower it. Change them with --priors."
    )
    return Section("Prior distributions", [explanation, groups.agg(models=pl.col("model").str.join(", "))])


def _round_numbers(text: str) -> str:
    """Round each decimal number in ``text`` to four significant digits."""
    return re.sub(r"\d+\.\d+(e[-+]\d+)?", lambda match: f"{float(match[0]):.4g}", text)


def _build_data_section(result: TraitAbcResult) -> Section:
    families = list(dict.fromkeys(name.split("_")[0] for name in result.statistics["statistic"]))
    table = pl.DataFrame({"statistics": families, "meaning": [STATISTIC_DESCRIPTIONS[name] for name in families]})
    return Section("Data and summary statistics", [result.data.describe_data(), table])


def _format_simulation_methods(result: TraitAbcResult) -> str:
    models = format_list(map(result.naming.format_name, result.model_priors), max_count=len(MODEL_NAMES) + 1)
    sentences = [
        f"We simulated the trait on the tree under {models}, and summarised it by the distribution of its values "
        "and of its independent contrasts (Felsenstein 1985)."
    ]
    if result.data.has_clades:
        sentences.append(
            "Within each clade we sampled birth-death trees of its age and richness, and recorded the mean and the "
            "variance of their species (Slater et al. 2012)."
        )
    if (tree_count := len(result.data.trees)) > 1:
        sentences.append(
            f"Simulations drew from a sample of {tree_count:,} trees, and summary statistics were averaged over "
            f"{min(tree_count, MAX_SUMMARISED_TREES)} of them."
        )
    if result.chosen == BOUNDED:
        sentences.append(
            "Unless the trait had measurement error, bounds that would exclude a tip were omitted from the estimation "
            "and from the plotted prior."
        )
    return " ".join(sentences)
