"""Reading and writing SNP files in every format."""

import gzip

import bed_reader
import cyvcf2
import numpy as np
import polars as pl
import pytest
from support.builders import compute_observed_statistics, replace_in_file
from support.snp_files import CALLS, DOSAGE, INDSEQ, NAMES, POOLSEQ, build_snp_study, build_unlinked_records, write_vcf

import sewall
from sewall import InputError
from sewall.formats import read_genotypes
from sewall.formats.diyabc.snp import format_snps


@pytest.fixture
def indseq(tmp_path):
    (tmp_path / "data.snp").write_text(INDSEQ)
    return tmp_path / "data.snp"


def test_all_formats_give_equal_statistics(tmp_path, indseq):
    vcf = write_vcf(tmp_path / "data.vcf", build_unlinked_records())
    (tmp_path / "data.vcf.gz").write_bytes(gzip.compress(vcf.read_bytes().replace(b"\n", b"\r\n")))
    source = cyvcf2.VCF(str(vcf))
    writer = cyvcf2.Writer(str(tmp_path / "data.bcf"), source, mode="wb")
    for record in source:
        writer.write_record(record)
    writer.close()
    properties = {"iid": NAMES, "allele_1": ["A"] * 5, "allele_2": ["C"] * 5}
    bed_reader.to_bed(tmp_path / "data.bed", np.where(DOSAGE == 9, np.nan, DOSAGE).T, properties)
    expected = compute_observed_statistics(build_snp_study(indseq) | {"samples": None})
    assert expected["HWm_1"] == pytest.approx((0.6 + 0.5 + 1 / 3 + 1 / 3) / 4)
    for name in ("data.snp", "data.vcf", "data.vcf.gz", "data.bcf", "data.bed", "data.fam"):
        assert compute_observed_statistics(build_snp_study(tmp_path / name)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace(" ", "\t").replace("\n", "\r\n\r\n"),
        lambda text: text.replace(" ", ";"),
        lambda text: text.replace("IND SEX POP A A", "ind sex pop a a").replace(" F ", " f "),
        lambda text: text.partition("\n")[2],
        lambda text: "My fish\n\n" + text,
    ],
)
def test_read_indseq_accepts_formatting_variants(indseq, transform):
    expected = compute_observed_statistics(build_snp_study(indseq))
    indseq.write_text(transform(INDSEQ))
    assert compute_observed_statistics(build_snp_study(indseq)) == expected


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (INDSEQ, "a2 F A 1 9", "a2 F A 1", "line 4: found 7 values"),
        (INDSEQ, "a2 F A 1 9", "a2 F A 1 3", "line 4: SNP 2 is '3'"),
        (INDSEQ, "a2 F A 1 9", "a2 F A 1 NA", "line 4: SNP 2 is 'NA'"),
        (INDSEQ, "a2 F", "a2 2", "line 4: the sex is '2'"),
        (INDSEQ, "POP A A", "POP H A", "line 5: SNP 1 is '2'. Write 0 or 1"),
        (INDSEQ, "POP A A", "POP Z A", "line 2: 'Z' is not a type"),
        (INDSEQ, "hudson", "five", "line 1: cannot use <MAF=five>"),
        (INDSEQ, "b3 F B 0 1 0 0 0", "b3 F B 0 1", "line 8: .*truncated"),
        (POOLSEQ, "0 12 1 14", "0 12 1.5 14", "line 4: counts of reads"),
        (POOLSEQ, "B:30", "B", "line 2: cannot read the pools"),
    ],
)
def test_invalid_snp_file_error_gives_line(indseq, text, old, new, message):
    indseq.write_text(text)
    replace_in_file(indseq, old, new)
    with pytest.raises(InputError, match=message):
        read_genotypes(indseq)


@pytest.mark.parametrize("text", [INDSEQ, POOLSEQ])
def test_format_snps_round_trips(indseq, text):
    indseq.write_text(text)
    before = read_genotypes(indseq)
    indseq.write_text(format_snps(before, "Again"))
    after = read_genotypes(indseq)
    assert (after.allele_counts.tolist(), after.called_counts.tolist()) == (
        before.allele_counts.tolist(),
        before.called_counts.tolist(),
    )
    assert (after.min_allele_count, after.block_names) == (before.min_allele_count, ("A", "B"))


def test_vcf_pools_match_poolseq_file(tmp_path, indseq):
    indseq.write_text(POOLSEQ)
    depths = [
        ["10,5", "3,9", "."],
        ["0,12", "1,14", "1,1"],
        ["7,7", "0,20", "1,1"],
        ["4,0", "9,9", "."],
        [".", "4,4", "."],
    ]
    vcf = write_vcf(tmp_path / "pools.vcf", build_unlinked_records(depths), ["A", "B", "other"], "AD")
    pooled = build_snp_study(vcf, pools={"B": 30, "A": 20}, loci={"mrc": 2}) | {"samples": None}
    assert compute_observed_statistics(pooled) == pytest.approx(
        compute_observed_statistics(build_snp_study(indseq) | {"samples": None})
    )
    pools_of_one_site = pl.DataFrame({"sample": ["A", "B", "other"], "site": "A"})
    with pytest.raises(InputError, match=r"pools A and B are all from A.* a site of its own"):
        sewall.scenarios.read_study(pooled, samples=pools_of_one_site)
    with pytest.raises(InputError, match="If the samples are pools"):
        compute_observed_statistics(build_snp_study(vcf))


def test_invalid_vcf_or_plink_error_gives_cause(tmp_path):
    vcf = write_vcf(tmp_path / "data.vcf", build_unlinked_records())
    with pytest.raises(InputError, match=r"no 'a_3', but they have 'a3'"):
        compute_observed_statistics(build_snp_study(vcf, ["a1", "a2", "a_3", "b1", "b2", "b3"]))
    with pytest.raises(InputError, match="must say where the samples come from"):
        compute_observed_statistics(build_snp_study(vcf) | {"samples": None})
    vcf.write_bytes(vcf.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"line 15: found 13 columns.*truncated"):
        compute_observed_statistics(build_snp_study(vcf))
    bed_reader.to_bed(tmp_path / "data.bed", np.zeros((6, 5)), {"iid": NAMES})
    with pytest.raises(InputError, match="not single letters"):
        compute_observed_statistics(build_snp_study(tmp_path / "data.bed"))
    with pytest.raises(InputError, match="Did you mean 'tag3'"):
        compute_observed_statistics(build_snp_study(write_vcf(vcf, build_unlinked_records()), exclude_loci=["tag_3"]))
    (tmp_path / "data.bed").write_bytes((tmp_path / "data.bed").read_bytes()[:-1])
    with pytest.raises(InputError, match="6 individuals and 5 SNPs"):
        compute_observed_statistics(build_snp_study(tmp_path / "data.bed"))


def test_read_vcf_ignores_zero_depth_calls_and_placeholder_alleles(tmp_path, indseq):
    calls = [["0/0:0" if call == 9 else f"{CALLS[call]}:7" for call in row] for row in DOSAGE]
    vcf = write_vcf(
        tmp_path / "gatk.vcf",
        [(*record, "A", "C,<NON_REF>", ".") for record in build_unlinked_records(calls)],
        field="GT:DP",
    )
    assert compute_observed_statistics(build_snp_study(vcf)) == pytest.approx(
        compute_observed_statistics(build_snp_study(indseq))
    )


def test_read_vcf_rejects_bgzip_truncated_between_blocks(tmp_path):
    source = cyvcf2.VCF(str(write_vcf(tmp_path / "data.vcf", build_unlinked_records())))
    writer = cyvcf2.Writer(str(tmp_path / "data.vcf.gz"), source, mode="wz")
    for record in source:
        writer.write_record(record)
    writer.close()
    assert len(read_genotypes(tmp_path / "data.vcf.gz").loci) == 5
    (tmp_path / "data.vcf.gz").write_bytes((tmp_path / "data.vcf.gz").read_bytes()[:-28])
    with pytest.raises(InputError, match="truncated"):
        read_genotypes(tmp_path / "data.vcf.gz")
