"""Ornstein-Uhlenbeck processes with gene flow that decays during speciation, on any dated tree.

Lineages that exchange migrants share part of their variance. That part is added to the branch above their node, so the
model is an ordinary Gaussian tree on the same nodes, in which a node's value is the component common to its children.
"""

import math
from functools import cached_property
from typing import Literal

import numpy as np

from sewall.core import Floats, Ints, kernel
from sewall.traits.models.mixing import compute_memory_integrals
from sewall.traits.models.processes import OrnsteinUhlenbeck, ParameterAxis, ParameterValues, integrate_exponential

GeneFlow = Literal["before_split", "after_split"]

_DEFAULT_RELATIVE_M0 = 10  # m0 times the mean branch length: subpopulations are well mixed initially.
_QUASI_STATIC_RATIO = 2000  # Mixing rate over decay rate above which the quasi-static error is below 1e-6.
_TRANSIENT_DURATION = 20  # In units of the reciprocal mixing rate.


class MigrationProcess(OrnsteinUhlenbeck):
    """Base class of OU processes with the migration rate ``m0 exp(-c t)``.

    Subclasses define when lineages are in contact.
    """

    title = "selection toward an optimum, with gene flow during speciation"
    label = "Ornstein-Uhlenbeck with migration"

    @property
    def default_m0(self) -> float:
        """The initial migration rate per unit of tree time, unless ``m0`` is given."""
        return _DEFAULT_RELATIVE_M0 / self.mean_length

    def get_initial_rate(self, values: ParameterValues) -> float:
        """Return ``values["m0"]``, or else the default."""
        return values.get("m0", self.default_m0)

    def _build_shape_axes(self) -> tuple[ParameterAxis, ...]:
        return (*super()._build_shape_axes(), ParameterAxis("c", 0.02 / self.mean_length, 1e4 / self.mean_length, 0.0))

    @property
    def durations(self) -> Floats:
        """The duration of gene flow between each node's children, of shape (node,)."""
        raise NotImplementedError

    @cached_property
    def _degree_groups(self) -> list[tuple[int, Ints, Floats]]:
        """Internal nodes grouped by child count: the count, the nodes, and their durations in ascending order."""
        nodes = np.flatnonzero(self.tree.child_counts)
        nodes = nodes[np.lexsort((self.durations[nodes], self.tree.child_counts[nodes]))]
        groups = np.split(nodes, np.flatnonzero(np.diff(self.tree.child_counts[nodes])) + 1)
        return [(int(self.tree.child_counts[group[0]]), group, self.durations[group]) for group in groups]

    def _compute_memory_integrals(self, values: ParameterValues, power: int) -> Floats:
        """Compute each node's memory integral, of shape (node,).

        ``power`` is 1 for the differences between its children, and 2 for their squares.
        """
        integrals, m0 = np.zeros(len(self.tree)), self.get_initial_rate(values)
        for child_count, nodes, durations in self._degree_groups:
            integrals[nodes] = _approximate_memory_integrals(
                durations, power * values["alpha"], power * m0 * child_count / (child_count - 1), values["c"]
            )
        return integrals

    def _compute_shared_variances(self, values: ParameterValues, private_variances: Floats) -> Floats:
        """Compute the variance common to each node's children, of shape (node,); 0 where the duration is 0."""
        total_variances = integrate_exponential(-2 * values["alpha"], self.durations)
        return np.asarray((total_variances - private_variances).clip(0) * self._child_weights)

    @cached_property
    def _child_weights(self) -> Floats:
        return np.asarray(1 / self.tree.child_counts.clip(2))


class MigrationBeforeSplit(MigrationProcess):
    """Gene flow along each branch, between the subpopulations that become its children. A tip is the mean of two."""

    @property
    def durations(self) -> Floats:
        return self.tree.branch_lengths

    def compute_transitions(self, values: ParameterValues) -> tuple[Floats, Floats]:
        private_variances = self._compute_memory_integrals(values, 2)
        multipliers = np.exp(-values["alpha"] * self.tree.branch_lengths)
        shared_variances = self._compute_shared_variances(values, private_variances)
        return multipliers, multipliers**2 * private_variances[self.tree.parent] + shared_variances


class MigrationWithOuLimit(MigrationBeforeSplit):
    """The variant of ``MigrationBeforeSplit`` that is used for fitting.

    The default ``m0`` grows as ``c`` tends to 0, so that the limit is the Ornstein-Uhlenbeck process.
    """

    def get_initial_rate(self, values: ParameterValues) -> float:
        relative_duration = 0.5 / max(values["c"] * self.mean_length, 0.02)
        return values.get("m0", self.default_m0 * (1 + relative_duration**4))


class MigrationAfterSplit(MigrationProcess):
    """Gene flow between a node's children, until one of them splits or is sampled."""

    @cached_property
    def durations(self) -> Floats:
        min_child_lengths = np.where(self.tree.child_counts > 0, np.inf, 0.0)
        np.minimum.at(min_child_lengths, self.tree.parent[1:], self.tree.branch_lengths[1:])
        return min_child_lengths

    @cached_property
    def _isolation_lengths(self) -> Floats:
        """The length of each branch after gene flow ends.

        The root's parent index, -1, selects a tip, whose duration is 0.
        """
        return self.tree.branch_lengths - self.durations[self.tree.parent]

    def compute_transitions(self, values: ParameterValues) -> tuple[Floats, Floats]:
        alpha, private_variances = values["alpha"], self._compute_memory_integrals(values, 2)
        isolation = self._isolation_lengths
        inherited_variances = np.exp(-2 * alpha * isolation) * private_variances[self.tree.parent]
        node_variances = inherited_variances + integrate_exponential(-2 * alpha, isolation)
        contact_multipliers = np.exp(-alpha * self.durations)
        variances = contact_multipliers**2 * node_variances + self._compute_shared_variances(values, private_variances)
        return np.exp(-alpha * isolation) * contact_multipliers, variances

    def build_design_matrix(self, values: ParameterValues) -> Floats | None:
        if (weights := super().build_design_matrix(values)) is None or (regime_map := self._regime_map) is None:
            return None
        tree, alpha = self.tree, values["alpha"]
        optima = np.zeros_like(weights)
        np.add.at(
            optima,
            (regime_map.regime_indices, regime_map.node_indices),
            regime_map.segment_lengths / tree.branch_lengths[regime_map.node_indices],
        )
        # Migration shifts a child from its own optimum toward the mean optimum of all siblings.
        lag = alpha * (integrate_exponential(-alpha, self.durations) - self._compute_memory_integrals(values, 1))
        sibling_sums = np.array([np.bincount(tree.parent[1:], row[1:], len(tree)) for row in optima])
        sibling_optima = sibling_sums * self._child_weights
        shifts = lag[tree.parent] * np.exp(-alpha * self._isolation_lengths) * (sibling_optima[:, tree.parent] - optima)
        propagate_increments(tree.parent, np.exp(-alpha * tree.branch_lengths), shifts)
        return np.asarray(weights + shifts)

    def compute_truncated_fraction(self, values: ParameterValues) -> float:
        """Compute the mean fraction of gene flow that would occur after a child's own split, which the model omits."""
        return float(np.exp(-values["c"] * self.durations[self.tree.child_counts > 0]).mean())


def _approximate_memory_integrals(times: Floats, rate: float, mixing_rate: float, decay: float) -> Floats:
    """Compute the memory integral at ascending ``times``.

    Where the mixing rate far exceeds ``decay``, a quasi-static expansion replaces the quadrature.
    """
    if not mixing_rate > _QUASI_STATIC_RATIO * decay > 0:
        return compute_memory_integrals(times, rate, mixing_rate, decay)
    start, stop = np.searchsorted(
        times, [_TRANSIENT_DURATION / mixing_rate, math.log(mixing_rate / (_QUASI_STATIC_RATIO * decay)) / decay]
    )
    mixing_rates = mixing_rate * np.exp(-decay * times[start : (stop := max(start, stop))])
    quasi_static = 1 / (rate + mixing_rates) - decay * mixing_rates / (rate + mixing_rates) ** 3
    early, late = (
        compute_memory_integrals(time_range, rate, mixing_rate, decay) for time_range in (times[:start], times[stop:])
    )
    return np.concatenate([early, quasi_static, late])


def compute_delay(m0: float, c: float) -> float:
    """Compute the time by which gene flow delays the divergence of two neutral lineages: ``Ein(4 m0 / c) / c``."""
    from scipy.special import exp1

    total_mixing = 4 * m0 / c
    if total_mixing <= 1e-6:
        return total_mixing / c
    return (float(exp1(total_mixing)) + math.log(total_mixing) + np.euler_gamma) / c


@kernel
def propagate_increments(parent: Ints, multipliers: Floats, increments: Floats) -> None:
    """Convert branch increments of shape (row, node) to node values in place.

    A node adds ``multipliers[node]`` times its parent's value.
    """
    for row in increments:
        for node in range(1, len(parent)):
            row[node] += multipliers[node] * row[parent[node]]
