"""Report text shared by the commands ``scan`` and ``ne``."""

import math
from collections.abc import Mapping

import polars as pl

from sewall.core import format_count, format_list
from sewall.report import FigureReference, format_cell
from sewall.selection.drift.jackknife import select_pooled_estimates

NE_WINDOWS_FIGURE = FigureReference(
    "ne", "Ne in windows, over all lines, with 95 % confidence intervals. A triangle marks an estimate above the axis."
)


def format_ne_estimates(estimates: pl.DataFrame) -> str:
    """Format the estimates over all lines as a phrase, by treatment and chromosome class."""
    pooled_estimates = select_pooled_estimates(estimates).select("treatment", "chromosomes", "ne", "low", "high")
    phrases = []
    for treatment, chromosome_class, ne, low, high in pooled_estimates.rows():
        phrase = "unknown" if ne is None else "infinite (no drift detected)" if ne == math.inf else format_cell(ne)
        if low is not None and low < math.inf:
            phrase += f" ({format_cell(low)} to {format_cell(high)})"
        if pooled_estimates["treatment"].n_unique() > 1:
            phrase += f" in {treatment}"
        phrases.append(f"{phrase} on the {chromosome_class}" if "X" in pooled_estimates["chromosomes"] else phrase)
    return format_list(phrases) or "unknown"


def format_site_counts(retained_count: int, removed_counts: Mapping[str, int]) -> str:
    """Return two sentences with the number of retained SNPs and the numbers of removed sites by reason."""
    reasons = format_list(f"{count:,} {reason}" for reason, count in removed_counts.items())
    removed_text = f"Of the other sites, {reasons}." if removed_counts else "No site was excluded."
    return f"{format_count(retained_count, 'SNP')} used. {removed_text}"
