"""The summary and the report of an export for abcranger."""

import polars as pl

from sewall.abc.abcranger.results import ExportResult
from sewall.core import format_count, format_list
from sewall.report import Page, Section, build_result_page, summarise_result


@summarise_result.register
def _summarise_export(result: ExportResult) -> list[str]:
    source = result.writer.source
    lines = [
        f"{format_count(source.row_count, 'row')} of {format_count(len(source.scenarios), 'scenario')}, with "
        f"{format_count(len(source.statistics), 'statistic')}, are ready for abcranger. Run it in their directory."
    ]
    renamed = result.names.filter(pl.col("name") != pl.col("exported"), pl.col("kind") != "observed")
    if changes := [f"{category} {name} is {exported_name}" for category, name, exported_name in renamed.rows()]:
        lines.append(f"For abcranger, {format_list(changes)} (see names.tsv).")
    return [*lines, *source.notes]


@build_result_page.register
def _build_export_page(result: ExportResult) -> Page:
    headline, *details = result.summary()
    sections = [Section("Exported names", [result.names])]
    return Page(title="Export for abcranger", answer=headline, details=details, sections=sections)
