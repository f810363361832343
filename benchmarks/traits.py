"""Fits of trait models: speed against phylolm, geiger and OUwie, a million tips, and calibration.

    python benchmarks/traits.py [speed] [large] [optima] [huge] [coverage] [detection] [migration_coverage]

RSCRIPT names an Rscript that has the peers. For a peer that it lacks, the recorded time is used.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from measuring import REFERENCE_DIRECTORY, measure_call, measure_sewall_command, print_measurement

from sewall.demo.lizards import simulate_yule_tree
from sewall.formats import format_newick, read_tree
from sewall.traits import fit
from sewall.traits.models.gaussian import build_gaussian_tree, build_process
from sewall.traits.models.migration import compute_delay

MODELS = {"bm": ("BM", "BM"), "ou": ("OUfixedRoot", "OU"), "eb": ("EB", "EB"), "lambda": ("lambda", "lambda")}
RECORDED_SECONDS = {  # CPU seconds, in the order of MODELS
    ("phylolm", 100): (0.002, 0.012, 0.006, 0.009),
    ("phylolm", 1000): (0.006, 0.065, 0.029, 0.71),
    ("phylolm", 10_000): (0.12, 1.3, 0.31, 0.53),
    ("phylolm", 100_000): (8.6, 20, 11, 10),
    ("geiger", 100): (0.25, 1.0, 0.71, 0.82),
    ("geiger", 1000): (0.53, 2.2, 2.4, 3.1),
    ("geiger", 10_000): (4.8, 29, 19, 23),
}
RECORDED_OUWIE_SECONDS = 2.6
TRUE_VALUES = {
    "bm": {"root": 1},
    "ou": {"alpha": 3, "optimum": 1},
    "ou_stationary": {"alpha": 3, "optimum": 1},
    "eb": {"rate_change": -3, "root": 1},
    "lambda": {"lambda": 0.7, "root": 1},
    "kappa": {"kappa": 0.5, "root": 1},
    "delta": {"delta": 1.5, "root": 1},
    "trend": {"trend": 2, "root": 1},
    "bm_rates": {"sigma2_background": 1, "sigma2_clade": 3, "root": 1},
    "ou_optima": {"alpha": 3, "optimum_background": 1, "optimum_clade": 2},
}
OU_VALUES, ERROR_VALUES = {"alpha": 0.2, "optimum": 0}, {"error_variance": 0.02}
MIGRATION_VALUES = OU_VALUES | {"m0": 10, "c": 8}
R_READ_INPUTS = (
    "tree <- ape::read.tree('tree.nwk'); data <- read.csv('traits.csv', row.names=1); y <- as.matrix(data)[, 1]"
)


def simulate_trait_table(tree, model, values, rng, **options):
    values = values if model == "bm_rates" else {"sigma2": 1, **values}
    return pl.DataFrame(
        {
            "species": tree.tip_names,
            "y": build_gaussian_tree(build_process(tree, model, **options), values).sample_tips(rng)[0],
        }
    )


def write_inputs(directory, tree, table):
    Path(directory, "tree.nwk").write_text(format_newick(tree))
    table.write_csv(Path(directory, "traits.csv"))


def time_in_r(directory, setup, call, repeat_count=1):
    """Return the CPU seconds and the value of the R expression ``call``, or None if the peer cannot run."""
    if not (rscript := os.environ.get("RSCRIPT")):
        return None
    warm_up = f"{call};" * (repeat_count > 1)
    loop = f"for (i in 1:{repeat_count}) value <- {call}"
    timing = f"cpu <- system.time({loop}); cat('\\n', sum(cpu[1:2]) / {repeat_count}, value)"
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    script = f"options(digits=15); {setup}; {warm_up} {timing}"
    process = subprocess.run([rscript, "-e", script], cwd=directory, env=environment, capture_output=True, text=True)
    return None if process.returncode else tuple(map(float, process.stdout.split()[-2:]))


def time_fit(tree, table, trait, model, repeat_count):
    """Time name matching and maximisation, as for the peers. Each call gets a copy of the tree with no cache."""

    def fit_once():
        return fit(replace(tree), table, trait=trait, models=model, threads=1).best.log_likelihood

    fit_once()
    values, usage = measure_call(lambda: [fit_once() for _ in range(repeat_count)])
    return usage.cpu / repeat_count, values[0]


def report_speedup(label, measurement, peer, recorded, target):
    seconds = peer[0] if peer else recorded
    comparison = f"our maximum higher by {measurement[1] - peer[1]:.1e}" if peer else "recorded"
    is_met = seconds / measurement[0] >= target and (not peer or measurement[1] > peer[1] - 1e-6)
    print_measurement(
        label,
        f"{seconds / measurement[0]:,.1f}x ({1000 * measurement[0]:.3g} ms against {seconds:.3g} s; {comparison})",
        f"{target}x",
        is_met,
    )


def benchmark_speed(tip_counts=(100, 1000)):
    for tip_count in tip_counts:
        tree = simulate_yule_tree(tip_count, rng := np.random.default_rng(tip_count))
        for model_index, (model, (phylolm_name, geiger_name)) in enumerate(MODELS.items()):
            table = simulate_trait_table(tree, model, TRUE_VALUES[model], rng).sample(fraction=1, shuffle=True, seed=1)
            measurement = time_fit(tree, table, "y", model, max(3, 100_000 // tip_count // 5))
            with tempfile.TemporaryDirectory() as directory:
                write_inputs(directory, tree, table)
                call = f"phylolm(y ~ 1, data, tree, model='{phylolm_name}')$logLik"
                peer = time_in_r(
                    directory,
                    f"library(phylolm); {R_READ_INPUTS}",
                    call,
                    max(1, 20_000 // tip_count // (5 if model_index else 1)),
                )
                target = 20 if tip_count > 1000 else 3
                report_speedup(
                    f"{model}, {tip_count:,} tips, phylolm",
                    measurement,
                    peer,
                    RECORDED_SECONDS["phylolm", tip_count][model_index],
                    target,
                )
                if ("geiger", tip_count) in RECORDED_SECONDS:
                    call = f"fitContinuous(tree, y, model='{geiger_name}', ncores=1)$opt$lnL"
                    peer = time_in_r(directory, f"library(geiger); {R_READ_INPUTS}", call)
                    report_speedup(
                        f"{model}, {tip_count:,} tips, geiger",
                        measurement,
                        peer,
                        RECORDED_SECONDS["geiger", tip_count][model_index],
                        100,
                    )


def benchmark_several_optima():
    if (anolis := REFERENCE_DIRECTORY / "traits" / "anolis").is_dir():
        measurement = time_fit(
            read_tree(anolis / "tree.simmap"), pl.read_csv(anolis / "traits.csv"), "SVL", "ou_optima", 50
        )
        setup = "library(OUwie); tree <- phytools::read.simmap('tree.simmap', format='phylip')"
        call = (
            "OUwie(tree, read.csv('traits.csv')[c('species', 'ecomorph', 'SVL')], model='OUM', "
            "simmap.tree=TRUE, algorithm='invert', root.station=FALSE, "
            "get.root.theta=FALSE, check.identify=FALSE, quiet=TRUE)$loglik"
        )
        report_speedup(
            "several optima on anolis, OUwie", measurement, time_in_r(anolis, setup, call), RECORDED_OUWIE_SECONDS, 100
        )


def benchmark_million_tips():
    with tempfile.TemporaryDirectory() as directory:
        tree = simulate_yule_tree(1_000_000, rng := np.random.default_rng(1))
        write_inputs(directory, tree, simulate_trait_table(tree, "ou", TRUE_VALUES["ou"], rng))
        for threads in (1, os.cpu_count()):
            arguments = ["tree.nwk", "traits.csv", "--trait", "y", "--threads", threads, "--force"]
            usage = measure_sewall_command("traits", "fit", *arguments, directory=directory)
            description = f"{usage.cpu:.0f} s CPU, {usage.wall:.0f} s wall, {usage.megabytes:,.0f} MB"
            is_met = usage.cpu < 120 and usage.megabytes < 2000
            print_measurement(
                f"a million tips, files to report, threads: {threads}", description, "2 minutes, 2 GB", is_met
            )


def check_coverage(result, model, true_values):
    return {
        row.parameter: row.low <= true_values[row.parameter] <= row.high
        for row in result.estimates[model]
        if row.parameter in true_values
    }


def report_coverage(label, rows):
    fractions = pl.DataFrame(rows).mean().row(0, named=True)
    description = ", ".join(f"{name} {100 * fraction:.1f}" for name, fraction in fractions.items())
    print_measurement(
        f"coverage, {label}",
        description,
        "92 to 98 %",
        all(0.92 <= fraction <= 0.98 for fraction in fractions.values()),
    )


def benchmark_coverage(tip_count=100, replicate_count=500):
    for model, true_values in TRUE_VALUES.items():
        rng, rows = np.random.default_rng(2027), []
        for _ in range(replicate_count):
            tree = simulate_yule_tree(tip_count, rng)
            if model == "trend":
                tree = replace(tree, branch_lengths=tree.branch_lengths * rng.uniform(0.3, 1.7, len(tree)))
            tree = tree.assign_clade_regimes(
                {"clade": int(abs(tree.sum_over_tips(np.ones(tip_count)) - 30).argmin())}, "background"
            )
            result = fit(tree, simulate_trait_table(tree, model, true_values, rng), trait="y", models=model)
            rows.append(check_coverage(result, model, {"sigma2": 1, **true_values}))
        report_coverage(f"{model}, {tip_count} tips", rows)


def iter_simulated_fits(model, true_values, gene_flow, seed, replicate_count, tip_count=300):
    """Fit data on trees of height 6 and mean branch length 0.55. An error variance of 0.02 is 1 % of the tips'."""
    rng = np.random.default_rng(seed)
    for _ in range(replicate_count):
        table = simulate_trait_table(
            tree := simulate_yule_tree(tip_count, rng, height=6), model, true_values, rng, gene_flow=gene_flow
        )
        yield fit(tree, table, trait="y", models="ou_migration", gene_flow=gene_flow)


def benchmark_detection(replicate_count=400):
    cases = {
        "OU": ("ou", OU_VALUES),
        "OU with error": ("ou", OU_VALUES | ERROR_VALUES),
        "isolation": ("ou_migration", MIGRATION_VALUES | {"m0": 0}),
        "isolation with error": ("ou_migration", MIGRATION_VALUES | {"m0": 0} | ERROR_VALUES),
        "gene flow with error": ("ou_migration", MIGRATION_VALUES | ERROR_VALUES),
    }
    for gene_flow in ("before_split", "after_split"):
        for case, (model, true_values) in cases.items():
            if gene_flow == "after_split" and case.startswith("isolation"):
                continue  # After a split, isolation equals OU.
            fraction = np.mean(
                [
                    result.migration_detected
                    for result in iter_simulated_fits(model, true_values, gene_flow, 3, replicate_count)
                ]
            )
            target = () if true_values.get("m0") else ("at most 8 %", fraction <= 0.08)
            print_measurement(f"detected, {gene_flow}, truth {case}", f"{100 * fraction:.1f} %", *target)


def benchmark_migration_coverage(replicate_count=400):
    true_values = (
        MIGRATION_VALUES
        | ERROR_VALUES
        | {"sigma2": 1, "delay": compute_delay(MIGRATION_VALUES["m0"], MIGRATION_VALUES["c"])}
    )
    for gene_flow in ("before_split", "after_split"):
        results = iter_simulated_fits("ou_migration", MIGRATION_VALUES | ERROR_VALUES, gene_flow, 2027, replicate_count)
        report_coverage(gene_flow, [check_coverage(result, "ou_migration", true_values) for result in results])


if __name__ == "__main__":
    benchmarks = {
        "speed": benchmark_speed,
        "large": lambda: benchmark_speed((10_000, 100_000)),
        "optima": benchmark_several_optima,
        "huge": benchmark_million_tips,
        "coverage": benchmark_coverage,
        "detection": benchmark_detection,
        "migration_coverage": benchmark_migration_coverage,
    }
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
