"""The run lifecycle and its cache."""

import itertools

import numpy as np
import pytest

import sewall
from sewall import InputError
from sewall.core import Cache, compute_fingerprint, get_value_digest, log_message, open_run, progress, validate_call


class EmptyResult:
    def __init__(self, provenance):
        self.provenance = provenance

    def publish(self, output, *, report):
        output.publish(self.provenance, {}, [])


def execute_run(directory, computed_keys, *, interrupt=False, seed=None, **settings):
    with open_run("test", seed=seed, threads=1, out=directory) as run:
        provenance = run.start(settings=settings)
        run.cache.get_or_compute("temporary", lambda: computed_keys.append("temporary") or {})
        run.open_persistent_cache().get_or_compute("persistent", lambda: computed_keys.append("persistent") or {})
        if interrupt:
            raise KeyboardInterrupt
        return run.publish(EmptyResult(provenance)).provenance


def test_interrupted_run_resumes_with_its_seed_and_cache(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        execute_run(tmp_path, [], interrupt=True, seed=7)
    computed_keys = []
    assert execute_run(tmp_path, computed_keys).seed == 7
    assert computed_keys == []


def test_run_of_other_version_resumes_with_its_seed_but_not_its_cache(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        for module in ("run", "provenance"):
            patch.setattr(f"sewall.core.{module}.__version__", "0.1.0")
        execute_run(tmp_path, [], seed=7)
        with pytest.raises(KeyboardInterrupt):
            execute_run(tmp_path, [], interrupt=True)
    assert execute_run(tmp_path, computed_keys := []).seed == 7
    assert computed_keys == ["temporary", "persistent"]


def test_only_persistent_cache_outlives_run(tmp_path):
    execute_run(tmp_path, [])
    execute_run(tmp_path, computed_keys := [])
    assert computed_keys == ["temporary"]


def test_cache_of_other_settings_is_not_used(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        execute_run(tmp_path, [], interrupt=True, trees=10)
    execute_run(tmp_path, computed_keys := [], trees=20)
    assert computed_keys == ["temporary"]


@pytest.mark.parametrize(("name", "smaller", "larger"), [("rows", 10, 20), ("robustness", False, True)])
def test_extensible_setting_may_only_increase(tmp_path, name, smaller, larger):
    execute_run(tmp_path, [], **{name: smaller})
    execute_run(tmp_path, [], **{name: larger})
    with pytest.raises(InputError, match=f"differs in {name}"):
        execute_run(tmp_path, [], **{name: smaller})


def test_run_leaves_hidden_files_of_user(tmp_path):
    paths = [tmp_path / name for name in (".checkpoints/model.ckpt", ".unfinished/notes.txt", ".lock")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("by the user")
    execute_run(tmp_path, [])
    assert [path.read_text() for path in paths] == ["by the user"] * 3


@pytest.mark.parametrize("threads", [1, 2])
def test_map_tasks_reports_own_progress_and_silences_tasks(monkeypatch, capsys, threads):
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, 20).__next__)

    def compute_square(index):
        log_message("from a task")
        return index**2

    with sewall.show_progress(), open_run("test", threads=threads) as run:
        assert dict(run.map_tasks(compute_square, [1, 2, 3], "Squaring")) == {1: 1, 2: 4, 3: 9}
    assert capsys.readouterr().err.splitlines() == ["Squaring: 2 of 3, about 20 s left"]


def test_cache_round_trips_arrays_and_json_by_key(tmp_path):
    Cache(tmp_path, "a").store("key", {"values": np.arange(3.0), "names": ["x", None], "count": 2})
    entry = dict(Cache(tmp_path, "a").load("key"))
    np.testing.assert_array_equal(entry.pop("values"), [0, 1, 2])
    assert entry == {"names": ["x", None], "count": 2}
    assert Cache(tmp_path, "b").load("key") is None


@pytest.mark.parametrize("length", [0, 10, -30])
def test_truncated_cache_entry_is_miss(tmp_path, length):
    Cache(tmp_path).store("key", {"values": np.arange(30)})
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:length])
    assert Cache(tmp_path).load("key") is None


def test_json_entry_matches_only_its_key(tmp_path):
    key, path = compute_fingerprint("step"), tmp_path / "answer.json"
    Cache().store(get_value_digest(key), {"rows": 3}, path=path)
    assert Cache().load(key, path=path) == {"rows": 3}
    assert Cache().load(compute_fingerprint("other step"), path=path) is None


def test_validate_call_stops_before_analysis():
    analysed_sizes = []

    def analyse(size):
        if size < 0:
            raise InputError("size is negative")
        with open_run("test", threads=1) as run:
            provenance = run.start(settings={"size": size})
            analysed_sizes.append(size)
            return EmptyResult(provenance)

    assert validate_call(analyse, {"size": 1}).settings == {"size": 1}
    with pytest.raises(InputError, match="size is negative"):
        validate_call(analyse, {"size": -1})
    analyse(2)
    assert analysed_sizes == [2]
