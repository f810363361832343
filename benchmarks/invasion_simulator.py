"""Random invasions simulated by msprime, at microsatellites or linked SNPs, with optional artefacts."""

from dataclasses import replace
from typing import NamedTuple

import msprime
import numpy as np
import polars as pl

from sewall.data import MISSING, Genotypes, Locus, Snps, build_loci_frame, select_loci

INTRODUCED = ("P", "Q", "R", "S")
SAMPLE_SIZE, GENERATIONS_PER_YEAR, SAMPLING_YEAR = 30, 4, 2020
NATIVE_SIZE, INTRODUCED_SIZE = 10_000, 4000
MICROSATELLITE_COUNT, SNP_COUNT, MAX_SEGMENT_COUNT = 50, 20_000, 1000
MUTATION_RATE, RECOMBINATION_RATE = 1.25e-8, 1.25e-8
ERROR_RATE, NULL_LOCUS_FRACTION, MIGRATION_RATE = 0.02, 0.2, 1e-3
POOL_DEPTH, READ_ERROR_RATE, MIN_MINOR_READS = 60, 1e-3, 4


class Founding(NamedTuple):
    first_record: int
    proportions: dict[str, float]  # by source
    severity: float


class SimulatedInvasion(NamedTuple):
    """A true history. Each split is (branch, trunk, drift of each since); ``withheld`` is not sampled."""

    natives: list[str]
    splits: list[tuple[str, str, float]]
    foundings: dict[str, Founding]
    withheld: str | None

    @property
    def sampled(self):
        return [name for name in (*self.natives, *self.foundings) if name != self.withheld]

    def build_sites_table(self):
        records = [self.foundings[name].first_record if name in self.foundings else None for name in self.sampled]
        return pl.DataFrame(
            {"site": self.sampled, "group": self.sampled, "first_record": records, "sampled": SAMPLING_YEAR}
        )

    def get_divergence(self):
        """Return the drift since the withheld native group parted from its nearest relative."""
        return min(drift for branch, trunk, drift in self.splits if self.withheld in (branch, trunk))


def draw_invasion(rng, withhold_source):
    """Draw 2 to 4 native groups and 4 foundings. A withheld source is native in at least 4 invasions of 5."""
    natives = list("ABCD"[: rng.integers(2, 5)])
    drifts = np.sort(-np.log(1 - rng.uniform(0.03, 0.15, len(natives) - 1)))[::-1]
    splits = [(name, natives[rng.integers(index + 1)], drifts[index]) for index, name in enumerate(natives[1:])]
    years, foundings = np.sort(rng.choice(np.arange(1980, 2016, 3), len(INTRODUCED), replace=False)), {}
    for year, name in zip(years, INTRODUCED, strict=True):
        is_admixed, proportion = rng.random() < 1 / 3, rng.uniform(0.25, 0.75)
        sources = rng.choice([*natives, *foundings], 1 + is_admixed, replace=False).tolist()
        proportions = dict(zip(sources, [proportion, 1 - proportion] if is_admixed else [1.0], strict=True))
        foundings[name] = Founding(int(year), proportions, rng.uniform(0.1, 0.5))
    sources = sorted({source for founding in foundings.values() for source in founding.proportions})
    introduced_sources = [name for name in sources if name in foundings]
    eligible = introduced_sources if introduced_sources and rng.random() < 0.2 else sorted({*sources} & {*natives})
    return SimulatedInvasion(natives, splits, foundings, str(rng.choice(eligible)) if withhold_source else None)


def build_demography(invasion, rng, *, time_factor=1.0, has_gene_flow=False):
    demography = msprime.Demography()
    for name in (*invasion.natives, *invasion.foundings):
        demography.add_population(name=name, initial_size=INTRODUCED_SIZE if name in INTRODUCED else NATIVE_SIZE)
    for name, (year, proportions, severity) in invasion.foundings.items():
        start, duration = (SAMPLING_YEAR - year) * GENERATIONS_PER_YEAR + int(rng.integers(5)), int(rng.integers(2, 7))
        demography.add_population_parameters_change(
            start - duration, population=name, initial_size=round(duration / severity)
        )
        for source, proportion in zip(proportions, [*list(proportions.values())[:-1], 1], strict=True):
            demography.add_mass_migration(start, source=name, dest=source, proportion=proportion)
            if has_gene_flow:
                demography.set_migration_rate(name, source, MIGRATION_RATE * proportions[source])
                demography.add_migration_rate_change(start - duration, rate=0, source=name, dest=source)
    for branch, trunk, drift in invasion.splits:
        demography.add_mass_migration(2 * NATIVE_SIZE * drift * time_factor, source=branch, dest=trunk, proportion=1)
    demography.sort_events()
    return demography


def _draw_seed(rng):
    return int(rng.integers(1, 2**31))


def _describe_individuals(invasion):
    return {
        "individuals": tuple(map(str, range(SAMPLE_SIZE * len(invasion.sampled)))),
        "block_indices": np.repeat(np.arange(len(invasion.sampled)), SAMPLE_SIZE),
        "block_names": tuple(invasion.sampled),
    }


def _drop_null_alleles(alleles, is_null):
    """Return ``alleles``, of shape (..., 2), with each null copy replaced by the other copy, or else missing."""
    return np.where(is_null.all(axis=-1, keepdims=True), MISSING, np.where(is_null, alleles[..., ::-1], alleles))


def simulate_microsatellites(invasion, rng, *, has_artefacts=False):
    """Simulate unlinked loci under msprime's two-phase model."""
    trees = msprime.sim_ancestry(
        dict.fromkeys(invasion.sampled, SAMPLE_SIZE),
        # Homoplasy reduces FST by a fifth.
        demography=build_demography(invasion, rng, time_factor=1.25, has_gene_flow=has_artefacts),
        sequence_length=1,
        num_replicates=MICROSATELLITE_COUNT,
        random_seed=_draw_seed(rng),
    )
    model, loci = msprime.TPM(p=0.8, m=0.6, lo=1, hi=40, root_distribution=np.eye(40)[19]), []
    for tree in trees:
        mutated = msprime.sim_mutations(tree, rate=rng.gamma(2, 5e-5), model=model, random_seed=_draw_seed(rng))
        repeats = np.full(tree.num_samples, 20)
        for variant in mutated.variants():
            repeats = np.array(variant.alleles, dtype=int)[variant.genotypes]
        lengths = 100 + 2 * repeats.reshape(-1, 2)
        if has_artefacts:
            is_null = (lengths == rng.choice(np.unique(lengths))) & (rng.random() < NULL_LOCUS_FRACTION)
            errors = rng.choice([-2, 2], lengths.shape) * (rng.random(lengths.shape) < ERROR_RATE)
            lengths = _drop_null_alleles(lengths + errors, is_null & (is_null.mean() < 0.5))
        loci.append(lengths)
    return Genotypes(
        **_describe_individuals(invasion),
        loci=tuple(Locus(name=f"ms{index}") for index in range(len(loci))),
        alleles=np.stack(loci, axis=1).astype(np.int16),
    )


def simulate_snps(invasion, rng, *, has_artefacts=False, segment_length=10_000):
    """Simulate the first ``SNP_COUNT`` SNPs of independent recombining segments, which have about 4 SNPs per kb."""
    segments = msprime.sim_ancestry(
        dict.fromkeys(invasion.sampled, SAMPLE_SIZE),
        demography=build_demography(invasion, rng, has_gene_flow=has_artefacts),
        sequence_length=segment_length,
        recombination_rate=RECOMBINATION_RATE,
        num_replicates=MAX_SEGMENT_COUNT,
        random_seed=_draw_seed(rng),
    )
    haplotypes, chromosomes, positions = [], [], []
    for index, segment in enumerate(segments):
        mutated = msprime.sim_mutations(segment, rate=MUTATION_RATE, model="binary", random_seed=_draw_seed(rng))
        haplotypes.append(mutated.genotype_matrix().astype(np.int8))
        chromosomes += [f"segment{index}"] * mutated.num_sites
        positions += (1 + mutated.sites_position).astype(int).tolist()
        if len(positions) >= SNP_COUNT:
            break
    alleles = np.concatenate(haplotypes)[:SNP_COUNT].reshape(SNP_COUNT, -1, 2)
    if has_artefacts:
        # The derived allele of the previous SNP disrupts a restriction site.
        is_null = (np.roll(alleles, 1, axis=0) == 1) & (rng.random((SNP_COUNT, 1, 1)) < NULL_LOCUS_FRACTION)
        is_null &= is_null.mean(axis=(1, 2), keepdims=True) < 0.5
        alleles = alleles ^ (rng.random(alleles.shape, dtype=np.float32) < ERROR_RATE / 2)
        is_called, alleles = ~is_null.all(axis=2), _drop_null_alleles(alleles, is_null)
    else:
        is_called = np.ones(alleles.shape[:2], dtype=bool)
    return Snps(
        **_describe_individuals(invasion),
        loci=build_loci_frame(SNP_COUNT, chrom=chromosomes[:SNP_COUNT], pos=positions[:SNP_COUNT]),
        allele_counts=(alleles.sum(axis=2) * is_called).astype(np.int8),
        called_counts=(2 * is_called).astype(np.int8),
    )


def sequence_pools(snps, rng):
    """Return the reads of one pool for each site, with errors, at the SNPs that have ``MIN_MINOR_READS``."""
    counts = snps.count_alleles(snps.block_indices)
    depths = rng.poisson(POOL_DEPTH, counts.called_counts.shape)
    frequencies = counts.allele_counts / np.maximum(counts.called_counts, 1)
    reads = rng.binomial(depths, frequencies + READ_ERROR_RATE * (1 - 2 * frequencies))
    pools = replace(
        snps,
        individuals=snps.block_names,
        block_indices=np.arange(len(snps.block_names)),
        allele_counts=reads,
        called_counts=depths,
        pool_sizes=np.full(len(snps.block_names), 2 * SAMPLE_SIZE),
    )
    return drop_rare_alleles(pools, min_count=MIN_MINOR_READS)


def drop_rare_alleles(snps, *, min_count=1, min_frequency=0.0):
    """Return the SNPs whose minor allele has ``min_count`` and ``min_frequency`` over all samples."""
    counts, totals = snps.allele_counts.sum(axis=1), snps.called_counts.sum(axis=1)
    return select_loci(snps, np.minimum(counts, totals - counts) >= np.maximum(min_count, min_frequency * totals))
