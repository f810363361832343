"""Memory layout of the called gene copies of a data set.

Observed and simulated data are both flat rows of alleles in this layout. Simulations therefore have exactly the missing
data of the observations, and one code path computes the statistics of both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sewall.core import Flags, Ints
from sewall.data.genotypes import ABSENT, Inheritance

DIPLOID, HAPLOID, HALF_CALLED, END = range(4)


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneCopyLayout:
    """Called gene copies, sorted by locus, sample and genotype category.

    The two copies of a diploid genotype are adjacent.

    Attributes
    ----------
    inheritance
        Inheritance type of each locus.
    bounds
        Offsets of shape (locus, sample, 4): the starts of the ``DIPLOID``, ``HAPLOID`` and ``HALF_CALLED`` copies, and
        their common ``END``.
    individual_indices
        Individual of each copy, of shape (copy,).
    copy_indices
        0 for the first copy of a genotype and 1 for the second, of shape (copy,).
    sample_indices
        Sample of each individual, of shape (individual,); negative for an excluded individual.
    carrier_counts
        Individuals that have the locus, called or not, of shape (locus, sample). Only males have a Y locus.
    """

    inheritance: tuple[Inheritance, ...]
    bounds: Ints
    individual_indices: Ints
    copy_indices: Ints
    sample_indices: Ints
    carrier_counts: Ints

    @classmethod
    def from_alleles(
        cls, alleles: Ints, inheritance: Sequence[Inheritance], sample_indices: Ints, is_male: Flags
    ) -> Self:
        """Build the layout of the called copies in ``alleles``, of shape (individual, locus, 2).

        ``sample_indices`` and ``is_male`` have shape (individual,).
        """
        locus_count, sample_count = alleles.shape[1], int(sample_indices.max()) + 1
        is_included = (alleles >= 0) & (sample_indices >= 0)[:, None, None]
        individual_indices, locus_indices, copy_indices = np.nonzero(is_included)
        other_alleles = alleles[individual_indices, locus_indices, 1 - copy_indices]
        categories = np.select([other_alleles >= 0, other_alleles == ABSENT], [DIPLOID, HAPLOID], HALF_CALLED)
        group_keys = (locus_indices * sample_count + sample_indices[individual_indices]) * 4 + categories
        order = np.argsort(group_keys, kind="stable")
        bounds = np.searchsorted(group_keys[order], np.arange(locus_count * sample_count * 4))
        individual_counts, male_counts = (
            np.bincount(member_samples[member_samples >= 0], minlength=sample_count)
            for member_samples in (sample_indices, sample_indices[is_male])
        )
        carrier_counts = [male_counts if locus_type == "Y" else individual_counts for locus_type in inheritance]
        return cls(
            inheritance=tuple(inheritance),
            bounds=bounds.reshape(locus_count, sample_count, 4).astype(np.uint32),
            individual_indices=individual_indices[order].astype(np.int32),
            copy_indices=copy_indices[order].astype(np.int8),
            sample_indices=sample_indices.astype(np.int32),
            carrier_counts=np.array(carrier_counts, dtype=np.int32),
        )

    @property
    def locus_count(self) -> int:
        return len(self.inheritance)

    @property
    def sample_count(self) -> int:
        return int(self.bounds.shape[1])

    def __len__(self) -> int:
        return len(self.individual_indices)

    def get_locus_slice(self, locus: int) -> slice:
        """Return the slice of a flat row that holds the copies of ``locus``."""
        return slice(int(self.bounds[locus, 0, DIPLOID]), int(self.bounds[locus, -1, END]))

    def count_per_sample(self) -> Ints:
        """Return the number of called copies, of shape (locus, sample)."""
        return (self.bounds[:, :, END] - self.bounds[:, :, DIPLOID]).astype(np.int64)

    def build_gather_index(self) -> tuple[Ints, Ints, Ints]:
        """Return the index that gathers the flat row from an array of shape (individual, locus, 2)."""
        locus_indices = np.repeat(np.arange(self.locus_count), self.count_per_sample().sum(axis=1))
        return self.individual_indices, locus_indices, self.copy_indices
