"""A real Dask scheduler and worker processes on 127.0.0.1."""

import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import polars as pl
import pytest

import sewall
from sewall import InputError
from sewall.cli import main
from sewall.core import cluster

LOOPBACK_ARGUMENTS = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class DaskCluster:
    def __init__(self, directory):
        self.directory, self.processes = directory, []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", directory / "scheduler.json")
        with distributed.Client(scheduler_file=str(directory / "scheduler.json"), set_as_default=False) as client:
            self.address = client.scheduler.address

    def _start(self, role, *arguments, path=()):
        # Each process has its own directory, from which the study's files cannot be found.
        (working_directory := self.directory / str(len(self.processes))).mkdir()
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK_ARGUMENTS]
        search_path = os.pathsep.join(map(str, [*path, Path(sewall.__file__).parents[1]]))
        process = subprocess.Popen(
            command, cwd=working_directory, env=os.environ | {"PYTHONPATH": search_path}, stderr=subprocess.DEVNULL
        )
        self.processes.append(process)
        return process

    def add_worker(self, *path):
        return self._start("worker", self.address, "--no-nanny", "--nthreads", "1", path=path)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def dask(tmp_path):
    (tmp_path / "dask").mkdir()
    yield (dask_cluster := DaskCluster(tmp_path / "dask"))
    dask_cluster.stop()


@pytest.fixture
def background(dask):
    with ThreadPoolExecutor(1) as executor:
        yield executor.submit
        dask.stop()  # so that a failed test does not wait for ever


def count_parts(out):
    return len(list(out.glob("table/*.parquet")))


def wait_until(condition, run):
    deadline = time.monotonic() + 300
    while not condition():
        assert not run.done(), run.result()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_cluster_table_equals_local_table_despite_worker_changes(dask, background, study_file, tmp_path):
    row_count, out = 24_500, tmp_path / "out"
    expected = sewall.scenarios.simulate(study_file, rows=row_count, seed=1, threads=2).table.to_frame()
    first, second = dask.add_worker(), dask.add_worker()
    with distributed.Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    options = ["--rows", str(row_count), "--seed", "1", "--out", str(out), "--no-report", "--cluster", dask.address]
    run = background(main, ["scenarios", "simulate", str(study_file), *options])
    wait_until(lambda: count_parts(out) >= 3, run)
    first.kill()
    wait_until(lambda: count_parts(out) >= 10, run)
    second.kill()
    time.sleep(1)
    assert not run.done()
    dask.add_worker()
    run.result(timeout=300)
    assert pl.read_parquet(out / "table" / "*.parquet").equals(expected)
    in_memory = sewall.scenarios.simulate(study_file, rows=5500, seed=1, cluster=dask.address)
    assert in_memory.table.to_frame().equals(expected.head(5500))


def test_finished_rows_survive_scheduler_loss(dask, background, study_file, tmp_path):
    out = tmp_path / "out"
    dask.add_worker()
    run = background(sewall.scenarios.simulate, study_file, rows=10**7, seed=1, out=out, cluster=dask.address)
    wait_until(lambda: count_parts(out) >= 3, run)
    dask.scheduler.kill()
    with pytest.raises(ConnectionError, match="no longer answers"):
        run.result(timeout=120)
    modification_times = {path: path.stat().st_mtime_ns for path in out.glob("table/*.parquet")}
    row_count = 1000 * len(modification_times) + 5000
    resumed = sewall.scenarios.simulate(study_file, rows=row_count, out=out, report=False).table.to_frame()
    assert resumed.equals(sewall.scenarios.simulate(study_file, rows=row_count, seed=1).table.to_frame())
    assert all(path.stat().st_mtime_ns == modification_time for path, modification_time in modification_times.items())


@pytest.mark.parametrize(
    ("addition", "message"), [("# another checkout", r"has sewall .*code"), ("raise ImportError", "no usable sewall")]
)
def test_worker_with_different_build_is_rejected(dask, study_file, tmp_path, addition, message):
    other_package = shutil.copytree(Path(sewall.__file__).parent, tmp_path / "other" / "sewall")
    with (other_package / "__init__.py").open("a") as file:
        file.write(addition)
    dask.add_worker(other_package.parent)
    with pytest.raises(OSError, match=message):
        sewall.scenarios.simulate(study_file, rows=1000, cluster=dask.address, out=tmp_path / "out")
    assert count_parts(tmp_path / "out") == 0


def test_unreachable_scheduler_discards_nothing(study_file, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT", 0.3)
    sewall.scenarios.simulate(study_file, rows=100, seed=1, out=tmp_path / "out", report=False)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}", "tcp://127.0.0.1:port"):
            with pytest.raises(InputError, match="No Dask scheduler answers"):
                sewall.scenarios.simulate(study_file, seed=2, out=tmp_path / "out", force=True, cluster=address)
    assert count_parts(tmp_path / "out") == 1


def test_incomplete_part_before_later_parts_is_rejected(study_file, tmp_path):
    for row_count in (1500, 3000):
        sewall.scenarios.simulate(study_file, rows=row_count, seed=1, out=tmp_path / str(row_count), report=False)
    shutil.copy(tmp_path / "3000" / "table" / "part-0000002.parquet", tmp_path / "1500" / "table")
    with pytest.raises(InputError, match="stopped while it grew"):
        sewall.abc.choose(tmp_path / "1500")
    assert sewall.scenarios.simulate(study_file, rows=3000, out=tmp_path / "1500").table.to_frame().n_unique() == 3000


def test_missing_dask_error_gives_install_command(study_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "\.\[cluster\]"'):
        sewall.scenarios.simulate(study_file, rows=100, cluster="tcp://127.0.0.1:8786")


def test_user_model_file_is_sent_to_workers(dask, tmp_path):
    (tmp_path / "mine.py").write_text("def model(a, rng):\n    return {'x': rng.normal(a) / (a < 1.999)}")
    dask.add_worker()
    options = {"priors": {"a": "uniform(0, 1)"}, "rows": 500, "seed": 1}
    remote_table, local_table = (
        sewall.abc.simulate(tmp_path / "mine.py", **options, cluster=address).table for address in (dask.address, None)
    )
    assert remote_table.to_frame().equals(local_table.to_frame())
    with pytest.raises(InputError, match="ZeroDivisionError"):
        sewall.abc.simulate(tmp_path / "mine.py", priors={"a": "uniform(0, 2)"}, rows=50_000, cluster=dask.address)
