"""Marker-independent allele dosages, the input of the structure and graph analyses."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sewall.core import Ints
from sewall.data.genotypes import MISSING, UNKNOWN_BASE, Genotypes
from sewall.data.ploidy import SampledGenotypes, infer_inheritance
from sewall.data.snps import Snps


@dataclass(frozen=True, eq=False)
class LocusLayout:
    """Mapping between per-locus arrays and per-allele arrays, in which the alleles of a locus are consecutive rows.

    Attributes
    ----------
    names
        Locus names, of shape (locus,).
    allele_offsets
        Row of each locus's first allele, followed by the total allele count; shape (locus + 1,).
    """

    names: pl.Series
    allele_offsets: Ints

    def __len__(self) -> int:
        return len(self.names)

    @property
    def allele_counts(self) -> Ints:
        """Number of alleles at each locus."""
        return np.diff(self.allele_offsets)

    @property
    def are_biallelic(self) -> bool:
        return bool((self.allele_counts == 2).all())

    def sum_by_locus(self, allele_values: NDArray[Any]) -> NDArray[Any]:
        """Sum an array of shape (allele, ...) over the alleles of each locus, giving shape (locus, ...)."""
        return np.add.reduceat(allele_values, self.allele_offsets[:-1], axis=0, dtype=allele_values.dtype)

    def repeat_by_allele(self, locus_values: NDArray[Any]) -> NDArray[Any]:
        """Repeat each row of an array of shape (locus, ...) once per allele, giving shape (allele, ...)."""
        return np.repeat(locus_values, self.allele_counts, axis=0)

    def take(self, locus_indices: Ints | slice) -> tuple[LocusLayout, Ints | slice]:
        """Return the layout of the selected loci, and the indices of their rows in per-allele arrays."""
        if isinstance(locus_indices, slice):
            offsets = self.allele_offsets[locus_indices.start : locus_indices.stop + 1]
            return LocusLayout(self.names[locus_indices], offsets - offsets[0]), slice(offsets[0], offsets[-1])
        subset = LocusLayout(self.names[locus_indices], np.append(0, self.allele_counts[locus_indices].cumsum()))
        shifts = self.allele_offsets[locus_indices] - subset.allele_offsets[:-1]
        return subset, np.arange(subset.allele_offsets[-1]) + subset.repeat_by_allele(shifts)


@dataclass(frozen=True, eq=False)
class AlleleDosages:
    """Allele counts per individual. For a pool, they are read counts.

    Attributes
    ----------
    loci
        Assignment of allele rows to loci.
    dosage
        Copies of each allele, of shape (allele, individual).
    called_counts
        Called gene copies, of shape (locus, individual); 0 for a missing genotype.
    """

    loci: LocusLayout
    dosage: Ints
    called_counts: Ints

    @classmethod
    def from_genotypes(cls, genotypes: Genotypes | Snps) -> Self:
        """Convert microsatellite, sequence or SNP genotypes. Each distinct sequence is one allele."""
        if isinstance(genotypes, Snps):
            shape = 2 * len(genotypes.loci), len(genotypes.individuals)
            dosage = np.empty(shape, dtype=genotypes.called_counts.dtype)
            dosage[::2] = genotypes.allele_counts
            np.subtract(genotypes.called_counts, genotypes.allele_counts, out=dosage[1::2])
            layout = LocusLayout(genotypes.loci["name"], np.arange(0, len(dosage) + 1, 2))
            return cls(layout, dosage, genotypes.called_counts)
        inheritance_by_locus = {locus: infer_inheritance(genotypes, locus) for locus in range(len(genotypes.loci))}
        sample_indices = np.zeros(len(genotypes.individuals), dtype=np.int64)
        sampled_genotypes = SampledGenotypes.from_genotypes(genotypes, sample_indices, inheritance_by_locus)
        locus_dosages = [
            _compute_dosage(sampled_genotypes.normalise_ploidy(locus), genotypes.loci[locus].sequences)
            for locus in inheritance_by_locus
        ]
        names = pl.Series([locus.name for locus in genotypes.loci])
        layout = LocusLayout(names, np.cumsum([0, *map(len, locus_dosages)]))
        return cls(layout, dosage := np.concatenate(locus_dosages), layout.sum_by_locus(dosage))

    @property
    def individual_count(self) -> int:
        return int(self.called_counts.shape[1])

    def take(self, locus_indices: Ints | slice) -> AlleleDosages:
        """Return the dosages at the selected loci."""
        layout, allele_indices = self.loci.take(locus_indices)
        return AlleleDosages(layout, self.dosage[allele_indices], self.called_counts[locus_indices])


def _compute_dosage(alleles: Ints, sequences: Ints | None) -> Ints:
    """Count the alleles of one locus, given as ``alleles[individual, copy]``.

    The result has shape (allele, individual) and at least one row. A half-called genotype counts as missing.
    """
    is_called = (alleles >= 0) & (alleles != MISSING).all(axis=1, keepdims=True)
    called_alleles = alleles[is_called]
    if sequences is not None and len(called_alleles):  # an unknown base must not create a new haplotype
        is_known = (sequences[np.unique(alleles[alleles >= 0])] != UNKNOWN_BASE).all(axis=0)
        called_alleles = sequences[:, is_known][called_alleles]
    unique_alleles, allele_indices = np.unique(
        called_alleles, axis=0 if called_alleles.ndim > 1 else None, return_inverse=True
    )
    shape = max(len(unique_alleles), 1), len(alleles)
    flat_indices = allele_indices.ravel() * shape[1] + np.nonzero(is_called)[0]
    return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape).astype(np.int8)
