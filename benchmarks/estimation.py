"""Parameter estimation: accuracy on independent simulations, speed beside abcranger, and memory on a huge table.

Run it as ``python benchmarks/estimation.py [accuracy] [speed] [memory]``. The last one needs 10 GB of disk.
"""

import dataclasses
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import REFERENCE_DIRECTORY, measure_call, measure_process, measure_sewall_command, print_measurement
from peers import ABCRANGER_PYTHON, extrapolate_seconds
from ten_scenarios import build_ten_scenario_study

import sewall
from sewall.abc.table.storage import TABLE_DIRECTORY, TableManifest, TableStore

ROW_COUNT, TEST_ROW_COUNT = 10_000, 3000
RECORDED_PEER_SECONDS = 43  # one parameter of msat-small, 10,000 rows

_ABCRANGER_SCRIPT = """
import json, sys, numpy as np, pyabcranger
data = np.load("table.npz")
statistics, row_count = np.ascontiguousarray(data["statistics"]), len(data["values"])
names = [f"s{index}" for index in range(statistics.shape[1])]
table = pyabcranger.reftable(row_count, [row_count], [1], ["y"], names, statistics, data["values"], [1.0] * row_count)
options = f"-t {sys.argv[1]} -j 1 -s 1 --parameter y --chosenscen 1 --noob 100"
result = pyabcranger.estimparam_multi(table, data["observed"], options, True, False)
json.dump(result.ntree_oob_error[-1] ** 0.5, open("rmse.json", "w"))
"""


def simulate_scenario(study, name, row_count):
    """Return a table of one scenario, and the names of its statistics."""
    study = sewall.scenarios.read_study(study)
    study = dataclasses.replace(
        study, scenarios=tuple(scenario for scenario in study.scenarios if scenario.name == name)
    )
    return sewall.scenarios.simulate(study, rows=row_count, seed=11).table.to_frame(), list(study.statistics)


def iter_cases():
    """Yield a name, a table, its statistics, the test set's size, the admixture parameter and the log severity."""
    table, statistics = simulate_scenario(
        REFERENCE_DIRECTORY / "diyabc" / "msat-small", "3", ROW_COUNT + TEST_ROW_COUNT
    )
    yield "msat-small", table, statistics, TEST_ROW_COUNT, "r3", "log10(db3/NF3)"
    table, statistics = simulate_scenario(build_ten_scenario_study(), "China+West", 2 * ROW_COUNT + TEST_ROW_COUNT)
    yield "six samples", table, statistics, TEST_ROW_COUNT, "share", "log10(duration_Brazil/founders_Brazil)"
    table = pl.read_csv(REFERENCE_DIRECTORY / "abc" / "snp" / "table.csv.gz", infer_schema_length=None).filter(
        scenario=3
    )
    yield "snp", table, table.columns[8:], 1000, "r", None


def measure_accuracy(_directory):
    for name, table, statistics, test_count, admixture_parameter, severity in iter_cases():
        derived = {"log_severity": severity} if severity else {}
        training_set, test_set = table[:-test_count], table[-test_count:]
        true_values = {column: test_set[column].to_numpy() for column in test_set.columns}
        for key, text in derived.items():
            true_values[key] = sewall.data.Expression.parse(text).evaluate(true_values, test_count)
        options = {"observed": test_set[statistics], "derived": derived, "seed": 1}
        default = sewall.abc.estimate(training_set, **options).parameters
        abc_rf = sewall.abc.estimate(training_set, method="forest", parameters=[admixture_parameter], **options)
        for parameter in (admixture_parameter, *derived):
            rmse, baseline_rmse = (
                np.sqrt(
                    np.mean((estimates.filter(parameter=parameter)["mean"].to_numpy() - true_values[parameter]) ** 2)
                )
                for estimates in (default, abc_rf.parameters)
            )
            measurement = f"{rmse:.4f} against {baseline_rmse:.4f}: {100 * (1 - rmse / baseline_rmse):.1f} % lower"
            print_measurement(
                f"{name}: RMSE of {parameter}, default and ABC-RF", measurement, "10 %", rmse <= 0.9 * baseline_rmse
            )
        coverage = [
            100 * np.mean((rows["q05"].to_numpy() <= true_values[key]) & (true_values[key] <= rows["q95"].to_numpy()))
            for (key,), rows in default.group_by("parameter")
        ]
        measurement = f"{min(coverage):.1f} to {max(coverage):.1f} %"
        meets_target = 88 <= min(coverage) <= max(coverage) <= 95
        print_measurement(f"{name}: coverage of {len(coverage)} parameters", measurement, "88 to 95 %", meets_target)


def run_abcranger(arrays, tree_count, directory):
    """Estimate one parameter, and return the resource usage and the out-of-bag RMSE."""
    np.savez(directory / "table.npz", **arrays)
    usage = measure_process(ABCRANGER_PYTHON, "-c", _ABCRANGER_SCRIPT, tree_count, directory=directory)
    return usage, json.loads((directory / "rmse.json").read_text())


def measure_speed(directory):
    table, statistics = simulate_scenario(REFERENCE_DIRECTORY / "diyabc" / "msat-small", "3", ROW_COUNT + 1)
    table, observed = table[:-1], table[-1:][statistics]
    table.write_parquet(directory / "table.parquet")
    observed.write_csv(directory / "observed.csv")
    peer_seconds, peer_label = RECORDED_PEER_SECONDS, "abcranger's recorded time"
    if ABCRANGER_PYTHON:
        arrays = {"statistics": table[statistics], "values": table[["r3"]], "observed": observed}
        arrays = {key: frame.to_numpy().astype(float) for key, frame in arrays.items()}
        peer_seconds, peer_rmse = extrapolate_seconds(functools.partial(run_abcranger, arrays), (5, 50), 500)
        peer_label, options = "abcranger", {"method": "forest", "parameters": "r3", "trees": 50}
        rmse = sewall.abc.estimate(table, observed=observed, **options).errors["rmse"][0]
        measurement = f"{rmse:.4f} and {peer_rmse:.4f}; abcranger needs {peer_seconds:.0f} s for 500 trees"
        print_measurement(
            "Out-of-bag RMSE of r3, sewall and abcranger", measurement, "within 7 %", abs(rmse / peer_rmse - 1) < 0.07
        )
    for method in ("forest", "network-forest"):
        sewall.abc.estimate(table[:200], observed=observed, method=method)  # loads the compiled kernels
        for parameters, target in (("r3", 15), ("r3,N1,NF2,NF3,db2,db3,tg2,tg3,mumic_1,pmic_1", 30)):
            parameter_count = parameters.count(",") + 1
            options = {"method": method, "parameters": parameters, "threads": 1}
            arguments = [argument for key, value in options.items() for argument in (f"--{key}", value)]
            arguments += ["--observed", "observed.csv", "--out", "out", "--force", "--no-report", "--quiet"]
            usages = {
                "function": measure_call(sewall.abc.estimate, table, observed=observed, **options)[1],
                "command": measure_sewall_command("abc", "estimate", "table.parquet", *arguments, directory=directory),
            }
            for interface, usage in usages.items():
                ratio = parameter_count * peer_seconds / usage.cpu  # abcranger runs once for each parameter
                label = f"{method}, {parameter_count} of the parameters, {interface}"
                measurement = f"{usage.cpu:.2f} s, {ratio:.0f} times faster than {peer_label}"
                print_measurement(label, measurement, f"{target} times", ratio >= target)


def measure_memory(directory, row_count=10_000_000, batch_size=1000):
    """Use a table of the size in Fraimout et al. (2017), from a linear model, which is quick to simulate."""
    parameters, statistics = [f"p{index}" for index in range(15)], [f"s{index}" for index in range(95)]
    rng, observed = np.random.default_rng(1), [0.0] * len(statistics)
    names = {"scenarios": ["1"], "parameters": parameters, "statistics": statistics}
    manifest = TableManifest(fingerprint="linear", seed=1, batch_size=batch_size, observed=observed, **names)
    store, effects = TableStore(directory / TABLE_DIRECTORY), rng.normal(size=(len(statistics), len(parameters)))
    store.write_manifest(manifest)
    for batch_index in range(row_count // batch_size):
        values = rng.random((len(parameters), batch_size))
        summaries = (effects @ (values - 0.5)).astype(np.float32) + rng.standard_normal((95, batch_size), np.float32)
        columns = dict(zip(parameters + statistics, [*values, *summaries], strict=True))
        store.write_batch(manifest, batch_index, pl.DataFrame({"scenario": ["1"] * batch_size, **columns}))
    pl.scan_parquet(store.directory / "*.parquet").sink_parquet(directory / "table.parquet", compression="lz4")
    pl.DataFrame([observed], statistics, orient="row").write_csv(directory / "observed.csv")
    arguments = ["--method", "regression", "--nearest", 10_000, "--observed", "observed.csv", "--out", "out", "--force"]
    for name, table in (("an output directory", "."), ("one Parquet file", "table.parquet")):
        usage = measure_sewall_command("abc", "estimate", table, *arguments, "--quiet", directory=directory)
        measurement = f"{usage.megabytes:,.0f} MB, {usage.cpu:.0f} s of CPU, {usage.wall:.0f} s"
        print_measurement(
            f"Nearest 10,000 of {row_count:,} rows, from {name}", measurement, "2 GB", usage.megabytes < 2000
        )


if __name__ == "__main__":
    for name, benchmark in {"accuracy": measure_accuracy, "speed": measure_speed, "memory": measure_memory}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as temporary_directory:
                benchmark(Path(temporary_directory))
