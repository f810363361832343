"""Runners for DIYABC and abcranger.

DIYABC names DIYABC's executable, and ABCRANGER_PYTHON a Python that can import pyabcranger. Without them, ratios are
against the CPU times recorded with the reference data. Full runs take hours, so their times are extrapolated from two
short ones, which separates the start-up from the cost of a row or a tree.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import measure_process

from sewall.formats.diyabc.reference_table import read_diyabc_table

DIYABC = os.environ.get("DIYABC")
ABCRANGER_PYTHON = os.environ.get("ABCRANGER_PYTHON")

RECORDED_ROWS_PER_SECOND = {
    "msat-small": 132,
    "msat-large": 7.6,
    "sequence": 69,
    "snp": 2.9,
    "pseudorasbora": 5.9,
    "poolseq": 0.024,
}
RECORDED_FOREST_SECONDS = 159  # msat-small, 30,000 rows

_ABCRANGER = """
import json, sys, numpy as np, pyabcranger
data = np.load("table.npz")
scenario, statistics = data["scenario"], np.ascontiguousarray(data["statistics"])
counts = np.bincount(scenario)[1:].tolist()
table = pyabcranger.reftable(
    len(scenario), counts, [0] * len(counts), [], data["names"].tolist(), statistics,
    np.zeros((len(scenario), 0)), scenario.astype(float).tolist(),
)
result = pyabcranger.modelchoice_multi(table, data["observed"], f"-t {sys.argv[1]} -j 1 -s 1", True)
answer = {
    "chosen": str(result.predicted_model[0] + 1),
    "probability": 1 - result.post_proba[0],
    "prior_error": float(1 - np.trace(result.confusion_matrix) / np.sum(result.confusion_matrix)),
}
json.dump(answer, open("answer.json", "w"))
"""


def extrapolate_seconds(run, sizes, target_size):
    """Return the CPU seconds at ``target_size``, and the result at the larger of two ``sizes``.

    ``run(size, directory)`` returns the resource usage and a result.
    """
    outcomes = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory:
            outcomes.append(run(size, Path(directory)))
    (small, _), (large, result) = outcomes
    return large.cpu + (large.cpu - small.cpu) * (target_size - sizes[1]) / (sizes[1] - sizes[0]), result


def run_diyabc(project: Path, row_count: int, directory: Path):
    """Simulate ``row_count`` rows, and return the resource usage and the table."""
    for name in ("header.txt", (project / "header.txt").read_text(errors="replace").splitlines()[0].strip()):
        shutil.copyfile(project / name, directory / name)
    measure_process(DIYABC, "-p", "./", "-n", "t:1;c:1;s:1", directory=directory)
    usage = measure_process(
        DIYABC, "-p", "./", "-R", "ALL", "-r", row_count, "-g", min(row_count, 100), "-t", 1, directory=directory
    )
    return usage, read_diyabc_table(directory / "reftableRF.bin").to_frame()


def run_abcranger(table: pl.DataFrame, observed: pl.DataFrame, tree_count: int, directory: Path):
    """Run a scenario choice, and return the resource usage and the result."""
    np.savez(
        directory / "table.npz",
        scenario=table["scenario"].cast(int).to_numpy(),
        statistics=table[observed.columns].to_numpy().astype(float),
        observed=observed.to_numpy(),
        names=observed.columns,
    )
    usage = measure_process(ABCRANGER_PYTHON, "-c", _ABCRANGER, tree_count, directory=directory)
    return usage, json.loads((directory / "answer.json").read_text())
