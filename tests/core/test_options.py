"""Options read from the source, against the imported functions."""

import inspect
from annotationlib import Format

import pytest

from sewall.core import COMMAND_NAMES, get_option_defaults, read_command


@pytest.mark.parametrize("command_name", COMMAND_NAMES)
def test_options_match_imported_signature(command_name):
    spec = read_command(command_name)
    parameters = inspect.signature(spec.import_function(), annotation_format=Format.STRING).parameters
    shared_defaults = {}
    if "options" in parameters:
        class_name = parameters["options"].annotation.removeprefix("Unpack[").removesuffix("]")
        shared_defaults = get_option_defaults(getattr(inspect.getmodule(spec.import_function()), class_name))
    expected_names = [name for key in parameters for name in (shared_defaults if key == "options" else [key])]
    assert {name: spec.options[name].default for name in shared_defaults} == shared_defaults
    assert [name.lstrip("*") for name in spec.parameter_names] == expected_names
    assert {"out", "threads", "force", "report"} <= spec.options.keys()
    for name, option in spec.options.items():
        assert option.value_type or option.choices
        if parameter := parameters.get(name):
            assert option.is_positional == (parameter.kind is not parameter.KEYWORD_ONLY)
            assert parameter.default == (parameter.empty if option.is_required else option.default)


@pytest.mark.parametrize("command_name", COMMAND_NAMES)
def test_docstring_describes_every_parameter(command_name):
    spec = read_command(command_name)
    docstring = " ".join(spec.import_function().__doc__.split())
    for name in spec.parameter_names:
        assert f" {name} {spec.get_description(name)[:20]}" in docstring


def test_option_types_are_resolved_through_aliases():
    options = read_command("scenarios run").options
    assert options["method"].choices == ("spectrum", "network-forest", "forest", "lda", "logistic", "rejection")
    assert [options[name].value_type for name in ("rows", "nearest", "groups", "force")] == [int, float, str, bool]
    assert [name for name, option in options.items() if option.is_path] == ["study", "samples", "out"]


def test_descriptions_and_aliases_are_inherited():
    inherited, original = (read_command(name).options["nearest"] for name in ("scenarios run", "abc choose"))
    assert (inherited.description, inherited.alias) == (original.description, "--tolerance")


def test_keyword_arguments_inherit_options_that_are_not_excluded():
    options = read_command("selection power").options
    assert options["selfing"] == read_command("selection simulate").options["selfing"]
    assert "sample_at" not in options
