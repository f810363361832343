"""``sewall graph edges`` on directories of complete, failed and inconsistent runs."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
import scipy.optimize
import scipy.stats

from sewall.core import InputError
from sewall.graph.edge_selection.api import edges
from sewall.graph.inputs.matrices import format_matrix

MEAN_LOG_LIKELIHOODS = [100, 300, 480, 485, 488]


def write_run(stem, edge_count, start, end):
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_name(f"{stem.name}.llik").write_text(
        f"Starting ln(likelihood) with 0 migration events: {start} \n"
        f"Exiting ln(likelihood) with {edge_count} migration events: {end} \n"
    )


def write_runs(directory, noise=1):
    for run in (1, 2, 3):
        for edge_count in (1, 2, 3, 4):
            start, end = MEAN_LOG_LIKELIHOODS[0], MEAN_LOG_LIKELIHOODS[edge_count]
            write_run(directory / f"x.{run}.{edge_count}", edge_count, start + noise * run, end + noise * run)
    return directory


def write_matrices(stem, names="abc", **matrices):
    for suffix, values in matrices.items():
        stem.with_name(f"{stem.name}.{suffix}.gz").write_bytes(gzip.compress(format_matrix(names, values)))


def test_recurrence_matches_edges_across_treemix_and_orientagraph(reference):
    recurrence = edges(reference / "treemix" / "serial20_m3", seed=1).recurrence
    expected = {("pop13", "pop5", 2), ("pop4", "pop12", 2), ("pop7", "pop16", 2)}
    assert set(recurrence.select("source", "recipient", "runs").rows()) == expected


def test_likelihood_files_suffice_for_report(tmp_path):
    edges(write_runs(tmp_path / "runs"), out=tmp_path / "out")
    assert json.loads((tmp_path / "out" / "result.json").read_text())["chosen_edges"] == 2
    assert pl.read_csv(tmp_path / "out" / "evanno.tsv", separator="\t")["Deltam"][2] == pytest.approx(175)
    assert "Fitak RR" in (tmp_path / "out" / "report.html").read_text()


def test_identical_runs_fall_back_to_variance_rule(tmp_path):
    assert edges(write_runs(tmp_path, noise=0)).to_dict()["chosen_edges"] is None
    observed = np.array([[9.0, 1, 2], [1, 9, 3], [2, 3, 9]])
    for m, scale in ((2, 0.9), (3, 0.99)):
        write_matrices(tmp_path / f"x.1.{m}", cov=observed)
        write_matrices(tmp_path / f"x.1.{m}", "cba", modelcov=scale * observed[::-1, ::-1])
    result = edges(tmp_path)
    assert (result.chosen_edges, result.chosen_by) == (3, "99.8 % rule")
    assert "zero variance" in repr(result)


def test_failed_runs_are_listed_in_notes(tmp_path):
    write_runs(tmp_path)
    (tmp_path / "empty.llik").touch()
    (tmp_path / "zeros.llik").write_bytes(bytes(99))
    (tmp_path / "killed.llik").write_text("Starting ln(likelihood) with 0 migration events: 5 \n")
    write_run(tmp_path / "undefined", 2, "-nan", "-nan")
    write_run(tmp_path / "x.4.4", 3, 102, 487)
    (tmp_path / "x.1.1.cov.gz").write_bytes(gzip.compress(b"a b c\n")[:-9])
    result = edges(tmp_path)
    assert result.evanno["runs"].to_list() == [13, 3, 3, 4, 3]
    for phrase in ("damaged: empty, killed and zeros", "SNP: undefined", "name says: x.4.4 (3).", "x.1.1.cov.gz"):
        assert phrase in " ".join(result.notes)


def test_likelihood_of_unfitted_starting_tree_is_excluded(tmp_path):
    observed, errors = np.array([[9.0, 1, 2], [1, 9, 3], [2, 3, 9]]), np.full((3, 3), 0.5)
    write_run(write_runs(tmp_path) / "given", 1, scipy.stats.norm.logpdf([9, 1, 2, 9, 3, 9], 0, 0.5).sum(), 302)
    for stem in ("given", "x.1.1"):
        write_matrices(tmp_path / stem, cov=observed, covse=errors)
    result = edges(tmp_path)
    assert result.evanno["mean(Lm)"][0] == 102
    assert result.notes[0].endswith("-tf without -global: given.")


def test_runs_with_fewer_edges_than_requested_are_listed_in_notes(tmp_path):
    for m in (1, 2):
        write_run(tmp_path / f"birds20.{m}.seed{700 + m}", m - 1, 100, MEAN_LOG_LIKELIHOODS[m - 1])
    assert edges(tmp_path).notes[0].endswith("birds20.1.seed701 (0) and birds20.2.seed702 (1).")


def test_early_orientagraph_format_is_parsed(tmp_path):
    stages = (("Starting", -5.5, 0), ("Current", 7, 1), ("Exiting", 9.25, 2))
    (tmp_path / "a.llik").write_text(
        "".join("{} ln(likelihood) {} with {} migration events\n".format(*stage) for stage in stages)
    )
    assert edges(tmp_path).points.select("edges", "log_likelihood").rows() == [(0, -5.5), (2, 9.25)]


def test_subdirectories_are_searched_and_replicates_take_precedence(tmp_path):
    for directory in ("first", "second/deeper"):
        write_runs(tmp_path / directory)
    assert edges(tmp_path).evanno["runs"][1] == 6
    write_runs(tmp_path / "replicates")
    assert edges(tmp_path).evanno["runs"][1] == 3


@pytest.mark.parametrize(
    ("skip", "expected"), [("0, 4", [1, 2, 3]), ([4, 0], [1, 2, 3]), (0, [1, 2, 3, 4]), ([], [0, 1, 2, 3, 4])]
)
def test_skip_excludes_edge_counts(tmp_path, skip, expected):
    assert edges(write_runs(tmp_path), skip=skip).evanno["m"].to_list() == expected


def test_result_is_independent_of_thread_count(tmp_path):
    write_runs(tmp_path)
    serial, parallel = (edges(tmp_path, seed=1, threads=thread_count) for thread_count in (1, 3))
    assert parallel.points.equals(serial.points)
    assert parallel.to_dict() == serial.to_dict()
    assert parallel.provenance.inputs == serial.provenance.inputs


@pytest.mark.parametrize(
    ("options", "message"),
    [({"skip": "one"}, "'one'"), ({"skip": 7}, "m = 7"), ({"skip": range(5)}, "no run"), ({"threshold": 5}, "is 5")],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        edges(write_runs(tmp_path), **options)


def test_directory_without_comparable_runs_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no \.llik file"):
        edges(tmp_path)
    write_matrices(write_runs(tmp_path) / "x.1.1", "abc", cov=np.eye(3))
    write_matrices(tmp_path / "x.1.2", "abd", cov=np.eye(3))
    with pytest.raises(InputError, match="differ in c and d"):
        edges(tmp_path)
