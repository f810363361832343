"""Extraction and execution of the code examples in the docs."""

import json
import re
import shlex
from pathlib import Path

from support.paths import DOCS_DIRECTORY

import sewall
from sewall.cli import main


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS_DIRECTORY / page).read_text(encoding="utf-8"), re.DOTALL)


def assert_scenario_tutorial_chooses_true_scenario(capsys):
    """Run the examples of the tutorial on scenarios in the working directory."""
    for line in "".join(read_code_blocks("tutorials/scenarios.md", "sh")).splitlines():
        main(shlex.split(line)[1:])
    assert read_code_blocks("tutorials/scenarios.md", "text")[0] in capsys.readouterr().out
    exec(*read_code_blocks("tutorials/scenarios.md", "python"), {})
    for directory in ("demo-scenarios", "grouped", "from-python"):
        (choice,) = json.loads(Path(directory, "result.json").read_text(encoding="utf-8"))["choices"]
        assert choice["chosen"] == sewall.demo.TRUE_SCENARIO
