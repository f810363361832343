"""Selected loci, genotypic values, and the selection regimes that map phenotypes to fitness.

Each regime's ``compute_fitness`` takes phenotypes of shape (individual,) and the index of the offspring generation, and
returns relative fitnesses of the same shape.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sewall.core import Flags, Floats, Ints, kernel, stored_as
from sewall.forward.founders import Founders

type Schedule[Value] = tuple[tuple[int, Value], ...]  # (first generation, value) pairs in increasing order


def get_scheduled_value[Value](schedule: Schedule[Value], generation: int) -> Value:
    """Return the value of the last ``schedule`` entry that starts at or before ``generation``."""
    return next(value for start, value in reversed(schedule) if start <= generation)


@dataclass(frozen=True, kw_only=True, eq=False)
class SelectedLoci:
    """The SNPs under selection (the targets).

    Attributes
    ----------
    snp_indices
        Indices into the founders' SNPs, in increasing order.
    favours_allele
        True where ``allele`` is the favoured base, false where ``other`` is.
    values
        Fitness, or contribution to the trait, of shape (target, 3), indexed by the number of favoured copies.
    """

    snp_indices: Ints = field(metadata=stored_as("rows"))
    favours_allele: Flags = field(metadata=stored_as("favours_allele"))
    values: Floats = field(metadata=stored_as("values"))

    def get_favoured_alleles(self, founders: Founders) -> Ints:
        """Return an array of shape (haplotype, target) that is 1 where a founder haplotype has the favoured allele."""
        return np.ascontiguousarray(self.favours_allele == founders.unpack_alleles(self.snp_indices).T, dtype=np.uint8)


@dataclass(frozen=True)
class NeutralRegime:
    """No selection: all individuals have fitness 1."""

    def compute_fitness(self, phenotypes: Floats, generation: int, rng: np.random.Generator) -> Floats:
        return np.ones(len(phenotypes))


@dataclass(frozen=True)
class SweepRegime:
    """Multiplicative fitness across targets. The phenotype is the log fitness."""

    def compute_fitness(self, phenotypes: Floats, generation: int, rng: np.random.Generator) -> Floats:
        """Return fitness relative to the fittest individual, since the product over many targets can overflow."""
        max_log_fitness = phenotypes.max()
        return np.exp(phenotypes - max_log_fitness) if max_log_fitness > -np.inf else np.zeros(len(phenotypes))


@dataclass(frozen=True)
class TruncationRegime:
    """Truncation selection: a fraction of the individuals has fitness 1, and the rest 0."""

    selected_fractions: Schedule[float]  # positive: highest phenotypes; negative: lowest

    def compute_fitness(self, phenotypes: Floats, generation: int, rng: np.random.Generator) -> Floats:
        selected_fraction = get_scheduled_value(self.selected_fractions, generation)
        fitness = np.zeros(len(phenotypes))
        if selected_count := int(abs(selected_fraction) * len(phenotypes) + 1e-9):
            permutation = rng.permutation(len(phenotypes))  # breaks ties at random
            sort_keys = -np.sign(selected_fraction) * phenotypes[permutation]
            selected_indices = permutation[np.argpartition(sort_keys, selected_count - 1)[:selected_count]]
            fitness[selected_indices] = 1
        return fitness


class GaussianFitness(NamedTuple):
    """Parameters of a Gaussian fitness function. ``optimum`` and ``width`` are in trait units."""

    min_fitness: float  # asymptote far from the optimum
    max_fitness: float
    optimum: float
    width: float  # standard deviation


@dataclass(frozen=True)
class StabilisingRegime:
    """Stabilising selection by a Gaussian fitness function, which may change between generations."""

    curves: Schedule[GaussianFitness]

    def compute_fitness(self, phenotypes: Floats, generation: int, rng: np.random.Generator) -> Floats:
        min_fitness, max_fitness, optimum, width = get_scheduled_value(self.curves, generation)
        gaussian: Floats = np.exp(-0.5 * ((phenotypes - optimum) / width) ** 2)
        return min_fitness + (max_fitness - min_fitness) * gaussian


type SelectionRegime = NeutralRegime | SweepRegime | TruncationRegime | StabilisingRegime


def compute_genotypic_values(favoured_alleles: Ints, target_values: Floats, ploidy: int) -> Floats:
    """Return each individual's sum of ``target_values[target, favoured copies]``. Haploids count as homozygotes."""
    genotypic_values = np.empty(len(favoured_alleles) // ploidy)
    _sum_target_values(favoured_alleles, target_values, ploidy, genotypic_values)
    return genotypic_values


@kernel
def _sum_target_values(favoured_alleles: Ints, target_values: Floats, ploidy: int, genotypic_values: Floats) -> None:
    """Write each individual's sum of ``target_values`` to ``genotypic_values``."""
    for individual in range(len(genotypic_values)):
        first_alleles = favoured_alleles[ploidy * individual]
        second_alleles = favoured_alleles[ploidy * individual + ploidy - 1]
        total = 0.0
        for target in range(len(target_values)):
            total += target_values[target, np.uint64(first_alleles[target] + second_alleles[target])]
        genotypic_values[individual] = total
