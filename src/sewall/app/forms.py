"""The form of a command: its options, and the conversion of their values to and from HTML controls."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from sewall.core import InputError, Option, read_command

Arguments = Mapping[str, Any]  # non-default keyword arguments; paths are relative to the run directory
ControlValue = str | bool

_MANAGED_OPTIONS = ("out", "force", "report", "dry_run")  # the app sets these itself
_UNSAFE_OPTIONS = ("step", "own", "cluster", "export", "scores")  # these run user code, or leave the run directory
_CHECKED_STUDY_DESCRIPTION = (
    "The run's study file, with the files that it names. A run that was downloaded from this app has them in "
    "``input/study``."
)
_LABEL_SPELLINGS = {
    word.lower(): word for word in ("FDR", "K", "LD", "MAF", "NA", "Ne", "REML", "SD", "SNPs", "TSV", "X")
}
_BOOLEAN_CHOICES = {"yes": True, "no": False}


@dataclass(frozen=True)
class FormField:
    """The presentation of one option as a control."""

    option: Option

    @property
    def label(self) -> str:
        text = " ".join(_LABEL_SPELLINGS.get(word, word) for word in self.option.name.split("_"))
        return text if len(text) == 1 else text[0].upper() + text[1:]

    @property
    def quoted_label(self) -> str:
        """The label as messages give it."""
        return f"“{self.label}”"

    @property
    def control_type(self) -> Literal["file", "checkbox", "select", "text"]:
        """A boolean whose default is None has three states, and so is a select box."""
        if self.option.is_path:
            return "file"
        if self.option.value_type is bool and self.option.default is not None:
            return "checkbox"
        return "select" if self.option.value_type in (bool, None) else "text"

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(_BOOLEAN_CHOICES) if self.option.value_type is bool else self.option.choices

    @property
    def initial_value(self) -> ControlValue:
        """The value of an untouched control. An empty text box means the default."""
        return "" if self.control_type == "text" else self.format_value(self.option.default)

    def format_value(self, value: object) -> ControlValue:
        """Convert an argument to the value of its control."""
        if isinstance(value, bool):
            return value if self.control_type == "checkbox" else "yes" if value else "no"
        return "" if value is None else str(value)

    def parse_value(self, value: ControlValue) -> Any:
        """Convert the value of a control to an argument. Only its type is validated; the command validates the rest."""
        value_type = self.option.value_type
        if isinstance(value, bool):
            return value
        if not (text := value.strip()):
            return self.option.default
        if text in self.choices:
            return _BOOLEAN_CHOICES[text] if value_type is bool else text
        if value_type in (str, float, int):
            with suppress(ValueError):
                return value_type(text)
        examples = {float: ["a number such as 0.5"], int: ["an integer such as 10000"]}.get(value_type or str, [])
        raise InputError(f"{self.quoted_label} is '{text}'. Give {' or '.join([*examples, *self.choices])}.")


@dataclass(frozen=True)
class Form:
    """The fields of ``command`` by parameter name, and the first paragraph of its docstring."""

    command: str
    summary: str
    fields: Mapping[str, FormField]

    def parse_values(self, control_values: Mapping[str, ControlValue]) -> dict[str, Any]:
        """Convert the values of controls to arguments, omitting those that equal their defaults."""
        arguments = {name: self.fields[name].parse_value(value) for name, value in control_values.items()}
        return {name: value for name, value in arguments.items() if value != self.fields[name].option.default}

    def get_initial_values(self) -> dict[str, ControlValue]:
        """Return the value of each untouched control, except those of files."""
        return {name: field.initial_value for name, field in self.fields.items() if field.control_type != "file"}

    def list_missing_fields(self, arguments: Arguments) -> list[FormField]:
        """List the required fields that ``arguments`` lacks."""
        return [field for name, field in self.fields.items() if field.option.is_required and name not in arguments]

    def validate_required(self, arguments: Arguments) -> None:
        """Raise ``InputError`` if ``arguments`` lacks a required option."""
        for field in self.list_missing_fields(arguments):
            raise InputError(f"{field.quoted_label} is required. {field.option.description.replace('``', '')}")

    def format_command_line(self, arguments: Arguments) -> list[str]:
        """Return the argument vector of the equivalent command, to be run in the run directory."""
        tokens = ["sewall", *self.command.split()]
        for name, field in self.fields.items():
            if name in arguments:
                tokens += field.option.format_arguments(arguments[name])
        return [*tokens, "--out=."]


@functools.cache
def build_form(command: str) -> Form:
    """Build the form of a command such as ``graph fit`` from its options, without importing its function."""
    spec, hidden_names = read_command(command), (*_MANAGED_OPTIONS, *_UNSAFE_OPTIONS)
    fields = {name: FormField(option) for name, option in spec.options.items() if name not in hidden_names}
    if command == "scenarios check":  # the study path that the run recorded is outside the new run's directory
        fields["study"] = FormField(
            replace(spec.options["study"], is_required=True, description=_CHECKED_STUDY_DESCRIPTION)
        )
    return Form(command, spec.summary, fields)
