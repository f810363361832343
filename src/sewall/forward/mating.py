"""Sampling of parents in proportion to fitness."""

import numpy as np

from sewall.core import Bits, Floats, Ints, draw_uniform, inlined, kernel


def sample_parents(
    rng_state: Bits, mother_weights: Floats, father_weights: Floats, selfing_rate: float, offspring_count: int
) -> Ints:
    """Return mother and father indices of shape (2, offspring_count), sampled in proportion to their weights.

    The two parents differ, except for a fraction ``selfing_rate`` of the offspring.
    """
    parents = np.zeros((2, offspring_count), dtype=np.int64)
    _sample_parents(
        rng_state, mother_weights.cumsum(), father_weights.cumsum(), selfing_rate, np.empty(offspring_count), parents
    )
    return parents


@kernel
def _sample_parents(
    rng_state: Bits, mother_cumsum: Floats, father_cumsum: Floats, selfing_rate: float, draws: Floats, parents: Ints
) -> None:
    """Fill ``parents`` from cumulative weights; the mother is excluded as a father. ``draws`` is a work array."""
    for child in range(len(draws)):
        draws[child] = draw_uniform(rng_state) * mother_cumsum[-1]
    _search_sorted_batch(mother_cumsum, draws, parents[0])
    for child, mother in enumerate(parents[0]):
        preceding_weight = father_cumsum[mother - 1] if mother else 0.0
        mother_weight = father_cumsum[mother] - preceding_weight
        draw = draw_uniform(rng_state) * (father_cumsum[-1] - mother_weight)
        draws[child] = draw + mother_weight * (draw >= preceding_weight)
    _search_sorted_batch(father_cumsum, draws, parents[1])
    for child in range(len(draws) if selfing_rate else 0):
        if draw_uniform(rng_state) < selfing_rate:
            parents[1, child] = parents[0, child]


@inlined
def _search_sorted_batch(sorted_values: Floats, values: Floats, result_indices: Ints) -> None:
    """Write the index of the first element of ``sorted_values`` that exceeds each of ``values``, or the last index.

    ``result_indices`` must be zero on entry. The bisections advance in lockstep, which hides their latency.
    """
    interval_size = len(sorted_values)
    while interval_size > 1:
        half = interval_size >> 1
        for index in range(len(values)):
            midpoint = np.uint64(result_indices[index] + half - 1)
            result_indices[index] += half * (sorted_values[midpoint] <= values[index])
        interval_size -= half
