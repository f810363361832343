"""Calibration of the selection of K."""

import numpy as np
import pytest
from support.islands import build_microsatellite_genotypes, build_snp_genotypes, simulate_islands
from support.structure_analyses import assert_island_count_is_selected


@pytest.mark.parametrize("island_indices", [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 2, 2]])
@pytest.mark.parametrize(
    ("build_genotypes", "options"),
    [(build_snp_genotypes, {"loci": 500, "alleles": 2}), (build_microsatellite_genotypes, {"loci": 30})],
)
def test_cross_validation_selects_island_count(build_genotypes, options, island_indices):
    rng = np.random.default_rng(1)
    for _ in range(3):
        genotypes = build_genotypes(*simulate_islands(rng, island_indices, missing=0.05, **options))
        assert_island_count_is_selected(genotypes, max(island_indices) + 1)
