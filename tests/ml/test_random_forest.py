"""Classification forests, against scikit-learn."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from support.rings import simulate_rings

from sewall.core import Workers
from sewall.ml.binning import bin_columns
from sewall.ml.random_forest import RandomForest


def test_votes_match_scikit_learn():
    columns, labels = simulate_rings(7000)
    votes = RandomForest([bin_columns(columns, 5000, Workers())], Workers()).compute_votes(
        labels[:5000], 3, 300, np.random.default_rng(1)
    )
    reference_forest = RandomForestClassifier(300, oob_score=True, random_state=1, n_jobs=-1).fit(
        columns.T[:5000], labels[:5000]
    )
    assert votes.error_by_tree_count[300] == pytest.approx(1 - reference_forest.oob_score_, abs=0.01)
    assert np.abs(votes.observed / 300 - reference_forest.predict_proba(columns.T[5000:])).mean() < 0.025
    assert votes.importance / votes.importance.sum() == pytest.approx(reference_forest.feature_importances_, abs=0.01)
    assert votes.out_of_bag.sum() / (300 * 5000) == pytest.approx(np.exp(-1), abs=0.002)


def test_subsampled_votes_match_scikit_learn():
    columns, labels = simulate_rings(5000)
    forest, rng = RandomForest([bin_columns(columns, 4000, Workers())], Workers()), np.random.default_rng(1)
    votes = forest.compute_votes(labels[:4000], 3, 200, rng, bootstrap_size=500)
    reference_forest = RandomForestClassifier(200, max_samples=500, oob_score=True, random_state=1)
    reference_forest.fit(columns.T[:4000], labels[:4000])
    assert votes.error_by_tree_count[200] == pytest.approx(1 - reference_forest.oob_score_, abs=0.015)
    assert np.abs(votes.observed / 200 - reference_forest.predict_proba(columns.T[4000:])).mean() < 0.035
    assert votes.out_of_bag.sum() / (200 * 4000) == pytest.approx(np.exp(-500 / 4000) / 2, abs=0.002)


def test_predicted_probability_matches_scikit_learn_on_small_table():
    columns, labels = simulate_rings(700)
    outcomes = (labels[:500] == 1).astype(np.uint8)
    forest = RandomForest([bin_columns(columns, 500, Workers())], Workers())
    actual = forest.predict_probability(outcomes, 1200, np.random.default_rng(1))
    reference_forest = RandomForestRegressor(1200, max_features=3, min_samples_split=5, random_state=1)
    expected = reference_forest.fit(columns.T[:500], outcomes).predict(columns.T[500:])
    assert np.abs(actual - expected).mean() < 0.025
