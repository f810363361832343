"""The time and memory of ``sewall routes`` on a sync file of twelve pools, and whether it finds their sources.

python benchmarks/routes_pools.py [SNP_COUNT]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from measuring import measure_sewall_command, print_measurement

POOL_SIZE, DEPTH, FOUNDER_COPIES, BATCH_SIZE = 100, 60, 12, 200_000
NATIVES = "ABC"
SOURCES = {"D": "A", "E": "B", "F": "D", "G": "BD", "H": "C", "I": "EH", "J": "G", "K": "A", "L": "J"}


def simulate_reads(rng):
    """Return the reads of one allele in each pool, at unlinked SNPs. Drift is one generation of binomial sampling."""

    def resample(frequencies, copy_count):
        return rng.binomial(copy_count, frequencies) / copy_count

    ancestral = rng.beta(0.3, 0.3, BATCH_SIZE)
    frequencies = {name: resample(ancestral, 15) for name in NATIVES}
    for name, sources in SOURCES.items():
        frequencies[name] = resample(np.mean([frequencies[source] for source in sources], axis=0), FOUNDER_COPIES)
    reads = pl.DataFrame(
        {name: rng.binomial(DEPTH, resample(values, POOL_SIZE)) for name, values in frequencies.items()}
    )
    return reads.filter(pl.sum_horizontal(pl.all()).is_between(1, DEPTH * len(frequencies) - 1))


def write_inputs(directory, snp_count):
    rng, names, written_count = np.random.default_rng(1), [*NATIVES, *SOURCES], 0
    with (directory / "pools.sync").open("wb") as file:
        while written_count < snp_count:
            reads = simulate_reads(rng).head(snp_count - written_count)
            fields = (pl.format("{}:{}:0:0:0:0", name, DEPTH - pl.col(name)).alias(name) for name in names)
            columns = {"chrom": f"scaffold{written_count}", "pos": np.arange(1, len(reads) + 1), "ref": "A"}
            pl.DataFrame(columns).hstack(reads.select(fields)).write_csv(file, separator="\t", include_header=False)
            written_count += len(reads)
    records = [None] * len(NATIVES) + list(range(1980, 1980 + 4 * len(SOURCES), 4))
    columns = {"sample": names, "site": names, "group": names, "pool_chromosomes": POOL_SIZE}
    pl.DataFrame(columns | {"first_record": records, "sampled": 2020}).write_csv(directory / "sites.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with ProcessPoolExecutor(1) as executor:  # the command's peak memory would include that of this process
            executor.submit(write_inputs, directory, int(sys.argv[1]) if sys.argv[1:] else 1_000_000).result()
        options = "--samples sites.csv --sites sites.csv --generations-per-year 1 --threads 1 --out result --quiet"
        usage = measure_sewall_command("routes", "pools.sync", *options.split(), directory=directory)
        routes = dict(pl.read_csv(directory / "result" / "routes.tsv", separator="\t")["population", "sources"].rows())
    correct_count = sum(routes[name] == "+".join(sources) for name, sources in SOURCES.items())
    print_measurement("foundings right", f"{correct_count} of {len(SOURCES)}")
    print_measurement("CPU time", f"{usage.cpu:.0f} s", "600 s", usage.cpu < 600)
    print_measurement("peak memory", f"{usage.megabytes:.0f} MB", "2,000 MB", usage.megabytes < 2000)
