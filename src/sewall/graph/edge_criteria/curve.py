"""Log-likelihoods as a function of the number of migration edges."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sewall.core import Floats, Ints


@dataclass(frozen=True, kw_only=True, eq=False)
class LikelihoodCurve:
    """Points grouped by *level*, a distinct edge count. Regressions need only the count and mean of each level."""

    x: Floats  # (level,): distinct edge counts, in ascending order
    level_indices: Ints  # (point,)
    y: Floats  # (point,)

    @classmethod
    def from_runs(cls, edge_counts: Ints, log_likelihoods: Floats) -> Self:
        """Group the points given by ``edge_counts`` and ``log_likelihoods``, both of shape (point,)."""
        order = np.lexsort((log_likelihoods, edge_counts))  # makes resampling independent of the order of the runs
        x, level_indices = np.unique(edge_counts[order], return_inverse=True)
        return cls(x=x.astype(np.float64), level_indices=level_indices, y=log_likelihoods[order])

    @property
    def counts(self) -> Ints:
        """The number of points at each level."""
        return np.bincount(self.level_indices)

    @property
    def means(self) -> Floats:
        """The mean of ``y`` at each level."""
        return np.bincount(self.level_indices, self.y) / self.counts

    def sum_squared_residuals(self, fitted: Floats) -> Floats:
        """Return the sum of squared residuals at each level, for ``fitted`` values of shape (..., level)."""
        means = self.means
        within_level = np.bincount(self.level_indices, (self.y - means[self.level_indices]) ** 2)
        return np.asarray(within_level + self.counts * (means - fitted) ** 2)
