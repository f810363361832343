"""Detection and correction of genotyping artefacts in SNP data."""

import numpy as np
import pytest
from support.artefacts import ARTEFACTS, build_split_study, sample_snps, simulate_joint_spectrum

import sewall
from sewall.scenarios.loci.artefacts import detect_inbreeding

SIZES = dict.fromkeys(("NA", "NB", "Nroot"), 10_000)
FINDINGS = ("lost part of its rare alleles", "Singletons are in excess", "Homozygotes", "Homozygotes")


@pytest.fixture(scope="module")
def spectrum():
    return simulate_joint_spectrum(SIZES, seed=1)


def build_study(spectrum, artefact, **loci):
    return build_split_study(sample_snps(spectrum, 2500, artefact, np.random.default_rng(1)), **loci)


def compute_max_z_score(study):
    """Compare the observed statistics with simulations at the true sizes."""
    result = sewall.scenarios.simulate(study | {"priors": SIZES}, rows=40, seed=1, threads=1)
    table = result.table.to_frame()
    return max(abs(value - table[name].mean()) / table[name].std() for name, value in result.statistics.rows())


def test_clean_data_are_not_corrected(spectrum):
    assert sewall.scenarios.read_study(build_study(spectrum, None)).groups[0].uncorrected is None


@pytest.mark.parametrize(("artefact", "finding"), list(zip(ARTEFACTS, FINDINGS, strict=True)))
def test_corrected_data_match_simulations(spectrum, artefact, finding):
    study, uncorrected = build_study(spectrum, artefact), build_study(spectrum, artefact, mac=1, gene_copies="both")
    assert all(finding in " ".join(sewall.scenarios.read_study(item).notes) for item in (study, uncorrected))
    assert sewall.scenarios.read_study(study).groups[0].uncorrected is not None
    assert compute_max_z_score(study) < 4
    if artefact != "allele dropout":  # its bias is below the sampling error of this many SNPs
        assert compute_max_z_score(uncorrected) > 4


@pytest.mark.parametrize("inbreeding", [0, 0.15, 0.9])
def test_detect_inbreeding_estimates_coefficient(inbreeding):
    rng = np.random.default_rng(1)
    alleles = rng.random((2, 4000, 5)) < rng.uniform(size=(4000, 1))
    dosages = np.where(rng.random((4000, 5)) < inbreeding, 2 * alleles[0], alleles.sum(axis=0))
    actual = detect_inbreeding(dosages, np.full_like(dosages, 2))
    assert actual == (pytest.approx(inbreeding, abs=0.04) if inbreeding else None)


def test_table_without_corrections_is_extended_and_checked(spectrum, tmp_path):
    study, output_directory = build_study(spectrum, "inbreeding", max_loci=300), tmp_path / "run"
    options = {"seed": 1, "threads": 1, "report": False}
    uncorrected = study | {"loci": {"max_loci": 300, "mac": 1, "gene_copies": "both"}}
    stored = sewall.scenarios.simulate(uncorrected, rows=60, out=output_directory, **options).table.to_frame()
    extended = sewall.scenarios.simulate(study, rows=120, out=output_directory, **options)
    assert extended.table.to_frame().head(60).equals(stored)
    assert "simulated without these corrections" in extended.study.notes[-1]
    check = sewall.scenarios.check(output_directory, study=study, rows=100, estimation="rejection", **options)
    assert not check.fitted.study.groups[0].has_reduced_copies


def test_simulated_genotypes_stay_diploid(spectrum):
    simulated = sewall.scenarios.genotypes(build_study(spectrum, "inbreeding"), seed=1).data_set(0)
    assert set(np.unique(simulated.called_counts)) == {0, 2}
    assert simulated.allele_counts.sum(axis=1).max() > 30
