"""The variance that linkage between blocks of loci adds to a sum over the blocks.

A recent bottleneck draws whole chromosomes, so their blocks deviate together. That affects only a few contrasts of the
statistics, such as the realised proportion of an admixture, but can multiply their variance.
"""

import numpy as np

from sewall.core import Floats

_WINDOW_COUNT = 7  # of the windows that would tile the blocks
# Windows miss a quarter of the variance among ten chromosomes, and have about ten degrees of freedom.
_INTERVAL_INFLATION = 1.5


def _compute_long_range_covariance(residuals: Floats) -> Floats:
    """Return the covariance of the sum of ``residuals``, of shape (block, statistic), from overlapping windows.

    This is Bartlett's estimator, on a circle. The residuals must have a sum of 0.
    """
    width = max(len(residuals) // _WINDOW_COUNT, 1)
    sums = np.sum([np.roll(residuals, offset, axis=0) for offset in range(width)], axis=0)
    return np.asarray(sums.T @ sums / width * len(residuals) / max(len(residuals) - width, 1))


def estimate_contrast_variances(residuals: Floats, contrasts: Floats) -> Floats:
    """Return variances for intervals of the summed ``residuals`` times ``contrasts`` (..., statistic, contrast)."""
    covariance = _INTERVAL_INFLATION * _compute_long_range_covariance(residuals)
    return np.asarray((contrasts * (covariance @ contrasts)).sum(axis=-2))


def estimate_excess_covariance(residuals: Floats, covariance: Floats) -> Floats:
    """Return what the long-range covariance of ``residuals`` adds to ``covariance``, where that exceeds chance.

    The limit of chance is the upper edge of the Marchenko-Pastur distribution, for the whitened eigenvalues.
    """
    factor = np.linalg.cholesky(covariance)
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_long_range_covariance(np.linalg.solve(factor, residuals.T).T))
    degrees_of_freedom = 1.5 * _WINDOW_COUNT
    is_excessive = eigenvalues > (1 + np.sqrt(len(covariance) / degrees_of_freedom)) ** 2
    directions = factor @ eigenvectors[:, is_excessive] * np.sqrt(eigenvalues[is_excessive] - 1)
    return np.asarray(directions @ directions.T)
