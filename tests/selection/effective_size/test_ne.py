"""``sewall selection ne``, against simulations and poolSeq."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.pooled import PEER_NE, build_counts, read_peer_table, simulate_experiment

import sewall


def test_small_scaffolds_enter_genome_wide_ne_without_windows():
    counts, design = simulate_experiment(np.random.default_rng(17), np.full(1500, 0.4))
    names = pl.Series([f"tag{index}" for index in range(1200)] + ["2L"] * 300)
    contiguous, fragmented, largest_scaffold = (
        sewall.selection.ne(variant, design=design, likelihood=False)
        for variant in (
            counts,
            replace(counts, sites=counts.sites.with_columns(chrom=names)),
            counts.take(slice(1200, None)),
        )
    )
    assert fragmented.ne["ne"].to_numpy() == pytest.approx(contiguous.ne["ne"].to_numpy())
    assert fragmented.ne_windows["chrom"].n_unique() == 1000
    assert fragmented.ne_windows.filter(chrom="2L")["low"].to_numpy() == pytest.approx(
        largest_scaffold.ne_windows["low"].to_numpy()
    )


def test_ne_is_unbiased_at_low_coverage():
    rng = np.random.default_rng(12)
    counts, design = simulate_experiment(rng, rng.beta(0.5, 1, 20_000), generations=(0, 12), depth=15)
    estimates = sewall.selection.ne(counts, design=design, likelihood=False).ne.filter(method="P.planII")
    assert estimates["ne"][-1] == pytest.approx(300, rel=0.15)


def test_ne_confidence_intervals_cover_true_value():
    rng = np.random.default_rng(4)
    counts, design = simulate_experiment(
        rng, rng.uniform(0.2, 0.8, 12_000), replicate_count=2, generations=(0, 15), copy_count=200, depth=100
    )
    result = sewall.selection.ne(counts, design=design, window_snps=200, likelihood=False, threads=1)
    windows = result.ne_windows.filter(pl.col("replicate") != "all")
    assert len(windows) == 120
    assert 0.89 < ((windows["low"] < 100) & (windows["high"] > 100)).mean() < 1
    assert result.ne.filter(method="P.planII")["ne"].to_list() == pytest.approx([100] * 3, rel=0.05)


def test_ne_is_infinite_without_drift():
    counts = build_counts([[30, 30], [50, 51]] * 150, [[100, 100]] * 300)
    result = sewall.selection.ne(counts, design=pl.DataFrame({"replicate": 1, "generation": [0, 9]}), census=500)
    assert result.ne["ne"].to_list() == [np.inf] * (9 * 2 + 1)


@pytest.mark.reference
@pytest.mark.parametrize("dataset_name", PEER_NE)
@pytest.mark.parametrize("min_frequency", [0.0, 0.05])
def test_temporal_estimators_match_poolseq(reference, dataset_name, min_frequency):
    directory = reference / "selection" / dataset_name
    peer = read_peer_table(directory, "poolseq_ne").filter(pl.col("truncAF").fill_null(0) == min_frequency)
    options = {
        "census": peer["Ncensus"][0],
        "min_frequency": min_frequency,
        "x_chromosomes": "none",
        "likelihood": False,
    }
    actual = sewall.selection.ne(next(directory.glob("counts.sync*")), design=directory / "design.tsv", **options).ne
    joined = actual.join(peer.cast({"replicate": pl.String}), on=["method", "replicate"])
    assert (len(joined), joined["method"].n_unique()) == (len(peer), 9)
    np.testing.assert_allclose(joined["ne"], np.where(joined["Ne"] < 0, np.inf, joined["Ne"]), rtol=1e-6)
