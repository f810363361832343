"""The search for microsatellites and sequences: each tree with each standard kind of gene flow, by reference table."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sewall.core import InputError, format_count
from sewall.data import BASES, Genotypes
from sewall.history.candidates import (
    ANCIENT_MIGRATION,
    MIGRATION,
    MIGRATION_FORMS,
    SECONDARY_CONTACT,
    SPLIT,
    Candidate,
    create_flow,
    is_tip,
)
from sewall.history.constraints import Constraints
from sewall.history.parameters import RATE, SIZE, Parameter, list_parameters

# The geometric means of a study file's default priors.
_DEFAULT_RATES = {"microsatellite": 1e-4, "sequence": 1e-8, "mitochondrial": 1e-7}
# Relative to the size that diversity implies, or for a migration rate to its inverse.
_PRIOR_RANGES = {SIZE: (0.05, 10.0), SPLIT: (0.01, 10.0), RATE: (0.05, 5.0)}


def list_standard_candidates(population_count: int, constraints: Constraints) -> list[Candidate]:
    """Return each tree in isolation, and with each form of symmetric migration between its contemporary branches."""
    if population_count not in (2, 3):
        raise InputError(
            f"The genotypes have {format_count(population_count, 'population')}, but with microsatellites and "
            "sequences a search takes 2 or 3. Leave sites out with --exclude-sites, or write the scenarios in a study "
            "file for 'sewall scenarios run'."
        )
    candidates = dict.fromkeys(_iter_candidates(population_count, constraints))
    if not (allowed := list(filter(constraints.are_met_by, candidates))):
        raise constraints.build_error()
    return allowed


def compute_prior_weights(candidates: Mapping[str, Candidate]) -> dict[str, float]:
    """Return the weight of each isolated tree at which isolation is as likely beforehand as all gene flow together."""
    names = [name for name, candidate in candidates.items() if not candidate.flows]
    return {name: max(len(candidates) - len(names), 1) / len(names) for name in names}


def _iter_candidates(population_count: int, constraints: Constraints) -> Iterator[Candidate]:
    tips = [1 << index for index in range(population_count)]
    for sisters in itertools.combinations(tips, 2):
        yield (tree := Candidate(tuple(sorted({*tips, sum(sisters), sum(tips)}))))
        pairs = [pair for pair in itertools.combinations(tree.clades[:-1], 2) if not pair[0] & pair[1]]
        for form in MIGRATION_FORMS:
            # Migration is ancient only after a pair's own split, and contact is secondary only between tips.
            is_used = {
                MIGRATION: [True] * len(pairs),
                ANCIENT_MIGRATION: [tree.parents[first] == tree.parents[second] for first, second in pairs],
                SECONDARY_CONTACT: [all(map(is_tip, pair)) for pair in pairs],
            }
            flows = [create_flow(form, *pair, is_symmetric=True) for pair in itertools.compress(pairs, is_used[form])]
            yield tree.replace_events(
                added=[flow for flow in flows if constraints.allows(tree.replace_events(added=[flow]))]
            )


def estimate_reference_size(genotypes: Genotypes, mutation_rate: float | None) -> float:
    """Return the size that the diversity of all individuals implies, as a geometric mean over the types of marker."""
    sizes: dict[str, list[float]] = {}
    for index, locus in enumerate(genotypes.loci):
        alleles, counts = np.unique(genotypes.alleles[:, index][genotypes.alleles[:, index] >= 0], return_counts=True)
        frequencies = counts / max(int(counts.sum()), 1)
        if not len(alleles):
            continue
        if locus.sequences is None:  # the stepwise model of Ohta and Kimura (1973)
            kind, diversity = "microsatellite", ((frequencies @ frequencies) ** -2 - 1) / 2
        else:
            bases = np.array([frequencies @ (locus.sequences[alleles] == base) for base in range(len(BASES))])
            kind = "mitochondrial" if locus.inheritance == "M" else "sequence"
            diversity = np.mean(bases.sum(axis=0) ** 2 - np.square(bases).sum(axis=0))
        copy_count = {"M": 0.5, "Y": 0.5, "H": 1, "X": 1.5}.get(locus.inheritance or "A", 2)
        sizes.setdefault(kind, []).append(float(diversity) / (2 * copy_count * (mutation_rate or _DEFAULT_RATES[kind])))
    if not (means := [mean for values in sizes.values() if (mean := float(np.mean(values))) > 0]):
        raise InputError(f"{genotypes.source}: no locus is polymorphic, so there is no history to infer.")
    return max(math.prod(means) ** (1 / len(means)), 100)


def scale_standard_bounds(
    candidates: Sequence[Candidate], reference_size: float
) -> dict[Parameter, tuple[float, float]]:
    """Return the bounds of the priors of the sizes, times and rates."""
    scales = {SIZE: reference_size, SPLIT: reference_size, RATE: 1 / reference_size}
    bounds = {role: (lower * scales[role], upper * scales[role]) for role, (lower, upper) in _PRIOR_RANGES.items()}
    return {
        item: bounds[item.role]
        for candidate in candidates
        for item in list_parameters(candidate)
        if item.role in bounds
    }
