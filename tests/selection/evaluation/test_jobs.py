"""What ``selection benchmark`` and ``selection power`` share: resumption, progress, clusters and the command line."""

import json

import polars as pl
import pytest
from support.evaluation import EXPERIMENT_OPTIONS, run_benchmark, run_power, score_change

from sewall.cli import main
from sewall.core import InputError, format_flag, show_progress
from sewall.selection.evaluation import simulator


def test_interrupted_benchmark_resumes_and_can_be_extended(tmp_path, experiments, monkeypatch):
    expected, run_experiment = run_benchmark(sets=4, threads=2).areas, simulator.run_experiment
    experiments.clear()

    def interrupt_third_experiment(*arguments, **options):
        if len(experiments) == 2:
            raise KeyboardInterrupt
        return run_experiment(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(simulator, "run_experiment", interrupt_third_experiment)
        with pytest.raises(KeyboardInterrupt):
            run_benchmark(out=tmp_path)
    run_benchmark(out=tmp_path, seed=None)
    assert run_benchmark(out=tmp_path, seed=None, sets=4).areas.equals(expected)
    assert len(experiments) == 5  # four sets, and one repeat to measure memory
    with pytest.raises(InputError, match="differs in coverage"):
        run_benchmark(out=tmp_path, sets=4, coverage=20)
    assert not run_benchmark(out=tmp_path, sets=4, coverage=20, force=True).areas.equals(expected)


@pytest.mark.parametrize("run_command", [run_benchmark, run_power])
def test_unfinished_run_of_earlier_release_keeps_seed_until_replaced(run_command, tmp_path):
    (tmp_path / ".experiments").mkdir()
    (tmp_path / ".experiments" / "seed.json").write_text("77")
    assert run_command(out=tmp_path, seed=None, sets=1).provenance.seed == 77
    run_command(out=tmp_path, seed=5, sets=1, force=True)
    assert run_command(out=tmp_path, seed=None, sets=1).provenance.seed == 5


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("run_command", [run_benchmark, run_power])
def test_progress_is_logged_without_that_of_single_experiments(run_command, threads, monkeypatch, capsys):
    monkeypatch.setattr("sewall.core.progress._LOG_INTERVAL", 0)
    with show_progress():
        run_command(sets=3, threads=threads)
    actual = [line.partition(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert actual == ["Simulating and scanning: 1 of 3", "Simulating and scanning: 2 of 3"]


def test_cluster_results_match_local_results():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(**options, protocol="tcp", host="127.0.0.1") as cluster:
        assert run_benchmark(cluster=cluster, own=score_change).areas.equals(run_benchmark(own=score_change).areas)
        assert run_power(cluster=cluster).experiments.equals(run_power().experiments)


@pytest.mark.parametrize(
    ("command", "options", "table_name", "row_count"),
    [("benchmark", {"tests": "cmh"}, "ranking", 6), ("power", {"replicates": "2,3", "s": 0.3}, "power", 2)],
)
def test_command_writes_report(command, options, table_name, row_count, tmp_path, capsys):
    options = EXPERIMENT_OPTIONS | {"sets": 2, "seed": 1, "out": tmp_path} | options
    main(
        ["selection", command, *(token for name, value in options.items() for token in (format_flag(name), str(value)))]
    )
    assert json.loads((tmp_path / "result.json").read_text())["headline"] in capsys.readouterr().out
    assert len(pl.read_csv(tmp_path / f"{table_name}.tsv", separator="\t")) == row_count
    assert "Vlachos C" in (tmp_path / "report.html").read_text()
