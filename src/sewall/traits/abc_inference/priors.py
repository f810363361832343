"""Prior distributions of trait models: defaults scaled to the data, and user-supplied overrides."""

import math
import re
from collections.abc import Mapping
from typing import SupportsFloat

import numpy as np

from sewall.abc import JointPrior, Prior
from sewall.core import Floats, InputError, parse_assignments, validate_choice
from sewall.traits.abc_inference.io import TraitObservations
from sewall.traits.abc_inference.models import CUSTOM_MODEL, TYPICAL_RATE, ModelSpec
from sewall.traits.models.gaussian import ERROR_VARIANCE, get_parameter_domain

_BIRTH_DEATH_PARAMETERS = ("birth", "death")
_REGIME_PARAMETERS = ("sigma2", "optimum")
_SIGNED_PARAMETERS = ("lower", "upper", "repulsion", "push")
_POSITIVE_PARAMETERS = ("reach", "birth", "c", "delta")
_REGIME_PARAMETER_PATTERN = re.compile(rf"({'|'.join(_REGIME_PARAMETERS)})_.*")


def build_default_priors(data: TraitObservations, brownian_rate: float, lengths: Floats) -> dict[str, Prior]:
    """Build the default prior of every parameter, scaled by the tree height and the trait's standard deviation.

    Parameters
    ----------
    data
        The observed data.
    brownian_rate
        The contrast estimate of ``sigma2``.
    lengths
        Branch lengths of a tree of all species, of shape (branch,).
    """
    mean, sd, height, mean_length = data.mean, data.sd, data.height, float(lengths.mean())
    half_range = max(4 * sd, 1.5 * float(np.nanmax(np.abs(data.means - mean))))
    rates = sd**2 / height, brownian_rate
    uniform_ranges = {
        "root": (mean - half_range, mean + half_range),
        "optimum": (mean - half_range, mean + half_range),
        # Wide enough that lower <= root <= upper hardly narrows the root's prior, which would favour this model.
        "lower": (mean - 1.5 * half_range, mean + 1.5 * half_range),
        "upper": (mean - 1.5 * half_range, mean + 1.5 * half_range),
        "rate_change": (-10 / height, 0),
        "trend": (-half_range / height, half_range / height),
        "lambda": (0, 1),
        "kappa": (0, 1),
        "m0": (10 / mean_length, 10 / mean_length),
    }
    log_uniform_ranges: dict[str, tuple[SupportsFloat, SupportsFloat]] = {
        "sigma2": (min(rates) / 50, max(rates) * 50),
        "alpha": (0.2 / height, 20 / height),
        "delta": (0.1, 3),
        "c": (0.5 / mean_length, 50 / mean_length),
        "jump_rate": (1 / lengths.sum(), data.species_count / lengths.sum()),
        "jump_sd": (sd / 10, 3 * sd),
        "repulsion": (0.2 / height, 4 / height),
        "push": (sd / height / data.species_count, 5 * sd / height),
        "reach": (sd / 10, 2 * sd),
        ERROR_VARIANCE: (sd**2 / 1000, sd**2 / 2),
    }
    distributions = {name: Prior("uniform", float(low), float(high)) for name, (low, high) in uniform_ranges.items()}
    return distributions | {
        name: Prior("log_uniform", float(low), float(high)) for name, (low, high) in log_uniform_ranges.items()
    }


def parse_priors(specification: str | Mapping[str, str | float] | None) -> dict[str, Prior]:
    """Parse ``name=distribution`` assignments, given as text or as a mapping.

    >>> {name: str(prior) for name, prior in parse_priors("root=normal(1, sd=2, min=0), ou.alpha = 3").items()}
    {'root': 'normal(1, 2, 0, inf)', 'ou.alpha': '3'}
    """
    assignments = parse_assignments("--priors", specification, example="alpha=uniform(0, 2)")
    return {name: Prior.parse(str(text), f"The prior of {name}") for name, text in assignments.items()}


def resolve_priors(
    model_specs: Mapping[str, ModelSpec],
    defaults: Mapping[str, Prior],
    user_priors: Mapping[str, Prior],
    *,
    has_error_variance: bool,
    has_clades: bool,
) -> dict[str, JointPrior]:
    """Resolve each model's priors from ``user_priors`` and ``defaults``.

    The most specific name takes precedence: ``model.sigma2_regime``, ``model.sigma2``, ``sigma2_regime``, then
    ``sigma2``. ``has_error_variance`` adds that parameter to every model, and ``has_clades`` allows ``birth`` and
    ``death``.
    """
    valid_names, resolved = list(_BIRTH_DEATH_PARAMETERS if has_clades else ()), {}
    for model, model_spec in model_specs.items():
        distributions, derived = {}, {}
        for name in (*model_spec.parameters, *model_spec.optional_parameters, *[ERROR_VARIANCE] * has_error_variance):
            base_name = _REGIME_PARAMETER_PATTERN.sub(r"\1", name)
            keys = [
                f"{model}.{name}",
                f"{model}.{base_name}",
                *([] if name in model_spec.optional_parameters else [name, base_name]),
            ]
            valid_names += keys
            if prior := next((user_priors[key] for key in keys if key in user_priors), None):
                distributions[name] = prior
                if model != CUSTOM_MODEL or name == ERROR_VARIANCE:
                    _validate_support(name, prior)
            elif name in model_spec.derived:
                distributions[TYPICAL_RATE], derived[name] = defaults[base_name], model_spec.derived[name]
            elif name not in model_spec.optional_parameters:
                distributions[name] = defaults[base_name]
        resolved[model] = JointPrior(distributions, model_spec.conditions, derived)
        resolved[model].compute_acceptance_rate()  # Raises if the conditions never hold.
    for name in user_priors:
        validate_choice(
            "parameter of these models called", name, sorted({*valid_names}, key=lambda key: ("." in key, key))
        )
    return resolved


def get_birth_death_priors(user_priors: Mapping[str, Prior]) -> tuple[Prior, ...]:
    """Return the priors of ``birth`` and ``death`` within clades, or an empty tuple if neither is given."""
    names = [name for name in _BIRTH_DEATH_PARAMETERS if name in user_priors]
    if len(names) == 1:
        raise InputError(f"--priors gives {names[0]} alone. Give both birth and death, or neither.")
    for name in names:
        _validate_support(name, user_priors[name])
    return tuple(user_priors[name] for name in names)


def _validate_support(name: str, prior: Prior) -> None:
    """Raise ``InputError`` unless the support of ``prior`` is within the domain of the parameter ``name``."""
    low, high = (-math.inf, math.inf) if name in _SIGNED_PARAMETERS else get_parameter_domain(name)
    if prior.lower < low or prior.upper > high:
        raise InputError(
            f"{prior.source_location} is {prior}, but {name} lies from {low:g} to {high:g}. Narrow its min and max."
        )
    if name in _POSITIVE_PARAMETERS and prior.upper <= 0:
        raise InputError(f"{prior.source_location} is {prior}, but {name} must be above 0. Raise it.")
