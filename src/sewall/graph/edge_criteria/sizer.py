"""The SiZer map (Chaudhuri and Marron 1999): significance of the smoothed log-likelihood's slope at each bandwidth."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
import polars as pl

from sewall.core import Floats, Ints
from sewall.graph.edge_criteria.curve import LikelihoodCurve

DECREASING, FLAT, INCREASING, INSUFFICIENT_DATA = -1, 0, 1, 2
_GRID_SIZE = 41
_MIN_EFFECTIVE_POINTS = 5  # kernel-weighted sample size
_RELATIVE_TOLERANCE = 1e-9  # relative to the range of the log-likelihoods


@dataclass(frozen=True, kw_only=True, eq=False)
class SizerMap:
    """Slope classes on a grid of bandwidths and edge counts."""

    edge_counts: Floats
    bandwidths: Floats
    slope_codes: Ints  # (bandwidth, edge count): DECREASING, FLAT, INCREASING or INSUFFICIENT_DATA

    @classmethod
    def from_curve(cls, curve: LikelihoodCurve) -> Self:
        """Classify the slopes of local quadratic regressions. ``curve`` must have at least three levels."""
        edge_counts = np.linspace(curve.x[0], curve.x[-1], _GRID_SIZE)
        bandwidths = np.geomspace(np.diff(curve.x).max(), 2 * np.ptp(curve.x), _GRID_SIZE)
        distance = (curve.x - edge_counts[:, None]) / bandwidths[:, None, None]  # (bandwidth, edge count, level)
        kernel, counts = np.exp(-(distance**2) / 2), curve.counts
        weight = np.sqrt(kernel * counts)
        # Weights of each level's mean in the value and the slope of the local quadratic.
        design = np.stack([weight, weight * distance, weight * distance**2], axis=-1)
        value_weights, slope_weights, _ = np.moveaxis(np.linalg.pinv(design) * weight[..., None, :], -2, 0)
        overall_mean = curve.y.mean()
        centred_means = curve.means - overall_mean
        smoothed = overall_mean + value_weights @ centred_means @ _build_spline_matrix(edge_counts, curve.x).T
        residual_variance = (kernel * curve.sum_squared_residuals(smoothed)[:, None]).sum(axis=-1) / (kernel @ counts)
        standard_errors = np.sqrt(residual_variance * (slope_weights**2 / counts).sum(axis=-1))
        grid_step = edge_counts[1] - edge_counts[0]
        quantiles = np.array([_compute_simultaneous_quantile(grid_step / bandwidth) for bandwidth in bandwidths])
        slopes = slope_weights @ centred_means
        rounding_error = _RELATIVE_TOLERANCE * (np.ptp(curve.y) + abs(overall_mean))
        is_significant = np.abs(slopes) > quantiles[:, None] * standard_errors + rounding_error
        has_data = kernel @ counts >= _MIN_EFFECTIVE_POINTS
        slope_codes = np.where(has_data, np.sign(slopes) * is_significant, INSUFFICIENT_DATA)
        return cls(edge_counts=edge_counts, bandwidths=bandwidths, slope_codes=slope_codes.astype(np.int64))

    def find_plateau_starts(self) -> Floats:
        """Return the edge count at which the first significant increase ends, for each bandwidth where it ends.

        A bandwidth with sufficient data and no increase gives the minimum edge count.
        """
        plateau_starts = []
        for row in self.slope_codes:
            if (row == INCREASING).any():
                start = int((row == INCREASING).argmax())
                stop = start + int((row[start:] != INCREASING).argmax())
                plateau_starts += [self.edge_counts[stop - 1]] if row[stop] in (FLAT, DECREASING) else []
            elif (row != INSUFFICIENT_DATA).all():
                plateau_starts.append(self.edge_counts[0])
        return np.array(plateau_starts)

    def to_frame(self) -> pl.DataFrame:
        """Return one row per bandwidth, with a column of slope codes per edge count."""
        columns = {
            f"{edge_count:g}": column for edge_count, column in zip(self.edge_counts, self.slope_codes.T, strict=True)
        }
        return pl.DataFrame({"h": self.bandwidths, **columns})


def _compute_simultaneous_quantile(step: float) -> float:
    """Return the normal quantile for simultaneous 95 % coverage of cells ``step`` bandwidths apart.

    This is the row-wise adjustment of Hannig and Marron (2006).
    """
    normal = NormalDist()
    effective_test_count = _GRID_SIZE * (2 * normal.cdf(step * math.sqrt(3 * math.log(_GRID_SIZE)) / 2) - 1)
    return normal.inv_cdf(0.975 ** (1 / effective_test_count))


def _build_spline_matrix(knots: Floats, points: Floats) -> Floats:
    """Return the matrix that maps values at evenly spaced ``knots`` to their natural cubic spline at ``points``."""
    identity, positions = np.eye(len(knots)), (points - knots[0]) / (knots[1] - knots[0])
    second_differences = np.diff(identity, n=2, axis=0)
    curvature = np.pad(
        np.linalg.solve((second_differences + 6 * identity[1:-1])[:, 1:-1], second_differences), ((1, 1), (0, 0))
    )
    left = np.minimum(positions.astype(int), len(knots) - 2)
    knot_weights = ((left, (left + 1 - positions)[:, None]), (left + 1, (positions - left)[:, None]))
    return np.asarray(
        sum(weight * identity[knot] + (weight**3 - weight) * curvature[knot] for knot, weight in knot_weights)
    )
