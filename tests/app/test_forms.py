"""Consistency of the forms with the command line."""

import inspect
import json
import shutil
from annotationlib import Format
from pathlib import Path

import polars as pl
import pytest
from support.app import add_files, render_preview

import sewall
from sewall import InputError
from sewall.app.drafts import RunDraft
from sewall.app.examples import load_example
from sewall.app.forms import build_form
from sewall.app.messages import translate_message, translate_report
from sewall.app.registry import ANALYSES
from sewall.app.workspace import Workspace
from sewall.cli import main
from sewall.cli.parser import run_arguments
from sewall.core import COMMAND_NAMES, Provenance, read_command
from sewall.report import Page, Section

UPLOAD_LIMIT = 10**7
TINY_EXPERIMENT = {"snps": "1200", "replicates": "2", "generations": "10", "population_size": "50"}
SMALL_OPTIONS = {
    "scenarios run": {"rows": "300", "method": "rejection", "choice_only": True},
    "scenarios stats": {"statistics": "FST"},
    "scenarios simulate": {"rows": "30"},
    "scenarios genotypes": {"scenario": "admixed", "values": "share=0.3"},
    "scenarios check": {"estimation": "rejection", "rows": "100"},
    "scenarios convert": {},
    "abc export": {"statistics": "FST"},
    "abc choose": {"method": "rejection", "pseudo_observed": "20"},
    "abc estimate": {
        "scenario": sewall.demo.TRUE_SCENARIO,
        "method": "regression",
        "variance_correction": False,
        "parameters": "share",
        "statistics": "FST",
    },
    "history": {"exclude_sites": "Coast,Ridge", "forbid": "size change"},
    "structure": {"k": "2", "permutations": "9"},
    "graph fit": {"max_edges": "1", "edges": "1", "replicates": "0", "correction": False},
    "graph compare": {"replicates": "50"},
    "graph edges": {"skip": "0"},
    "graph fstats": {"populations": "Jackal,Husky,Boxer,Poodle", "correction": False},
    "selection scan": {"replicates": "1,2", "ne": "500", "maf": "0.4"},
    "selection ne": {"replicates": "1", "likelihood": False},
    "selection simulate": {
        "regime": "truncating",
        "s": "",
        "kept": "-0.5",
        "male_recombination": False,
        **TINY_EXPERIMENT,
    },
    "selection benchmark": {"sets": "1", "tests": "cmh", **TINY_EXPERIMENT},
    "selection power": {"sets": "1", **TINY_EXPERIMENT},
    "traits fit": {"models": "bm", "measurement_error": "no"},
    "traits abc": {"models": "bm", "rows": "300", "method": "rejection", "check_rows": "100"},
    "traits series": {"m0": "0"},
    "traits simulate": {"replicates": "2", "epochs": "1", "shifts": "-4,2"},
}


@pytest.mark.parametrize("command", ANALYSES)
def test_form_describes_every_field_and_omits_unsafe_options(command):
    fields = build_form(command).fields
    assert [
        name for name, field in fields.items() if not field.option.description or "As in" in field.option.description
    ] == []
    assert not {"cluster", "out", "force"} & fields.keys()
    signature = inspect.signature(read_command(command).import_function(), annotation_format=Format.STRING)
    code_options = {name for name, parameter in signature.parameters.items() if "Callable" in str(parameter.annotation)}
    assert [name for name, field in fields.items() if name in code_options or ".py" in field.option.description] == []
    assert set(ANALYSES[command].visible_options.split()) <= fields.keys()
    assert bool(ANALYSES[command].preview) == any(field.option.is_required for field in fields.values())


def test_every_command_has_form_unless_it_runs_user_code():
    assert set(COMMAND_NAMES) - ANALYSES.keys() == {"abc simulate"}


def choose_non_default_value(field):
    if field.control_type == "checkbox":
        return not field.option.default
    if field.choices:
        return next(choice for choice in reversed(field.choices) if choice != field.option.default)
    if field.control_type == "file":
        return f"input/{field.option.name}/my file.txt"
    return {str: "-1, it's", float: "-0.125", int: "-7"}[field.option.value_type]


class CalledError(Exception):
    pass


@pytest.mark.parametrize("command", ANALYSES)
def test_command_line_makes_same_call(command, monkeypatch):
    form = build_form(command)
    signature = inspect.signature(read_command(command).import_function(), annotation_format=Format.FORWARDREF)

    kwargs_name = next(
        (name for name, parameter in signature.parameters.items() if parameter.kind is parameter.VAR_KEYWORD), None
    )

    def record_call(*args, **kwargs):
        raise CalledError(bind_arguments(*args, **kwargs))

    def bind_arguments(*args, **kwargs):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = {name: field.option.default for name, field in form.fields.items()} | bound.arguments
        values |= values.pop(kwargs_name, {})
        return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}

    package, _, name = command.partition(" ")
    monkeypatch.setitem(vars(getattr(sewall, package)), name or "run", record_call)
    all_values = {name: choose_non_default_value(field) for name, field in form.fields.items()}
    required_values = {name: value for name, value in all_values.items() if form.fields[name].option.is_required}
    for control_values in all_values, required_values:
        arguments = {
            name: value if form.fields[name].control_type == "file" else form.parse_values({name: value})[name]
            for name, value in control_values.items()
        }
        with pytest.raises(CalledError) as called:
            run_arguments(form.format_command_line(arguments)[1:])
        assert called.value.args[0] == bind_arguments(**arguments, out=".")


@pytest.fixture(scope="module")
def load_cached_example(tmp_path_factory):
    """Return a function that loads a draft with an example. Each example is simulated once."""
    cache, directory = {}, tmp_path_factory.mktemp("examples")

    def load_draft(command):
        draft, name = RunDraft(command, Workspace(directory, directory, UPLOAD_LIMIT)), ANALYSES[command].example
        if name not in cache or not cache[name][0].files:
            cached_draft = RunDraft(command, draft.workspace)
            cache[name] = cached_draft, load_example(cached_draft)
        cached_draft, note = cache[name]
        assert note.startswith("The example has ")
        assert str(directory) not in note
        shutil.copytree(cached_draft.directory, draft.directory, dirs_exist_ok=True)
        draft.files = {
            key: draft.directory / file.relative_to(cached_draft.directory) for key, file in cached_draft.files.items()
        }
        draft.set_options(cached_draft.parse_options())
        return draft

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("sewall.app.examples._TABLE_ROW_COUNT", 900)
        yield load_draft


@pytest.mark.parametrize("command", [command for command in ANALYSES if command != "routes"])  # see test_browser
def test_example_gives_same_result_as_command_line(
    command, load_cached_example, workspace, project, tmp_path, monkeypatch
):
    if command == "scenarios convert":  # no demo writes a DIYABC project
        draft = RunDraft(command, workspace)
        add_files(draft, "project", {file.name: file.read_bytes() for file in project.iterdir()})
    else:
        draft = load_cached_example(command)
    control_values = SMALL_OPTIONS[command] | {name: "1" for name in ("seed", "threads") if name in draft.form.fields}
    assert "error-message" not in render_preview(draft, **control_values)
    arguments, results = draft.build_arguments(), []
    for front_end in ("app", "terminal"):
        monkeypatch.chdir(shutil.copytree(draft.directory, tmp_path / front_end))
        if front_end == "app":
            read_command(command).import_function()(**arguments, out=".", report=False)
        else:
            main([*draft.form.format_command_line(arguments)[1:], "--no-report", "--quiet"])
        text = Path("result.json").read_text(encoding="utf-8").replace(str(tmp_path / front_end), "")
        tables = {file.name: file.read_bytes() for file in Path().glob("*.tsv") if file.name != "costs.tsv"}
        result = json.loads(text) | {"simulation_seconds": None}  # a benchmark records its durations
        result["checksums"].pop("costs.tsv", None)
        results.append((result, tables))
    assert results[0] == results[1]


@pytest.mark.parametrize(("name", "text"), [("block", "10,000"), ("block", "2.5"), ("maf", "0,05")])
def test_invalid_number_is_rejected(name, text):
    with pytest.raises(InputError, match=f"is '{text}'. Give a"):
        build_form("graph fit").parse_values({name: text})


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("traits fit", "Name one with --trait.", "Name one with “Trait”."),
        ("traits fit", "Sizes are skewed. Add --log.", "Sizes are skewed. Check the box “Log”."),
        ("graph fit", "or give --no-correction", "or uncheck the box “Correction”"),
        ("routes", "If NA names a site, give --na-is-site.", "If NA names a site, set “NA is site” to yes."),
        ("routes", "give --exclude-sites 'Hilo, HI'.", "set “Exclude sites” to 'Hilo, HI'."),
        ("routes", "Give --markers snps if so.", "Set “Markers” to snps if so."),
        ("routes", "Give --rows to change it.", "Give “Rows” to change it."),
        ("routes", "found '--rows' in input/sites/a--rows.csv", "found '--rows' in a--rows.csv"),
        ("selection scan", "Error: min_count is 0.", "Error: “Min count” is 0."),
        ("graph fit", "With ``f2_errors``, and ``root``", "With “F2 errors”, and ``root``"),
        ("structure", "Give k, or max_k. See max_k.csv or 'max_k'.", "Give k, or “Max K”. See max_k.csv or 'max_k'."),
        ("scenarios run", "Remove exclude_loci from the study.", "Remove exclude_loci from the study."),
        ("history", "Give it to 'sewall scenarios run'.", "Give it to “Compare my scenarios”."),
    ],
)
def test_message_names_fields(command, message, expected):
    assert translate_message(message, build_form(command)) == expected


def test_report_names_fields_in_prose_and_keeps_markup_as_text():
    section = Section("Loci", [pl.DataFrame({"locus": ["--log"]}), "tree_number is 1."])
    page = Page(title="Fit", answer="<b>A</b> & B: add --standard-error 'se'.", sections=[section])
    original = page.to_html({}, Provenance(command="traits fit"))
    translated = translate_report(original, build_form("traits fit"))
    assert "<p>&lt;b&gt;A&lt;/b&gt; &amp; B: set “Standard error” to &#x27;se&#x27;.</p>" in translated
    assert translated.partition("</header>")[2] == original.partition("</header>")[2]
