"""Conversion of a DIYABC project to an equivalent study file."""

import statistics
from typing import Any

from sewall.core import InputError
from sewall.data import Genotypes, Sampling, Snps
from sewall.formats import DiyabcHeader
from sewall.scenarios.demes_document import Document, describe_demes, factor_common_fields
from sewall.scenarios.loci.builder import LocusGroupConfig
from sewall.scenarios.loci.mutation import get_rate_specs
from sewall.scenarios.study.diyabc import build_group_configs, build_snp_config
from sewall.scenarios.study.model import Scenario, Study
from sewall.scenarios.study.validation import draw_validation_values


def build_study_document(study: Study, header: DiyabcHeader) -> Document:
    """Return the study-file fields, except ``genotypes``, of a ``study`` that was read from ``header``."""
    histories = {
        scenario.name: describe_demes(scenario.history, _name_demes(scenario), draw_validation_values(scenario))
        for scenario in study.scenarios
    }
    common, differences = factor_common_fields(histories)
    distributions = {
        name: prior for scenario in study.scenarios for name, prior in scenario.priors.distributions.items()
    }
    weights = {scenario.name: round(scenario.weight, 6) for scenario in study.scenarios}
    document = {
        **_describe_samples(study),
        "priors": {name: str(distributions[name]) for name in header.priors if name in distributions},
        "conditions": list(
            dict.fromkeys(str(condition) for scenario in study.scenarios for condition in scenario.priors.conditions)
        ),
        **(
            _describe_snps(header, study.genotypes)
            if isinstance(study.genotypes, Snps)
            else _describe_loci(header, study.genotypes)
        ),
        "demes": common,
        "scenarios": differences,
        "weights": weights if len(set(weights.values())) > 1 else {},
    }
    return {field: value for field, value in document.items() if value}


def _name_demes(scenario: Scenario) -> list[str]:
    """Name each population after its first sample, so that a sample has the same deme in every scenario."""
    first_sample = {
        sampling.population: sampling.sample for sampling in reversed(scenario.history.get_events(Sampling))
    }
    return [
        f"pop{first_sample[population] + 1}" if population in first_sample else f"ghost{population + 1}"
        for population in range(len(scenario.history.populations))
    ]


def _describe_samples(study: Study) -> Document:
    """Return the fields ``samples`` and ``sampled``. Raise ``InputError`` if they differ between scenarios."""

    def list_samplings(scenario: Scenario) -> list[tuple[str, str]]:
        names = _name_demes(scenario)
        return [(names[sampling.population], str(sampling.time)) for sampling in scenario.history.get_events(Sampling)]

    samples = list_samplings(study.scenarios[0])
    if mismatched := next((scenario for scenario in study.scenarios if list_samplings(scenario) != samples), None):
        raise InputError(
            f"{mismatched.location}: scenario {mismatched.name} has other sampling times or populations than the "
            "first, but a study file defines them once for all scenarios. Make them equal, or run the project without "
            "converting it."
        )
    demes = [deme for deme, _ in samples]
    names = [
        deme if demes.count(deme) == 1 else f"sample{sample_number}" for sample_number, deme in enumerate(demes, 1)
    ]
    sampling_entries = {
        name: {"deme": deme, "time": int(time) if time.isdecimal() else time}
        for name, (deme, time) in zip(names, samples, strict=True)
        if name != deme or time != "0"
    }
    return {"samples": names, "sampled": sampling_entries}


def _describe_snps(header: DiyabcHeader, snps: Snps) -> Document:
    """Return the field ``loci`` of a SNP project."""
    config = build_snp_config(header, snps)
    threshold_fields = {"maf": snps.min_frequency} if snps.pool_sizes is None else {"mrc": snps.min_allele_count}
    filter_fields = {
        "gene_copies": config.gene_copies,
        "max_missing": config.max_missing,
        "window": config.window,
        "first": config.counts_by_inheritance,
        "from": config.first_snp_number,
    }
    return {"loci": {"snps": {"ascertainment": config.ascertainment, **threshold_fields, **filter_fields}}}


def _describe_loci(header: DiyabcHeader, genotypes: Genotypes) -> Document:
    """Return the fields ``loci`` and ``exclude_loci`` of a microsatellite or sequence project."""
    configs, _ = build_group_configs(header, genotypes)
    unused = [
        locus.name
        for index, locus in enumerate(genotypes.loci)
        if not any(index in config.inheritance for config in configs)
    ]
    return {
        "loci": {f"G{config.number}": _describe_group(config, genotypes) for config in configs},
        "exclude_loci": unused,
    }


def _describe_group(config: LocusGroupConfig, genotypes: Genotypes) -> Document:
    """Return one entry of ``loci``. A per-locus field is written as its most frequent value and the exceptions."""

    def compress_per_locus(values: Any) -> Any:
        mode = statistics.mode(values.values())
        exceptions = {genotypes.loci[index].name: value for index, value in values.items() if value != mode}
        return {"*": mode, **exceptions} if exceptions else mode

    marker = genotypes.loci[next(iter(config.inheritance))].marker
    group: Document = {
        "names": [genotypes.loci[index].name for index in config.inheritance],
        "type": compress_per_locus(config.inheritance),
    }
    if marker == "microsatellite":
        group |= {
            "motif": compress_per_locus(config.motif_lengths),
            "range": compress_per_locus(config.state_counts),
            "ladder": "diyabc",
        }
    else:
        group |= {"model": config.model, "invariant": config.invariant_fraction, "site_shape": config.site_shape}
    for spec, rate in zip(get_rate_specs(marker, config.model), config.rates, strict=True):
        group[spec.field] = {"mean": str(rate.prior), "shape": rate.shape} | (
            {"min": rate.low, "max": rate.high} if rate.shape else {}
        )
    return group
