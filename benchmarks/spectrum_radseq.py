"""A RADseq study of 5,000 SNPs, four populations and four scenarios: the method ``spectrum`` beside a reference table.

The table's cost is extrapolated from a part of its rows, and leaves out its forests, networks and check.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from measuring import measure_call, print_measurement

from sewall import scenarios

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.spectra import build_history, build_split
from support.spectrum_simulation import simulate_genotypes

SNP_COUNT, INDIVIDUAL_COUNT, DEFAULT_ROW_COUNT, TIMED_ROW_COUNT = 5000, 10, 40_000, 800
HISTORY = build_history(
    [10_000, 5000, 8000, 2000], [build_split(4000, 1, 0), build_split(2000, 2, 0), build_split(500, 3, 1)]
)
STUDY = yaml.safe_load("""
priors:
  NA: log_uniform(1000, 50000)
  NB: log_uniform(1000, 50000)
  NC: log_uniform(1000, 50000)
  ND: log_uniform(1000, 50000)
  tB: uniform(1000, 10000)
  tC: uniform(1000, 10000)
  tD: uniform(50, 1000)
  share: uniform(0.1, 0.9)
demes:
  A: {epochs: [{start_size: NA}]}
  B: {ancestors: [A], start_time: tB, epochs: [{start_size: NB}]}
  C: {ancestors: [A], start_time: tC, epochs: [{start_size: NC}]}
  D: {start_time: tD, epochs: [{start_size: ND}]}
scenarios:
  from-A: {D: {ancestors: [A]}}
  from-B: {D: {ancestors: [B]}}
  from-C: {D: {ancestors: [C]}}
  admixed: {D: {ancestors: [B, C], proportions: [share, 1 - share]}}
""")


def write_study(directory):
    """Write a VCF with one SNP per tag and 5 % missing calls, and return the study."""
    haplotypes, _ = simulate_genotypes(
        HISTORY, {}, individual_count=INDIVIDUAL_COUNT, chromosome_count=200, chromosome_length=25_000, seed=1
    )
    rng, names = np.random.default_rng(1), [f"{site}{index}" for site in "ABCD" for index in range(INDIVIDUAL_COUNT)]
    dosages = (
        haplotypes[np.sort(rng.choice(len(haplotypes), SNP_COUNT, replace=False))].sum(axis=3).reshape(SNP_COUNT, -1)
    )
    cells = np.where(rng.random(dosages.shape) < 0.05, "./.", np.array(["0/0", "0/1", "1/1"])[dosages])
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines += [f"##contig=<ID=tag{index}>" for index in range(SNP_COUNT)]
    lines += ["\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names])]
    lines += ["\t".join([f"tag{index}\t50\t.\tA\tC\t.\tPASS\t.\tGT", *row]) for index, row in enumerate(cells)]
    (directory / "snps.vcf").write_text("\n".join([*lines, ""]))
    (directory / "samples.csv").write_text("individual,site\n" + "".join(f"{name},{name[0]}\n" for name in names))
    return STUDY | {"genotypes": str(directory / "snps.vcf"), "samples": str(directory / "samples.csv")}


def main():
    with tempfile.TemporaryDirectory() as directory:
        study = write_study(Path(directory))
        scenarios.simulate(study, rows=40, seed=1, threads=1)  # loads the kernels
        short_usage, long_usage = (
            measure_call(scenarios.simulate, study, rows=row_count, seed=1, threads=1)[1]
            for row_count in (TIMED_ROW_COUNT, 2 * TIMED_ROW_COUNT)
        )
        table_seconds = (long_usage.cpu - short_usage.cpu) * DEFAULT_ROW_COUNT / TIMED_ROW_COUNT
        result, usage = measure_call(scenarios.run, study, method="spectrum", seed=1, threads=1)
    print_measurement("chosen scenario", result.chosen, "from-B", result.chosen == "from-B")
    ratio = table_seconds / usage.cpu
    print_measurement(
        "spectrum, and the table alone", f"{usage.cpu:.1f} s, {table_seconds:.0f} s: {ratio:.1f}x", "20x", ratio >= 20
    )


if __name__ == "__main__":
    main()
