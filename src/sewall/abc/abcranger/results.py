"""The result of an export for abcranger."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from sewall.abc.abcranger.io import AbcrangerWriter
from sewall.core import FileContent, Workers
from sewall.report import Result, table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExportResult(Result):
    """A reference table, which ``writer`` encodes on ``workers`` when the result is written."""

    writer: AbcrangerWriter
    workers: Workers = field(default_factory=Workers)

    @property
    @table("names")
    def names(self) -> pl.DataFrame:
        """The exported name of each scenario, observed data set, parameter and statistic."""
        source, exported_names = self.writer.source, self.writer.exported_names
        rows = [("scenario", name, str(index + 1)) for index, name in enumerate(source.scenarios)]
        rows += [("observed", label, str(index + 1)) for index, label in enumerate(source.labels)]
        rows += [("parameter", name, exported_names[name]) for name in self.writer.parameters]
        rows += [("statistic", name, exported_names[name]) for name in source.statistics]
        return pl.DataFrame(rows, ["kind", "name", "exported"], orient="row")

    def to_dict(self) -> dict[str, Any]:
        return {"rows": self.writer.source.row_count, "notes": self.writer.source.notes}

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        return self.writer.iter_files(self.workers)
