"""``sewall structure`` on 1,000 individuals by 100,000 SNPs, and its admixture fit beside fastmixture's.

Set FASTMIXTURE to that program to run it too. An optional argument gives the number of SNPs.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import bed_reader
import numpy as np
import polars as pl
from measuring import measure_call, measure_process, measure_sewall_command, print_measurement
from scipy.optimize import linear_sum_assignment

INDIVIDUAL_COUNT, SITE_COUNT, CLUSTER_COUNT, FST = 1000, 20, 5, 0.05


def simulate_genotypes(bed_path, snp_count):
    """Write a PLINK data set in which half of the sites are admixed, and return the true ancestry."""
    rng, site_indices = np.random.default_rng(1), np.arange(INDIVIDUAL_COUNT) * SITE_COUNT // INDIVIDUAL_COUNT
    admixed_means = rng.dirichlet([0.5] * CLUSTER_COUNT, SITE_COUNT - 2 * CLUSTER_COUNT)
    site_means = np.vstack([np.eye(CLUSTER_COUNT)] * 2 + [admixed_means])
    ancestry = np.array([rng.dirichlet(20 * site_means[site] + 0.05) for site in site_indices])
    ancestral = rng.uniform(0.05, 0.95, snp_count)
    frequencies = rng.beta(ancestral * (1 / FST - 1), (1 - ancestral) * (1 / FST - 1), (CLUSTER_COUNT, snp_count))
    dosage = np.empty((INDIVIDUAL_COUNT, snp_count), dtype=np.int8)
    for row, proportions in zip(dosage, ancestry, strict=True):
        draws = rng.random((3, snp_count), dtype=np.float32)
        row[:] = np.where(draws[2] < 0.02, -127, (draws[:2] < proportions @ frequencies).sum(axis=0))
    properties = {
        "fid": [f"site{site + 1}" for site in site_indices],
        "allele_1": ["A"] * snp_count,
        "allele_2": ["C"] * snp_count,
        "chromosome": ["1"] * snp_count,
    }
    bed_reader.to_bed(bed_path, dosage, properties=properties)
    return ancestry


def compute_rmse(actual, expected):
    """Return the root mean square error between two ancestry matrices, after matching their clusters."""
    order = linear_sum_assignment(-expected.T @ actual)[1]
    return np.sqrt(np.mean((actual[:, order] - expected) ** 2))


def read_ancestry(directory):
    table = pl.read_csv(directory / "ancestry.tsv", separator="\t", infer_schema_length=None)
    return table.filter(k=CLUSTER_COUNT).select(f"cluster_{index + 1}" for index in range(CLUSTER_COUNT)).to_numpy()


def measure_command(bed_path, true_ancestry):
    out = bed_path.parent / "all"
    usage = measure_sewall_command("structure", bed_path, "--max-k", 6, "--seed", 1, "--threads", 2, "--out", out)
    selected_k = json.loads((out / "result.json").read_text(encoding="utf-8"))["chosen_k"]
    print_measurement(
        "structure, K up to 6: wall time", f"{usage.wall:.0f} s ({usage.cpu:.0f} s CPU)", "300 s", usage.wall < 300
    )
    print_measurement("  peak memory", f"{usage.megabytes:.0f} MB", "2 GB", usage.megabytes < 2000)
    print_measurement("  selected K", selected_k, f"{CLUSTER_COUNT}", selected_k == CLUSTER_COUNT)
    print_measurement("  error of the ancestry", f"{compute_rmse(read_ancestry(out), true_ancestry):.5f}")


def fit_single_k(bed_path):
    """Read the file and fit the ancestry, as the peer does, but from five starts."""
    from sewall.core import open_run
    from sewall.formats import read_genotypes, resolve_sites
    from sewall.structure import SiteCounts, compute_principal_components, select_admixture_model

    with open_run("structure", seed=1, threads=1) as run:
        genotypes = read_genotypes(bed_path)
        site_counts = SiteCounts.from_genotypes(genotypes, resolve_sites(genotypes), run.workers)
        components = compute_principal_components(site_counts.calls, CLUSTER_COUNT, run.workers)
        return select_admixture_model(site_counts, components.scores, [CLUSTER_COUNT], run).fits[CLUSTER_COUNT]


def compare_with_fastmixture(bed_path, true_ancestry):
    fit, usage = measure_call(fit_single_k, bed_path)
    summary = f"log-likelihood {fit.log_likelihood:,.0f}, error {compute_rmse(fit.ancestry, true_ancestry):.5f}"
    print_measurement(f"one fit at K = {CLUSTER_COUNT}, one thread", f"{usage.cpu:.1f} s CPU, {summary}")
    if executable := os.environ.get("FASTMIXTURE"):
        directory, prefix = bed_path.parent, bed_path.with_suffix("")
        peer_usage = measure_process(executable, "--bfile", prefix, "--K", CLUSTER_COUNT, "--out", directory / "peer")
        peer_ancestry = np.loadtxt(next(directory.glob("peer*.Q")))
        log = next(directory.glob("peer*.log")).read_text(encoding="utf-8")
        likelihood = next(line for line in log.splitlines() if "log-likelihood" in line.lower())
        error = compute_rmse(peer_ancestry, true_ancestry)
        print_measurement("  fastmixture", f"{peer_usage.cpu:.1f} s CPU, {likelihood}, error {error:.5f}")
        print_measurement("  difference between the two ancestries", f"{compute_rmse(peer_ancestry, fit.ancestry):.5f}")
        print_measurement("  speed against fastmixture", f"{peer_usage.cpu / usage.cpu:.1f} times")


def main(snp_count=100_000):
    with tempfile.TemporaryDirectory() as directory:
        bed_path = Path(directory) / "simulated.bed"
        true_ancestry = simulate_genotypes(bed_path, snp_count)
        measure_command(bed_path, true_ancestry)
        compare_with_fastmixture(bed_path, true_ancestry)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
