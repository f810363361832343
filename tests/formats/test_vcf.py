"""VCF as programs write it: split sites, undeclared fields, large positions, polyploids and invalid records."""

import numpy as np
import pytest
from support.genotype_dialects import count_alleles, format_vcf, simulate_panel

from sewall import InputError
from sewall.formats import read_counts, read_genotypes, vcf_records

COLUMN_LINE = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b"


def write_records(directory, *records, meta_lines=""):
    """Write records whose cells are separated by spaces. Two underscores become a space."""
    text = "\n".join([COLUMN_LINE, *records, ""]).replace(" ", "\t").replace("__", " ")
    (directory / "data.vcf").write_text(f"##fileformat=VCFv4.2\n{meta_lines}{text}")
    return directory / "data.vcf"


@pytest.mark.parametrize("chunk_size", [1, 500])
def test_split_sites_and_phase_marks_span_chunks(tmp_path, monkeypatch, chunk_size):
    monkeypatch.setattr(vcf_records, "_CHUNK_CHARACTER_COUNT", chunk_size)
    panel = simulate_panel(0, third_allele_count=9)
    (tmp_path / "split.vcf").write_text(format_vcf(panel, is_split=True, prefix="/", first_position=2**32))
    snps = read_genotypes(tmp_path / "split.vcf")
    assert count_alleles(snps) == panel.count_expected_alleles()
    positions = [2**32 + locus for locus in range(40) if len(panel.list_alleles(locus)) <= 2]
    assert snps.loci["pos"].to_list() == positions
    assert snps.skipped_counts == {"not a SNP with two alleles": 40 - len(positions)} != {}


@pytest.mark.parametrize(
    ("first", "second", "expected_count"),
    [
        ("1 5 . A G", "1 5 . A T", 0),
        ("1 5 . A G", "1 5 . AT A", 0),
        ("1 5 . A *", "1 5 . A G", 0),
        ("1 5 . A G", "1 5 . A <NON_REF>", 1),
        ("1 5 . A G", "2 5 . A T", 2),
        ("0 0 x A G", "0 0 y A T", 2),
        ("un 1 x A G", "un 1 y C T", 2),
    ],
)
def test_only_records_of_one_site_are_joined(tmp_path, first, second, expected_count):
    path = write_records(tmp_path, *(f"{site} . . . GT 0/1 0/0" for site in ("9 9 . C T", first, second)))
    assert len(read_genotypes(path).loci) == 1 + expected_count


def test_split_site_of_pools_has_joined_read_counts(tmp_path):
    records = ["1 3000000000 . A G . . . GT:AD 0/1:1,20 0/1:2,30", "1 3000000000 . A T . . . GT:AD 0/1:1,7 0/1:2,9"]
    counts = read_counts(write_records(tmp_path, *records))
    assert counts.sites["pos"].to_list() == [3_000_000_000]
    assert (counts.carried.tolist(), counts.coverage.tolist()) == ([[7, 9]], [[27, 39]])


@pytest.mark.parametrize("meta_lines", ["", '##FORMAT=<ID=AD, Number=1, Type=String, Description="x">\n'])
@pytest.mark.parametrize("cells", ["AD 0/1:9,4 0/0:6,0", "RD:AD 0/1:9:4 0/0:6:0", "AD:DP 0/1:9.0,4.0:13.0 0/0:6,.:6"])
def test_depths_need_no_declaration(tmp_path, meta_lines, cells):
    path = write_records(tmp_path, f"1 5 . A G . . . GT:{cells}", meta_lines=meta_lines)
    snps = read_genotypes(path, pools={"a": 20, "b": 20})
    assert (snps.allele_counts.tolist(), snps.called_counts.tolist()) == ([[4, 0]], [[13, 6]])


def test_stray_spaces_and_blank_genotypes_are_read(tmp_path):
    records = ["1 5 . A G . pass__ . GT:DP 0/1:3 0/0:0", "1 6__ . A G . . . GT NA __1/1", "1 7 . A G . . . GT  1"]
    path = write_records(tmp_path, *records)
    path.write_text(path.read_text().replace("POS\tID", "POS  ID").replace("\ta\t", " \t a \t"))
    snps = read_genotypes(path)
    assert (snps.individuals, snps.called_counts.tolist()) == (("a", "b"), [[2, 0], [0, 2], [0, 1]])


def test_ploidy_may_differ_between_records_and_samples(tmp_path):
    calls = ["0/1 1", "0/1/1/1 1/1", "0/1 1/1", "1 0", "0/./1/1 0/0/1"]
    snps = read_genotypes(write_records(tmp_path, *(f"1 {pos} . A G . . . GT {x}" for pos, x in enumerate(calls, 1))))
    np.testing.assert_array_equal(snps.allele_counts, [[1, 1], [3, 2], [1, 2], [1, 0], [0, 1]])
    np.testing.assert_array_equal(snps.called_counts, [[2, 1], [4, 2], [2, 2], [1, 1], [0, 3]])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 1e+05 . A G . . . GT 0/1 0/1", r"line 4: the position is '1e\+05'"),
        ("1 6 . A G . . . GT 0/1 A/G", "line 4: the genotype of b is 'A/G'"),
        ("1 6 . A G . . . GT 0/1:4 0/1", "line 4: a has '0/1:4', which is more fields than FORMAT"),
        ("1 6 . A G . . . GT:DP 0/1:4 0/1:low", "line 4: the DP of b is 'low'"),
        ("1 6 . A G . . . GT 0/1", "line 4: found 10 columns, but the header has 11"),
        ("1 6 . A G . . . DP 4 5", "1:6 has no genotypes"),
        (f"1 6 . A G . . . GT 0/1 {'/'.join('0' * 100)}", "1:6 has a ploidy of 100"),
    ],
)
def test_invalid_record_is_located_without_blaming_truncation(tmp_path, record, message):
    path = write_records(tmp_path, "1 5 . A G . . . GT 0/1 0/1", record, "1 7 . A G . . . GT 0/1 0/1")
    with pytest.raises(InputError, match=message) as raised:
        read_genotypes(path)
    assert "truncated" not in str(raised.value)
