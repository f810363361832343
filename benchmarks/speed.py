"""sewall beside DIYABC and abcranger, on the same inputs in one run. About ten minutes, on an idle machine.

Name benchmarks to run only those: python benchmarks/speed.py start_up threads
"""

import functools
import json
import sys
import tempfile
from pathlib import Path

import peers
import polars as pl
from measuring import REFERENCE_DIRECTORY, measure_call, measure_sewall_command, print_measurement

import sewall
from sewall.abc import open_stored_table

PROJECTS = REFERENCE_DIRECTORY / "diyabc"
PEER_TREE_COUNTS = 3, 30
ONE_THREAD = {"POLARS_MAX_THREADS": "1"}


def show_ratio(label, peer_seconds, seconds, target, is_recorded):
    ratio, peer = peer_seconds / seconds, "recorded peer" if is_recorded else "peer"
    print_measurement(
        label, f"{ratio:.0f}x ({seconds:.2f} s; {peer} {peer_seconds:.0f} s)", f"{target}x", ratio >= target
    )


def measure_diyabc(case, peer_row_count, row_count):
    """Return DIYABC's CPU seconds for ``row_count`` rows, and its table of ``peer_row_count`` rows if it is present."""
    if not peers.DIYABC:
        return row_count / peers.RECORDED_ROWS_PER_SECOND[case], None
    return peers.extrapolate_seconds(
        functools.partial(peers.run_diyabc, PROJECTS / case), (1, peer_row_count), row_count
    )


def compare_simulation(case, peer_row_count, row_count, target):
    sewall.scenarios.simulate(PROJECTS / case, rows=1)  # compiles and loads the kernels
    result, usage = measure_call(sewall.scenarios.simulate, PROJECTS / case, rows=row_count, seed=1, threads=1)
    peer_seconds, peer_table = measure_diyabc(case, peer_row_count, row_count)
    show_ratio(f"simulate {case}, {row_count:,} rows", peer_seconds, usage.cpu, target, not peers.DIYABC)
    if peer_table is not None:
        # DIYABC's bottlenecks are a generation short and its MPD and VPD are biased, so the means differ a little.
        table, names = (
            result.table.to_frame(),
            [name for name in result.study.statistics if name[:3] not in ("MPD", "VPD")],
        )
        difference = max(abs(table[name].mean() - peer_table[name].mean()) / table[name].std() for name in names)
        tolerance = 0.3 + 4 / len(peer_table) ** 0.5
        label = f"simulate {case}: largest difference of means"
        print_measurement(label, f"{difference:.2f} SD", f"{tolerance:.2f}", difference < tolerance)


def measure_abcranger(output_directory):
    """Return abcranger's CPU seconds for 500 trees on the table in ``output_directory``, and compare its answer."""
    if not peers.ABCRANGER_PYTHON:
        return peers.RECORDED_FOREST_SECONDS
    reference_table = open_stored_table(output_directory)
    table, manifest = reference_table.to_frame(), reference_table.manifest
    observed = pl.DataFrame([manifest.observed], manifest.statistics, orient="row")
    run = functools.partial(peers.run_abcranger, table, observed)
    seconds, answer = peers.extrapolate_seconds(run, PEER_TREE_COUNTS, 500)
    result = sewall.abc.choose(output_directory, method="forest", trees=PEER_TREE_COUNTS[1], seed=1, threads=1)
    chosen, error = result.choices[0].chosen, result.prior_error
    print_measurement(
        f"forest of {PEER_TREE_COUNTS[1]} trees: answers",
        f"scenario {chosen}, error {error:.3f}; peer {answer['chosen']}, error {answer['prior_error']:.3f}",
        "the same",
        chosen == answer["chosen"] and abs(error - answer["prior_error"]) < 0.01,
    )
    return seconds


def run_main_job(out, *options, **environment):
    arguments = ("scenarios", "run", PROJECTS / "msat-small", "--quiet", "--seed", 1, "--out", out)
    return measure_sewall_command(*arguments, *options, **environment)


def benchmark_main_job(directory):
    """Run sewall before and after the peers, and use the mean, since the speed of a shared machine drifts."""
    run_main_job(directory / "warm-up", "--rows", 300, "--trees", 10)
    first = run_main_job(directory / "first", "--threads", 1, **ONE_THREAD)
    simulation_seconds, forest_seconds = (
        measure_diyabc("msat-small", 1000, 30_000)[0],
        measure_abcranger(directory / "first"),
    )
    second = run_main_job(directory / "second", "--threads", 1, **ONE_THREAD)
    print_measurement("msat-small: DIYABC; abcranger", f"{simulation_seconds:.0f} s; {forest_seconds:.0f} s")
    print_measurement("msat-small: sewall", f"{first.cpu:.1f} s and {second.cpu:.1f} s, {first.megabytes:.0f} MB")
    show_ratio(
        "msat-small, with estimates, check and report",
        simulation_seconds + forest_seconds,
        (first.cpu + second.cpu) / 2,
        50,
        not (peers.DIYABC and peers.ABCRANGER_PYTHON),
    )


def benchmark_simulation(_directory):
    compare_simulation("msat-small", 400, 10_000, 35)
    compare_simulation("msat-large", 30, 3000, 120)
    compare_simulation("sequence", 200, 5000, 20)
    compare_simulation("snp", 10, 200, 15)
    compare_simulation("pseudorasbora", 20, 500, 15)


def benchmark_pools(_directory):
    compare_simulation("poolseq", 4, 100, 150)


def benchmark_threads(directory):
    """Use the minimum of two replicates, since the speedup is a ratio of two noisy times."""
    run_main_job(directory / "warm-up", "--rows", 300, "--trees", 10)
    wall_times, distinct_results = {1: [], 2: []}, set()
    for replicate in range(2):
        for thread_count, times in wall_times.items():
            out = directory / f"threads-{thread_count}-{replicate}"
            times.append(run_main_job(out, "--threads", thread_count).wall)
            choices = json.dumps(json.loads((out / "result.json").read_text())["choices"])
            distinct_results.add((choices, (out / "parameters.tsv").read_text()))
    serial, parallel = map(min, wall_times.values())
    print_measurement(
        "msat-small, two threads against one",
        f"{serial / parallel:.2f}x ({parallel:.1f} s against {serial:.1f} s)",
        "1.7x",
        serial / parallel >= 1.7,
    )
    print_measurement(
        "results of one and two threads", f"{len(distinct_results)} distinct", "identical", len(distinct_results) == 1
    )


def benchmark_large(directory):
    arguments = ("scenarios", "run", PROJECTS / "msat-large", "--rows", 100_000, "--quiet", "--seed", 1)
    serial, parallel = (
        measure_sewall_command(*arguments, "--threads", thread_count, "--out", directory / f"large-{thread_count}")
        for thread_count in (1, 2)
    )
    print_measurement(
        "msat-large, 100,000 rows, to the report: time", f"{parallel.wall:.0f} s", "240 s", parallel.wall < 240
    )
    print_measurement(
        "msat-large, 100,000 rows, to the report: memory",
        f"{parallel.megabytes:.0f} MB",
        "1,500 MB",
        parallel.megabytes < 1500,
    )
    print_measurement(
        "msat-large, two threads against one: command",
        f"{serial.wall / parallel.wall:.2f}x",
        "1.7x",
        serial.wall / parallel.wall >= 1.7,
    )
    tables = [
        pl.read_csv(directory / f"large-{thread_count}" / "probabilities.tsv", separator="\t")
        for thread_count in (1, 2)
    ]
    print_measurement("results of one and two threads", "", "identical", tables[0].equals(tables[1]))


def benchmark_start_up(directory):
    seconds = min(measure_sewall_command("--help").wall for _ in range(5))
    print_measurement("sewall --help", f"{seconds:.2f} s", "0.3 s", seconds < 0.3)
    cold, warm = (
        run_main_job(directory / label, "--rows", 300, "--trees", 10, SEWALL_CACHE=str(directory / "cache"))
        for label in ("cold", "warm")
    )
    figure = f"{cold.wall - warm.wall:.1f} s wall, {cold.cpu - warm.cpu:.1f} s CPU"
    print_measurement("msat-small: what compiling adds", figure, "15 s", cold.wall - warm.wall < 15)


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__.removeprefix("benchmark_"): benchmark
        for benchmark in (
            benchmark_main_job,
            benchmark_simulation,
            benchmark_pools,
            benchmark_threads,
            benchmark_large,
            benchmark_start_up,
        )
    }
    if not PROJECTS.is_dir():
        sys.exit(
            f"The inputs are not in {REFERENCE_DIRECTORY}. Set SEWALL_REFERENCE to the directory of reference data."
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](Path(temporary_directory))
