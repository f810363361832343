"""The summary and the report of a simulation from user-defined models."""

from sewall.abc.simulation.results import SimulatorResult
from sewall.core import format_count, format_list
from sewall.report import Page, Section, build_result_page, summarise_result


@summarise_result.register
def _summarise_simulation(result: SimulatorResult) -> list[str]:
    manifest = result.table.manifest
    return [
        f"The reference table has {format_count(result.table.row_count, 'row')} of {format_list(manifest.scenarios)}, "
        f"with {format_count(len(manifest.statistics), 'statistic')}.",
        *result.notes,
    ]


@build_result_page.register
def _build_simulation_page(result: SimulatorResult) -> Page:
    headline, *details = result.summary()
    first_rows = next(result.table.iter_batches()).head(10)
    sections = [Section("Priors", [result.priors]), Section("The first rows", [first_rows])]
    return Page(title="Reference table", answer=headline, details=details, sections=sections)
