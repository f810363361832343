"""The statistics of simulated genotype files, against those of the reference table."""

import pytest
from support.genotype_simulation import assert_genotypes_match_reference_table


@pytest.mark.parametrize("data", ["alleles", "snps", "pools"])
def test_genotypes_match_reference_table_statistics(tmp_path, data):
    assert_genotypes_match_reference_table(tmp_path, data, set_count=150, row_count=5000)
