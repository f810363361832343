"""State and archives of the runs in a workspace."""

import errno
import zipfile

import filelock
import pytest

from sewall.app.workspace import Workspace
from sewall.core import acquire_lock


@pytest.fixture
def run(tmp_path):
    (draft_directory := tmp_path / "draft").mkdir()
    return Workspace(tmp_path, tmp_path, 0).add_run("traits simulate", {"epochs": 1}, draft_directory)


@pytest.mark.parametrize("has_flock", [True, False])
def test_get_state_follows_lock_and_outcome(run, monkeypatch, has_flock):
    def reject_flock(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    if not has_flock:
        monkeypatch.setattr(filelock.FileLock, "acquire", reject_flock)
    with acquire_lock(run.lock_path):
        assert run.get_state() == "running"
    assert run.get_state() == "interrupted"
    run.write_metadata("outcome", {"state": "finished", "lines": []})
    assert run.get_state() == "finished"
    with acquire_lock(run.lock_path):
        assert run.get_state() == "finished"


def test_write_archive_omits_metadata_and_cached_work(run, tmp_path):
    for name in ("result.json", "steps/01/answer.json", ".sewall/cache/a.npz", "steps/01/.sewall/lock"):
        (run.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (run.directory / name).touch()
    run.write_archive(tmp_path / "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        actual_names = [name.removeprefix(f"{run.name}/") for name in archive.namelist()]
    assert actual_names == ["command.txt", "result.json", "steps/01/answer.json"]
