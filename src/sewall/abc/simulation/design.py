"""The simulation design of user-defined models: validation of their priors and outputs, and their fingerprint."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sewall.abc.distributions import Prior
from sewall.abc.model import SCENARIO_COLUMN, GenerativeModel, SimulationDesign
from sewall.abc.priors import Condition, JointPrior
from sewall.abc.simulation.user_model import ModelFunction, UserSimulator, extract_source
from sewall.core import InputError, compute_fingerprint, create_generator, format_list, validate_integer_range
from sewall.data import NAME_PATTERN, Expression

_PROBE_ROW_COUNT = 10  # simulated per model with a fixed seed; their values enter the table's fingerprint
_IRREPRODUCIBLE_NOTE = (
    "The function gives different results from the same generator, so this table cannot be repeated or resumed. "
    "Draw all random numbers from its argument 'rng', or seed other generators from that."
)


def build_design(
    functions: ModelFunction | Mapping[str, ModelFunction],
    *,
    priors: Mapping[str, str | float] | None = None,
    conditions: Sequence[str] = (),
    derived: Mapping[str, str] | None = None,
    observed: Mapping[str, float] | None = None,
    vectorised: bool = False,
    batch_rows: int | None = None,
) -> tuple[SimulationDesign, list[str]]:
    """Validate ``functions`` and the options of ``simulate``, and return the design with notes for the user."""
    if not isinstance(functions, Mapping):
        functions = {getattr(functions, "__name__", "model").strip("<>"): functions}
    validate_integer_range("The number of models", len(functions), 1, 1000)
    batch_size = (2000 if vectorised else 100) if batch_rows is None else batch_rows
    validate_integer_range("batch_rows", batch_size, 1, 1_000_000)
    conditions = [conditions] if isinstance(conditions, str) else conditions
    joint_prior = _parse_priors(priors or {}, conditions, derived or {})
    parameter_names = [*joint_prior.distributions, *joint_prior.derived]
    simulators = [
        UserSimulator.from_function(str(name), function, parameter_names, vectorised=vectorised)
        for name, function in functions.items()
    ]
    model_priors = [joint_prior.restrict_to(simulator.parameters) for simulator in simulators]
    _validate_priors_used(joint_prior, model_priors)
    sources = [extract_source(simulator.function) for simulator in simulators]
    statistics = tuple(_probe_simulator(simulators[0], model_priors[0]))
    _validate_statistic_names(statistics, parameter_names)
    simulators = [replace(simulator, statistics=statistics) for simulator in simulators]
    probes, repeated_probes = (list(map(_probe_simulator, simulators, model_priors, strict=True)) for _ in range(2))
    model_names = [simulator.name for simulator in simulators]
    design = SimulationDesign(
        models=tuple(
            GenerativeModel(name=simulator.name, priors=model_prior, simulate=simulator)
            for simulator, model_prior in zip(simulators, model_priors, strict=True)
        ),
        statistics=statistics,
        fingerprint=compute_fingerprint(model_names, model_priors, sources, probes, statistics, batch_size),
        batch_size=batch_size,
        observed=() if observed is None else _parse_observed(observed, statistics),
    )
    is_reproducible = compute_fingerprint(probes) == compute_fingerprint(repeated_probes)
    return design, [] if is_reproducible else [_IRREPRODUCIBLE_NOTE]


def _probe_simulator(simulator: UserSimulator, priors: JointPrior) -> dict[str, Any]:
    """Return the statistics of ``_PROBE_ROW_COUNT`` data sets simulated with a fixed seed."""
    rng = create_generator(0, "trial")
    returned = simulator.simulate_statistics(priors.sample(rng, _PROBE_ROW_COUNT), _PROBE_ROW_COUNT, rng)
    return {name: values.astype(np.float32) for name, values in returned.items()}


def _parse_priors(
    distributions: Mapping[str, str | float], conditions: Sequence[str], derived: Mapping[str, str]
) -> JointPrior:
    for name in (*distributions, *derived):
        is_duplicate = name in distributions and name in derived
        if not re.fullmatch(NAME_PATTERN, str(name)) or name in (SCENARIO_COLUMN, "rng") or is_duplicate:
            raise InputError(f"'{name}' cannot name a parameter. Give each a name of its own, with a letter first.")
    priors = JointPrior(
        {name: Prior.parse(str(distribution), f"The prior of {name}") for name, distribution in distributions.items()},
        tuple(condition for text in conditions for condition in Condition.parse(text, "The conditions")),
        {name: Expression.parse(str(text), f"The derived parameter {name}") for name, text in derived.items()},
    )
    priors.validate_names()
    return priors


def _validate_priors_used(joint_prior: JointPrior, model_priors: list[JointPrior]) -> None:
    """Raise InputError for a prior that no model uses: a misspelt argument would silently take its default value."""
    used_names = {name for model_prior in model_priors for name in model_prior.distributions}
    if unused_names := [name for name in joint_prior.distributions if name not in used_names]:
        raise InputError(
            f"No model takes {format_list(unused_names)}. Add an argument of that name, or remove the prior."
        )
    joint_prior.validate_conditions_used(model_priors)


def _validate_statistic_names(statistics: Sequence[object], parameters: Sequence[str]) -> None:
    for name in statistics:
        if not isinstance(name, str) or name in (SCENARIO_COLUMN, *parameters) or not name.strip():
            raise InputError(
                f"{name!r} cannot name a statistic. Use text that names no parameter, nor '{SCENARIO_COLUMN}'."
            )


def _parse_observed(observed: Mapping[str, float], statistics: Sequence[str]) -> tuple[float, ...]:
    if not isinstance(observed, Mapping) or set(observed) != set(statistics):
        raise InputError(f"'observed' must be a dictionary of the function's statistics: {format_list(statistics)}.")
    for name, value in observed.items():
        if not (isinstance(value, numbers.Real) and math.isfinite(value)):
            raise InputError(f"The observed {name} is {value!r}, but a finite number is needed. Correct it.")
    return tuple(float(observed[name]) for name in statistics)
