"""Summary lines and report sections of a parameter estimation."""

import itertools
import math
from collections.abc import Mapping

import polars as pl

from sewall import __version__
from sewall.abc.diagnostics.prior_check import select_outlier_rows
from sewall.abc.diagnostics.report import OUTLIER_TABLE_CAPTION
from sewall.abc.estimation.config import DEFAULT_KEY
from sewall.abc.estimation.marginals import Marginal
from sewall.abc.estimation.plots import MAX_PANEL_COUNT, MAX_PLOTTED_DATASETS
from sewall.abc.estimation.predictors import MAX_INPUT_COUNT
from sewall.abc.estimation.prior_comparison import MAX_INFORMED_PRIOR_MASS
from sewall.abc.estimation.results import EstimateResult
from sewall.core import format_count, format_list
from sewall.ml import BIN_COUNT, FOLD_COUNT, REGRESSOR_HIDDEN_SIZES
from sewall.report import (
    Block,
    FigureReference,
    Page,
    Section,
    build_result_page,
    format_cell,
    format_percent,
    summarise_result,
)

_MAX_LISTED_PARAMETERS = 12
_SMALL_TABLE_ROWS = 1000
_MIN_COVERAGE = 0.87
_REPORT_COLUMNS = (
    "observed",
    "parameter",
    "mean",
    "median",
    "mode",
    "q05",
    "q95",
    "prior_q05",
    "prior_q95",
    "informed",
    "at_bound",
)


@summarise_result.register
def _summarise_estimates(result: EstimateResult) -> list[str]:
    return [
        *format_estimation_headline(result),
        *format_estimates(result),
        *format_estimation_caveats(result),
        *result.notes,
    ]


def format_estimation_headline(result: EstimateResult) -> list[str]:
    """Return the headline, preceded by a warning if a data set fails the prior predictive check."""
    informed_count, parameter_count = len(result.marginals) - len(result.uninformed), len(result.marginals)
    if parameter_count == 1:
        claim = f"{'inform' if informed_count else 'say next to nothing about'} {format_list(result.marginals)}"
    elif informed_count == parameter_count:
        claim = "inform both parameters" if parameter_count == 2 else f"inform all {parameter_count} parameters"
    else:
        claim = f"inform {informed_count or 'none'} of the {parameter_count} parameters"
    headline = f"The data {claim}{_format_scenario_suffix(result)}."
    return [*format_prior_check_warning(result), " ".join([headline, *format_bound_warning(result.marginals)])]


def format_bound_warning(marginals: Mapping[str, Marginal]) -> list[str]:
    """Return a line that names the posteriors at a bound of their prior in any data set, and otherwise no line."""
    bounds = [
        f"{name} ({side} near {format_cell(float(f'{bound:.3g}'))})"
        for name, marginal in marginals.items()
        for side, bound, is_open in zip(
            ("minimum", "maximum"), (marginal.prior.minimum, marginal.prior.maximum), marginal.is_open, strict=True
        )
        if is_open.any()
    ]
    if not bounds:
        return []
    return [
        f"The posterior is pressed against a bound of the prior for {format_list(bounds, max_count=8)}, so the true "
        "value may lie beyond it. Widen the prior if such values are possible."
    ]


def format_estimate(name: str, marginal: Marginal) -> str:
    """Return a line with the median and the 90 % interval of the first data set, open at a bound of the prior."""
    lower, median, upper = (
        format_cell(float(marginal.posteriors.get_quantile(level)[0])) for level in (0.05, 0.5, 0.95)
    )
    is_lower_open, is_upper_open = marginal.is_open[:, 0]
    lower, upper = lower + " or less" * bool(is_lower_open), upper + " or more" * bool(is_upper_open)
    return f"  {name}: {median} (90 % interval {lower} to {upper})"


def _format_scenario_suffix(result: EstimateResult) -> str:
    return f" of {result.naming.format_name(result.scenario)}" if result.has_other_scenarios else ""


def format_prior_check_warning(result: EstimateResult) -> list[str]:
    """Return a warning line if a data set fails the prior predictive check, and otherwise no line."""
    model = result.naming.format_name(result.scenario) if result.has_other_scenarios else "the model"
    if not (rejected := list(itertools.compress(result.labels, ~result.prior_check.fits))):
        return []
    if len(result.labels) > 1:
        return [
            f"{len(rejected):,} of the {len(result.labels):,} data sets lie outside what {model} produces, so their "
            f"estimates cannot be trusted: {format_list(rejected, max_count=4)}."
        ]
    return [
        f"These estimates cannot be trusted: the observed statistics lie outside what {model} produces, above all "
        f"{format_list(result.prior_check.outlying_statistics[0], max_count=5)}. Check the data, or widen the priors."
    ]


def format_estimates(result: EstimateResult) -> list[str]:
    """Return a line for each of the best-informed parameters of the first data set."""
    informed = [name for name, marginal in result.marginals.items() if marginal.is_informed[0]]
    listed_names = sorted(informed, key=lambda name: -result.marginals[name].accuracy.gain)[:_MAX_LISTED_PARAMETERS]
    lines = [format_estimate(name, result.marginals[name]) for name in informed if name in listed_names]
    if lines and len(result.labels) > 1:
        lines.insert(0, f"For {result.labels[0]}, the first of {len(result.labels):,} data sets:")
    if len(informed) > _MAX_LISTED_PARAMETERS or len(result.labels) > 1:
        lines.append("parameters.tsv has the others.")
    return lines


def format_estimation_caveats(result: EstimateResult) -> list[str]:
    """Return lines on uninformed parameters, interval coverage and table size."""
    errors, lines = result.errors, []
    uninformed = [name for name in result.uninformed if result.marginals[name].is_identified]
    if 0 < len(uninformed) < len(errors):
        lines.append(f"The data say next to nothing about {format_list(uninformed, max_count=20)}: the prior stands.")
    min_coverage, max_coverage = (format_percent(round(coverage, 2)) for coverage in errors["coverage"].sort()[[0, -1]])
    lines.append(
        f"For data simulated from the priors, the 90 % intervals hold the true value "
        f"{min_coverage if min_coverage == max_coverage else f'{min_coverage[:-2]} to {max_coverage}'} of the time."
    )
    sampling_margin = 2 * math.sqrt(0.9 * 0.1 / errors["tested"][0])
    if undercovered := errors.filter(pl.col("coverage") < _MIN_COVERAGE - sampling_margin)["parameter"].to_list():
        remedy = "Simulate more" if result.accepted_count is None else "Raise --nearest, or use the default method"
        lines.append(f"They are too narrow for {format_list(undercovered)}. {remedy}.")
    if result.row_count < _SMALL_TABLE_ROWS:
        lines.append(
            f"With only {result.row_count:,} rows, the table may hide what the data could tell. Simulate more."
        )
    return lines


@build_result_page.register
def _build_estimation_page(result: EstimateResult) -> Page:
    headline, *details = format_estimation_headline(result)
    return Page(
        title="Parameter estimation",
        answer=headline,
        is_warning=not result.prior_check.fits.all(),
        details=[*details, *format_estimation_caveats(result), *result.notes],
        sections=build_estimation_sections(result),
        methods=format_estimation_methods(result),
    )


def build_estimation_sections(result: EstimateResult) -> list[Section]:
    """Return the sections on the estimates, on their accuracy and, if it fails, on the prior predictive check."""
    return [
        _build_estimates_section(result),
        _build_accuracy_section(result),
        *([] if result.prior_check.fits.all() else [_build_outlier_section(result)]),
    ]


def _build_estimates_section(result: EstimateResult) -> Section:
    caption = (
        "Priors (grey) and posteriors, with the median and the 90 % credible interval below. Where the scale is "
        "logarithmic, so is the density. A panel shows only part of a prior that is far wider than the posterior. "
        f"A parameter is informed if 90 % of its posterior lies within {format_percent(MAX_INFORMED_PRIOR_MASS)} of "
        "its prior, and the method beats the prior on simulated data. An arrowhead marks an open interval, whose end "
        "is set by a bound of the prior and not by the data."
    )
    if len(result.labels) > MAX_PLOTTED_DATASETS or len(result.marginals) > MAX_PANEL_COUNT:
        caption += f" At most {MAX_PLOTTED_DATASETS} data sets and {MAX_PANEL_COUNT} parameters are drawn."
    table = result.parameters.select(_REPORT_COLUMNS[len(result.labels) == 1 :])
    blocks: list[Block] = [FigureReference("parameters", caption), table]
    if derived := [f"{name} = {text}" for name, text in result.config.derived.items() if name != text]:
        blocks.append(f"Derived from the others: {format_list(derived, max_count=50)}.")
    return Section(f"Parameters{_format_scenario_suffix(result)}", blocks)


def _build_accuracy_section(result: EstimateResult) -> Section:
    errors = result.errors
    text = (
        f"The parameters of {errors['tested'][0]:,} simulated data sets were estimated as if they were unknown. The "
        "root mean squared error of the posterior mean (rmse) would equal the prior's standard deviation if the data "
        "were uninformative; nmae is the mean absolute error relative to the true value. The gain is the relative "
        "improvement of the posterior over the prior, by the continuous ranked probability score. It is an average "
        "over the prior, and may be larger or smaller than the gain for the observed data."
    )
    caption = "The gain over the prior, and the coverage of the 90 % credible interval (with two standard errors)."
    return Section(
        "Accuracy and coverage", [text, FigureReference("parameter_errors", caption), errors.drop("tested", "informed")]
    )


def _build_outlier_section(result: EstimateResult) -> Section:
    table = select_outlier_rows(
        result.prior_check.statistics, zip(result.labels, result.prior_check.outlying_statistics, strict=True)
    )
    table = table.drop("observed") if len(result.labels) == 1 else table
    title = f"Outlying statistics under the priors{_format_scenario_suffix(result)}"
    return Section(title, [*format_prior_check_warning(result), OUTLIER_TABLE_CAPTION, table])


def format_estimation_methods(result: EstimateResult) -> str:
    """Return the sentences on the estimation for a report's methods."""
    coverage, test_count = result.errors["coverage"].to_numpy().mean(), result.errors["tested"][0]
    method = _format_forest_methods(result) if result.accepted_count is None else _format_rejection_methods(result)
    return (
        f"We estimated {format_count(len(result.marginals), 'parameter')}{_format_scenario_suffix(result)} by "
        f"approximate Bayesian computation in sewall {__version__}, with {result.row_count:,} simulated data sets and "
        f"{format_count(len(result.statistics), 'summary statistic')}. {method} For {test_count:,} simulated data "
        f"sets, each estimated without its own row, the 90 % credible intervals covered {format_percent(coverage)} of "
        "the true values on average."
    )


def _format_forest_methods(result: EstimateResult) -> str:
    forest = (
        f"a quantile regression forest of {result.config.tree_count:,} trees (Meinshausen 2006; Raynal et al. 2019)"
    )
    if result.config.method == "forest":
        return f"For each parameter, {forest} was grown on the statistics, discretised into at most {BIN_COUNT} bins."
    return (
        f"For each parameter, neural networks (hidden layers of {format_list(REGRESSOR_HIDDEN_SIZES)} units, "
        f"cross-fitted in {FOLD_COUNT} folds) predicted the mean and standard deviation of its normal score from at "
        f"most {MAX_INPUT_COUNT} statistics, chosen by forward selection. The distribution of the standardised "
        f"residuals came from {forest} on the networks' outputs and the most informative statistics. This use of "
        "networks is sewall's own."
    )


def _format_rejection_methods(result: EstimateResult) -> str:
    config = result.config
    text = (
        f"We accepted the {result.accepted_count:,} simulations nearest to the data, with each statistic scaled by "
        "its median absolute deviation"
    )
    if config.method == "rejection":
        return f"{text} (Beaumont et al. 2002)."
    named_transforms = [
        f"{transform} for {name}" for name, transform in config.transform.items() if name != DEFAULT_KEY
    ]
    transforms = format_list([*named_transforms, "otherwise " * bool(named_transforms) + config.transform[DEFAULT_KEY]])
    correction = ", corrected for unequal variances (Blum and François 2010)" * config.variance_correction
    return (
        f"{text}, and adjusted their parameters by local-linear regression with Epanechnikov weights (Beaumont et al. "
        f"2002){correction}. The transform was {transforms}."
    )
