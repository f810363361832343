"""The simulation state that all loci of a batch of data sets share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sewall.coalescent.schedule import Schedule, build_schedule
from sewall.coalescent.tips import LINKED_INHERITANCE
from sewall.core import Bits, Ints, draw_rng_seeds
from sewall.data import History, ParameterValues


@dataclass(frozen=True, eq=False)
class AncestryBatch:
    """The event schedule and the seeds of the linked genealogies, for each row (data set) of a batch."""

    schedule: Schedule
    linked_seeds: Bits  # (row, len(LINKED_INHERITANCE))

    @classmethod
    def from_history(cls, history: History, values: ParameterValues, row_count: int, rng: np.random.Generator) -> Self:
        """Evaluate ``history`` for ``row_count`` rows of parameter ``values``, which must satisfy ``is_feasible``."""
        return cls(build_schedule(history, values, row_count), draw_rng_seeds(rng, row_count, len(LINKED_INHERITANCE)))

    def __len__(self) -> int:
        return len(self.linked_seeds)

    def draw_genealogy_seeds(self, linkage_groups: Ints, rng: np.random.Generator) -> Bits:
        """Return seeds of shape (row, locus). Loci in one linkage group share a seed, and therefore a genealogy."""
        seeds = draw_rng_seeds(rng, len(self), len(linkage_groups))
        seeds[:, linkage_groups >= 0] = self.linked_seeds[:, linkage_groups[linkage_groups >= 0]]
        return seeds
