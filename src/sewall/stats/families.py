"""Families of summary statistics, with DIYABC's names and order.

A name has the form ``FAMILY_group_samples``, such as ``FST_1_2.3``. SNP statistics omit the group.
"""

import functools
from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from sewall.core import Floats

Scope = Literal["sample", "pair", "ordered pair", "trio", "triple", "quartet", "two pairs", "all"]


class StatisticFamily(NamedTuple):
    """A summary statistic that is computed for every tuple of samples in its ``scope``."""

    name: str
    scope: Scope
    description: str
    min_sample_count: int = 1  # the family is undefined for fewer samples


@functools.cache
def enumerate_sample_tuples(scope: Scope, sample_count: int) -> list[tuple[int, ...]]:
    """Return the zero-based sample indices of each statistic in ``scope``, in DIYABC's order.

    A ``"trio"`` is unordered, whereas the first sample of a ``"triple"`` is the admixed one.
    """
    sample_indices = range(sample_count)
    match scope:
        case "ordered pair":
            return [pair for i, j in combinations(sample_indices, 2) for pair in ((i, j), (j, i))]
        case "triple":
            return [trio for i, j, k in combinations(sample_indices, 3) for trio in ((i, j, k), (j, i, k), (k, i, j))]
        case "two pairs":
            quartets = combinations(sample_indices, 4)
            return [pairs for i, j, k, m in quartets for pairs in ((i, j, k, m), (i, k, j, m), (i, m, j, k))]
    return list(
        combinations(sample_indices, {"sample": 1, "pair": 2, "trio": 3, "quartet": 4, "all": sample_count}[scope])
    )


def format_statistic_names(family: StatisticFamily, group: int | None, sample_count: int) -> list[str]:
    """Return the names of the statistics of ``family`` in locus group ``group``, which is None for SNPs.

    >>> format_statistic_names(StatisticFamily("LIK", "ordered pair", ""), 1, 2)
    ['LIK_1_1.2', 'LIK_1_2.1']
    """
    if sample_count < family.min_sample_count:
        return []
    prefix = family.name if group is None else f"{family.name}_{group}"
    if family.scope == "all":
        return [f"{prefix}_0"]
    return [
        f"{prefix}_{'.'.join(str(sample_index + 1) for sample_index in members)}"
        for members in enumerate_sample_tuples(family.scope, sample_count)
    ]


def index_by_family(families: Sequence[StatisticFamily], values: Sequence[Floats]) -> dict[str, Floats]:
    """Map the name of each family to the corresponding array of ``values``."""
    return {family.name: columns for family, columns in zip(families, values, strict=True)}
