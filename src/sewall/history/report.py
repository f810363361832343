"""The summary and the report page of ``sewall history``."""

import polars as pl

from sewall import __version__
from sewall.core import format_count, format_list
from sewall.history.candidates import ADMIXED_ORIGIN, GENE_FLOW, SIZE_CHANGE, SPLIT, STEP
from sewall.history.descriptions import describe_branch, describe_difference, describe_event
from sewall.history.events import Estimate, EventSummary
from sewall.history.parameters import RELATIVE_SIZE
from sewall.history.results import HistoryResult
from sewall.history.search import get_max_event_count
from sewall.report import (
    Block,
    FigureReference,
    Page,
    Section,
    build_result_page,
    drop_empty_columns,
    format_cell,
    summarise_result,
)
from sewall.scenarios import STUDY_FILE, FittedSpectra, SpectrumStudy

_FIRM_SUPPORT = 0.9
_MAX_INTERVAL_RATIO = 5  # of the ends of an interval that still says something
_MAX_LISTED_MODELS = 10
_MAX_LISTED_DOUBTS = 5


@summarise_result.register
def _summarise_history(result: HistoryResult) -> list[str]:
    return [_format_headline(result), *_format_history(result), *_format_limits(result), *_format_check(result)]


@build_result_page.register
def _build_history_page(result: HistoryResult) -> Page:
    base_page = (result.table_run or result.fitted).build_page()
    caption = "The best history, to scale in time and size, with the 90 % interval of each time."
    caption += " The drawing shows the best fit, and the text posterior medians." * (not result.table_run)
    caption += (
        f" The size N of {RELATIVE_SIZE:,} is arbitrary, and so are the numbers of generations." * result.is_relative
    )
    legend = (
        "Support is the summed weight of the histories that have the event in any form, and form support that of those "
        "with this form and direction. The effect is the ratio of the new size to the old, or the fraction of the "
        f"ancestry that migrants replaced. Times are in {result.time_units} ago. events.tsv has the intervals."
    )
    events = result.events.select(pl.exclude("^.*_q[09]5$", "event"))
    own_sections = [
        Section("The history", [FigureReference("history", caption), *_format_history(result)]),
        *[Section("Events", [drop_empty_columns(events), legend])] * bool(len(events)),
        _build_alternatives_section(result),
    ]
    base_sections = [section for section in base_page.sections if not any(map(_is_history_figure, section.blocks))]
    return Page(
        title=f"History: {result.study.name}",
        answer=_format_headline(result),
        is_warning=not result.passes,
        details=[*_format_limits(result), *_format_check(result)],
        sections=[*own_sections, *base_sections, *_build_input_sections(result)],
        methods=f"{_describe_search(result)} {base_page.methods}",
    )


def _is_history_figure(block: Block) -> bool:
    return isinstance(block, FigureReference) and block.name == "history"


def _format_headline(result: HistoryResult) -> str:
    best = result.best
    change_count, pair_count = len(best.events) - len(best.flows), len({flow.key for flow in best.flows})
    changes = format_count(change_count, "size change") if change_count else "no size change"
    if not best.splits:
        return f"The best history of {result.tree} has {changes}."
    flows = f"gene flow between {format_count(pair_count, 'pair')} of lineages" if pair_count else "no gene flow"
    return f"The best history is the tree {result.tree}, with {changes} and {flows}."


def _format_number(value: float) -> str:
    return format_cell(float(f"{value:.3g}"))


def _format_estimate(estimate: Estimate | None, unit: str = "", factor: float = 1) -> str:
    assert estimate is not None
    median, lower, upper = (_format_number(value * factor) for value in estimate)
    return f"{median}{unit} ({lower} to {upper})"


def _format_history(result: HistoryResult) -> list[str]:
    """Return a sentence for each event of the best history, and one on the present sizes."""
    lines = [_format_event(result, item) for item in result.event_summaries if item.time]
    sizes = (
        f"{result.names.demes[clade]} "
        + _format_estimate(
            result.posterior.estimate_size(clade, len(result.best.get_size_changes(clade))), " N" * result.is_relative
        )
        for clade in result.best.tips
    )
    return [*lines, f"Effective sizes today: {format_list(sizes)}. Ranges are 90 % intervals."]


def _format_event(result: HistoryResult, item: EventSummary) -> str:
    event, names = item.event, result.names
    units = f" {result.time_units} ago"
    form_note = f", and {item.form_support:.2f} in this form" if item.support - item.form_support >= 0.01 else ""
    time, support = _format_estimate(item.time, units), f"; support {item.support:.2f}{form_note}."
    if event.kind == SPLIT:
        return (
            f"{_format_children(result, event.dest)} split {time}{support if event.dest != result.best.root else '.'}"
        )
    if item.end_time:
        time = f"from {time} until {_format_estimate(item.end_time) if item.end_time.upper else 'today'}"
    if event.kind == SIZE_CHANGE and item.effect:
        verb = ("grew" if item.effect.median > 1 else "shrank") + " exponentially" * (event.form != STEP)
        ratio = _format_estimate(item.effect, " times its size")
        return f"{_capitalise(describe_branch(event.dest, names), event.dest)} {verb} to {ratio}, {time}{support}"
    ancestry = _format_estimate(item.effect, " %", 100)
    dest, source = describe_branch(event.dest, names), describe_branch(event.source, names)
    if event.form == ADMIXED_ORIGIN:
        return f"{_capitalise(dest, event.dest)} was founded with {ancestry} of its ancestry from {source}{support}"
    phrase = describe_event(event, names)
    return f"{phrase[0].upper()}{phrase[1:]}, {time}, replaced {ancestry} of the ancestry{support}"


def _format_children(result: HistoryResult, clade: int) -> str:
    return " and ".join(map(result.names.format_clade, result.best.get_children(clade)))


def _capitalise(phrase: str, clade: int) -> str:
    """Capitalise the phrase for an ancestor. A population's name stays as it is."""
    return phrase if clade.bit_count() == 1 else phrase[0].upper() + phrase[1:]


def _format_limits(result: HistoryResult) -> list[str]:
    """Return sentences on what the data cannot tell."""
    names, summaries, lines = result.names, result.event_summaries, []
    firm = [item for item in summaries if item.time and item.support >= _FIRM_SUPPORT]
    doubts = {
        "whether the history has": dict.fromkeys(
            f"{describe_event(item.event, names, has_form=item.support == item.form_support)} "
            f"(support {item.support:.2f})"
            for item in summaries
            if item.support < _FIRM_SUPPORT
        ),
        **{
            subject: dict.fromkeys(
                describe_event(item.event, names, has_form=False)
                for item in firm
                if item.form_support < _FIRM_SUPPORT and item.event.kind == kind
            )
            for subject, kind in (("the form of", SIZE_CHANGE), ("the form or direction of", GENE_FLOW))
        },
        "the date of": dict.fromkeys(
            f"the split between {_format_children(result, item.event.dest)}"
            if item.event.kind == SPLIT
            else describe_event(item.event, names)
            for item in firm
            if item.time and item.time.upper > _MAX_INTERVAL_RATIO * item.time.lower
        ),
    }
    lines += [
        f"The data cannot tell {subject} {_join_doubts(list(phrases))}."
        for subject, phrases in doubts.items()
        if phrases
    ]
    if (
        result.best.splits
        and not any(item.event.kind == GENE_FLOW for item in summaries)
        and any(alternative.candidate.flows for alternative in result.alternatives)
    ):
        lines.append("Gene flow that ended soon after a split cannot be ruled out: it looks like a later split.")
    if clade := result.unit_branch:
        lines.append(
            f"N is the {'earliest ' * bool(result.best.get_size_changes(clade))}effective size of "
            f"{describe_branch(clade, names)}. To estimate it, give --mutation-rate and --sequence-length."
        )
    elif result.config.mutation_rate is None:
        lines.append(
            "Sizes and times rest on the default prior of the mutation rate. If you know it, give --mutation-rate."
        )
    if result.table_run:
        lines.append("Only the standard histories were compared, in which sizes change only at splits.")
    elif len(result.best.events) >= get_max_event_count(len(names.populations)):
        lines.append("The search reached its limit on the number of events, so there may be more.")
    return lines


def _join_doubts(phrases: list[str]) -> str:
    remainder = [f"{len(phrases) - _MAX_LISTED_DOUBTS} more in events.tsv"] * (len(phrases) > _MAX_LISTED_DOUBTS)
    return "; nor ".join(phrases[:_MAX_LISTED_DOUBTS] + remainder)


def _format_check(result: HistoryResult) -> list[str]:
    """Return the outcome of the check, and the warnings on the estimates."""
    if not isinstance(result.fitted, FittedSpectra):
        return result.fitted.check.summary()
    page = result.fitted.build_page()
    lines = [page.answer.replace("The scenario", "The best history", 1), *page.details]
    lines = [line for line in lines if not line.startswith(("The data inform", "The posterior is pressed"))]
    # The bounds of fractions and proportions are natural, and the others were already widened.
    marginals, units = result.fitted.marginals, result.fitted.units
    if names := [name for name, marginal in marginals.items() if name in units and marginal.is_open.any()]:
        lines.append(f"The data set no bound on one side of {format_list(names)}, where the prior ends the interval.")
    return lines


def _build_alternatives_section(result: HistoryResult) -> Section:
    text = (
        f"{format_count(len(result.alternatives), 'history', 'histories')} were compared; models.tsv lists all. "
        f"Those with a scenario name are in {STUDY_FILE}, which you can edit and give to 'sewall scenarios run'."
    )
    listed = result.alternatives[:_MAX_LISTED_MODELS]
    differences = [describe_difference(item.candidate, result.best, result.names) for item in listed]
    figures = [
        FigureReference(
            f"alternative-{item.scenario}",
            f"Scenario {item.scenario} (weight {item.weight:.2f}): the best history "
            f"{describe_difference(item.candidate, result.best, result.names)}.",
        )
        for item in result.alternatives[1:]
        if item.values
    ]
    models = result.models.head(len(listed)).select(
        "scenario", "weight", difference_from_the_best=pl.Series(differences)
    )
    return Section("The closest alternatives", [text, models, *figures])


def _build_input_sections(result: HistoryResult) -> list[Section]:
    if not isinstance(study := result.study, SpectrumStudy):
        return [Section("Populations", result.notes)] * bool(result.notes)
    filters = [] if study.observed.filters is None else [study.observed.filters]
    blocks: list[Block] = [
        *result.notes,
        study.describe_data(),
        *study.notes,
        drop_empty_columns(study.tabulate_samples()),
    ]
    return [Section("Samples and loci", [*blocks, *filters]), Section("Prior distributions", [study.tabulate_priors()])]


def _describe_search(result: HistoryResult) -> str:
    if result.table_run:
        return "We compared each tree in isolation, with migration, with ancient migration and with secondary contact."
    return (
        f"We searched {len(result.alternatives)} histories with sewall {__version__}, adding, removing and "
        "exchanging size changes, gene flow and clades. "
        "Gains in composite likelihood were divided by their variance among genomic "
        "blocks and by the overdispersion, and penalised for each parameter and event. The intervals of split times "
        "and sizes were averaged over the weighted histories, and over further events too weak to be detected."
    )
