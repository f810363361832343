"""Reading and exporting DIYABC's reference tables."""

import re
import struct
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.builders import HEADER, replace_in_file

import sewall
from sewall import InputError
from sewall.cli import main
from sewall.formats.diyabc import reference_table
from sewall.formats.diyabc.reference_table import read_diyabc_table

RATES = ["mumic_1", "pmic_1", "snimic_1", "museq_2", "k1seq_2"]
# The admixture rate comes before t2 in the second scenario's text, and after it in the header's last line.
PARAMETERS_BY_SCENARIO = {"1": ["N", "t1", "db", "NF", "t2", *RATES], "2": ["N", "t1", "db", "NF", "r", "t2", *RATES]}
STATISTICS = ["NAL_1_1", "FST_1_1.2"]
RANGES = {"N": (1000, 10000), "t1": (20, 300), "db": (1, 10), "NF": (2, 100), "t2": (100, 1000), "r": (0.1, 0.9)}


@pytest.fixture
def rows():
    rng = np.random.default_rng(1)
    scenarios = rng.choice(list(PARAMETERS_BY_SCENARIO), 400).tolist()
    return [
        {"scenario": scenario}
        | {name: float(np.float32(rng.uniform(*RANGES.get(name, (0, 1))))) for name in PARAMETERS_BY_SCENARIO[scenario]}
        | {name: float(np.float32(rng.normal(4 * int(scenario)))) for name in STATISTICS}
        for scenario in scenarios
    ]


@pytest.fixture
def project_directory(tmp_path, rows):
    (project_directory := tmp_path / "project").mkdir()
    counts = [sum(row["scenario"] == name for row in rows) for name in PARAMETERS_BY_SCENARIO]
    content = struct.pack("<7i", len(rows), 2, *counts, *map(len, PARAMETERS_BY_SCENARIO.values()), len(STATISTICS))
    for scenario, *values in (row.values() for row in rows):
        content += struct.pack(f"<i{len(values)}f", int(scenario), *values)
    (project_directory / "reftableRF.bin").write_bytes(content)
    (project_directory / "headerRF.txt").write_text(f"{HEADER.rstrip()}  FST_1_1.2  \n", encoding="utf-8")
    (project_directory / "statobsRF.txt").write_text("  FST_1_1.2    NAL_1_1  \n\n  8.1  7.9e+00  \n  4.2  3.9  \n")
    return project_directory


def to_sparse_rows(frame):
    return [{name: value for name, value in row.items() if value is not None} for row in frame.rows(named=True)]


@pytest.mark.parametrize(
    ("mu", "encoding"), [("µ", "utf-8"), ("µ", "cp1252"), ("\u03bc", "utf-8"), ("u", "ascii"), ("mu", "ascii")]
)
def test_read_diyabc_table_names_every_value(project_directory, rows, monkeypatch, mu, encoding):
    monkeypatch.setattr(reference_table, "_CHUNK_WORD_COUNT", 500)
    text = (project_directory / "headerRF.txt").read_text(encoding="utf-8")
    (project_directory / "headerRF.txt").write_text(text.replace("µ", mu), encoding=encoding, newline="\r\n")
    assert to_sparse_rows(read_diyabc_table(project_directory / "reftableRF.bin").to_frame()) == rows


def test_read_diyabc_table_ignores_stale_parameter_names(project_directory, rows):
    replace_in_file(project_directory / "headerRF.txt", "scenario N t1 db NF t2 r", "scenario t2 N old")
    assert to_sparse_rows(read_diyabc_table(project_directory / "reftableRF.bin").to_frame()) == rows


def test_abc_accepts_project_without_genotypes_and_with_several_observations(project_directory):
    assert [choice.chosen for choice in sewall.abc.choose(project_directory, trees=20).choices] == ["2", "1"]
    estimated = sewall.abc.estimate(project_directory, scenario="2", method="rejection").parameters
    assert estimated.filter(parameter="r")["mean"].is_between(0.1, 0.9).to_list() == [True, True]


def test_read_diyabc_table_skips_unfinished_batch(project_directory, rows):
    with (project_directory / "reftableRF.bin").open("ab") as file:
        file.write(struct.pack("<i3f", 1, 2, 3, 4)[:-1])
    table = read_diyabc_table(project_directory / "reftableRF.bin")
    assert to_sparse_rows(table.to_frame()) == rows
    assert "did not finish" in table.notes[0]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:18], "does not begin"),
        (lambda content: b"", "does not begin"),
        (lambda content: b"scenario N t1\n" * 9, "does not begin"),
        (lambda content: content[:28] + content[32:] + bytes(4), "damaged from row 1 "),
    ],
)
def test_corrupted_table_is_rejected(project_directory, corrupt, message):
    (project_directory / "reftableRF.bin").write_bytes(corrupt((project_directory / "reftableRF.bin").read_bytes()))
    with pytest.raises(InputError, match=message):
        sewall.abc.choose(project_directory)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NAL_1_1", "NAL_1_1 NAL_1_2", "2 statistics, and the last line names 3"),
        ("NF N LU[2,100", "NF N LU[100,100", "10 parameters of scenario 1, and the header gives it 9"),
        ("scenario 2 [", "scenario 3 [", "2 scenarios, and the header has 1 and 3"),
        ("t1 split 3 1 2 r\nt2 merge 1 2", "t2 merge 1 2\nt1 split 3 1 2 r", "it has t2 = 0"),
    ],
)
def test_mismatched_header_is_rejected(project_directory, old, new, message):
    replace_in_file(project_directory / "headerRF.txt", old, new)
    with pytest.raises(InputError, match=message):
        sewall.abc.choose(project_directory)


@pytest.mark.parametrize(("name", "message"), [("headerRF.txt", "no names"), ("statobsRF.txt", "--observed")])
def test_missing_project_file_is_reported(project_directory, name, message):
    (project_directory / name).unlink()
    with pytest.raises(InputError, match=message):
        sewall.abc.choose(project_directory)


@pytest.mark.reference
def test_read_diyabc_table_matches_diyabc_text_output(reference):
    project = reference / "diyabc" / "msat-small"
    table = read_diyabc_table(project / "reftableRF.bin")
    names, *lines = (line.split() for line in (project / "first-rows.txt").read_text().replace("µ", "mu").splitlines())
    assert (table.row_count, len(lines)) == (1500, 20)
    for row, line in zip(to_sparse_rows(table.to_frame()), lines, strict=False):
        for name, token in zip((name for name in names if name in row), line, strict=True):
            assert abs(float(row[name]) - float(token)) <= 0.501 * 10.0 ** Decimal(token).as_tuple().exponent


def test_export_round_trips_and_does_not_overwrite_input(project_directory, rows, tmp_path):
    main(["abc", "export", str(project_directory), "--out", str(tmp_path / "out")])
    assert to_sparse_rows(read_diyabc_table(tmp_path / "out" / "reftableRF.bin").to_frame()) == rows
    assert [choice.chosen for choice in sewall.abc.choose(tmp_path / "out", trees=20).choices] == ["2", "1"]
    with pytest.raises(InputError, match="overwrite the input"):
        sewall.abc.export(project_directory, out=project_directory, force=True)


UNSAFE_NAMES = [
    "sample",
    "scenario_1",
    "t1.b",
    "t1_b",
    "2N",
    "durée",
    "a b",
    "1e5",
    "x/y",
    "group",
    "µ",
    "N",
    "人口",
    "_",
]


@settings(max_examples=25)
@given(names=st.permutations(UNSAFE_NAMES), parameter_count=st.integers(0, 8), seed=st.integers(0, 99))
def test_export_sanitises_column_names(tmp_path_factory, names, parameter_count, seed):
    rng, out = np.random.default_rng(seed), tmp_path_factory.mktemp("export")
    parameters, statistics, scenario_indices = names[:parameter_count], names[parameter_count:], rng.permutation(30) % 3
    values = rng.normal(size=(len(names), 30)).astype(np.float32)
    for column in values[:parameter_count]:
        column[scenario_indices == rng.integers(4)] = np.nan
    columns = [pl.Series(name, column, nan_to_null=True) for name, column in zip(names, values, strict=True)]
    table = pl.DataFrame([pl.Series("model", ["one two", "b", "3"]).gather(scenario_indices), *columns])
    result = sewall.abc.export(table, observed=dict.fromkeys(statistics, -1e-7), out=out, report=False)
    exported = dict(result.names.filter(pl.col("kind") != "observed").select("name", "exported").rows())
    assert all(re.fullmatch(r"[A-Za-z_]\w*", exported[name], re.ASCII) for name in parameters)
    expected = table.with_columns(pl.col("model").replace(exported)).rename(
        exported | {"model": "scenario"}, strict=False
    )
    assert to_sparse_rows(read_diyabc_table(out / "reftableRF.bin").to_frame()) == to_sparse_rows(expected)
    assert re.findall(r"\s([-\d.e]+)\s", (out / "statobsRF.txt").read_text()) == ["-1e-07"] * len(statistics)
