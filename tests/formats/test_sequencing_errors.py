"""Sequencing errors in unfiltered sync files."""

import numpy as np
import polars as pl
import pytest

from sewall.data import AlleleCounts
from sewall.formats import describe_reading, read_genotypes
from sewall.formats.sequencing_errors import estimate_errors

SITE_COUNT, POOL_COUNT, POOL_SIZE, DEPTH, THETA = 30_000, 4, 100, 60, 0.01


def read_simulated_pools(path, error_rate, spectrum_exponent=1):
    """Return the SNPs that are read from a sync file of all sites, and the true minor frequency of each site."""
    rng, copies = np.random.default_rng(1), np.arange(1, POOL_COUNT * POOL_SIZE)
    probabilities = THETA / copies**spectrum_exponent
    derived_counts = rng.choice([0, *copies], SITE_COUNT, p=[1 - probabilities.sum(), *probabilities])
    frequencies = derived_counts / (POOL_COUNT * POOL_SIZE)
    reads = rng.binomial(DEPTH, frequencies + error_rate * (1 - 2 * frequencies), (POOL_COUNT, SITE_COUNT))
    fields = (pl.format("{}:{}:0:0:0:0", DEPTH - pl.lit(row), pl.lit(row)).alias(str(i)) for i, row in enumerate(reads))
    table = pl.DataFrame({"chrom": "2L", "pos": np.arange(1, SITE_COUNT + 1), "ref": "A"}).with_columns(fields)
    table.write_csv(path, separator="\t", include_header=False)
    pools = {str(number): POOL_SIZE for number in range(1, POOL_COUNT + 1)}
    return read_genotypes(path, pools=pools), np.minimum(frequencies, 1 - frequencies)


@pytest.mark.parametrize("error_rate", [0.0005, 0.003])
def test_errors_are_dropped_and_common_snps_are_retained(tmp_path, error_rate):
    snps, frequencies = read_simulated_pools(tmp_path / "all.sync", error_rate)
    retained_frequencies = frequencies[snps.loci["pos"].to_numpy() - 1]
    assert np.mean(retained_frequencies == 0) < 0.1
    assert np.count_nonzero(retained_frequencies > 0.07) == pytest.approx(np.count_nonzero(frequencies > 0.07), abs=2)
    assert snps.read_error_rate == pytest.approx(error_rate, rel=0.25)
    assert f"under {snps.min_allele_count} reads" in " ".join(describe_reading(snps))


@pytest.mark.parametrize("spectrum_exponent", [1, 1.4])
def test_rare_alleles_are_retained_without_errors_even_after_growth(tmp_path, spectrum_exponent):
    snps, _ = read_simulated_pools(tmp_path / "all.sync", 0, spectrum_exponent)
    assert (snps.min_allele_count, snps.read_error_rate) == (1, 0)


@pytest.mark.parametrize("min_count", [1, 10])
def test_large_excess_from_growth_is_not_taken_for_errors(min_count):
    """The spectrum falls with the power 1.8, so its lowest class has over five times the neutral number of reads."""
    counts = np.arange(min_count, 1000)
    minor_counts = np.repeat(counts, np.rint(1e6 / counts**1.8).astype(int))[:, None]
    assert estimate_errors(AlleleCounts(minor_counts, np.full_like(minor_counts, 2000))) == (1, 0)
