"""Parser of the top level of a study file."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from sewall.abc import Condition, JointPrior, Prior, select_statistics
from sewall.core import InputError, compute_checksum, format_flag, format_list, suggest_name
from sewall.data import NAME_PATTERN, Genotypes, IndividualMetadata, Marker, Snps
from sewall.formats import (
    INPUT_OPTION_NAMES,
    MAX_POOL_SIZE,
    MISSING_SITE_CODES,
    InputOptions,
    TableLike,
    YamlEntry,
    convert_to_polars,
    describe_reading,
    is_list_option,
    list_genotype_files,
    parse_input_options,
    read_genotypes,
    read_sexes,
    read_sites,
    reject_polyploids,
    require_file,
    resolve_sites,
)
from sewall.scenarios.loci.base import LocusGroup
from sewall.scenarios.loci.builder import build_locus_groups
from sewall.scenarios.loci.mutation import get_rate_specs
from sewall.scenarios.study.deme_parser import parse_generation_time, parse_history, parse_time_units
from sewall.scenarios.study.locus_parser import match_excluded_loci, parse_locus_groups
from sewall.scenarios.study.model import Scenario, Study
from sewall.scenarios.study.sample_parser import SampleSpec, SiteAssignments, assign_sites_by_block, parse_samples
from sewall.scenarios.study.snp_parser import parse_snp_group
from sewall.scenarios.study.validation import (
    build_scenario,
    get_rate_priors,
    mark_integer_parameters,
    validate_study_size,
)

_FIELDS = (
    "description",
    "doi",
    "metadata",
    "time_units",
    "generation_time",
    "defaults",
    "genotypes",
    "spectrum",
    *INPUT_OPTION_NAMES,
    "pools",
    "males_per_female",
    "samples",
    "sampled",
    "ignore",
    "loci",
    "exclude_loci",
    "statistics",
    "priors",
    "conditions",
    "derived",
    "demes",
    "migrations",
    "pulses",
    "scenarios",
    "weights",
)


_FIELD_HINTS = {
    "sequence_length": "Put it in the group of SNPs, as in 'loci: {snps: {sequence_length: 1e8}}'.",
    "populations": "Write 'demes'.",
    "parameters": "Write 'priors'.",
    "mutation_rate": "Put it in a group of loci, as in 'loci: {microsatellites: {mutation_rate: 5e-4}}'.",
}


def parse_study(
    document: YamlEntry,
    *,
    name: str,
    directory: Path,
    samples: TableLike | None,
    excluded: YamlEntry,
    options: InputOptions,
) -> Study:
    """Parse a study document and read the files that it names.

    Parameters
    ----------
    document
        The top-level mapping of the study file.
    name
        Name of the study in reports.
    directory
        Base directory of relative paths.
    samples
        A sample table that replaces the one in ``document``.
    excluded
        Names or patterns of loci to exclude, in addition to the document's ``exclude_loci``.
    options
        Validated input options, which extend or replace those in ``document``.
    """
    fields = get_study_fields(document)
    if not fields["spectrum"].is_empty:
        raise fields["spectrum"].build_error(
            "a spectrum file can only be fitted by the method spectrum. Reference tables need the genotypes."
        )
    inputs: dict[str, str] = {}
    table = resolve_sample_table(fields["samples"], samples, directory, inputs)
    merged_options = merge_input_options(fields, options)
    (genotypes,), sites = stream_individuals(
        fields,
        table,
        merged_options,
        lambda selected: iter([_read_genotypes(fields, table, directory, inputs, selected)]),
    )
    reject_polyploids(genotypes, "the simulated individuals are diploid or haploid")
    input_notes = describe_reading(genotypes)
    sample_specs, sample_indices = parse_samples(fields, sites)
    sample_names = tuple(sample.name for sample in sample_specs)
    validate_study_size(
        document.source, sample_count=len(sample_specs), scenario_count=len(fields["scenarios"].get_fields())
    )
    priors = parse_priors(fields)
    exclusions = [*fields["exclude_loci"].get_items(), *excluded.get_items()]
    groups: list[LocusGroup]
    if isinstance(genotypes, Snps):
        if table is not None and (is_male := read_sexes(table, genotypes, merged_options)) is not None:
            genotypes = replace(genotypes, is_male=is_male)
        genotypes, group, notes = parse_snp_group(fields["loci"], exclusions, genotypes, sample_indices, sample_names)
        groups = [group]
    else:
        group_configs = parse_locus_groups(
            fields["loci"], genotypes, match_excluded_loci(exclusions, genotypes), priors.distributions
        )
        groups, notes = build_locus_groups(genotypes, sample_indices, group_configs)
    scenarios, scenario_notes = parse_scenarios(fields, sample_specs, priors, get_rate_priors(groups))
    statistics = [name for group in groups for name in group.list_statistics()]
    patterns = [item.get_text() for item in fields["statistics"].get_items()]
    return Study(
        name=name,
        genotypes=genotypes,
        samples=sample_names,
        sample_indices=sample_indices,
        groups=tuple(groups),
        scenarios=scenarios,
        statistics=tuple(select_statistics(statistics, patterns, fields["statistics"].location)),
        inputs=inputs,
        input_options=options,
        time_units=parse_time_units(fields),
        generation_time=parse_generation_time(fields),
        input_notes=(*input_notes, *notes, *scenario_notes),
    )


def get_study_fields(document: YamlEntry) -> dict[str, YamlEntry]:
    """Return every top-level field of a study file. An absent one is an empty entry."""
    present_fields = document.get_fields(_FIELDS, _FIELD_HINTS)
    return {field: present_fields.get(field, YamlEntry(None, document.source, f"'{field}'")) for field in _FIELDS}


def parse_scenarios(
    fields: Mapping[str, YamlEntry], samples: Sequence[SampleSpec], priors: JointPrior, rate_priors: Mapping[str, Prior]
) -> tuple[tuple[Scenario, ...], list[str]]:
    """Return the scenarios, each with ``rate_priors`` for its mutation parameters, and notes on them."""
    entries = fields["scenarios"].get_fields() or {"history": YamlEntry(None, fields["scenarios"].source, "'history'")}
    priors.validate_names(rate_priors)
    histories = {name: parse_history(fields, entry, samples) for name, entry in entries.items()}
    priors = mark_integer_parameters(priors, histories.values())
    scenarios = [build_scenario(name, entries[name].location, histories[name], priors, rate_priors) for name in entries]
    priors.validate_conditions_used([scenario.priors for scenario in scenarios])
    notes = [*_report_unused_priors(priors, scenarios), *_report_duplicate_scenarios(scenarios)]
    return tuple(_apply_weights(scenarios, fields["weights"])), notes


def merge_input_options(fields: Mapping[str, YamlEntry], options: InputOptions) -> InputOptions:
    """Return the input options in ``fields``, extended or replaced by ``options``."""
    return parse_input_options(*(_parse_input_option(name, fields[name]) for name in INPUT_OPTION_NAMES), options)


def parse_pool_sizes(entry: YamlEntry) -> dict[str, int]:
    """Parse the field ``pools``: the gene copies in each pool, by name."""
    sizes = entry.get_fields()
    return {name: int(size.parse_number(2, MAX_POOL_SIZE, is_integer=True)) for name, size in sizes.items()}


def resolve_path(entry: YamlEntry, directory: Path, *, allow_directory: bool = False) -> Path:
    """Return the existing file that ``entry`` names, relative to ``directory``."""
    return require_file(
        directory / Path(entry.get_text()).expanduser(), entry.location, allow_directory=allow_directory
    )


def _parse_input_option(name: str, entry: YamlEntry) -> InputOptions:
    """Parse the field ``name`` of a study file, which is one of ``INPUT_OPTION_NAMES``."""
    if entry.is_empty:
        return {}
    value = [item.get_text() for item in entry.get_items()] if is_list_option(name) else entry.get_text()
    try:
        return parse_input_options({name: value})
    except InputError as error:
        raise entry.build_error(str(error).replace(format_flag(name), f"'{name}'", 1)) from None


def stream_individuals(
    fields: Mapping[str, YamlEntry],
    table: TableLike | None,
    options: InputOptions,
    read_chunks: Callable[[InputOptions], Iterator[Genotypes | Snps]],
) -> tuple[Iterator[Genotypes | Snps], SiteAssignments]:
    """Return the genotypes of the selected individuals, in the chunks of ``read_chunks(options)``, and their sites."""
    entry = fields["samples"]
    lists_blocks = table is None and entry.is_list
    if lists_blocks or not MISSING_SITE_CODES.isdisjoint(_list_declared_names(fields)):
        options = InputOptions(na_is_site=True) | options
    # A list names every block of the file, and the exclusions refer to these names.
    no_exclusions = InputOptions(exclude_samples=None, exclude_sites=None)
    chunks = read_chunks(options | no_exclusions if lists_blocks else options)
    sites = _read_sites(entry, table, first_chunk := next(chunks), options)
    chunks = itertools.chain([first_chunk], chunks)
    if not lists_blocks or no_exclusions.keys().isdisjoint(options):
        return chunks, sites

    def apply_exclusions(chunk: Genotypes | Snps) -> Genotypes | Snps:
        return read_genotypes(
            replace(chunk, block_names=tuple(item.get_text() for item in entry.get_items())),
            exclude_samples=options.get("exclude_samples"),
            exclude_sites=options.get("exclude_sites"),
            na_is_site=True,
        )

    locations = dict(sites)
    return map(apply_exclusions, chunks), [
        (site, locations[site]) for site in resolve_sites(apply_exclusions(first_chunk))
    ]


def _list_declared_names(fields: Mapping[str, YamlEntry]) -> list[str]:
    """Return the names of the study's demes, and of the samples in ``sampled`` and ``ignore``."""
    entries = [fields["demes"], *fields["scenarios"].get_fields().values()]
    demes = [name for entry in entries for name in entry.get_named_entries()]
    return [*demes, *fields["sampled"].get_fields(), *(item.get_text() for item in fields["ignore"].get_items())]


def _read_genotypes(
    fields: Mapping[str, YamlEntry],
    table: TableLike | None,
    directory: Path,
    inputs: dict[str, str],
    options: InputOptions,
) -> Genotypes | Snps:
    """Read the study's genotypes, and add the checksums of their files to ``inputs``."""
    entry, sex_ratio = fields["genotypes"], fields["males_per_female"]
    if entry.is_empty:
        raise entry.build_error("the study names no genotypes. Add a line such as 'genotypes: flies.gen'.")
    if isinstance(entry.value, Genotypes | Snps):
        genotypes = read_genotypes(entry.value, samples=table, **options)
    else:
        path = resolve_path(entry, directory, allow_directory=True)
        genotypes = read_genotypes(path, pools=parse_pool_sizes(fields["pools"]), samples=table, **options)
        inputs |= {str(file): compute_checksum(file) for file in list_genotype_files(path)}
    return genotypes if sex_ratio.is_empty else replace(genotypes, males_per_female=sex_ratio.parse_number(0.001, 1000))


def resolve_sample_table(
    entry: YamlEntry, table: TableLike | None, directory: Path, inputs: dict[str, str]
) -> TableLike | None:
    """Return ``table`` or else the sample table that ``entry`` names, if any. Add a file's checksum to ``inputs``."""
    if table is not None:
        entry, directory = YamlEntry(table, "--samples"), Path()
    if hasattr(entry.value, "columns"):
        return convert_to_polars(entry.value, "The sample table")
    if entry.is_empty or entry.is_list or entry.is_mapping:
        return None
    path = resolve_path(entry, directory)
    inputs[str(path)] = compute_checksum(path)
    return path


def _read_sites(
    entry: YamlEntry, table: TableLike | None, genotypes: IndividualMetadata, options: InputOptions
) -> SiteAssignments:
    """Return each individual's site, from the sample table, a list of POP block names, or the genotype file."""
    if table is not None:
        return read_sites(table, genotypes, options)
    if entry.is_list and (
        genotypes.block_indices.any() or len(entry.get_items()) == 1 or isinstance(genotypes, Genotypes)
    ):
        return assign_sites_by_block(entry, genotypes)
    sites = resolve_sites(genotypes)
    if entry.is_empty and (genotypes.block_names or not all(map(str.isdecimal, sites))):  # numbers are not deme names
        return [(site, genotypes.source) for site in sites]
    block_hint = "" if isinstance(genotypes, Snps) else "'samples: [Asia, Europe]', with a deme for each POP block, or "
    raise entry.build_error(
        f"the study must say where the samples come from. Give {block_hint}'samples: samples.csv', a table with the "
        "columns sample and site."
    )


def parse_priors(fields: Mapping[str, YamlEntry]) -> JointPrior:
    """Parse the fields ``priors``, ``conditions`` and ``derived``."""
    prior_entries, derived = fields["priors"].get_fields(), fields["derived"].get_fields()
    for name, entry in (*prior_entries.items(), *derived.items()):
        if not re.fullmatch(NAME_PATTERN, name):
            raise entry.build_error(
                f"'{name}' cannot name a parameter. Use letters, digits and underscores, a letter first."
            )
        if name in prior_entries and (entry.is_list or entry.is_mapping):
            raise entry.build_error(
                f"the prior of {name} must be a distribution or a number. Write it as in uniform(10, 100)."
            )
        if name in prior_entries and name in derived:
            raise derived[name].build_error(f"'{name}' has a prior and is also derived. Remove one of the two.")
    lines = fields["conditions"].get_items()
    return JointPrior(
        {name: Prior.parse(entry.get_text(), entry.location) for name, entry in prior_entries.items()},
        tuple(condition for line in lines for condition in Condition.parse(line.get_text(), line.location)),
        {name: entry.parse_expression() for name, entry in derived.items()},
    )


def _report_unused_priors(priors: JointPrior, scenarios: list[Scenario]) -> list[str]:
    """Return a note on unused priors. Raise ``InputError`` if one is named like a mutation parameter."""
    unused = [
        name
        for name in priors.distributions
        if not any(name in scenario.priors.distributions for scenario in scenarios)
    ]
    mutation_fields = {spec.field for marker in get_args(Marker) for spec in get_rate_specs(marker)}
    if misplaced := [name for name in unused if name in mutation_fields]:
        raise InputError(
            f"{priors.distributions[misplaced[0]].source_location}: here {misplaced[0]} has no effect on the loci. "
            f"Move it to their group, as in 'loci: {{microsatellites: {{{misplaced[0]}: ...}}}}'."
        )
    return [f"No scenario uses the prior of {format_list(unused)}."] if unused else []


def _report_duplicate_scenarios(scenarios: list[Scenario]) -> list[str]:
    """Return a note on each pair of identical scenarios, which would split their posterior probability."""
    return [
        f"Scenarios {first.name} and {second.name} are the same, so no data can distinguish them."
        for first, second in itertools.combinations(scenarios, 2)
        if first.history == second.history
    ]


def _apply_weights(scenarios: list[Scenario], weights: YamlEntry) -> list[Scenario]:
    """Return ``scenarios`` with the prior weights given in the field ``weights``."""
    weight_entries, names = weights.get_fields(), [scenario.name for scenario in scenarios]
    for name, entry in weight_entries.items():
        if name not in names:
            raise entry.build_error(f"there is no scenario '{name}'. {suggest_name(name, names)}")
    return [
        replace(scenario, weight=weight_entries[scenario.name].parse_number(1e-6, 1e6))
        if scenario.name in weight_entries
        else scenario
        for scenario in scenarios
    ]
