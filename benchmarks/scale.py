"""Time and memory of ``scenarios run`` on generated inputs: a baseline study, and tenfold increases of each dimension.

About three minutes on two cores. It needs no reference data.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from measuring import measure_sewall_command, print_measurement

from sewall.data.genotypes import MISSING, Genotypes, Locus
from sewall.formats import format_genepop

BASELINE = {"sites": 3, "individuals": 30, "loci": 20, "bases": 0, "missing": 0.02, "rows": 30_000}
CASES = {
    "usual": {},
    "small (3,000 rows)": {"rows": 3000},
    "300,000 rows": {"rows": 300_000},
    "200 loci": {"loci": 200},
    "300 individuals a site": {"individuals": 300},
    "60 % missing": {"missing": 0.6},
    "15 sites (2,265 statistics)": {"sites": 15},
    "20 sequences of 1,000 bases": {"bases": 1000},
    "20 sequences of 10,000 bases": {"bases": 10_000},
    "20 sequences, 300 individuals a site": {"bases": 1000, "individuals": 300},
}


def write_study(directory, sites, individuals, loci, bases, missing):
    rng, names = np.random.default_rng(1), [f"site{index}" for index in range(sites)]
    blocks = np.repeat(np.arange(sites), individuals)
    alleles = rng.integers(8, size=(len(blocks), loci, 2), dtype=np.int16)
    alleles = alleles if bases else 200 + 2 * alleles
    alleles[rng.random(alleles.shape[:2]) < missing] = MISSING
    sequences = (rng.integers(4, size=bases) ^ (rng.random((8, bases)) < 0.002)).astype(np.uint8) if bases else None
    genotypes = Genotypes(
        individuals=tuple(map(str, range(len(blocks)))),
        block_indices=blocks,
        loci=tuple(Locus(name=f"L{index}", sequences=sequences) for index in range(loci)),
        alleles=alleles,
    )
    demes = {names[0]: {"epochs": [{"start_size": "size"}]}}
    for index, name in enumerate(names[1:]):
        epochs = [{"start_size": "founders", "end_time": f"{400 - 20 * index} - duration"}, {"start_size": "size"}]
        demes[name] = {"ancestors": [names[0]], "start_time": 400 - 20 * index, "epochs": epochs}
    origins = {"first": {"ancestors": names[:1]}, "second": {"ancestors": names[1:2]}}
    origins["both"] = {"ancestors": names[:2], "proportions": [0.5, 0.5]}
    study = {
        "genotypes": "data.gen",
        "samples": names,
        "priors": {"size": "uniform(1000, 20000)", "founders": "log_uniform(2, 200)", "duration": "uniform(1, 10)"},
        "demes": demes,
        "scenarios": {name: {names[-1]: origin} for name, origin in origins.items()},
    }
    (directory / "data.gen").write_text(format_genepop(genotypes, "Random genotypes"))
    (directory / "study.yaml").write_text(yaml.safe_dump(study))


if __name__ == "__main__":
    for label, changes in CASES.items():
        if sys.argv[1:] and not any(keyword in label for keyword in sys.argv[1:]):
            continue
        with tempfile.TemporaryDirectory() as temporary_directory:
            dimensions = BASELINE | changes
            row_count = dimensions.pop("rows")
            write_study(Path(temporary_directory), **dimensions)
            usage = measure_sewall_command(
                "scenarios",
                "run",
                "study.yaml",
                "--rows",
                row_count,
                "--choice-only",
                "--quiet",
                directory=temporary_directory,
            )
            print_measurement(label, f"{usage.wall:.1f} s wall, {usage.cpu:.1f} s CPU, {usage.megabytes:.0f} MB")
