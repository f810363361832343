"""The default scan of one treatment: calibration, estimates, peaks, resumption and output files."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.pooled import format_sync, run_scan, simulate_experiment

from sewall import InputError
from sewall.cli import main
from sewall.core import STATE_DIRECTORY
from sewall.selection.inputs import block_store
from sewall.selection.methods.registry import METHODS, PUBLISHED_METHODS


@pytest.mark.parametrize(("replicate_count", "shared_founder"), [(3, False), (10, True)])
def test_neutral_p_values_are_calibrated(replicate_count, shared_founder):
    rng = np.random.default_rng(replicate_count)
    initial_frequencies = rng.choice([0.03, 0.1, 0.4], 45_000)
    counts, design = simulate_experiment(
        rng,
        initial_frequencies,
        replicate_count=replicate_count,
        generations=(0, 4),
        copy_count=60,
        shared_founder=shared_founder,
    )
    snps = run_scan(counts, design).snps
    assert 0.007 < (snps["p"] < 0.01).mean() < 0.013
    rates_by_frequency = snps.group_by(pl.Series(initial_frequencies[snps["pos"] // 100 - 1])).agg(
        (pl.col("p") < 0.01).mean()
    )
    assert rates_by_frequency["p"].max() < 0.015
    assert (run_scan(counts, design, ne=300).snps["p"] < 0.01).mean() > 0.013


@pytest.mark.parametrize("haploid", [False, True])
def test_scan_estimates_s_for_each_ploidy(haploid):
    rng, s = np.random.default_rng(7), np.r_[[0.21] * 60, np.zeros(3000)]
    counts, design = simulate_experiment(rng, np.full(3060, 0.3), replicate_count=5, treatments={"x": s}, depth=100)
    design = design.with_columns(pl.col("pool_individuals") * (1 + haploid))
    result = run_scan(counts, design, haploid=haploid)
    true_s = 0.1 if haploid else 0.21
    targets = result.candidates.filter(pl.col("pos") <= 6000)
    assert len(targets) == 60
    assert targets["s"].mean() == pytest.approx(true_s, rel=0.06)
    assert ((targets["s_low"] < true_s) & (true_s < targets["s_high"])).mean() > 0.85
    assert result.linkage_distance == 0
    assert result.snps["score"].arg_sort(descending=True)[:60].max() < 60


@pytest.mark.parametrize("peak_width", [None, 10**6])
def test_peaks_do_not_span_scaffolds(peak_width):
    rng, s = np.random.default_rng(16), np.r_[[0.4] * 6, np.zeros(394)]
    counts, design = simulate_experiment(rng, np.full(400, 0.3), treatments={"x": s})
    row = pl.int_range(400)
    sites = counts.sites.with_columns(chrom=pl.format("tag{}", row // 2), pos=10 + 80 * (row % 2))
    peaks = run_scan(replace(counts, sites=sites), design, peak_width=peak_width, fdr=1e-4).peaks.sort("chrom")
    assert peaks.select("chrom", "start", "end", "snps").rows() == [(f"tag{index}", 10, 90, 2) for index in range(3)]
    assert peaks["start_freq"].to_numpy() == pytest.approx(0.3, abs=0.15)


def test_candidates_report_estimated_dominance(small_experiment):
    result = run_scan(*small_experiment, dominance="estimate", tests="clear")
    assert result.candidates.select("s", "h").row(0) == pytest.approx(
        result.snps.select("clear_s", "clear_h").row(0), 1e-4
    )


def test_untested_snps_are_reported(small_experiment):
    assert "could not be tested" in "".join(run_scan(*small_experiment, min_coverage=30).summary())


def test_scan_without_founder_reads_raises_error(small_experiment):
    counts, design = small_experiment
    is_evolved = np.arange(7) > 0
    counts = replace(counts, carried=counts.carried * is_evolved, coverage=counts.coverage * is_evolved)
    with pytest.raises(InputError, match="No SNP has reads in both"):
        run_scan(counts, design)


def test_scan_is_invariant_to_order_threads_and_block_size(small_experiment, monkeypatch):
    counts, design = small_experiment
    expected = run_scan(counts, design, tests="cmh,glm").snps
    order = np.random.default_rng(0).permutation(400)
    monkeypatch.setattr(block_store, "_MAX_BLOCK_ROW_COUNT", 37)
    shuffled = replace(counts.take(order), samples=tuple(design["sample"]))
    actual = run_scan(shuffled, design.reverse(), tests="cmh,glm", threads=3).snps.sort("pos")
    np.testing.assert_allclose(actual[:, 4:], expected[:, 4:], rtol=2e-3, atol=1e-5)


def test_interrupted_scan_resumes_from_cache(small_experiment, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(METHODS, "cmh", replace(METHODS["cmh"], build_scorer=raise_interrupt))
        with pytest.raises(KeyboardInterrupt):
            run_scan(*small_experiment, tests="lls,cmh", out=tmp_path)
    cache_directory = tmp_path / STATE_DIRECTORY / "checkpoints"
    assert cache_directory.exists()
    with monkeypatch.context() as patch:
        patch.setitem(METHODS, "lls", replace(METHODS["lls"], build_scorer=lambda *_: raise_interrupt))
        resumed = run_scan(*small_experiment, tests="lls,cmh", out=tmp_path, report=False)
    assert resumed.snps.equals(run_scan(*small_experiment, tests="lls,cmh", seed=resumed.provenance.seed).snps)
    assert not cache_directory.exists()


def test_commands_write_outputs_for_all_methods(small_experiment, tmp_path, capsys):
    counts, design = small_experiment
    (tmp_path / "flies.sync").write_text(format_sync(counts.take(slice(0, 40)), design["sample"]).replace("2L", "=2L"))
    design.write_csv(tmp_path / "design.csv")
    arguments = [str(tmp_path / "flies.sync"), "--design", str(tmp_path / "design.csv"), "--out"]
    output_directory = tmp_path / "scan"
    main(["selection", "scan", *arguments, str(output_directory), "--tests", "all", "--ne", "300", "--tsv"])
    assert "in 1 peak," in capsys.readouterr().out
    snps = pl.read_parquet(output_directory / "snps.parquet")
    assert {f"{name}_{column}" for name in PUBLISHED_METHODS for column in ("statistic", "p")} < set(snps.columns)
    assert snps["clear_statistic"].arg_max() == snps["score"].arg_max() == 0
    assert (output_directory / "peaks.bed").read_text() == "=2L\t99\t100\tpeak_1\n"
    assert (
        (output_directory / "snps.tsv").read_text().count("\n'=2L\t")
        == len(snps)
        == json.loads((output_directory / "result.json").read_text())["snps"]
    )
    with pytest.raises(SystemExit):
        main(["selection", "scan", *arguments, str(output_directory)])
    assert "a different run" in capsys.readouterr().err
    main(["selection", "ne", *arguments, str(tmp_path / "ne"), "--generations", "0,10", "--window", "2000"])
    windows = pl.read_csv(tmp_path / "ne" / "ne_windows.tsv", separator="\t")
    assert windows["end"].unique().sort().to_list() == [2000, 4000]


def test_demo_ranks_targets_first(tmp_path):
    main(["demo", "selection", "--out", str(tmp_path), "--no-report", "--quiet"])
    truth = pl.read_csv(tmp_path / "flies" / "truth.tsv", separator="\t")
    assert len(pl.read_csv(tmp_path / "peaks.tsv", separator="\t").head(3).join(truth, on=["chrom", "pos"])) == 3
    assert json.loads((tmp_path / "result.json").read_text())["linkage_reach"] > 0


def compute_partial_auc(snps, column, is_target):
    neutral_scores = np.sort(snps.filter(~is_target)[column].fill_null(0).to_numpy())
    return np.maximum(
        0.01 - 1 + np.searchsorted(neutral_scores, snps.filter(is_target)[column]) / len(neutral_scores), 0
    ).mean()


@pytest.mark.reference
def test_score_outperforms_lrt1_on_reference_sweeps(reference):
    directory = reference / "selection" / "sim_sweep"
    snps = run_scan(directory / "counts.sync.gz", directory / "design.tsv", tests="lrt1,fit2").snps
    truth = pl.read_csv(directory / "truth.tsv", separator="\t")
    targets = snps.join(truth, on=["chrom", "pos"])
    s = np.where(targets["allele"] == targets["favoured"], targets["s"], 1 / (1 + targets["s"]) - 1)
    assert np.sqrt(np.mean((s - 0.05) ** 2)) <= 0.014
    is_target = snps["pos"].is_in(truth["pos"].to_list())
    assert compute_partial_auc(snps, "lrt1_statistic", is_target) == pytest.approx(0.00709, abs=1e-4)
    assert compute_partial_auc(snps, "score", is_target) > compute_partial_auc(snps, "lrt1_statistic", is_target)
