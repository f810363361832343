"""Input files for ``selection simulate``, and a reader of its sync output."""

import gzip

import numpy as np

import sewall

HAPLOTYPES = "2L 100 A A/T AT TT AA\n2L 300 N C/G CC GC CG\nX 50 G G/A GA GG AG\n"


def simulate_from_text(directory, founders=HAPLOTYPES, **options):
    """Run a minimal simulation. Each multi-line string option is written to a file in ``directory``."""
    arguments = {"founders": founders, "replicates": 1, "generations": 2, "seed": 1, "threads": 1} | options
    if not {"selected_loci", "effect_sizes", "targets"} & options.keys():
        arguments["targets"] = 1
    for name, value in arguments.items():
        if isinstance(value, str) and "\n" in value:
            arguments[name] = directory / f"{name}.txt"
            arguments[name].write_text(value, encoding="utf-8")
    return sewall.selection.simulate(**arguments)


def read_base_counts(path):
    """Return the counts of a gzipped sync file, with shape (SNP, sample, base)."""
    lines = [line.split()[3:] for line in gzip.decompress(path.read_bytes()).decode().splitlines() if line[0] != "#"]
    return np.array([[field.split(":") for field in line] for line in lines], dtype=int)


def select_bases(base_counts, bases):
    """Return the counts of one base per SNP, with shape (SNP, sample)."""
    return base_counts[np.arange(len(base_counts)), :, ["ATCG".index(base) for base in bases]]
