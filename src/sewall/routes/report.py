"""The summaries and report pages of ``sewall routes``."""

from collections import Counter
from dataclasses import replace

import polars as pl

from sewall import __version__
from sewall.abc import build_check_section
from sewall.core import format_count, format_list
from sewall.report import Block, FigureReference, Page, Section, build_result_page, format_aligned, summarise_result
from sewall.routes.histories import MIN_PROBABILITY_RATIO
from sewall.routes.likelihood.history_fit import LikelihoodFit
from sewall.routes.plots import MIN_ALTERNATIVE_PROBABILITY, MIN_SOLID_PROBABILITY
from sewall.routes.results import SETTINGS_FILE, PlanResult, RoutesResult
from sewall.routes.screening import MAX_RETAINED_SOURCES
from sewall.routes.sensitivity import MIN_RUNNER_UP_PROBABILITY
from sewall.routes.step_runner import TREE_COUNT
from sewall.routes.step_spec import label_statistic
from sewall.routes.tables import INTER_REGION_DISTANCE_KM, MAX_WEAK_SEVERITY, MIN_STRONG_SEVERITY
from sewall.scenarios import describe_fit_methods

_HIGH_PROBABILITY = 0.9
_CONDITIONAL_NOTE = (
    "A route is ancestry, direct or not: an unsampled introduced population between a source and one descendant "
    "leaves no trace. Each probability holds only if the other routes are right."
)


@summarise_result.register
def _summarise_plan(plan: PlanResult) -> list[str]:
    return [format_aligned(plan.steps, len(plan.steps)), _format_plan_headline(plan)]


@build_result_page.register
def _build_plan_page(plan: PlanResult) -> Page:
    sections = [Section("Steps", [plan.steps]), Section("Prior distributions", [plan.config.tabulate_priors()])]
    return Page(title="Invasion routes: the plan", answer=_format_plan_headline(plan), sections=sections)


def _format_plan_headline(plan: PlanResult) -> str:
    minutes, steps = float(plan.steps["seconds"].sum()) / 60, format_count(len(plan.steps), "step")
    count, unit = (round(minutes / 60), "hour") if minutes > 120 else (max(round(minutes), 1), "minute")
    return f"The run would take about {steps} and {format_count(count, unit)}; a close runner-up adds more."


@summarise_result.register
def _summarise_routes(result: RoutesResult) -> list[str]:
    return [
        _format_headline(result),
        *_format_routes(result),
        _CONDITIONAL_NOTE,
        _format_joint_probability(result),
        *_format_warnings(result),
        *_format_check(result),
    ]


def _format_headline(result: RoutesResult) -> str:
    """Return the number of foundings, and how many of those with several possible origins are well supported."""
    tested, foundings = result.routes.drop_nulls("step"), format_count(len(result.routes), "founding")
    if tested.is_empty():
        return f"The dates and settings leave only one way for the {foundings} to have happened."
    supported_count = len(tested.filter(pl.col("probability") >= _HIGH_PROBABILITY, "fits"))
    supported = f"{supported_count:,}" if supported_count else "none"
    if supported_count == len(tested) > 1:
        supported = "all"
    elif supported_count == len(result.routes):
        supported = "it"
    if len(tested) < len(result.routes):
        supported += f" of the {len(tested):,} that had several possible origins"
    return f"The data point to {foundings}, and support {supported} with probability {_HIGH_PROBABILITY} or more."


def _format_routes(result: RoutesResult) -> list[str]:
    lines = []
    for row in result.routes.iter_rows(named=True):
        name = row["population"]
        probability = _format_probability(row["probability"]) if row["step"] else "there is no other source"
        lines.append(f"  {name} descends from {' and '.join(result.invasion.label_sources(name))}: {probability}")
        if lineage := row.get("lineage"):
            others = [child for child in result.invasion.find_children(lineage) if child != name]
            lines.append(
                f"    An unsampled native lineage contributed: {_format_probability(row['unsampled_probability'])}. "
                f"It is nearest to {row['nearest_sampled']}, at a divergence of {row['divergence']:.2f} (90 % interval "
                f"{row['divergence_q05']:.2f} to {row['divergence_q95']:.2f})"
                + (f", and also founded {format_list(others)}." if others else ".")
            )
    return lines


def _format_probability(probability: float) -> str:
    if probability < 0.005:
        return "below 0.01"
    return "above 0.99" if probability >= 0.995 else f"{probability:.2f}"


def _format_joint_probability(result: RoutesResult) -> str:
    text = f"The probability of the whole history is {_format_probability(result.probability)}."
    if len(result.histories) > 1:
        probability, differences = result.histories.row(1)
        text += f" With {differences}, it would be {_format_probability(probability)}."
    return text


def _format_warnings(result: RoutesResult) -> list[str]:
    """Return warnings on failed prior predictive checks, and on sensitivity analyses that select another origin."""
    lines = []
    if rejected := result.routes.filter(~pl.col("fits"))["population"].to_list():
        lines.append(f"No scenario fits the data of {format_list(rejected)}, so those probabilities cannot be trusted.")
        steps = result.steps.filter(pl.col("step").is_in(result.routes["step"].drop_nulls().implode()))
        counts = Counter(name for names in steps["outlying_statistics"].drop_nulls() for name in names.split("; "))
        outliers = format_list([name for name, _ in counts.most_common()], max_count=4)
        lines.append(f"The most outlying statistics are {outliers}.")
    for repeats, cause in (
        (result.runners_up, "A close runner-up"),
        (result.robustness, "Another set of sites, priors or trees"),
    ):
        if changed := repeats.filter(~pl.col("agrees"))["population"].unique(maintain_order=True).to_list():
            lines.append(f"{cause} would change the answer for {format_list(changed)}.")
    return lines


def _format_check(result: RoutesResult) -> list[str]:
    if isinstance(result.fitted, LikelihoodFit):
        tested = format_count(len(result.fitted.residuals), "statistic")
        if outliers := result.fitted.outlying_statistics:
            return [
                f"The final history does not reproduce {len(outliers):,} of its {tested}: "
                f"{format_list(outliers, max_count=4)}. The true history probably differs from it."
            ]
        return [f"The final history reproduces its {tested}."]
    check = result.fitted.check
    tested = f"{format_count(len(check.statistics), 'statistic')} that it was not fitted to"
    if check.passes:
        return [f"The final history passes its posterior predictive check: none of the {tested} is an outlier."]
    outliers = [label_statistic(name, result.fitted.study) for name in check.outlying_statistics]
    return [
        f"The final history fails its posterior predictive check: it does not reproduce {len(outliers):,} of the "
        f"{tested}, above all {format_list(outliers, max_count=4)}. The true history probably differs from it."
    ]


@build_result_page.register
def _build_routes_page(result: RoutesResult) -> Page:
    sections = [
        _build_routes_section(result),
        _build_histories_section(result),
        _build_steps_section(result),
        _build_foundings_section(result),
        _build_check_section(result),
        *_build_sensitivity_sections(result),
        *_build_input_sections(result),
    ]
    return Page(
        title="Invasion routes",
        answer=_format_headline(result),
        is_warning=not (result.routes["fits"].all() and result.passes_check),
        details=[
            *map(str.strip, _format_routes(result)),
            _CONDITIONAL_NOTE,
            _format_joint_probability(result),
            *_format_warnings(result),
            *_format_check(result),
        ],
        sections=sections,
        methods=_describe_methods(result),
    )


def _round_table(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col(pl.Float64).round(3))


def _build_routes_section(result: RoutesResult) -> Section:
    caption = (
        "Arrows lead from source to descendant, directly or not. They are thicker the more probable, and dashed below "
        f"{MIN_SOLID_PROBABILITY} or where no scenario fits. Dotted ones are other sources with a probability of "
        f"{MIN_ALTERNATIVE_PROBABILITY} or more. Percentages are admixture proportions."
    )
    if len(result.robustness):
        caption += " Pies show the fraction of the repeated analyses that agree."
    if result.invasion.bridgeheads:
        caption += " Open symbols are unsampled bridgeheads, whose location is unknown."
    if result.invasion.lineages:
        caption += (
            f" An open square is an unsampled native lineage, drawn beside its nearest sampled relative, which has "
            f"drifted by over {result.config.min_divergence:g} since they parted."
        )
    table = result.routes.select(column for column in result.routes if column.count())
    blocks: list[Block] = [
        FigureReference("timeline", caption),
        _round_table(table.drop("step", "lineage", "divergence_q05", "divergence_q95", strict=False)),
    ]
    if result.has_map:
        credit = " Small dots are a group's other sites. Coastlines: Natural Earth."
        blocks = [
            FigureReference("map", caption + credit),
            blocks[1],
            FigureReference("timeline", "The same routes, in order of first record."),
        ]
    return Section("The routes", blocks)


def _build_histories_section(result: RoutesResult) -> Section:
    text = (
        "The joint probability of the routes above, and of the histories that are at least "
        f"{MIN_PROBABILITY_RATIO:g} times as probable:"
    )
    table = result.histories.select(pl.col("differences").fill_null("none"), "probability")
    return Section("The whole history", [text, _round_table(table)])


def _build_steps_section(result: RoutesResult) -> Section:
    has_tables = result.config.method == "table"
    text = (
        "Each step compares the possible origins of one population, given the routes inferred so far. "
        + "The prior error is the misclassification rate for data simulated from the step's scenarios. " * has_tables
        + "The directory steps has each step's study, steps.tsv its outlying statistics, and scenarios.tsv its "
        "probabilities."
    )
    table = result.steps.drop_nulls("chosen").select(
        "step", "kind", "population", *["prior_error"] * has_tables, "chosen", "probability", "runner_up", "fits"
    )
    dropped = result.steps.drop_nulls("dropped").select("step", "population", "dropped")
    screening_blocks: list[Block] = ["The sources that screening dropped:", dropped] if len(dropped) else []
    sources = result.sources.filter(pl.col("probability") >= 0.01)
    return Section(
        "The steps",
        [
            text,
            _round_table(table),
            "The probability that a source contributed, alone or with another:",
            _round_table(sources),
            *screening_blocks,
        ],
    )


def _build_foundings_section(result: RoutesResult) -> Section:
    caption = (
        f"Medians and 90 % intervals, given the routes above. A bottleneck is weak below {MAX_WEAK_SEVERITY} and "
        f"strong above {MIN_STRONG_SEVERITY}. Its severity includes any drift in an unsampled source that the data "
        "cannot distinguish from it."
    )
    blocks: list[Block] = [FigureReference("foundings", caption), _round_table(result.foundings.drop("sources"))]
    if regions := result.regions:
        has_regions = any(site.region for site in result.site_data.sites.values())
        definition = "" if has_regions else f" (from over {INTER_REGION_DISTANCE_KM:,} km away)"
        blocks.append(
            f"The mean severity is {regions['within']:.2f} for foundings within a region, and {regions['between']:.2f} "
            f"for those between regions{definition}. The probability that the "
            f"latter is higher is {regions['probability_between_is_stronger']:.2f}."
        )
    losses = "Diversity, and its loss relative to the mean of the native sites:"
    return Section("Bottlenecks and admixture", [*blocks, losses, _round_table(result.populations.drop("native"))])


def _build_check_section(result: RoutesResult) -> Section:
    if isinstance(result.fitted, LikelihoodFit):
        text = (
            "Each statistic is the probability that a gene copy of a founded population differs from one copy (gene "
            "diversity) or from many copies (private alleles) of another sample. check.tsv has them all. These are "
            "the most distant from their fitted means, in standard deviations:"
        )
        z_score = ((pl.col("observed") - pl.col("mean")) / pl.col("sd")).alias("z")
        table = result.fitted.residuals.with_columns(z_score).sort(pl.col("z").abs(), descending=True).head(10)
        return Section("The check", [text, _round_table(table.drop("sd"))])
    section = build_check_section(result.fitted.check, result.fitted.study.statistic_descriptions)
    sample_numbers = ", ".join(
        f"{sample_number} is {name}" for sample_number, name in enumerate(result.fitted.study.samples, 1)
    )
    legend = f"The name of a statistic ends in the numbers of its samples: {sample_numbers}."
    return replace(section, blocks=[*section.blocks, legend])


def _build_sensitivity_sections(result: RoutesResult) -> list[Section]:
    sections = []
    if len(result.native_sites):
        text = "Of the sites of a native group, which is the closest relative of the source:"
        sections.append(Section("The native sources", [text, _round_table(result.native_sites)]))
    if len(result.runners_up):
        text = (
            f"Where a second origin had a probability of {MIN_RUNNER_UP_PROBABILITY} or more, the foundings that could "
            "depend on it were compared again with that origin. The probability is that of the route given above."
        )
        sections.append(Section("If a runner-up were right", [text, _round_table(result.runners_up)]))
    if len(result.robustness):
        cell = pl.format(
            "{}{}",
            pl.col("probability").round(2),
            pl.when("agrees").then(pl.lit("")).otherwise(" but " + pl.col("chosen")),
        )
        table = result.robustness.select("population", "change", cell.alias("cell")).pivot("change", index="population")
        text = "The probability of each route in repeated analyses, and any other origin that was preferred."
        sections.append(Section("Robustness", [text, table]))
    return sections


def _build_input_sections(result: RoutesResult) -> list[Section]:
    text = f"To change them, edit a copy of {SETTINGS_FILE} and give it with --settings."
    return [Section("Prior distributions", [text, result.config.tabulate_priors()]), Section("Notes", result.notes)]


def _describe_methods(result: RoutesResult) -> str:
    choices, config = result.steps.drop_nulls("chosen"), result.config
    sentences = [
        f"We traced the invasion in sewall {__version__} by {format_count(len(choices), 'nested scenario choice')}, "
        f"after Fraimout et al. 2017, with {result.site_data.generations_per_year:g} generations a year. Introduced "
        f"groups were taken in order of first record, and then revisited. For each, at most {MAX_RETAINED_SOURCES} "
        "sources were kept by the distance of its allele frequencies from their mixtures (after Patterson et al. "
        "2012); we compared those singly, in pairs, and through an unsampled bridgehead."
    ]
    if config.has_unsampled_source:
        sentences.append(
            f"An unsampled native lineage, whose nearest sampled relative had drifted by over {config.min_divergence:g}"
            " since they parted, was a candidate source of every founding."
        )
    if config.method == "likelihood":
        sentences.append(
            "Choices were made by a Gaussian likelihood of the gene diversities between samples and, for unfiltered "
            "genotypes of individuals, of their private alleles. Its covariance was scaled to that among blocks of "
            "loci, and inflated by any misfit."
        )
    else:
        sentences.append(
            f"Choices were made by approximate Bayesian computation with a random forest of {TREE_COUNT} trees (Pudlo "
            f"et al. 2016) and sewall's own neural networks, on {choices['rows'].sum():,} simulated data sets in all."
        )
    if not isinstance(result.fitted, LikelihoodFit):
        sentences.append(
            "In simulations, native sources were unsampled sisters of the sampled groups, which lay on a tree, with a "
            "pulse of gene flow into any that no tree could explain. Priors of what earlier steps had estimated were "
            f"truncated to a range around their posterior. For the final history: {describe_fit_methods(result.fitted)}"
        )
    return " ".join(sentences)
