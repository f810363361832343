"""The options of ``sewall traits simulate``, and their conversion to the dynamics of each species."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from sewall.core import (
    InputError,
    NumberList,
    create_generator,
    format_flag,
    format_list,
    parse_numbers,
    stored_as,
    to_stored_dict,
    validate_choice,
    validate_integer_range,
    validate_limit,
    validate_range,
)
from sewall.traits.simulation.radiation import RadiationModel
from sewall.traits.simulation.speciation import SpeciesDynamics

OptimaMode = Literal["stabilising", "diverging", "niche_filling"]
MigrationMode = Literal["plateau", "differentiation", "none"]

MAX_EPOCH_COUNT, MAX_STEP_COUNT, MAX_INDIVIDUAL_COUNT = 10, 1000, 2000
MAX_REPLICATE_COUNT = 100_000
MAX_VALUE_COUNT = 50_000_000  # simulated values held in memory, over all replicates

_MAX_MAGNITUDE = 1e15
_MAX_STIFFNESS = 1e7  # a rate times the duration of an epoch
_DEFAULT_SHIFTS, _DEFAULT_SLOPES, _DEFAULT_NICHE_WIDTH, _DEFAULT_C_DIFFERENTIATION = (4.0, -2.0), (0.1, -0.05), 3.0, 0.1


@dataclass(frozen=True, kw_only=True)
class RadiationConfig:
    """The options of a radiation, as documented in ``simulate``. Call ``resolve`` before ``build_radiation``."""

    alpha: float = field(default=0.1, metadata=stored_as("alpha"))
    sigma2: float = field(default=0.01, metadata=stored_as("sigma2"))
    m0: float = field(default=0.5, metadata=stored_as("m0"))
    c: NumberList = field(default=0.2, metadata=stored_as("c"))
    optima: OptimaMode = field(default="stabilising", metadata=stored_as("optima"))
    shifts: NumberList | None = field(default=None, metadata=stored_as("shifts"))
    approach: float | None = field(default=None, metadata=stored_as("approach"))
    slopes: NumberList | None = field(default=None, metadata=stored_as("slopes"))
    niche_width: float | None = field(default=None, metadata=stored_as("niche_width"))
    niche_time: float | None = field(default=None, metadata=stored_as("niche_time"))
    migration: MigrationMode = field(default="plateau", metadata=stored_as("migration"))
    plateau: float = field(default=0.0, metadata=stored_as("plateau"))
    c_differentiation: float | None = field(default=None, metadata=stored_as("c_differentiation"))
    c_spread: float = field(default=0.0, metadata=stored_as("c_spread"))
    threshold: float = field(default=1e-4, metadata=stored_as("threshold"))
    epochs: int = field(default=6, metadata=stored_as("epochs"))
    start: float = field(default=0.0, metadata=stored_as("start"))
    start_sd: float = field(default=0.0, metadata=stored_as("start_sd"))
    first_optimum: float | None = field(default=None, metadata=stored_as("first_optimum"))
    steps: int = field(default=40, metadata=stored_as("steps"))
    individuals: int = field(default=30, metadata=stored_as("individuals"))
    individual_sd: float = field(default=0.5, metadata=stored_as("individual_sd"))
    bimodal: bool = field(default=False, metadata=stored_as("bimodal"))

    def resolve(self, rates: Mapping[str, Any]) -> Self:
        """Return a validated copy with the given ``rates`` (alpha, sigma2, m0 and c), and with number lists parsed."""
        config = replace(self, **rates)
        config = replace(
            config,
            c=parse_numbers("c", config.c),
            shifts=None if config.shifts is None else parse_numbers("shifts", config.shifts),
            slopes=None if config.slopes is None else parse_numbers("slopes", config.slopes),
        )
        config._validate()
        return config

    def _validate(self) -> None:
        validate_choice("kind of optima", self.optima, get_args(OptimaMode))
        validate_choice("kind of migration", self.migration, get_args(MigrationMode))
        validate_integer_range("The number of epochs", self.epochs, 1, MAX_EPOCH_COUNT)
        validate_integer_range("The number of steps", self.steps, 1, MAX_STEP_COUNT)
        validate_integer_range("The number of individuals", self.individuals, 0, MAX_INDIVIDUAL_COUNT)
        validate_range("c_spread", self.c_spread, 0, 3)
        for name, value in to_stored_dict(self).items():
            if name not in ("optima", "migration") and value is not None:
                is_signed = name in ("shifts", "slopes", "start", "first_optimum")
                for number in parse_numbers(name, value):
                    validate_range(name, number, -_MAX_MAGNITUDE * is_signed, _MAX_MAGNITUDE)
        if not 0 < self.threshold < self.m0:
            raise InputError(
                f"The threshold of speciation is {self.threshold:g}, but must lie between 0 and m0, {self.m0:g}. "
                "For no migration, give --migration none."
            )
        if self.bimodal and (self.m0 > 0.5 or not self.individuals):
            raise InputError(
                "With --bimodal, m0 is a fraction of each sample. Give --individuals above 0 and m0 <= 0.5."
            )
        self._reject_unused_options()

    def _reject_unused_options(self) -> None:
        """Raise ``InputError`` for an option that has no effect with the selected optima and migration."""
        is_niche_filling, uses_differentiation = self.optima == "niche_filling", self.migration == "differentiation"
        requirements = {
            "shifts": (not is_niche_filling, "other --optima"),
            "slopes": (not is_niche_filling, "other --optima"),
            "approach": (self.optima == "stabilising" or self.shifts is not None, "--shifts"),
            "niche_width": (is_niche_filling, "--optima niche_filling"),
            "niche_time": (
                is_niche_filling and uses_differentiation,
                "--optima niche_filling and --migration differentiation",
            ),
            "c_differentiation": (uses_differentiation, "--migration differentiation"),
        }
        options = to_stored_dict(self)
        for name, (has_effect, required_options) in requirements.items():
            if options[name] is not None and not has_effect:
                raise InputError(f"{format_flag(name)} would have no effect. Leave it out, or give {required_options}.")

    @property
    def resolved_niche_width(self) -> float:
        return _DEFAULT_NICHE_WIDTH if self.niche_width is None else self.niche_width

    def build_radiation(self, seed: int) -> RadiationModel:
        """Return the model of all species. ``seed`` determines the variation of ``c`` among them."""
        species_count = 2**self.epochs - 1
        decays = np.resize(parse_numbers("c", self.c), species_count)
        decays *= np.exp(self.c_spread * create_generator(seed, "decays").standard_normal(species_count))
        build_dynamics = functools.cache(self._build_dynamics)
        return RadiationModel(
            dynamics=[
                build_dynamics((species_index + 1).bit_length(), decay)
                for species_index, decay in enumerate(decays.tolist())
            ],
            alpha=self.alpha,
            sigma2=self.sigma2,
            first_optimum=0.0 if self.first_optimum is None else self.first_optimum - self.start,
            start_sd=self.start_sd,
            step_count=self.steps,
        )

    def _build_dynamics(self, epoch: int, c: float) -> SpeciesDynamics:
        """Return the dynamics of a species in ``epoch``, counted from 1, whose migration decays at the rate ``c``."""
        default_c_differentiation = _DEFAULT_C_DIFFERENTIATION * (self.migration == "differentiation")
        dynamics = SpeciesDynamics(
            shifts=_parse_pair("shifts", self.shifts, _DEFAULT_SHIFTS if self.optima == "stabilising" else (0, 0)),
            approach_rate=self.approach,
            slopes=_parse_pair("slopes", self.slopes, _DEFAULT_SLOPES if self.optima == "diverging" else (0, 0)),
            m0=self.m0,
            plateau=self.plateau,
            c=c,
            c_differentiation=default_c_differentiation if self.c_differentiation is None else self.c_differentiation,
        )
        if self.optima == "niche_filling":
            slope = (
                self.resolved_niche_width / 2**epoch / (self.niche_time or dynamics.find_speciation_age(self.threshold))
            )
            dynamics = replace(dynamics, slopes=(slope, -slope))
        duration = dynamics.find_speciation_age(self.threshold)
        if duration * max(self.alpha, self.m0) > _MAX_STIFFNESS:
            raise InputError(
                f"An epoch lasts {duration:.3g}, and alpha or m0 times that is over the limit of {_MAX_STIFFNESS:g}. "
                "Give lower rates, or a higher --c."
            )
        return replace(dynamics, duration=duration, m0=self.m0 * (self.migration != "none"))

    def compute_disparity_limit(self, radiation: RadiationModel) -> float | None:
        """Return the asymptotic disparity under niche filling; None for other optima or unequal epoch durations."""
        has_equal_epochs = (
            len(set(parse_numbers("c", self.c))) == 1 and not self.c_spread and self.migration != "differentiation"
        )
        if self.optima != "niche_filling" or not has_equal_epochs or not self.alpha:
            return None
        first_species = radiation.species[0]
        added_variance = first_species.moments.variances[:, -1].sum()
        decayed_fraction = -math.expm1(-2 * self.alpha * first_species.ages[-1])
        return self.resolved_niche_width**2 / 3 + float(added_variance) / decayed_fraction


@dataclass(frozen=True, kw_only=True)
class TreeConfig:
    """The options of a simulation on a tree, as documented in ``simulate``."""

    model: str | None = field(default=None, metadata=stored_as("model"))
    parameters: str | Mapping[str, float] | None = field(default=None, metadata=stored_as("parameters"))
    clades: str | None = field(default=None, metadata=stored_as("clades"))
    gene_flow: Literal["before_split", "after_split"] = field(default="before_split", metadata=stored_as("gene_flow"))
    tree_number: int | None = field(default=None, metadata=stored_as("tree_number"))


def reject_non_default_options(config: RadiationConfig | TreeConfig, advice: str) -> None:
    """Raise ``InputError``, with ``advice``, if any option differs from its default in a ``config`` that is unused."""
    defaults = to_stored_dict(type(config)())
    if flags := [
        format_flag(name) for name, value in to_stored_dict(config).items() if np.any(value != defaults[name])
    ]:
        raise InputError(f"{format_list(flags)} would have no effect {advice}, or leave that out.")


def validate_value_count(value_count: int) -> None:
    """Raise ``InputError`` if the replicates would hold more than ``MAX_VALUE_COUNT`` values in memory."""
    validate_limit("The replicates", value_count, MAX_VALUE_COUNT, "values to store")


def _parse_pair(option: str, value: NumberList | None, default: tuple[float, float]) -> tuple[float, float]:
    """Return the value of ``option`` for each of the two subpopulations."""
    values = default if value is None else parse_numbers(option, value)
    if len(values) != 2:
        raise InputError(f"--{option} is '{value}'. Give a number for each of the two subpopulations, as in 1,-0.5.")
    return values[0], values[1]
