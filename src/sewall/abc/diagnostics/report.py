"""The summary, report section and methods text of the predictive checks."""

from collections.abc import Mapping

import polars as pl

from sewall.abc.diagnostics.results import PosteriorPredictiveCheck
from sewall.abc.diagnostics.tail_probabilities import FALSE_ALARM_RATE
from sewall.core import format_count, format_list
from sewall.report import (
    FigureReference,
    Page,
    Section,
    build_result_page,
    format_cell,
    format_percent,
    summarise_result,
)

OUTLIER_TABLE_CAPTION = (
    "The most outlying statistics. One that lies within its simulated range is improbable given the other statistics."
)

_MAX_LISTED_STATISTICS = 10


@summarise_result.register
def _summarise_check(check: PosteriorPredictiveCheck) -> list[str]:
    subject, outliers = f"The fitted {check.naming.noun}", check.outlying_statistics
    tested = f"{format_count(len(check.statistics), 'statistic')} that it was not fitted to"
    if check.passes:
        return [f"{subject} passes its check: none of the {tested} is clearly off."]
    cause = check.likely_cause or f"The true {check.naming.process_noun} probably differs from it."
    return [
        f"{subject} fails its check: it misses {len(outliers):,} of the {tested}, above all "
        f"{format_list(outliers, max_count=4)}. {_format_misfit(check)} {cause}"
    ]


def _format_misfit(check: PosteriorPredictiveCheck) -> str:
    """Return a sentence on the size of the misfit in the most significant statistic."""
    name, observed, mean, z_score = check.statistics["statistic", "observed", "mean", "z"].row(0)
    observed, mean = (format_cell(float(f"{value:.3g}")) for value in (observed, mean))
    if z_score is None:
        return f"{name} is {observed}, but {mean} in every simulation."
    return f"{name} is {observed} where {mean} is expected, a difference of {abs(z_score):.1f} standard deviations."


@build_result_page.register
def _build_check_page(check: PosteriorPredictiveCheck) -> Page:
    return Page(
        title="Model check",
        answer=check.summary()[0],
        is_warning=not check.passes,
        sections=[build_check_section(check, {})],
        methods=format_check_methods(check),
    )


def build_check_section(check: PosteriorPredictiveCheck, descriptions: Mapping[str, str]) -> Section:
    """Build the report section. ``descriptions`` has the meaning of each statistic or family of statistics."""
    text = (
        f"{check.row_count:,} data sets were simulated from the posterior of "
        f"{check.naming.format_name(check.model_name)}. Of {format_count(len(check.statistics), 'statistic')} that "
        f"took no part in the fit, the tail probability is under 5 % for {check.tail_count or 'none'}. Correction for "
        f"multiple tests leaves {len(check.outlying_statistics) or 'none'} (q of {FALSE_ALARM_RATE:g} or less). "
        f"Passing does not prove a {check.naming.noun}: others may pass too."
    )
    caption = (
        "Left: the simulations (dots) and the observed data (star) on the principal components of the simulations. "
        "Right: the most extreme statistics, against their central 95 % posterior predictive intervals."
    )
    table = check.statistics.head(_MAX_LISTED_STATISTICS)["statistic", "observed", "mean", "z", "tail_probability", "q"]
    meanings = [descriptions.get(name) or descriptions.get(name.split("_")[0], "") for name in table["statistic"]]
    table = table.with_columns(meaning=pl.Series(meanings))
    return Section("Posterior predictive check", [text, FigureReference("check", caption), table])


def format_check_methods(check: PosteriorPredictiveCheck) -> str:
    """Return the sentence on the check for a report's methods."""
    return (
        "We ran a posterior predictive check (Cornuet et al. 2010) on "
        f"{format_count(len(check.statistics), 'statistic')} not used for the fit, with {check.row_count:,} data sets "
        "simulated from the joint posterior, and calibrated the smallest q-value of the two-sided tests (Benjamini and "
        f"Hochberg 1995) on those data sets, for a false alarm rate of {format_percent(FALSE_ALARM_RATE)}."
    )
