"""Validation of genotypes against the inheritance of their loci, and inference of sex from sex-linked loci."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from sewall.core import Flags, InputError, Ints
from sewall.data.gene_copies import GeneCopyLayout
from sewall.data.genotypes import ABSENT, Genotypes, Inheritance


def infer_inheritance(genotypes: Genotypes, locus_index: int) -> Inheritance:
    """Return the type declared in the file; else "H" if all called genotypes are haploid, and "A" otherwise."""
    second_copies = genotypes.alleles[genotypes.is_called(locus_index), locus_index, 1]
    is_haploid = len(second_copies) > 0 and (second_copies == ABSENT).all()
    return genotypes.loci[locus_index].inheritance or ("H" if is_haploid else "A")


@dataclass(frozen=True, eq=False)
class SampledGenotypes:
    """Genotypes with their assignment to samples.

    Attributes
    ----------
    sample_indices
        Sample of each individual, of shape (individual,); negative for an excluded individual.
    inheritance
        Inheritance type of each locus in use, by locus index.
    is_male
        Inferred sex, of shape (individual,).
    """

    genotypes: Genotypes
    sample_indices: Ints
    inheritance: Mapping[int, Inheritance]
    is_male: Flags

    @classmethod
    def from_genotypes(cls, genotypes: Genotypes, sample_indices: Ints, inheritance: Mapping[int, Inheritance]) -> Self:
        """Infer the sexes: an individual is male if it is called at a Y locus or haploid at an X locus."""
        is_male = np.zeros(len(sample_indices), dtype=bool)
        for locus_index, locus_type in inheritance.items():
            if locus_type in ("X", "Y"):
                is_haploid = genotypes.alleles[:, locus_index, 1] == ABSENT
                is_male |= genotypes.is_called(locus_index) & ((locus_type == "Y") | is_haploid)
        return cls(genotypes, sample_indices, inheritance, is_male)

    def is_called(self, locus_index: int) -> bool:
        """Return whether any individual in a sample is called at the locus."""
        return bool((self.genotypes.is_called(locus_index) & (self.sample_indices >= 0)).any())

    def extract_gene_copies(self, locus_indices: list[int]) -> tuple[GeneCopyLayout, Ints]:
        """Return the layout of the called copies at these loci, and their alleles, of shape (copy,)."""
        alleles = np.stack([self.normalise_ploidy(locus_index) for locus_index in locus_indices], axis=1)
        layout = GeneCopyLayout.from_alleles(
            alleles, [self.inheritance[locus_index] for locus_index in locus_indices], self.sample_indices, self.is_male
        )
        return layout, alleles[layout.build_gather_index()]

    def normalise_ploidy(self, locus_index: int) -> Ints:
        """Return the alleles at a locus, of shape (individual, 2), with ``ABSENT`` as each haploid's second copy.

        Files often write a haploid genotype as a homozygote, or with a missing second allele. A genotype that
        contradicts the inheritance of the locus raises ``InputError``.
        """
        locus_type, name = self.inheritance[locus_index], self.genotypes.loci[locus_index].name
        alleles = self.genotypes.alleles[:, locus_index].copy()
        first, second = alleles.T
        has_one_copy = self.is_male if locus_type == "X" else np.full(len(alleles), locus_type != "A")
        is_checked = (first >= 0) & (self.sample_indices >= 0)
        has_too_few_alleles = is_checked & ~has_one_copy & (second == ABSENT)
        has_too_many_alleles = is_checked & has_one_copy & (second >= 0) & (first != second)
        if has_too_few_alleles.any():
            raise InputError(
                f"{self.genotypes.format_location(int(has_too_few_alleles.argmax()))}: {name} has one allele, but it "
                "is a diploid locus. Write both, with zeros for a missing one; or mark the locus <X> or <H>; or, if "
                "the file is truncated, copy it again."
            )
        if has_too_many_alleles.any():
            reason = (
                "is X-linked and other loci show a male" if locus_type == "X" else f"is haploid (type {locus_type})"
            )
            raise InputError(
                f"{self.genotypes.format_location(int(has_too_many_alleles.argmax()))}: {name} has two different "
                f"alleles, but it {reason}. Correct the genotype or the type of the locus."
            )
        first[has_one_copy] = np.maximum(first, second)[has_one_copy]
        second[has_one_copy] = ABSENT
        return alleles
