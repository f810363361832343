"""Quantile forests, against scikit-learn and their dense weight matrix."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from sewall.core import Workers
from sewall.ml.binning import bin_columns
from sewall.ml.quantile_forest import QuantileForest, QuantileForestConfig


@pytest.fixture(scope="module")
def trained_forest():
    rng = np.random.default_rng(1)
    columns = rng.normal(size=(9, 2300))
    response = np.sin(2 * columns[0]) + columns[1] * columns[2] + rng.normal(size=2300) * 0.3
    config = QuantileForestConfig(
        tree_count=200,
        bootstrap_size=2000,
        candidate_column_count=3,
        max_leaf_weight=5,
        validation_row_count=2000,
        predict_all_means=True,
    )
    bins = bin_columns(columns, 2000, Workers()).T.copy()
    return columns.T, response[:2000], QuantileForest(bins, response[:2000], config, rng, Workers())


def test_means_and_importance_match_scikit_learn(trained_forest):
    columns, response, forest = trained_forest
    reference_forest = RandomForestRegressor(150, max_features=3, min_samples_split=6, oob_score=True, random_state=1)
    reference_forest.fit(columns[:2000], response)
    assert np.std(forest.out_of_bag_means[:2000] - response) == pytest.approx(
        np.std(reference_forest.oob_prediction_ - response), rel=0.05
    )
    assert np.std(forest.out_of_bag_means[2000:] - reference_forest.predict(columns[2000:])) < 0.1 * response.std()
    assert forest.importance / forest.importance.sum() == pytest.approx(reference_forest.feature_importances_, abs=0.02)


def test_forest_weights_reproduce_means_and_quantiles(trained_forest):
    _, response, forest = trained_forest
    levels, order = np.array([0.05, 0.5, 0.95]), np.argsort(response)
    quantiles, weights = forest.predict_posteriors(levels, np.eye(2000))
    assert weights @ response == pytest.approx(forest.out_of_bag_means)
    assert not weights.diagonal().any()  # no row is in its own out-of-bag posterior
    for row in range(0, 2300, 23):
        cumulative_weights = weights[row, order].cumsum()
        assert (np.abs(np.interp(quantiles[row], response[order], cumulative_weights) - levels) < 1e-9).all()
