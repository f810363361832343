"""``scenarios run --method spectrum``, and ``stats`` and ``check`` with it."""

import json

import demes
import numpy as np
import pytest
import yaml
from support.spectrum_genotypes import MUTATION_RATE, SIZE, build_diploid_snps, build_study, draw_haplotypes

from sewall import scenarios
from sewall.core import InputError
from sewall.scenarios.method_selection import read_default_spectrum_study

LENGTH = 5_000_000
DATED = {"mutation_rate": MUTATION_RATE, "sequence_length": LENGTH}
PRIORS = {"N": "log_uniform(1000, 100000)", "t": "log_uniform(1, 10000)"}
SPLIT = {
    "a": {"epochs": [{"start_size": "N"}]},
    "b": {"ancestors": ["a"], "start_time": "t", "epochs": [{"start_size": "N"}]},
}


@pytest.fixture(scope="module")
def snps():
    return build_diploid_snps(draw_haplotypes(np.random.default_rng(2), 8, LENGTH), LENGTH)


@pytest.fixture(scope="module")
def run_directory(snps, tmp_path_factory):
    """A dated run on the spectrum file that ``stats`` writes. The two samples are really from one population."""
    directory = tmp_path_factory.mktemp("spectrum")
    scenarios.stats(build_study(snps, "aabb"), method="spectrum", out=directory / "stats", report=False)
    document = {
        "spectrum": "stats/spectra/observed.fs",
        "time_units": "years",
        "generation_time": 5,
        "loci": {"snps": DATED},
        "priors": PRIORS,
        "demes": SPLIT,
        "scenarios": {"recent": {}, "old": {"b": {"start_time": 50_000}}},
    }
    (directory / "study.yaml").write_text(yaml.safe_dump(document))
    return directory, scenarios.run(directory / "study.yaml", seed=1, threads=1, out=directory / "run")


def test_dated_run_finds_the_scenario_and_the_size(run_directory, snps):
    directory, result = run_directory
    estimates = {row["parameter"]: row for row in result.parameters.to_dicts()}
    assert (result.chosen, result.fitted.check.passes) == ("recent", True)
    assert estimates["N"]["median"] == pytest.approx(SIZE, rel=0.05)
    assert (estimates["N"]["informed"], estimates["N"]["unit"], estimates["t"]["unit"]) == (
        True,
        "individuals",
        "years",
    )
    record = json.loads((directory / "run" / "result.json").read_text())
    assert (record["snp_count"], record["choices"][0]["chosen"]) == (len(snps.loci), "recent")
    assert demes.load(directory / "run" / "history.yaml")["a"].epochs[0].start_size == pytest.approx(SIZE, rel=0.05)
    assert {"probabilities.tsv", "parameters.tsv", "check.tsv", "report.html"} <= {
        path.name for path in (directory / "run").iterdir()
    }
    assert (directory / "run" / "figures" / "check_pairs.png").exists()


def test_check_rejects_the_wrong_scenario_and_a_changed_study(run_directory):
    directory, _ = run_directory
    result = scenarios.check(directory / "run", scenario="old", threads=1)
    assert not result.passes
    assert "does not fit the spectra" in result.summary()[0]
    (directory / "other.yaml").write_text((directory / "study.yaml").read_text().replace("50000", "40000"))
    with pytest.raises(InputError, match="is of a different study"):
        scenarios.check(directory / "run", study=directory / "other.yaml")


def test_without_a_scale_only_ratios_are_informed(snps):
    priors = PRIORS | {"t": "uniform(10, 3000)"}
    study = build_study(snps, "aabb", priors=priors, demes=SPLIT, sampled={})
    result = scenarios.run(study, derived="doubled=2*t", seed=1, threads=1)
    assert dict(result.parameters.select("parameter", "informed").rows()) == {
        "N": False,
        "t": False,
        "doubled": False,
        "t / N": True,
    }
    assert "Nothing fixes the scale" in repr(result)


@pytest.mark.parametrize(
    ("length", "snp_fields", "is_spectrum"),
    [(LENGTH, {}, True), (LENGTH, {"window": 500}, False), (LENGTH, {"type": "M"}, False), (500_000, {}, False)],
)
def test_default_is_a_table_only_where_one_is_needed(length, snp_fields, is_spectrum):
    snps = build_diploid_snps(draw_haplotypes(np.random.default_rng(2), 8, length), length)
    study = read_default_spectrum_study(build_study(snps, "aabb", snp_fields), None, scenarios.read_spectrum_study)
    assert (study is not None) == is_spectrum


def test_table_options_conflict_with_the_method(run_directory):
    path = run_directory[0] / "study.yaml"
    with pytest.raises(InputError, match="Leave out --rows"):
        scenarios.run(path, method="spectrum", rows=1000)
    with pytest.raises(InputError, match="can only be fitted by the method spectrum"):
        scenarios.run(path, rows=1000)
