"""The terminal summary and report page of ``sewall selection ne``."""

import polars as pl

from sewall.report import Page, Section, build_result_page, format_aligned, summarise_result
from sewall.selection.drift.jackknife import drop_empty_treatment_column, select_pooled_estimates
from sewall.selection.effective_size.results import EffectiveSizeResult
from sewall.selection.report import NE_WINDOWS_FIGURE, format_ne_estimates, format_site_counts

_MAX_SUMMARY_ROW_COUNT = 12
_POOLING_TEXT = "Waples's and Jorde and Ryman's estimators count pool sampling variance as drift."
_METHODS_TEXT = (
    "Ne was estimated from the change of allele frequencies between two samples of each line (Waples 1989; Jorde and "
    "Ryman 2007; Jónás et al. 2016), and by maximum likelihood on all samples at up to 2,000 SNPs (Iranmehr et al. "
    "2017). Confidence intervals are from a block jackknife over 20 segments of the genome, or 10 of a window."
)


@summarise_result.register
def _summarise_effective_size(result: EffectiveSizeResult) -> list[str]:
    estimates = drop_empty_treatment_column(_get_main_estimates(result))
    return [_format_headline(result), *format_aligned(estimates, _MAX_SUMMARY_ROW_COUNT).split("\n")]


@build_result_page.register
def _build_effective_size_page(result: EffectiveSizeResult) -> Page:
    return Page(
        title="Effective size",
        answer=_format_headline(result),
        details=["Selection at linked sites lowers the estimate.", *result.notes],
        sections=[
            Section("Along the genome", [NE_WINDOWS_FIGURE]),
            Section("By line", [drop_empty_treatment_column(_get_main_estimates(result))]),
            Section("By method", [_POOLING_TEXT, select_pooled_estimates(result.ne).drop("replicate")]),
            Section("The data", [format_site_counts(len(result.genome.positions), result.removed_counts)]),
        ],
        methods=_METHODS_TEXT,
    )


def _format_headline(result: EffectiveSizeResult) -> str:
    return f"Ne is {format_ne_estimates(_get_main_estimates(result))}, by {result.method}."


def _get_main_estimates(result: EffectiveSizeResult) -> pl.DataFrame:
    """Return the rows of the main estimator."""
    return result.estimates.filter(pl.col("method") == result.method).drop("method")
