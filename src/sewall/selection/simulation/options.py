"""Resolution of the options of ``selection simulate`` into founders, a protocol and targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

from sewall.core import (
    InputError,
    Workers,
    format_flag,
    parse_integers,
    validate_choice,
    validate_integer_range,
    validate_range,
)
from sewall.forward import Founders, SelectedLoci, Stock, build_uniform_map, generate_founders
from sewall.selection.simulation.config import MAX_GENERATIONS, Protocol, RegimeName
from sewall.selection.simulation.io.founders import read_founders
from sewall.selection.simulation.io.mimicree import (
    read_effect_sizes,
    read_fitness_function,
    read_migration,
    read_population_sizes,
    read_selected_loci,
    read_selection_regime,
    read_sexes,
)
from sewall.selection.simulation.io.regions import read_mask, read_recombination_map
from sewall.selection.simulation.option_types import EXPERIMENT_DEFAULTS

# For each schedule file option: the field of ``Protocol`` that it sets, and its reader.
_SCHEDULE_READERS: dict[str, tuple[str, Callable[[Path], object]]] = {
    "population_sizes": ("size_changes", read_population_sizes),
    "migration": ("migrants", read_migration),
    "selection_regime": ("kept_changes", read_selection_regime),
    "fitness_function": ("curves", read_fitness_function),
}
FILE_OPTIONS = ("founders", "recombination_map", "mask", "sexes", "selected_loci", "effect_sizes", *_SCHEDULE_READERS)
TARGETS_CONTENT_KEY = "selected loci"  # stored in result.json, so it must not change

_TRAIT_OPTIONS = ("effect_shape", "effect_sizes", "heritability")
_OPTIONS_BY_REGIME: dict[RegimeName, tuple[str, ...]] = {
    "sweep": ("s", "dominance", "selected_loci"),
    "truncating": (*_TRAIT_OPTIONS, "kept", "selection_regime"),
    "stabilising": (*_TRAIT_OPTIONS, "optimum", "width", "fitness_function"),
}
_GENERATED_FOUNDER_OPTIONS = ("snps", "haplotypes", "chromosomes", "length", "ld_distance")
_RANDOM_TARGET_OPTIONS = ("targets", "min_start", "max_start")
# For each option: the options that have no effect when it is set.
_OVERRIDDEN_OPTIONS = {
    "founders": (*_GENERATED_FOUNDER_OPTIONS, "outbred"),
    "recombination_map": ("recombination_rate",),
    "sexes": ("separate_sexes", "selfing"),
    "migration": ("migrants",),
    "sample_at": ("generations", "sample_every"),
    "exact_counts": ("coverage", "unevenness"),
    "haploid": ("dominance",),
    "selected_loci": (*_RANDOM_TARGET_OPTIONS, "s", "dominance"),
    "effect_sizes": (*_RANDOM_TARGET_OPTIONS, "effect_shape"),
    "selection_regime": ("kept",),
    "fitness_function": ("optimum", "width"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class ExperimentSetup:
    """The resolved inputs of a simulated experiment."""

    founders: Founders
    founder_config: Stock | None  # None if the founders were supplied
    protocol: Protocol
    targets: SelectedLoci | None  # None if the targets are sampled at random
    regimes: list[RegimeName]  # regimes compatible with the options; protocol.regime is the first
    notes: list[str]


def resolve_options(options: Mapping[str, Any], seed: int, workers: Workers | None = None) -> ExperimentSetup:
    """Read the input files and build the experiment's setup. ``seed`` determines generated founders.

    An option that differs from its default but would have no effect raises ``InputError``.
    """
    changed_options = [name for name, value in options.items() if value != EXPERIMENT_DEFAULTS[name]]
    _reject_overridden_options(changed_options)
    regimes = _find_compatible_regimes(options["regime"], changed_options)
    protocol_fields = _build_protocol_fields(options, regimes[0])

    founder_config = _build_founder_config(options) if options["founders"] is None else None
    founders, notes = (
        (generate_founders(founder_config, seed, workers), [])
        if founder_config
        else _load_founders(options["founders"])
    )
    if options["haploid"]:
        founders = founders.to_haploid()
    if options["population_size"] is None and not founder_config:
        protocol_fields["population_size"] = len(founders.individuals)
    if options["mask"] is not None:
        is_masked = read_mask(Path(options["mask"]), founders.sites)
        if is_masked.all():
            raise InputError(f"{options['mask']} masks every SNP. It should list the regions to leave out.")
        founders = founders.select_snps(~is_masked)
        notes.append(f"The mask leaves out {is_masked.sum():,} of {len(is_masked):,} SNPs.")

    if options["recombination_map"] is not None:
        has_sexes = protocol_fields["males"] is not None and founders.ploidy == 2
        map_path = Path(options["recombination_map"])
        map_positions, map_notes = read_recombination_map(map_path, founders.sites, has_sexes=has_sexes)
        founders = replace(founders, map_positions=map_positions)
        notes += map_notes
    elif "recombination_rate" in changed_options or not isinstance(options["founders"], Founders):
        validate_range("The recombination rate in cM/Mb", options["recombination_rate"], 0, 10_000)
        founders = replace(founders, map_positions=build_uniform_map(founders.sites, options["recombination_rate"]))

    if targets := _load_targets(options, founders):
        protocol_fields["targets"] = len(targets.snp_indices)
    return ExperimentSetup(
        founders=founders,
        founder_config=founder_config,
        protocol=Protocol(**protocol_fields),
        targets=targets,
        regimes=regimes,
        notes=notes,
    )


def _reject_overridden_options(changed_options: list[str]) -> None:
    """Raise ``InputError`` if one of ``changed_options`` overrides another."""
    for option in changed_options:
        if overridden := [name for name in _OVERRIDDEN_OPTIONS.get(option, ()) if name in changed_options]:
            raise InputError(
                f"{_format_option(overridden[0])} has no effect beside {_format_option(option)}. Leave one of them out."
            )


def _format_option(option: str) -> str:
    """Return the name of ``option`` for an error message."""
    return "a file of founders" if option == "founders" else format_flag(option)


def _find_compatible_regimes(requested_regime: RegimeName | None, changed_options: list[str]) -> list[RegimeName]:
    """Return ``[requested_regime]`` or, if it is None, the regimes to which all ``changed_options`` apply."""
    if requested_regime is not None:
        validate_choice("regime", requested_regime, get_args(RegimeName))
    candidates = [requested_regime] if requested_regime else list(_OPTIONS_BY_REGIME)
    restricting_option = f"--regime {requested_regime}"
    for option in changed_options:
        option_regimes = [regime for regime, names in _OPTIONS_BY_REGIME.items() if option in names]
        if not option_regimes:
            continue
        remaining = [regime for regime in candidates if regime in option_regimes]
        if not remaining:
            raise InputError(
                f"{_format_option(option)} belongs to --regime {' or '.join(option_regimes)}, and so has no effect "
                f"beside {restricting_option}. Leave one of them out."
            )
        if remaining != candidates:
            candidates, restricting_option = remaining, _format_option(option)
    return candidates


def _build_protocol_fields(options: Mapping[str, Any], regime: str) -> dict[str, Any]:
    """Return the keyword arguments of ``Protocol``. Most options map to the field of the same name."""
    generations = _resolve_generations(options)
    protocol_fields = {
        field.name: options[field.name] for field in fields(Protocol) if options.get(field.name) is not None
    }
    protocol_fields |= {
        "regime": regime,
        "generations": generations,
        "start_frequencies": (options["min_start"], options["max_start"]),
        "h": options["dominance"],
        "males": 0.5 if options["separate_sexes"] else None,
        "migrants": tuple(
            (generation, options["migrants"]) for generation in range(1, generations[-1] + 1) if options["migrants"]
        ),
    }
    if options["sexes"] is not None:
        protocol_fields |= read_sexes(Path(options["sexes"]))
    for option, (field, read) in _SCHEDULE_READERS.items():
        if options[option] is not None:
            protocol_fields[field] = read(Path(options[option]))
    return protocol_fields


def _resolve_generations(options: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the sequenced generations, from ``sample_at`` or from ``generations`` and ``sample_every``."""
    if options["sample_at"] is not None:
        generations = parse_integers("sample_at", options["sample_at"], minimum=0, example="0,15,37,59")
        validate_integer_range("The last generation to sequence", generations[-1], 0, MAX_GENERATIONS)
        return tuple(generations)
    last_generation, step = options["generations"], options["sample_every"]
    validate_integer_range("The number of generations", last_generation, 1, MAX_GENERATIONS)
    validate_integer_range("The number of generations between samples", step, 1, MAX_GENERATIONS)
    return (*range(0, last_generation, step), last_generation)


def _build_founder_config(options: Mapping[str, Any]) -> Stock:
    return Stock(**{name: options[name] for name in _GENERATED_FOUNDER_OPTIONS}, inbred=not options["outbred"])


def _load_founders(source: Any) -> tuple[Founders, list[str]]:
    """Return the founders from a ``Founders`` object or a path, with the reader's notes."""
    return (source, []) if isinstance(source, Founders) else read_founders(Path(source))


def _load_targets(options: Mapping[str, Any], founders: Founders) -> SelectedLoci | None:
    """Read the targets from ``selected_loci`` or ``effect_sizes``; return None if neither is set."""
    if options["selected_loci"] is not None:
        return read_selected_loci(Path(options["selected_loci"]), founders.sites)
    if options["effect_sizes"] is not None:
        return read_effect_sizes(Path(options["effect_sizes"]), founders.sites)
    return None
