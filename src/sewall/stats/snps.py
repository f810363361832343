"""DIYABC's summary statistics of SNPs, for individual genotypes or pooled reads (Hivert et al. 2018).

Most families are the mean (suffix ``m``) or variance (suffix ``v``) over loci of a *measure*: a function of the allele
frequencies of a tuple of samples at one locus.
"""

import functools
import math
from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats, Ints, allocate_workspace, inlined, kernel
from sewall.data import AlleleCounts
from sewall.stats.families import Scope, StatisticFamily, enumerate_sample_tuples

_MONOMORPHIC, _WITHIN, _BETWEEN, _FST, _NEI, _ADMIXTURE, _F3, _F4 = range(8)
_SAMPLE_FST = -1  # derived from the measures HW and HB


class _Measure(NamedTuple):
    """A per-locus function of allele frequencies. ``code`` selects its implementation in ``_sum_measures``."""

    code: int
    scope: Scope
    description: str
    min_sample_count: int = 1


_MEASURES = {
    "ML1": _Measure(_MONOMORPHIC, "sample", "proportion of loci that are monomorphic", 2),
    "ML2": _Measure(_MONOMORPHIC, "pair", "proportion of loci that are monomorphic in the two pooled", 3),
    "ML3": _Measure(_MONOMORPHIC, "trio", "proportion of loci that are monomorphic in the three pooled", 4),
    "ML4": _Measure(_MONOMORPHIC, "quartet", "proportion of loci that are monomorphic in the four pooled", 5),
    "HW": _Measure(_WITHIN, "sample", "gene diversity"),
    "HB": _Measure(_BETWEEN, "pair", "gene diversity between the samples"),
    "FST1": _Measure(_SAMPLE_FST, "sample", "population-specific FST", 2),
    "FST2": _Measure(_FST, "pair", "FST"),
    "NEI": _Measure(_NEI, "pair", "Nei's distance"),
    "AML": _Measure(_ADMIXTURE, "triple", "admixture proportion in the first sample, from the second versus the third"),
    "FST3": _Measure(_FST, "trio", "FST"),
    "FST4": _Measure(_FST, "quartet", "FST"),
    "FSTG": _Measure(_FST, "all", "FST of all samples", 5),
    "F3": _Measure(_F3, "triple", "Patterson's f3 of the first sample"),
    "F4": _Measure(_F4, "two pairs", "Patterson's f4"),
}
_MOMENTS = {"p": "", "m": "", "v": "variance over loci of "}

SNP_FAMILIES = tuple(
    StatisticFamily(name + moment, measure.scope, _MOMENTS[moment] + measure.description, measure.min_sample_count)
    for name, measure in _MEASURES.items()
    for moment in ("p" if measure.code == _MONOMORPHIC else "mv")
)


class _Coverage(NamedTuple):
    """Sample sizes and their correction factors, as arrays of shape (sample, locus)."""

    called_counts: Floats  # gene copies, or reads
    bias_correction: Floats  # the factor that makes 2pq an unbiased estimate of gene diversity
    design_effect: Floats  # 1 for individuals; greater for pools, where reads can come from the same gene copy

    @classmethod
    def from_counts(cls, counts: AlleleCounts) -> Self:
        called_counts = np.ascontiguousarray(counts.called_counts.T, dtype=np.float64)
        if counts.pool_sizes is None:
            return cls(called_counts, called_counts / (called_counts - 1), np.ones_like(called_counts))
        pool_sizes = counts.pool_sizes[:, None]
        return cls(
            called_counts,
            called_counts / (called_counts - 1) * pool_sizes / (pool_sizes - 1),
            (called_counts + pool_sizes - 1) / pool_sizes,
        )


_CHUNK_SIZE = 512  # loci; their frequencies stay in the L1 cache while all measures are computed
_COUNT, _SUM, _SQUARES, _NUMERATOR, _DENOMINATOR = range(5)


def compute_snp_statistics(allele_counts: Ints, observed: AlleleCounts, families: Collection[str]) -> dict[str, Floats]:
    """Compute families of ``SNP_FAMILIES`` for a batch of data sets.

    Parameters
    ----------
    allele_counts
        Gene copies or reads of one allele, of shape (row, locus, sample).
    observed
        Provides the pool sizes and the total count of each locus and sample, which must be at least 2.
    families
        Names of the families to compute.

    Returns
    -------
    An array of shape (row, statistic) for each requested family, and possibly for others.
    """
    row_count, _, sample_count = allele_counts.shape
    names = {family[:-1] for family in families}
    names = (names - {"FST1"}) | ({"HW", "HB"} if "FST1" in names else set())
    tasks, task_slices = _build_tasks(tuple(sorted(names)), sample_count)
    sums = np.zeros((row_count, len(tasks), 5))
    _sum_measures(
        allele_counts, _Coverage.from_counts(observed), tasks, allocate_workspace((sample_count + 6, _CHUNK_SIZE)), sums
    )
    locus_count, total, squares, numerator, denominator = np.moveaxis(sums, 2, 0)
    mean = _divide_or_zero(total, locus_count)
    variance = _divide_or_zero(squares - total * _divide_or_zero(total, locus_count), locus_count - 1)
    mean = np.where(tasks[:, 0] == _FST, _divide_or_zero(numerator, denominator), mean)
    values = {
        name + moment: (variance if moment == "v" else mean)[:, task_slice]
        for name, task_slice in task_slices.items()
        for moment in _MOMENTS
    }
    if "HW" in task_slices and "HB" in task_slices and sample_count > 1:
        between = values["HBm"].mean(axis=1, keepdims=True)
        values["FST1m"] = _divide_or_zero(between - values["HWm"], between)
        values["FST1v"] = _divide_or_zero(values["HWv"], between**2)
    return values


def _divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Divide elementwise, returning 0 where ``denominator`` is not positive."""
    ratio = np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
    return np.where(np.abs(ratio) < 1e-14, 0, ratio)  # rounding error must not give a constant statistic a variance


@functools.lru_cache(maxsize=16)
def _build_tasks(names: tuple[str, ...], sample_count: int) -> tuple[Ints, dict[str, slice]]:
    """Return the task table for the measures ``names``, and the slice of its rows for each name.

    A row holds the measure code, the tuple length and the zero-padded sample indices.
    """
    tasks: list[tuple[int, ...]] = []
    task_slices = {}
    for name in names:
        tuples = enumerate_sample_tuples(_MEASURES[name].scope, sample_count)
        task_slices[name] = slice(len(tasks), len(tasks) + len(tuples))
        for sample_indices in tuples:
            padding = [0] * (sample_count + 4 - len(sample_indices))
            tasks.append((_MEASURES[name].code, len(sample_indices), *sample_indices, *padding))
    return np.array(tasks, dtype=np.int16).reshape(-1, sample_count + 6), task_slices


@kernel
def _sum_measures(allele_counts: Ints, coverage: _Coverage, tasks: Ints, workspace: Floats, sums: Floats) -> None:
    """Accumulate the sums over loci of each task in ``sums[row, task]``, processing loci in chunks."""
    row_count, locus_count, sample_count = allele_counts.shape
    frequencies, values, partial_sums = workspace[:sample_count], workspace[sample_count], workspace[sample_count + 1 :]
    for row in range(row_count):
        for first_locus in range(0, locus_count, _CHUNK_SIZE):
            chunk_size = min(locus_count - first_locus, _CHUNK_SIZE)
            for sample in range(sample_count):
                chunk_counts = allele_counts[row, first_locus:]
                called_counts = coverage.called_counts[sample, first_locus:]
                p = frequencies[sample]
                for locus in range(chunk_size):
                    p[locus] = chunk_counts[locus, sample] / called_counts[locus]
            for task in range(len(tasks)):
                code, sample_indices = tasks[task, 0], tasks[task, 2 : 2 + tasks[task, 1]]
                chunk_values, task_sums = values[:chunk_size], sums[row, task]
                if code == _FST:
                    _compute_fst(
                        frequencies, coverage, first_locus, sample_indices, partial_sums, chunk_values, task_sums
                    )
                elif code == _MONOMORPHIC:
                    _compute_monomorphic(frequencies, sample_indices, chunk_values)
                else:
                    bias_correction = coverage.bias_correction[sample_indices[0], first_locus:]
                    _compute_measure(code, frequencies, bias_correction, tasks[task, 2:], chunk_values)
                _add_moments(chunk_values, task_sums)


@inlined
def _add_moments(values: Floats, sums: Floats) -> None:
    """Add the count, sum and sum of squares of ``values`` to ``sums``, skipping NaN (undefined) loci."""
    count = total = squares = 0.0
    for locus in range(len(values)):
        is_defined = values[locus] == values[locus]
        term = values[locus] if is_defined else 0.0
        count, total, squares = count + (1.0 if is_defined else 0.0), total + term, squares + term * term
    sums[_COUNT] += count
    sums[_SUM] += total
    sums[_SQUARES] += squares


@inlined
def _compute_monomorphic(frequencies: Floats, sample_indices: Ints, values: Floats) -> None:
    """Set ``values[locus]`` to 1 if all samples in ``sample_indices`` are fixed for one allele, and otherwise to 0."""
    first_frequencies = frequencies[sample_indices[0]]
    for locus in range(len(values)):
        values[locus] = 1.0 if first_frequencies[locus] * (1 - first_frequencies[locus]) == 0 else 0.0
    for sample in sample_indices[1:]:
        other_frequencies = frequencies[sample]
        for locus in range(len(values)):
            values[locus] *= 1.0 if other_frequencies[locus] == first_frequencies[locus] else 0.0


@inlined
def _compute_measure(
    code: int, frequencies: Floats, bias_correction: Floats, sample_indices: Ints, values: Floats
) -> None:
    """Fill ``values[locus]`` with the measure ``code`` of up to four samples, whose frequencies are a, b, c and d."""
    a = frequencies[sample_indices[0]]
    b = frequencies[sample_indices[1]]
    c = frequencies[sample_indices[2]]
    d = frequencies[sample_indices[3]]
    if code == _WITHIN:
        for locus in range(len(values)):
            values[locus] = 2 * a[locus] * (1 - a[locus]) * bias_correction[locus]
    elif code == _BETWEEN:
        for locus in range(len(values)):
            values[locus] = 1 - _compute_identity_probability(a[locus], b[locus])
    elif code == _NEI:
        for locus in range(len(values)):
            values[locus] = 1 - _compute_identity_probability(a[locus], b[locus]) / math.sqrt(
                _compute_identity_probability(a[locus], a[locus]) * _compute_identity_probability(b[locus], b[locus])
            )
    elif code == _ADMIXTURE:
        for locus in range(len(values)):
            proportion = (a[locus] - c[locus]) / (b[locus] - c[locus])
            values[locus] = (
                np.nan if b[locus] == c[locus] else 0.0 if proportion < 0 else 1.0 if proportion > 1 else proportion
            )
    elif code == _F3:
        for locus in range(len(values)):
            sampling_variance = a[locus] * (1 - a[locus]) * (bias_correction[locus] - 1)
            values[locus] = (a[locus] - b[locus]) * (a[locus] - c[locus]) - sampling_variance
    else:
        for locus in range(len(values)):
            values[locus] = (a[locus] - b[locus]) * (c[locus] - d[locus])


@inlined
def _compute_identity_probability(p: float, other_p: float) -> float:
    """Return the probability that two alleles, sampled at frequencies ``p`` and ``other_p``, are identical in state."""
    return p * other_p + (1 - p) * (1 - other_p)


@inlined
def _compute_fst(
    frequencies: Floats,
    coverage: _Coverage,
    first_locus: int,
    sample_indices: Ints,
    partial_sums: Floats,
    values: Floats,
    sums: Floats,
) -> None:
    """Fill ``values[locus]`` with the analysis-of-variance FST, and add its numerator and denominator to ``sums``.

    Both mean squares are halved, which cancels in the ratio. Monomorphic loci are NaN.
    """
    total = partial_sums[0]
    allele_total = partial_sums[1]
    squares = partial_sums[2]
    weight_squares = partial_sums[3]
    design_effect = partial_sums[4]
    for locus in range(len(values)):
        total[locus] = allele_total[locus] = squares[locus] = 0
        weight_squares[locus] = design_effect[locus] = values[locus] = 0
    for sample in sample_indices:
        p = frequencies[sample]
        weights = coverage.called_counts[sample, first_locus:]
        effects = coverage.design_effect[sample, first_locus:]
        for locus in range(len(values)):
            total[locus] += weights[locus]
            weight_squares[locus] += weights[locus] * weights[locus]
        for locus in range(len(values)):
            allele_total[locus] += weights[locus] * p[locus]
            squares[locus] += weights[locus] * p[locus] * p[locus]
        for locus in range(len(values)):
            design_effect[locus] += effects[locus]
            values[locus] += weights[locus] * effects[locus]
    numerator_sum = denominator_sum = 0.0
    for locus in range(len(values)):
        degrees_of_freedom = design_effect[locus] - values[locus] / total[locus]
        within = (allele_total[locus] - squares[locus]) / (total[locus] - design_effect[locus])
        between = (squares[locus] - allele_total[locus] * (allele_total[locus] / total[locus])) / degrees_of_freedom
        denominator = (
            between + ((total[locus] - weight_squares[locus] / total[locus]) / degrees_of_freedom - 1) * within
        )
        is_polymorphic = allele_total[locus] * (total[locus] - allele_total[locus]) > 0.5
        values[locus] = (between - within) / denominator if is_polymorphic else np.nan
        numerator_sum += between - within if is_polymorphic else 0.0
        denominator_sum += denominator if is_polymorphic else 0.0
    sums[_NUMERATOR] += numerator_sum
    sums[_DENOMINATOR] += denominator_sum
