"""The tutorials' commands accept their inputs. ``benchmarks/tutorial_figures.py`` runs them in full."""

import functools
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.doc_examples import assert_scenario_tutorial_chooses_true_scenario, read_code_blocks
from support.paths import DOCS_DIRECTORY

import sewall
from sewall.cli import main
from sewall.cli.actions import run_demo
from sewall.core import validate_call

PAGES = sorted(f"tutorials/{page.name}" for page in DOCS_DIRECTORY.glob("tutorials/*.md"))


def validate_command(arguments):
    """Run a command line until it has read its input and validated its options."""
    assert validate_call(functools.partial(main, arguments), {}).command.startswith(arguments[0])


@pytest.mark.parametrize("page", [page for page in PAGES if page != "tutorials/scenarios.md"])
def test_commands_accept_their_inputs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        match shlex.split(line):
            case ["sewall", "demo", name, "--seed", seed]:
                run_demo(validate_command, {"name": name, "seed": int(seed)})
                assert read_code_blocks(page, "text")[0] in capsys.readouterr().out
            case ["sewall", group, "simulate", *options]:  # later commands read its output
                main([group, "simulate", *options, "--no-report"])
            case ["sewall", *arguments]:
                validate_command(arguments)
            case _:
                subprocess.run(line, shell=True, check=True)
    image_directories = re.findall(r"\]\(images/([^.]+)", (DOCS_DIRECTORY / page).read_text(encoding="utf-8"))
    assert image_directories
    assert all(Path(directory).is_dir() for directory in image_directories)


def override_options(monkeypatch, package, name, **overrides):
    """Make every call of a command, from Python or from the command line, use ``overrides``."""
    function = getattr(package, name)
    monkeypatch.setitem(vars(package), name, lambda *args, **kwargs: function(*args, **kwargs | overrides))


def test_scenario_tutorial_chooses_true_scenario(tmp_path, monkeypatch, capsys):
    """The runs have few rows and trees, and only Python's writes a report. ``make calibrate`` runs them as written."""
    override_options(monkeypatch, sewall.scenarios, "run", rows=1500, trees=40, check_rows=100, report=False)
    override_options(monkeypatch, sewall.scenarios, "check", rows=100, report=False)
    override_options(monkeypatch, sewall.scenarios, "stats", report=False)
    for name in ("choose", "estimate"):
        override_options(monkeypatch, sewall.abc, name, trees=40, report=False)
    monkeypatch.chdir(tmp_path)
    assert_scenario_tutorial_chooses_true_scenario(capsys)
