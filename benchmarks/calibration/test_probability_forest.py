"""The probability forest against scikit-learn's regression forest, on 4,000 rows."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from support.rings import simulate_rings

from sewall.core import Workers
from sewall.ml.binning import bin_columns
from sewall.ml.random_forest import RandomForest


def test_predicted_probability_matches_scikit_learn_regressor():
    columns, labels = simulate_rings(4200)
    outcomes = (labels[:4000] == 1).astype(np.uint8)
    actual = RandomForest([bin_columns(columns, 4000, Workers())], Workers()).predict_probability(
        outcomes, 1200, np.random.default_rng(1)
    )
    forest = RandomForestRegressor(1200, max_features=3, min_samples_split=5, random_state=1, n_jobs=-1)
    assert np.abs(actual - forest.fit(columns.T[:4000], outcomes).predict(columns.T[4000:])).mean() < 0.025
