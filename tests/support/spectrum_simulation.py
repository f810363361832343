"""Genomes that msprime simulates under a ``History``, with missing calls and artefacts, reduced to block spectra."""

import msprime
import numpy as np
from support.spectra import count_block_spectra

from sewall.data import Founding, Growth, Migration, Pulse, Sampling, SizeChange

MUTATION_RATE = 1.25e-8
RECOMBINATION_RATE = 1e-8


def build_demography(history, values):
    """Return the msprime demography of ``history`` at the parameter ``values``, and the time of each sample."""

    def evaluate(expression):
        return float(expression.evaluate({name: np.array([value]) for name, value in values.items()}, 1)[0])

    demography = msprime.Demography()
    for name, size in zip(history.populations, history.sizes, strict=True):
        demography.add_population(name=name, initial_size=evaluate(size))
    for event in history.events:
        time = evaluate(event.time)
        if isinstance(event, SizeChange):
            demography.add_population_parameters_change(
                time, population=event.population, initial_size=evaluate(event.size), growth_rate=0
            )
        elif isinstance(event, Growth):
            rate = np.log(evaluate(event.end_size) / evaluate(event.start_size)) / (evaluate(event.start_time) - time)
            demography.add_population_parameters_change(time, population=event.population, growth_rate=rate)
        elif isinstance(event, Migration):
            for change_time, rate in ((time, evaluate(event.rate)), (evaluate(event.start_time), 0)):
                demography.add_migration_rate_change(change_time, rate=rate, source=event.population, dest=event.source)
        elif isinstance(event, Founding | Pulse):
            (source,), (proportion,) = event.sources, event.proportions
            demography.add_mass_migration(time, source=event.population, dest=source, proportion=evaluate(proportion))
    demography.sort_events()
    return demography, [evaluate(sampling.time) for sampling in history.get_events(Sampling)]


def simulate_genotypes(history, values, *, individual_count, chromosome_count, chromosome_length, seed):
    """Return haplotypes of shape (snp, sample, individual, 2), and positions as fractions of the genome."""
    demography, times = build_demography(history, values)
    samples = [msprime.SampleSet(individual_count, population=index, time=time) for index, time in enumerate(times)]
    chromosomes = msprime.sim_ancestry(
        samples,
        demography=demography,
        sequence_length=chromosome_length,
        recombination_rate=RECOMBINATION_RATE,
        num_replicates=chromosome_count,
        random_seed=seed,
    )
    haplotypes, positions = [], []
    for index, trees in enumerate(chromosomes):
        mutated = msprime.sim_mutations(
            trees, rate=MUTATION_RATE, model="binary", discrete_genome=False, random_seed=1000 * seed + index
        )
        haplotypes.append(mutated.genotype_matrix().astype(np.int8))
        positions.append((index + mutated.sites_position / chromosome_length) / chromosome_count)
    return np.vstack(haplotypes).reshape(-1, len(times), individual_count, 2), np.concatenate(positions)


def apply_artefact(haplotypes, positions, artefact, rng):
    """Return the SNPs after a partial "loss" of rare alleles, or with false "singletons"."""
    counts, copy_count = haplotypes.sum(axis=(1, 2, 3)), haplotypes[0].size
    if artefact == "loss":
        minor_counts = np.minimum(counts, copy_count - counts)
        is_kept = rng.random(len(counts)) > rng.uniform(0.3, 0.95) * 0.6 ** (minor_counts - 1) * (minor_counts <= 3)
        return haplotypes[is_kept], positions[is_kept]
    error_count = int(rng.uniform(0.2, 1.5) * np.count_nonzero(counts == 1))
    errors = np.eye(copy_count, dtype=np.int8)[rng.integers(copy_count, size=error_count)]
    return np.vstack([haplotypes, errors.reshape(-1, *haplotypes.shape[1:])]), np.append(
        positions, rng.random(error_count)
    )


def count_spectra(haplotypes, positions, *, sequence_length, missing_rate=0.0, rng=None):
    """Return 100 block spectra. With missing calls, each SNP is subsampled to one individual fewer per sample."""
    snp_count, sample_count, individual_count, _ = haplotypes.shape
    allele_counts, copy_count, is_kept = haplotypes.sum(axis=(2, 3)), 2 * individual_count, np.ones(snp_count, bool)
    if missing_rate:
        is_called, copy_count = rng.random(haplotypes.shape[:3]) > missing_rate, copy_count - 2
        derived, called = (haplotypes.sum(axis=3) * is_called).sum(axis=2), 2 * is_called.sum(axis=2)
        is_kept = (called >= copy_count).all(axis=1)
        allele_counts = rng.hypergeometric(derived[is_kept], (called - derived)[is_kept], copy_count)
    return count_block_spectra(
        allele_counts,
        (100 * positions[is_kept]).astype(int),
        [copy_count] * sample_count,
        sequence_length=sequence_length * is_kept.mean(),
    )
