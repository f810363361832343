"""``sewall history`` on the human spectra of Gutenkunst et al. (2009), scored by moments, and beside GADMA.

Usage: python benchmarks/history_peers.py ENVIRONMENT DIRECTORY [two|three|gadma]... [--seconds LIMIT]

ENVIRONMENT is a virtual environment with GADMA and moments. GADMA searches the spectrum of two populations until it
ends, or has used LIMIT seconds of CPU time.
"""

import argparse
import json
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
from measuring import REFERENCE_DIRECTORY, measure_sewall_command, print_measurement

# The file, its axes, and the log-likelihood of the published model.
PROBLEMS = {
    "two": ("2_YRI_CEU_6_Gut.fs", ["YRI", "CEU"], -1066.823),
    "three": ("3_YRI_CEU_CHB_13_Gut.fs", ["YRI", "CEU", "CHB"], -6316.578),
}
SCORING_PROGRAM = """
import sys, demes, moments
observed = moments.Spectrum.from_file(sys.argv[1])
sizes = list(observed.sample_sizes)
expected = moments.Spectrum.from_demes(demes.load(sys.argv[2]), sampled_demes=sys.argv[3:], sample_sizes=sizes)
print(moments.Inference.ll_multinom(expected, observed))
"""
GADMA_SETTINGS = """
Input data: {path}
Population labels: [YRI, CEU]
Output directory: {output}
Engine: moments
Initial structure: [1, 1]
Final structure: [2, 1]
Number of repeats: 1
Number of processes: 1
"""


def benchmark_sewall(problem, environment, directory):
    file_name, populations, published = PROBLEMS[problem]
    path, output = REFERENCE_DIRECTORY / "spectra" / file_name, directory / problem
    options = ["--axes", ",".join(populations), "--seed", 1, "--threads", 1, "--out", output, "--force", "--no-report"]
    usage = measure_sewall_command("history", path, *options)
    command = [environment / "bin" / "python", "-c", SCORING_PROGRAM, path, output / "history.yaml", *populations]
    log_likelihood = float(subprocess.check_output(command).split()[-1])
    tree = json.loads((output / "result.json").read_bytes())["tree"]
    value = f"{tree}, log-likelihood {log_likelihood:.1f}, {usage.cpu:.1f} s, {usage.megabytes:.0f} MB"
    print_measurement(file_name, value, f"at least {published:.1f}", log_likelihood >= published)


def benchmark_gadma(environment, directory, cpu_limit):
    """Print the best log-likelihood in GADMA's log of evaluations, and the CPU time of its processes."""
    output, settings = directory / "gadma", directory / "gadma.yaml"
    settings.write_text(GADMA_SETTINGS.format(path=REFERENCE_DIRECTORY / "spectra" / PROBLEMS["two"][0], output=output))
    process, cpu_times = (
        psutil.Popen([environment / "bin" / "gadma", "--params", settings], stdout=subprocess.DEVNULL),
        {},
    )
    while process.poll() is None and sum(cpu_times.values()) < cpu_limit:
        with suppress(psutil.NoSuchProcess):
            cpu_times |= {member.pid: sum(member.cpu_times()[:2]) for member in (process, *process.children(True))}
        time.sleep(1)
    if is_stopped := process.poll() is None:
        for member in (*process.children(True), process):
            member.kill()
    values = re.findall(r"(?m)^[\d.e+-]+\s+(-[\d.]+)\s", (output / "1" / "eval_file").read_text())
    outcome = f"{max(map(float, values)):.1f} after {len(values)} evaluations and {sum(cpu_times.values()):.0f} s"
    print_measurement(f"GADMA's log-likelihood, {'stopped' if is_stopped else 'finished'}", outcome)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("parts", nargs="*", default=[*PROBLEMS, "gadma"])
    parser.add_argument("--seconds", type=float, default=float("inf"))
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        if part == "gadma":
            benchmark_gadma(options.environment, options.directory, options.seconds)
        else:
            benchmark_sewall(part, options.environment, options.directory)


if __name__ == "__main__":
    main()
