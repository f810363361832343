"""User-defined Python models: argument binding, output validation, and source extraction for fingerprints."""

import ast
import contextlib
import inspect
import runpy
import textwrap
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from sewall.core import Floats, InputError, format_list, suggest_close_match
from sewall.data import ParameterValues

ModelFunction = Callable[..., Mapping[str, Any]]

_RNG_ARGUMENT, _PARAMETERS_ARGUMENT = "rng", "parameters"  # reserved argument names


@dataclass(frozen=True, kw_only=True)
class UserSimulator:
    """Adapts a user's function to the signature of ``GenerativeModel.simulate``."""

    name: str
    function: ModelFunction
    arguments: tuple[str, ...]  # keyword arguments passed to the function
    parameters: tuple[str, ...]  # model parameters that the function receives
    vectorised: bool
    statistics: tuple[str, ...] = ()  # empty until the first call has determined them

    @classmethod
    def from_function(
        cls, name: str, function: ModelFunction, parameter_names: Collection[str], *, vectorised: bool
    ) -> Self:
        """Bind the arguments of ``function`` to ``parameter_names``, the base and derived parameters."""
        if not callable(function):
            raise InputError(f"The model '{name}' is a {type(function).__name__}, but must be a function.")
        arguments: dict[str, None] = {}
        for argument in inspect.signature(function, annotation_format=Format.STRING).parameters.values():
            if argument.kind is argument.VAR_KEYWORD:
                arguments |= dict.fromkeys([*parameter_names, _RNG_ARGUMENT])
            elif argument.name in (*parameter_names, _RNG_ARGUMENT, _PARAMETERS_ARGUMENT):
                arguments[argument.name] = None
            elif argument.default is argument.empty and argument.kind is not argument.VAR_POSITIONAL:
                hint = suggest_close_match(argument.name, parameter_names) or (
                    f"Name its arguments after the priors, and '{_RNG_ARGUMENT}' for the random generator; "
                    f"'{_PARAMETERS_ARGUMENT}' gets all values as a dictionary."
                )
                raise InputError(f"The model '{name}' takes '{argument.name}', which has no prior. {hint}")
        takes_all = _PARAMETERS_ARGUMENT in arguments
        parameters = tuple(parameter for parameter in parameter_names if takes_all or parameter in arguments)
        return cls(name=name, function=function, arguments=(*arguments,), parameters=parameters, vectorised=vectorised)

    def __call__(self, values: ParameterValues, row_count: int, rng: np.random.Generator) -> Floats:
        return np.column_stack(list(self.simulate_statistics(values, row_count, rng).values()))

    def simulate_statistics(
        self, values: ParameterValues, row_count: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Return ``row_count`` values of each statistic by name, in the order of ``statistics``."""
        columns = {name: values[name].copy() for name in self.parameters}  # the function may mutate them
        calls: list[dict[str, Any]]
        if self.vectorised:
            calls = [columns]
        else:
            calls = [{name: float(column[row]) for name, column in columns.items()} for row in range(row_count)]
        names, outputs, shape = self.statistics, [], (row_count,) if self.vectorised else ()
        for parameter_values in calls:
            returned = self._call_function(parameter_values, rng)
            names = names or tuple(returned)
            outputs.append(self._convert_output(returned, names, parameter_values, shape))
        table = outputs[0] if self.vectorised else np.array(outputs).T
        for statistic_index, row in np.argwhere(~(np.abs(table) <= np.finfo(np.float32).max))[:1]:
            failing_values = {name: float(values[name][row]) for name in self.parameters}
            raise InputError(
                f"{self._describe_call(failing_values)} returned {names[statistic_index]} = "
                f"{table[statistic_index, row]:g}, but statistics must be finite, and within 1e38. Return a finite "
                "value that encodes this case, or narrow the priors."
            )
        return dict(zip(names, table, strict=True))

    def _call_function(self, parameter_values: Mapping[str, Any], rng: np.random.Generator) -> Mapping[str, Any]:
        """Call the function, and require a non-empty mapping. Its exceptions become InputError."""
        available_arguments = {_PARAMETERS_ARGUMENT: dict(parameter_values), **parameter_values, _RNG_ARGUMENT: rng}
        try:
            returned = self.function(**{name: available_arguments[name] for name in self.arguments})
        except Exception as error:
            raise InputError(
                f"{self._describe_call(parameter_values)} raised {type(error).__name__}: {error}"
                f"{format_error_location(error)}. Correct the function, or narrow the priors."
            ) from error
        if not isinstance(returned, Mapping) or not returned:
            raise InputError(
                f"{self._describe_call(parameter_values)} returned {repr(returned)[:60]}. Return the statistics by "
                "name, as in {'mean': x.mean()}."
            )
        return returned

    def _convert_output(
        self,
        returned: Mapping[str, Any],
        names: tuple[str, ...],
        parameter_values: Mapping[str, Any],
        shape: tuple[int, ...],
    ) -> Floats:
        """Validate the ``returned`` mapping, and convert it to an array of shape (statistic, *shape)."""
        if returned.keys() != set(names):
            raise InputError(
                f"{self._describe_call(parameter_values)} returned {format_list(returned)}, but the table's "
                f"statistics are {format_list(names)}. Return the same names every time, from every model."
            )
        values = np.empty((len(names), *shape))
        for index, name in enumerate(names):
            value = np.asarray(returned[name])
            if value.shape != shape or value.dtype.kind not in "biuf":
                actual = f"an array of shape {value.shape}" if value.shape else repr(returned[name])[:60]
                expected = f"an array of {shape[0]} numbers, one for each data set" if shape else "a single number"
                raise InputError(
                    f"{self._describe_call(parameter_values)} returned {actual} as '{name}'. Return {expected}."
                )
            values[index] = value
        return values

    def _describe_call(self, parameter_values: Mapping[str, Any]) -> str:
        values = format_list(
            (f"{name} = {value:g}" for name, value in parameter_values.items() if isinstance(value, float)),
            max_count=20,
        )
        return f"The model '{self.name}'{f', given {values},' if values else ''}"


def format_error_location(error: Exception) -> str:
    """Format the file and line at which ``error`` left the user's function: the second frame of its traceback."""
    frame = error.__traceback__ and error.__traceback__.tb_next
    return f" ({frame.tb_frame.f_code.co_filename}, line {frame.tb_lineno})" if frame else ""


def run_python_file(path: Path) -> dict[str, Any]:
    """Execute a user's Python file, and return its global namespace."""
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} raised {type(error).__name__}: {error}. Correct it.") from error


def extract_source(function: object) -> list[str]:
    """Return the normalised source of ``function``, and of the numbers and same-module functions that it references.

    Normalisation removes comments and formatting.
    """
    sources, functions = [], [function] if inspect.isfunction(function) else []
    for current in functions:  # extended during the iteration
        with contextlib.suppress(OSError, SyntaxError):  # an interactively defined function has no source
            if current.__name__ != "<lambda>":  # getsource would return the entire line
                sources.append(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(current)))))
        closure = inspect.getclosurevars(current)
        for name, value in sorted({**closure.globals, **closure.nonlocals}.items()):
            if isinstance(value, int | float):
                sources.append(f"{name} = {value}")
            elif inspect.isfunction(value) and value.__globals__ is current.__globals__ and value not in functions:
                functions.append(value)
    return sources
