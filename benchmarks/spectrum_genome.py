"""The method ``spectrum`` from a gzipped VCF to the report, and at genome scale beside ``bcftools view``.

Usage: python benchmarks/spectrum_genome.py [SNP_COUNT]

The files hold unlinked SNPs drawn from the expected spectrum of three populations, since msprime would take hours.
"""

import resource
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from isal import igzip
from measuring import measure_call, measure_process, measure_sewall_command, print_measurement

from sewall import scenarios
from sewall.data import SpectrumLayout
from sewall.scenarios import read_spectrum_study
from sewall.spectrum import predict_spectrum

MUTATION_RATE = 1.25e-8
VALUES = {"NA": 14e3, "NB0": 2500, "NB": 6000, "NC": 9000, "t1": 4000, "t2": 1000, "mAB": 5e-5, "mBC": 1e-4}
MODEL = yaml.safe_load("""
priors:
  NA: log_uniform(500, 100000)
  NB0: log_uniform(500, 100000)
  NB: log_uniform(500, 100000)
  NC: log_uniform(500, 100000)
  t1: log_uniform(300, 30000)
  t2: log_uniform(100, 10000)
  mAB: log_uniform(1e-6, 1e-3)
  mBC: log_uniform(1e-6, 1e-3)
conditions: [t2 < t1]
demes:
  A: {epochs: [{start_size: 10000, end_time: t1}, {start_size: NA}]}
  B: {ancestors: [A], start_time: t1, epochs: [{start_size: NB0, end_time: t2}, {start_size: NB}]}
  C: {ancestors: [B], start_time: t2, epochs: [{start_size: NC}]}
migrations: [{demes: [A, B], rate: mAB}, {demes: [B, C], rate: mBC}]
""")
CHROMOSOME_SNP_COUNT = 100_000
VARIANT_COUNT = 500  # arrangements of each allele count among a sample's individuals


def compute_spectrum(directory, sample_sizes):
    """Return the expected SNPs per base of ``MODEL``, by allele count in each sample."""
    (path := directory / "placeholder.fs").write_text("2 2 2 folded\n" + "99 " * 8)
    history = read_spectrum_study(MODEL | {"spectrum": path, "samples": list("ABC")}).scenarios[0].history
    layout = SpectrumLayout(bin_probabilities=tuple(np.eye(2 * size + 1) for size in sample_sizes), tables=((0, 1, 2),))
    lengths = predict_spectrum(history, VALUES, layout, seed=0, genealogy_count=500_000)
    lengths[[0, -1]] = 0
    return MUTATION_RATE * lengths.reshape(layout.table_shapes[0])


def build_genotype_texts(rng, sample_size, missing_rate):
    """Return the bytes of a sample's VCF cells, of shape (allele count, variant, byte)."""
    is_derived = np.arange(2 * sample_size) < np.arange(2 * sample_size + 1)[:, None, None]
    alleles = rng.permuted(np.repeat(is_derived, VARIANT_COUNT, axis=1), axis=2).reshape(-1, sample_size, 2)
    cells = np.tile(np.frombuffer(b"\t0/0", np.uint8), (len(alleles), sample_size, 1))
    cells[:, :, 1::2] = np.where(
        rng.random((len(alleles), sample_size, 1)) < missing_rate, ord("."), alleles + ord("0")
    )
    return cells.reshape(2 * sample_size + 1, VARIANT_COUNT, -1)


def write_study(directory, spectrum, snp_count, missing_rate):
    """Write a gzipped VCF of about ``snp_count`` SNPs, and return the path of its study file."""
    rng, sample_sizes = np.random.default_rng(1), [length // 2 for length in spectrum.shape]
    texts = [build_genotype_texts(rng, size, missing_rate) for size in sample_sizes]
    names = [f"{site}{index}" for site, size in zip("ABC", sample_sizes, strict=True) for index in range(size)]
    chromosome_count = -(-snp_count // CHROMOSOME_SNP_COUNT)
    length = round(snp_count / chromosome_count / spectrum.sum())
    with igzip.open(directory / "snps.vcf.gz", "wb", compresslevel=1) as file:
        header = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
        header += [f"##contig=<ID=c{index:04d}>" for index in range(chromosome_count)]
        header += ["\t".join([*"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".split(), *names])]  # noqa: SIM905
        file.write("\n".join([*header, ""]).encode())
        for index in range(chromosome_count):
            cells = rng.permutation(np.repeat(np.arange(spectrum.size), rng.poisson(length * spectrum.ravel())))
            positions = 10**8 + np.sort(rng.choice(length, len(cells), replace=False))  # of equal width
            prefixes = np.array(
                [f"c{index:04d}\t{position}\t.\tA\tC\t.\tPASS\t.\tGT" for position in positions.tolist()], "S"
            )
            counts = np.unravel_index(cells, spectrum.shape)
            columns = [
                text[count, rng.integers(VARIANT_COUNT, size=len(cells))]
                for text, count in zip(texts, counts, strict=True)
            ]
            newlines = np.full((len(cells), 1), ord("\n"), dtype=np.uint8)
            file.write(np.hstack([prefixes.view(np.uint8).reshape(len(cells), -1), *columns, newlines]).tobytes())
    (directory / "samples.csv").write_text("sample,site\n" + "".join(f"{name},{name[0]}\n" for name in names))
    loci = {"snps": {"mutation_rate": MUTATION_RATE, "sequence_length": length * chromosome_count}}
    study = MODEL | {"genotypes": "snps.vcf.gz", "samples": "samples.csv", "loci": loci}
    (directory / "study.yaml").write_text(yaml.safe_dump(study))
    return directory / "study.yaml"


def measure_fit(study):
    """Return the CPU seconds of the fit alone, and print the largest error of a size or time."""
    result, usage = measure_call(scenarios.run, study, seed=1, threads=1)
    errors = [
        abs(median / VALUES[name] - 1)
        for name, median in result.parameters.select("parameter", "median").rows()
        if name[0] != "m"
    ]
    print_measurement(
        f"fit of {result.study.observed.snp_count:,} SNPs", f"{usage.cpu:.1f} s, largest error {max(errors):.1%}"
    )
    return usage.cpu


def main(directory, snp_count):
    path = write_study(directory, compute_spectrum(directory, (10, 10, 10)), 276_000, 0)
    for _ in range(2):  # the first run may compile
        usage = measure_sewall_command(
            "scenarios", "run", path, "--threads", 1, "--seed", 1, "--out", directory / "run", "--force"
        )
    print_measurement("276,000 SNPs of 30 individuals, from the VCF to the report", f"{usage.cpu:.1f} s")
    spectrum = compute_spectrum(directory, (34, 33, 33))
    small_seconds = measure_fit(read_spectrum_study(write_study(directory, spectrum, 300_000, 0.02)))
    study, usage = measure_call(read_spectrum_study, write_study(directory, spectrum, snp_count, 0.02))
    print_measurement(f"reading {snp_count:,} SNPs of 100 individuals", f"{usage.cpu:.1f} s")
    if shutil.which("bcftools"):
        peer_seconds = measure_process("bcftools", "view", directory / "snps.vcf.gz").cpu
        ratio = usage.cpu / peer_seconds
        print_measurement(
            f"reading over bcftools view ({peer_seconds:.1f} s)", f"{ratio:.2f}", "at most 1.5", ratio <= 1.5
        )
    ratio = measure_fit(study) / small_seconds
    print_measurement("fit over that of 300,000 SNPs", f"{ratio:.2f}", "at most 3", ratio <= 3)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print_measurement("peak memory", f"{megabytes:,.0f} MB", "under 2,000", megabytes < 2000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
