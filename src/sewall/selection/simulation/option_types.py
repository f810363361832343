"""The options that describe a simulated experiment, for ``selection simulate``, ``benchmark`` and ``power``."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from sewall.core import PathLike, get_option_defaults
from sewall.forward import Stock
from sewall.selection.simulation.config import Protocol, RegimeName


class ExperimentOptions(TypedDict, total=False):
    """The lines, the selection, the sequencing and the generated founders of an experiment.

    Parameters
    ----------
    replicates
        The number of replicate lines under selection. All start from the same individuals.
    controls
        The number of additional lines without selection.
    population_size
        Individuals per line. By default the number in the founders' file, or 1,000.
    generations
        The duration of the experiment.
    haploid
        Give each individual one genome, recombined from those of two parents.
    separate_sexes
        Make half the individuals male and half female. By default all are hermaphrodites.
    male_recombination
        Whether paternal chromosomes recombine. In fruit flies they do not.
    selfing
        The fraction of offspring produced by self-fertilisation.
    migrants
        The number of founder individuals that replace residents in each generation.
    recombination_rate
        The rate in cM/Mb, if no map is given.
    regime
        Sweeps of favoured alleles, truncating selection on a trait, or stabilising selection towards a new optimum.
        By default the regime to which the other options apply, or else sweeps.
    targets
        The number of selected SNPs, sampled at random; 0 for drift alone.
    min_start
        The minimum initial frequency of a favoured allele.
    max_start
        The maximum initial frequency of a favoured allele.
    s
        Sweeps: the selection coefficient. Fitnesses are 1, 1 + hs and 1 + s; in haploids, 1 and 1 + s.
    dominance
        Sweeps: the dominance coefficient h, where 0 is recessive and 1 is dominant.
    effect_shape
        Traits: the shape of the gamma distribution of effects, by default 0.42. Below 1, most effects are small.
    heritability
        Traits: the genetic fraction of the phenotypic variance in generation 0, by default 1.
    kept
        Truncating: the fraction with the highest phenotypes that breeds, by default 0.8. A negative value selects
        the lowest.
    optimum
        Stabilising: the distance of the optimum above the founders' mean, in their standard deviations; by default 2.
    width
        Stabilising: the standard deviation of the fitness function, in the same unit; by default 1.8. A smaller
        width means stronger selection.
    sample_every
        Generations between sequenced samples. The first and the last generation are always sequenced.
    sample_at
        The generations to sequence instead, such as 0,15,37,59.
    coverage
        Reads per SNP and sample.
    unevenness
        The coefficient of variation of the SNPs' mean coverage; 0.3 is realistic. At 0, the coverage is constant.
    pool_individuals
        Individuals per sequenced pool. By default, the whole line.
    shared_founder_sample
        Sequence generation 0 once, rather than once per line.
    exact_counts
        Write the pools' true numbers of gene copies instead of reads, as MimicrEE2 does.
    snps
        The number of SNPs in generated founders, over all chromosomes.
    haplotypes
        The number of distinct haplotypes in generated founders.
    chromosomes
        The number of chromosomes in generated founders. They assort independently.
    length
        Bases per chromosome in generated founders.
    ld_distance
        The extent of linkage disequilibrium in generated founders: the distance in bases over which 4Nr is 1.
    outbred
        Pair the generated haplotypes into individuals. By default each forms a homozygous line.
    recombination_map
        MimicrEE2's file of recombination rates by window, or lines of chromosome, start, end and cM/Mb.
    mask
        A BED file of regions whose SNPs are neither selected nor sequenced.
    selected_loci
        Sweeps: a file of loci, each with s and h or with genotype fitnesses.
    effect_sizes
        Traits: a file of loci, each with its effect and dominance.
    selection_regime
        Truncating: a file of the selected fraction by generation.
    fitness_function
        Stabilising: a file of fitness functions by generation.
    population_sizes
        A file of population sizes by generation.
    migration
        A file of the number of migrants from the founders, by generation.
    sexes
        A file of the proportions of the sexes, and the selfing rate.
    """

    replicates: Annotated[int, Protocol.replicates]
    controls: Annotated[int, Protocol.controls]
    population_size: int | None
    generations: Annotated[int, 60]
    haploid: Annotated[bool, False]
    separate_sexes: Annotated[bool, False]
    male_recombination: Annotated[bool, Protocol.male_recombination]
    selfing: Annotated[float, Protocol.selfing]
    migrants: Annotated[int, 0]
    recombination_rate: Annotated[float, Stock.cm_per_mb]
    regime: RegimeName | None
    targets: Annotated[int, Protocol.targets]
    min_start: Annotated[float, Protocol.start_frequencies[0]]
    max_start: Annotated[float, Protocol.start_frequencies[1]]
    s: Annotated[float, Protocol.s]
    dominance: Annotated[float, Protocol.h]
    effect_shape: float | None
    heritability: float | None
    kept: float | None
    optimum: float | None
    width: float | None
    sample_every: Annotated[int, 10]
    sample_at: str | Sequence[int] | None
    coverage: Annotated[int, Protocol.coverage]
    unevenness: Annotated[float, Protocol.unevenness]
    pool_individuals: int | None
    shared_founder_sample: Annotated[bool, False]
    exact_counts: Annotated[bool, False]
    snps: Annotated[int, Stock.snps]
    haplotypes: Annotated[int, Stock.haplotypes]
    chromosomes: Annotated[int, Stock.chromosomes]
    length: Annotated[int, Stock.length]
    ld_distance: Annotated[float, Stock.ld_distance]
    outbred: Annotated[bool, False]
    recombination_map: PathLike | None
    mask: PathLike | None
    selected_loci: PathLike | None
    effect_sizes: PathLike | None
    selection_regime: PathLike | None
    fitness_function: PathLike | None
    population_sizes: PathLike | None
    migration: PathLike | None
    sexes: PathLike | None


EXPERIMENT_DEFAULTS = {"founders": None, **get_option_defaults(ExperimentOptions)}
