"""Loading, validating and calling a user-defined step function."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from sewall.abc import UserSimulator, format_error_location, run_python_file
from sewall.core import Floats, InputError, PathLike
from sewall.data import ParameterValues
from sewall.formats import require_file
from sewall.traits.abc_inference.models import CUSTOM_MODEL

StepFunction = Callable[..., Any]

_STATE_ARGUMENTS = ("trait", "time", "dt")


def load_step(step: StepFunction | PathLike) -> tuple[StepFunction, Mapping[str, str | float]]:
    """Return the step function and, if ``step`` is the path of a Python file, the ``priors`` that it defines."""
    if callable(step):
        return step, {}
    namespace = run_python_file(require_file(Path(step)))
    if not inspect.isfunction(namespace.get("step")) or not isinstance(namespace.get("priors", {}), Mapping):
        raise InputError(f"{step} must define a function 'step', and may define a dictionary 'priors'.")
    return namespace["step"], namespace.get("priors", {})


@dataclass(frozen=True)
class UserStep:
    """Adapts a user-defined ``function`` with the named ``arguments`` to the ``StepKernel`` signature."""

    function: StepFunction
    arguments: tuple[str, ...]

    @classmethod
    def from_function(cls, function: StepFunction, parameters: Collection[str]) -> Self:
        """Validate the signature of ``function``. ``parameters`` are the names that have a prior."""
        arguments = UserSimulator.from_function(
            CUSTOM_MODEL, function, [*_STATE_ARGUMENTS, *parameters], vectorised=True
        ).arguments
        if "trait" not in arguments or "parameters" in arguments:
            raise InputError("The step function must take 'trait', and each of its parameters under its own name.")
        return cls(function, arguments)

    @property
    def parameters(self) -> list[str]:
        """The arguments that are model parameters."""
        return [name for name in self.arguments if name not in (*_STATE_ARGUMENTS, "rng")]

    def __call__(
        self, trait: Floats, time: float, dt: float, values: ParameterValues, rng: np.random.Generator
    ) -> Floats:
        parameter_values = {name: values[name].copy() for name in self.parameters}  # The function may modify them.
        state = {"trait": trait, "time": time, "dt": dt, "rng": rng}
        try:
            new_trait = self.function(
                **parameter_values, **{name: state[name] for name in self.arguments if name in state}
            )
        except Exception as error:
            raise InputError(
                f"The step function raised {type(error).__name__}: {error}{format_error_location(error)}. "
                "Correct it, or narrow the priors."
            ) from error
        if not isinstance(new_trait, np.ndarray) or new_trait.shape != trait.shape or new_trait.dtype.kind != "f":
            description = (
                f"{new_trait.dtype} of shape {new_trait.shape}"
                if isinstance(new_trait, np.ndarray)
                else repr(new_trait)[:60]
            )
            raise InputError(
                f"The step function returned {description}. Return the new trait: floats of shape {trait.shape}."
            )
        return new_trait
