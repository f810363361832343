"""Files that a release stored still open, and their tables can be extended.

The microsatellite and trait tables in ``tests/stored`` are tested beside the reference table and trait ABC.
"""

import dataclasses
import importlib
import json
import pkgutil
import shutil
import zipfile

import polars as pl
import pytest
from support.paths import STORED_DIRECTORY

import sewall
from sewall.app.draft_storage import list_stored_drafts
from sewall.app.drafts import RunDraft
from sewall.app.editors import get_editor
from sewall.app.workspace import Workspace


@pytest.fixture
def copy_stored(tmp_path, monkeypatch):
    """Return a function that copies a stored directory, and makes the copy the working directory."""

    def copy(name):
        directory = shutil.copytree(STORED_DIRECTORY / name, tmp_path / name)
        monkeypatch.chdir(directory)
        return directory

    return copy


def get_modification_times(directory, pattern):
    return {path: path.stat().st_mtime_ns for path in directory.glob(pattern)}


def test_snp_table_opens_and_extends(copy_stored):
    directory = copy_stored("snp-study-1")
    stored_rows = pl.read_parquet(directory / "out" / "table" / "*.parquet")
    modification_times = get_modification_times(directory, "out/table/*.parquet")
    assert sewall.abc.choose("out", trees=10).row_count == 40
    assert (
        sewall.scenarios.simulate("study.yaml", out="out", rows=40, report=False).table.to_frame().equals(stored_rows)
    )
    assert get_modification_times(directory, "out/table/*.parquet") == modification_times
    extended = sewall.scenarios.simulate("study.yaml", out="out", rows=80, report=False)
    assert (extended.provenance.seed, extended.table.row_count) == (1, 80)
    # Parameters do not depend on the processor's floating-point instructions.
    columns = ["scenario", "size", "split", "arrival"]
    assert extended.table.to_frame().head(40).select(columns).equals(stored_rows.select(columns))


def test_snp_table_rejects_other_study(copy_stored):
    study_path = copy_stored("snp-study-1") / "study.yaml"
    study_path.write_text(study_path.read_text().replace("time: 10", "time: 11"))
    with pytest.raises(sewall.InputError, match="differs in study"):
        sewall.scenarios.simulate(study_path, out="out", rows=80, report=False)


def test_routes_reuses_stored_steps(copy_stored):
    directory = copy_stored("routes-1")
    stored_routes = (directory / "out" / "routes.tsv").read_bytes()
    patterns = ("out/steps/*/answer.json", "out/steps/*/table/*.parquet")
    modification_times = [get_modification_times(directory, pattern) for pattern in patterns]
    options = {"samples": "samples.csv", "sites": "sites.csv", "generations_per_year": 2, "rows": 100}
    result = sewall.routes.run("fish.vcf", **options, out="out", report=False)
    assert result.provenance.seed == 1
    assert (directory / "out" / "routes.tsv").read_bytes() == stored_routes
    assert [get_modification_times(directory, pattern) for pattern in patterns] == modification_times


def test_graph_fit_opens_and_repeats(copy_stored):
    directory = copy_stored("graph-fit-1")
    stored = json.loads((directory / "out" / "result.json").read_bytes())
    assert sewall.graph.edges("out/replicates", seed=1).tables()["evanno"]["m"].to_list() == [0, 1, 2]
    options = {"root": "Jackal", "max_edges": 2, "replicates": 2, "block": 20}
    started = sewall.graph.fit("canids.treemix", **options, start="out/treemix/m1", seed=1)
    assert started.to_dict()["fits"][-1]["edges"] == 2
    result = sewall.graph.fit("canids.treemix", **options, out="out", report=False)
    repeated = json.loads((directory / "out" / "result.json").read_bytes())
    assert repeated.keys() >= stored.keys()
    assert all(repeated[key] == stored[key] for key in ("seed", "settings"))
    assert result.cross_validation.chosen_edges == stored["chosen_edges"]  # the criterion that made the stored choice
    assert repeated["fits"] == [pytest.approx(fit) for fit in stored["fits"]]


def test_app_workspace_opens(copy_stored, tmp_path):
    directory = copy_stored("app-workspace-1")
    (run,) = Workspace(directory, directory / ".scratch", 10**6).list_runs()
    assert (run.command, run.get_state(), run.report_path.is_file()) == ("graph fstats", "finished", True)
    assert run.command_line.startswith("sewall graph fstats input/counts/canids.treemix --")
    run.write_archive(tmp_path / "run.zip")
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert f"{run.name}/f3.tsv" in archive.namelist()


def test_unfinished_app_form_opens(copy_stored, tmp_path):
    directory = copy_stored("app-workspace-2")
    (stored_draft,) = list_stored_drafts(directory)
    draft = RunDraft(stored_draft.command, Workspace(directory, tmp_path, 10**6))
    draft.restore(stored_draft.directory)
    assert (draft.label, draft.parse_options()) == ("First try", {"generations_per_year": 2.0})
    assert [row[:4] for row in get_editor("routes", "sites").load_content(draft)["rows"]] == [
        ["Japan", "", "", "2015"],
        ["Hawaii", "", "1980", "2016"],
    ]


def list_stored_dataclasses():
    """Return the default of each storage key, for every dataclass that has any."""
    classes = set()
    for module_info in pkgutil.walk_packages(sewall.__path__, "sewall."):
        if module_info.name != "sewall.__main__":
            members = vars(importlib.import_module(module_info.name)).values()
            classes |= {member for member in members if isinstance(member, type) and dataclasses.is_dataclass(member)}
    defaults = (
        {
            field.metadata["key"]: None if field.default is dataclasses.MISSING else repr(field.default)
            for field in dataclasses.fields(cls)
            if "key" in field.metadata
        }
        for cls in classes
    )
    return [entry for entry in defaults if entry]


def test_storage_keys_and_defaults_are_unchanged():
    """Fingerprints omit fields at their default, so a changed default would silently match stored tables."""
    actual = list_stored_dataclasses()
    for expected in json.loads((STORED_DIRECTORY / "field-defaults.json").read_bytes()):
        assert any(expected.items() <= entry.items() for entry in actual), expected
