"""Summary, report page and methods text of a benchmark."""

from dataclasses import replace
from typing import Any

import polars as pl

from sewall import __version__
from sewall.core import format_count, format_list
from sewall.report import (
    FigureReference,
    Page,
    Section,
    build_result_page,
    drop_empty_columns,
    format_percent,
    summarise_result,
)
from sewall.selection.evaluation.method_benchmark.metrics import get_test_title
from sewall.selection.evaluation.method_benchmark.results import BenchmarkResult
from sewall.selection.evaluation.method_benchmark.trials import SEWALL_TEST
from sewall.selection.evaluation.roc import MAX_FALSE_POSITIVE_RATE
from sewall.selection.methods.registry import METHODS
from sewall.selection.simulation.report import REGIME_NAMES, describe_sequencing, describe_simulation

_SIGNIFICANCE_LEVEL = 0.05


@summarise_result.register
def _summarise_benchmark(result: BenchmarkResult) -> list[str]:
    """Return the summary lines: the best test in each regime, then sewall's score against the others."""
    best_tests = result.ranking.unique("regime", keep="first", maintain_order=True)
    clauses = []
    for (test,), rows in best_tests.group_by("test", maintain_order=True):
        regimes = format_list(_describe_regime(result, regime) for regime in rows["regime"])
        clauses.append(f"by {_get_display_name(test)} under {regimes}")
    sewall_rows = result.ranking.filter(test=SEWALL_TEST).to_dicts()
    return [
        f"The targets were ranked best {'; '.join(clauses)}.",
        *(_compare_with_sewall(result, row) for row in sewall_rows),
    ]


def _compare_with_sewall(result: BenchmarkResult, sewall_row: dict[str, Any]) -> str:
    """Compare sewall's row of the ranking with the best published test and the custom tests in the same regime."""
    regime = sewall_row["regime"]
    clauses = [
        f"{regime.capitalize()}, {format_count(sewall_row['sets'], 'experiment')}: sewall's score has a partial AUC "
        f"of {sewall_row['pauc']:.5f} out of {MAX_FALSE_POSITIVE_RATE}"
    ]
    for row in result.best_published.filter(regime=regime).to_dicts():
        clauses.append(f"the best published test, {get_test_title(row['test'])}, {_describe_difference(row)}")
    for row in result.ranking.filter(~pl.col("test").is_in([SEWALL_TEST, *METHODS]), regime=regime).to_dicts():
        clauses.append(f"{row['test']} {_describe_difference(row)}")
    return f"{'; '.join(clauses)}."


def _describe_regime(result: BenchmarkResult, regime: str) -> str:
    """Return the regime's name, with a caveat if its two best tests do not differ significantly."""
    top_tests = result.ranking.filter(regime=regime)["test"].head(2).to_list()
    comparison = result.pairs.filter(pl.col("test").is_in(top_tests), pl.col("other").is_in(top_tests), regime=regime)
    return REGIME_NAMES[regime] + " (perhaps by chance)" * (comparison["p"] > _SIGNIFICANCE_LEVEL).any()


def _get_display_name(test: str) -> str:
    return "sewall's score" if test == SEWALL_TEST else get_test_title(test)


def _describe_difference(row: dict[str, Any]) -> str:
    """Describe the difference from sewall's score in a row of the ranking table."""
    difference = f"is {abs(row['behind']):.5f} {'behind' if row['behind'] >= 0 else 'ahead'}"
    return difference if row["behind_se"] is None else f"{difference} (SE {row['behind_se']:.5f}, p = {row['p']:.2g})"


@build_result_page.register
def _build_benchmark_page(result: BenchmarkResult) -> Page:
    """Return the report page."""
    headline, *details = _summarise_benchmark(result)
    roc = FigureReference(
        "roc", "ROC curves, averaged over sets: the fraction of targets detected at each false-positive rate."
    )
    areas = FigureReference(
        "areas", "The partial area under those curves: its mean, and the central 50 and 90 % of the experiments."
    )
    sections = [
        Section("Finding the targets", [roc, areas]),
        *(_build_regime_section(result, regime) for regime in result.protocols),
    ]
    if len(errors := result.s_errors):
        caption = "Under sweeps. Neutral SNPs have a true s of 0, although some hitchhike."
        sections.append(Section("Estimating s", [FigureReference("s_errors", caption), _apply_test_titles(errors)]))
    costs = (
        f"For one experiment, on one thread. Simulating it and estimating Ne took {result.simulation_seconds:.2g} s "
        "more. Memory is the peak beyond the counts. The tests are sewall's versions, not the authors' programs."
    )
    return Page(
        title="A benchmark of selection tests",
        answer=headline,
        details=[*details, *result.notes],
        sections=[*sections, Section("Time and memory", [costs, _apply_test_titles(result.costs)])],
        methods=_describe_methods(result),
    )


def _build_regime_section(result: BenchmarkResult, regime: str) -> Section:
    overall = result.kruskal_wallis.filter(regime=regime).row(0, named=True)
    p = f"p = {overall['p']:.2g}" if overall["p"] else "p < 1e-300"
    text = (
        f"Kruskal-Wallis test of all tests: H = {overall['statistic']:.1f}, {p}. 'found in top' is the true-positive "
        f"rate at a false-positive rate of {format_percent(MAX_FALSE_POSITIVE_RATE)}. 'behind' is the difference in "
        "partial AUC from sewall's score on the same sets, and p is from the Wilcoxon signed-rank test."
    )
    return Section(regime.capitalize(), [text, _apply_test_titles(result.ranking.filter(regime=regime).drop("regime"))])


def _apply_test_titles(table: pl.DataFrame) -> pl.DataFrame:
    """Replace test names by display titles, and drop empty columns."""
    return drop_empty_columns(table.with_columns(test=pl.Series(list(map(get_test_title, table["test"])))))


def _describe_methods(result: BenchmarkResult) -> str:
    settings, protocol, snp_count = result.provenance.settings, result.setup.protocol, len(result.setup.founders)
    methods = [METHODS[name] for name in result.costs["test"] if name in METHODS]
    citations = "".join(f", {method.title} ({method.citation})" for method in methods)
    setups = [replace(result.setup, protocol=regime_protocol) for regime_protocol in result.protocols.values()]
    sentences = [
        describe_simulation(setups),
        describe_sequencing(result.setup),
        f"Each regime had {format_count(settings['sets'], 'experiment')} of "
        f"{format_count(protocol.replicates, 'line')} of {protocol.population_size:,} individuals, with "
        f"{format_count(protocol.targets, 'target')} among {snp_count:,} SNPs.",
        f"We ranked the SNPs by the score of sewall {__version__}{citations}.",
        "Following Vlachos et al. 2019, only the targets counted as positives, and we took the area under the ROC "
        f"curve up to a false-positive rate of {MAX_FALSE_POSITIVE_RATE}. SNPs without a score ranked last.",
    ]
    if single_line_titles := [method.title for method in methods if method.is_single_line]:
        sentences.append(f"Only the first replicate line was used for {format_list(single_line_titles)}.")
    if settings["slow_snps"] < snp_count and (slow_titles := [method.title for method in methods if method.is_slow]):
        sentences.append(
            f"For {format_list(slow_titles)} we used the targets and {settings['slow_snps']:,} neutral SNPs, sampled "
            "with probabilities that decreased with their rank by LRT-1, and weighted by the inverse probabilities."
        )
    return " ".join(sentences)
