"""Each selection test beside its authors' program, on copies of the simulated sweep (70 samples).

sewall is timed as a whole process with one thread. A peer is timed on a few SNPs, with input but without start-up,
and its results are compared with sewall's. For a peer that is not installed, its recorded time is used. Arguments
select the tests to run.

RSCRIPT        Rscript; for the CMH and LLS rows with poolSeq installed, and for BBGP with gptk
BBGP, SLATTICE, POPOOLATION2, CLEAR   the directories of those programs
CLEAR_PYTHON   a Python that runs CLEAR
"""

import gzip
import itertools
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from measuring import REFERENCE_DIRECTORY, measure_process, measure_sewall_command, print_measurement

SWEEP_DIRECTORY, NE = REFERENCE_DIRECTORY / "selection" / "sim_sweep", 558
ALL_TESTS = "chi2,er_chi2,cmh,er_cmh,lls,lrt1,lrt2,glm,lm,bbgp,fit1,fit2,wfabc,slattice,clear"

# Each defines score_snps(file), which returns a value for each SNP.
R_TEMPLATE = """
gen <- rep(0:6 * 10, 10); line <- rep(1:10, each = 7); Ne <- {ne}
read_counts <- function(file) lapply(strsplit(readLines(file), "[\\t:]"), function(fields) {{
  bases <- matrix(as.integer(fields[-(1:3)]), 6)[1:4, ]
  t(bases[order(rowSums(bases))[3:4], ])
}})
{definition}
invisible(score_snps("{warm_up_file}"))
usage <- system.time(values <- score_snps("{file}"))
writeLines(format(c(usage[1] + usage[2], unname(values)), digits = 12), "{out}")
"""
R_DEFINITIONS = {
    "poolSeq CMH": """library(poolSeq)
score_snps <- function(file) {
  sync <- read.sync(file, gen, line)
  reads <- lapply(c(0, 60), function(g) t(coverage(sync, repl = 1:10, gen = g)))
  allele_counts <- Map(function(g, n) t(af(sync, repl = 1:10, gen = g)) * n, c(0, 60), reads)
  cmh.test(allele_counts[[1]], reads[[1]] - allele_counts[[1]], allele_counts[[2]], reads[[2]] - allele_counts[[2]])
}""",
    "R glm": """score_snps <- function(file) sapply(read_counts(file), function(n)
  coef(summary(glm(n ~ factor(line) + gen, quasibinomial)))["gen", 4])""",
    "R lm": """score_snps <- function(file) sapply(read_counts(file), function(n)
  coef(summary(lm(n[, 1] / rowSums(n) ~ factor(line) + gen)))["gen", 4])""",
    "poolSeq LLS": """library(poolSeq)
score_snps <- function(file) sapply(read_counts(file), function(n) abs(
  estimateSH(t(matrix(n[, 1] / rowSums(n), 7)), 0:6 * 10, Ne, h = 0.5,
  method = "LLS", simulate.p.value = TRUE, cov = t(matrix(rowSums(n), 7)))$s))""",
    "BBGP": """library(gptk); setwd(file.path(Sys.getenv("BBGP"), "R")); source("loadBBGP.R"); loadBBGP()
null <- c("white", "fixedvariance")
score_snps <- function(file) sapply(read_counts(file), function(n) with(betabinomialModel(n[, 1], rowSums(n), gen),
  bbgp_test(timeVector, posteriorMean, posteriorVariance, null, c("rbf", null))$BF))""",
    "slattice": """setwd(file.path(Sys.getenv("SLATTICE"), "R")); source("inference.R"); source("wfhmm.R")
source("misc.R")
score_snps <- function(file) sapply(read_counts(file), function(n) mean(sapply(1:10, function(r) {
  observed <- data.frame(N = rep(0, 61), N.A = 0)
  observed[0:6 * 10 + 1, ] <- cbind(rowSums(n), n[, 1])[line == r, ]
  2 * estimate.s(observed, 2 * Ne, method = "Soft EM", viterbi = FALSE)$s
})))""",
}
CLEAR_SCRIPT = """
import sys, time
import Libs.Markov, Libs.Utils
start = time.process_time()
counts = Libs.Utils.SynchronizedFile.load(sys.argv[1])
fit = Libs.Markov.HMM(eps=1e-2, CD=counts, gridH=[0.5], N=int(sys.argv[3]), n=200, verbose=0, maxS=None).fit(False)[0.5]
with open(sys.argv[2], "w") as out:
    print(time.process_time() - start, *20 * (fit.alt - fit.null).sort_index(), file=out)
"""


@dataclass(frozen=True)
class PeerCase:
    test: str
    snp_count: int
    peer: str
    environment_variable: str  # locates the peer
    peer_snp_count: int
    recorded_seconds: float  # the peer's CPU seconds for 1,000 SNPs, in the reference data
    target_speedup: int
    column: str  # of sewall's output, to compare with the peer's values


CASES = [
    PeerCase("cmh", 1_000_000, "poolSeq CMH", "RSCRIPT", 100_000, 0.07, 15, "cmh_p"),
    PeerCase("cmh", 1_000_000, "PoPoolation2", "POPOOLATION2", 2000, 1.7, 300, "cmh_p"),
    PeerCase("glm", 1_000_000, "R glm", "RSCRIPT", 1000, 1.6, 100, "glm_p"),
    PeerCase("lm", 1_000_000, "R lm", "RSCRIPT", 1000, 0.9, 100, "lm_p"),
    PeerCase("clear", 80_000, "CLEAR", "CLEAR", 2000, 23, 50, "clear_statistic"),
    PeerCase("bbgp", 80_000, "BBGP", "BBGP", 8, 920, 500, "bbgp_statistic"),
    PeerCase("slattice", 8000, "slattice", "SLATTICE", 3, 10 * 600, 500, "slattice_s"),
    PeerCase("lls", 80_000, "poolSeq LLS", "RSCRIPT", 3, 2500, 500, "lls_statistic"),
]


def write_tiled_counts(directory, snp_count):
    """Return a sync file of ``snp_count`` SNPs, written by repeating the sweep's rows at new positions."""
    path = directory / f"{snp_count}.sync"
    if not path.exists():
        with gzip.open(SWEEP_DIRECTORY / "counts.sync.gz", "rb") as source, path.open("wb") as file:
            remainders = itertools.cycle(line.split(b"\t", 2)[2] for line in source)
            file.writelines(b"2L\t%d\t%s" % (20 * (index + 1), next(remainders)) for index in range(snp_count))
    return path


def run_sewall(directory, tests, snp_count, threads=1):
    output_path = directory / f"{tests[:12]}-{snp_count}"
    options = ["--tests", tests, "--ne", NE, "--seed", 1, "--threads", threads, "--no-report", "--quiet", "--force"]
    usage = measure_sewall_command(
        "selection",
        "scan",
        write_tiled_counts(directory, snp_count),
        "--design",
        directory / "design.tsv",
        *options,
        "--out",
        output_path,
    )
    return usage, pl.read_parquet(output_path / "snps.parquet")


def run_peer(case, directory):
    """Return the peer's CPU seconds and its value for each SNP."""
    file = write_tiled_counts(directory, case.peer_snp_count)
    output_path = directory / "peer.txt"
    if case.peer == "PoPoolation2":
        pairs = ",".join(f"{first}-{first + 6}" for first in range(1, 70, 7))
        options = ["--min-count", 2, "--min-coverage", 4, "--max-coverage", 10000, "--population", pairs]
        usage = measure_process(
            "perl", Path(os.environ["POPOOLATION2"], "cmh-test.pl"), "--input", file, "--output", output_path, *options
        )
        lines = [line.split("\t") for line in output_path.read_text(encoding="utf-8").splitlines()]
        p_by_position = {int(fields[1]): 10 ** -float(fields[73]) for fields in lines}
        return usage.cpu, np.array(
            [p_by_position.get(20 * (index + 1), np.nan) for index in range(case.peer_snp_count)]
        )
    if case.peer == "CLEAR":
        samples = "\t".join(f"{generation},{line}" for line in range(1, 11) for generation in range(0, 61, 10))
        Path(f"{file}.pops").write_text(samples + "\n", encoding="utf-8")
        command = [os.environ["CLEAR_PYTHON"], "-W", "ignore", "-c", CLEAR_SCRIPT, file, output_path, str(NE)]
    else:
        script = R_TEMPLATE.format(
            ne=NE,
            definition=R_DEFINITIONS[case.peer],
            warm_up_file=write_tiled_counts(directory, 2),
            file=file,
            out=output_path,
        )
        (directory / "peer.R").write_text(script, encoding="utf-8")
        command = [os.environ["RSCRIPT"], directory / "peer.R"]
    thread_limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "R_DATATABLE_NUM_THREADS"], "1")
    process = subprocess.run(
        command, cwd=os.environ.get("CLEAR"), env=os.environ | thread_limits, capture_output=True, check=False
    )
    if process.returncode:
        sys.exit(f"{case.peer} failed:\n{process.stderr.decode()}")
    seconds, *values = map(float, output_path.read_text(encoding="utf-8").replace("NA", "nan").split())
    return seconds, np.array(values)


def compare_with_peer(case, directory, usage, table):
    sewall_seconds = usage.cpu / case.snp_count
    peer_seconds = case.recorded_seconds / 1000
    label = " (recorded)"
    if case.environment_variable in os.environ:
        seconds, values = run_peer(case, directory)
        peer_seconds, label = seconds / case.peer_snp_count, ""
        differences = np.abs(table[case.column].to_numpy()[: len(values)] - values)
        print_measurement(
            f"{case.column} minus {case.peer}'s: median, maximum",
            f"{np.nanmedian(differences):.2g}, {np.nanmax(differences):.2g}",
        )
    speedup = peer_seconds / sewall_seconds
    measurement = (
        f"{sewall_seconds * 1e6:,.1f} against {peer_seconds * 1e6:,.0f} us per SNP, {speedup:,.0f}x; "
        f"{usage.megabytes:,.0f} MB"
    )
    print_measurement(
        f"{case.test}, {case.snp_count:,} SNPs, beside {case.peer}{label}",
        measurement,
        f"{case.target_speedup}x",
        speedup >= case.target_speedup,
    )


def main(requested_tests):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        design = pl.read_csv(SWEEP_DIRECTORY / "design.tsv", separator="\t")
        # Pool sizes are dropped, since the reads were drawn from the whole population.
        design.select("sample", "replicate", "generation").write_csv(directory / "design.tsv", separator="\t")
        run_sewall(
            directory,
            ",".join(name for name in ALL_TESTS.split(",") if name in requested_tests or "all" in requested_tests),
            100,
        )
        for (test, snp_count), cases in itertools.groupby(CASES, lambda case: (case.test, case.snp_count)):
            if test in requested_tests:
                result = run_sewall(directory, test, snp_count)
                for case in cases:
                    compare_with_peer(case, directory, *result)
        if "wfabc" in requested_tests:
            usage, _ = run_sewall(directory, "wfabc", 80_000)
            print_measurement(
                "wfabc, 80,000 SNPs in 10 lines: CPU time", f"{usage.cpu:.1f} s", "300 s", usage.cpu < 300
            )
        if "all" in requested_tests:
            usage, _ = run_sewall(directory, ALL_TESTS, 80_000, threads=2)
            measurement = f"{usage.wall:.0f} s ({usage.cpu:.0f} s CPU); {usage.megabytes:,.0f} MB"
            print_measurement("all 15 tests, 80,000 SNPs, two threads", measurement, "900 s", usage.wall < 900)


if __name__ == "__main__":
    main(sys.argv[1:] or [*(case.test for case in CASES), "wfabc", "all"])
