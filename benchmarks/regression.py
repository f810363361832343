"""Seeded output and CPU time of every command, in this checkout and in another.

    python benchmarks/regression.py OTHER_CHECKOUT [WORD...]

Each case runs in both checkouts on the same input. Every stored number must be identical, and this checkout must accept
the other's output directory without --force. Floating-point results depend on the processor, so they are compared on
one machine instead of being stored. Words select the cases whose names contain them.
"""

import compileall
import gzip
import json
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import measure_process

import sewall

THIS_CHECKOUT = Path(__file__).parents[1]
REPEAT_COUNT = 3  # the minimum CPU time counts

_EXPERIMENT = "--snps 800 --population-size 60 --generations 20 --targets 3 --haplotypes 40 --seed 1"
_FLIES = "world/flies.gen --samples world/samples.csv"
_FISH = "snp/fish.vcf --samples snp/samples.csv"
_POOLS = "pools/counts.sync.gz --design pools/design.tsv"
_LIZARDS = "lizards/lizards.simmap lizards/lizards.csv --trait ln_length --seed 1"
# {other} is the directory of the other checkout's results, so these cases also read what it stored.
CASES = {
    "scenarios-stats": "scenarios stats invasion/study.yaml",
    "scenarios-simulate": "scenarios simulate invasion/study.yaml --rows 900 --seed 1",
    "scenarios-run": "scenarios run invasion/study.yaml --rows 900 --trees 30 --check-rows 100 --seed 1",
    "scenarios-run-snp": "scenarios run snp/study.yaml --rows 400 --trees 30 --check-rows 100 --seed 1",
    "scenarios-check": "scenarios check {other}/scenarios-run --scenario admixed --rows 200",
    "scenarios-genotypes": "scenarios genotypes invasion/study.yaml --scenario admixed --sets 2 --seed 1",
    "scenarios-convert": "scenarios convert project",
    "abc-simulate": "abc simulate growth.py --rows 2000 --seed 1",
    "abc-choose": "abc choose {other}/scenarios-simulate --trees 30 --replicates 2 --seed 1",
    "abc-choose-lda": "abc choose {other}/scenarios-simulate --method lda --pseudo-observed 20 --seed 1",
    "abc-estimate": "abc estimate {other}/abc-simulate --scenario growing --trees 30 --seed 1",
    "abc-estimate-regression": "abc estimate {other}/abc-simulate --scenario growing --method regression --seed 1",
    "abc-export": "abc export {other}/scenarios-simulate",
    "structure": f"structure {_FLIES} --max-k 3 --permutations 49 --seed 1",
    "routes": f"routes {_FLIES} --sites world/sites.csv --generations-per-year 10 --rows 600 --seed 1",
    "graph-fit": "graph fit canids/canids.treemix --root Jackal --max-edges 3 --replicates 4 --seed 1",
    "graph-edges": "graph edges {other}/graph-fit/replicates --seed 1",
    "graph-fstats": f"graph fstats {_FISH}",
    "selection-scan": f"selection scan {_POOLS} --tests all --maf 0.35 --seed 1",
    "selection-ne": f"selection ne {_POOLS} --census 100",
    "selection-simulate": f"selection simulate {_EXPERIMENT} --replicates 2 --controls 1",
    "selection-benchmark": f"selection benchmark {_EXPERIMENT} --replicates 3 --sets 2 --tests fast",
    "selection-power": f"selection power {_EXPERIMENT} --replicates 2,3 --sets 2 --s 0.3",
    "traits-fit": f"traits fit {_LIZARDS}",
    "traits-abc": f"traits abc {_LIZARDS} --models bm,ou,jumps,bounded,competition --rows 1000",
    "traits-series": "traits series radiation/individuals.csv",
    "traits-simulate": "traits simulate --steps 20 --epochs 2 --replicates 20 --seed 1",
}

_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?(?![\w.])")
# Bookkeeping, prose and measured times.
_UNCOMPARED_KEYS = ("version", "files", "editable", "checksums", "headline", "notes", "simulation_seconds")
_UNCOMPARED_FILES = re.compile(r"(^|/)(\.|costs\.tsv|seed\.json)")


def write_inputs(directory):
    sys.path.append(str(THIS_CHECKOUT / "tests"))
    from support.builders import write_project
    from support.doc_examples import read_code_blocks

    for name in ("routes", "graph", "traits"):
        sewall.demo.write_example(name, directory)
    write_project(directory / "project")
    shutil.copytree(THIS_CHECKOUT / "tests" / "stored" / "snp-study-1", directory / "snp")
    (source,) = (block for block in read_code_blocks("simulators.md", "python") if "def growing" in block)
    (directory / "growth.py").write_text(source)
    sewall.traits.simulate(steps=30, epochs=3, seed=7, out=directory / "radiation", report=False)
    design = {"replicates": 3, "controls": 2, "population_size": 100, "generations": 20}
    sewall.selection.simulate(snps=1500, targets=3, s=0.3, **design, seed=7, out=directory / "pools", report=False)


def run_case(checkout, arguments, input_directory, output_directory):
    """Run a command with the source of ``checkout``, without its report, and return its CPU time."""
    source = str(checkout / "src")
    command = [sys.executable, "-m", "sewall", *arguments, "--threads", 1, "--quiet", "--no-report"]
    return measure_process(*command, "--out", output_directory, directory=input_directory, PYTHONPATH=source).cpu


def read_numbers(path):
    """Return the numbers in a result file, in order, or its bytes if it is binary."""
    if path.suffix == ".parquet":
        return pl.read_parquet(path).write_csv()
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if path.suffix == ".bin":
        return content
    if path.suffix == ".json":
        content = json.dumps({key: value for key, value in json.loads(content).items() if key not in _UNCOMPARED_KEYS})
    return _NUMBER.findall(content if isinstance(content, str) else content.decode())


def find_differences(expected_directory, actual_directory):
    """Return the files of ``expected_directory`` whose numbers differ."""
    names = (path.relative_to(expected_directory) for path in expected_directory.rglob("*") if path.is_file())
    return [
        str(name)
        for name in names
        if not _UNCOMPARED_FILES.search(name.as_posix())
        and not (
            (actual_directory / name).is_file()
            and read_numbers(expected_directory / name) == read_numbers(actual_directory / name)
        )
    ]


def compare_case(name, other_checkout, root):
    """Return the CPU times of a case in the other checkout and in this one, and the files that differ."""
    arguments = shlex.split(CASES[name].format(other=(root / "other").as_posix()))
    directories = root / "other" / name, root / "this" / name
    cpu_times = np.empty((REPEAT_COUNT, 2))
    for repeat_index, checkout_index in np.ndindex(cpu_times.shape):
        checkout, directory = (other_checkout, THIS_CHECKOUT)[checkout_index], directories[checkout_index]
        shutil.rmtree(directory, ignore_errors=True)
        cpu_times[repeat_index, checkout_index] = run_case(checkout, arguments, root / "input", directory)
    rerun_directory = shutil.copytree(directories[0], root / "rerun" / name)
    run_case(THIS_CHECKOUT, arguments, root / "input", rerun_directory)
    return *cpu_times.min(axis=0), find_differences(*directories)


def main(other_checkout, *name_filters):
    selected_names = [name for name in CASES if not name_filters or any(text in name for text in name_filters)]
    prerequisites = {match for name in selected_names for match in re.findall(r"\{other\}/([\w-]+)", CASES[name])}
    has_differences = False
    for checkout in (Path(other_checkout), THIS_CHECKOUT):
        compileall.compile_dir(checkout / "src", quiet=1)
    print("| Case | Other, s | This, s | Ratio | Files that differ |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        write_inputs(Path(root, "input"))
        for name in (name for name in CASES if name in selected_names or name in prerequisites):
            other_time, this_time, differences = compare_case(name, Path(other_checkout).resolve(), Path(root))
            cells = name, f"{other_time:.2f}", f"{this_time:.2f}", f"{this_time / other_time:.2f}"
            print("|", " | ".join([*cells, ", ".join(differences) or "none"]), "|", flush=True)
            has_differences |= bool(differences)
    sys.exit(has_differences)


if __name__ == "__main__":
    main(*sys.argv[1:])
