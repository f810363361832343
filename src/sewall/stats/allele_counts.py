"""Per-sample allele counts of one data set. Alleles are arbitrary ``int16`` labels."""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Ints, allocate_workspace, inlined, to_int64
from sewall.data import DIPLOID, END, HALF_CALLED, HAPLOID, GeneCopyLayout

# Planes of the table: all called copies; copies in complete genotypes; haploid copies; homozygous genotypes.
COPIES, COMPLETE, HAPLOID_COPIES, HOMOZYGOTES = range(4)

_UNASSIGNED = 2**32 - 1


class AlleleCountTable(NamedTuple):
    """Allele counts of all loci, concatenated along the allele axis."""

    locus_offsets: Ints  # (locus + 1,): index of each locus's first allele
    labels: Ints  # (allele,)
    counts: Ints  # (plane, sample, allele)
    allele_indices: Ints  # (2**16,): maps a label to its allele index at the current locus

    @classmethod
    def allocate(cls, copies: GeneCopyLayout, alleles: Ints) -> Self:
        """Allocate a table that is large enough for any row of ``alleles``, of shape (row, copy)."""
        label_count = int(alleles.max(initial=0)) - int(alleles.min(initial=0)) + 1
        capacity = int(np.minimum(copies.count_per_sample().sum(axis=1), label_count).sum())
        return cls(
            locus_offsets=allocate_workspace(copies.locus_count + 1, dtype=np.uint32),
            labels=allocate_workspace(capacity, dtype=np.int16),
            counts=np.zeros((4, copies.sample_count, capacity), dtype=np.int32),
            allele_indices=np.full(2**16, _UNASSIGNED, dtype=np.uint32),
        )


@inlined
def count_alleles(count_table: AlleleCountTable, alleles: Ints, bounds: Ints) -> None:
    """Overwrite ``count_table`` with the counts of ``alleles``, of shape (copy,).

    ``bounds``, of shape (locus, sample, 4), gives the offsets of each genotype category in ``alleles``.
    """
    for plane in range(4):
        for sample in range(bounds.shape[1]):
            count_table.counts[plane, sample, : count_table.locus_offsets[-1]] = 0
    for locus in range(len(bounds)):
        first_allele = count_table.locus_offsets[locus]
        end_allele = _index_alleles(
            count_table, alleles[bounds[locus, 0, DIPLOID] : bounds[locus, -1, END]], first_allele
        )
        for sample in range(bounds.shape[1]):
            _count_sample(count_table, sample, alleles, bounds[locus, sample])
        for label in count_table.labels[first_allele:end_allele]:
            count_table.allele_indices[np.uint16(label)] = _UNASSIGNED
        count_table.locus_offsets[locus + 1] = end_allele


@inlined
def _index_alleles(count_table: AlleleCountTable, labels: Ints, first_allele: int) -> int:
    """Give the distinct ``labels`` consecutive indices from ``first_allele``, and return the next free index."""
    end_allele = to_int64(first_allele)
    for copy in range(len(labels)):
        if count_table.allele_indices[np.uint16(labels[copy])] == _UNASSIGNED:
            count_table.allele_indices[np.uint16(labels[copy])] = end_allele
            count_table.labels[end_allele] = labels[copy]
            end_allele += 1
    return end_allele


@inlined
def _count_sample(count_table: AlleleCountTable, sample: int, alleles: Ints, bounds: Ints) -> None:
    """Add the diploid, haploid and half-called genotypes of ``sample`` at one locus to the table."""
    copies, complete = count_table.counts[COPIES, sample], count_table.counts[COMPLETE, sample]
    haploid, homozygotes = count_table.counts[HAPLOID_COPIES, sample], count_table.counts[HOMOZYGOTES, sample]
    diploid_labels = alleles[bounds[DIPLOID] : bounds[HAPLOID]]
    for genotype in range(len(diploid_labels) // 2):
        first_allele = count_table.allele_indices[np.uint16(diploid_labels[2 * genotype])]
        second_allele = count_table.allele_indices[np.uint16(diploid_labels[2 * genotype + 1])]
        complete[first_allele] += 1
        complete[second_allele] += 1
        copies[first_allele] += 1
        copies[second_allele] += 1
        homozygotes[first_allele] += first_allele == second_allele
    for label in alleles[bounds[HAPLOID] : bounds[HALF_CALLED]]:
        allele = count_table.allele_indices[np.uint16(label)]
        complete[allele] += 1
        copies[allele] += 1
        haploid[allele] += 1
    for label in alleles[bounds[HALF_CALLED] : bounds[END]]:
        copies[count_table.allele_indices[np.uint16(label)]] += 1
