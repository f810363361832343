"""Linear maps from a site's calls to a fixed number of gene copies or reads, and the choice of that number."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import special

from sewall.core import Floats, Ints
from sewall.stats import compute_hypergeometric, compute_log_binomial

_SIZE_EXPONENT = 0.5  # doubling a single sample is taken to be worth as much as 41 % more SNPs


def project_one_copy_per_individual(
    individual_counts: Ints, homozygote_counts: Ints, heterozygote_counts: Ints, draw_count: int
) -> Floats:
    """Return the distribution of the allele count in one random gene copy from each of ``draw_count`` individuals.

    The arguments have shape (row,), and ``homozygote_counts`` includes the haploid carriers. The result is as that of
    ``compute_hypergeometric``.
    """
    rows = np.repeat(np.arange(len(individual_counts)), heterozygote_counts + 1)
    transmitted_counts = np.arange(len(rows)) - np.searchsorted(rows, rows)
    log_probabilities = compute_log_binomial(heterozygote_counts[rows], transmitted_counts)
    probabilities = np.exp(log_probabilities - np.log(2) * heterozygote_counts[rows])
    radix = int(individual_counts.max()) + 1
    keys, columns = np.unique(
        individual_counts[rows] * radix + homozygote_counts[rows] + transmitted_counts, return_inverse=True
    )
    from scipy import sparse  # deferred, since every scenarios command imports this module

    mixture = sparse.csr_array((probabilities, (rows, columns)))
    return np.asarray(mixture @ compute_hypergeometric(keys // radix, keys % radix, draw_count))


def compute_read_probabilities(
    pool_sizes: Sequence[int], read_counts: Sequence[int], error_rate: float = 0.0
) -> Floats:
    """Return the distribution of the derived reads, given the derived tips, for pools from one population.

    Pool ``i`` has ``pool_sizes[i]`` gene copies, which ``read_counts[i]`` reads sample with replacement. They come from
    at most that many distinct copies, so a genealogy needs only one tip per read, whatever the pools' sizes. The result
    has shape (tip_count + 1, tip_count + 1), where ``tip_count`` is the sum of ``read_counts``. Each read shows the
    other allele with probability ``error_rate``.
    """
    pools = map(_compute_pool_read_probabilities, pool_sizes, read_counts, strict=True)
    return functools.reduce(_combine_pools, pools) @ _compute_error_probabilities(sum(read_counts), error_rate)


def _compute_error_probabilities(read_count: int, error_rate: float) -> Floats:
    """Return the distribution of the observed derived reads (column) given the true ones (row)."""
    derived, ancestral = [error_rate, 1 - error_rate], [1 - error_rate, error_rate]
    reads = ([derived] * count + [ancestral] * (read_count - count) for count in range(read_count + 1))
    return np.array([functools.reduce(np.convolve, distributions, np.ones(1)) for distributions in reads])


def _compute_pool_read_probabilities(pool_size: int, read_count: int) -> Floats:
    counts = np.arange(read_count + 1)
    # weights[copies, derived copies, derived reads] sums over the orders in which the reads meet distinct copies.
    weights = np.zeros((read_count + 1,) * 3)
    weights[0, 0, 0] = 1
    copies, derived = counts[:, None, None], counts[None, :, None]
    for _ in range(read_count):
        new_copy, derived_repeat = weights * (1 - copies / pool_size), weights * derived / pool_size
        weights = weights * (copies - derived) / pool_size
        weights[:, :, 1:] += derived_repeat[:, :, :-1]
        weights[1:] += new_copy[:-1]
        weights[1:, 1:, 1:] += new_copy[:-1, :-1, :-1]
    return np.asarray(
        sum(
            compute_hypergeometric(read_count, counts, copy_count)
            / special.binom(copy_count, counts[: copy_count + 1])
            @ weights[copy_count, : copy_count + 1]
            for copy_count in range(read_count + 1)
        )
    )


def _combine_pools(first: Floats, second: Floats) -> Floats:
    """Return the read probabilities of two pools together. The derived tips fall in either at random."""
    tip_count = len(first) + len(second) - 2
    splits = compute_hypergeometric(tip_count, np.arange(tip_count + 1), len(first) - 1)
    combined = np.zeros((tip_count + 1, tip_count + 1))
    for first_count, first_row in enumerate(first):
        rows = slice(first_count, first_count + len(second))
        combined[rows] += splits[rows, first_count, None] * convolve_rows(first_row[None], second)
    return combined


def convolve_rows(first: Floats, second: Floats) -> Floats:
    """Return, row by row, the distribution of the sum of two independent counts. ``first`` may have a single row."""
    result = np.zeros((len(second), first.shape[1] + second.shape[1] - 1))
    for count in range(first.shape[1]):
        result[:, count : count + second.shape[1]] += first[:, count, None] * second
    return result


def select_draw_counts(available_counts: Ints, max_counts: Ints, tables: Sequence[Sequence[int]]) -> Ints:
    """Return the projection size of each column that best trades retained SNPs against sample size.

    Parameters
    ----------
    available_counts
        Gene copies, individuals or reads that can be drawn, of shape (SNP, column).
    max_counts
        The largest size of each column, of shape (column,).
    tables
        The columns of each table. A SNP enters a table only if all of them have enough calls.
    """
    min_counts = np.clip(np.minimum(available_counts.max(axis=0), max_counts), 1, 2)
    draw_counts = min_counts.copy()
    for _ in range(4):  # coordinate ascent
        for column, max_count in enumerate(max_counts):
            has_enough = available_counts >= draw_counts
            has_enough[:, column] = True
            own_tables = [list(table) for table in tables if column in table]
            weights = np.sum([has_enough[:, table].all(axis=1) for table in own_tables], axis=0)
            histogram = np.bincount(np.minimum(available_counts[:, column], max_count), weights, max_count + 1)
            retained_counts = np.cumsum(histogram[::-1])[::-1]
            scores = retained_counts * np.arange(max_count + 1) ** (_SIZE_EXPONENT / len(own_tables[0]) ** 0.5)
            draw_counts[column] = max(scores.argmax(), min_counts[column])
    return np.asarray(draw_counts)
