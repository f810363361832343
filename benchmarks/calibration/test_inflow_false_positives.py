"""The rate at which the native tree has an inflow although no group is admixed."""

import numpy as np
import pytest
from support.invasions import build_site_data, build_sites_table
from support.islands import build_microsatellite_genotypes, simulate_islands

from sewall.routes.native_tree import infer_native_tree


@pytest.mark.parametrize("sources", [[0, 0, 0, 0, 0], [0, 0, 1, 2, 2]])
def test_inflow_detection_has_low_false_positive_rate(sources):
    rng, sites = np.random.default_rng(1), build_sites_table(dict.fromkeys("ABCD") | {"E": 2000})
    data_sets = (
        build_microsatellite_genotypes(*simulate_islands(rng, sources, size=10, loci=20, fst=0.03), "ABCDE")
        for _ in range(40)
    )
    assert sum(bool(infer_native_tree(build_site_data(data_set, sites)).inflows) for data_set in data_sets) <= 2
