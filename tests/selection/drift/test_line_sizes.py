"""The effective sizes that a scan assumes."""

import numpy as np
import polars as pl
import pytest
from support.pooled import build_counts, run_scan, simulate_drift, simulate_experiment, simulate_reads

import sewall


def test_x_chromosome_has_separate_ne_and_pool_size():
    rng, initial_frequencies = np.random.default_rng(8), np.full(4000, 0.4)
    reads_by_class = [
        [
            simulate_reads(rng, frequency, pool_copies=pool_copies, depth=200)
            for frequency in simulate_drift(rng, initial_frequencies, (0, 10), copy_count=copy_count)
        ]
        for copy_count, pool_copies in ((400, 40), (150, 20))
    ]
    counts = build_counts(
        *np.concatenate(reads_by_class, axis=2).transpose(1, 2, 0), chrom=["3R"] * 4000 + ["chrX"] * 4000
    )
    design = pl.DataFrame({"replicate": 1, "generation": [0, 10], "pool_individuals": 20, "pool_males": 20})
    result = run_scan(counts, design)
    assert result.ne.filter(replicate="1")["ne"].to_list() == pytest.approx([200, 75], rel=0.2)
    assert result.snps.group_by("chrom").agg((pl.col("p") < 0.05).mean())["p"].to_list() == pytest.approx(
        [0.05] * 2, abs=0.012
    )


def test_sequencing_errors_do_not_bias_ne():
    rng = np.random.default_rng(11)
    counts, design = simulate_experiment(rng, rng.uniform(0.05, 0.3, 2000), generations=(0, 30))
    coverage = np.full((60_000, 6), 80)
    with_errors = build_counts(
        np.vstack([counts.carried, rng.binomial(coverage, 0.003)]), np.vstack([counts.coverage, coverage])
    )
    assert run_scan(with_errors, design).ne["ne"][-1] == pytest.approx(run_scan(counts, design).ne["ne"][-1], rel=0.01)


def test_parallel_change_produces_note_with_between_line_ne():
    rng = np.random.default_rng(15)
    counts, design = simulate_experiment(
        rng, np.full(1000, 0.3), generations=(0, 40), treatments={"hot": 0.07}, depth=100
    )
    for notes in (run_scan(counts, design).notes, sewall.selection.ne(counts, design=design, likelihood=False).notes):
        assert notes[0].startswith("The hot lines changed in parallel")
        assert int(notes[0].split()[-1].rstrip(".")) == pytest.approx(300, rel=0.2)
    assert not run_scan(*simulate_experiment(rng, np.full(1000, 0.3), generations=(0, 40))).notes


def test_single_endpoint_gets_separate_ne():
    rng = np.random.default_rng(13)
    initial_frequencies = np.full(4000, 0.5)
    samples = [
        simulate_reads(rng, simulate_drift(rng, initial_frequencies, (10,), copy_count=copy_count)[0])
        for copy_count in (60, 1000, 1000, 1000)
    ]
    design = pl.DataFrame(
        {"treatment": ["hot", *["control"] * 3], "replicate": [1, 1, 2, 3], "generation": 10, "pool_individuals": 100}
    )
    assert run_scan(build_counts(*np.transpose(samples, (1, 2, 0))), design).ne["ne"][0] == pytest.approx(30, rel=0.1)
