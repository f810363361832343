"""Measurement of processes and calls, and output of the measured values with their targets."""

import compileall
import functools
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import sewall

REFERENCE_DIRECTORY = Path(
    os.environ.get("SEWALL_REFERENCE", Path(__file__).parents[2] / "shared" / "reference")
).resolve()


@dataclass(frozen=True)
class ResourceUsage:
    cpu: float  # seconds, user and system
    wall: float
    megabytes: float  # peak resident memory


def measure_process(*command, directory=None, **environment):
    start = time.perf_counter()
    arguments, variables = [str(argument) for argument in command], os.environ | environment
    with subprocess.Popen(arguments, cwd=directory, env=variables, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(arguments)}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return ResourceUsage(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, megabytes)


@functools.cache
def _write_bytecode():
    """Compile the package to bytecode, as pip does when it installs it."""
    compileall.compile_dir(Path(sewall.__file__).parent, quiet=1)


def measure_sewall_command(*arguments, **options):
    _write_bytecode()
    return measure_process(sys.executable, "-m", "sewall", *arguments, **options)


def measure_call(function, *arguments, **options):
    """Return the result of a call, and its CPU and wall time."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = function(*arguments, **options)
    return result, ResourceUsage(time.process_time() - cpu, time.perf_counter() - wall, float("nan"))


def print_measurement(label, value, target=None, is_met=None):
    status = "" if is_met is None else "met" if is_met else "MISSED"
    print(f"{label:<58} {value}{f'  [{target}: {status}]' if target else ''}", flush=True)
