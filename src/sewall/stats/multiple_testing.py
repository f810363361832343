"""False discovery rate control."""

import numpy as np

from sewall.core import Floats


def compute_q_values(p_values: Floats) -> Floats:
    """Return Benjamini-Hochberg (1995) adjusted p-values: the lowest false discovery rate that rejects each test.

    A NaN in ``p_values``, of shape (test,), denotes a test that was not performed. It does not count toward the
    number of tests, and its q-value is NaN.

    >>> compute_q_values(np.array([0.01, 0.04, np.nan, 0.03, 0.5])).round(3)
    array([0.04 , 0.053,   nan, 0.053, 0.5  ])
    """
    test_count = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(-p_values)[:test_count]  # descending; NaN sorts last
    q_values = np.full(len(p_values), np.nan)
    q_values[order] = np.minimum.accumulate(p_values[order] * test_count / np.arange(test_count, 0, -1))
    return q_values
