"""Genotypes of individuals at microsatellite and sequence loci."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from sewall.core import Flags, Ints, stored_as

Inheritance = Literal["A", "H", "X", "Y", "M"]  # autosomal, haploid, X-linked or haplodiploid, Y, mitochondrial
Marker = Literal["microsatellite", "sequence"]
INHERITANCES: tuple[Inheritance, ...] = get_args(Inheritance)

MISSING = -1  # allele code of an uncalled gene copy
ABSENT = -2  # allele code of the second copy of a haploid genotype
BASES = "ACGT"
UNKNOWN_BASE = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Locus:
    """A microsatellite or sequence locus.

    Attributes
    ----------
    inheritance
        Inheritance type, or None if the file does not specify it.
    sequences
        Aligned alleles of shape (allele, site), as indices into ``BASES`` or ``UNKNOWN_BASE``. None for a
        microsatellite.
    location
        File and line of the definition, for error messages.
    """

    name: str = field(metadata=stored_as("name"))
    inheritance: Inheritance | None = field(default=None, metadata=stored_as("inheritance"))
    sequences: Ints | None = field(default=None, metadata=stored_as("sequences"))
    location: str = field(default="", compare=False)

    @property
    def marker(self) -> Marker:
        return "microsatellite" if self.sequences is None else "sequence"


@dataclass(frozen=True, kw_only=True, eq=False)
class IndividualMetadata:
    """The individuals of a genotype file, independent of the marker type.

    Attributes
    ----------
    individuals
        Names of the individuals.
    block_indices
        Zero-based population block of the file (Genepop's POP, PLINK's family), of shape (individual,).
    block_names
        Names of the blocks; empty if the file does not name them.
    males_per_female
        Sex ratio of the populations.
    source
        Name of the input, for error messages.
    line_numbers
        Line of each individual in the source, of shape (individual,), if the format has one.
    file_format
        Name of the format that the source was read as; empty if the genotypes are not from a file.
    missing_code
        What was read as a missing allele, as text for the user.
    notes
        Sentences for the user on what was assumed or left out while reading.
    """

    individuals: tuple[str, ...]
    block_indices: Ints
    block_names: tuple[str, ...] = ()
    males_per_female: float = 1.0
    source: str = "The genotypes"
    line_numbers: Ints | None = None
    file_format: str = ""
    missing_code: str = ""
    notes: tuple[str, ...] = ()

    def format_location(self, individual_index: int) -> str:
        """Return the source, line and name of an individual, for error messages."""
        line_suffix = "" if self.line_numbers is None else f", line {self.line_numbers[individual_index]}"
        return f"{self.source}{line_suffix} (individual {self.individuals[individual_index]})"


@dataclass(frozen=True, kw_only=True, eq=False)
class Genotypes(IndividualMetadata):
    """Microsatellite and sequence genotypes.

    ``alleles`` has shape (individual, locus, 2). An entry is a microsatellite's allele length, a row index into the
    locus's ``sequences``, ``MISSING`` or ``ABSENT``.
    """

    loci: tuple[Locus, ...]
    alleles: Ints

    def is_called(self, locus_index: int) -> Flags:
        """Return a mask of the individuals with at least one called copy at the locus."""
        return np.asarray((self.alleles[:, locus_index] >= 0).any(axis=1))
