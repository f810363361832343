"""DIYABC's large projects, and a default-sized run against its published result."""

import pytest
from support.diyabc_reference import (
    assert_conversion_preserves_model,
    assert_run_writes_report,
    assert_simulations_match_diyabc,
)
from support.reference_data import require_reference_directory

import sewall

pytestmark = pytest.mark.reference


def test_leptoglossus_choice_matches_diyabc():
    result = sewall.scenarios.run(require_reference_directory() / "diyabc" / "leptoglossus", seed=1, method="forest")
    assert result.chosen == "2"
    assert result.prior_error == pytest.approx(0.214, abs=0.015)


@pytest.mark.parametrize("case", ["msat-large", "toy-serial", "sequence", "pseudorasbora"])
def test_convert_preserves_model_of_real_project(tmp_path, case):
    assert_conversion_preserves_model(require_reference_directory(), case, tmp_path)


@pytest.mark.parametrize(("case", "row_count"), [("snp", 180), ("toy-serial", 200), ("pseudorasbora", 200)])
def test_run_writes_report_for_diyabc_project(tmp_path, case, row_count):
    assert_run_writes_report(require_reference_directory(), case, row_count, tmp_path)


@pytest.mark.parametrize(("case", "bottlenecks"), [("msat-large", "2345678"), ("snp", "")])
def test_simulated_statistics_match_diyabc_distribution(tmp_path, case, bottlenecks):
    assert_simulations_match_diyabc(require_reference_directory(), tmp_path, case, bottlenecks)
