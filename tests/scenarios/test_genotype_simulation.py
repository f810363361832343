"""Simulated genotype files."""

import pytest
from support.builders import build_blank_snps
from support.genotype_simulation import assert_genotypes_match_reference_table

import sewall
from sewall import InputError


@pytest.mark.parametrize("data", ["alleles", "snps", "pools"])
def test_genotypes_match_reference_table_statistics(tmp_path, data):
    assert_genotypes_match_reference_table(tmp_path, data, set_count=50, row_count=1000)


def test_mitochondrial_snps_pass_four_gamete_test():
    study = {"genotypes": build_blank_snps([12], 40, "M"), "demes": {"A": {"epochs": [{"start_size": 1000}]}}}
    alleles = sewall.scenarios.genotypes(study, seed=1).data_set(0).allele_counts
    assert max(len(set(zip(first, second, strict=True))) for first in alleles for second in alleles) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "several scenarios"),
        ({"scenario": "admixd"}, "Did you mean 'admixed'"),
        ({"scenario": "from-asia", "values": "share=0.5"}, "no free parameter 'share'"),
        ({"scenario": "admixed", "values": "share=2"}, "from 0 to 1"),
        ({"scenario": "admixed", "values": "share"}, "--values: cannot read 'share'"),
        ({"scenario": "admixed", "values": {"duration": 90}}, "can never hold"),
    ],
)
def test_genotypes_rejects_invalid_options(study_file, options, message):
    with pytest.raises(InputError, match=message):
        sewall.scenarios.genotypes(study_file, **options)


def test_genotypes_do_not_depend_on_thread_count(study_file, tmp_path):
    contents = []
    for thread_count in (1, 2):
        out = tmp_path / f"threads-{thread_count}"
        options = {"scenario": "admixed", "sets": 6, "seed": 1, "threads": thread_count, "report": False}
        result = sewall.scenarios.genotypes(study_file, **options, out=out)
        contents.append([(out / file).read_bytes() for file in result.values["file"]])
    assert contents[0] == contents[1]
    assert len(set(contents[0])) == 6
    result.write(tmp_path / "later")  # after the run's threads have ended
    assert [(tmp_path / "later" / file).read_bytes() for file in result.values["file"]] == contents[0]
