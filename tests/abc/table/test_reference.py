"""Stored reference tables: resumption, extension, fingerprints and format versions."""

import json
import shutil
import subprocess
import sys
import time

import polars as pl
import pytest
from support.builders import replace_in_file
from support.paths import STORED_DIRECTORY

import sewall
from sewall import InputError
from sewall.core import open_output


def simulate_table(study, out, **options):
    return sewall.scenarios.simulate(study, out=out, report=False, **options)


def read_stored_rows(out):
    return pl.read_parquet(out / "table" / "*.parquet")


def get_modification_times(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "table").glob("*.parquet")}


def test_table_depends_on_seed_but_not_thread_count(study_file):
    serial, parallel, reseeded = (
        simulate_table(study_file, None, rows=4000, seed=seed, threads=threads).table.to_frame()
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert serial.equals(parallel)
    assert not serial.equals(reseeded)
    assert serial.n_unique() == 4000


def test_larger_row_count_extends_table(study_file, tmp_path):
    seed = simulate_table(study_file, tmp_path / "out", rows=2500).provenance.seed
    assert len(read_stored_rows(tmp_path / "out")) == 2500
    previous_times = get_modification_times(tmp_path / "out")
    simulate_table(study_file, tmp_path / "out", rows=4100)
    assert read_stored_rows(tmp_path / "out").equals(
        simulate_table(study_file, None, rows=4100, seed=seed).table.to_frame()
    )
    assert len(get_modification_times(tmp_path / "out").items() & previous_times.items()) == 2


def test_smaller_row_count_retains_stored_rows(study_file, tmp_path):
    simulate_table(study_file, tmp_path / "out", rows=31_000)
    assert simulate_table(study_file, tmp_path / "out").table.row_count == 31_000
    with pytest.raises(InputError, match="--force"):
        simulate_table(study_file, tmp_path / "out", rows=500)
    assert len(simulate_table(study_file, tmp_path / "out", rows=500, force=True).table.to_frame()) == 500
    assert len(read_stored_rows(tmp_path / "out")) == 31_000


def test_killed_run_resumes_to_identical_table(study_file, tmp_path):
    out = tmp_path / "out"
    command = [sys.executable, "-m", "sewall", "scenarios", "simulate", study_file, "--out", out, "--rows", "9000000"]
    with subprocess.Popen([*command, "--quiet"]) as process:
        while len(get_modification_times(out)) < 3:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    previous_times = get_modification_times(out)
    row_count = 1000 * len(previous_times) + 2000
    resumed = simulate_table(study_file, out, rows=row_count)
    assert previous_times.items() <= get_modification_times(out).items()
    assert read_stored_rows(out).equals(
        simulate_table(study_file, None, rows=row_count, seed=resumed.provenance.seed).table.to_frame()
    )


@pytest.mark.parametrize("corruption", ["truncated", "flipped", "foreign", "misplaced", "missing"])
def test_corrupt_batch_is_rejected_by_choose_and_rebuilt_by_simulate(study_file, tmp_path, corruption):
    expected = simulate_table(study_file, tmp_path / "out", rows=3000, seed=1).table.to_frame()
    simulate_table(study_file, tmp_path / "other", rows=3000, seed=2)
    batch_path = tmp_path / "out" / "table" / "part-0000001.parquet"
    sources = {
        "foreign": tmp_path / "other" / "table" / batch_path.name,
        "misplaced": batch_path.with_name("part-0000000.parquet"),
    }
    if corruption == "missing":
        batch_path.unlink()
        assert sewall.abc.choose(tmp_path / "out", trees=10, method="forest").row_count == 2000
    else:
        content = bytearray(sources.get(corruption, batch_path).read_bytes())
        content[len(content) // 2] ^= corruption == "flipped"
        batch_path.write_bytes(content[:5000] if corruption == "truncated" else content)
        with pytest.raises(InputError, match=r"part-0000001\.parquet is damaged"):
            sewall.abc.choose(tmp_path / "out", trees=10)
    simulate_table(study_file, tmp_path / "out", rows=3000)
    assert read_stored_rows(tmp_path / "out").equals(expected)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("study.yaml", "uniform(1, 12)", "uniform(1, 13)"),
        ("study.yaml", "start_time: 410", "start_time: 411"),
        ("study.yaml", "duration < arrival", "duration < 9"),
        ("study.yaml", "conditions:", "weights: {admixed: 3}\nconditions:"),
        ("study.yaml", "conditions:", "loci: {sequences: {invariant: 0.3}}\nconditions:"),
        ("study.yaml", "conditions:", "loci: {microsatellites: {range: 50}}\nconditions:"),
        ("flies.gen", "NM=1NF", "NM=2NF"),
        ("flies.gen", "102102", "000000"),
        ("flies.gen", "ACGTTCGTAC", "NCGTTCGTAC"),
        ("flies.gen", "cytb <M>", "cytb <H>"),
    ],
)
def test_changed_study_cannot_extend_table(study_file, tmp_path, file, old, new):
    simulate_table(study_file, tmp_path / "out", rows=2000, seed=1)
    (tmp_path / "out" / "result.json").unlink()  # as after a killed run: only the manifest identifies the table
    previous_times = get_modification_times(tmp_path / "out")
    replace_in_file(study_file.parent / file, old, new)
    with pytest.raises(InputError, match="different study"):
        simulate_table(study_file, tmp_path / "out", rows=3000)
    assert get_modification_times(tmp_path / "out") == previous_times
    simulate_table(study_file, tmp_path / "out", rows=1000, force=True)
    assert read_stored_rows(tmp_path / "out").equals(
        simulate_table(study_file, None, rows=1000, seed=1).table.to_frame()
    )


def test_fingerprint_ignores_comments_and_prior_order(study_file, tmp_path):
    simulate_table(study_file, tmp_path / "out", rows=1000, seed=1)
    replace_in_file(study_file, "  size: uniform(1000, 10000)\n", "")
    replace_in_file(study_file, "conditions:", "  size: uniform(1e3, 1e4)  # moved\nconditions:")
    extended = simulate_table(study_file, tmp_path / "out", rows=2000).table.to_frame()
    assert extended.equals(simulate_table(study_file, None, rows=2000, seed=1).table.to_frame())
    assert read_stored_rows(tmp_path / "out").equals(extended)


def test_subset_of_statistics_extends_full_table(study_file, tmp_path):
    simulate_table(study_file, tmp_path / "out", rows=1000, seed=1)
    result = sewall.scenarios.run(
        study_file, rows=2000, statistics=["FST"], trees=10, out=tmp_path / "out", force=True, report=False
    )
    assert len(result.choice.statistics) == 3
    assert read_stored_rows(tmp_path / "out").equals(
        simulate_table(study_file, None, rows=2000, seed=1).table.to_frame()
    )


def test_table_stores_its_observed_statistics(study_file, tmp_path):
    expected = simulate_table(study_file, tmp_path / "out", rows=300).statistics["value"]
    replace_in_file(study_file, "conditions:", "exclude_loci: [ms1]\nconditions:")
    sewall.scenarios.stats(study_file, out=tmp_path / "out", force=True, report=False)
    assert sewall.abc.choose(tmp_path / "out", trees=10).prior_check_table["value"].equals(expected.cast(pl.Float32))


def test_locked_output_directory_is_refused(study_file, tmp_path):
    with open_output(tmp_path / "out"), pytest.raises(InputError, match="Another run"):
        simulate_table(study_file, tmp_path / "out", rows=10)


def test_in_memory_table_can_be_written_and_extended(study_file, tmp_path):
    simulate_table(study_file, None, rows=1500, seed=1).write(tmp_path / "out", report=False)
    assert len(read_stored_rows(tmp_path / "out")) == 1500
    assert simulate_table(study_file, tmp_path / "out", rows=2000).provenance.seed == 1


def test_newer_format_version_is_refused(study_file, tmp_path):
    simulate_table(study_file, tmp_path / "out", rows=100)
    replace_in_file(tmp_path / "out" / "table" / "manifest.json", '"format_version": 1', '"format_version": 99')
    with pytest.raises(InputError, match="later sewall"):
        simulate_table(study_file, tmp_path / "out", rows=100, force=True)


def test_format_1_table_opens_and_resumes(tmp_path):
    """The directory was written by the first release. It must never be regenerated."""
    stored = shutil.copytree(STORED_DIRECTORY / "format-1", tmp_path / "stored")
    previous_times, seed = (
        get_modification_times(stored / "out"),
        json.loads((stored / "out" / "result.json").read_text())["seed"],
    )
    assert sewall.abc.choose(stored / "out", trees=10).row_count == 60
    resumed = sewall.scenarios.run(stored / "study.yaml", rows=60, trees=10, out=stored / "out", report=False)
    assert resumed.provenance.seed == seed
    assert get_modification_times(stored / "out") == previous_times
