"""The interface of a selection test: an ``Experiment`` and blocks of read counts in, an ``Outcome`` out.

Fitnesses are 1, 1 + hs and 1 + s for zero, one and two copies of the counted allele; in haploids, 1 and 1 + s.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints


class Experiment(NamedTuple):
    """Sample layout of the replicate lines of one treatment, on one chromosome class (autosomes or X).

    It is a named tuple so that kernels accept it. Lines may differ in their time points. A shared founder sample is the
    first column of each of its lines.

    Attributes
    ----------
    columns
        Column indices of the count matrices in chronological order, int64 of shape (line, time point), padded with -1.
    generations
        Generation of each sample, with the same type, shape and padding.
    time_point_counts
        Number of time points (at least 2), int64 of shape (line,).
    pool_copies
        Gene copies in each sequenced pool, of shape (column,); infinite if sequencing is the only sampling step.
    drift_copies
        Ploidy times Ne, of shape (line,); infinite if no drift was detected.
    ploidy
        1 or 2.
    dominance
        The coefficient h; NaN requests an estimate from the tests that support one.
    """

    columns: Ints
    generations: Ints
    time_point_counts: Ints
    pool_copies: Floats
    drift_copies: Floats
    ploidy: int = 2
    dominance: float = 0.5

    def select_line(self, line_index: int) -> Experiment:
        """Return the experiment restricted to the line ``line_index``."""
        row = slice(line_index, line_index + 1)
        time_point_count = self.time_point_counts[line_index]
        return self._replace(
            columns=np.ascontiguousarray(self.columns[row, :time_point_count]),
            generations=np.ascontiguousarray(self.generations[row, :time_point_count]),
            time_point_counts=self.time_point_counts[row],
            drift_copies=self.drift_copies[row],
        )


# Result columns of shape (SNP,), NaN where the test is undefined: `statistic` (larger means more evidence), `log_p`
# (natural logarithm, if the test has a p-value) and any estimates, such as `s` and `h`.
type Outcome = dict[str, Floats]

# Maps int32 allele counts and coverage of shape (SNP, column) to an outcome. It must be thread-safe, and a SNP's
# outcome must not depend on its block or on the order of the blocks.
type Scorer = Callable[[Ints, Ints], Outcome]

# Builds a scorer from an experiment and a seed, precomputing what all SNPs share.
type ScorerFactory = Callable[[Experiment, int], Scorer]
