"""Linear algebra that several analyses share."""

import numpy as np

from sewall.core.arrays import Floats


def compute_whitening(
    covariance: Floats,
    *,
    min_variance: float = -np.inf,
    ridge: float = 0.0,
    scale: Floats | float = 1.0,
    is_symmetric: bool = False,
) -> Floats:
    """Return the matrix ``W`` for which ``W.T @ covariance @ W`` is the identity.

    Parameters
    ----------
    covariance
        Symmetric matrix of shape (feature, feature).
    min_variance
        Principal axes with at most this variance are dropped.
    ridge
        Variance added to every principal axis.
    scale
        Factor for each row of ``W``, of shape (feature, 1). If ``covariance`` is a correlation matrix, the reciprocal
        standard deviations make ``W`` apply to the unstandardised features.

    is_symmetric
        Rotate the principal axes back to the features (ZCA whitening), so that ``W`` has shape (feature, feature).

    Returns
    -------
    Matrix of shape (feature, axis), with the axes in order of increasing variance.
    """
    variances, axes = np.linalg.eigh(covariance)
    is_retained = variances > min_variance
    if not is_retained.all():
        variances, axes = variances[is_retained], axes[:, is_retained]
    whitening = scale * axes / np.sqrt(variances.clip(0) + ridge)
    return np.asarray(whitening @ axes.T if is_symmetric else whitening)
