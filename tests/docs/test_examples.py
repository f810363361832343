"""The examples in the docs run as written."""

import gzip
import shlex

import pytest
import yaml
from support.doc_examples import read_code_blocks

import sewall
from sewall.cli import main
from sewall.formats import read_genepop
from sewall.selection.inputs.design_reader import read_design


@pytest.mark.parametrize(
    ("page", "quick_arguments"),
    [("structure.md", ["--k", "2"]), ("routes.md", ["--dry-run"]), ("graphs.md", ["--block", "3000"])],
)
def test_first_commands_of_page_run(tmp_path, monkeypatch, capsys, page, quick_arguments):
    monkeypatch.chdir(tmp_path)
    sewall.demo.write_global_invasion(tmp_path)
    truncated_lines = (
        " ".join(line.split()[:5]) for line in sewall.demo.write_canids(tmp_path).read_text().splitlines()
    )
    (tmp_path / "wolves.treemix.gz").write_bytes(gzip.compress("\n".join(truncated_lines).encode()))
    for line in read_code_blocks(page, "sh")[0].splitlines():
        main([*shlex.split(line)[1:], *quick_arguments, "--no-report"])
        assert capsys.readouterr().out


def test_selection_examples_find_peaks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sewall.demo.write_example("selection", "demo-selection")
    exec(*read_code_blocks("selection.md", "python"), names := {})
    assert len(names["result"].peaks) == names["result"].to_dict()["peaks"] > 0
    (tmp_path / "design.csv").write_text(*read_code_blocks("selection.md", "text"))
    assert len(read_design(tmp_path / "design.csv").samples) == 5


def test_example_study_file_parses(tmp_path):
    study_file = sewall.demo.write_invasion(tmp_path)
    study_file.write_text(*read_code_blocks("study-file.md", "yaml"), encoding="utf-8")
    assert sewall.scenarios.read_study(study_file).tabulate_loci()["range"][0] == 60


def test_gene_flow_example_parses(tmp_path):
    study_file = sewall.demo.write_invasion(tmp_path)
    study = yaml.safe_load(study_file.read_text()) | yaml.safe_load(*read_code_blocks("study-file.md", "yml"))
    study["priors"]["m"] = "log_uniform(1e-5, 1e-2)"
    study_file.write_text(yaml.safe_dump(study))
    connected, reinforced = (
        scenario.priors.distributions for scenario in sewall.scenarios.read_study(study_file).scenarios
    )
    assert connected.keys() ^ reinforced.keys() == {"m", "share"}


def test_example_genotypes_parse(tmp_path):
    (tmp_path / "flies.gen").write_text(*read_code_blocks("formats.md", "text"), encoding="utf-8")
    assert read_genepop(tmp_path / "flies.gen").males_per_female == 1.5
