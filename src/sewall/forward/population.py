"""Wright-Fisher simulation of one experimental population with non-overlapping generations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from sewall.core import Floats, InputError, Ints, create_rng_state
from sewall.forward.fitness import (
    Schedule,
    SelectedLoci,
    SelectionRegime,
    compute_genotypic_values,
    get_scheduled_value,
)
from sewall.forward.founders import Founders
from sewall.forward.mating import sample_parents
from sewall.forward.recombination import GeneticMap, MosaicGenomes, generate_offspring


@dataclass(frozen=True, kw_only=True)
class BreedingConfig:
    """Demography and mating system of a population.

    Attributes
    ----------
    size_schedule
        Number of individuals, by generation.
    migrant_counts
        Number of founder individuals that replace residents, by generation.
    male_fraction
        Fraction of males, or None for hermaphrodites.
    selfing_rate
        Probability that an offspring is produced by self-fertilisation.
    male_recombination
        Whether paternal chromosomes recombine.
    """

    size_schedule: Schedule[int]
    migrant_counts: Mapping[int, int] = field(default_factory=dict)
    male_fraction: float | None = None
    selfing_rate: float = 0.0
    male_recombination: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class BasePopulation:
    """Generation 0 and the other state that all replicates of an experiment share.

    Attributes
    ----------
    individuals
        Founder haplotype indices of generation 0, of shape (individual, ploidy).
    favoured_alleles
        Shape (haplotype, target); 1 where a founder haplotype has the favoured allele.
    target_values
        Contribution to the genotypic value, of shape (target, 3), indexed by the number of favoured copies.
    """

    founders: Founders
    individuals: Ints
    favoured_alleles: Ints
    target_values: Floats
    genetic_map: GeneticMap
    breeding: BreedingConfig

    @staticmethod
    def from_founders(
        founders: Founders, individuals: Ints, targets: SelectedLoci, target_values: Floats, breeding: BreedingConfig
    ) -> BasePopulation:
        """Build the base population, with the genetic map and the favoured alleles of ``targets``."""
        map_positions = founders.map_positions * np.array([[1.0], [breeding.male_recombination]])
        target_offsets = np.searchsorted(targets.snp_indices, np.arange(len(founders) + 1)).astype(np.int32)
        return BasePopulation(
            founders=founders,
            individuals=individuals,
            favoured_alleles=targets.get_favoured_alleles(founders),
            target_values=np.ascontiguousarray(target_values, dtype=np.float64),
            genetic_map=GeneticMap(np.ascontiguousarray(map_positions), founders.chromosome_ends, target_offsets),
            breeding=breeding,
        )

    def build_genomes(self, individuals: Ints) -> MosaicGenomes:
        """Return unrecombined genomes for haplotype indices ``individuals`` of shape (individual, ploidy)."""
        return MosaicGenomes.from_haplotypes(
            individuals.ravel(), len(self.founders), self.favoured_alleles[individuals.ravel()]
        )

    def compute_genotypic_values(self, genomes: MosaicGenomes) -> Floats:
        """Return the genotypic value of each individual in ``genomes``."""
        return compute_genotypic_values(genomes.favoured_alleles, self.target_values, self.founders.ploidy)


@dataclass(frozen=True, eq=False)
class Generation:
    """The individuals of one generation before selection. The three arrays have shape (individual,)."""

    index: int
    genomes: MosaicGenomes
    genotypic_values: Floats
    phenotypes: Floats
    fitness: Floats


def sample_founders(founders: Founders, individual_count: int, rng: np.random.Generator) -> Ints:
    """Return haplotype indices of shape (individual_count, ploidy); founders' usage counts differ by at most one."""
    founder_count = len(founders.individuals)
    remainder_indices = rng.choice(founder_count, individual_count % founder_count, replace=False)
    return np.concatenate(
        [np.tile(founders.individuals, (individual_count // founder_count, 1)), founders.individuals[remainder_indices]]
    )


def evolve_population(
    base: BasePopulation,
    regime: SelectionRegime,
    environmental_sd: float,
    last_generation: int,
    rng: np.random.Generator,
) -> Iterator[Generation]:
    """Yield generations 0 to ``last_generation`` inclusive.

    ``environmental_sd`` is the standard deviation of the normal environmental deviation that is added to the genotypic
    value, in trait units.
    """
    rng_state, genomes, breeding = create_rng_state(rng), base.build_genomes(base.individuals), base.breeding
    for generation in range(last_generation + 1):
        genotypic_values = base.compute_genotypic_values(genomes)
        phenotypes = genotypic_values
        if environmental_sd:
            phenotypes = genotypic_values + rng.normal(0, environmental_sd, len(genotypic_values))
        fitness = regime.compute_fitness(phenotypes, generation + 1, rng)
        yield Generation(generation, genomes, genotypic_values, phenotypes, fitness)
        if generation < last_generation:
            migrant_count = breeding.migrant_counts.get(generation + 1, 0)
            offspring_count = get_scheduled_value(breeding.size_schedule, generation + 1) - migrant_count
            mother_weights, father_weights = _compute_parent_weights(fitness, breeding, generation, rng)
            parents = sample_parents(rng_state, mother_weights, father_weights, breeding.selfing_rate, offspring_count)
            genomes = generate_offspring(rng_state, base.genetic_map, genomes, parents, base.founders.ploidy)
            if migrant_count:
                genomes = genomes.concatenate(base.build_genomes(sample_founders(base.founders, migrant_count, rng)))


def _compute_parent_weights(
    fitness: Floats, breeding: BreedingConfig, generation: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each individual's sampling weight as a mother and as a father.

    Raises ``InputError`` if selection leaves no pair that can mate.
    """
    parent_count = int(np.count_nonzero(fitness))
    if breeding.male_fraction is None:
        mother_weights = father_weights = fitness
        can_breed = parent_count >= (1 if breeding.selfing_rate == 1 else 2)
    else:
        is_male = rng.permutation(len(fitness)) < round(breeding.male_fraction * len(fitness))
        mother_weights, father_weights = fitness * ~is_male, fitness * is_male
        can_breed = bool(mother_weights.any() and father_weights.any())
    if not can_breed:
        descriptions = {0: "no parents", 1: "only 1 parent"}
        description = descriptions.get(parent_count, f"only {parent_count:,} parents, of one sex,")
        raise InputError(
            f"Selection leaves {description} among the {len(fitness):,} individuals of generation {generation}, so the "
            "line goes extinct. Select a larger fraction, weaken the selection, or increase the population size."
        )
    return mother_weights, father_weights
