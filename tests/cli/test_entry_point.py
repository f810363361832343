"""Start-up of the command, in fresh processes."""

import subprocess
import sys

import pytest

# Delivers SIGINT when a module is imported, and lets the importer handle the KeyboardInterrupt in the given way.
INTERRUPT_SCRIPT = """
import signal, sys

class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == sys.argv[1] and sys.argv[2] == "unraisable":
            Finaliser()
        elif name == sys.argv[1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("initialisation failed") if sys.argv[2] == "converted" else KeyboardInterrupt

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, InterruptingFinder())
from sewall.cli import main
main(["graph", "fstats", "counts.treemix"])
"""


@pytest.mark.parametrize(
    ("module", "handling"),
    [("cyclopts", "raised"), ("numpy", "raised"), ("numpy", "converted"), ("numpy", "unraisable")],
)
def test_interrupt_during_start_up_prints_no_traceback(tmp_path, module, handling):
    command = [sys.executable, "-c", INTERRUPT_SCRIPT, module, handling]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stderr) == (130, "Stopped. The same command resumes the run.\n")


def test_help_imports_no_numerical_library():
    code = "import sys, sewall.cli; sewall.cli.main(['scenarios', 'run', '--help']); print(*sys.modules)"
    tokens = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--rows" in tokens
    assert not {"numba", "numpy", "polars", "matplotlib"} & set(tokens)
