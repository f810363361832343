"""A streaming view of a reference table, paired with the observed statistics."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from sewall.abc.model import SCENARIO_COLUMN
from sewall.abc.table.blocks import TableBlock, iter_table_chunks
from sewall.abc.table.reference import ReferenceTable
from sewall.core import (
    Floats,
    compute_fingerprint,
)
from sewall.formats import (
    Table,
)

# Keys of "content" in result.json. They are part of the stored format.
_TABLE_KEY, _PARAMETERS_KEY, _OBSERVED_KEY = "table", "table's parameters", "observed data"


@dataclass(frozen=True, kw_only=True, eq=False)
class TableSource:
    """A streaming view of a reference table, with the observed statistics.

    Attributes
    ----------
    statistics
        Names of the statistics in use.
    scenarios
        Names of all scenarios in the table.
    row_count
        Rows of the entire table, regardless of ``selected_scenarios``.
    iter_chunks
        Starts a pass over the table. Chunks have the scenario column, ``statistics`` and ``table_parameters``.
    table_parameters
        Parameters of any scenario.
    observed
        Observed values of shape (statistic, data set).
    labels
        Label of each observed data set.
    fingerprint
        Identifies the table. Extending a simulated table does not change it.
    parameter_fingerprint
        Hash of the parameter values, if ``fingerprint`` covers only the statistics.
    is_shuffled
        Whether every prefix of the table is a random sample.
    parameters
        Parameters that ``iter_blocks`` reads.
    selected_scenarios
        Scenarios that ``iter_blocks`` reads; None for all.
    inputs
        Checksum of each input file, by path.
    notes
        Messages for the user about unused columns.
    """

    statistics: list[str]
    scenarios: list[str]
    row_count: int
    iter_chunks: Callable[[], Iterable[Table]]
    table_parameters: list[str]
    observed: Floats
    labels: list[str]
    fingerprint: str
    parameter_fingerprint: str = ""
    is_shuffled: bool = False
    parameters: list[str] = field(default_factory=list)
    selected_scenarios: list[str] | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def select(self, scenarios: Iterable[str], parameters: Iterable[str] = ()) -> Self:
        """Return a view whose blocks have only the rows of ``scenarios``, with the values of ``parameters``."""
        return replace(self, selected_scenarios=list(scenarios), parameters=list(parameters))

    def iter_blocks(self) -> Iterator[TableBlock]:
        """Start a pass over the selected rows."""
        return (
            TableBlock.from_chunk(chunk, self.statistics, self.parameters) for chunk in self._iter_selected_chunks()
        )

    def find_parameters(self, scenario: str) -> list[str]:
        """Return the parameters that have values in the rows of ``scenario``."""
        chunk = next(self.select([scenario])._iter_selected_chunks(), None)
        return [name for name in self.table_parameters if chunk is not None and _has_values(chunk, name)]

    def count_selected_rows(self) -> int:
        """Count the rows of the selected scenarios, which takes a pass over the table unless all are selected."""
        selects_all = self.selected_scenarios is None or set(self.selected_scenarios) >= set(self.scenarios)
        return self.row_count if selects_all else sum(map(len, self._iter_selected_chunks()))

    def describe_settings(self) -> dict[str, Any]:
        """Return the table's entries in the ``settings`` of a run's provenance."""
        return {"rows": self.row_count, "statistics": self.statistics}

    def compute_content_fingerprints(self, *, include_parameters: bool = False) -> dict[str, str]:
        """Return the ``content`` of the provenance of a run that reads this source."""
        parameters = {_PARAMETERS_KEY: self.parameter_fingerprint} if include_parameters else {}
        observed_fingerprint = compute_fingerprint(self.observed, self.labels)
        return {_TABLE_KEY: self.fingerprint, **parameters, _OBSERVED_KEY: observed_fingerprint}

    def _iter_selected_chunks(self) -> Iterator[Table]:
        scenarios = self.selected_scenarios
        for chunk in self.iter_chunks():
            if scenarios is None or (is_selected := chunk.cells[SCENARIO_COLUMN].is_in(scenarios)).all():
                yield chunk
            elif is_selected.any():
                yield chunk.filter(is_selected)


def _has_values(chunk: Table, column: str) -> bool:
    return bool(chunk.cells[column].cast(pl.String).str.contains(r"\d").any())


def build_source(table: ReferenceTable, statistics: Sequence[str], observed: Floats, labels: list[str]) -> TableSource:
    """Pair a simulated table with ``observed`` values of ``statistics``, of shape (statistic, data set)."""
    return TableSource(
        statistics=list(statistics),
        scenarios=table.manifest.scenarios,
        row_count=table.row_count,
        iter_chunks=lambda: iter_table_chunks(table),
        table_parameters=table.manifest.parameters,
        observed=observed,
        labels=labels,
        fingerprint=table.manifest.get_batch_id(0),
        is_shuffled=True,
    )
