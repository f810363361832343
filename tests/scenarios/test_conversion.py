"""Conversion of DIYABC projects to study files."""

import pytest
from support.builders import replace_in_file
from support.diyabc_reference import assert_conversion_preserves_model, assert_same_model

import sewall
from sewall import InputError
from sewall.cli import main


def test_convert_preserves_model(project, tmp_path):
    replace_in_file(project / "header.txt", "scenario 1 [0.5]", "scenario 1 [0.25]")
    replace_in_file(
        project / "header.txt",
        "0 sample 2\n0 sample 3\nt1-db varNe 3 NF\nt1 merge 2 3",
        "0 sample 3\n0 sample 2\nt1-db varNe 2 NF\nt1 merge 3 2",
    )
    replace_in_file(project / "header.txt", "t2 merge 1 2", "t2 merge 1 3\n500 varNe 3 NF")
    replace_in_file(project / "header.txt", "ms2 <A> [M] G1", "ms2 <A> [M] G0")
    main(["scenarios", "convert", str(project), "--out", str(tmp_path / "new"), "--no-report"])
    assert_same_model(project, tmp_path / "new" / "study.yaml", 20_000)
    replace_in_file(tmp_path / "new" / "study.yaml", "uniform(1000, 10000)", "uniform(1000, 20000)")
    with pytest.raises(InputError, match="has been edited"):
        sewall.scenarios.convert(project, out=tmp_path / "new")
    with pytest.raises(InputError, match="results of a different run"):
        sewall.scenarios.stats(project, out=tmp_path / "new")


@pytest.mark.reference
@pytest.mark.parametrize("case", ["leptoglossus", "toy-snp-axym", "poolseq-small"])
def test_convert_preserves_model_of_real_project(reference, tmp_path, case):
    assert_conversion_preserves_model(reference, case, tmp_path)


def test_convert_rejects_unordered_size_changes(project):
    replace_in_file(project / "header.txt", "t1 merge 2 3", "50 varNe 3 N\nt1 merge 2 3")
    with pytest.raises(InputError, match=r"line \d+: .*either order.*Add the condition 50<=t1-db"):
        sewall.scenarios.convert(project)
