"""Runs that are stopped, or whose disk fills."""

import errno
import itertools
import os
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from support.builders import build_blank_snps, simulate_table
from support.graph_counts import write_graph_counts
from support.islands import build_microsatellite_genotypes, simulate_islands

import sewall
from sewall.coalescent import snps
from sewall.core.parallel import Workers, start_workers
from sewall.graph.search import evaluator
from sewall.structure.admixture import model_selection as admixture

GENOTYPES = build_microsatellite_genotypes(
    *simulate_islands(np.random.default_rng(1), [0, 0, 1], size=10, loci=8, fst=0.2)
)


def run_structure(out, **options):
    return sewall.structure.run(GENOTYPES, max_k=2, permutations=9, out=out, report=False, threads=1, **options)


def read_contents(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and file.name != "lock")
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}


def fail_on_call(monkeypatch, owner, name, call_number, error):
    """Make call ``call_number`` of ``owner.name`` raise ``error``, and return the list that records every call."""
    calls, original = [], getattr(owner, name)

    def call_or_fail(*arguments, **options):
        calls.append(name)
        if len(calls) == call_number:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, call_or_fail)
    return calls


@pytest.mark.parametrize(("stopped_at", "damaged", "fits_left"), [(8, 0, 13), (8, 1, 14), (17, 0, 5)])
def test_structure_resumes_with_cached_fits_and_seed(tmp_path, monkeypatch, stopped_at, damaged, fits_left):
    """Each K takes five trials, and then five fits that are kept as one."""
    calls = fail_on_call(monkeypatch, admixture, "fit_admixture", stopped_at, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        run_structure(tmp_path / "stopped", seed=5)
    for file in list(tmp_path.rglob("*.npz"))[:damaged]:
        file.write_bytes(file.read_bytes()[:-30])
    run_structure(tmp_path / "stopped")
    assert len(calls) - stopped_at == fits_left
    run_structure(tmp_path / "whole", seed=5)
    assert read_contents(tmp_path / "stopped") == read_contents(tmp_path / "whole")


def test_cached_fits_of_other_seed_are_not_used(tmp_path, monkeypatch):
    calls = fail_on_call(monkeypatch, admixture, "fit_admixture", 8, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        run_structure(tmp_path, seed=5)
    run_structure(tmp_path, seed=6)
    assert len(calls) == 8 + 20


@pytest.mark.parametrize("write", [1, 5, 16, 22])
def test_full_disk_preserves_previous_results(tmp_path, monkeypatch, write):
    run_structure(tmp_path, seed=1)
    previous_contents = read_contents(tmp_path)
    fail_on_call(monkeypatch, os, "fsync", write, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(OSError, match="No space"):
        run_structure(tmp_path, seed=2, force=True)
    assert previous_contents.items() <= read_contents(tmp_path).items()
    assert not list(tmp_path.rglob("*unfinished")) + list(tmp_path.rglob("staging"))


def test_interrupt_cancels_running_tasks():
    started, steps = threading.Event(), 10**7

    def run_steps():
        Workers().run_all(lambda _: started.set(), range(steps))

    with pytest.raises(KeyboardInterrupt), start_workers(2) as workers:  # noqa: PT012
        future = workers.executor.submit(run_steps)
        started.wait()
        raise KeyboardInterrupt
    assert isinstance(future.exception(), CancelledError)


@pytest.mark.parametrize("rate", [0, 0.3])
def test_cancellation_checks_do_not_change_snp_simulation(monkeypatch, rate):
    """With gene flow, rows also restart when the event buffer is full."""
    demes = {"A": {"epochs": [{"start_size": 1000}]}}
    demes["B"] = {"ancestors": ["A"], "start_time": 900, "epochs": [{"start_size": 200}]}
    study = build_blank_snps([6, 6], 20), demes, {"maf": 0.1}, 3
    migration_fields = {"migrations": [{"demes": ["A", "B"], "rate": rate}] * bool(rate)}
    monkeypatch.setattr("sewall.scenarios.simulator._MAX_BATCH_COST", 2000)
    expected, pauses = simulate_table(*study, **migration_fields), []
    monkeypatch.setattr(snps, "_TIPS_PER_CALL", 150)
    monkeypatch.setattr(snps, "raise_if_cancelled", lambda: pauses.append(1))
    assert simulate_table(*study, **migration_fields).equals(expected)
    assert len(pauses) > 100


def test_interrupt_stops_graph_search_early(tmp_path, monkeypatch):
    options = {"root": "Out", "edges": 3, "replicates": 0, "seed": 1, "threads": 2}
    counts, started = write_graph_counts(tmp_path / "counts.txt", 1, 0.3, snp_count=1000), threading.Event()
    calls = fail_on_call(monkeypatch, evaluator, "_evaluate_moves", 0, None)
    sewall.graph.fit(counts, **options)
    required_call_count, evaluate_moves, fits = len(calls), evaluator._evaluate_moves, itertools.count()

    def evaluate_slowly(*arguments, **options):
        started.set()
        threading.Event().wait(0.01 * next(fits))
        return evaluate_moves(*arguments, **options)

    def raise_interrupt(*_):
        started.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(evaluator, "_evaluate_moves", evaluate_slowly)
    monkeypatch.setattr("concurrent.futures.Future.result", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        sewall.graph.fit(counts, **options)
    assert next(fits) < required_call_count / 2
