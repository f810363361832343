"""End-to-end tests of ``selection simulate``, including its agreement with MimicrEE2."""

import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.paths import DOCS_DIRECTORY
from support.simulation_files import HAPLOTYPES, read_base_counts, select_bases, simulate_from_text

import sewall
from sewall.cli import main
from sewall.core import InputError


def test_sync_file_matches_counts(tmp_path):
    out = tmp_path / "out"
    options = {"coverage": 1000, "unevenness": 1.0, "replicates": 2, "out": out}
    series = simulate_from_text(tmp_path, **options, report=False).counts
    base_counts = read_base_counts(out / "counts.sync.gz")
    assert np.array_equal(select_bases(base_counts, series.sites["allele"]), series.carried)
    assert np.array_equal(select_bases(base_counts, series.sites["other"]), series.coverage - series.carried)
    assert np.array_equal(base_counts.sum(axis=2), series.coverage)
    table = pl.read_csv(out / "counts.sync.gz", separator="\t")
    assert table.columns == ["#chr", "pos", "ref", *pl.read_csv(out / "design.tsv", separator="\t")["sample"]]
    assert table["ref"].to_list() == ["A", "N", "G"]


def test_simulate_refuses_to_replace_run_with_other_founders(tmp_path):
    simulate_from_text(tmp_path, out=tmp_path / "out", report=False)
    with pytest.raises(InputError, match="differs in founders"):
        simulate_from_text(tmp_path, HAPLOTYPES.replace("TT", "TA"), out=tmp_path / "out")


def test_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS_DIRECTORY / "simulating-experiments.md").read_text(encoding="utf-8")
    default_command, *other_commands = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[0].splitlines()
    size_arguments = ["--snps", "500", "--ld-distance", "1e5", "--population-size", "60", "--seed", "1"]
    main([*shlex.split(default_command)[1:], *size_arguments])
    file_names = json.loads((tmp_path / "selection-simulate-generated" / "result.json").read_text())["files"]
    assert {"truth.tsv", "figures/trajectories.svg", "report.html"} <= set(file_names)
    for command in other_commands:
        main([*shlex.split(command)[1:], *size_arguments, "--no-report"])
    assert len(list(tmp_path.glob("*/counts.sync.gz"))) == 1 + len(other_commands)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0].replace("range(10)", "range(2)"), namespace := {})
    assert [len(experiment.truth) for experiment in namespace["experiments"]] == [30, 30]


def test_unknown_option_is_rejected():
    with pytest.raises(TypeError, match=r"'replicate'.*replicates"):
        sewall.selection.simulate(replicate=3)


FILES_BY_MIMICREE_MODE = {
    "w": {"selected_loci": "selected_loci.txt"},
    "qt": {"effect_sizes": "effect_sizes.txt", "selection_regime": "selection_regime.txt"},
    "qff": {"effect_sizes": "effect_sizes.txt", "fitness_function": "fitness_function.txt"},
}


def compare_means(actual, expected):
    """Return the smallest Bonferroni-corrected p-value of Welch's tests over replicates, the last axis."""
    is_variable = (actual.std(axis=-1) > 0) & (expected.std(axis=-1) > 0)
    p_values = stats.ttest_ind(actual[is_variable], expected[is_variable], axis=-1, equal_var=False).pvalue
    return p_values.min() * is_variable.sum()


def compare_variances(actual, expected):
    """Return the p-value of equal variance of (SNP, replicate) frequencies, by permutation to allow for linkage."""
    pooled, rng = np.hstack([actual, expected]), np.random.default_rng(1)
    null_variances = [
        pooled[:, rng.choice(pooled.shape[1], expected.shape[1], replace=False)].var(axis=1).mean() for _ in range(2000)
    ]
    lower_tail = np.mean(null_variances <= expected.var(axis=1).mean())
    return 2 * min(lower_tail, 1 - lower_tail)


@pytest.mark.reference
@pytest.mark.parametrize("mode", FILES_BY_MIMICREE_MODE)
def test_distributions_match_mimicree2(reference, mode):
    directory = reference / "selection" / "mimicree2"
    file_names = FILES_BY_MIMICREE_MODE[mode] | {"recombination_map": "recombination.txt"}
    options = {option: directory / file_name for option, file_name in file_names.items()}
    options |= {"generations": 20, "exact_counts": True, "seed": 1, "threads": 1}
    options |= {"heritability": 0.8} if mode == "qff" else {}
    result = sewall.selection.simulate(directory / "founders.mimhap.gz", replicates=100, controls=100, **options)

    # Frequencies have shape (SNP, time point, replicate).
    actual, controls = np.split(result.counts.carried.reshape(194, 200, 3).swapaxes(1, 2) / 400, [100], axis=2)
    peer_counts = select_bases(read_base_counts(directory / f"{mode}.sync.gz"), result.counts.sites["allele"])
    expected = peer_counts.reshape(194, 20, 3).swapaxes(1, 2) / 400
    assert np.array_equal(actual[:, 0, :20], expected[:, 0])
    is_common = np.abs(actual[:, -1].mean(axis=-1) - 0.5) < 0.4  # Welch's test is invalid near fixation
    assert compare_means(actual[is_common, 1:], expected[is_common, 1:]) > 1e-3
    assert min(compare_variances(actual[:, time], expected[:, time]) for time in (1, 2)) > 1e-3
    assert compare_variances(actual[:, 1], expected[:, 2]) < 1e-3
    if mode == "w":
        assert compare_means(controls[is_common, 1:], expected[is_common, 1:]) < 1e-3
        return

    # Individuals' values have shape (replicate, time point, individual, genotypic value | phenotype | fitness).
    expected = np.loadtxt(directory / f"{mode}.gpf.gz", usecols=(3, 4, 5)).reshape(20, 3, 200, 3)
    actual, controls = result.phenotypes.drop("replicate", "generation").to_numpy().reshape(2, 100, 3, 200, 3)
    assert np.sort(actual[0, 0, :, 0]) == pytest.approx(np.sort(expected[0, 0, :, 0]))
    variable_count = 3 if mode == "qff" else 2  # MimicrEE2 reports no fitness under truncation
    for moment in (np.mean, np.std):
        assert (
            compare_means(*(moment(values[:, 1:], axis=2).T[:variable_count] for values in (actual, expected))) > 1e-3
        )
    assert compare_means(*(values[:, 1:, :, 1].mean(axis=2).T for values in (controls, expected))) < 1e-3
