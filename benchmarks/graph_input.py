"""The speed of f3 and f4 beside threepop and fourpop, and the memory of reading ten million SNPs.

TREEMIX names TreeMix's executable or its directory. Without it, ratios are against the times recorded with the
reference data.
"""

import gzip
import os
import sys
import tempfile
from pathlib import Path

from measuring import REFERENCE_DIRECTORY, measure_call, measure_process, print_measurement

from sewall.graph import fstats

RECORDED_SECONDS = {"threepop": 8.7, "fourpop": 4.8}


def measure_peer_seconds(program, counts):
    if not (treemix := os.environ.get("TREEMIX")):
        return RECORDED_SECONDS[program]
    directory = Path(treemix) if Path(treemix).is_dir() else Path(treemix).parent
    return measure_process(directory / program, "-i", counts, "-k", 500).cpu


def benchmark_f_statistics():
    counts = REFERENCE_DIRECTORY / "treemix/hgdp5/counts.treemix.gz"
    fstats(counts, block=500, threads=1)  # loads the kernels
    sewall_seconds = sorted(measure_call(fstats, counts, block=500, threads=1)[1].cpu for _ in range(5))[2]
    for program in RECORDED_SECONDS:
        peer_seconds = measure_peer_seconds(program, counts)
        measurement = f"{sewall_seconds:.3f} s against {peer_seconds:.1f} s: {peer_seconds / sewall_seconds:.0f}x"
        print_measurement(
            f"f3 and f4 of hgdp5, beside {program} alone", measurement, "50x", peer_seconds / sewall_seconds >= 50
        )


def benchmark_memory():
    header, rows = gzip.decompress((REFERENCE_DIRECTORY / "treemix/serial20_m8/counts.treemix.gz").read_bytes()).split(
        b"\n", 1
    )
    gzip_member, script = gzip.compress(rows, 6), "import sys, sewall; sewall.graph.read_blocks(sys.argv[1])"
    with tempfile.TemporaryDirectory() as directory:
        for repeat_count in (34, 334):
            with (path := Path(directory) / "counts.gz").open("wb") as file:
                file.writelines([gzip.compress(header + b"\n"), *[gzip_member] * repeat_count])
            usage, snp_count = (
                measure_process(sys.executable, "-c", script, path),
                repeat_count * len(rows.splitlines()),
            )
            measurement = f"{usage.megabytes:.0f} MB, {usage.cpu:.1f} s"
            print_measurement(
                f"reading 20 populations, {snp_count:,} SNPs", measurement, "under 1 GB", usage.megabytes < 1000
            )


if __name__ == "__main__":
    benchmark_f_statistics()
    benchmark_memory()
