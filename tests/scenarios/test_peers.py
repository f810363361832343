"""Comparisons with the recorded outputs of DIYABC, abcrf and abcranger."""

import re

import numpy as np
import polars as pl
import pytest
import yaml
from support.builders import STUDY, compute_observed_statistics
from support.diyabc_reference import assert_simulations_match_diyabc, simulate_fixed_case

import sewall
from sewall.formats import read_genepop, read_genotypes
from sewall.scenarios.loci.motifs import infer_motif
from sewall.stats import SNP_FAMILIES, compute_snp_statistics
from sewall.stats.families import format_statistic_names

pytestmark = pytest.mark.reference


RANDOM_IN_DIYABC = {"SML_2_1.2.3", "SML_2_1.2.4", "SML_2_1.3.4"}  # sample 1 of leptoglossus shares no haplotype


def read_diyabc_statistics(directory):
    tokens = (directory / "statobsRF.txt").read_text().split()
    return dict(zip(tokens[: len(tokens) // 2], map(float, tokens[len(tokens) // 2 :]), strict=True))


def drop_order_dependent(statistics):
    """Drop the FST variances, in which DIYABC replaces an undefined FST by that of the previous locus."""
    return {name: value for name, value in statistics.items() if not re.match("FST[234G]v", name)}


@pytest.mark.parametrize("header", ["header.txt", "headerRF.txt"])
@pytest.mark.parametrize("case", ["msat-small", "msat-large", "sequence", "leptoglossus", "toy-serial"])
def test_observed_statistics_match_diyabc(reference, case, header):
    expected = read_diyabc_statistics(reference / "diyabc" / case)
    expected |= dict.fromkeys(RANDOM_IN_DIYABC if case == "leptoglossus" else (), 0.5)
    actual = compute_observed_statistics(reference / "diyabc" / case / header)
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, abs=1e-9, rel=0)


@pytest.mark.parametrize("case", ["snp", "poolseq", "poolseq-small", "toy-snp-axym"])
def test_observed_snp_statistics_match_diyabc(reference, case):
    actual = compute_observed_statistics(reference / "diyabc" / case)
    expected = read_diyabc_statistics(reference / "diyabc" / case)
    assert list(actual) == list(expected)
    assert drop_order_dependent(actual) == pytest.approx(drop_order_dependent(expected), abs=1e-9, rel=0)


def test_pseudorasbora_statistics_match_diyabc_with_monomorphic_loci(reference):
    directory = reference / "diyabc" / "pseudorasbora"
    snps, previous_count, retained = read_genotypes(directory / "ABC_Pparva_SourceIran.txt"), 0, []
    for locus, (allele_counts, called_counts) in enumerate(zip(snps.allele_counts, snps.called_counts, strict=True)):
        previous_count = allele_counts[0] if called_counts[0] else previous_count
        retained += [locus] * bool((allele_counts[called_counts > 0] != previous_count).any())
    counts = snps.count_alleles(snps.block_indices)[np.array(retained[:1679])]
    assert np.count_nonzero(counts.count_minor_alleles() == 0) == 34
    families = compute_snp_statistics(counts.allele_counts[None], counts, [family.name for family in SNP_FAMILIES])
    actual = {
        name: value
        for family in SNP_FAMILIES
        for name, value in zip(format_statistic_names(family, None, 4), families[family.name][0], strict=False)
    }
    expected = drop_order_dependent(read_diyabc_statistics(directory))
    assert drop_order_dependent(actual) == pytest.approx(expected, abs=1e-9, rel=0)
    (group,) = sewall.scenarios.read_study(directory).groups
    assert (group.locus_count, group.counts.count_minor_alleles().min()) == (1679, 1)


@pytest.mark.parametrize(("case", "bottlenecks"), [("msat-small", "23"), ("sequence", ""), ("poolseq-small", "")])
def test_simulated_statistics_match_diyabc_distribution(reference, tmp_path, case, bottlenecks):
    assert_simulations_match_diyabc(reference, tmp_path, case, bottlenecks)


def test_comparison_detects_one_generation_difference(reference, tmp_path):
    assert np.abs(simulate_fixed_case(reference, tmp_path, "msat-small", "")[2]).max() > 10


def choose_on_snp(reference, method):
    directory = reference / "abc" / "snp"
    return sewall.abc.choose(directory / "table.csv.gz", observed=directory / "observed.tsv", method=method, seed=1)


def test_forest_matches_abcrf_and_abcranger(reference):
    result = choose_on_snp(reference, "forest")
    favorable, unfavorable = result.choices
    assert 0.19 <= result.prior_error <= 0.21
    assert (favorable.observed, favorable.chosen, unfavorable.chosen) == ("favorable", "3", "2")
    assert favorable.probability > 0.96
    assert 0.77 < unfavorable.probability < 0.89
    confusion = pl.read_csv(reference / "abc" / "snp" / "abcrf_confusion.tsv", separator="\t").drop("true").to_numpy()
    assert np.abs(result.confusion_counts - confusion).max() < 50
    axes = pl.read_csv(reference / "abc" / "snp" / "lda_scores.tsv", separator="\t").head(2).drop("dataset").to_numpy()
    assert np.abs(result.discriminants.head(2).select("LD1", "LD2").to_numpy()) == pytest.approx(np.abs(axes), abs=1e-4)


def test_network_forest_has_lower_prior_error(reference):
    result = choose_on_snp(reference, "network-forest")
    assert result.prior_error <= 0.16
    assert result.choices[0].probabilities["3"] > 0.96
    assert all(choice.fits for choice in result.choices)


@pytest.mark.parametrize(
    ("file", "motifs"),
    [
        ("diyabc/leptoglossus/4pops_11loci_1mito.txt", [2, 2, 2, 2, 3] + [2] * 6),
        ("routes/cattle/microbov.gen", [2] * 30),
        ("diyabc/msat-large/data.mss", [2] * 25),
    ],
)
def test_infer_motif_on_real_loci(reference, file, motifs):
    alleles = read_genepop(reference / file).alleles[:, : len(motifs)].transpose(1, 0, 2)
    assert [infer_motif(lengths[lengths > 0]) for lengths in alleles] == motifs


def test_real_allele_codes_are_rejected(reference):
    study = yaml.safe_load(STUDY) | {
        "genotypes": reference / "routes" / "cats" / "nancycats.gen",
        "samples": ["Asia"] * 17,
    }
    with pytest.raises(sewall.InputError, match="allele codes"):
        sewall.scenarios.stats(study)
