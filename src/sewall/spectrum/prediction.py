"""The expected statistics of a history, from the moment solver or from any other source of branch lengths."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from sewall.coalescent import MAX_DEGREE, count_moments, solve_branch_lengths
from sewall.core import Floats
from sewall.data import History, ParameterValues
from sewall.spectrum.model import MISIDENTIFICATION_RATE
from sewall.spectrum.nuisance import add_false_singletons, compute_count_weights
from sewall.spectrum.observations import Observations, Partition

_STEP_SCALES = (2.0, 1.0, 0.5, 0.25, 0.125)
_MAX_SQUARED_STEP_ERROR = 0.25  # in sampling variances


def compute_statistics(
    compute_lengths: Callable[[Partition, Floats], Floats],
    values: ParameterValues,
    observations: Observations,
    mutation_rates: Floats,
) -> Floats:
    """Return statistics of shape (row, statistic), with the artefacts whose nuisance parameters are in ``values``.

    ``compute_lengths`` gives the branch lengths of a partition, for weights on the allele counts.
    """
    columns, row_count = [], len(mutation_rates)
    misidentification_rates = values.get(MISIDENTIFICATION_RATE, np.zeros(row_count))
    for partition in observations.partitions:
        layout = partition.spectra.layout
        weights = compute_count_weights(observations.rare_classes, values, row_count, sum(layout.copy_counts))
        lengths = add_false_singletons(compute_lengths(partition, weights), layout, values)
        columns.append(partition.compute_statistics(lengths, mutation_rates, misidentification_rates))
    return np.hstack(columns)


def solve_statistics(
    history: History,
    values: ParameterValues,
    observations: Observations,
    mutation_rates: Floats,
    *,
    step_scale: float = 1.0,
) -> Floats:
    """Return statistics of shape (row, statistic), for ``values`` and ``mutation_rates`` of shape (row,)."""

    def solve_lengths(partition: Partition, weights: Floats) -> Floats:
        spectra = partition.spectra
        return solve_branch_lengths(
            history, values, spectra.layout, weights, is_folded=spectra.is_folded, step_scale=step_scale
        )

    return compute_statistics(solve_lengths, values, observations, mutation_rates)


def count_solver_moments(
    history: History, values: ParameterValues, row_count: int, observations: Observations
) -> float:
    """Return the moments that ``solve_statistics`` integrates for one row, or infinity if a table is too large."""
    return sum(
        count_moments(history, values, row_count, spectra.layout, is_folded=spectra.is_folded)
        if spectra.layout.degree <= MAX_DEGREE
        else np.inf
        for spectra in (partition.spectra for partition in observations.partitions)
    )


def select_step_scale(
    history: History,
    values: ParameterValues,
    observations: Observations,
    mutation_rates: Floats,
    *,
    min_scale: float = _STEP_SCALES[-1],
) -> float:
    """Return the longest time steps whose error at one row of ``values`` is small beside the sampling error."""
    solve = functools.partial(solve_statistics, history, values, observations, mutation_rates)
    statistics = solve(step_scale=_STEP_SCALES[0])[0]
    for step_scale, finer_scale in itertools.pairwise(scale for scale in _STEP_SCALES if scale >= min_scale):
        previous, statistics = statistics, solve(step_scale=finer_scale)[0]
        scales = observations.compute_scales(statistics)
        error = (previous - statistics) / scales
        linked_variance = sum(
            np.square(partition.compute_block_deviations() / scales[columns] @ error[columns]).sum()
            for partition, columns in zip(observations.partitions, observations.slices, strict=True)
        )
        if (error @ error) ** 2 <= _MAX_SQUARED_STEP_ERROR * max(linked_variance, error @ error):
            return step_scale
    return min_scale
