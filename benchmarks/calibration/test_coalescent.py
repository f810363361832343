"""All statistics of autosomal, sex-linked and mitochondrial loci after an invasion, against msprime."""

import pytest
from support.msprime_invasion import assert_invasion_matches_msprime


@pytest.mark.parametrize(("inheritance", "is_sequence"), [("X", False), ("Y", True), ("M", False)])
def test_non_autosomal_statistics_match_msprime(inheritance, is_sequence):
    assert_invasion_matches_msprime(inheritance, is_sequence)


@pytest.mark.parametrize("is_sequence", [False, True])
def test_autosomal_statistics_match_msprime(is_sequence):
    assert_invasion_matches_msprime("A", is_sequence)
