"""Traits simulated on a given tree, against their exact moments."""

import numpy as np
import pytest
from support.radiation import simulate_radiation

from sewall import InputError, traits


def test_tree_simulation_of_ou_migration_matches_radiation_covariance(tmp_path):
    options = {"alpha": 0.2, "sigma2": 0.3, "m0": 0.5, "c": 2}
    radiation = simulate_radiation(**options, shifts="0,0", epochs=3, out=tmp_path, report=False)
    tree, on_tree = tmp_path / "subpopulations.nwk", {"model": "ou_migration", "gene_flow": "after_split"}
    simulated = traits.simulate(tree, **options, **on_tree, replicates=20_000, seed=1)
    assert simulated.moments["species"].to_list() == radiation.moments["subpopulation"].to_list()
    assert simulated.moments["expected_variance"].to_numpy() == pytest.approx(radiation.covariance.diagonal())
    assert np.cov(simulated.values.T) == pytest.approx(radiation.covariance, abs=0.03)


def test_tree_simulation_of_trend_matches_exact_moments():
    tree = "((A:2,B:1.5):1,(C:1,D:2.5):0.5);"
    simulated = traits.simulate(tree, model="trend", sigma2=2, parameters="trend=1, root=5", replicates=20_000, seed=1)
    shared_lengths = np.array([[3, 1, 0, 0], [1, 2.5, 0, 0], [0, 0, 1.5, 0.5], [0, 0, 0.5, 3]])
    assert simulated.values.mean(axis=0) == pytest.approx(5 + shared_lengths.diagonal(), abs=0.07)
    assert np.cov(simulated.values.T) == pytest.approx(2 * shared_lengths, abs=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model": "ou"}, "needs a value for alpha"), ({"epochs": 2}, "--epochs would have no effect on a tree")],
)
def test_tree_simulation_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        traits.simulate("((A:2,B:1.5):1,(C:1,D:2.5):0.5);", **options)
