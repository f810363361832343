"""The cache of compiled kernels, on a copy of the package in fresh processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sewall

CALLEE_SOURCE = "from sewall.core import inlined\n@inlined\ndef get_value():\n    return {}\n"
CALLER_SOURCE = """from sewall.core import kernel
from sewall.library import (  # resolved through the package's exports
    get_value as get_library_value,
)
call_library = kernel(lambda: get_library_value())
"""
# The kernel is imported before any output is enabled, as it is when a command starts.
SCRIPT = """import gc
gc.disable()  # collections would take much of this short process's time
import sewall
from sewall.caller import call_library
with sewall.show_progress():
    print(call_library())
gc.freeze()
"""


@pytest.fixture
def package(tmp_path):
    source = Path(sewall.__file__).parent
    package = shutil.copytree(source, tmp_path / "sewall", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER_SOURCE)
    (package / "library").mkdir()
    shutil.copy(source / "data" / "__init__.py", package / "library")
    (package / "library" / "__init__.pyi").write_text("from .callee import get_value as get_value\n")
    (package / "library" / "callee.py").write_text(CALLEE_SOURCE.format(1))
    return package


def run_kernel(package, cache_directory):
    """Return the kernel's value and the log messages."""
    variables = {
        "SEWALL_CACHE": str(cache_directory),
        "PYTHONPATH": str(package.parent),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | variables, capture_output=True, text=True, check=True
    )
    assert not list(package.rglob("__pycache__")), "nothing may be written beside the source, which can be read-only"
    return process.stdout.strip(), process.stderr


def test_edit_to_callee_in_other_package_recompiles(package, tmp_path):
    value, messages = run_kernel(package, tmp_path / "cache")
    assert value == "1"
    assert "Compiling" in messages
    assert run_kernel(package, tmp_path / "cache") == ("1", "")
    (package / "library" / "callee.py").write_text(CALLEE_SOURCE.format(2))
    assert run_kernel(package, tmp_path / "cache")[0] == "2"


def test_damaged_entry_is_rebuilt(package, tmp_path):
    run_kernel(package, tmp_path / "cache")
    (path,) = (tmp_path / "cache").rglob("*.nbc")
    content = path.read_bytes()
    for damaged_content in (b"", content[:100], content[:900] + bytes(50) + b"\xff" + content[951:]):
        path.write_bytes(damaged_content)
        value, messages = run_kernel(package, tmp_path / "cache")
        assert value == "1"
        assert "Compiling" in messages
    assert run_kernel(package, tmp_path / "cache") == ("1", "")


def test_unwritable_cache_is_reported(package, tmp_path):
    (tmp_path / "file").touch()
    value, messages = run_kernel(package, tmp_path / "file" / "cache")
    assert value == "1"
    assert "SEWALL_CACHE" in messages
    assert "first run only" not in messages
