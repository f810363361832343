"""Parser of the ``loci`` of a study file, for microsatellites and sequences."""

import fnmatch
import math
from collections.abc import Iterable, Mapping
from typing import get_args

from sewall.abc import Prior
from sewall.coalescent import SubstitutionModel
from sewall.core import suggest_name
from sewall.data import INHERITANCES, Genotypes, Inheritance, Marker, infer_inheritance
from sewall.formats import YamlEntry
from sewall.scenarios.loci.builder import MAX_MOTIF, MAX_RANGE, LocusGroupConfig
from sewall.scenarios.loci.mutation import DEFAULT_SHAPE, MITOCHONDRIAL_RATE, MutationRate, RateSpec, get_rate_specs

_DEFAULT_INVARIANT, _DEFAULT_SITE_SHAPE = 0.1, 2.0
_MARKER_BY_GROUP_NAME: dict[str, Marker] = {"microsatellites": "microsatellite", "sequences": "sequence"}
_FIELDS = {
    "microsatellite": (
        "names",
        "type",
        "motif",
        "range",
        "ladder",
        *(spec.field for spec in get_rate_specs("microsatellite")),
    ),
    "sequence": (
        "names",
        "type",
        "model",
        "invariant",
        "site_shape",
        *(spec.field for spec in get_rate_specs("sequence")),
    ),
}


def parse_locus_groups(
    section: YamlEntry, genotypes: Genotypes, excluded: set[int], priors: Mapping[str, Prior]
) -> list[LocusGroupConfig]:
    """Return the groups that ``section`` lists, then one per marker type for the remaining loci.

    ``excluded`` holds indices into ``genotypes.loci``. A rate may refer to one of ``priors`` by name.
    """
    entries, unassigned = section.get_fields(), [locus for locus in range(len(genotypes.loci)) if locus not in excluded]
    for name, entry in entries.items():
        if name in (*_FIELDS["microsatellite"], *_FIELDS["sequence"]) and not (entry.is_mapping or entry.is_empty):
            raise entry.build_error(
                f"{name} belongs to a group of loci. Put it one level down, under 'microsatellites:' or 'sequences:'."
            )
    members: dict[str, list[int]] = {}
    for name, entry in sorted(entries.items(), key=lambda item: "names" not in item[1].get_fields()):
        members[name] = _find_group_members(name, entry, genotypes, unassigned)
        unassigned = sorted(set(unassigned) - set(members[name]))
    groups = [(entry, members[name]) for name, entry in entries.items()]
    for marker in get_args(Marker):
        if remaining := [locus for locus in unassigned if genotypes.loci[locus].marker == marker]:
            groups.append((YamlEntry(None, section.source), remaining))
    subgroups = [
        (entry, inheritance) for entry, loci in groups for inheritance in _split_by_genome(entry, loci, genotypes)
    ]
    return [
        _parse_group(group_number, entry, inheritance, genotypes, priors)
        for group_number, (entry, inheritance) in enumerate(subgroups, 1)
    ]


def match_excluded_loci(items: Iterable[YamlEntry], genotypes: Genotypes) -> set[int]:
    """Return the indices of the loci that match any of the names or patterns in ``items``."""
    return {locus for item in items for locus in match_loci(item, genotypes, range(len(genotypes.loci)))}


def match_loci(
    entry: YamlEntry, genotypes: Genotypes, candidates: Iterable[int], pattern: str | None = None
) -> list[int]:
    """Return the locus indices among ``candidates`` that match ``pattern`` exactly or, failing that, as a glob.

    ``pattern`` defaults to the text of ``entry``, at whose location errors are reported.
    """
    pattern, names = pattern or entry.get_text(), {locus: genotypes.loci[locus].name for locus in candidates}
    matches = [locus for locus, name in names.items() if name == pattern]
    matches = matches or [locus for locus, name in names.items() if fnmatch.fnmatchcase(name, pattern)]
    if not matches:
        if any(locus.name == pattern for locus in genotypes.loci):
            raise entry.build_error(
                f"the locus '{pattern}' belongs to another group, or is excluded. Name it only once."
            )
        raise entry.build_error(f"no locus matches '{pattern}'. {suggest_name(pattern, list(names.values()))}")
    return matches


def _find_group_members(name: str, entry: YamlEntry, genotypes: Genotypes, unassigned: list[int]) -> list[int]:
    """Return the indices among ``unassigned`` of the loci in the group ``name``, which must share a marker type."""
    if "names" in (fields := entry.get_fields()):
        loci = sorted(
            {locus for item in fields["names"].get_items() for locus in match_loci(item, genotypes, unassigned)}
        )
    else:
        loci = [
            index
            for index in unassigned
            if _MARKER_BY_GROUP_NAME.get(name, genotypes.loci[index].marker) == genotypes.loci[index].marker
        ]
    if len(markers := {genotypes.loci[locus].marker for locus in loci}) != 1:
        contents = "microsatellites and sequences together" if markers else "no locus"
        raise entry.build_error(f"the group '{name}' holds {contents}. List loci of one marker type under 'names'.")
    return loci


def _expand_per_locus(entry: YamlEntry | None, loci: list[int], genotypes: Genotypes) -> dict[int, YamlEntry]:
    """Return a field's value by locus index. The field is one value, or a mapping in which names override globs."""
    if entry is None or not entry.is_mapping:
        return {} if entry is None else dict.fromkeys(loci, entry)
    names = {genotypes.loci[locus].name for locus in loci}
    values = sorted(entry.get_fields().items(), key=lambda item: item[0] in names)
    return {locus: value for pattern, value in values for locus in match_loci(value, genotypes, loci, pattern)}


def _split_by_genome(entry: YamlEntry, loci: list[int], genotypes: Genotypes) -> list[dict[int, Inheritance]]:
    """Return the inheritance type of each locus, in one mapping per resulting group.

    Nuclear and mitochondrial sequences have different default mutation rates, so they are split unless ``entry`` sets a
    rate.
    """
    fields = entry.get_fields()
    inheritance: dict[int, Inheritance] = {locus: infer_inheritance(genotypes, locus) for locus in loci}
    for locus, value in _expand_per_locus(fields.get("type"), loci, genotypes).items():
        inheritance[locus] = value.parse_choice(INHERITANCES)
    if genotypes.loci[loci[0]].marker != "sequence" or "mutation_rate" in fields:
        return [inheritance]
    subgroups = (
        {
            locus: inheritance_type
            for locus, inheritance_type in inheritance.items()
            if (inheritance_type == "M") == is_mitochondrial
        }
        for is_mitochondrial in (False, True)
    )
    return [subgroup for subgroup in subgroups if subgroup]


def _parse_group(
    group_number: int,
    entry: YamlEntry,
    inheritance: dict[int, Inheritance],
    genotypes: Genotypes,
    priors: Mapping[str, Prior],
) -> LocusGroupConfig:
    """Parse the mutation model of the group whose locus indices are the keys of ``inheritance``."""
    loci = list(inheritance)
    marker = genotypes.loci[loci[0]].marker
    fields = entry.get_fields(_FIELDS[marker])
    motifs, ranges = (_expand_per_locus(fields.get(field), loci, genotypes) for field in ("motif", "range"))
    model: SubstitutionModel = fields["model"].parse_choice(get_args(SubstitutionModel)) if "model" in fields else "K2P"
    specs = get_rate_specs(marker, model)
    if inapplicable := [spec.field for spec in get_rate_specs(marker) if spec not in specs and spec.field in fields]:
        raise fields[inapplicable[0]].build_error(
            f"the model {model} has no {inapplicable[0]}. Remove it, or choose another model."
        )
    if marker == "sequence" and set(inheritance.values()) == {"M"}:
        specs = (specs[0]._replace(default_prior=MITOCHONDRIAL_RATE), *specs[1:])
    return LocusGroupConfig(
        number=group_number,
        inheritance=inheritance,
        rates=tuple(_parse_rate(spec, group_number, fields.get(spec.field), entry.location, priors) for spec in specs),
        motif_lengths={
            locus: int(value.parse_number(1, MAX_MOTIF, is_integer=True)) for locus, value in motifs.items()
        },
        state_counts={locus: int(value.parse_number(2, MAX_RANGE, is_integer=True)) for locus, value in ranges.items()},
        locations={locus: value.location for locus, value in ranges.items()},
        diyabc_ladders="ladder" in fields and fields["ladder"].parse_choice(("observed", "diyabc")) == "diyabc",
        model=model,
        invariant_fraction=fields["invariant"].parse_number(0, 0.999) if "invariant" in fields else _DEFAULT_INVARIANT,
        site_shape=fields["site_shape"].parse_number(0, 1e6) if "site_shape" in fields else _DEFAULT_SITE_SHAPE,
    )


def _parse_rate(
    spec: RateSpec, group_number: int, entry: YamlEntry | None, location: str, priors: Mapping[str, Prior]
) -> MutationRate:
    """Parse a mutation parameter: a distribution, a number or a prior's name, alone or as ``mean`` in a mapping.

    The mapping's ``shape``, ``min`` and ``max`` describe the variation among loci.
    """
    fields = {}
    if entry is not None:
        fields = entry.get_fields(("mean", "shape", "min", "max")) if entry.is_mapping else {"mean": entry}
    text, location = (
        (fields["mean"].get_text(), fields["mean"].location) if "mean" in fields else (spec.default_prior, location)
    )
    name = text if text in priors else f"{spec.column}_{group_number}"
    if name in priors and "mean" in fields and text != name:
        raise fields["mean"].build_error(f"{name} already has a prior. Write '{name}' here, or rename that one.")
    prior = priors.get(name) or Prior.parse(text, location)
    if math.isinf(prior.upper):
        prior = Prior(
            prior.distribution,
            max(prior.lower, 0),
            spec.max_value,
            prior.location,
            prior.dispersion,
            source_location=prior.source_location,
        )
    # Widen the default per-locus bounds if the prior of the mean exceeds them.
    default_low = spec.default_low if prior.lower >= spec.default_low else 0.0
    default_high = spec.default_high if prior.upper <= spec.default_high else spec.max_value
    low = fields["min"].parse_number(0, spec.max_value) if "min" in fields else default_low
    high = fields["max"].parse_number(0, spec.max_value) if "max" in fields else default_high
    shape = fields["shape"].parse_number(0, 1e6) if "shape" in fields else DEFAULT_SHAPE
    return MutationRate(name=name, prior=prior, shape=shape, low=low, high=high).validate(spec)
