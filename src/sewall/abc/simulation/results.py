"""The result of a simulation from user-defined models."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from sewall.abc.table.reference import ReferenceTable
from sewall.core import OutputDirectory
from sewall.report import Result, table_field


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SimulatorResult(Result):
    """A reference table simulated from user-defined models."""

    table: ReferenceTable
    priors: pl.DataFrame = field(metadata=table_field("priors"))  # columns parameter and prior
    notes: list[str]

    def publish(self, output: OutputDirectory, *, report: bool) -> None:
        self.table.save(output)
        super().publish(output, report=report)

    def to_dict(self) -> dict[str, Any]:
        return {"rows": self.table.row_count, "notes": self.notes}
