"""Evanno's delta K, a criterion for the number of clusters or other model components."""

import numpy as np

from sewall.core import Floats


def compute_delta_k(log_likelihoods: Floats) -> Floats:
    """Return delta K: the mean absolute second difference over the standard deviation (Evanno et al. 2005).

    ``log_likelihoods`` has shape (model size, replicate). The result, of shape (model size,), is NaN for the smallest
    and largest model, and where all replicates are equal.

    >>> compute_delta_k(np.array([[-101.0, -99.0], [-51.0, -49.0], [-46.0, -44.0], [-41.0, -39.0]])).round(1)
    array([ nan, 31.8,  0. ,  nan])
    """
    delta_k, standard_deviation = np.full(len(log_likelihoods), np.nan), log_likelihoods[1:-1].std(axis=1, ddof=1)
    second_difference = np.abs(np.diff(log_likelihoods, n=2, axis=0)).mean(axis=1)
    np.divide(second_difference, standard_deviation, out=delta_k[1:-1], where=standard_deviation > 0)
    return delta_k
