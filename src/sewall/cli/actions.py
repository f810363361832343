"""What the commands do with their parsed options."""

import gc
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sewall
from sewall.core import COMMON_OPTIONS, CommandSpec, Option, count_available_cores, read_command, show_progress

APP_COMMAND = CommandSpec("sewall.app", "serve")
DEMO_SUMMARY = "Write a small simulated input, print the real command, and run it."

_COMMON_GROUP = "Every command"
_GENERIC_FILE_STEMS = ("study", "table", "header", "headerrf")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # parameters of mallopt, from <malloc.h>
_QUIET = Option(
    name="quiet", description="Print nothing but errors.", value_type=bool, default=False, group=_COMMON_GROUP
)
_DEMO_NAME = Option(
    name="name",
    description="The analysis to demonstrate.",
    choices=("routes", "history", "scenarios", "structure", "graph", "selection", "traits"),
    default="routes",
    is_positional=True,
)


def get_options(command_name: str) -> list[Option]:
    """Return the options of an analysis: its own, and then those of every command."""
    options = read_command(command_name).options
    specific_options = [option for name, option in options.items() if name not in COMMON_OPTIONS]
    common_options = [replace(options[name], group=_COMMON_GROUP) for name in COMMON_OPTIONS if name in options]
    return [*specific_options, *common_options, _QUIET]


def get_app_options() -> list[Option]:
    """Return the options of ``sewall app``, all of which are flags."""
    return [replace(option, is_positional=False) for option in APP_COMMAND.options.values()]


def get_demo_options() -> list[Option]:
    """Return the demo's name, and the options that it passes to the analysis."""
    forwarded = [option for option in get_options("structure") if option.group == _COMMON_GROUP]
    return [_DEMO_NAME, replace(read_command("structure").options["seed"], group=""), *forwarded]


def run_analysis(command_name: str, values: dict[str, Any]) -> None:
    """Call the function of ``command_name`` with the given options, and print the summary of its result."""
    spec, is_quiet = read_command(command_name), values.pop("quiet", False)
    # Polars reads this when it is imported, and would otherwise start a thread for every core of the machine.
    os.environ.setdefault("POLARS_MAX_THREADS", str(max(values.get("threads") or count_available_cores(), 1)))
    fallback_name = "radiation" if command_name == "traits simulate" else "generated"  # for a run without an input
    input_name = _get_input_name(values.get(spec.parameter_names[0]) or Path(fallback_name))
    output_directory = values.setdefault("out", Path(f"{command_name.replace(' ', '-')}-{input_name}"))
    _retain_freed_memory()
    with show_progress(not is_quiet):
        result = _import_function(spec)(**values)
    if values.get("dry_run"):
        _print_lines(*result.summary())
    elif not is_quiet:
        has_report = values.get("report", True)
        location = f"Report: {output_directory / 'report.html'}" if has_report else f"Results: {output_directory}"
        _print_lines(*result.summary(), location)


def _retain_freed_memory() -> None:
    """Make glibc reuse the memory of temporary arrays, which it would otherwise unmap and then fault in again."""
    import ctypes

    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_MMAP_THRESHOLD, 2**24)
        set_option(_M_TRIM_THRESHOLD, 2**26)


def _import_function(spec: CommandSpec) -> Callable[..., Any]:
    """Import a command's function. In a fresh process, exempt the libraries' objects from garbage collection.

    They live as long as the process, and scanning them would take about 5 % of a short run.
    """
    if "numpy" in sys.modules or not gc.isenabled():
        return spec.import_function()
    gc.disable()
    try:
        return spec.import_function()
    finally:
        gc.freeze()
        gc.enable()


def run_demo(run_arguments: Callable[[Sequence[str]], None], values: dict[str, Any]) -> None:
    """Write the input of a demo, print its command line, and run that with ``run_arguments``."""
    name, is_quiet = values.pop("name", _DEMO_NAME.default), values.get("quiet", False)
    output_directory = values.pop("out", Path(f"demo-{name}"))
    with show_progress(not is_quiet):
        example = sewall.demo.write_example(name, output_directory, force=values.get("force", False))
    displayed_values = {**example.options, "out": output_directory, "seed": values.pop("seed", None)}
    arguments = [*example.command.split(), *map(str, example.inputs), *_format_flags(example.command, displayed_values)]
    if not is_quiet:
        notice = f"Wrote simulated {example.subject} to {example.location}. {example.truth}".strip()
        _print_lines(notice, f"\n    {shlex.join(['sewall', *arguments])}\n")
    run_arguments([*arguments, *_format_flags(example.command, values)])


def _format_flags(command_name: str, values: Mapping[str, object]) -> list[str]:
    options = {option.name: option for option in get_options(command_name)}
    changed_values = ((options[name], value) for name, value in values.items() if value != options[name].default)
    return [argument for option, value in changed_values for argument in option.format_arguments(value)]


def _get_input_name(source: Path) -> str:
    """Return the stem of an input, or the name of its directory if the stem is generic, such as ``study``."""
    path = source.resolve()
    name = path.name if path.is_dir() else re.sub(r"\.\w+(\.gz)?$", "", path.name)
    return path.parent.name if path.is_file() and name.lower() in _GENERIC_FILE_STEMS else name


def _print_lines(*lines: str) -> None:
    print(*lines, sep="\n", flush=True)
