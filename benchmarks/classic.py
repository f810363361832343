"""The comparison of Fraimout et al. (2017): forests and ABC-LDA, with 10,000 and with 500,000 rows a scenario.

    python benchmarks/classic.py DIRECTORY [STUDY ...]

It takes 50 minutes of one core. The tables (5 GB) and the choices are stored in DIRECTORY, from which a second run
resumes. All methods classify the same test set, so differences have a paired standard error.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from measuring import REFERENCE_DIRECTORY, measure_sewall_command, print_measurement
from ten_scenarios import build_ten_scenario_study

import sewall
from sewall.abc import ReferenceTable, open_stored_table

SMALL_SIZE, LARGE_SIZE = 10_000, 500_000  # rows per scenario
STUDIES = {  # with the size of the test set
    "msat-small": (REFERENCE_DIRECTORY / "diyabc" / "msat-small", 9000),
    "ten-scenarios": (build_ten_scenario_study(), 2000),
}
DEFAULT_CASE, BASELINE_CASE = ("network-forest", SMALL_SIZE), ("lda", LARGE_SIZE)
CASES = [DEFAULT_CASE, ("forest", SMALL_SIZE), ("lda", SMALL_SIZE), ("rejection", SMALL_SIZE), BASELINE_CASE]


def load_or_simulate_table(study, directory, row_count, seed):
    """Return the first ``row_count`` rows of the table in ``directory``, after simulating any that are missing."""
    table = open_stored_table(directory)
    if table is None or table.row_count < row_count:
        options = {"rows": row_count, "seed": seed, "threads": 1, "out": directory, "report": False}
        table = sewall.scenarios.simulate(study, **options).table
    return ReferenceTable(table.manifest, row_count, table.storage)


def classify_test_set(study, directory, method, rows_per_scenario):
    """Return the chosen scenario and its probability for each test data set, with the command's resource usage."""
    cache_path = directory / f"{method}-{rows_per_scenario}.parquet"
    if not cache_path.exists():
        table, out = directory / ("table" if rows_per_scenario == LARGE_SIZE else "small"), directory / "choice"
        load_or_simulate_table(study, table, rows_per_scenario * len(study.scenarios), seed=1)
        options = ["--nearest", 0.01, "--pseudo-observed", 10] if "forest" not in method else []
        options += ["--method", method, "--observed", directory / "test-set.parquet", "--out", out]
        usage = measure_sewall_command(
            "abc", "choose", table, *options, "--seed", 1, "--threads", 1, "--force", "--no-report"
        )
        choices = pl.read_csv(out / "probabilities.tsv", separator="\t", schema_overrides={"scenario": pl.String})
        choices.filter("chosen").with_columns(cpu=usage.cpu, megabytes=usage.megabytes).write_parquet(cache_path)
    return pl.read_parquet(cache_path)


def compare_methods(name, directory):
    study_source, test_row_count = STUDIES[name]
    study, misclassifications = sewall.scenarios.read_study(study_source), {}
    test_set = load_or_simulate_table(study, directory / "test-set", test_row_count, seed=2).to_frame()
    test_set.select(study.statistics).write_parquet(directory / "test-set.parquet")
    for method, size in CASES:
        choices = classify_test_set(study, directory, method, size)
        misclassifications[method, size] = (choices["scenario"] != test_set["scenario"]).cast(int).to_numpy()
        print_measurement(
            f"{name}: {method}, {size:,} rows a scenario",
            f"error {misclassifications[method, size].mean():.3f}, predicted {1 - choices['probability'].mean():.3f}; "
            f"{choices['cpu'][0]:.0f} CPU s and {choices['megabytes'][0]:,.0f} MB for {len(test_set):,} data sets",
        )
    for method, size in CASES[:-1]:
        excess = misclassifications[method, size] - misclassifications[BASELINE_CASE]
        target = ("no worse", excess.mean() <= 0) if (method, size) == DEFAULT_CASE else ()
        measurement = f"{excess.mean():+.3f} (standard error {excess.std(ddof=1) / np.sqrt(len(excess)):.3f})"
        print_measurement(f"{name}: {method} at {size:,} minus lda at {LARGE_SIZE:,}", measurement, *target)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or STUDIES:
        compare_methods(name, Path(sys.argv[1], name))
