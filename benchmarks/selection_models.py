"""Calibration of the model-based selection tests, on single SNPs simulated generation by generation.

Ten lines of 500 diploids are sequenced at a coverage of 100 in generations 0, 10, ..., 60, unless a row says otherwise.
"""

import math

import numpy as np
from measuring import measure_call, print_measurement

from sewall.selection.experiment import Experiment
from sewall.selection.methods import clear, lls, slattice, wfabc

GENERATIONS = np.arange(0, 61, 10)


def build_experiment(line_count=10, copy_count=1000.0, pool_copies=math.inf):
    columns = np.arange(line_count * len(GENERATIONS)).reshape(line_count, -1)
    column_pool_copies = np.full(columns.size, float(pool_copies))
    drift_copies = np.full(line_count, float(copy_count))
    return Experiment(
        columns,
        np.tile(GENERATIONS, (line_count, 1)),
        np.full(line_count, len(GENERATIONS)),
        column_pool_copies,
        drift_copies,
    )


def simulate_counts(experiment, initial_frequency, rng, s=0.0, depth=100):
    copy_count = experiment.drift_copies[0]
    pool_copies = experiment.pool_copies[0]
    p = np.repeat(initial_frequency[:, None], len(experiment.time_point_counts), axis=1)
    allele_counts = []
    for generation in range(GENERATIONS[-1] + 1):
        if generation in GENERATIONS:
            allele_counts.append(
                rng.binomial(depth, rng.binomial(int(pool_copies), p) / pool_copies if pool_copies < math.inf else p)
            )
        p = np.minimum(p * (1 + s * (1 + p) / 2) / (1 + s * p), 1)
        p = rng.binomial(int(copy_count), p) / copy_count if copy_count < math.inf else p
    allele_counts = np.stack(allele_counts, axis=2).reshape(len(initial_frequency), -1).astype(np.int32)
    return allele_counts, np.full_like(allele_counts, depth)


def measure_false_positive_rates(rng):
    experiment = build_experiment(pool_copies=400)
    for initial_frequency in (0.02, 0.1, 0.5):
        counts = simulate_counts(experiment, np.full(10_000, initial_frequency), rng)
        for method in (clear, lls, slattice, wfabc):
            scorer = method.build_scorer(experiment.select_line(0) if method in (slattice, wfabc) else experiment, 1)
            outcome = scorer(*counts)
            log_p = outcome["log_p"][~np.isnan(outcome["log_p"])]
            rates = ", ".join(f"{100 * np.mean(log_p < math.log(level)):.2f} %" for level in (0.05, 0.01, 0.001))
            print_measurement(
                f"{method.__name__.split('.')[-1]} from {initial_frequency}: p below 0.05, 0.01, 0.001", rates
            )


def measure_interval_coverage(rng):
    cases = [
        {},
        {"line_count": 3},
        {"pool_copies": 100},
        {"copy_count": 40},
        {"copy_count": 1e5},
        {"copy_count": math.inf},
        {"s": 0.5},
    ]
    for case in [*cases, {"depth": 10}, {"depth": 10**6}, {"depth": 10**6, "copy_count": 2e5}]:
        options = dict(case)
        s, depth = options.pop("s", 0.05), options.pop("depth", 100)
        experiment = build_experiment(**options)
        counts = simulate_counts(experiment, rng.uniform(0.05, 0.95, 2000), rng, s, depth)
        intervals, usage = measure_call(clear.estimate_intervals, experiment, *counts)
        covered_fraction = np.mean((intervals["s_low"] <= s) & (s <= intervals["s_high"]))
        measurement = (
            f"{100 * covered_fraction:.1f} % cover s; median {np.nanmedian(intervals['s']):.4f}; {usage.cpu:.2f} s"
        )
        print_measurement(f"2,000 intervals {case}", measurement, "93 %", covered_fraction >= 0.93)


def measure_ne_accuracy(rng):
    for copy_count in (40, 1000, 5000):
        experiment = build_experiment(3, copy_count, 400)
        counts = simulate_counts(experiment, np.geomspace(0.01, 0.5, 4000), rng)
        print_measurement(
            f"CLEAR's gene copies, of {copy_count}", f"{clear.estimate_drift_copies(experiment, *counts):.0f}"
        )


if __name__ == "__main__":
    for run_benchmark in (measure_false_positive_rates, measure_interval_coverage, measure_ne_accuracy):
        run_benchmark(np.random.default_rng(1))
