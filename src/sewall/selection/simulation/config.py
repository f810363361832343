"""Validated configuration of a simulated experiment."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, get_args

from sewall.core import InputError, format_list, stored_as, validate_choice, validate_integer_range, validate_range
from sewall.forward import BreedingConfig, GaussianFitness, Schedule, get_scheduled_value

MAX_INDIVIDUALS = 1_000_000
MAX_GENERATIONS = 100_000
MAX_LINES = 10_000
MAX_COVERAGE = 100_000

RegimeName = Literal["sweep", "truncating", "stabilising"]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Breeding, sequencing and selection in an experiment. The defaults follow Vlachos et al. (2019).

    Attributes
    ----------
    replicates, controls
        Numbers of lines with and without selection.
    population_size
        Number of individuals per line in generation 0.
    generations
        Sequenced generations, in increasing order.
    coverage
        Mean number of reads per SNP and sample.
    unevenness
        Coefficient of variation of the SNPs' mean depths. If it is positive, each depth is also Poisson distributed.
    pool_individuals
        Number of individuals per sequenced pool; None for the whole line.
    shared_founder_sample
        Sequence generation 0 once, rather than once per line.
    exact_counts
        Report the pool's gene copies instead of reads.
    regime
        Selection regime.
    targets
        Number of selected SNPs; 0 for neutral evolution.
    start_frequencies
        Minimum and maximum initial frequency of the favoured alleles.
    s, h
        Selection and dominance coefficients of sweeps.
    effect_shape
        Shape of the gamma distribution of effect sizes, whose scale is 1.
    heritability
        Heritability of the trait in generation 0.
    kept
        Fraction that breeds under truncation selection. A negative value selects the lowest phenotypes.
    optimum, width
        Distance of the optimum above the mean, and standard deviation of the fitness function, both in phenotypic
        standard deviations of generation 0.
    males
        Fraction of males; None for hermaphrodites.
    male_recombination
        Whether paternal chromosomes recombine.
    selfing
        Selfing rate of hermaphrodites.
    size_changes, kept_changes
        (generation, value) pairs that override ``population_size`` and ``kept`` from that generation on.
    migrants
        (generation, count) pairs: founder individuals that replace residents in that generation only.
    curves
        (generation, fitness function) pairs in trait units, which override ``optimum`` and ``width``.
    """

    replicates: int = field(default=10, metadata=stored_as("replicates"))
    controls: int = field(default=0, metadata=stored_as("controls"))
    population_size: int = field(default=1000, metadata=stored_as("population_size"))
    generations: tuple[int, ...] = field(default=(0, 10, 20, 30, 40, 50, 60), metadata=stored_as("generations"))

    coverage: int = field(default=100, metadata=stored_as("coverage"))
    unevenness: float = field(default=0.0, metadata=stored_as("unevenness"))
    pool_individuals: int | None = field(default=None, metadata=stored_as("pool_individuals"))
    shared_founder_sample: bool = field(default=False, metadata=stored_as("shared_founder_sample"))
    exact_counts: bool = field(default=False, metadata=stored_as("exact_counts"))

    regime: RegimeName = field(default="sweep", metadata=stored_as("regime"))
    targets: int = field(default=30, metadata=stored_as("targets"))
    start_frequencies: tuple[float, float] = field(default=(0.05, 0.95), metadata=stored_as("start_frequencies"))
    s: float = field(default=0.05, metadata=stored_as("s"))
    h: float = field(default=0.5, metadata=stored_as("h"))
    effect_shape: float = field(default=0.42, metadata=stored_as("effect_shape"))
    heritability: float = field(default=1.0, metadata=stored_as("heritability"))
    kept: float = field(default=0.8, metadata=stored_as("kept"))
    optimum: float = field(default=2.0, metadata=stored_as("optimum"))
    width: float = field(default=1.8, metadata=stored_as("width"))

    males: float | None = field(default=None, metadata=stored_as("males"))
    male_recombination: bool = field(default=True, metadata=stored_as("male_recombination"))
    selfing: float = field(default=0.0, metadata=stored_as("selfing"))
    size_changes: Schedule[int] = field(default=(), metadata=stored_as("size_changes"))
    migrants: tuple[tuple[int, int], ...] = field(default=(), metadata=stored_as("migrants"))
    kept_changes: Schedule[float] = field(default=(), metadata=stored_as("kept_changes"))
    curves: Schedule[GaussianFitness] = field(default=(), metadata=stored_as("curves"))

    def __post_init__(self) -> None:
        self._validate_populations()
        self._validate_sequencing()
        self._validate_selection()

    @property
    def breeding_config(self) -> BreedingConfig:
        return BreedingConfig(
            size_schedule=((0, self.population_size), *self.size_changes),
            migrant_counts=dict(self.migrants),
            male_fraction=self.males,
            selfing_rate=self.selfing,
            male_recombination=self.male_recombination,
        )

    def get_population_size(self, generation: int) -> int:
        """Return the number of individuals per line in ``generation``."""
        return get_scheduled_value(((0, self.population_size), *self.size_changes), generation)

    def get_pool_size(self, generation: int) -> int:
        """Return the number of individuals sequenced in ``generation``, which is at most the population size."""
        return min(self.get_population_size(generation), self.pool_individuals or MAX_INDIVIDUALS)

    def _validate_populations(self) -> None:
        validate_integer_range("The number of replicates", self.replicates, 1, MAX_LINES)
        validate_integer_range("The number of control lines", self.controls, 0, MAX_LINES)
        for size in (self.population_size, *(size for _, size in self.size_changes)):
            validate_integer_range("The population size", size, 2, MAX_INDIVIDUALS)
        for name in ("size_changes", "migrants", "kept_changes", "curves"):
            _require_increasing(f"The generations of {name}", [start for start, _ in getattr(self, name)], 1)
        for generation, count in self.migrants:
            validate_integer_range(
                f"The number of migrants in generation {generation}", count, 0, self.get_population_size(generation)
            )
        validate_range("The selfing rate", self.selfing, 0, 1)
        if self.males is not None:
            validate_range("The fraction of males", self.males, 0.001, 0.999)
            if self.selfing:
                raise InputError("Males and females cannot self. Give either separate sexes or a selfing rate.")

    def _validate_sequencing(self) -> None:
        if not self.generations:
            raise InputError("No generation is sequenced. Give at least one, such as 0,60.")
        _require_increasing("The generations to sequence", list(self.generations), 0)
        validate_integer_range("The coverage", self.coverage, 1, MAX_COVERAGE)
        validate_range("The unevenness of coverage", self.unevenness, 0, 3)
        if self.pool_individuals is not None:
            validate_integer_range(
                "The pool size", self.pool_individuals, 1, max(map(self.get_population_size, self.generations))
            )
        if self.shared_founder_sample and self.generations[0]:
            raise InputError("shared_founder_sample is set, but generation 0 is not sequenced. Add it.")

    def _validate_selection(self) -> None:
        validate_choice("regime", self.regime, get_args(RegimeName))
        validate_integer_range("The number of targets", self.targets, 0, 100_000)
        validate_range("The targets' minimum initial frequency", self.start_frequencies[0], 0, 1)
        validate_range(
            "The targets' maximum initial frequency", self.start_frequencies[1], self.start_frequencies[0], 1
        )
        validate_range("The selection coefficient s", self.s, -1, 1000)
        validate_range("The heterozygote's fitness, 1 + hs,", 1 + self.h * self.s, 0, 1001)
        validate_range("The shape of the effects' distribution", self.effect_shape, 0.01, 1e6)
        validate_range("The heritability", self.heritability, 0.001, 1)
        for fraction in (self.kept, *(fraction for _, fraction in self.kept_changes)):
            validate_range("The selected fraction (kept)", fraction, -1, 1)
        validate_range("The optimum", self.optimum, -1000, 1000)
        validate_range("The width of the fitness function", self.width, 0.001, 1e6)
        if self.curves and self.curves[0][0] != 1:
            raise InputError(f"The first fitness function is for generation {self.curves[0][0]}. Give one for 1.")


def _require_increasing(name: str, generations: list[int], min_generation: int) -> None:
    """Raise unless ``generations`` increases strictly within [min_generation, MAX_GENERATIONS]."""
    bounded_generations = [min_generation - 1, *generations, MAX_GENERATIONS + 1]
    if any(previous >= current for previous, current in pairwise(bounded_generations)):
        raise InputError(
            f"{name} are {format_list(generations)}. Give each once, in increasing order, from {min_generation} to "
            f"{MAX_GENERATIONS:,}."
        )
