"""Reading counts with their design: headers, filters and real files."""

import numpy as np
import polars as pl
import pytest
from support.pooled import format_sync, run_scan, simulate_experiment

from sewall import InputError
from sewall.core import compute_fingerprint


@pytest.mark.parametrize("prefix", ["#", "V1\tV2\tV3\t", "\t\t\t"])
def test_nonstandard_header_is_matched_by_name(small_experiment, tmp_path, prefix):
    counts, design = small_experiment
    (tmp_path / "c.sync").write_text(prefix + "\t".join(design["sample"]) + "\n" + format_sync(counts))
    assert run_scan(tmp_path / "c.sync", design.reverse()).snps["s"][0] == pytest.approx(
        run_scan(tmp_path / "c.sync", design).snps["s"][0]
    )
    with pytest.raises(InputError, match="not each of its 7 samples"):
        run_scan(tmp_path / "c.sync", design.with_columns(pl.col("sample").replace("base", "F0")))


def test_filters_count_removed_sites_by_reason(small_experiment):
    counts, design = small_experiment
    result = run_scan(counts, design, min_count=5, max_coverage=80)
    minor_counts = counts.carried.sum(axis=1)
    exceeds_max_coverage = counts.coverage.max(axis=1) > 80
    assert list(result.removed_counts.values()) == [
        (minor_counts == 0).sum(),
        ((minor_counts > 0) & (minor_counts < 5)).sum(),
        (exceeds_max_coverage & (minor_counts >= 5)).sum(),
    ]
    assert len(result.snps) + sum(result.removed_counts.values()) == 400
    with pytest.raises(InputError, match="leaves no SNP"):
        run_scan(counts, design, min_count=10**6)


def test_design_fingerprint_keeps_stored_format():
    counts, design = simulate_experiment(
        np.random.default_rng(0), np.full(20, 0.5), replicate_count=1, generations=(0, 5)
    )
    stored_text = (
        "[[('', '1', 0, np.float64(100.0), np.float64(0.0), True, 0), "
        "('', '1', 5, np.float64(100.0), np.float64(0.0), True, 1)]]"
    )
    assert run_scan(counts, design).provenance.content["design"] == compute_fingerprint(stored_text)


@pytest.mark.reference
def test_real_designs_with_unequal_time_points_and_duplicate_founders(reference):
    directory = reference / "selection"
    flies = run_scan(
        directory / "dmel_f37" / "counts.sync", directory / "dmel_f37" / "counts.sync.pops", tests="er_cmh_series,glm"
    )
    assert [[sample.generation for sample in line.samples] for line in flies.drift.line_set.lines] == [
        [0, 15, 27, 37],
        [0, 23, 37],
        [0, 15, 37],
    ]
    assert flies.snps["p"].null_count() == 0
    assert "Scan all SNPs, or give --ne" in " ".join(flies.notes)  # these SNPs were chosen for their change
    rows = [(f"R{line}F{generation}", line, generation) for line in range(1, 13) for generation in (0, 180, 360, 540)]
    design = pl.DataFrame(rows, ["sample", "replicate", "generation"], orient="row")
    yeast = run_scan(directory / "yeast_burke" / "counts.tsv.gz", design)
    assert len({line.samples[0].column for line in yeast.drift.line_set.lines}) == 1
