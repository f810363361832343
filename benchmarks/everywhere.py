"""CPU time and memory of every command and its function, on small, usual and ten-times inputs made afresh.

Give words to run only the commands that contain them. `--cold` adds a first run with an empty kernel cache,
`--parallel` adds the gain of two threads, which needs two idle cores, and `--usual` leaves out the ten-times input. It
needs no reference data.

A child inherits the peak memory of its parent, so this process imports no library, and prepares each case in a child.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import measure_call, measure_sewall_command

import sewall
from sewall.core import COMMAND_NAMES

SMALL, TYPICAL, LARGE = 0.1, 1, 10
CASE_NAMES = [COMMAND_NAMES[0], "scenarios run, spectrum", *COMMAND_NAMES[1:]]


def prepare_case(name, directory, sizes):
    """Write the inputs, and return the label of the usual size, the arguments of each size and the function's time."""
    from everywhere_inputs import CASES

    size_label, prepare_input = CASES[name]
    command_words, calls = name.partition(",")[0].split(), []
    for size in sizes:
        (size_directory := Path(directory, str(size))).mkdir()
        calls.append(prepare_input(size_directory, size))
    package, verb = [*command_words, "run"][:2]
    function = getattr(getattr(sewall, package), verb)
    for index, call in enumerate(calls[:2]):  # the small call loads the libraries, and compiles or loads the kernels
        _, usage = measure_call(function, *call.inputs, **call.options, threads=1, out=Path(directory, f"call{index}"))
    return size_label, [[*command_words, *call.inputs, *call.format_flags()] for call in calls], usage.cpu


def measure_case(name, directory, flags):
    """Return the cells of a table row, by column."""

    def run_command(arguments, *options, threads=1, **environment):
        out = tempfile.mkdtemp(dir=directory)
        return measure_sewall_command(
            *arguments, *options, "--threads", threads, "--out", out, "--quiet", **environment
        )

    sizes = [SMALL, TYPICAL] if "--usual" in flags else [SMALL, TYPICAL, LARGE]
    command = [sys.executable, __file__, "--prepare", json.dumps([name, directory, sizes])]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    size_label, (small_arguments, typical_arguments, *large_arguments), function_seconds = json.loads(output)
    small, typical = run_command(small_arguments, "--no-report"), run_command(typical_arguments)
    command_name, comma, variant = name.partition(",")
    cells = {
        "Command": f"`{command_name}`{comma}{variant}",
        "Usual size": size_label,
        "Small, no report, s": f"{small.cpu:.1f}",
        "Usual, s: command; function": f"{typical.cpu:.1f}; {function_seconds:.1f}",
        "MB": f"{typical.megabytes:.0f}",
    }
    if large_arguments:
        large = run_command(*large_arguments)
        cells["Ten times: s; MB"] = f"{large.cpu:.1f}; {large.megabytes:.0f}"
    if "--parallel" in flags:
        cells["Gain of two threads"] = f"{typical.wall / run_command(typical_arguments, threads=2).wall:.2f}"
    if "--cold" in flags:
        cold = run_command(small_arguments, "--no-report", SEWALL_CACHE=f"{directory}/cache")
        cells["Compiling, s"] = f"{cold.cpu - small.cpu:.0f}"
    return cells


def main(arguments):
    words = [argument for argument in arguments if not argument.startswith("--")] or [""]
    for index, name in enumerate(name for name in CASE_NAMES if any(word in name for word in words)):
        with tempfile.TemporaryDirectory() as directory:
            cells = measure_case(name, directory, arguments)
        if not index:
            print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
        print("|", " | ".join(cells.values()), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--prepare"]:
        print(json.dumps(prepare_case(*json.loads(sys.argv[2])), default=str))
    else:
        main(sys.argv[1:])
