"""A classification problem with no linear decision boundary."""

import numpy as np


def simulate_rings(row_count, seed=1):
    """Return nine columns, and three classes that are concentric rings in the first two."""
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(9, row_count)).astype(np.float32)
    return columns, np.digitize(np.hypot(columns[0], columns[1]) + rng.normal(0, 0.25, row_count), [0.9, 1.5])
