"""The summary and the report of a scenario choice."""

import polars as pl

from sewall import __version__
from sewall.abc.choice.classifiers import NOISE_FEATURE_COUNT
from sewall.abc.choice.results import Choice, ChoiceResult, ForestChoiceResult, RejectionChoiceResult
from sewall.abc.diagnostics.prior_check import PRIOR_CHECK_ALPHA, select_outlier_rows
from sewall.abc.diagnostics.report import OUTLIER_TABLE_CAPTION
from sewall.core import format_count, format_list
from sewall.ml import BIN_COUNT, FOLD_COUNT, PRIOR_SD, get_classifier_hidden_sizes
from sewall.report import Block, FigureReference, Page, Section, build_result_page, format_percent, summarise_result

_MAX_LISTED_CHOICES = 10
_MIN_SUPPORT_PROBABILITY = 0.7  # below this, the headline also names the second-best class


@summarise_result.register
def _summarise_forest_choice(result: ForestChoiceResult) -> list[str]:
    curves, sd = result.learning_curves, result.prior_error_sd
    uncertainty = "" if sd is None else f" (standard deviation {format_percent(sd)})"
    lines = [*format_choices(result), format_prior_error(result, uncertainty)]
    if not curves.has_enough_rows:
        lines.append(f"A larger table may lower that error: this one has {result.row_count:,} rows (see --rows).")
    if not curves.has_enough_trees:
        lines.append(f"More trees would lower that error: there are {result.config.tree_count:,} (see --trees).")
    return [*lines, *result.notes]


@summarise_result.register
def _summarise_rejection_choice(result: RejectionChoiceResult) -> list[str]:
    lines = format_choices(result)
    if len(result.choices) == 1 and (choice := result.choices[0]).fits and choice.intervals:
        lower, upper = choice.intervals[choice.chosen]
        lines.append(
            f"From {result.accepted_count:,} accepted rows, the 95 % interval for {choice.chosen} is "
            f"{lower:.2f} to {upper:.2f}."
        )
    lines.append(format_prior_error(result, f" (standard error {format_percent(result.prior_error_se)})"))
    mean_probability, accuracy = result.pseudo_observed.select(pl.mean("probability")).item(), 1 - result.prior_error
    if mean_probability - accuracy > max(0.05, 3 * result.prior_error_se):
        lines.append(
            f"These probabilities are overconfident: they average {format_percent(mean_probability)} for "
            f"pseudo-observed data, but {format_percent(accuracy)} of those choices are correct. Accept more rows "
            "(see --nearest), or use the default method."
        )
    if penalised := [choice.observed for choice in result.choices if choice.penalised]:
        dataset_clause = f" of {format_list(penalised, max_count=4)}" if len(result.choices) > 1 else ""
        lines.append(
            f"The accepted rows{dataset_clause} are too few, or too well separated, for maximum likelihood. A weak "
            "prior keeps the regression coefficients finite."
        )
    return [*lines, *result.notes]


def format_choices(result: ChoiceResult) -> list[str]:
    """Return the headline and, with several data sets, a line for each of the first ones."""
    choices = result.choices
    if len(choices) == 1:
        return _format_choice(choices[0], result)
    outcome = "All lie within what the priors produce."
    if rejected := [choice.observed for choice in choices if not choice.fits]:
        outcome = f"No {result.naming.noun} fits {len(rejected):,} of them: {format_list(rejected, max_count=4)}."
    lines = [f"{len(choices):,} data sets were compared with {_format_class_count(result)}. {outcome}"]
    lines += [f"{choice.observed}: {_format_choice(choice, result)[0]}" for choice in choices[:_MAX_LISTED_CHOICES]]
    if unlisted := choices[_MAX_LISTED_CHOICES:]:
        lines.append(f"probabilities.tsv has the other {len(unlisted):,}.")
    return lines


def format_prior_error(result: ChoiceResult, uncertainty: str = "") -> str:
    """Return the sentence on the prior error rate; ``uncertainty`` is appended to it."""
    error = format_percent(result.prior_error)
    return f"For data simulated from the priors, the choice is wrong {error} of the time{uncertainty}."


def _format_choice(choice: Choice, result: ChoiceResult) -> list[str]:
    """Return the headline of one data set, and any line that follows it."""
    noun, best = result.naming.noun, _format_class_name(result, choice.chosen)
    if not choice.fits:
        return [
            f"No {noun} fits the data: the observed statistics lie outside what the priors produce, above all "
            f"{format_list(choice.outlying_statistics, max_count=5)}.",
            f"The nearest is {best}, but no probability from this table can be trusted. Check the data, widen the "
            f"priors, or add {noun}s.",
        ]
    second = max((name for name in result.scenarios if name != choice.chosen), key=choice.probabilities.__getitem__)
    if result.config.method == "forest":
        support = f"{choice.votes[second]:,} votes against {choice.votes[choice.chosen]:,}"
    else:
        support = f"probability {_format_probability(choice, second)}"
    alternative = f"Next is {_format_class_name(result, second)}, with {support}."
    probability = _format_probability(choice, choice.chosen)
    if round(choice.probability, 2) < _MIN_SUPPORT_PROBABILITY:
        return [f"The data lean towards {best}, with probability {probability}, but do not settle it. {alternative}"]
    return [f"The data support {best}, with probability {probability}.", alternative]


def _format_class_name(result: ChoiceResult, name: str) -> str:
    return f"group {name}" if result.config.has_groups else result.naming.format_name(name)


def _format_class_count(result: ChoiceResult) -> str:
    return format_count(len(result.scenarios), "group" if result.config.has_groups else result.naming.noun)


def _format_probability(choice: Choice, name: str) -> str:
    value = choice.probabilities[name]
    text = "above 0.99" if value >= 0.995 else "below 0.01" if value < 0.005 else f"{value:.2f}"
    return text if choice.probability_sd is None else f"{text} (standard deviation {choice.probability_sd[name]:.3f})"


@build_result_page.register
def _build_forest_page(result: ForestChoiceResult) -> Page:
    if result.config.method == "forest":
        probability_caption = (
            f"ABC-RF estimates the probability of the chosen {result.naming.noun} only. The remainder is divided among "
            "the others in proportion to their votes."
        )
    else:
        probability_caption = (
            "The probabilities are calibrated on simulations: of the choices with probability 0.8, about 80 % are "
            "correct."
        )
    importance_caption = (
        "The mean decrease in Gini impurity due to each feature. The dashed line is the highest value of a pure noise "
        "feature: a statistic below it adds little to the other features."
    )
    return _assemble_page(
        result,
        probability_caption=probability_caption,
        validation_text="Each simulated data set was classified by trees that were not trained on it.",
        method_sections=[
            Section("Variable importance", [FigureReference("importance", importance_caption)]),
            _build_learning_curve_section(result),
        ],
        methods=_format_forest_methods(result),
    )


@build_result_page.register
def _build_rejection_page(result: RejectionChoiceResult) -> Page:
    calibration_caption = (
        "The choices for pseudo-observed data, binned by probability; bars are one standard error. Below the line, "
        "probabilities are overconfident, and above it underconfident."
    )
    return _assemble_page(
        result,
        probability_caption="Lines are 95 % intervals for the Monte Carlo error. Votes count the accepted rows, from "
        "which the probabilities are estimated.",
        validation_text=f"{len(result.pseudo_observed):,} rows of the table were each left out and treated as "
        "pseudo-observed data.",
        method_sections=[Section("Calibration", [FigureReference("calibration", calibration_caption)])],
        methods=_format_rejection_methods(result),
    )


def _assemble_page(
    result: ChoiceResult,
    *,
    probability_caption: str,
    validation_text: str,
    method_sections: list[Section],
    methods: str,
) -> Page:
    """Combine the sections of all methods with one method's own. A failed prior predictive check comes first."""
    headline, *details = result.summary()
    is_warning = not all(choice.fits for choice in result.choices)
    sections = [_build_probability_section(result, probability_caption), _build_error_section(result, validation_text)]
    sections.insert(0 if is_warning else len(sections), _build_prior_check_section(result))
    return Page(
        title="Scenario choice",
        answer=headline,
        is_warning=is_warning,
        details=details,
        sections=[*sections, *method_sections],
        methods=(
            f"{methods} The prior error rate was {format_percent(result.prior_error)}. In a prior predictive check, we "
            "compared the observed statistics with held-out simulations (after Cornuet et al. 2010)."
        ),
    )


def _build_probability_section(result: ChoiceResult, caption: str) -> Section:
    table = result.probabilities.with_columns(pl.col(pl.Float64).round(3)).drop("fits")
    if len(result.choices) == 1:
        table = table.drop("observed", "chosen").sort("probability", "votes", descending=True, maintain_order=True)
    caption += f" The probabilities hold only among the {result.naming.noun}s compared."
    blocks: list[Block] = [FigureReference("probabilities", caption), table]
    if result.config.has_groups:
        groups = result.config.classes.items()
        blocks += [f"Group {name} consists of {format_list(members, max_count=50)}." for name, members in groups]
    return Section("Probabilities", blocks)


def _build_error_section(result: ChoiceResult, validation_text: str) -> Section:
    worst_class = result.confusion.sort("error", descending=True).row(0, named=True)
    text = (
        f"{validation_text} The prior error is {format_percent(result.prior_error)}. The error is highest for "
        f"{_format_class_name(result, worst_class['true'])}, which is misclassified "
        f"{format_percent(worst_class['error'])} of the time."
    )
    caption = f"The confusion matrix, in percent of the simulations of each true {result.naming.noun}."
    return Section("Prior error rate", [text, FigureReference("confusion", caption)])


def _build_prior_check_section(result: ChoiceResult) -> Section:
    rejected, is_single = [choice for choice in result.choices if not choice.fits], len(result.choices) == 1
    blocks: list[Block] = [
        "The observed data were compared with held-out simulations, by their most extreme statistic and by their "
        f"distance from the nearest simulations. A p-value of {PRIOR_CHECK_ALPHA:g} or less means that no "
        f"{result.naming.noun} fits."
    ]
    if is_single:
        outcome = "do not fit" if rejected else "lie within what the priors produce"
        blocks.append(f"These data {outcome} (p = {result.choices[0].fit_p_value:.2g}).")
    caption = "Simulations (dots) and observed data (stars) on the first linear discriminant axes."
    blocks.append(FigureReference("discriminants", caption))
    if rejected:
        outliers = ((choice.observed, choice.outlying_statistics) for choice in rejected)
        table_caption, table = OUTLIER_TABLE_CAPTION, select_outlier_rows(result.prior_check_table, outliers)
    else:
        distance_from_median = (pl.col("share_below") - 0.5).abs()
        table_caption = "The most extreme statistics:"
        table = result.prior_check_table.sort(distance_from_median, descending=True, maintain_order=True).head(5)
    return Section("Prior predictive check", [*blocks, table_caption, table.drop("observed") if is_single else table])


def _build_learning_curve_section(result: ForestChoiceResult) -> Section:
    curves = result.learning_curves
    if curves.gain_from_rows is None:
        rows_text = "The table is too small to estimate the effect of more rows."
    else:
        outcome = "The table is large enough" if curves.has_enough_rows else "A larger table may do better"
        rows_text = f"{outcome}: its last two doublings {_format_error_change(curves.gain_from_rows)} each."
    trees_text = "There are enough trees" if curves.has_enough_trees else "More trees would do better"
    caption = (
        f"The forest's out-of-bag error against the number of rows (with {curves.error_by_rows['trees'][0]} trees; "
        "bars are one standard error) and of trees."
    )
    text = f"{rows_text} {trees_text}: their last doubling {_format_error_change(curves.gain_from_trees)}."
    return Section("Learning curves", [text, FigureReference("error", caption)])


def _format_error_change(gain: float) -> str:
    return f"{'lowered' if gain >= 0 else 'raised'} the error by {100 * abs(gain):.1f} percentage points"


def _format_forest_methods(result: ForestChoiceResult) -> str:
    config = result.config
    text = (
        f"We compared {_format_class_count(result)} by approximate Bayesian computation with random forests (Breiman "
        f"2001; Pudlo et al. 2016) in sewall {__version__}, with {result.row_count:,} simulated data sets and "
        f"{format_count(len(result.statistics), 'summary statistic')}. A forest of {config.tree_count:,} trees was "
        f"grown on the statistics, each discretised into at most {BIN_COUNT} bins, on {NOISE_FEATURE_COUNT} noise "
        "variables, and on "
    )
    if config.method == "forest":
        text += (
            f"the axes of a linear discriminant analysis. The posterior probability of the chosen {result.naming.noun} "
            "came from a second forest, fitted to the out-of-bag misclassifications of the first."
        )
    else:
        hidden_sizes = get_classifier_hidden_sizes(len(config.classes))
        text += (
            f"the outputs of neural networks (hidden layers of {format_list(hidden_sizes)} units) and of "
            f"linear discriminant functions, both cross-fitted in {FOLD_COUNT} folds. Probabilities were proportional "
            "to a product of powers of the vote fractions and the networks' outputs, calibrated on out-of-bag and "
            "held-out simulations. This use of networks is sewall's own."
        )
    if config.replicate_count > 1:
        text += f" Results are means of {config.replicate_count} replicates on the same table."
    return text


def _format_rejection_methods(result: RejectionChoiceResult) -> str:
    text = (
        f"We compared {_format_class_count(result)} by approximate Bayesian computation (Beaumont et al. 2002) in "
        f"sewall {__version__}, with {result.row_count:,} simulated data sets and "
        f"{format_count(len(result.statistics), 'summary statistic')}, each scaled by its median absolute deviation. "
        f"We accepted the {result.accepted_count:,} data sets nearest to the observed one. "
    )
    if result.config.method == "rejection":
        text += (
            f"Posterior probabilities were the {result.naming.noun}s' proportions among these, with Wilson score "
            "intervals."
        )
    else:
        predictors = "the statistics"
        if result.config.method == "lda":
            predictors = "the axes of a linear discriminant analysis of these data sets (Estoup et al. 2012)"
        text += (
            "Posterior probabilities came from a multinomial logistic regression with Epanechnikov weights "
            f"(Cornuet et al. 2008) on {predictors}, and intervals from the sandwich variance of the log odds."
        )
    if any(choice.penalised for choice in result.choices):
        text += (
            f" The slopes had a normal prior under which the log odds have a standard deviation of {PRIOR_SD:g} among "
            "the accepted data sets."
        )
    return f"{text} The procedure was repeated on {len(result.pseudo_observed):,} pseudo-observed data sets."
