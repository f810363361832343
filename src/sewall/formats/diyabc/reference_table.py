"""Reader for DIYABC's binary reference table, ``reftableRF.bin``.

The file consists of 32-bit little-endian words: the row count, the scenario count, each scenario's row count, each
scenario's parameter count, and the statistic count. Each row then has a one-based scenario number, that scenario's
parameters and the statistics. Column names are not stored; they come from the header file.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from sewall.core import Floats, InputError, Ints, format_count, format_list, kernel
from sewall.data import Founding, History, SizeChange
from sewall.formats.diyabc.header import MAX_HEADER_BYTES, DiyabcHeader, HeaderPrior, read_header
from sewall.formats.tables.table import Table
from sewall.formats.text import read_text, require_file, split_numbered_lines

TABLE_FILE, HEADER_FILE, OBSERVED_FILE = "reftableRF.bin", "headerRF.txt", "statobsRF.txt"
NO_DATA_FILE = "(no data file: sewall wrote this header for abcranger, and its events and priors are placeholders)"

_WORD_BYTES = 4
_CHUNK_WORD_COUNT = 4_000_000
_MAX_SCENARIO_COUNT = 10_000
_STATISTIC = r"[A-Z]\w*_\d[\d.&_]*"
_MICROSATELLITE_RATES = {"MEANMU": "mumic", "MEANP": "pmic", "MEANSNI": "snimic"}
_SEQUENCE_RATES = {"MEANMU": "museq", "MEANK1": "k1seq", "MEANK2": "k2seq"}
_RATE_COUNT_BY_MODEL = {"JC": 1, "K2P": 2, "HKY": 2, "TN": 3}


@dataclass(frozen=True, kw_only=True, eq=False)
class DiyabcTable:
    """Metadata of a validated reference table, whose rows are read on demand."""

    path: Path
    header_path: Path
    observed_path: Path | None
    row_count: int
    parameters_by_scenario: dict[str, list[str]]  # in file order
    statistics: list[str]
    priors: dict[str, HeaderPrior]
    notes: list[str]

    @property
    def parameters(self) -> list[str]:
        """Distinct parameter names of all scenarios."""
        return list(dict.fromkeys(name for names in self.parameters_by_scenario.values() for name in names))

    def to_frame(self) -> pl.DataFrame:
        """Read all rows into memory."""
        return pl.concat(chunk.cells for chunk in self.iter_chunks())

    def iter_chunks(self) -> Iterator[Table]:
        """Yield chunks with the columns ``scenario``, the parameters (null where unused) and the statistics."""
        names = [*self.parameters, *self.statistics]
        scenarios = pl.Series("scenario", list(self.parameters_by_scenario))
        index_by_name = {name: column_index for column_index, name in enumerate(names)}
        indices_by_scenario = [
            [index_by_name[name] for name in (*parameters, *self.statistics)]
            for parameters in self.parameters_by_scenario.values()
        ]
        widths = np.array(list(map(len, indices_by_scenario)))
        column_indices = np.array([indices + [0] * (widths.max() - len(indices)) for indices in indices_by_scenario])
        first_row, offset = 0, _WORD_BYTES * (3 + 2 * len(widths))
        while first_row < self.row_count:
            row_count = min(max(_CHUNK_WORD_COUNT // len(names), 1), self.row_count - first_row)
            words = np.fromfile(self.path, "<i4", row_count * (widths.max() + 1), offset=offset)
            scenario_indices = np.empty(row_count, dtype=np.uint32)
            values = np.full((len(names), row_count), np.nan, dtype=np.float32)
            read_row_count, read_word_count = _unpack_rows(
                words, words.view("<f4"), widths, column_indices, scenario_indices, values
            )
            if read_row_count < row_count:
                raise InputError(
                    f"{self.path} is damaged from row {first_row + read_row_count + 1:,} on. Copy it again."
                )
            cells = [
                pl.Series(name, values[column_index], nan_to_null=name in self.parameters)
                for name, column_index in index_by_name.items()
            ]
            frame = pl.DataFrame([scenarios.gather(scenario_indices), *cells])
            yield Table(str(self.path), frame, np.arange(first_row, first_row + row_count) + 1)
            first_row, offset = first_row + row_count, offset + _WORD_BYTES * read_word_count


@kernel
def _unpack_rows(
    words: Ints, float_words: Floats, widths: Ints, column_indices: Ints, scenario_indices: Ints, values: Floats
) -> tuple[int, int]:
    """Decode rows of variable width into ``scenario_indices`` and ``values``.

    Parameters
    ----------
    words, float_words
        The same buffer, viewed as int32 and as float32.
    widths
        Number of values in a row of each scenario, of shape (scenario,).
    column_indices
        Output column of each value, of shape (scenario, max width).
    scenario_indices
        Output, of shape (row,).
    values
        Output, of shape (column, row).

    Returns
    -------
    The number of rows decoded, which is short only if the file is damaged, and the number of words consumed.
    """
    offset = 0
    for row in range(len(scenario_indices)):
        if (
            offset == len(words)
            or not 1 <= words[offset] <= len(widths)
            or offset + widths[words[offset] - 1] >= len(words)
        ):
            return row, offset
        scenario_indices[row] = scenario = words[offset] - 1
        for field_index in range(widths[scenario]):
            values[column_indices[scenario, field_index], row] = float_words[offset + 1 + field_index]
        offset += 1 + widths[scenario]
    return len(scenario_indices), offset


def find_diyabc_table(path: Path) -> Path | None:
    """Return the table in the project directory ``path``, or ``path`` itself if it is a ``.bin`` file; else None."""
    if not path.is_dir():
        return path if path.suffix.lower() == ".bin" else None
    return _find_file(path, TABLE_FILE)


def read_diyabc_table(path: Path) -> DiyabcTable:
    """Read a table's metadata, and validate it against the header file in the same directory."""
    row_counts, parameter_counts, statistic_count, notes = _read_dimensions(require_file(path))
    header_path = _find_file(path.parent, HEADER_FILE, "header.txt")
    if header_path is None:
        raise InputError(f"{path} holds no names. Put the {HEADER_FILE} that it was simulated from beside it.")
    header = read_header(header_path)
    parameters_by_scenario = {
        scenario.name: [*_list_historical_parameters(scenario.history, header), *_list_mutation_parameters(header)]
        for scenario in sorted(header.scenarios, key=lambda scenario: int(scenario.name))
    }
    table = DiyabcTable(
        path=path,
        header_path=header_path,
        observed_path=_find_file(path.parent, OBSERVED_FILE),
        row_count=sum(row_counts),
        parameters_by_scenario=parameters_by_scenario,
        statistics=_read_statistic_names(header_path, header, statistic_count),
        priors={} if header.data_file == NO_DATA_FILE else header.priors,
        notes=notes,
    )
    if mismatch := _find_shape_mismatch(table, parameter_counts, statistic_count) or _find_prior_mismatch(table):
        raise InputError(
            f"{path} was not simulated from {header_path}: {mismatch}. "
            f"Put the table's own {HEADER_FILE} beside it, or simulate again."
        )
    return table


def _find_file(directory: Path, *names: str) -> Path | None:
    """Return the first of ``names`` that exists in ``directory``, ignoring case."""
    files = {file.name.lower(): file for file in directory.iterdir()}
    return next((files[name.lower()] for name in names if name.lower() in files), None)


def _read_dimensions(path: Path) -> tuple[list[int], list[int], int, list[str]]:
    """Return the row and parameter counts of each scenario, the statistic count, and notes for the user."""
    words: list[int] = np.fromfile(path, "<i4", 3 + 2 * _MAX_SCENARIO_COUNT).tolist()
    row_count, scenario_count = [*words, 0, 0][:2]
    row_counts, column_counts = words[2 : 2 + scenario_count], words[2 + scenario_count : 3 + 2 * scenario_count]
    if (
        scenario_count < 1
        or len(column_counts) <= scenario_count
        or min(row_counts + column_counts) < 0
        or sum(row_counts) != row_count
    ):
        raise InputError(f"{path} does not begin as a reference table of DIYABC does. Copy it again.")
    if row_count == 0:
        raise InputError(f"{path} has no rows. Let DIYABC finish a batch, or use 'sewall scenarios run'.")
    *parameter_counts, statistic_count = column_counts
    file_size, word_count = path.stat().st_size, np.dot(row_counts, np.add(parameter_counts, 1 + statistic_count))
    if file_size < (expected_size := _WORD_BYTES * (3 + 2 * scenario_count + int(word_count))):
        raise InputError(
            f"{path} is truncated: its {row_count:,} rows need {expected_size:,} bytes, but it has {file_size:,}. "
            "Copy it again."
        )
    notes = [f"{path} ends in a batch that DIYABC did not finish, which is not used."] * (file_size > expected_size)
    return row_counts, parameter_counts, statistic_count, notes


def _list_historical_parameters(history: History, header: DiyabcHeader) -> list[str]:
    """List the variable parameters in order of first appearance in the scenario, which is their order in a row.

    The column names on the header's last line may be in another order.
    """
    expressions = list(history.sizes)
    for event in history.events:
        expressions.append(event.time)
        if isinstance(event, SizeChange | Founding):
            expressions += [event.size] if isinstance(event, SizeChange) else event.proportions
    names = dict.fromkeys(name for expression in expressions for name in expression.names)
    return [name for name in names if name in header.priors and header.priors[name].has_range]


def _list_mutation_parameters(header: DiyabcHeader) -> list[str]:
    """List the variable mutation parameters from the groups' priors.

    The header's last line is not used: it has three spellings of mu, and can be stale.
    """
    names = []
    for group_number, group in sorted(header.groups.items()):
        rates = list(_SEQUENCE_RATES.items() if group.model else _MICROSATELLITE_RATES.items())
        for keyword, name in rates[: _RATE_COUNT_BY_MODEL[group.model[0]] if group.model else None]:
            names += [f"{name}_{group_number}"] * (keyword in group.priors and group.priors[keyword].has_range)
    return names


def _read_statistic_names(path: Path, header: DiyabcHeader, statistic_count: int) -> list[str]:
    """Read the names at the end of the header's last line.

    The parameter names before them are unreliable, since DIYABC copies them from older headers without validation.
    """
    text = "\n".join(line for _, line in split_numbered_lines(read_text(path, max_bytes=MAX_HEADER_BYTES)))
    names = [name for name in re.split(r"(?m)^scenario\b", text)[-1].split() if name not in header.priors]
    return names if len(names) == statistic_count else [name for name in names if re.fullmatch(_STATISTIC, name)]


def _find_shape_mismatch(table: DiyabcTable, parameter_counts: list[int], statistic_count: int) -> str:
    """Describe how the binary file's dimensions differ from the header's, or return an empty string."""
    if list(table.parameters_by_scenario) != [str(index + 1) for index in range(len(parameter_counts))]:
        return (
            f"it has {format_count(len(parameter_counts), 'scenario')}, and the header has "
            f"{format_list(table.parameters_by_scenario)}"
        )
    if statistic_count != len(set(table.statistics)) or statistic_count != len(table.statistics):
        return (
            f"it has {format_count(statistic_count, 'statistic')}, and the last line names "
            f"{len(set(table.statistics)):,}"
        )
    for (scenario, names), parameter_count in zip(table.parameters_by_scenario.items(), parameter_counts, strict=True):
        if parameter_count != len(names):
            return (
                f"it has {format_count(parameter_count, 'parameter')} of scenario {scenario}, and the header gives it "
                f"{len(names)}"
            )
    return ""


def _find_prior_mismatch(table: DiyabcTable) -> str:
    """Describe a value in the first chunk that is outside its prior's bounds, or return an empty string.

    Such a value indicates an edited header, which would give the columns wrong names.
    """
    first_chunk = next(table.iter_chunks()).cells
    for name in (name for name in table.parameters if name in table.priors):
        prior, values = table.priors[name], first_chunk[name].drop_nulls().to_numpy()
        tolerance = 1e-6 * abs(prior.high) + 0.5 * (values == np.rint(values))  # sizes and times are rounded
        if len(out_of_range := values[(values < prior.low - tolerance) | (values > prior.high + tolerance)]):
            return f"it has {name} = {out_of_range[0]:g}, and that prior runs from {prior.low:g} to {prior.high:g}"
    return ""
