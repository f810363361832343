"""Readers of MimicrEE2's locus, schedule and sex files (Vlachos and Kofler 2018)."""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sewall.core import InputError, format_list, validate_range
from sewall.forward import GaussianFitness, Schedule, SelectedLoci
from sewall.selection.simulation.io.records import Record, read_records, split_header

_UNSUPPORTED_FITNESS_FUNCTIONS = ("[disruptive]", "[dirsel]", "[dimret]", "[interpolate]")


def read_selected_loci(path: Path, sites: pl.DataFrame) -> SelectedLoci:
    """Read a ``--fitness`` file. In an allele pair ``a/A``, the second allele is favoured."""
    header, records = split_header(read_records(path), ("s", "w"))
    example_values = "0.05 0.5" if header == "s" else "1 1.1 1.2"
    parse_values = _parse_selection_coefficients if header == "s" else _parse_fitnesses
    return _parse_loci(records, sites, example_values, parse_values, favoured_index=1)


def _parse_selection_coefficients(record: Record) -> list[float]:
    """Return the three genotype fitnesses from the fields s and h."""
    s, h = record.parse_float(3, "s", -1), record.parse_float(4, "h")
    validate_range(f"{record.location}: the heterozygote's fitness, 1 + hs,", 1 + h * s, 0, math.inf)
    return [1, 1 + h * s, 1 + s]


def _parse_fitnesses(record: Record) -> list[float]:
    return [record.parse_float(field_index, "a fitness", 0) for field_index in (3, 4, 5)]


def read_effect_sizes(path: Path, sites: pl.DataFrame) -> SelectedLoci:
    """Read an ``--effect-size`` file. In an allele pair ``X/Y``, the first allele increases the trait."""
    return _parse_loci(read_records(path), sites, "0.3 0", _parse_effects, favoured_index=0)


def _parse_effects(record: Record) -> list[float]:
    """Return the three genotypic values -a, d and a."""
    effect = record.parse_float(3, "the effect")
    return [-effect, record.parse_float(4, "the dominance"), effect]


def _parse_loci(
    records: list[Record],
    sites: pl.DataFrame,
    example_values: str,
    parse_values: Callable[[Record], list[float]],
    *,
    favoured_index: int,
) -> SelectedLoci:
    """Match ``records`` to the founders' ``sites``, and return them as selected loci.

    ``example_values`` shows the expected numeric fields, and ``parse_values`` converts them to the values of the three
    genotypes. ``favoured_index`` is the position of the favoured allele in the allele pair.
    """
    for record in records:
        if len(record.fields) == 3 + 3 * len(example_values.split()):
            raise record.build_unsupported_error("sex-specific selection", "Give one set of numbers for all sexes.")
        if len(record.fields) == 3 and any(len(other.fields) == 9 for other in records):
            raise record.build_unsupported_error("epistasis", "Give each locus its own numbers.")
        record.validate_field_count(f"2L 1027411 C/T {example_values}")
    coordinates = [(record.fields[0], record.parse_integer(1, "the position", 1)) for record in records]
    candidate_sites = sites.with_row_index().filter(pl.col("pos").is_in([pos for _, pos in coordinates]))
    founder_sites = {
        (chrom, pos): attributes
        for chrom, pos, *attributes in candidate_sites.select("chrom", "pos", "index", "allele", "other").rows()
    }
    loci_by_index: dict[int, tuple[bool, list[float]]] = {}
    for record, (chrom, pos) in zip(records, coordinates, strict=True):
        if (chrom, pos) not in founder_sites:
            hint = _describe_nearest_snp(sites, chrom, pos)
            raise record.build_error(f"the selected site {chrom}:{pos} is not among the founders' SNPs. {hint}")
        (snp_index, allele, other), file_alleles = founder_sites[chrom, pos], record.fields[2].upper().split("/")
        if sorted(file_alleles) != sorted([allele, other]):
            raise record.build_error(
                f"the alleles are {record.fields[2][:12]}, but the founders have {other}/{allele} here."
            )
        if snp_index in loci_by_index:
            raise record.build_error(f"{chrom}:{pos} is given a second time. Keep one line for it.")
        loci_by_index[snp_index] = file_alleles[favoured_index] == allele, parse_values(record)
    snp_indices = sorted(loci_by_index)
    favours_allele, values = zip(*(loci_by_index[snp_index] for snp_index in snp_indices), strict=True)
    return SelectedLoci(
        snp_indices=np.array(snp_indices), favours_allele=np.array(favours_allele), values=np.array(values, dtype=float)
    )


def _describe_nearest_snp(sites: pl.DataFrame, chrom: str, pos: int) -> str:
    """Return a hint for a locus that is not in ``sites``: the nearest SNP, or the known chromosomes."""
    positions = sites.filter(chrom=chrom)["pos"].to_numpy()
    if not len(positions):
        return f"Their chromosomes are {format_list(sites['chrom'].unique(maintain_order=True))}."
    return f"The nearest that is not masked or left out is at {positions[np.abs(positions - pos).argmin()]}."


def _parse_schedule[Value](
    records: list[Record], example: str, parse_value: Callable[[Record], Value], *, require_first_generation: bool
) -> Schedule[Value]:
    """Return (generation, value) pairs sorted by generation. ``example`` shows the expected fields."""
    for record in records:
        record.validate_field_count(example)
    entries = sorted(
        ((record.parse_integer(0, "the generation", 1), record) for record in records), key=lambda entry: entry[0]
    )
    for (previous_generation, _), (generation, record) in pairwise(entries):
        if previous_generation == generation:
            raise record.build_error(f"generation {generation} is given a second time. Keep one line for it.")
    if require_first_generation and entries[0][0] != 1:
        raise entries[0][1].build_error(f"the earliest generation is {entries[0][0]}. Add a line for generation 1.")
    return tuple((generation, parse_value(record)) for generation, record in entries)


def read_selection_regime(path: Path) -> Schedule[float]:
    """Read the selected fraction by generation, for truncation selection."""
    return _parse_schedule(
        read_records(path),
        "1 0.8",
        lambda record: record.parse_float(1, "the selected fraction", -1, 1),
        require_first_generation=True,
    )


def read_population_sizes(path: Path) -> Schedule[int]:
    """Read the population size by generation."""
    return _parse_schedule(
        read_records(path),
        "1 1000",
        lambda record: record.parse_integer(1, "the population size", 2),
        require_first_generation=False,
    )


def read_migration(path: Path) -> Schedule[int]:
    """Read the number of migrants in each listed generation."""
    records = read_records(path)
    for record in records:
        if len(record.fields) == 3 and record.fields[1].isdecimal() and not record.fields[2].isdecimal():
            raise record.build_unsupported_error(
                "migrants from another haplotype file", "Without the third column they are founders."
            )
    return _parse_schedule(
        records,
        "10 50",
        lambda record: record.parse_integer(1, "the number of migrants"),
        require_first_generation=False,
    )


def read_fitness_function(path: Path) -> Schedule[GaussianFitness]:
    """Read the Gaussian fitness function by generation, for stabilising selection."""
    records = read_records(path)
    if records[0].header in _UNSUPPORTED_FITNESS_FUNCTIONS:
        raise records[0].build_unsupported_error(
            f"fitness function {records[0].header}", "Use [stabilizing], or truncating selection."
        )
    return _parse_schedule(
        split_header(records, ("stabilizing",))[1],
        "1 0.5 1.5 1.3 1.6",
        _parse_gaussian_fitness,
        require_first_generation=True,
    )


def _parse_gaussian_fitness(record: Record) -> GaussianFitness:
    min_fitness = record.parse_float(1, "the minimum fitness", 0)
    max_fitness = record.parse_float(2, "the maximum fitness", min_fitness)
    return GaussianFitness(
        min_fitness,
        max_fitness,
        record.parse_float(3, "the optimum"),
        record.parse_float(4, "the standard deviation", 1e-12),
    )


def read_sexes(path: Path) -> dict[str, Any]:
    """Read a ``--sex`` file, and return the ``males`` and ``selfing`` fields of ``Protocol``."""
    values: dict[str, float] = {}
    for raw_record in read_records(path):
        record = Record(raw_record.location, "".join(raw_record.fields).upper().split("="))
        key = record.fields[0]
        if key in ("HZ", "MC"):
            feature = "hemizygous chromosomes (HZ)" if key == "HZ" else "minimum count of each sex (MC)"
            raise record.build_unsupported_error(feature, "Remove that line.")
        if len(record.fields) != 2 or key not in ("M", "F", "H", "SR") or key in values:
            raise record.build_error(
                f"found '{'='.join(record.fields)[:40]}'. Give M, F, H and SR once at most, as in M=0.5."
            )
        values[key] = record.parse_float(1, key, 0, 1)
    males, females, hermaphrodites, selfing = (values.get(key, 0.0) for key in ("M", "F", "H", "SR"))
    if hermaphrodites and (males or females):
        raise Record(str(path), []).build_unsupported_error(
            "hermaphrodites beside males or females", "Give H=1, or M and F."
        )
    total = males + females + hermaphrodites
    if abs(total - 1) > 1e-3:
        raise InputError(f"{path}: the proportions M, F and H sum to {total:g}. They must sum to 1.")
    return {"males": None, "selfing": selfing} if hermaphrodites else {"males": males, "selfing": 0.0}
