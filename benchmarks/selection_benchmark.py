"""The run time of `sewall selection benchmark`, and the error that subsampling SNPs causes in its slow tests.

python benchmarks/selection_benchmark.py [SETS [SNPS]]
"""

import sys
import tempfile

from measuring import measure_sewall_command, print_measurement

import sewall


def run_fast_tests(set_count, snp_count, thread_count):
    with tempfile.TemporaryDirectory() as out:
        arguments = "--tests", "fast", "--sets", set_count, "--snps", snp_count, "--seed", 8, "--threads", thread_count
        return measure_sewall_command("selection", "benchmark", *arguments, "--out", out, "--no-report")


def measure_speed(set_count, snp_count):
    workload = f"{3 * set_count} experiments of {snp_count:,} SNPs, 11 tests"
    for thread_count, label in ((1, "one thread"), (2, "two threads")):
        usage = run_fast_tests(set_count, snp_count, thread_count)
        print_measurement(
            f"{workload}, {label}", f"{usage.cpu:.0f} CPU s, {usage.wall:.0f} s, {usage.megabytes:.0f} MB"
        )
    minutes = usage.wall * 100 / set_count / 60
    print_measurement("300 at that rate, two threads", f"{minutes:.1f} minutes", "under 30", minutes < 30)


def measure_sampling_error(snp_count):
    options = {"sets": 1, "snps": snp_count, "tests": "lls,bbgp,wfabc,clear", "seed": 9}
    sample_size = snp_count // 20
    actual, expected = (
        sewall.selection.benchmark(slow_snps=size, **options).areas["pauc"] for size in (sample_size, snp_count)
    )
    print_measurement(
        f"partial AUC from {sample_size:,} SNPs and from all, largest error", f"{(actual - expected).abs().max():.5f}"
    )


def main(set_count=100, snp_count=80_000):
    measure_speed(set_count, snp_count)
    measure_sampling_error(snp_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
