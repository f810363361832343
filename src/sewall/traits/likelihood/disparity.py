"""Disparity through time (Harmon et al. 2003): the relative trait variance within the clades extant at each time."""

from typing import NamedTuple

import numpy as np
import polars as pl

from sewall.core import Floats, Ints, Workers, create_generator, kernel, split_into_batches
from sewall.data import Phylogeny
from sewall.traits.models.gaussian import GaussianTree

_MAX_TIME_POINTS = 1000
_MAX_SIMULATIONS, _MIN_SIMULATIONS = 999, 39
_MAX_DRAWS, _DRAWS_PER_BATCH = 20_000_000, 200_000


class Disparity(NamedTuple):
    """Observed disparity through time, compared with Brownian simulations.

    Attributes
    ----------
    curve
        The columns ``time`` (relative to the tree height), ``disparity``, and the simulations' ``median``, ``low`` and
        ``high``.
    area
        The disparity index: the signed area between the observed curve and the median.
    p
        Two-sided Monte Carlo p-value of ``area``.
    simulation_count
        Number of simulations.
    """

    curve: pl.DataFrame
    area: float
    p: float
    simulation_count: int


def compute_disparity_through_time(values: Floats, null_model: GaussianTree, seed: int, workers: Workers) -> Disparity:
    """Compare the disparity curve of ``values``, of shape (tip,), with those of simulations from ``null_model``."""
    tree = null_model.tree
    clades = _CladeTimeline(tree)
    simulation_count = min(max(_MAX_DRAWS // len(tree), _MIN_SIMULATIONS), _MAX_SIMULATIONS)

    def simulate_batch(batch: slice) -> Floats:
        rng = create_generator(seed, "disparity", batch.start)
        return clades.compute_curves(null_model.sample_tips(rng, batch.stop - batch.start))

    batches = split_into_batches(simulation_count, max(_DRAWS_PER_BATCH // len(tree), 1))
    simulated = np.concatenate(list(workers.map(simulate_batch, batches)))
    observed, times = clades.compute_curves(values[None])[0], np.r_[0, clades.times / tree.height]
    low, median, high = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0, method="weibull")
    area, null_areas = np.trapezoid(observed - median, times), np.trapezoid(simulated - median, times, axis=1)
    tail_count = min(np.count_nonzero(null_areas <= area), np.count_nonzero(null_areas >= area))
    curve = pl.DataFrame({"time": times, "disparity": observed, "median": median, "low": low, "high": high})
    return Disparity(curve, float(area), min(1.0, 2 * (int(tail_count) + 1) / (simulation_count + 1)), simulation_count)


class _CladeTimeline:
    """The time points of the curve, and the clades extant at each.

    On a large tree, the times are a subset of the node depths.
    """

    def __init__(self, tree: Phylogeny) -> None:
        self.tree, self.tip_counts = tree, tree.sum_over_tips(np.ones(len(tree.tips)))
        self.nodes = np.flatnonzero(tree.child_counts)[1:]
        self.times = np.sort(tree.depth[tree.child_counts > 0])
        if len(self.times) > _MAX_TIME_POINTS:  # Half evenly spaced in time, and half in node rank.
            uniform_indices = np.searchsorted(self.times, np.linspace(0, self.times[-1], _MAX_TIME_POINTS // 2))
            stride = 2 * len(self.times) // _MAX_TIME_POINTS + 1
            self.times = self.times[np.union1d(uniform_indices, np.arange(0, len(self.times), stride))]
        self.start_indices, self.stop_indices = np.searchsorted(
            self.times, tree.depth[[tree.parent[self.nodes], self.nodes]]
        )
        self.clade_counts = self._sum_over_extant_clades(np.ones(len(self.nodes)))

    def _sum_over_extant_clades(self, values: Floats) -> Floats:
        """Sum ``values``, of shape (clade,), over the clades extant at each time."""
        size = len(self.times) + 1
        increments = np.bincount(self.start_indices, values, size) - np.bincount(self.stop_indices, values, size)
        return np.cumsum(increments)[:-1]

    def compute_curves(self, values: Floats) -> Floats:
        """Compute disparity curves of shape (replicate, time + 1) from ``values`` of shape (replicate, tip).

        Each starts at 1.
        """
        curves, moments = np.ones((len(values), len(self.times) + 1)), np.empty((len(self.tree), 2))
        for curve, row in zip(curves, values, strict=True):
            _compute_clade_variances(self.tree.parent, self.tree.tips, self.tip_counts, row - row.mean(), moments)
            total = self._sum_over_extant_clades(moments[self.nodes, 1]) / moments[0, 1]
            curve[1:] = np.where(self.clade_counts > 0, total / self.clade_counts.clip(1), 0)
        return curves


@kernel
def _compute_clade_variances(parent: Ints, tips: Ints, tip_counts: Floats, values: Floats, moments: Floats) -> None:
    """Write the sample variance of the tip ``values`` below each node to ``moments[node, 1]``."""
    moments[:] = 0
    for tip in range(len(tips)):
        moments[tips[tip], 0], moments[tips[tip], 1] = values[tip], values[tip] ** 2
    for node in range(len(parent) - 1, -1, -1):
        total, sum_of_squares = moments[node, 0], moments[node, 1]
        if node:
            moments[parent[node], 0] += total
            moments[parent[node], 1] += sum_of_squares
        moments[node, 1] = max(sum_of_squares - total * total / tip_counts[node], 0) / max(tip_counts[node] - 1, 1)
