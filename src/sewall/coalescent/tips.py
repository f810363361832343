"""The mapping from gene copies to the tips of each locus's genealogy."""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats, Ints
from sewall.data import END, GeneCopyLayout, Inheritance

LINKED_INHERITANCE: tuple[Inheritance, ...] = ("Y", "M")  # all loci of such a type share one genealogy


def compute_copies_per_individual(inheritance: Inheritance, males_per_female: float) -> float:
    """Return the effective number of gene copies per individual, for an inheritance type and a sex ratio.

    >>> [compute_copies_per_individual(inheritance, 1.0) for inheritance in "AHXYM"]
    [2.0, 1.0, 1.5, 0.5, 0.5]
    """
    male_fraction = males_per_female / (1 + males_per_female)
    female_fraction = 1 - male_fraction
    return {
        "A": 8 * male_fraction * female_fraction,
        "H": 1.0,
        "X": 9 * male_fraction * female_fraction / (1 + male_fraction),
        "Y": male_fraction,
        "M": female_fraction,
    }[inheritance]


class TipLayout(NamedTuple):
    """The tips of each locus's genealogy, indexed by sample.

    An unlinked locus has one tip per called gene copy. Linked loci can have missing data in different individuals, so
    their shared genealogy has one tip per individual. Tips are exchangeable, so adjacent tips form random diploid
    genotypes.
    """

    tip_offsets: Ints  # (locus, sample + 1): index of each sample's first tip
    tip_indices: Ints  # (copy,): the tip of each gene copy
    copy_offsets: Ints  # (locus + 1,): index of each locus's first gene copy
    copies_per_individual: Floats  # (locus,): effective gene copies per individual
    linkage_groups: Ints  # (locus,): index into LINKED_INHERITANCE, or -1 if unlinked

    @classmethod
    def from_copies(cls, copies: GeneCopyLayout, males_per_female: float) -> Self:
        """Assign a tip to each called gene copy, given the sex ratio ``males_per_female``."""
        linkage_groups = np.array(
            [
                LINKED_INHERITANCE.index(inheritance) if inheritance in LINKED_INHERITANCE else -1
                for inheritance in copies.inheritance
            ]
        )
        sample_sizes = np.bincount(copies.sample_indices[copies.sample_indices >= 0])
        tip_counts = np.where(linkage_groups[:, None] >= 0, sample_sizes, copies.count_per_sample())
        copy_offsets = np.concatenate([[0], copies.bounds[:, -1, END]])
        individual, locus, _ = copies.build_gather_index()
        excluded_count = np.count_nonzero(copies.sample_indices < 0)
        rank = np.argsort(np.argsort(copies.sample_indices, kind="stable")) - excluded_count
        tip_indices = np.where(
            linkage_groups[locus] >= 0, rank[individual], np.arange(len(copies)) - copy_offsets[locus]
        )
        return cls(
            tip_offsets=np.pad(tip_counts.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.uint32),
            tip_indices=tip_indices.astype(np.uint32),
            copy_offsets=copy_offsets.astype(np.uint32),
            copies_per_individual=np.array(
                [compute_copies_per_individual(inheritance, males_per_female) for inheritance in copies.inheritance]
            ),
            linkage_groups=linkage_groups,
        )

    def count_max_tips(self) -> int:
        """Return the number of tips of the largest genealogy."""
        return int(self.tip_offsets.max())
