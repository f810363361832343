"""The neural network classifier."""

import numpy as np
from support.rings import simulate_rings

from sewall.core import Workers
from sewall.ml.network import predict_class_probabilities


def test_network_learns_nonlinear_boundary():
    columns, labels = simulate_rings(9000)
    scores = np.ascontiguousarray(columns.T)
    probabilities = predict_class_probabilities(scores, labels[:6000], 3, np.random.default_rng(1), Workers())
    bayes_error = np.mean(np.digitize(np.hypot(columns[0], columns[1]), [0.9, 1.5]) != labels)
    assert np.mean(probabilities.argmax(axis=1) != labels) < bayes_error + 0.03
