"""The maximum-likelihood admixture proportion of a sample from two parental samples (Choisy, Franck and Cornuet 2004).

DIYABC maximises over the grid 0.001, 0.002, ..., 0.999, and reports the two end points as 0 and 1. The log-likelihood
is concave, so a few Newton iterations find the same grid point without evaluating logarithms.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats, Ints, inlined, to_int64
from sewall.data import DIPLOID, END
from sewall.stats.allele_counts import COMPLETE, COPIES, AlleleCountTable
from sewall.stats.families import enumerate_sample_tuples

GRID_SIZE = 1000
UNINFORMED_PROPORTION = 0.5  # returned for a flat likelihood; DIYABC returns a random number

_MIN_PROPORTION, _MAX_PROPORTION = 1 / GRID_SIZE, 1 - 1 / GRID_SIZE
_VECTOR_WIDTH = 32  # sums are padded to a multiple of this, so that they are fully vectorised


class AdmixtureWorkspace(NamedTuple):
    """Work arrays for the log-likelihood, the sum of ``weights * log(intercepts + proportion * slopes)``.

    There is one term for each allele present in the admixed sample.
    """

    output_columns: Ints  # (admixed, first parent, second parent): output column; -1 if not requested
    weights: Floats  # (term,): gene copies in the admixed sample
    frequencies: Floats  # (sample, term): negative where the sample has no data at the locus
    intercepts: Floats  # (term,): frequency in the second parent
    slopes: Floats  # (term,): frequency in the first parent minus that in the second

    @classmethod
    def allocate(cls, count_table: AlleleCountTable, triple_indices: Ints) -> Self:
        """Allocate arrays for the triples at ``triple_indices``, in the order of ``enumerate_sample_tuples``."""
        _, sample_count, allele_count = count_table.counts.shape
        output_columns, triples = np.full((sample_count,) * 3, -1), enumerate_sample_tuples("triple", sample_count)
        for triple_index in triple_indices:
            output_columns[triples[triple_index]] = triple_index
        term_count = allele_count + _VECTOR_WIDTH
        return cls(
            output_columns,
            np.empty(term_count),
            np.empty((sample_count, term_count)),
            np.empty(term_count),
            np.empty(term_count),
        )


def allocate_proportions(row_count: int, triple_indices: Ints) -> Floats:
    """Return a NaN-filled output array of shape (row, triple) that covers all ``triple_indices``."""
    return np.full((row_count, int(triple_indices.max(initial=-1)) + 1), np.nan)


@inlined
def estimate_admixture_proportions(
    workspace: AdmixtureWorkspace, count_table: AlleleCountTable, bounds: Ints, proportions: Floats
) -> None:
    """Write the first parent's proportion in each requested triple to ``proportions``, of shape (triple,).

    ``count_table`` holds the allele counts of one data set, and ``bounds`` has shape (locus, sample, 4).
    """
    sample_count = bounds.shape[1] if len(proportions) else 0
    for admixed in range(sample_count):
        term_count = _collect_terms(workspace, count_table, bounds, admixed)
        weights = workspace.weights[:term_count]
        intercepts = workspace.intercepts[:term_count]
        slopes = workspace.slopes[:term_count]
        for first_parent in range(sample_count):
            for second_parent in range(first_parent + 1, sample_count):
                output_column = workspace.output_columns[admixed, first_parent, second_parent]
                if output_column >= 0:
                    _compute_linear_terms(
                        workspace.frequencies[first_parent], workspace.frequencies[second_parent], intercepts, slopes
                    )
                    proportions[output_column] = _maximise_likelihood(weights, intercepts, slopes)


@inlined
def _collect_terms(workspace: AdmixtureWorkspace, count_table: AlleleCountTable, bounds: Ints, admixed: int) -> int:
    """Fill the weights and parental frequencies for sample ``admixed``, and return the padded number of terms."""
    padded_count = 0
    admixed_counts = count_table.counts[COMPLETE, admixed]
    for sample in range(bounds.shape[1]):
        # The admixed sample cannot be its own parent, so its iteration fills the weights instead.
        values = workspace.weights if sample == admixed else workspace.frequencies[sample]
        counts = admixed_counts if sample == admixed else count_table.counts[COPIES, sample]
        term_count = np.uint32(0)
        for locus in range(len(bounds)):
            called_count = bounds[locus, sample, END] - bounds[locus, sample, DIPLOID]
            scale = 1.0 if sample == admixed else 1 / max(called_count, 1)
            is_missing = called_count == 0
            for allele in range(count_table.locus_offsets[locus], count_table.locus_offsets[locus + 1]):
                values[term_count] = counts[allele] * scale - is_missing
                term_count = np.uint32(term_count + (admixed_counts[allele] > 0))
        padded_count = (to_int64(term_count) + _VECTOR_WIDTH - 1) // _VECTOR_WIDTH * _VECTOR_WIDTH
        values[term_count:padded_count] = 0
    return padded_count


@inlined
def _compute_linear_terms(
    first_frequencies: Floats, second_frequencies: Floats, intercepts: Floats, slopes: Floats
) -> None:
    """Fill ``intercepts`` and ``slopes`` for two parents. Terms with missing or equal frequencies become log(1)."""
    for term in range(len(intercepts)):
        difference = first_frequencies[term] - second_frequencies[term]
        is_informative = (first_frequencies[term] >= 0) & (second_frequencies[term] >= 0) & (abs(difference) > 1e-12)
        intercepts[term] = second_frequencies[term] if is_informative else 1.0
        slopes[term] = difference if is_informative else 0.0


@inlined
def _maximise_likelihood(weights: Floats, intercepts: Floats, slopes: Floats) -> float:
    """Return the maximum-likelihood proportion on the grid, by Newton's method safeguarded with bisection."""
    proportion, low, high = 0.5, 0.0, 1.0  # low and high bracket the maximum
    for _ in range(100):
        gradient, curvature = _compute_derivatives(weights, intercepts, slopes, proportion)
        if curvature == 0:
            return UNINFORMED_PROPORTION
        low, high = (proportion, high) if gradient > 0 else (low, proportion)
        if high <= _MIN_PROPORTION or low >= _MAX_PROPORTION:
            return 0.0 if high <= _MIN_PROPORTION else 1.0
        # The gradient has poles at 0 and 1, so apply Newton's method to the nearly linear gradient * p * (1 - p).
        adjusted_curvature = curvature - gradient * (1 - 2 * proportion) / (proportion * (1 - proportion))
        step = gradient / adjusted_curvature if adjusted_curvature > 0 else math.copysign(1.0, gradient)
        if abs(step) < 1e-3 * min(proportion, 1 - proportion):
            return _round_to_grid(weights, intercepts, slopes, proportion + step)
        proposal = min(max(proportion + step, _MIN_PROPORTION), _MAX_PROPORTION)
        proportion = proposal if low < proposal < high else (low + high) / 2
    return _round_to_grid(weights, intercepts, slopes, proportion)


@inlined
def _compute_derivatives(weights: Floats, intercepts: Floats, slopes: Floats, proportion: float) -> tuple[float, float]:
    """Return the first derivative and the negative second derivative of the log-likelihood at ``proportion``."""
    gradient = curvature = 0.0
    for term in range(len(weights)):
        ratio = slopes[term] / (intercepts[term] + proportion * slopes[term])
        gradient += weights[term] * ratio
        curvature += weights[term] * ratio * ratio
    return gradient, curvature


@inlined
def _round_to_grid(weights: Floats, intercepts: Floats, slopes: Floats, optimum: float) -> float:
    """Return the grid point adjacent to ``optimum`` that has the higher likelihood; the end points map to 0 and 1."""
    lower_index = min(max(int(optimum * GRID_SIZE), 1), GRID_SIZE - 2)
    upper_preference = optimum * GRID_SIZE - lower_index - 0.5
    # Near the midpoint of two grid points, the error of `optimum` and the skew of the likelihood can change the result,
    # so compare the likelihoods exactly.
    if abs(upper_preference) < 0.005 + 0.5 / min(lower_index, GRID_SIZE - 1 - lower_index):
        upper_preference = 0.0
        for term in range(len(weights)):
            if slopes[term] != 0:
                upper_preference += weights[term] * math.log1p(
                    slopes[term] / (GRID_SIZE * intercepts[term] + lower_index * slopes[term])
                )
    best_index = lower_index + (upper_preference > 0)
    return 0.0 if best_index == 1 else 1.0 if best_index == GRID_SIZE - 1 else best_index / GRID_SIZE
