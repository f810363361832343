"""Publication of results: no file or edit of a user is lost."""

import json
from pathlib import Path

import pytest

from sewall import InputError
from sewall.core import Provenance, open_output

FILES = {"candidates.tsv": b"snp\n1\n", "groups.csv": b"site\nA\n", "figures/map.svg": b"<svg/>"}
NEW_FILES = {name: content + b"new" for name, content in FILES.items()}


def publish(directory, files=FILES, *, seed=1, force=False, inputs=()):
    provenance = Provenance(command="test", seed=seed, inputs=dict.fromkeys(map(str, inputs), ""))
    with open_output(directory, force=force) as output:
        output.validate_run(provenance)
        output.publish(provenance, {}, files.items())


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and ".sewall" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths if path.name != "result.json"}


@pytest.mark.parametrize("name", FILES)
def test_rerun_rejects_edited_result(tmp_path, name):
    publish(tmp_path)
    (tmp_path / name).write_bytes(b"annotated")
    with pytest.raises(InputError, match="has been edited"):
        publish(tmp_path)
    assert read_files(tmp_path) == FILES | {name: b"annotated"}


def test_force_keeps_copy_of_each_edit(tmp_path):
    publish(tmp_path)
    for seed, content in [(2, b"first edit"), (3, b"second edit")]:
        (tmp_path / "groups.csv").write_bytes(content)
        with pytest.raises(InputError, match=r"differs in seed.*copy of the edited groups\.csv"):
            publish(tmp_path, seed=seed)
        publish(tmp_path, seed=seed, force=True)
    assert read_files(tmp_path) == FILES | {"groups-edited-1.csv": b"first edit", "groups-edited-2.csv": b"second edit"}


def test_force_removes_only_unedited_stale_files(tmp_path):
    publish(tmp_path)
    (tmp_path / "candidates.tsv").write_bytes(b"annotated")
    publish(tmp_path, {"other.tsv": b""}, seed=2, force=True)
    assert read_files(tmp_path) == {"other.tsv": b"", "candidates-edited-1.tsv": b"annotated"}


def test_force_keeps_copy_of_foreign_files(tmp_path):
    (tmp_path / "groups.csv").write_bytes(b"by the user")
    (tmp_path / "result.json").write_bytes(b"[]")
    with pytest.raises(InputError, match="no run of sewall wrote"):
        publish(tmp_path)
    publish(tmp_path, force=True)
    assert read_files(tmp_path) == FILES | {"groups-edited-1.csv": b"by the user", "result-edited-1.json": b"[]"}


def test_edit_during_run_is_kept(tmp_path):
    publish(tmp_path)
    provenance = Provenance(command="test", seed=1)
    with open_output(tmp_path) as output:
        output.validate_run(provenance)
        (tmp_path / "groups.csv").write_bytes(b"late edit")
        output.publish(provenance, {}, FILES.items())
    assert read_files(tmp_path) == FILES | {"groups-edited-1.csv": b"late edit"}


def test_changed_files_without_checksums_are_kept(tmp_path):
    publish(tmp_path)
    result = json.loads((tmp_path / "result.json").read_bytes())
    del result["checksums"]
    (tmp_path / "result.json").write_text(json.dumps(result))
    (tmp_path / "candidates.tsv").write_bytes(b"annotated")
    publish(tmp_path)
    assert read_files(tmp_path) == FILES | {"previous-results-1/candidates.tsv": b"annotated"}


def test_repeat_with_fewer_files_still_detects_edits_of_retained_files(tmp_path):
    publish(tmp_path)
    publish(tmp_path, {"groups.csv": FILES["groups.csv"]})
    assert read_files(tmp_path) == FILES
    (tmp_path / "figures" / "map.svg").write_bytes(b"retouched")
    with pytest.raises(InputError, match="has been edited"):
        publish(tmp_path)


def test_edited_result_that_is_input_stays_in_place(tmp_path):
    publish(tmp_path)
    (tmp_path / "groups.csv").write_bytes(b"with dates")
    publish(tmp_path, {"routes.tsv": b""}, seed=2, force=True, inputs=[tmp_path / "groups.csv"])
    assert read_files(tmp_path) == {"routes.tsv": b"", "groups.csv": b"with dates"}


@pytest.mark.parametrize("kill_count", [1, 2])
@pytest.mark.parametrize("killed_name", ["result.json", *FILES])
def test_run_killed_while_replacing_files_resumes_without_force(tmp_path, monkeypatch, killed_name, kill_count):
    publish(tmp_path)
    replace = Path.replace

    def replace_until_killed(path, target):
        if target == tmp_path / killed_name:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_killed)
        for _ in range(kill_count):
            with pytest.raises(KeyboardInterrupt):
                publish(tmp_path, NEW_FILES)
    publish(tmp_path, NEW_FILES)
    assert read_files(tmp_path) == NEW_FILES
