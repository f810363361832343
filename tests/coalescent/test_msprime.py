"""All statistics of autosomal loci after an invasion, against msprime. ``make calibrate`` has larger samples."""

import pytest
from support.msprime_invasion import assert_invasion_matches_msprime


@pytest.mark.parametrize("is_sequence", [False, True])
def test_autosomal_statistics_match_msprime(is_sequence):
    assert_invasion_matches_msprime("A", is_sequence, replicate_count=400, row_count=10_000, wrong_durations=[4])
