"""``sewall abc export``: a reference table in the three files that abcranger reads."""

from collections.abc import Sequence
from dataclasses import replace

from sewall.abc.abcranger.io import AbcrangerWriter
from sewall.abc.abcranger.results import ExportResult
from sewall.abc.table.io import ReferenceTableLike, open_source
from sewall.abc.table.observed import ObservedLike
from sewall.core import PathLike, command, open_run


@command(inherits=["abc choose"])
def export(
    table: ReferenceTableLike,
    *,
    observed: ObservedLike | None = None,
    statistics: Sequence[str] | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> ExportResult:
    """Write a table as ``reftableRF.bin``, ``headerRF.txt`` and ``statobsRF.txt``, for abcranger.

    Parameters
    ----------
    table
        The output directory of a simulation, a DIYABC project's directory, or any table. In Python, also a data frame,
        or the result of a simulation or a run.
    """
    source = open_source(table, observed, statistics, require_scenario_column=False)
    with open_run("abc export", threads=threads, out=out, force=force, report=report) as run:
        run.start(
            settings=source.describe_settings(),
            inputs=source.inputs,
            content=source.compute_content_fingerprints(),
            is_random=False,
        )
        result = ExportResult(provenance=run.provenance, writer=AbcrangerWriter.from_source(source, run.workers))
        run.publish(replace(result, workers=run.workers))  # the returned result outlives the threads
        return result
