"""Inference of the layout of STRUCTURE files, and the lines above their genotypes."""

import itertools
import math

import numpy as np
import pytest
from support.genotype_dialects import SnpPanel, count_alleles, format_structure, join_rows, simulate_panel

from sewall import InputError
from sewall.formats import read_genotypes, resolve_sites
from sewall.formats.allele_tables.layout_likelihood import compute_loci_log_likelihood

PANEL = simulate_panel(7, shape=(24, 30, 2))


def read_content(directory, text, name="data.str", **options):
    (directory / name).write_text(text)
    return read_genotypes(directory / name, **options)


@pytest.mark.parametrize("ploidy", [1, 2, 4])
@pytest.mark.parametrize("is_one_row", [True, False])
def test_small_files_are_read_correctly_or_refused(tmp_path, ploidy, is_one_row):
    factors = itertools.product([10], [0, 0.1], [0, 1], ["1234", None], [(), (1,)])
    read_count = 0
    for seed, (individual_count, missing_rate, inbreeding, codes, extra) in enumerate(factors):
        shape = individual_count, 12, ploidy
        panel = simulate_panel(seed, shape=shape, missing_rate=missing_rate, inbreeding=inbreeding)
        text = format_structure(panel, codes, "-9", is_one_row=is_one_row, has_header=False, extra=extra)
        try:
            genotypes = read_content(tmp_path, text)
        except InputError as error:
            message, options = str(error), {"ploidy": ploidy, "leading_columns": 2 + len(extra)}
            genotypes = read_content(tmp_path, text, **options)
        else:
            message, read_count = "", read_count + 1
        assert count_alleles(genotypes) == panel.count_expected_alleles()
        assert not message or "--ploidy" in message or "--leading-columns" in message
    assert read_count >= (4 if ploidy > 1 else 1)  # a haploid's first locus can pass for metadata


def test_linked_haploid_loci_are_not_taken_for_copies(tmp_path):
    bases = np.random.default_rng(0).integers(0, 2, (30, 8, 1)).repeat(5, axis=1)
    text = format_structure(SnpPanel(bases), "12", "-9", has_header=False)
    assert read_content(tmp_path, text, leading_columns=2, ploidy=1).called_counts.shape == (40, 30)
    with pytest.raises(InputError, match="Give --ploidy"):
        read_content(tmp_path, text, leading_columns=2)


@pytest.mark.parametrize("is_one_row", [True, False])
def test_fixed_difference_is_not_taken_for_metadata(tmp_path, is_one_row):
    bases = PANEL.bases.copy()
    bases[:, 0] = np.array(PANEL.site_numbers)[:, None]
    with pytest.raises(InputError, match="column 3 could be the first locus"):
        read_content(tmp_path, format_structure(SnpPanel(bases), "1234", "-9", is_one_row=is_one_row, has_header=False))


def test_likelihood_of_haploid_snp_matches_beta_binomial_formula():
    def compute_log_likelihood(count):
        return compute_loci_log_likelihood(np.array([1] * count + [2] * (10 - count)).reshape(10, 1, 1))

    expected = math.log(math.comb(10, 5) / math.comb(10, 2))
    assert compute_log_likelihood(2) - compute_log_likelihood(5) == pytest.approx(expected)


@pytest.mark.parametrize("title", ["My flies\t2024", "Exported from Stacks on 3 May 2024", "24 30", "S1\tFlies\n\nMay"])
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("is_one_row", [True, False])
def test_titles_are_skipped(tmp_path, title, has_header, is_one_row):
    text = format_structure(PANEL, "1234", "-9", has_header=has_header, is_one_row=is_one_row)
    snps = read_content(tmp_path, f"{title}\n{text}")
    assert count_alleles(snps) == PANEL.count_expected_alleles()
    assert snps.loci["name"][0] == (PANEL.loci[0] if has_header else "L1")


def test_header_that_lacks_a_locus_is_refused(tmp_path):
    with pytest.raises(InputError, match="column 3 could be the first locus"):
        read_content(tmp_path, format_structure(PANEL, "1234", "-9").partition("\t")[2])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_names_and_sites_may_have_spaces_and_either_order(tmp_path, order):
    sites, names = [f"Lake {number}" for number in PANEL.site_numbers], [f"fly {index}" for index in range(24)]
    individuals = zip(names, sites, PANEL.encode("1234", "-9"), strict=True)
    rows = [[*labels[order], *copy] for *labels, alleles in individuals for copy in alleles.T]
    snps = read_content(tmp_path, join_rows(rows, "\t"))
    assert (list(snps.individuals), resolve_sites(snps)) == (names, sites)
    assert count_alleles(snps) == PANEL.count_expected_alleles()


def test_packed_genotypes_are_not_taken_for_haploid_alleles(tmp_path):
    rows = [[name, *map("0".join, calls)] for name, calls in zip(PANEL.names, PANEL.encode("1234", "0"), strict=True)]
    with pytest.raises(InputError, match="could each hold the two alleles of a genotype"):
        read_content(tmp_path, join_rows(rows).replace(" 000", " -9"))


def test_transposed_plink_file_is_refused_by_extension(tmp_path):
    with pytest.raises(InputError, match="PLINK's transposed genotypes"):
        read_content(tmp_path, "1 rs1 0 100 1 2 2 2\n1 rs2 0 200 1 1 1 2\n", "a.tped")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("plate_row", ["", "*,*,*,*,*,plate1,plate1\n"])
def test_dart_report_is_refused_by_name(tmp_path, separator, plate_row):
    text = f"{plate_row}AlleleID,CloneID,SNP,CallRate,RepAvg,fly1,fly2\n1|F|0-5:A>G,1,5:A>G,1,1,0,2\n"
    with pytest.raises(InputError, match="is a DArT report"):
        read_content(tmp_path, text.replace(",", separator), "report.csv")
