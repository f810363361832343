"""Construction and validation of microsatellite and sequence groups from their configuration and the genotypes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sewall.coalescent import AlleleRanges, SubstitutionModel
from sewall.core import InputError, Ints, format_list, validate_limit
from sewall.data import Genotypes, Inheritance, SampledGenotypes
from sewall.scenarios.loci.allele_groups import MicrosatelliteGroup, SequenceGroup
from sewall.scenarios.loci.base import LocusGroup
from sewall.scenarios.loci.motifs import DEFAULT_RANGE, find_ladder_offset, infer_motif, infer_range
from sewall.scenarios.loci.mutation import MutationRate

MAX_MOTIF = 20
MAX_RANGE = 1000
MAX_SEQUENCE_LENGTH = 200_000

_MAX_FIRST_ALLELE_CODE = 3  # below any real fragment length or repeat count


@dataclass(frozen=True, kw_only=True)
class LocusGroupConfig:
    """A locus group as a study file or a DIYABC header specifies it. Mappings are keyed by index into
    ``Genotypes.loci``.

    Attributes
    ----------
    number
        Group number, from 1, in the names of statistics and mutation parameters.
    inheritance
        Inheritance type of each member locus.
    motif_lengths, state_counts
        Repeat length in base pairs, and number of allowed allelic states. Inferred from the data where absent.
    locations
        Where each locus is specified, for error messages.
    diyabc_ladders
        Whether to place the allele range as DIYABC does, whose root allele can lie half a motif off the range's ladder.
    invariant_fraction, site_shape
        Fraction of sequence sites that never mutate, and gamma shape of the other sites' rates (0 for equal rates).
    """

    number: int
    inheritance: Mapping[int, Inheritance]
    rates: tuple[MutationRate, ...]
    motif_lengths: Mapping[int, int] = field(default_factory=dict)
    state_counts: Mapping[int, int] = field(default_factory=dict)
    locations: Mapping[int, str] = field(default_factory=dict)
    diyabc_ladders: bool = False
    model: SubstitutionModel = "K2P"
    invariant_fraction: float = 0.0
    site_shape: float = 0.0


def build_locus_groups(
    genotypes: Genotypes, sample_indices: Ints, configs: Sequence[LocusGroupConfig]
) -> tuple[list[LocusGroup], list[str]]:
    """Return one group per configuration, and a note on the loci that were dropped because no individual is genotyped.

    ``sample_indices`` has shape (individual,), and is negative for excluded individuals.
    """
    sampled = SampledGenotypes.from_genotypes(
        genotypes,
        sample_indices,
        {index: inheritance for config in configs for index, inheritance in config.inheritance.items()},
    )
    uncalled = {locus for locus in sampled.inheritance if not sampled.is_called(locus)}
    retained = [(config, [locus for locus in config.inheritance if locus not in uncalled]) for config in configs]
    if not (groups := [_build_group(sampled, config, loci) for config, loci in retained if loci]):
        raise InputError(
            f"{genotypes.source}: no locus in use has any data. Check the genotypes and the excluded loci."
        )
    names = format_list(genotypes.loci[locus].name for locus in sorted(uncalled))
    return groups, [f"Excluded loci at which no individual is genotyped: {names}."] if uncalled else []


def _build_group(sampled: SampledGenotypes, config: LocusGroupConfig, loci: list[int]) -> LocusGroup:
    """Build the microsatellite or sequence group of the locus indices ``loci``."""
    genotypes = sampled.genotypes
    copies, observed = sampled.extract_gene_copies(loci)
    members = tuple(genotypes.loci[locus] for locus in loci)
    common_fields: dict[str, Any] = {
        "number": config.number,
        "loci": members,
        "copies": copies,
        "observed": observed,
        "rates": config.rates,
        "males_per_female": genotypes.males_per_female,
    }
    if members[0].marker == "sequence":
        for locus in members:
            validate_limit(locus.location, np.asarray(locus.sequences).shape[1], MAX_SEQUENCE_LENGTH, "bases")
        return SequenceGroup(
            **common_fields,
            model=config.model,
            invariant_fraction=config.invariant_fraction,
            site_shape=config.site_shape,
        )
    lengths = {locus: observed[copies.get_locus_slice(index)] for index, locus in enumerate(loci)}
    _reject_allele_codes(
        genotypes, {locus: values for locus, values in lengths.items() if config.motif_lengths.get(locus) != 1}
    )
    ladders = [_build_ladder(genotypes, locus, values, config) for locus, values in lengths.items()]
    return MicrosatelliteGroup(**common_fields, ladders=AlleleRanges(*np.array(ladders, dtype=np.int64).T.copy()))


def _reject_allele_codes(genotypes: Genotypes, lengths: Mapping[int, Ints]) -> None:
    """Raise ``InputError`` for allele codes, which start near 1 or count up from the same value at every locus."""
    alleles = {locus: np.unique(values) for locus, values in lengths.items()}
    coded = [locus for locus, values in alleles.items() if values[0] <= _MAX_FIRST_ALLELE_CODE]
    if not coded and len(alleles) > 2 and _are_consecutive_codes(alleles.values()):
        coded = list(alleles)
    if coded:
        raise InputError(
            f"{_locate_allele(genotypes, coded[0], alleles[coded[0]][0])}: {genotypes.loci[coded[0]].name} has the "
            f"alleles {format_list(alleles[coded[0]], max_count=5)}, which look like allele codes. The mutation model "
            "needs allele lengths: export them in base pairs. If these are numbers of repeats, give the loci a motif "
            "of 1."
        )


def _reject_outlying_lengths(genotypes: Genotypes, locus: int, lengths: Ints, motif: int) -> None:
    """Raise ``InputError`` if adjacent alleles are over ``DEFAULT_RANGE`` motifs apart.

    Widening the range instead would hide a typing error, or 999 used as a missing value.
    """
    alleles = np.unique(lengths)
    gaps = np.diff(alleles, append=alleles[-1])
    if gaps.max() > DEFAULT_RANGE * motif:
        below, above = alleles[gaps.argmax() : gaps.argmax() + 2]
        outlier = below if np.mean(lengths <= below) < 0.5 else above
        raise InputError(
            f"{_locate_allele(genotypes, locus, outlier)}: {genotypes.loci[locus].name} has the allele {outlier}, with "
            f"no other between {below} and {above}. Correct it: missing alleles are zeros, and leading zeros must "
            "stay. If it is right, give the locus a range."
        )


def _locate_allele(genotypes: Genotypes, locus: int, allele: int) -> str:
    """Return the file location of the first individual that carries ``allele`` at ``locus``."""
    return genotypes.format_location(int(np.argmax((genotypes.alleles[:, locus] == allele).any(axis=1))))


def _are_consecutive_codes(alleles: Iterable[Ints]) -> bool:
    """Return whether the sorted alleles of every locus are consecutive integers from one common start."""
    runs = [(values[0], values[-1] - values[0] + 1 == len(values), len(values)) for values in alleles]
    starts, is_consecutive, sizes = zip(*runs, strict=True)
    return len(set(starts)) == 1 and all(is_consecutive) and max(sizes) > 2


def _build_ladder(
    genotypes: Genotypes, locus_index: int, lengths: Ints, config: LocusGroupConfig
) -> tuple[int, int, int, int]:
    """Return the motif length and the minimum, maximum and root allele lengths, centred on the observed ``lengths``."""
    locus = genotypes.loci[locus_index]
    motif = config.motif_lengths[locus_index] if locus_index in config.motif_lengths else infer_motif(lengths)
    location = config.locations.get(locus_index, locus.location)
    if not (1 <= motif <= MAX_MOTIF and 2 <= config.state_counts.get(locus_index, 2) <= MAX_RANGE):
        raise InputError(f"{location}: {locus.name} needs a motif of 1 to {MAX_MOTIF} and a range of 2 to {MAX_RANGE}.")
    if locus_index not in config.state_counts:
        _reject_outlying_lengths(genotypes, locus_index, lengths, motif)
    state_count = config.state_counts.get(locus_index) or infer_range(lengths, motif)
    low, high = int(lengths.min()), int(lengths.max())
    midpoint = (low + high) // 2
    if config.diyabc_ladders:
        min_length = midpoint - (state_count // 2 - 1) * motif
        root = min_length + (state_count - 1) * motif // 2
    else:
        root = midpoint - (midpoint - find_ladder_offset(lengths, motif)) % motif
        min_length = root - (state_count - 1) // 2 * motif
    max_length = min_length + (state_count - 1) * motif
    if low < min_length or high > max_length:
        raise InputError(
            f"{location}: {locus.name} has alleles from {low} to {high}, which a range of {state_count} states with a "
            f"motif of {motif} cannot hold. Raise the range to {infer_range(lengths, motif)}, or check the extreme "
            "alleles."
        )
    return motif, min_length, max_length, root
