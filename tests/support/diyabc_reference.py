"""Checks on the DIYABC projects of the reference data."""

import shutil
from dataclasses import replace

import demes
import numpy as np
import polars as pl
from support.builders import compute_observed_statistics, compute_z_score
from support.comparisons import compute_max_z_score

import sewall


def assert_same_model(project, study, row_count):
    assert compute_observed_statistics(study) == compute_observed_statistics(project)
    first, second = (
        sewall.scenarios.simulate(source, rows=row_count, seed=seed).table.to_frame()
        for seed, source in enumerate((project, study))
    )
    assert first.columns == second.columns
    assert first["scenario"].equals(second["scenario"])
    assert compute_max_z_score(first, second) < 4.5


def assert_conversion_preserves_model(reference, case, out):
    sewall.scenarios.convert(reference / "diyabc" / case, out=out, report=False)
    assert_same_model(reference / "diyabc" / case, out / "study.yaml", 1000)
    assert ("ascertainment: hudson" in (out / "study.yaml").read_text()) == ("snp" in case or case[0] == "p")


def assert_run_writes_report(reference, case, row_count, out):
    sewall.scenarios.run(reference / "diyabc" / case, rows=row_count, trees=10, check_rows=100, seed=1, out=out)
    assert "Posterior predictive check" in (out / "report.html").read_text()
    assert demes.load(out / "history.yaml").time_units == "generations"


def simulate_fixed_case(reference, working_directory, case, bottlenecks):
    """Simulate a header with fixed parameters, with ``bottlenecks`` shortened by a generation as in DIYABC."""
    directory = reference / "diyabc" / case
    header = (directory / ("header.txt" if case == "poolseq-small" else "header-fixed.txt")).read_text()
    shutil.copyfile(directory / header.split()[0], working_directory / header.split()[0])
    for bottleneck in bottlenecks:
        header = header.replace(f"-db{bottleneck} ", f"-db{bottleneck}+1 ")
    (working_directory / "header.txt").write_text(header)
    study = sewall.scenarios.read_study(working_directory)
    if study.filters is not None:  # DIYABC lets its first simulated SNP escape the filter on rare alleles
        study = replace(
            study, groups=(replace(study.groups[0], min_minor_counts=np.r_[0, study.groups[0].min_minor_counts[1:]]),)
        )
    table = sewall.scenarios.simulate(study, rows=8000, seed=1).table.to_frame()
    moments = pl.read_csv(directory / "fixed-moments.tsv", separator="\t").filter(
        ~pl.col("statistic").str.contains("MPD|VPD|FST[234]v")
    )
    z_scores = np.array(
        [
            compute_z_score(table[name].cast(float), mean, sd / row_count**0.5)
            for name, row_count, mean, sd, *_ in moments.rows()
        ]
    )
    return table, moments, z_scores


def assert_simulations_match_diyabc(reference, working_directory, case, bottlenecks):
    table, moments, z_scores = simulate_fixed_case(reference, working_directory, case, bottlenecks)
    assert np.abs(z_scores).max() < 4
    sd_ratios = np.array(
        [table[name].std() / sd for name, sd in moments.select("statistic", "sd").rows() if sd > 0.002]
    )
    assert np.median(np.abs(sd_ratios - 1)) < 0.05
    for column, level in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
        for name, row_count, quantile in moments.select("statistic", "n", column).rows():
            tolerance = 4.5 * np.sqrt(level * (1 - level) * (1 / row_count + 1 / 8000))
            assert (
                (table[name] < quantile - 1e-6).mean() - tolerance
                < level
                < (table[name] <= quantile + 1e-6).mean() + tolerance
            )
