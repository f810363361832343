"""PLINK's text files, EIGENSTRAT, sync as pools, and tables of frequencies."""

import gzip

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.file_sets import format_eigenstrat, format_ped, write_files
from support.genotype_dialects import SnpPanel, count_alleles, simulate_panel

from sewall import InputError
from sewall.data import Genotypes
from sewall.formats import compute_input_checksums, plink, read_counts, read_genotypes, resolve_sites

PANEL = simulate_panel(1)
PED, EIGENSTRAT, PACKED = format_ped(PANEL), format_eigenstrat(PANEL), format_eigenstrat(PANEL, "GENO")
SYNC = "2L\t5\tA\t8:2:0:0:0:0\t3:7:0:0:1:0\n2L\t6\tC\t0:0:9:0:0:0\t0:0:9:0:0:0\nX\t7\tG\t0:0:1:9:0:0\t.:.:.:.:.:.\n"


@settings(max_examples=6, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.3]), st.sampled_from([0, 0.5, 1]), st.integers(0, 3))
def test_file_sets_give_same_allele_counts(tmp_path_factory, seed, missing_rate, inbreeding, third_count):
    panel = simulate_panel(seed, missing_rate=missing_rate, inbreeding=inbreeding, third_allele_count=third_count)
    for files in [
        format_ped(panel),
        format_ped(panel, "1234", separator="\t", header="# Stacks v2.68\n"),
        format_ped(panel, None),
        format_ped(panel, "acgt", "N", separator="  "),
        format_ped(panel, "ACGT", "-", allele_separator=""),
        *(format_eigenstrat(panel, encoding) for encoding in ("text", "GENO", "TGENO")),
    ]:
        snps = read_genotypes(write_files(tmp_path_factory.mktemp("set"), files))
        assert count_alleles(snps) == panel.count_expected_alleles()
        assert resolve_sites(snps) == [f"site{number}" for number in panel.site_numbers]
        assert snps.loci["pos"].to_list() == [1000 * (panel.loci.index(name) + 1) for name in snps.loci["name"]]


@pytest.mark.parametrize("encoding", ["text", "GENO", "TGENO"])
def test_eigenstrat_is_streamed_in_chunks_that_split_bytes(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(plink, "_MAX_CHUNK_SNP_COUNT", 37)
    panel = simulate_panel(2, shape=(201, 203, 2))
    snps = read_genotypes(write_files(tmp_path, format_eigenstrat(panel, encoding)))
    assert count_alleles(snps) == panel.count_expected_alleles()


@pytest.mark.parametrize("files", [PED, EIGENSTRAT])
def test_any_member_names_its_set_and_all_are_checksummed(tmp_path, files):
    write_files(tmp_path, {f"{name}.gz": gzip.compress(text.encode()) for name, text in files.items()})
    for path in tmp_path.iterdir():
        assert count_alleles(read_genotypes(path)) == PANEL.count_expected_alleles()
        assert len(compute_input_checksums(path)) == len(files)


def test_ped_leaves_out_indels_and_negative_positions(tmp_path):
    files = {
        "a.ped": "f a 0 0 1 1 A G I D AT A C C - A\nf b 0 0 2 1 G G D D A A C T A A\n",
        "a.map": "23 x 1e+05\n1 i 5\n1 j 6\n1 k -7\n1 l 8\n",
    }
    snps = read_genotypes(write_files(tmp_path, files))
    assert snps.loci.select("name", "chrom", "pos").rows() == [("x", "X", 100_000)]
    assert (snps.allele_counts.tolist(), snps.is_male.tolist()) == ([[1, 2]], [True, False])
    assert sum(snps.skipped_counts.values()) == 4


def test_ped_of_allele_lengths_is_microsatellites(tmp_path):
    panel = SnpPanel(np.random.default_rng(2).integers(0, 4, (6, 5, 2)))
    genotypes = read_genotypes(write_files(tmp_path, format_ped(panel, ["100", "102", "104", "106"])))
    assert isinstance(genotypes, Genotypes)
    assert (genotypes.alleles == 100 + 2 * panel.bases).all()


def test_eigenstrat_codes_of_chromosomes_and_ignored_individuals(tmp_path):
    files = {
        "a.geno": "012\n219\n002\n",
        "a.snp": "r 1 0 5\ns 23 0 6\nt 90 0 7\n",
        "a.ind": "a M p\nb F Ignore\nc F q\n",
    }
    snps = read_genotypes(write_files(tmp_path, files))
    assert snps.loci["chrom"].to_list() == ["1", "X", "MT"]
    assert (snps.block_names, snps.allele_counts.tolist()) == (("p", "q"), [[0, 2], [2, 0], [0, 2]])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.ped": PED["a.ped"]}, "needs its .map file"),
        (PED | {"a.ped": PED["a.ped"][:-9]}, "line 24: found 82 columns, but the 40 loci of a.map need 86"),
        (PED | {"a.ped": PED["a.ped"][:-2] + "%\n"}, "line 24: found the allele '%'"),
        (PED | {"a.map": "chr snp cm bp\n" + PED["a.map"]}, "line 1: the position is 'bp'"),
        ({"a.geno": EIGENSTRAT["a.geno"]}, "needs EIGENSTRAT's .geno, .snp and .ind"),
        (EIGENSTRAT | {"a.geno": EIGENSTRAT["a.geno"][:-25]}, "39 lines of genotypes, but the .snp file lists 40"),
        (EIGENSTRAT | {"a.geno": EIGENSTRAT["a.geno"][:-2] + "3\n"}, "line 40: genotype 24 is '3'"),
        (EIGENSTRAT | {"a.ind": "a U p\n"}, "24 characters, but the .ind file lists 1"),
        (PACKED | {"a.ind": "a U p\n"}, "40 SNPs of 24 individuals, but"),
        (PACKED | {"a.geno": PACKED["a.geno"][:-1]}, "its header implies 1,968"),
        ({"a.sync": SYNC}, "whose sizes are needed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inconsistent_files_are_reported(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_genotypes(write_files(tmp_path, files))


@pytest.mark.parametrize(
    ("header", "names", "sizes"),
    [("", ["a", "b"], [20, 40]), ("", ["2", "1"], [40, 20]), ("#CHROM\tPOS\tREF\tb\ta\n", ["a", "b"], [40, 20])],
)
def test_sync_is_read_as_pools(tmp_path, header, names, sizes):
    samples = pl.DataFrame({"sample": names, "site": ["p", "q"], "pool_individuals": [10, 20]})
    snps = read_genotypes(write_files(tmp_path, {"a.txt": header + SYNC}), samples=samples)
    assert snps.loci["name"].to_list() == ["2L:5", "X:7"]
    assert (snps.allele_counts.tolist(), snps.called_counts.tolist()) == ([[2, 7], [1, 0]], [[10, 10], [10, 0]])
    assert snps.pool_sizes.tolist() == sizes


def test_sync_header_must_match_sample_table(tmp_path):
    samples = pl.DataFrame({"sample": ["x", "y"], "site": ["p", "q"], "pool_individuals": [10, 20]})
    with pytest.raises(InputError, match="'sample' has x and y, but they are north and south"):
        read_genotypes(write_files(tmp_path, {"a.sync": "#chr\tpos\tref\tnorth\tsouth\n" + SYNC}), samples=samples)


def test_sync_without_header_needs_every_pool_listed(tmp_path):
    with pytest.raises(InputError, match="2 pools and no header"):
        read_genotypes(write_files(tmp_path, {"a.sync": SYNC}), pools={"a": 20})


@pytest.mark.parametrize(
    "text",
    [
        "chrom,pos,a_freq,a_cov,b_freq,b_cov\n2L,5,0.333,30,1.000,30\n2L,9,NA,0,0.1,30\n",
        "chrom;pos;Freq a;Depth a;Freq b;Depth b\n2L;5;0,333;30;1;30\n2L;9;;;0,1;30\n",
        "snp\ta.AF\tb.AF\tcoverage\n2L:5\t0.333\t1\t30\n2L:9\tNA\t0.1\t30\n",
    ],
)
def test_frequencies_with_coverage_become_counts(tmp_path, text):
    series = read_counts(write_files(tmp_path, {"a.csv": text}))
    assert (series.samples, series.sites["pos"].to_list()) == (("a", "b"), [5, 9])
    assert (series.carried.tolist(), series.coverage.tolist()) == ([[10, 30], [0, 3]], [[30, 30], [0, 30]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chrom,pos,a_freq,b_freq\n2L,5,0.1,0.2\n", "no coverage for a and b"),
        ("chrom,pos,a_freq,a_cov\n2L,4,NA,0\n2L,5,33,30\n", "line 3: 'a_freq' is 33.*not a percentage"),
    ],
)
def test_unusable_frequencies_are_reported(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_counts(write_files(tmp_path, {"a.csv": text}))
