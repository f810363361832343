"""Reader that converts an unmodified DIYABC project to a study."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import cast

from sewall.abc import Condition, DistributionName, JointPrior, Prior
from sewall.coalescent import SubstitutionModel
from sewall.core import InputError, compute_checksum, format_count, format_list
from sewall.data import Genotypes, IndividualMetadata, Inheritance, Sampling, Snps
from sewall.formats import (
    DiyabcHeader,
    HeaderGroup,
    HeaderLocus,
    HeaderPrior,
    HeaderScenario,
    InputOptions,
    YamlEntry,
    describe_reading,
    read_genotypes,
    read_header,
    require_file,
)
from sewall.scenarios.loci.base import LocusGroup
from sewall.scenarios.loci.builder import LocusGroupConfig, build_locus_groups
from sewall.scenarios.loci.mutation import MutationRate, RateSpec, get_rate_specs
from sewall.scenarios.loci.rare_alleles import MinorAlleleThreshold
from sewall.scenarios.loci.snp_filters import SnpFilterConfig, build_snp_group
from sewall.scenarios.study.locus_parser import match_excluded_loci
from sewall.scenarios.study.model import Study
from sewall.scenarios.study.snp_parser import match_excluded_snps
from sewall.scenarios.study.validation import (
    build_scenario,
    get_rate_priors,
    mark_integer_parameters,
    validate_study_size,
)

HEADER_FILE_NAMES = ("headerRF.txt", "header.txt")  # DIYABC takes the first that exists

_DISTRIBUTIONS: dict[str, DistributionName] = {
    "UN": "uniform",
    "LU": "log_uniform",
    "NO": "normal",
    "LN": "log_normal",
    "GA": "gamma",
}


def read_diyabc_project(path: Path, excluded: YamlEntry, options: InputOptions) -> Study:
    """Read the project whose header is at ``path``, without the loci that ``excluded`` names."""
    header = read_header(path)
    data_path = require_file(path.parent / PureWindowsPath(header.data_file).name, f"{path}, line 1")
    header_options: InputOptions = {"markers": "microsatellites"} if header.loci else {}
    header_options["na_is_site"] = True  # samples are matched by position
    genotypes = read_genotypes(data_path, **header_options | options)
    sample_count = int(genotypes.block_indices.max()) + 1
    validate_study_size(str(path), sample_count=sample_count, scenario_count=len(header.scenarios))
    for scenario in header.scenarios:
        _validate_sample_count(scenario, genotypes, sample_count)
    samples = tuple(f"sample {sample_number}" for sample_number in range(1, sample_count + 1))
    groups, notes = _build_groups(path, header, genotypes, samples, excluded.get_items())
    priors = mark_integer_parameters(_convert_priors(header), (scenario.history for scenario in header.scenarios))
    scenarios = [
        build_scenario(scenario.name, scenario.location, scenario.history, priors, get_rate_priors(groups))
        for scenario in header.scenarios
    ]
    return Study(
        name=path.resolve().parent.name,
        genotypes=genotypes,
        samples=samples,
        sample_indices=genotypes.block_indices,
        groups=tuple(groups),
        scenarios=tuple(
            replace(
                scenario,
                weight=weight * (1 if header.redraws_on_failure else scenario.priors.compute_acceptance_rate()),
            )
            for scenario, weight in zip(scenarios, _compute_scenario_weights(header.scenarios), strict=True)
        ),
        statistics=tuple(name for group in groups for name in group.list_statistics()),
        inputs={str(file): compute_checksum(file) for file in (path, data_path)},
        input_options=options,
        input_notes=(*describe_reading(genotypes), *notes),
    )


def _build_groups(
    path: Path, header: DiyabcHeader, genotypes: Genotypes | Snps, samples: tuple[str, ...], exclusions: list[YamlEntry]
) -> tuple[list[LocusGroup], list[str]]:
    """Return the locus groups that ``header`` describes, and notes on the assumptions made."""
    if isinstance(genotypes, Snps) and header.snps:
        group, notes = build_snp_group(
            genotypes,
            genotypes.block_indices,
            samples,
            replace(build_snp_config(header, genotypes), excluded=match_excluded_snps(exclusions, genotypes)),
        )
        return [group], notes
    if isinstance(genotypes, Genotypes) and header.loci:
        configs, notes = build_group_configs(header, genotypes, match_excluded_loci(exclusions, genotypes))
        groups, exclusion_notes = build_locus_groups(genotypes, genotypes.block_indices, configs)
        return groups, notes + exclusion_notes
    marker_description = "SNPs" if isinstance(genotypes, Snps) else "microsatellites or sequences"
    raise InputError(
        f"{path}: {genotypes.source} holds {marker_description}, but the header describes none. Check its first line."
    )


def build_snp_config(header: DiyabcHeader, snps: Snps) -> SnpFilterConfig:
    """Return DIYABC's SNP settings: Hudson's ascertainment, the file's minor allele threshold, and no other filter."""
    counts_by_inheritance = sum(
        (Counter({snp_line.inheritance: snp_line.count}) for snp_line in header.snps), Counter[Inheritance]()
    )
    threshold = MinorAlleleThreshold(snps.min_frequency, snps.min_allele_count)
    first_snp_number = min(snp_line.start for snp_line in header.snps)
    return SnpFilterConfig(
        gene_copies="both",
        ascertainment="hudson",
        threshold=threshold,
        max_missing=1.0,
        window=0,
        counts_by_inheritance=dict(counts_by_inheritance),
        first_snp_number=first_snp_number,
    )


def build_group_configs(
    header: DiyabcHeader, genotypes: Genotypes, excluded: Collection[int] = ()
) -> tuple[list[LocusGroupConfig], list[str]]:
    """Return the header's locus groups without the locus indices in ``excluded``, and notes on locus matching."""
    loci, notes = _match_loci(header, genotypes)
    loci = [replace(locus, group=0) if locus_index in excluded else locus for locus_index, locus in enumerate(loci)]
    return _convert_groups(header, genotypes, loci), notes


def _validate_sample_count(scenario: HeaderScenario, genotypes: IndividualMetadata, sample_count: int) -> None:
    """Raise ``InputError`` unless ``scenario`` has one sampling event for each of the ``sample_count`` POP blocks."""
    samplings = scenario.history.get_events(Sampling)
    if len(samplings) != sample_count:
        location = samplings[sample_count].time.location if len(samplings) > sample_count else scenario.location
        raise InputError(
            f"{location}: scenario {scenario.name} has {format_count(len(samplings), 'sample')}, but "
            f"{genotypes.source} has {format_count(sample_count, 'POP block')}. Write one sample line for each block, "
            "and check that the data file is not truncated."
        )


def _compute_scenario_weights(scenarios: list[HeaderScenario]) -> list[float]:
    """Validate the scenarios' names and prior probabilities, and return their weights."""
    names = [scenario.name for scenario in scenarios]
    for index, scenario in enumerate(scenarios):
        if scenario.name in names[:index]:
            raise InputError(f"{scenario.location}: there is already a scenario {scenario.name}. Renumber this one.")
        if scenario.weight is not None and scenario.weight <= 0:
            raise InputError(
                f"{scenario.location}: the prior probability is not above 0. Raise it, or remove the scenario."
            )
    weights = [scenario.weight or 1 / len(scenarios) for scenario in scenarios]
    # 0.333, 0.333 and 0.334 mean equal weights.
    return [1.0] * len(weights) if max(weights) < 1.01 * min(weights) else weights


def _convert_priors(header: DiyabcHeader) -> JointPrior:
    """Return the priors and conditions of the header's historical parameters."""
    conditions = [condition for line in header.conditions for condition in Condition.parse(line.text, line.location)]
    priors = JointPrior(
        {name: _convert_prior(distribution) for name, distribution in header.priors.items()}, tuple(conditions)
    )
    priors.validate_names()
    return priors


def _convert_prior(distribution: HeaderPrior) -> Prior:
    """Convert a DIYABC distribution to a prior, which is constant if the distribution is degenerate."""
    if not distribution.has_range:
        return Prior.from_constant(distribution.high, distribution.location)
    name, location = _DISTRIBUTIONS[distribution.code], distribution.location
    if distribution.code in ("UN", "LU"):
        return Prior(name, distribution.low, distribution.high, 0.0, 0.0, source_location=location)
    if (mean := distribution.mean) is None:
        raise InputError(f"{location}: the mean of this {distribution.code} prior is not a number. Give it one.")
    if distribution.code == "GA" and min(mean, distribution.dispersion) < 1e-12:
        return Prior.from_constant(mean, location)
    return Prior(name, distribution.low, distribution.high, mean, distribution.dispersion, source_location=location)


def _match_loci(header: DiyabcHeader, genotypes: Genotypes) -> tuple[list[HeaderLocus], list[str]]:
    """Return the header's entry for each locus of ``genotypes``, matched by name, or by position with a note."""

    def normalise_name(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    if len(header.loci) != len(genotypes.loci):
        raise InputError(
            f"{header.loci[-1].location}: the header describes {format_count(len(header.loci), 'locus', 'loci')}, but "
            f"{genotypes.source} has {len(genotypes.loci)}. Describe each one, in group G0 to exclude it."
        )
    header_loci = {normalise_name(locus.name): locus for locus in header.loci}
    names = [normalise_name(locus.name) for locus in genotypes.loci]
    if len(set(names)) == len(names) and header_loci.keys() == set(names):
        return [header_loci[name] for name in names], []
    for locus, name in zip(header.loci, names, strict=True):
        if normalise_name(locus.name) != name and normalise_name(locus.name) in names:
            raise InputError(
                f"{locus.location}: {locus.name} is at another position in {genotypes.source}, and other names do "
                "not match at all. Give the loci the same names in both files."
            )
    return header.loci, ["The header and the data name the loci differently; they are matched by position."]


def _convert_groups(header: DiyabcHeader, genotypes: Genotypes, loci: list[HeaderLocus]) -> list[LocusGroupConfig]:
    """Check the header's ``loci`` against ``genotypes``, and convert each group except G0, the excluded loci."""
    members: dict[int, dict[int, HeaderLocus]] = {}
    for locus_index, (header_locus, data_locus) in enumerate(zip(loci, genotypes.loci, strict=True)):
        if header_locus.group == 0:
            continue
        is_same_marker = header_locus.marker == data_locus.marker or not genotypes.is_called(locus_index).any()
        if not is_same_marker or data_locus.inheritance not in (None, header_locus.inheritance):
            raise InputError(
                f"{header_locus.location}: {header_locus.name} is a {header_locus.marker} of type "
                f"{header_locus.inheritance} here, but a {data_locus.marker} of type {data_locus.inheritance or 'A'} "
                f"in {data_locus.location}. Correct one of the two."
            )
        if header_locus.group not in header.groups:
            raise InputError(
                f"{header_locus.location}: group G{header_locus.group} has no priors. Add them under 'group priors' "
                "or, if the header is truncated, copy it again."
            )
        members.setdefault(header_locus.group, {})[locus_index] = header_locus
    return [
        _convert_group(group_number, header.groups[group_number], members[group_number])
        for group_number in sorted(members)
    ]


def _convert_group(group_number: int, group: HeaderGroup, loci: dict[int, HeaderLocus]) -> LocusGroupConfig:
    """Convert one header group, whose members ``loci`` are keyed by locus index."""
    marker, *other_markers = {locus.marker for locus in loci.values()}
    if other_markers:
        raise InputError(
            f"{group.location}: G{group_number} holds microsatellites and sequences. Give each their own group."
        )
    model_name, percent_invariant, site_shape = group.model or ("K2P", 0.0, 0.0)
    model = cast(SubstitutionModel, model_name)
    specs = get_rate_specs(marker, model)
    missing = [
        line for spec in specs for line in (f"MEAN{spec.keyword}", f"GAM{spec.keyword}") if line not in group.priors
    ]
    if marker == "sequence" and group.model is None:
        missing.append("MODEL")
    if missing:
        raise InputError(
            f"{group.location}: G{group_number} lacks {format_list(missing)}. Add the lines or, if the header is "
            "truncated, copy it again."
        )
    if not (0 <= percent_invariant < 100 and site_shape >= 0):
        raise InputError(f"{group.location}: the MODEL line needs a percentage below 100 and a shape of 0 or more.")
    return LocusGroupConfig(
        number=group_number,
        inheritance={locus_index: locus.inheritance for locus_index, locus in loci.items()},
        rates=tuple(_convert_rate(spec, group_number, group) for spec in specs),
        motif_lengths={locus_index: locus.motif for locus_index, locus in loci.items()},
        state_counts={locus_index: locus.range for locus_index, locus in loci.items()},
        locations={locus_index: locus.location for locus_index, locus in loci.items()},
        diyabc_ladders=True,
        model=model,
        invariant_fraction=percent_invariant / 100,
        site_shape=site_shape,
    )


def _convert_rate(spec: RateSpec, group_number: int, group: HeaderGroup) -> MutationRate:
    """Convert the MEAN and GAM lines of one mutation parameter."""
    mean, per_locus = group.priors[f"MEAN{spec.keyword}"], group.priors[f"GAM{spec.keyword}"]
    shape = per_locus.dispersion if per_locus.dispersion > 0.001 else 0.0
    high = min(per_locus.high, spec.max_value)
    return MutationRate(
        name=f"{spec.column}_{group_number}", prior=_convert_prior(mean), shape=shape, low=per_locus.low, high=high
    ).validate(spec)
