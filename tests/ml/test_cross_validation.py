"""Cross-fitting of the network and the discriminant functions."""

import numpy as np
import pytest

from sewall.core import Workers
from sewall.ml.discriminant import LinearDiscriminantAnalysis
from sewall.ml.network import predict_class_probabilities


def test_cross_fitted_scores_do_not_leak_labels():
    rng = np.random.default_rng(1)
    columns, labels = rng.normal(size=(200, 1000)).astype(np.float32), rng.integers(2, size=1000)
    discriminants = LinearDiscriminantAnalysis(columns, labels, 2, Workers())
    network_probabilities = predict_class_probabilities(np.ascontiguousarray(columns.T), labels, 2, rng, Workers())
    for scores in (network_probabilities, discriminants.compute_cross_fitted_scores()):
        assert np.mean(scores.argmax(axis=1) == labels) == pytest.approx(0.5, abs=0.06)
    in_sample_scores = discriminants.compute_axes().transform(lambda chunk: columns[:, chunk], 1000, Workers())[:, 0]
    assert abs(np.mean((in_sample_scores > 0) == labels) - 0.5) > 0.1
