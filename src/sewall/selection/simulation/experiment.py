"""In-memory simulation of an evolve-and-resequence experiment: read counts and ground truth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from sewall.core import (
    Floats,
    InputError,
    Ints,
    Workers,
    create_generator,
    create_rng_state,
    track_progress,
    validate_limit,
)
from sewall.data import TimeSeries
from sewall.forward import (
    BasePopulation,
    Founders,
    GaussianFitness,
    Generation,
    MosaicGenomes,
    NeutralRegime,
    SelectedLoci,
    SelectionRegime,
    StabilisingRegime,
    SweepRegime,
    TruncationRegime,
    count_alleles,
    evolve_population,
    sample_founders,
    sample_reads,
)
from sewall.selection.simulation.config import Protocol

MAX_COUNTS = 2**30  # limit on SNPs times samples, and on targets times genomes
MAX_RECORDS = 2**25  # limit on individuals times samples, and on targets times samples
MAX_SAMPLES = 100_000

_SINGLE_THREAD = Workers()


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulatedExperiment:
    """The output of ``run_experiment``. ``series`` and ``design`` are the inputs of ``scan``.

    Attributes
    ----------
    series
        Read counts of every founder SNP, in the founders' order.
    design
        One row per sample: ``sample``, ``replicate``, ``generation``, ``pool_individuals`` and, if there are control
        lines, ``treatment``.
    truth
        One row per target: ``row`` (its SNP index), ``chrom``, ``pos``, ``favoured``, ``other``, ``start_freq``, and
        either ``s`` and ``h`` or ``effect`` and ``dominance``.
    phenotypes
        One row per individual: ``replicate``, ``generation``, ``fitness`` and, for a trait, ``genotypic_value`` and
        ``phenotype``.
    trajectories
        Population frequencies of the favoured alleles, of shape (line, sequenced generation, target).
    regime
        The selection regime, with its parameters in trait units.
    """

    series: TimeSeries
    design: pl.DataFrame
    truth: pl.DataFrame
    phenotypes: pl.DataFrame
    trajectories: Floats
    regime: SelectionRegime


def run_experiment(
    founders: Founders,
    protocol: Protocol,
    seed: int,
    workers: Workers = _SINGLE_THREAD,
    *,
    targets: SelectedLoci | None = None,
) -> SimulatedExperiment:
    """Evolve and sequence the lines of one experiment, which all start from the same individuals.

    Parameters
    ----------
    founders
        Founder haplotypes, for example from ``sewall.forward.generate_founders``.
    protocol
        Breeding, selection and sequencing parameters.
    seed
        Seed of the random number generator.
    workers
        Thread pool over which the lines are distributed. By default, one thread.
    targets
        The selected SNPs. By default they are sampled at random.
    """
    design = _build_design(protocol)
    _validate_size(founders, protocol, len(design), protocol.targets if targets is None else len(targets.snp_indices))
    individuals = sample_founders(founders, protocol.population_size, create_generator(seed, "base"))
    if targets is None:
        targets = _sample_targets(founders, individuals, protocol, create_generator(seed, "targets"))
    with np.errstate(divide="ignore"):  # a lethal genotype has log fitness -inf
        target_values = np.log(targets.values) if protocol.regime == "sweep" else targets.values
    base = BasePopulation.from_founders(founders, individuals, targets, target_values, protocol.breeding_config)
    regime, environmental_sd = _build_regime(base, protocol)
    shape = len(founders), len(design)
    series = TimeSeries(
        sites=founders.sites.select("chrom", "pos", "allele", "other"),
        carried=np.empty(shape, np.int32),
        coverage=np.empty(shape, np.int32),
        samples=tuple(design["sample"]),
    )
    mean_depths = _sample_mean_depths(len(founders), protocol, seed)
    simulator = _LineSimulator(base, protocol, regime, environmental_sd, mean_depths, series, seed)
    line_count = protocol.replicates + protocol.controls
    completed_lines = workers.map(simulator.simulate_line, range(line_count))
    line_snapshots = list(track_progress(completed_lines, line_count, "Simulating"))
    return SimulatedExperiment(
        series=series,
        design=design,
        truth=_build_truth_table(base, targets, protocol),
        phenotypes=_build_phenotype_table(line_snapshots, protocol),
        trajectories=np.array([[snapshot.frequencies for snapshot in snapshots] for snapshots in line_snapshots]),
        regime=regime,
    )


class _GenerationSnapshot(NamedTuple):
    """The state of one line in one sequenced generation."""

    frequencies: Floats  # of the favoured alleles, shape (target,)
    individual_values: Floats  # shape (3, individual): genotypic value, phenotype, fitness


@dataclass(frozen=True, eq=False)
class _LineSimulator:
    """Simulates lines of one experiment, and writes their read counts into the shared ``series``."""

    base: BasePopulation
    protocol: Protocol
    regime: SelectionRegime
    environmental_sd: float
    mean_depths: Floats | None
    series: TimeSeries
    seed: int

    def simulate_line(self, line_index: int) -> list[_GenerationSnapshot]:
        """Evolve one line, fill its columns of ``series``, and return a snapshot per sequenced generation.

        Sequencing uses separate random streams, so it does not affect the evolution of the line.
        """
        protocol, has_shared_sample = self.protocol, self.protocol.shared_founder_sample
        regime = self.regime if line_index < protocol.replicates else NeutralRegime()
        first_column = line_index * (len(protocol.generations) - has_shared_sample)
        column_by_generation = {index: column for column, index in enumerate(protocol.generations, first_column)}
        rng = create_generator(self.seed, "line", line_index)
        snapshots = []
        for generation in evolve_population(self.base, regime, self.environmental_sd, protocol.generations[-1], rng):
            if (column := column_by_generation.get(generation.index)) is None:
                continue
            frequencies = generation.genomes.favoured_alleles.mean(axis=0)
            individual_values = np.array([generation.genotypic_values, generation.phenotypes, generation.fitness])
            snapshots.append(_GenerationSnapshot(frequencies, individual_values))
            # A shared founder sample is sequenced with the first line only.
            if generation.index > 0 or line_index == 0 or not has_shared_sample:
                sequencing_rng = create_generator(self.seed, "reads", line_index, generation.index)
                sample = self._sequence_pool(generation, sequencing_rng)
                self.series.carried[:, column], self.series.coverage[:, column] = sample
        return snapshots

    def _sequence_pool(self, generation: Generation, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Sample a pool from ``generation``, and return its allele read counts and coverage, each of shape (SNP,)."""
        founders = self.base.founders
        pooled_indices = rng.permutation(len(generation.fitness))[: self.protocol.get_pool_size(generation.index)]
        genome_indices = (founders.ploidy * np.sort(pooled_indices)[:, None] + np.arange(founders.ploidy)).ravel()
        allele_counts = count_alleles(founders.packed_alleles, generation.genomes, genome_indices)
        if self.protocol.exact_counts:
            return allele_counts, np.full_like(allele_counts, len(genome_indices))
        if self.mean_depths is None:
            coverage = np.full(len(founders), self.protocol.coverage, np.int32)
        else:
            coverage = rng.poisson(self.mean_depths).astype(np.int32)
        return sample_reads(create_rng_state(rng), allele_counts, len(genome_indices), coverage), coverage


def _validate_size(founders: Founders, protocol: Protocol, sample_count: int, target_count: int) -> None:
    """Raise ``InputError`` if the experiment exceeds a size limit, or disables male recombination in haploids."""
    max_population_size = max(size for _, size in protocol.breeding_config.size_schedule)
    validate_limit("The experiment", len(founders) * sample_count, MAX_COUNTS, "counts (SNPs times samples)")
    validate_limit(
        "The experiment", target_count * max_population_size * founders.ploidy, MAX_COUNTS, "targets times genomes"
    )
    validate_limit(
        "The experiment", sample_count * max_population_size, MAX_RECORDS, "individuals in sequenced generations"
    )
    validate_limit("The experiment", sample_count * target_count, MAX_RECORDS, "targets times samples")
    if founders.ploidy == 1 and not protocol.male_recombination:
        raise InputError(
            "Haploids recombine in the zygote, so male recombination cannot be disabled. Leave that option out."
        )


def _build_design(protocol: Protocol) -> pl.DataFrame:
    """Return the design table. Control lines are numbered after the selected lines.

    A shared founder sample has a null replicate and treatment.
    """
    validate_limit(
        "The experiment", (protocol.replicates + protocol.controls) * len(protocol.generations), MAX_SAMPLES, "samples"
    )
    has_shared_sample = protocol.shared_founder_sample
    rows: list[tuple[object, ...]] = [("F0", None, 0, protocol.get_pool_size(0), None)] if has_shared_sample else []
    for replicate in range(1, protocol.replicates + protocol.controls + 1):
        treatment = "selected" if replicate <= protocol.replicates else "control"
        rows += [
            (f"R{replicate}F{generation}", replicate, generation, protocol.get_pool_size(generation), treatment)
            for generation in protocol.generations[has_shared_sample:]
        ]
    integer_columns = dict.fromkeys(("replicate", "generation", "pool_individuals"), pl.Int64)
    design = pl.DataFrame(rows, schema={"sample": pl.String, **integer_columns, "treatment": pl.String}, orient="row")
    return design if protocol.controls else design.drop("treatment")


def _sample_targets(
    founders: Founders, individuals: Ints, protocol: Protocol, rng: np.random.Generator
) -> SelectedLoci:
    """Sample targets and their effects. Either allele may be favoured if its initial frequency is in range."""
    genomes = MosaicGenomes.from_haplotypes(
        individuals.ravel(), len(founders), np.empty((individuals.size, 0), np.uint8)
    )
    allele_counts = count_alleles(founders.packed_alleles, genomes, np.arange(individuals.size))
    frequencies = np.array([individuals.size - allele_counts, allele_counts]) / individuals.size
    min_frequency, max_frequency = protocol.start_frequencies
    is_in_range = (frequencies >= min_frequency) & (frequencies <= max_frequency) & frequencies.all(axis=0)
    if len(eligible_indices := np.flatnonzero(is_in_range.any(axis=0))) < protocol.targets:
        raise InputError(
            f"targets is {protocol.targets:,}, but only {len(eligible_indices):,} SNPs have an allele with an initial "
            f"frequency from {min_frequency:g} to {max_frequency:g}. Give fewer targets, or widen the range."
        )
    snp_indices = np.sort(rng.choice(eligible_indices, protocol.targets, replace=False))
    favours_allele = np.where(
        is_in_range[:, snp_indices].all(axis=0), rng.random(len(snp_indices)) < 0.5, is_in_range[1, snp_indices]
    )
    if protocol.regime == "sweep":
        values = np.tile([1, 1 + protocol.h * protocol.s, 1 + protocol.s], (len(snp_indices), 1))
    else:
        values = np.outer(rng.gamma(protocol.effect_shape, size=len(snp_indices)), [-1, 0, 1])
    return SelectedLoci(snp_indices=snp_indices, favours_allele=favours_allele, values=values)


def _build_regime(base: BasePopulation, protocol: Protocol) -> tuple[SelectionRegime, float]:
    """Return the selection regime and the environmental standard deviation, both scaled to generation 0."""
    if not len(base.target_values):
        return NeutralRegime(), 0.0
    if protocol.regime == "sweep":
        return SweepRegime(), 0.0
    genotypic_values = base.compute_genotypic_values(base.build_genomes(base.individuals))
    if not np.ptp(genotypic_values):
        raise InputError("The founders do not differ in the trait. Give effects to SNPs that vary among them.")
    phenotypic_sd = float(genotypic_values.std() / np.sqrt(protocol.heritability))
    environmental_sd = phenotypic_sd * float(np.sqrt(1 - protocol.heritability))
    if protocol.regime == "truncating":
        return TruncationRegime(((0, protocol.kept), *protocol.kept_changes)), environmental_sd
    fitness_curve = GaussianFitness(
        0.0, 1.0, float(genotypic_values.mean()) + protocol.optimum * phenotypic_sd, protocol.width * phenotypic_sd
    )
    return StabilisingRegime(protocol.curves or ((1, fitness_curve),)), environmental_sd


def _sample_mean_depths(snp_count: int, protocol: Protocol, seed: int) -> Floats | None:
    """Return each SNP's gamma-distributed mean depth, shared by all samples; None if the coverage is constant."""
    if not protocol.unevenness:
        return None
    shape = max(protocol.unevenness, 1e-6) ** -2
    return create_generator(seed, "depths").gamma(shape, protocol.coverage / shape, snp_count)


def _build_truth_table(base: BasePopulation, targets: SelectedLoci, protocol: Protocol) -> pl.DataFrame:
    """Return the table of targets described in ``SimulatedExperiment``."""
    sites, favours_allele = base.founders.sites[targets.snp_indices], pl.Series(targets.favours_allele)
    no_copy, one_copy, two_copies = targets.values.T
    if protocol.regime == "sweep":
        with np.errstate(divide="ignore", invalid="ignore"):
            effects = {"s": two_copies / no_copy - 1, "h": (one_copy - no_copy) / (two_copies - no_copy)}
    else:
        effects = {"effect": (two_copies - no_copy) / 2, "dominance": one_copy - (two_copies + no_copy) / 2}
    columns = {
        "row": targets.snp_indices,
        "chrom": sites["chrom"],
        "pos": sites["pos"],
        "favoured": sites["allele"].zip_with(favours_allele, sites["other"]),
        "other": sites["other"].zip_with(favours_allele, sites["allele"]),
        "start_freq": base.favoured_alleles[base.individuals.ravel()].mean(axis=0),
    }
    return pl.DataFrame(columns | {name: effect.round(12) for name, effect in effects.items()}, nan_to_null=True)


def _build_phenotype_table(line_snapshots: list[list[_GenerationSnapshot]], protocol: Protocol) -> pl.DataFrame:
    """Return one row per individual. Sweeps have no trait columns, and their fitness is the product over targets."""
    generations = np.repeat(
        protocol.generations, [protocol.get_population_size(generation) for generation in protocol.generations]
    )
    genotypic_value, phenotype, fitness = np.hstack(
        [snapshot.individual_values for snapshots in line_snapshots for snapshot in snapshots]
    )
    labels = {
        "replicate": np.arange(1, len(line_snapshots) + 1).repeat(len(generations)),
        "generation": np.tile(generations, len(line_snapshots)),
    }
    if protocol.regime != "sweep":
        return pl.DataFrame(labels | {"genotypic_value": genotypic_value, "phenotype": phenotype, "fitness": fitness})
    log_fitness = pl.Series(np.where(labels["replicate"] > protocol.replicates, 0, genotypic_value))
    return pl.DataFrame(labels | {"fitness": log_fitness.exp()})
