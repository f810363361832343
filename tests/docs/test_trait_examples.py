"""The examples in the pages on traits run as written, on files with the names and columns that they use."""

import json
import shlex
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.doc_examples import read_code_blocks

from sewall.cli import main
from sewall.demo.lizards import simulate_yule_tree
from sewall.formats import format_newick


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = simulate_yule_tree(24, rng := np.random.default_rng(1))
    columns = {name: rng.lognormal(size=24) for name in ("mass", "beak", "ln_egg", "ln_female")}
    table = pl.DataFrame({"species": tree.tip_names, "habitat": ["forest"] * 12 + ["desert"] * 12, **columns})
    table.write_csv("traits.csv")
    table.select(clade="species", richness=3, mean="mass", variance="beak").write_csv("clades.csv")
    (tmp_path / "tree.nwk").write_text(format_newick(tree))
    tree_commands = "".join(
        f"tree t = {format_newick(replace(tree, branch_lengths=tree.branch_lengths * item))}" for item in (1, 1.1)
    )
    (tmp_path / "trees.nex").write_text(f"#NEXUS\nbegin trees;\n{tree_commands}end;\n")


def run_examples(page, directory, *extra_arguments):
    """Run the commands of a page in order, and return the content of each ``result.json``."""
    results = []
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        arguments = shlex.split(line)[1:]
        main([*arguments, "--no-report", *extra_arguments])
        result_path = max(directory.glob("*/result.json"), key=lambda file: file.stat().st_mtime_ns)
        results.append(json.loads(result_path.read_bytes()))
    return results


def test_fit_examples_run(tmp_path):
    default, regimes, migration, regression, formula, discrete = run_examples("traits.md", tmp_path)
    assert "optimum_forest" in regimes["estimates"]["ou_optima"]
    assert (default["p_migration"], migration["migration_detected"]) == (None, False)
    assert "slope_habitat=forest" in regression["estimates"]["lambda"]
    assert "slope_log(mass):habitat=forest" in formula["estimates"]["bm"]
    assert discrete["states"] == ["desert", "forest"]
    exec(*read_code_blocks("traits.md", "python"), namespace := {})
    assert namespace["result"].chosen == default["chosen"]


def test_migration_examples_run(tmp_path):
    _, series, fit, on_tree = run_examples("trait-migration.md", tmp_path)
    assert series["migration_detected"]
    assert (fit["tips"], on_tree["parameters"]["optimum"]) == (32, 2)


def test_abc_examples_run(tmp_path):
    (tmp_path / "crowding.py").write_text(*read_code_blocks("trait-abc.md", "python"))
    quick_arguments = "--rows", "500", "--check-rows", "100", "--steps", "5"
    results = run_examples("trait-abc.md", tmp_path, *quick_arguments)
    assert [item["settings"]["models"][-1] for item in results] == ["jumps", "competition", "ou", "custom"]
