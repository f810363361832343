"""The writer of DIYABC's header, observed-statistics and binary table files, as abcranger parses them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sewall.abc.model import SCENARIO_COLUMN
from sewall.abc.table.blocks import read_finite_statistics
from sewall.abc.table.sources import TableSource
from sewall.core import FileContent, Workers
from sewall.formats import HEADER_FILE, NO_DATA_FILE, OBSERVED_FILE, TABLE_FILE, Table

_RESERVED_NAMES = ("scenario", "sample")  # abcranger would match these in the header of every scenario


@dataclass(frozen=True, eq=False)
class AbcrangerWriter:
    """Encodes a reference table for abcranger.

    Attributes
    ----------
    source
        The table and the observed statistics.
    parameters
        The parameters that have values in any scenario.
    parameters_by_scenario
        Those that have values in each scenario.
    exported_names
        The sanitised name of each parameter and statistic.
    """

    source: TableSource
    parameters: list[str]
    parameters_by_scenario: dict[str, list[str]]
    exported_names: dict[str, str]

    @classmethod
    def from_source(cls, source: TableSource, workers: Workers) -> Self:
        parameter_lists = list(workers.map(source.find_parameters, source.scenarios))
        parameters = [name for name in source.table_parameters if any(name in names for names in parameter_lists)]
        exported_names = _sanitise_names(parameters, r"[^\w]+", reserved=_RESERVED_NAMES)
        reserved = (*_RESERVED_NAMES, *exported_names.values())
        exported_names |= _sanitise_names(source.statistics, r"[^\w.]+", reserved=reserved)
        return cls(source, parameters, dict(zip(source.scenarios, parameter_lists, strict=True)), exported_names)

    def iter_files(self, workers: Workers) -> Iterator[tuple[str, FileContent]]:
        """Yield the name and content of each file. The table is streamed twice: to count rows, and to encode them."""
        row_counts = Counter[str]()
        for chunk in self.source.iter_chunks():
            row_counts.update(dict(chunk.cells[SCENARIO_COLUMN].value_counts().rows()))
        yield HEADER_FILE, self._format_header(row_counts).encode()
        yield OBSERVED_FILE, self._format_observed().encode()
        yield TABLE_FILE, self._encode_table(row_counts, workers)

    def _get_exported_names(self, names: Iterable[str]) -> list[str]:
        return [self.exported_names[name] for name in names]

    def _format_header(self, row_counts: Counter[str]) -> str:
        """Format the header, from whose scenario tokens and order of priors abcranger infers the layout of a row.

        abcranger cannot parse a bound with a sign or an exponent, and uses bounds only to detect constants, so every
        prior is written as uniform on [0, 1].
        """
        parameters = self._get_exported_names(self.parameters)
        statistics = self._get_exported_names(self.source.statistics)
        scenario_count = len(self.parameters_by_scenario)
        lines = [NO_DATA_FILE, f"{len(parameters)} parameters and {len(statistics)} summary statistics", ""]
        lines.append(f"{scenario_count} scenarios: {' '.join('2' * scenario_count)}")
        for index, (scenario, names) in enumerate(self.parameters_by_scenario.items()):
            title = f"scenario {index + 1} [{row_counts[scenario] / self.source.row_count:.5f}] ({len(names)})"
            lines += [title, " ".join(["1", *self._get_exported_names(names)]), "0 sample 1"]
        priors = [f"{name} N UN[0,1,0,0]" for name in parameters] or ["sample N UN[0,0,0,0]"]
        lines += ["", f"historical parameters priors ({len(priors)},0)", *priors]
        lines += ["", "loci description (1)", "none <A> [M] G0 1 1", "", "group priors (0)"]
        return "\n".join([*lines, "", " ".join([SCENARIO_COLUMN, *parameters, *statistics]), ""])

    def _format_observed(self) -> str:
        """Format the observed statistics. abcranger parses a number only with an unshared space on each side."""
        rows = ["".join(f" {value!r} " for value in row) for row in self.source.observed.T.tolist()]
        return "\n".join([" ".join(self._get_exported_names(self.source.statistics)), "", *rows, ""])

    def _encode_table(self, row_counts: Counter[str], workers: Workers) -> Iterator[bytes]:
        """Yield the binary table: a header of little-endian int32 counts, and then the rows."""
        scenario_sizes = [row_counts[name] for name in self.parameters_by_scenario]
        parameter_counts = map(len, self.parameters_by_scenario.values())
        counts = [sum(scenario_sizes), len(scenario_sizes), *scenario_sizes, *parameter_counts]
        yield np.array([*counts, len(self.source.statistics)], dtype="<i4").tobytes()
        yield from workers.map(self._encode_rows, self.source.iter_chunks())

    def _encode_rows(self, chunk: Table) -> bytes:
        """Encode each row as its int32 scenario number, followed by that scenario's parameters and the statistics.

        Rows are first laid out with all parameters; a mask then drops those that the row's scenario lacks.
        """
        column_indices = {name: index for index, name in enumerate(self.parameters, 1)}
        statistics_offset = 1 + len(column_indices)
        records = np.empty((len(chunk), statistics_offset + len(self.source.statistics)), dtype="<f4")
        records[:, statistics_offset:] = read_finite_statistics(chunk, self.source.statistics).T
        is_stored = np.ones(records.shape, dtype=bool)
        is_stored[:, 1:statistics_offset] = False
        parameter_table = replace(chunk, cells=chunk.cells[[SCENARIO_COLUMN, *column_indices]])
        for index, (scenario, names) in enumerate(self.parameters_by_scenario.items()):
            row_indices = np.flatnonzero(is_in_scenario := chunk.cells[SCENARIO_COLUMN] == scenario)
            cells = np.ix_(row_indices, np.array([column_indices[name] for name in names], dtype=np.intp))
            records.view("<i4")[row_indices, 0] = index + 1
            records[cells] = parameter_table.filter(is_in_scenario).parse_numbers(names, np.float32).T
            is_stored[cells] = True
        return records[is_stored].tobytes()


def _sanitise_names(names: Sequence[str], invalid_pattern: str, *, reserved: Iterable[str]) -> dict[str, str]:
    r"""Map ``names`` to unique ASCII tokens outside ``reserved``. Names that abcranger can already read are unchanged.

    >>> _sanitise_names(["t1.b", "t1_b", "durée", "2N", "sample"], r"[^\w]+", reserved=["sample"])
    {'t1_b': 't1_b', 't1.b': 't1_b_2', 'durée': 'duree', '2N': 'x2N', 'sample': 'sample_2'}
    """

    def sanitise_name(name: str) -> str:
        ascii_name = unicodedata.normalize("NFKD", name).replace("\u03bc", "mu").encode("ascii", "ignore").decode()
        return re.sub(r"^(?![A-Za-z_])", "x", re.sub(invalid_pattern, "_", ascii_name))

    used_names, exported_names = set(reserved), {}
    for name in sorted(names, key=lambda name: sanitise_name(name) != name or name in used_names):
        exported_names[name], suffix = sanitise_name(name), 1
        while exported_names[name] in used_names:
            suffix += 1
            exported_names[name] = f"{sanitise_name(name)}_{suffix}"
        used_names.add(exported_names[name])
    return exported_names
