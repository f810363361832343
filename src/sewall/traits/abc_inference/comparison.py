"""The models that one run compares: their specifications, their priors and the reference table's design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sewall.abc import SCENARIO_COLUMN, JointPrior, ModelNaming, Prior, SimulationDesign, extract_source
from sewall.core import (
    InputError,
    PathLike,
    compute_fingerprint,
    create_generator,
    format_list,
    parse_names,
    validate_choice,
    validate_limit,
)
from sewall.traits.abc_inference.bounds import BOUNDED, validate_bound_priors
from sewall.traits.abc_inference.io import TraitObservations
from sewall.traits.abc_inference.models import (
    CUSTOM_MODEL,
    DEFAULT_MODELS,
    MODEL_NAMES,
    ModelSpec,
    build_model_spec,
    build_stepped_spec,
)
from sewall.traits.abc_inference.priors import (
    build_default_priors,
    get_birth_death_priors,
    parse_priors,
    resolve_priors,
)
from sewall.traits.abc_inference.simulator import TraitSimulator
from sewall.traits.abc_inference.user_step import StepFunction, UserStep, load_step
from sewall.traits.models.gaussian import ERROR_VARIANCE
from sewall.traits.models.migration import GeneFlow
from sewall.traits.models.processes import has_dated_tips

MAX_STEPPED_SPECIES = 5000

_FINGERPRINT_ROW_COUNT = 3  # Seeded simulations of a user-defined step that enter the table's fingerprint.


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelComparison:
    """The resolved models of one run.

    Attributes
    ----------
    simulator
        Simulator of data sets like the observed one.
    model_specs, priors
        Specification and resolved priors, by model name.
    user_priors
        User-supplied priors, by the names under which they were given.
    has_error_variance
        Whether every model has a measurement error variance.
    design
        Design of the reference table.
    """

    simulator: TraitSimulator
    model_specs: dict[str, ModelSpec]
    priors: dict[str, JointPrior]
    user_priors: dict[str, Prior]
    has_error_variance: bool
    design: SimulationDesign

    @classmethod
    def from_observations(
        cls,
        data: TraitObservations,
        names: Sequence[str],
        *,
        priors: str | Mapping[str, str | float] | None,
        step: StepFunction | PathLike | None,
        step_count: int,
        measurement_error: bool | None,
        gene_flow: GeneFlow,
    ) -> Self:
        """Resolve the models ``names``. The keyword arguments are the options of ``abc``."""
        function, file_priors = (None, {}) if step is None else load_step(step)
        user_priors, has_error_variance = parse_priors(file_priors) | parse_priors(priors), measurement_error
        if has_error_variance is None:
            has_error_variance = "ou_migration" in names or any(name.endswith(ERROR_VARIANCE) for name in user_priors)
        simulator = TraitSimulator.from_observations(
            data,
            has_error_variance=has_error_variance,
            birth_death_priors=get_birth_death_priors(user_priors) if data.has_clades else (),
        )
        defaults = build_default_priors(data, simulator.brownian_rate, simulator.compute_typical_lengths())
        model_specs = {}
        for name in names:
            if function and name == CUSTOM_MODEL:
                model_specs[name] = _build_user_model_spec(function, step_count, [*defaults, *user_priors])
            else:
                model_specs[name] = build_model_spec(name, data.trees[0], step_count=step_count, gene_flow=gene_flow)
            if model_specs[name].is_stepped:
                validate_limit(f"The model '{name}'", data.species_count, MAX_STEPPED_SPECIES, "species")
        resolved_priors = resolve_priors(
            model_specs, defaults, user_priors, has_error_variance=has_error_variance, has_clades=data.has_clades
        )
        if BOUNDED in names:
            validate_bound_priors(data, resolved_priors[BOUNDED])
        design = simulator.build_design(model_specs, resolved_priors, step_count, gene_flow)
        design = _add_step_fingerprint(design, function) if function else design
        return cls(
            simulator=simulator,
            model_specs=model_specs,
            priors=resolved_priors,
            user_priors=user_priors,
            has_error_variance=has_error_variance,
            design=design,
        )

    @property
    def naming(self) -> ModelNaming:
        """The terms for these models in reports and figures."""
        return ModelNaming(
            noun="model",
            process_noun="process",
            titles={name: model_spec.title for name, model_spec in self.model_specs.items()},
            labels={name: model_spec.label for name, model_spec in self.model_specs.items()},
        )

    def build_notes(self) -> list[str]:
        """Return notes on unidentifiable parameters, model assumptions and unused regimes."""
        tree, notes = self.simulator.data.trees[0], []
        has_root_prior = not self.user_priors.keys().isdisjoint(("root", "trend.root"))
        if "trend" in self.model_specs and not has_dated_tips(tree) and not has_root_prior:
            notes.append("Without fossil tips or a prior for the root, a trend is confounded with the root.")
        if interaction_models := [name for name in ("competition", "displacement") if name in self.model_specs]:
            models = format_list(interaction_models)
            notes.append(f"Under {models}, all lineages of the tree interact, and extinct ones that it lacks do not.")
        has_regimes = tree.regime_map is not None and len(tree.regime_map.regimes) > 1
        if has_regimes and self.model_specs.keys().isdisjoint(("bm_rates", "ou_optima")):
            notes.append("None of these models differs between the regimes. Add bm_rates or ou_optima to --models.")
        return notes


def parse_model_names(models: str | Sequence[str] | None, *, has_step: bool) -> list[str]:
    """Return the requested or default model names, followed by the custom model if ``has_step`` is true."""
    names = [name.lower() for name in parse_names(models)] or (["bm"] if has_step else [*DEFAULT_MODELS])
    if CUSTOM_MODEL in names and not has_step:
        raise InputError(f"The model '{CUSTOM_MODEL}' is user-defined. Give its function with --step.")
    for name in names:
        validate_choice("model", name, [*MODEL_NAMES, CUSTOM_MODEL])
    return list(dict.fromkeys(names + [CUSTOM_MODEL] * has_step))


def _build_user_model_spec(function: StepFunction, step_count: int, prior_names: list[str]) -> ModelSpec:
    """Build the specification of a user-defined step function, whose parameters must be among ``prior_names``."""
    user_step = UserStep.from_function(
        function, [name.removeprefix(f"{CUSTOM_MODEL}.") for name in prior_names if name != ERROR_VARIANCE]
    )
    return build_stepped_spec("your own step function", user_step, step_count, *user_step.parameters)


def _add_step_fingerprint(design: SimulationDesign, function: StepFunction) -> SimulationDesign:
    """Add the code of ``function`` and its seeded output to the fingerprint.

    An edited model therefore never extends a stored table.
    """
    model, rng = next(model for model in design.models if model.name == CUSTOM_MODEL), create_generator(0, "trial")
    if reserved_names := {*model.priors.distributions} & {SCENARIO_COLUMN, "observed", *design.statistics}:
        raise InputError(
            f"{format_list(reserved_names)} cannot name a parameter, since it names a column of the table. Rename it."
        )
    values = model.sample_parameters(rng, _FINGERPRINT_ROW_COUNT)
    sample_statistics = model.simulate(values, _FINGERPRINT_ROW_COUNT, rng).astype(np.float32)
    return replace(
        design, fingerprint=compute_fingerprint(design.fingerprint, extract_source(function), sample_statistics)
    )
