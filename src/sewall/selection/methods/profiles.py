"""Maxima and level crossings of many smooth likelihood curves, evaluated lazily at integer nodes."""

from collections.abc import Callable

import numpy as np

from sewall.core import Floats, Ints

_MIN_GAIN = 1e-3  # the search stops at a smaller gain in log likelihood


class LikelihoodProfiles:
    """Curves over the nodes from ``-max_node`` to ``max_node``, with cubic interpolation between nodes.

    Parameters
    ----------
    evaluate
        Maps a node and SNP indices to values of shape (SNP, curve).
    snp_count
        Number of SNPs.
    curve_count
        Number of curves per SNP, such as one per prior.
    max_node
        Largest absolute node.
    """

    def __init__(
        self, evaluate: Callable[[int, Ints], Floats], snp_count: int, curve_count: int, max_node: int
    ) -> None:
        self._evaluate, self._max_node = evaluate, max_node
        self._values = np.full((snp_count, 2 * max_node + 1, curve_count), np.nan)
        self._all_snps = np.arange(snp_count)

    def evaluate_nodes(self, snps: Ints, nodes: Ints, curve: int) -> Floats:
        """Return the value of ``curve`` for each pair of ``snps`` and ``nodes``, evaluating only uncached ones."""
        is_missing = np.isnan(self._values[snps, nodes + self._max_node, curve])
        for node in np.unique(nodes[is_missing]):
            node_snps = snps[is_missing & (nodes == node)]
            self._values[node_snps, node + self._max_node] = self._evaluate(int(node), node_snps)
        return np.asarray(self._values[snps, nodes + self._max_node, curve])

    def find_maximum(self, initial_nodes: Floats, curve: int) -> tuple[Floats, Floats]:
        """Return each SNP's fractional node and value at the local maximum uphill from ``initial_nodes``."""
        left = np.clip(np.floor(initial_nodes).astype(np.int64), 1 - self._max_node, self._max_node - 2)
        right_values = self.evaluate_nodes(self._all_snps, left + 1, curve)
        direction = np.where(right_values > self.evaluate_nodes(self._all_snps, left, curve), 1, -1)
        best, active = left + (direction > 0), self._all_snps
        while len(active := active[np.abs(best[active] + direction[active]) < self._max_node]):
            current_values = self.evaluate_nodes(active, best[active], curve)
            next_values = self.evaluate_nodes(active, best[active] + direction[active], curve)
            active = active[next_values > current_values + _MIN_GAIN]
            best[active] += direction[active]
        left_values = self.evaluate_nodes(self._all_snps, best - 1, curve)
        is_left_higher = left_values > self.evaluate_nodes(self._all_snps, best + 1, curve)
        left = np.clip(best - is_left_higher, 1 - self._max_node, self._max_node - 2)
        cubic = self._fit_cubic(self._all_snps, left, curve)
        _, linear, quadratic, cubic_term = cubic
        with np.errstate(invalid="ignore", divide="ignore"):
            stationary_point = linear / (np.sqrt(quadratic**2 - 3 * cubic_term * linear) - quadratic)
        candidates: Floats = np.stack([best - left, np.clip(np.nan_to_num(stationary_point), -0.5, 1.5)])
        values = np.polynomial.polynomial.polyval(candidates, cubic, tensor=False)
        return candidates[values.argmax(axis=0), self._all_snps] + left, values.max(axis=0)

    def find_crossing(self, maximum_nodes: Floats, level: Floats, direction: int, curve: int) -> Floats:
        """Return the fractional node at which each curve falls to ``level``; infinite if it never does.

        The search starts at ``maximum_nodes`` and proceeds in ``direction``, which is -1 or 1.
        """
        outer_nodes = direction * (np.floor(direction * maximum_nodes).astype(np.int64) + 1)
        active = self._all_snps
        while len(active := active[direction * outer_nodes[active] < self._max_node]):
            active = active[self.evaluate_nodes(active, outer_nodes[active], curve) > level[active]]
            outer_nodes[active] += direction
        bounded_snps = np.flatnonzero(direction * outer_nodes < self._max_node)
        left = np.clip(outer_nodes[bounded_snps] - (direction > 0), 1 - self._max_node, self._max_node - 2)
        cubic = self._fit_cubic(bounded_snps, left, curve)
        outer = outer_nodes[bounded_snps].astype(np.float64)
        inner = direction * np.maximum(direction * maximum_nodes[bounded_snps], direction * outer - 1)
        for _ in range(20):
            middle = (inner + outer) / 2
            is_above = np.polynomial.polynomial.polyval(middle - left, cubic, tensor=False) > level[bounded_snps]
            inner = np.where(is_above, middle, inner)
            outer = np.where(is_above, outer, middle)
        crossings = np.full(len(maximum_nodes), direction * np.inf)
        crossings[bounded_snps] = outer
        return crossings

    def _fit_cubic(self, snps: Ints, left: Ints, curve: int) -> Floats:
        """Return the cubic in ``node - left`` through the nodes ``left - 1`` to ``left + 2``, as (power, SNP)."""
        a, b, c, d = (self.evaluate_nodes(snps, left + offset, curve) for offset in (-1, 0, 1, 2))
        return np.stack([b, c - a / 3 - b / 2 - d / 6, (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2])
