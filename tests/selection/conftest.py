import numpy as np
import pytest
from support.pooled import simulate_experiment


@pytest.fixture(scope="session")
def small_experiment():
    """Counts and design of 400 SNPs in three lines with a shared founder. Only the first SNP is selected."""
    rng = np.random.default_rng(9)
    initial_frequencies = np.r_[0.05, rng.uniform(0, 0.5, 399)]
    treatments = {"x": np.r_[0.8, np.zeros(399)]}
    return simulate_experiment(rng, initial_frequencies, treatments=treatments, shared_founder=True, depth=30)
