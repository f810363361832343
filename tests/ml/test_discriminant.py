"""Discriminant axes, against scikit-learn."""

import numpy as np
import pytest
from sklearn import discriminant_analysis

from sewall.core import Workers
from sewall.ml.discriminant import LinearDiscriminantAnalysis


def test_discriminant_axes_match_scikit_learn():
    rng = np.random.default_rng(1)
    labels = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
    columns = rng.normal(size=(5, 5)) @ rng.normal(size=(5, 3000)) + rng.normal(size=(5, 3))[:, labels] + 100
    padded = np.vstack([columns, np.ones(3000), 2 * columns[0]])  # constant and collinear columns have no effect
    actual = (
        LinearDiscriminantAnalysis(padded, labels, 3, Workers())
        .compute_axes()
        .transform(lambda chunk: padded[:, chunk], 3000, Workers())
    )
    expected = discriminant_analysis.LinearDiscriminantAnalysis().fit_transform(columns.T, labels)
    assert np.abs(actual) == pytest.approx(np.abs(expected), rel=1e-3, abs=1e-6)
