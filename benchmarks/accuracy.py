"""The two forest methods on independent simulations: error rate, calibration and the prior check's rejection rate.

It takes about four minutes on two cores.
"""

import sys

import numpy as np
import polars as pl
from measuring import REFERENCE_DIRECTORY, print_measurement

import sewall

TEST_ROW_COUNT = 10_000
CASES = [  # a DIYABC project, and the rows of its reference table
    ("msat-small", 3000),
    ("msat-small", 30_000),
    ("sequence", 30_000),
    ("leptoglossus", 3000),
    ("leptoglossus", 30_000),
    ("toy-serial", 20_000),
    ("msat-large", 10_000),
    ("msat-large", 100_000),
]


def compare_methods(label, table, test_set):
    """Print the accuracy on ``test_set`` of each forest method trained on ``table``."""
    errors, true_scenarios = {}, test_set["scenario"].cast(str).to_numpy()
    for method in ("forest", "network-forest"):
        result = sewall.abc.choose(table, observed=test_set.drop("scenario"), method=method, seed=1)
        is_correct = np.array([choice.chosen for choice in result.choices]) == true_scenarios
        probabilities = np.array([choice.probability for choice in result.choices])
        is_in_bin, errors[method] = np.abs(probabilities - 0.8) < 0.05, 1 - is_correct.mean()
        print_measurement(
            f"{label}: {method}",
            f"error {errors[method]:.3f} (out of bag {result.prior_error:.3f}); of {is_in_bin.sum()} choices with "
            f"probability about {probabilities[is_in_bin].mean():.2f}, {is_correct[is_in_bin].mean():.2f} are correct; "
            f"{np.mean([not choice.fits for choice in result.choices]):.3f} fail the prior predictive check",
        )
    gain = errors["forest"] - errors["network-forest"]
    print_measurement(f"{label}: gain of the default", f"{gain:+.3f}", "no worse", gain >= 0)


if __name__ == "__main__":
    if not REFERENCE_DIRECTORY.is_dir():
        sys.exit(
            f"The inputs are not in {REFERENCE_DIRECTORY}. Set SEWALL_REFERENCE to the directory of reference data."
        )
    snp_table = pl.read_csv(REFERENCE_DIRECTORY / "abc" / "snp" / "table.csv.gz", infer_schema_length=None)
    snp_table = snp_table.select("scenario", *snp_table.columns[8:])
    compare_methods("snp, 7,000 rows", snp_table.head(7000), snp_table.tail(3000))
    for case, row_count in CASES:
        study = sewall.scenarios.read_study(REFERENCE_DIRECTORY / "diyabc" / case)
        test_set = sewall.scenarios.simulate(study, rows=TEST_ROW_COUNT, seed=2).table.to_frame()
        table = sewall.scenarios.simulate(study, rows=row_count, seed=1).table
        compare_methods(f"{case}, {row_count:,} rows", table, test_set.select("scenario", *study.statistics))
