"""The single definition of every option: the signature and the docstring of the command's function.

The command line and the browser app are generated from ``read_command``. It reads the source instead of importing it,
because importing Numba and Polars would make ``--help`` several times slower.
"""

import ast
import functools
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, cast, get_type_hints

from sewall.core.parsing import format_flag
from sewall.core.sources import find_definition, index_definitions

COMMAND_NAMES = (
    *(f"scenarios {name}" for name in ("run", "simulate", "stats", "check", "genotypes", "convert")),
    *(f"abc {name}" for name in ("choose", "estimate", "simulate", "export")),
    "structure",
    "routes",
    "history",
    *(f"graph {name}" for name in ("fit", "edges", "fstats", "compare")),
    *(f"selection {name}" for name in ("scan", "ne", "simulate", "benchmark", "power")),
    *(f"traits {name}" for name in ("fit", "abc", "series", "simulate")),
)
COMMON_OPTIONS = ("out", "threads", "force", "report")

_SHARED_DESCRIPTIONS = {
    "samples": "A table with the columns ``sample`` and ``site``, and ``pool_individuals`` if a VCF holds pools. "
    "By default, the genotype file's own populations.",
    "exclude_loci": "Loci or chromosomes to exclude, by name or pattern, such as ``ms3,ms12,chrUn*``.",
    "seed": "The seed of the random numbers. By default, that of the run being resumed, or else a new one.",
    "threads": "The number of threads. By default, one for each core that the process may use.",
    "cluster": "The address of a Dask scheduler to simulate on, such as ``tcp://login1:8786``. "
    "In Python, also a Dask client or cluster.",
    "out": "The output directory, from which an interrupted run resumes. The command line names it after the "
    "command and its input by default. In Python, nothing is written by default.",
    "force": "Replace the results of a different run. A copy of each edited file is kept.",
    "report": "Write the figures and ``report.html``.",
}
_VALUE_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float, "str": str, "Sequence": str, "Iterable": str}
_PARAMETERS_HEADING = "Parameters\n----------"
_PARAMETER_ENTRY = re.compile(r"^(\S.*)((?:\n +.*)+)", re.MULTILINE)  # names, and their indented description
_PATH_TYPES = ("PathLike", "Path")
_SHARED_GROUP = "Reading the input"


@dataclass(frozen=True, kw_only=True)
class Option:
    """One parameter of a command, as the command line and the app accept it.

    Attributes
    ----------
    name
        The name of the function's parameter.
    description
        The help text, without the final remark that starts "In Python,".
    value_type
        ``bool``, ``int``, ``float`` or ``str``; None if only ``choices`` are valid.
    choices
        The literal strings that are valid.
    is_path
        Whether the value names a file or a directory.
    default
        The default value; None if the option is required.
    group
        The heading under which ``--help`` lists the option, or an empty string.
    alias
        A second flag, if any.
    """

    name: str
    description: str
    value_type: type | None = None
    choices: tuple[str, ...] = ()
    is_path: bool = False
    default: Any = None
    is_required: bool = False
    is_positional: bool = False
    group: str = ""
    alias: str | None = None

    @property
    def flag(self) -> str:
        return format_flag(self.name)

    def format_arguments(self, value: object) -> list[str]:
        """Return the command-line arguments that give ``value`` to this option."""
        if self.is_positional:
            return [str(value)]
        if isinstance(value, bool):
            return [self.flag if value else format_flag(f"no_{self.name}")]
        return [f"{self.flag}={value}"] if str(value).startswith("-") else [self.flag, str(value)]


def command[Function: Callable[..., Any]](
    *,
    inherits: Sequence[str] = (),
    excludes: Sequence[str] = (),
    groups: Mapping[str, str] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> Callable[[Function], Function]:
    """Declare the function behind a command, and complete its docstring with the inherited and shared descriptions.

    The arguments must be literals, since ``CommandSpec`` reads them from the source. Likewise, each default of the
    function must be a literal, a module constant, or the default of a dataclass field such as ``Protocol.coverage``.

    Commands share options by taking ``**options: Unpack[SomeTypedDict]``. Each field is then an option, which the
    section "Parameters" of the class's docstring describes. Its default is None, or the value in ``Annotated[type,
    default]``; the function gets the defaults from ``get_option_defaults``.

    Parameters
    ----------
    inherits
        Commands that supply the description and the alias of any parameter that the docstring omits. If the function
        takes other ``**kwargs``, it also has all the options of the first of them.
    excludes
        Parameters that only Python can pass, and inherited options that the function rejects.
    groups
        For the first parameter of each section of ``--help``, the section's heading.
    aliases
        For a parameter, its second flag.
    """

    def complete_docstring(function: Function) -> Function:
        spec = CommandSpec(function.__module__, function.__name__)
        entries = (
            f"{name}\n{textwrap.indent(textwrap.fill(spec.get_description(name), 108), '    ')}"
            for name in spec.parameter_names
        )
        introduction, _, conclusion = spec.docstring_sections
        function.__doc__ = "\n\n".join([introduction, "\n".join([_PARAMETERS_HEADING, *entries]), conclusion])
        return function

    return complete_docstring


@dataclass(frozen=True)
class CommandSpec:
    """The interface of the function ``function_name``, which ``module`` defines or exports, read from its source."""

    module: str
    function_name: str

    def import_function(self) -> Callable[..., Any]:
        return cast(Callable[..., Any], getattr(import_module(self.module), self.function_name))

    @property
    def summary(self) -> str:
        """The first paragraph of the docstring."""
        return " ".join((ast.get_docstring(self._definition[1]) or "").split("\n\n")[0].split())

    @functools.cached_property
    def docstring_sections(self) -> tuple[str, dict[str, str], str]:
        """The text before the section "Parameters", its descriptions by parameter name, and the text after it."""
        return _split_docstring(self._definition[1])

    @property
    def parameter_names(self) -> list[str]:
        arguments = self._definition[1].args
        names = [argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)]
        return names + (list(self._shared_options) or ([f"**{arguments.kwarg.arg}"] if arguments.kwarg else []))

    def get_description(self, name: str) -> str:
        """Return the description of a parameter: the function's own, an inherited one or a shared one."""
        if own_description := self.docstring_sections[1].get(name):
            return own_description
        if name in self._shared_options:
            return self._shared_options[name].description
        if name not in COMMON_OPTIONS and (parent := self._find_parent(name)):
            return parent.get_description(name)
        if name not in _SHARED_DESCRIPTIONS:
            raise LookupError(f"the docstring of {self.module}.{self.function_name} does not describe {name!r}")
        return _SHARED_DESCRIPTIONS[name]

    @functools.cached_property
    def options(self) -> dict[str, Option]:
        """The options by name, in the order of the signature, followed by those that ``**kwargs`` inherits."""
        module, function = self._definition
        arguments, options, group = function.args, {}, ""
        defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
        excluded_names = self._declaration.get("excludes", ())
        for argument, default in zip(arguments.args + arguments.kwonlyargs, defaults, strict=True):
            name = argument.arg
            group = self._declaration.get("groups", {}).get(name, group)
            if name in excluded_names:
                continue
            options[name] = replace(
                _build_option(module, name, argument.annotation, self.get_description(name)),
                default=None if default is None else _evaluate_default(module, default),
                is_required=default is None,
                is_positional=argument in arguments.args,
                group=group,
                alias=self._get_alias(name),
            )
        group = _SHARED_GROUP
        for name, option in self._shared_options.items():
            group = self._declaration.get("groups", {}).get(name, group)
            options[name] = replace(option, group=group)
        if arguments.kwarg and not self._shared_options:
            for name, option in self._parents[0].options.items():
                if name not in options and name not in excluded_names:
                    description = self.docstring_sections[1].get(name, option.description)
                    options[name] = replace(option, description=description)
        return options

    @functools.cached_property
    def _shared_options(self) -> dict[str, Option]:
        """The fields of the typed dictionary that ``**options: Unpack[...]`` names, if any."""
        module, function = self._definition
        match function.args.kwarg:
            case ast.arg(annotation=ast.Subscript(value=ast.Name(id="Unpack"), slice=ast.Name(id=class_name))):
                return _read_typed_dict(module, class_name)
        return {}

    @functools.cached_property
    def _definition(self) -> tuple[str, ast.FunctionDef]:
        module, function = find_definition(self.module, self.function_name)
        return module, cast(ast.FunctionDef, function)

    @functools.cached_property
    def _declaration(self) -> dict[str | None, Any]:
        """The arguments of the ``command`` decorator."""
        calls = [decorator for decorator in self._definition[1].decorator_list if isinstance(decorator, ast.Call)]
        return {keyword.arg: ast.literal_eval(keyword.value) for call in calls for keyword in call.keywords}

    @property
    def _parents(self) -> list[CommandSpec]:
        return [read_command(name) for name in self._declaration.get("inherits", ())]

    def _find_parent(self, name: str) -> CommandSpec | None:
        return next((parent for parent in self._parents if name in parent.parameter_names), None)

    def _get_alias(self, name: str) -> str | None:
        parent = self._find_parent(name)
        return cast(str | None, self._declaration.get("aliases", {}).get(name, parent and parent._get_alias(name)))


@functools.cache
def read_command(name: str) -> CommandSpec:
    """Return the interface of a command in ``COMMAND_NAMES``. A command of one word is its package's ``run``."""
    package, _, function_name = name.partition(" ")
    return CommandSpec(f"sewall.{package}", function_name or "run")


def get_option_defaults(options_class: type) -> dict[str, Any]:
    """Return the default of each field of a typed dictionary of options."""
    annotations = get_type_hints(options_class, include_extras=True)
    return {name: getattr(annotation, "__metadata__", [None])[0] for name, annotation in annotations.items()}


def _split_docstring(definition: ast.FunctionDef | ast.ClassDef) -> tuple[str, dict[str, str], str]:
    introduction, _, remainder = (ast.get_docstring(definition) or "").partition(f"\n\n{_PARAMETERS_HEADING}\n")
    entries, _, conclusion = remainder.partition("\n\n")
    descriptions = {
        name: " ".join(text.split()) for names, text in _PARAMETER_ENTRY.findall(entries) for name in names.split(", ")
    }
    return introduction, descriptions, conclusion


@functools.cache
def _read_typed_dict(module: str, class_name: str) -> dict[str, Option]:
    """Return an option for each field of a typed dictionary, after those of its base classes."""
    module, definition = find_definition(module, class_name)
    options: dict[str, Option] = {}
    if isinstance(definition, ast.ClassDef):
        for base in definition.bases:
            options |= _read_typed_dict(module, ast.unparse(base))
        descriptions = _split_docstring(definition)[1]
        for statement in definition.body:
            if isinstance(statement, ast.AnnAssign):
                name = ast.unparse(statement.target)
                match statement.annotation:
                    case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple(elts=[annotation, default])):
                        option = _build_option(module, name, annotation, descriptions[name])
                        options[name] = replace(option, default=_evaluate_default(module, default))
                    case annotation:
                        options[name] = _build_option(module, name, annotation, descriptions[name])
    return options


def _build_option(module: str, name: str, annotation: ast.AST | None, description: str) -> Option:
    """Return an optional flag whose type is ``annotation``, as ``module`` resolves it."""
    type_names, choices = _resolve_annotation(module, annotation)
    value_types = {_VALUE_TYPES[type_name] for type_name in type_names if type_name in _VALUE_TYPES}
    is_path = not type_names.isdisjoint(_PATH_TYPES)
    return Option(
        name=name,
        description=description.partition(" In Python,")[0],
        value_type=str if is_path else next((t for t in (str, float, int, bool) if t in value_types), None),
        choices=choices,
        is_path=is_path,
    )


def _resolve_annotation(module: str, annotation: ast.AST | None) -> tuple[set[str], tuple[str, ...]]:
    """Return the names of the types in a union, without their parameters, and the values of its literals."""
    members = list(_expand_union(module, annotation))
    type_names = {member for member in members if isinstance(member, str)}
    return type_names, tuple(str(member.value) for member in members if isinstance(member, ast.Constant))


def _expand_union(module: str, annotation: ast.AST | None) -> Iterator[str | ast.Constant]:
    match annotation:
        case ast.BinOp(left=left, right=right):
            yield from _expand_union(module, left)
            yield from _expand_union(module, right)
        case ast.Subscript(value=ast.Name(id="Literal"), slice=values):
            yield from (node for node in ast.walk(values) if isinstance(node, ast.Constant))
        case ast.Subscript(value=generic):
            yield from _expand_union(module, generic)
        case ast.Name(id=name) if name in _PATH_TYPES or name in _VALUE_TYPES:
            yield name
        case ast.Name(id=name):
            yield from _expand_union(*find_definition(module, name))


def _evaluate_default(module: str, expression: ast.AST | None) -> Any:
    match expression:
        case ast.Name(id=name):
            return _evaluate_default(*find_definition(module, name))
        case ast.Attribute(value=ast.Name(id=class_name), attr=field_name):
            module, definition = find_definition(module, class_name)
            return _evaluate_default(module, index_definitions(cast(ast.ClassDef, definition).body)[field_name])
        case ast.Subscript(value=sequence, slice=index):
            return _evaluate_default(module, sequence)[_evaluate_default(module, index)]
        case ast.Call(func=ast.Name(id="field"), keywords=keywords):
            return _evaluate_default(module, next(keyword.value for keyword in keywords if keyword.arg == "default"))
    return ast.literal_eval(cast(ast.expr, expression))
