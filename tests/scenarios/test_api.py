"""Complete runs of ``scenarios run`` and ``scenarios check``."""

import json
import shutil

import demes
import polars as pl
import pytest
import yaml
from support.builders import STUDY, build_blank_snps, replace_in_file
from support.diyabc_reference import assert_run_writes_report

import sewall
from sewall import InputError
from sewall.abc.choice.classifiers import ForestClassifier
from sewall.abc.estimation.estimators import AbcRfEstimator, NetworkForestEstimator
from sewall.cli import main


@pytest.fixture(scope="module")
def snp_study():
    study = yaml.safe_load(STUDY) | {"genotypes": build_blank_snps([8, 8, 8], 400), "loci": {"maf": 0}}
    return study | {"priors": study["priors"] | {"founders": "log_uniform(20, 100)"}}


@pytest.mark.parametrize(("true_scenario", "should_pass"), [("from-hawaii", True), ("from-asia", False)])
def test_check_passes_only_true_scenario(snp_study, true_scenario, should_pass, tmp_path_factory):
    out = tmp_path_factory.getbasetemp() / "from-hawaii"  # all the runs share one table
    options = {"rows": 1500, "trees": 50, "seed": 1, "out": out, "force": True, "report": False}
    data = sewall.scenarios.genotypes(snp_study, scenario=true_scenario, sets=3, seed=1)
    fitted = snp_study | {"scenarios": {"from-hawaii": snp_study["scenarios"]["from-hawaii"]}}
    for index in range(3):
        result = sewall.scenarios.run(fitted | {"genotypes": data.data_set(index)}, **options)
        assert (result.choice, result.fitted.check.passes) == (None, should_pass)
        assert ("fails its check" in result.build_page().answer) != should_pass
        assert not set(result.fitted.check.statistics["statistic"]) & set(result.study.statistics)


@pytest.fixture
def run_directory(study_file, tmp_path):
    options = ["--rows", "600", "--trees", "20", "--seed", "1", "--statistics", "NAL,FST,NSS", "--no-report"]
    main(
        [
            "scenarios",
            "run",
            str(study_file),
            "--out",
            str(tmp_path / "run"),
            "--derived",
            "odds=share/(1-share); age=2*arrival",
            *options,
        ]
    )
    return tmp_path / "run"


def read_tsv(directory, name):
    return pl.read_csv(directory / f"{name}.tsv", separator="\t")


def test_run_estimates_checks_and_exports_selected_scenario(run_directory):
    fields = json.loads((run_directory / "result.json").read_text())
    assert fields["choices"][0]["chosen"] == fields["check"]["scenario"] == fields["estimation"]["scenario"]
    medians = dict(read_tsv(run_directory, "parameters")["parameter", "median"].rows())
    assert {"severity", "age"} < medians.keys()
    assert ("odds" in medians) == ("share" in medians)
    california = demes.load(run_directory / "history.yaml")["California"]
    assert (california.start_time, california.epochs[0].start_size) == (medians["arrival"], medians["founders"])
    families = {name.split("_")[0] for name in read_tsv(run_directory, "check")["statistic"]}
    assert {"HET", "MPD", "OVL"} < families
    assert not {"NAL", "FST", "NSS"} & families


def test_check_reproduces_run_from_any_working_directory(run_directory, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    main(["scenarios", "check", str(run_directory), "--out", "again", "--threads", "1"])
    assert read_tsv(tmp_path / "elsewhere" / "again", "check").equals(read_tsv(run_directory, "check"))
    alternative = sewall.scenarios.check(run_directory, scenario="admixed", rows=100, estimation="rejection")
    assert (alternative.fitted.check.row_count, alternative.fitted.estimate.config.method) == (100, "rejection")


def test_check_rejects_different_study_and_own_directory(run_directory, study_file, tmp_path):
    with pytest.raises(InputError, match="would replace the results"):
        sewall.scenarios.check(run_directory, out=run_directory, force=True)
    moved = shutil.move(study_file.parent, tmp_path / "moved")
    with pytest.raises(InputError, match=r"no longer at .*--study"):
        sewall.scenarios.check(run_directory)
    assert sewall.scenarios.check(run_directory, study=moved, rows=100).fitted.check.row_count == 100
    for file, old, new in (("flies.gen", "a2 , 102104", "a2 , 102102"), ("study.yaml", "410", "420")):
        replace_in_file(moved / file, old, new)
        with pytest.raises(InputError, match="of a different study"):
            sewall.scenarios.check(run_directory, study=moved)
        replace_in_file(moved / file, new, old)
    with pytest.raises(InputError, match="holds no finished run"):
        sewall.scenarios.check(moved)


def test_run_fits_one_member_of_selected_group(study_file):
    result = sewall.scenarios.run(study_file, rows=300, trees=10, seed=1, groups="a=from-asia,admixed;b=from-hawaii")
    assert result.fitted.scenario.name in result.choice.config.classes[result.chosen]
    assert sewall.abc.estimate(result, method="rejection").scenario == result.fitted.scenario.name


def test_report_describes_statistics_and_mutation_parameters(study_file):
    result = sewall.scenarios.run(study_file, rows=150, trees=10, check_rows=100, seed=1)
    assert result.study.statistic_descriptions["AML_1_2.1.3"].endswith("versus the third (Hawaii, Asia, California)")
    assert result.study.statistic_descriptions["SHA_2_1.3"] == "alleles found in both samples (Asia, California)"
    blocks = [block for section in result.build_page().sections for block in section.blocks]
    tables = [block for block in blocks if isinstance(block, pl.DataFrame) and "statistic" in block]
    assert len(tables) >= 3
    assert all(table["meaning"].str.contains("Asia|Hawaii|California").all() for table in tables)
    assert any("museq_2 is the mutation rate per site" in block for block in blocks if isinstance(block, str))


@pytest.mark.parametrize(
    ("method", "estimator"), [("network-forest", NetworkForestEstimator), ("forest", AbcRfEstimator)]
)
def test_interrupted_run_reuses_choice_and_estimates(study_file, tmp_path, monkeypatch, method, estimator):
    options = {"rows": 150, "trees": 10, "check_rows": 100, "method": method, "estimation": method, "threads": 1}
    fit_target, calls = estimator.fit_target, []

    def fit_or_interrupt(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit_target(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(estimator, "fit_target", fit_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            sewall.scenarios.run(study_file, **options, out=tmp_path / "out", report=False)
        patch.delattr(ForestClassifier, "run_replicate")
        patch.delattr(ForestClassifier, "estimate_errors")
        resumed = sewall.scenarios.run(study_file, **options, out=tmp_path / "out", report=False)
    uninterrupted = sewall.scenarios.run(study_file, **options, seed=resumed.provenance.seed)
    assert len(calls) == len(uninterrupted.parameters) + 1  # only the interrupted parameter is fitted twice
    assert resumed.to_dict() == uninterrupted.to_dict()
    assert all(table.equals(resumed.tables()[name]) for name, table in uninterrupted.tables().items())
    assert not (tmp_path / "out" / ".sewall" / "checkpoints").exists()


def test_run_returns_choice_with_too_few_rows_to_estimate(study_file, tmp_path):
    result = sewall.scenarios.run(study_file, rows=30, trees=10, seed=1, out=tmp_path / "out")
    assert (result.fitted, len(result.choices)) == (None, 1)
    assert "No parameters were estimated" in result.summary()[-1]


def test_run_checks_scenario_without_parameters(tmp_path):
    study = {"genotypes": build_blank_snps([10], 100), "demes": {"A": {"epochs": [{"start_size": 500}]}}}
    result = sewall.scenarios.run(study, rows=10, seed=1, out=tmp_path)
    assert result.parameters is None
    assert "MID_1" in result.fitted.check.outlying_statistics  # every allele has frequency one half


def test_point_estimate_uses_draw_when_medians_violate_condition(study_file):
    study = yaml.safe_load(STUDY) | {
        "genotypes": study_file.with_name("flies.gen"),
        "conditions": ["(share - 0.5)^2 > 0.1"],
    }
    study["scenarios"] = {"admixed": study["scenarios"]["admixed"]}
    fitted = sewall.scenarios.run(study, rows=300, trees=10, seed=1).fitted
    vars(fitted.estimate)["parameters"] = fitted.estimate.parameters.with_columns(
        median=pl.when(parameter="share").then(0.5).otherwise("median")
    )
    assert (fitted.values["share"] - 0.5) ** 2 > 0.1


@pytest.mark.reference
def test_run_writes_report_for_diyabc_project(reference, tmp_path):
    assert_run_writes_report(reference, "toy-snp-axym", 300, tmp_path)


@pytest.mark.parametrize("fixture_name", ["study_file", "project"])
def test_run_and_check_omit_excluded_loci(request, tmp_path, fixture_name):
    options = [
        "--rows",
        "120",
        "--trees",
        "10",
        "--no-report",
        "--exclude-loci",
        "ms2,cy*",
        "--out",
        str(tmp_path / "run"),
    ]
    main(["scenarios", "run", str(request.getfixturevalue(fixture_name)), *options])
    assert read_tsv(tmp_path / "run", "loci")["locus"].to_list() == ["ms1", "ms3"]
    assert (
        sewall.scenarios.check(tmp_path / "run").statistics["q"].to_list()
        == read_tsv(tmp_path / "run", "check")["q"].to_list()
    )


def test_stats_does_not_depend_on_thread_count(study_file):
    serial, parallel = (sewall.scenarios.stats(study_file, threads=count).statistics for count in (1, 2))
    assert serial.equals(parallel)
