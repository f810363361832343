"""What a fitted SNP scenario says about its scale and its misfit."""

import numpy as np
import pytest
from support.artefacts import SPLIT_TIME, build_split_study, sample_snps, simulate_joint_spectrum

import sewall

SIZES = dict.fromkeys(("NA", "NB", "Nroot"), 10_000)


@pytest.fixture(scope="module")
def spectrum():
    return simulate_joint_spectrum(SIZES, seed=1, tree_count=500)


def run_study(study):
    return sewall.scenarios.run(study, rows=400, check_rows=200, trees=50, seed=1, threads=1)


def test_only_ratios_are_informed_without_a_scale(spectrum):
    study = build_split_study(sample_snps(spectrum, 300, None, np.random.default_rng(1)))
    study["priors"] = {"N": "uniform(10, 10000)", "t": "uniform(10, 3000)"}
    study["demes"] = {
        "A": {"epochs": [{"start_size": "N"}]},
        "B": {"ancestors": ["A"], "start_time": "t", "epochs": [{"start_size": "N"}]},
    }
    result = run_study(study)
    assert dict(result.parameters["parameter", "informed"].rows()) == {"N": False, "t": False, "t / N": True}
    assert result.parameters["median"][-1] == pytest.approx(SPLIT_TIME / SIZES["NA"], rel=0.3)
    assert "Nothing fixes the scale" in repr(result)


def test_failed_check_gives_size_and_cause(spectrum):
    snps = sample_snps(spectrum, 600, "excess singletons", np.random.default_rng(1))
    summary = run_study(build_split_study(snps, mac=1) | {"priors": SIZES}).fitted.check.summary()[0]
    assert "standard deviations. The data have too many rare alleles" in summary
