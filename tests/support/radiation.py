"""A small default radiation, for tests of ``traits simulate``."""

import numpy as np

from sewall import traits

SPECIATION_EXPONENT = np.log(0.5 / 1e-4)


def simulate_radiation(**options):
    return traits.simulate(**{"epochs": 1, "replicates": 1, "seed": 1, "threads": 1} | options)
