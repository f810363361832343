"""The monomials whose expectations the moment solver integrates, and their conversion to frequency spectra.

A *slot* holds the lineages of one population. Its variable is ``z = 1 - 2 * x``, for the derived allele frequency
``x``. Drift lowers one exponent by 2, and migration moves one unit between two exponents, so the monomials up to any
total degree form a closed system, and so do those of even degree. With ``z`` in place of ``x``, the conversion to a
spectrum of ``n`` gene copies loses about ``n / 7`` decimal digits, and not ``n / 2``.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints

MAX_DEGREE = 64


class Chains(NamedTuple):
    """For each generator, the monomials that it changes, ordered so that each follows the one that it depends on.

    The generator ``(slot, slot)`` is drift, and ``(slot, target)`` is the movement of lineages to ``target``.
    """

    monomials: Ints  # (entry,)
    exponents: Ints  # (entry,): of ``slot``; a chain starts at 0, or at 1 for drift
    starts: Ints  # (slot, target): the generator's first entry
    ends: Ints  # (slot, target, slot_count + 1): the end of its entries that involve only the first slots
    all_exponents: Ints  # (slot, monomial)
    monomial_counts: Ints  # (slot_count + 1,): those that involve only the first slots


def count_monomials(slot_count: int, degree: int, *, is_even: bool) -> int:
    """Return the number of monomials up to ``degree``, or of those whose degree is even.

    >>> count_monomials(2, 2, is_even=False), count_monomials(2, 2, is_even=True)
    (6, 4)
    """
    return sum(math.comb(total + slot_count - 1, total) for total in range(0, degree + 1, 1 + is_even))


@functools.lru_cache(maxsize=16)
def _list_exponents(slot_count: int, degree: int, is_even: bool) -> tuple[Ints, Ints]:
    """Return the exponents, of shape (monomial, slot), and the monomial index of each rank.

    The last slot varies slowest, so the monomials of fewer slots are a prefix.
    """
    exponents = np.zeros((1, 0), dtype=np.int64)
    for _ in range(slot_count):
        counts = degree + 1 - exponents.sum(axis=1)
        parents = np.repeat(np.arange(len(exponents)), counts)
        exponents = np.column_stack(
            [np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents], exponents[parents]]
        )
    is_kept = exponents.sum(axis=1) % (1 + is_even) == 0
    return exponents[is_kept], np.where(is_kept, np.cumsum(is_kept) - 1, 0)


def _compute_ranks(exponents: Ints, degree: int) -> Ints:
    """Return the position of each row of ``exponents`` among all monomials up to ``degree``."""
    ranks, remaining_degrees = np.zeros(len(exponents), dtype=np.int64), np.full(len(exponents), degree)
    for slot in reversed(range(exponents.shape[1])):
        counts = np.array([math.comb(total + slot + 1, total) for total in range(degree + 1)])
        ranks += counts[remaining_degrees]
        remaining_degrees -= exponents[:, slot]
        ranks -= counts[remaining_degrees]
    return ranks


@functools.lru_cache(maxsize=16)
def build_chains(slot_count: int, degree: int, is_even: bool) -> Chains:
    """Return the chains of every generator on ``slot_count`` slots."""
    exponents, _ = _list_exponents(slot_count, degree, is_even)
    rank_limits = [math.comb(degree + count, count) for count in range(slot_count + 1)]
    starts, ends = np.zeros((slot_count,) * 2, np.int64), np.zeros((slot_count, slot_count, slot_count + 1), np.int64)
    monomials, own_exponents, entry_count = [], [], 0
    for slot, target in itertools.product(range(slot_count), repeat=2):
        heads = exponents.copy()
        if slot == target:
            heads[:, slot] %= 2
            is_changed = (exponents[:, slot] > 0) | (exponents.sum(axis=1) + 2 <= degree)
        else:
            heads[:, target], heads[:, slot] = heads[:, target] + heads[:, slot], 0
            is_changed = heads[:, target] > 0
        members = np.flatnonzero(is_changed)
        head_ranks = _compute_ranks(heads[members], degree)
        order = np.argsort(head_ranks * (degree + 1) + exponents[members, slot])
        monomials.append(members[order].astype(np.uint32))
        own_exponents.append(exponents[members[order], slot].astype(np.uint8))
        starts[slot, target] = entry_count
        ends[slot, target] = entry_count + np.searchsorted(head_ranks[order], rank_limits)
        entry_count += len(members)
    monomial_counts = [1, *(count_monomials(count + 1, degree, is_even=is_even) for count in range(slot_count))]
    return Chains(
        monomials=np.concatenate(monomials),
        exponents=np.concatenate(own_exponents),
        starts=starts,
        ends=ends,
        all_exponents=exponents.T.astype(np.uint8, order="C"),
        monomial_counts=np.array(monomial_counts),
    )


@functools.lru_cache(maxsize=256)
def find_table_monomials(table: tuple[int, ...], copy_counts: tuple[int, ...], degree: int, is_even: bool) -> Ints:
    """Return the monomials of the slots ``table`` with exponents up to their ``copy_counts``, flattened in C order.

    If ``is_even``, one of odd degree is replaced by the constant, whose moment is 0. That averages a spectrum with its
    mirror image.
    """
    shape = [copy_counts[slot] + 1 for slot in table]
    exponents = np.zeros((math.prod(shape), len(copy_counts)), dtype=np.int64)
    exponents[:, table] = np.indices(shape).reshape(len(table), -1).T
    return np.asarray(_list_exponents(len(copy_counts), degree, is_even)[1][_compute_ranks(exponents, degree)])


@functools.cache
def compute_binomial_coefficients(copy_count: int) -> Floats:
    """Return the coefficient of each power of ``z`` in each allele count's probability, of shape (power, count).

    >>> compute_binomial_coefficients(2)[:, 1].tolist()
    [0.5, 0.0, -0.5]
    """
    coefficients = [
        [
            math.comb(copy_count, count)
            * sum(
                (-1) ** index * math.comb(count, index) * math.comb(copy_count - count, power - index)
                for index in range(power + 1)
            )
            / 2**copy_count
            for count in range(copy_count + 1)
        ]
        for power in range(copy_count + 1)
    ]
    return np.array(coefficients)
