"""Reading DIYABC projects."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import HEADER, compute_observed_statistics, compute_z_score, replace_in_file, write_project

import sewall
from sewall import InputError
from sewall.scenarios import read_study


def test_read_project_uses_all_statistics_regardless_of_header(project, study_file):
    assert compute_observed_statistics(project) == compute_observed_statistics(study_file)


def test_split_sends_proportion_to_first_population(project):
    replace_in_file(project / "header.txt", "UN[0.1,0.9", "UN[0.9,0.9")
    table = sewall.scenarios.simulate(project, rows=2000, seed=1).table.to_frame().filter(scenario="2")
    assert compute_z_score(table["FST_1_2.3"] - table["FST_1_1.3"], 0) > 4
    assert (table["t2"] > table["t1"]).all()
    assert "r" not in table.columns


@pytest.mark.parametrize(
    "content",
    [
        HEADER.replace("\n", "\r\n").encode("cp1252"),
        HEADER.replace("\n\n", "\n").encode(),
        HEADER.replace("\n", " \n\n").encode(),
        HEADER.replace(" ", "\t").encode(),
        HEADER.replace("2 scenarios: 7 7", "5 scenarios: 1").replace("(6,1)", "(2,0)").replace("(4)", "(9)").encode(),
        HEADER.replace("varNe", "VARNE").replace("merge", "Merge").replace("t1-db", "t1 - db").encode(),
        HEADER.replace("NAL 1", "AML 1&2&3\nHP0 1").replace("flies.mss", "C:\\data\\flies.mss").encode(),
        HEADER.replace(
            "ms1 <A> [M] G1 2 40\nms2 <A> [M] G1 3 40", "ms2 <A> [M] G1 3 40\nMS_1 <A> [M] G1 2 40"
        ).encode(),
        HEADER.replace("ms1 ", "Locus_1 ").replace("ms2 ", "Locus_2 ").encode(),
        HEADER[: HEADER.index("group summary")].encode(),
    ],
)
def test_read_project_accepts_header_variants(project, content):
    expected = read_study(project).compute_content_fingerprints()
    (project / "header.txt").write_bytes(content)
    assert read_study(project).compute_content_fingerprints() == expected


def test_read_project_prefers_header_rf_and_notes_difference(project):
    (project / "headerRF.txt").write_text(HEADER.replace("NAL 1", "NAL 1 2 3"), encoding="utf-8")
    assert [note[:15] for note in read_study(project).notes] == ["Read as Genepop"]
    replace_in_file(project / "headerRF.txt", "G2 10", "G0 10")
    study = read_study(project)
    assert len(study.groups) == 1
    assert "header.txt differs" in study.notes[0]
    assert len(read_study(project / "header.txt").groups) == 2


def test_rejected_draws_reduce_weight_without_draw_until(project):
    replace_in_file(project / "header.txt", "DRAW UNTIL", "r>0.7\nDRAW ONCE")
    first, second = read_study(project).scenarios
    assert second.weight / first.weight == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("t1 merge 2 3", "t9 merge 2 3", "line 11: 't9' has no prior"),
        ("t2>t1\nDRAW UNTIL\n", "", "line 11: .*impossible order.*add the condition t1 < t2"),
        ("t1 merge 2 3", "t1 merge 2 3\nt1+5 merge 1 3", "line 12: .*no lineages left"),
        ("t2>t1", "db>t1", "line 29: the condition db > t1 can never hold"),
        ("t1 merge 2 3\nt2 merge 1 2", "t1 merge 2 3", "population 1 and population 2 never meet"),
        ("0 sample 3", "0 sample 3\n9 sample 3", "line 10: scenario 1 has 4 samples, but .* 3 POP blocks"),
        ("t1 merge 2 3", "t1 merge 2 4", "line 11: .*populations 1 to 3"),
        ("t1 merge 2 3", "t1 join 2 3", "line 11: cannot read the event"),
        ("UN[20,300", "UN[300,20", "line 24: .*minimum is above"),
        ("G1 4 40", "G1 4 2", "line 35: ms3 .*Raise the range"),
        ("cytb <M>", "cytb <Y>", "line 36: .*type Y here"),
        ("cytb <M> [S] G2 10\n", "", "3 loci, but .* has 4"),
        ("MODEL K2P 10 2.00\n", "", "line 46: G2 lacks MODEL"),
        ("MEANP UN[1.00E-001,3.00E-001,0.22", "MEANP GA[1.00E-001,3.00E-001,Mean_P", "line 42: .*not a number"),
        ("MEANP ", "MEANMU ", "line 42: MEANMU is already defined"),
        ("flies.mss", "other.mss", "line 1: there is no file"),
    ],
)
def test_invalid_header_error_gives_line(project, old, new, message):
    replace_in_file(project / "header.txt", old, new)
    with pytest.raises(InputError, match=message):
        read_study(project)


def test_truncated_header_is_rejected(project):
    for end in range(0, HEADER.index("2.00\n\ngroup summary"), 7):
        (project / "header.txt").write_text(HEADER[:end], encoding="utf-8")
        with pytest.raises(InputError, match=r"header\.txt"):
            read_study(project)


@given(st.integers(0, len(HEADER) - 1), st.integers(0, 12), st.text("019tN-.,[] \n", max_size=3))
def test_corrupted_header_is_rejected_or_simulates(tmp_path_factory, offset, removed_length, inserted):
    project = write_project(tmp_path_factory.mktemp("damaged") / "project")
    (project / "header.txt").write_text(
        HEADER[:offset] + inserted + HEADER[offset + removed_length :], encoding="utf-8"
    )
    with contextlib.suppress(InputError):
        result = sewall.scenarios.simulate(project, rows=20, seed=1)
        assert all(result.table.to_frame()[name].is_finite().all() for name in result.study.statistics)
