"""Static analysis of sewall's own source files, for tasks that must not pay for importing them."""

import ast
import functools
import re
from collections.abc import Iterable
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[2]
_FIRST_DEFINITION = re.compile(r"^(?=def |class |@)", re.MULTILINE)


@functools.cache
def read_source(module: str) -> str:
    """Return the source of a module, or the stub of a package with lazy exports; empty if there is no such module."""
    stem = _SOURCE_ROOT.joinpath(*module.split("."))
    paths = (stem.with_suffix(".py"), stem / "__init__.pyi", stem / "__init__.py")
    return next((path.read_text(encoding="utf-8") for path in paths if path.is_file()), "")


@functools.cache
def find_imports(module: str) -> dict[str, tuple[str, str]]:
    """Map each name that a module imports from sewall at its top level to the source module and the original name."""
    source = read_source(module)
    try:  # imports precede all definitions, so the rest need not be parsed
        statements = ast.parse(_FIRST_DEFINITION.split(source, maxsplit=1)[0]).body
    except SyntaxError:  # the split was inside a string
        statements = ast.parse(source).body
    imports: dict[str, tuple[str, str]] = {}
    for statement in statements:
        if isinstance(statement, ast.ImportFrom):
            parent = f"{module}.{statement.module or ''}".rstrip(".") if statement.level else statement.module or ""
            if parent.partition(".")[0] == "sewall":
                imports |= {alias.asname or alias.name: (parent, alias.name) for alias in statement.names}
    return imports


@functools.cache
def resolve_import(module: str, name: str) -> tuple[str, str]:
    """Follow imports and exports of ``name`` from ``module``, and return its defining module and its name there."""
    while (origin := find_imports(module).get(name, (module, name))) != (module, name):
        module, name = origin
    return module, name


def find_dependencies(module: str) -> set[str]:
    """Return ``module`` and the sewall modules that define the names it imports, transitively."""
    visited, pending = set(), [module]
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            pending += _find_direct_dependencies(name)
    return visited


@functools.cache
def _find_direct_dependencies(module: str) -> set[str]:
    # The root package defines ``__version__``, and a dependency on it would be one on every package that it exports.
    origins = (resolve_import(*origin) for origin in find_imports(module).values() if origin[1] != "__version__")
    return {f"{parent}.{name}" if _is_submodule(parent, name) else parent for parent, name in origins}


def _is_submodule(parent: str, name: str) -> bool:
    return _is_package(parent) and bool(read_source(f"{parent}.{name}"))


@functools.cache
def _is_package(module: str) -> bool:
    return _SOURCE_ROOT.joinpath(*module.split(".")).is_dir()


def find_definition(module: str, name: str) -> tuple[str, ast.AST | None]:
    """Return the module that defines ``name``, and the function, the class or the assigned expression, if any."""
    module, name = resolve_import(module, name)
    return module, _index_module(module).get(name)


@functools.cache
def _index_module(module: str) -> dict[str, ast.AST]:
    return index_definitions(ast.parse(read_source(module)).body)


def index_definitions(statements: Iterable[ast.stmt]) -> dict[str, ast.AST]:
    """Map each name that ``statements`` define to its function, class or assigned expression."""
    definitions: dict[str, ast.AST] = {}
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                definitions[name] = statement
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                | ast.TypeAlias(name=ast.Name(id=name), value=value)
            ):
                definitions[name] = value
    return definitions
