"""The goodness of fit of expected statistics, allowing for linkage and for their Monte Carlo error."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sewall.core import Floats
from sewall.spectrum.covariance import merge_correlated_blocks
from sewall.spectrum.observations import Observations
from sewall.spectrum.results import SpectrumCheck


@dataclass(frozen=True, kw_only=True, eq=False)
class GoodnessOfFit:
    """A check, the residuals in standard errors, and the part of the overdispersion that exceeds its standard error."""

    check: SpectrumCheck
    residuals: Floats  # (statistic,)
    variance_inflation: float


def compute_goodness_of_fit(
    observations: Observations, expected: Floats, noise_samples: Floats, genealogy_count: int
) -> GoodnessOfFit:
    """Compare the observed statistics with ``expected``, a mean over ``genealogy_count`` genealogies.

    The squared residuals are referred to a scaled F distribution with the first two moments that the blocks imply
    (Satterthwaite 1946). ``noise_samples`` have the covariance of one genealogy, and shape (row, statistic).
    """
    observed = observations.statistics
    # Weights that depend on the observed counts would favour cells that are low by chance, and so have low variances.
    scales = observations.compute_scales(expected)
    residuals, noise = (observed - expected) / scales, noise_samples / scales / np.sqrt(genealogy_count)
    variances, squared_trace = np.square(noise).mean(axis=0), _estimate_squared_trace(noise) / len(noise) ** 2
    root_squared_trace, block_count, is_cell = 0.0, np.inf, np.ones(len(observed), dtype=bool)
    unlinked_variances = np.square(observations.compute_scales(expected, has_offset=False) / scales)
    for partition, columns in zip(observations.partitions, observations.slices, strict=True):
        is_cell[columns.stop - 1] = not partition.is_dated
        if len(partition.spectra.counts) == 1:
            variances[columns] += unlinked_variances[columns] / partition.tables_per_sample
            root_squared_trace = np.hypot(root_squared_trace, np.linalg.norm(unlinked_variances[columns]))
            continue
        deviations = merge_correlated_blocks(partition.compute_block_deviations() / scales[columns])
        block_count = min(block_count, len(deviations))
        deviations *= np.sqrt(len(deviations) / (len(deviations) - 1))
        variances[columns] += np.square(deviations).sum(axis=0)
        root_squared_trace = np.hypot(root_squared_trace, np.sqrt(_estimate_squared_trace(deviations)))
    overdispersion = float(residuals @ residuals / variances.sum())
    degrees = max(variances.sum() / (root_squared_trace + np.sqrt(squared_trace)), 1) ** 2
    p_value = float(special.fdtrc(degrees, degrees * min(block_count - 1, 1e6), overdispersion))

    # The blocks give no variance to a cell in which no SNP was observed, so the Poisson variance is a lower bound.
    errors = np.sqrt(np.maximum(variances, unlinked_variances + 0.25 / scales**2))
    excess = np.sqrt(max(1 - 1 / max(overdispersion, 1e-9), 0))
    misplaced_fraction = float(excess * np.abs(observed - expected)[is_cell].sum() / (2 * observed[is_cell].sum()))
    check = SpectrumCheck(p_value=p_value, overdispersion=overdispersion, misplaced_fraction=misplaced_fraction)
    variance_inflation = max(overdispersion / (1 + float(np.sqrt(2 / degrees))), 1.0)
    return GoodnessOfFit(check=check, residuals=residuals / errors, variance_inflation=variance_inflation)


def _estimate_squared_trace(deviations: Floats) -> float:
    """Estimate the trace of the squared covariance of the sum of independent rows, from their distinct pairs."""
    products = deviations @ deviations.T
    np.fill_diagonal(products, 0)
    return float(np.square(products).sum() * len(products) / max(len(products) - 1, 1))
