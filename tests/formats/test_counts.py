"""Reading sync files, pooled VCFs and tables of counts."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sewall import InputError
from sewall.formats import read_counts
from sewall.formats.counts import sync_reader

SYNC_TEXT = (
    "2L\t5\tA\t10:3:0:0:0:0\t7:0:0:0:0:0\n2L\t9\tn\t0:0:0:8:1:2\t0:0:0:9:0:0\nX\t2\tC\t0:1:20:4:0:0\t0:0:0:0:0:0\n"
)
EXPECTED_SITES = [("2L", 5, "T", "A"), ("X", 2, "G", "C")]


def read_content(tmp_path, content, name="counts.sync"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_counts(tmp_path / name)


def assert_expected_counts(counts):
    assert counts.sites.rows() == EXPECTED_SITES
    assert (counts.carried.tolist(), counts.coverage.tolist()) == ([[3, 0], [4, 0]], [[13, 7], [24, 0]])


@pytest.mark.parametrize(
    "content",
    [
        SYNC_TEXT,
        SYNC_TEXT.strip(),
        SYNC_TEXT.replace("\n", "\r\n"),
        SYNC_TEXT.replace("\n", "\r"),
        SYNC_TEXT.replace("\n", "\t\n\n"),
        SYNC_TEXT.replace("\t", "  "),
        SYNC_TEXT.replace("\t", ","),
        SYNC_TEXT.replace("\t", ";") + ";;;;\n",
        "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in SYNC_TEXT.splitlines()),
        SYNC_TEXT.replace("0:0:0:0:0:0", ".:.:.:.:.:."),
        SYNC_TEXT.replace("0:0:0:0:0:0", "-"),
        SYNC_TEXT.replace("\n", "\t0.05\t1e-3\n"),
        "Flies of the hot regime\n\n# made in May\n" + SYNC_TEXT,
        SYNC_TEXT.encode("utf-8-sig"),
        SYNC_TEXT.encode("utf-16"),
    ],
)
def test_read_counts_accepts_sync_dialects(tmp_path, content):
    assert_expected_counts(counts := read_content(tmp_path, content))
    assert (counts.samples, counts.multiallelic_count, sum(counts.skipped_counts.values())) == ((), 1, 1)


@pytest.mark.parametrize("header", ["#chr\tpos\tref", "chr\tpos\tref", "# CHROM\tPosition\tBase"])
def test_sync_header_names_samples(tmp_path, header):
    counts = read_content(tmp_path, gzip.compress(f"{header}\tF 0\t001\n{SYNC_TEXT}".encode()), "counts.sync.gz")
    assert_expected_counts(counts)
    assert counts.samples == ("F 0", "001")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2L\t7\tA\t1:2:0:0:0:0", "found 4 columns"),
        ("2L\t7\tA" + "\t1:2:0:0:0:0" * 3, "found 6 columns"),
        ("2L\t7\tA\t1:2:0:0:0\t0:1:2:0:0:0:0", "column 4 is '1:2:0:0:0'"),
        ("2L\t7\tA\t1:2:0:0:0:0\t1:x:0:0:0:0", "column 5"),
        ("2L\t7\tA\t1:2:0:0:0:0\t1::0:0:0:0", "column 5"),
        ("2L\t7\tA\t1:2:0:0:0:0\t1.5:1:0:0:0:0", "column 5"),
        ("2L\t7\tA\t1:2:0:0:0:0\t-1:1:0:0:0:0", "column 5"),
        (f"2L\t7\tA\t1:2:0:0:0:0\t{2**64}:1:0:0:0:0", "column 5"),
        ("2L\t7\tA\t:1:2:0:0:0:0\t1:1:0:0:0:0", "column 4"),
        ("2L\t7\tA\t1:2 0:0:0:0\t1:1:0:0:0:0", "column 4"),
        ("2L\t7\tA", "found 3 columns"),
        ("2L\t7x\tA\t1:2:0:0:0:0\t1:1:0:0:0:0", "the position is '7x'"),
        ("2L", "found 1 column,"),
    ],
)
def test_invalid_sync_line_is_reported(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(sync_reader, "_CHUNK_BYTES", 100)
    with pytest.raises(InputError, match=f"line 31: {message}"):
        read_content(tmp_path, f"{SYNC_TEXT * 10}{line}\n{SYNC_TEXT}")


def test_sync_header_is_found_among_comments_and_must_not_change(tmp_path):
    header = "#chr pos ref a b\n"
    assert read_content(tmp_path, f"{header}# made in May\n{SYNC_TEXT}{header}{SYNC_TEXT}").samples == ("a", "b")
    with pytest.raises(InputError, match="line 5: this header does not match"):
        read_content(tmp_path, f"{header}{SYNC_TEXT}#chr pos ref b a\n{SYNC_TEXT}")


def test_sync_position_accepts_exponent(tmp_path):
    assert read_content(tmp_path, SYNC_TEXT.replace("\t5\t", "\t1.2e+07\t")).sites["pos"][0] == 12_000_000


def test_truncated_gzip_is_rejected(tmp_path):
    compressed = gzip.compress(SYNC_TEXT.encode() * 3000)
    for length in (len(compressed) // 2, len(compressed) - 4):
        with pytest.raises(InputError, match="truncated"):
            read_content(tmp_path, compressed[:length], "counts.sync.gz")


def parse_sync_naively(text):
    """Parse sync lines in plain Python, as an oracle."""
    rows = []
    for chrom, pos, _, *fields in (line.split() for line in text.splitlines() if line.strip()):
        reads = np.array([[int(count.replace(".", "0")) for count in field.split(":")[:4]] for field in fields])
        *_, minor, major = np.argsort(reads.sum(axis=0), kind="stable")
        if reads[:, minor].any():
            coverage = reads[:, minor] + reads[:, major]
            rows.append((chrom, int(pos), "ATCG"[minor], "ATCG"[major], reads[:, minor].tolist(), coverage.tolist()))
    return rows


def to_rows(counts):
    return [
        (*site, *reads)
        for site, *reads in zip(counts.sites.rows(), counts.carried.tolist(), counts.coverage.tolist(), strict=True)
    ]


COUNT = st.one_of(st.integers(0, 3), st.integers(0, 12_000), st.integers(0, 10**9))
FIELD = st.lists(COUNT, min_size=6, max_size=6).map(lambda counts: ":".join(map(str, counts)))
LINE = st.tuples(
    st.sampled_from(["1", "11", "chrX"]), st.integers(0, 10**10).map(str), st.just("N"), FIELD, FIELD, FIELD
)


@given(st.lists(LINE.map("\t".join), min_size=1, max_size=5).map("\n".join))
def test_sync_parser_matches_naive_parser(tmp_path_factory, text):
    assert to_rows(read_content(tmp_path_factory.mktemp("sync"), text)) == parse_sync_naively(text)


@given(st.integers(len(SYNC_TEXT), 2 * len(SYNC_TEXT) - 1), st.integers(0, 3), st.sampled_from(["", *"\t\n:.x07"]))
def test_corrupted_sync_is_rejected_or_matches_naive_parser(tmp_path_factory, offset, removed_count, inserted):
    text = (SYNC_TEXT * 2)[:offset] + inserted + (SYNC_TEXT * 2)[offset + removed_count :]
    try:
        counts = read_content(tmp_path_factory.mktemp("sync"), text)
    except InputError:
        return
    assert to_rows(counts) == parse_sync_naively(text)


def format_vcf(fields, *records):
    formats = "".join(
        f'##FORMAT=<ID={name},Number={number},Type=Integer,Description="">\n' for name, number in fields.items()
    )
    header = f"##fileformat=VCFv4.2\n{formats}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\n"
    lines = (
        [chrom, pos, ".", ref, alt, ".", ".", ".", ":".join(fields), *reads]
        for chrom, pos, ref, alt, *reads in map(str.split, records)
    )
    return header + "".join("\t".join(line) + "\n" for line in lines)


@pytest.mark.parametrize(
    "content",
    [
        format_vcf({"AD": "R"}, "2L 5 A T 10,3 7,0", "2L 7 AT A 3,3 3,3", "2L 9 G . 8 9", "X 2 T C,G,<*> 1,20,4,0 ."),
        format_vcf({"RD": 1, "AD": 1}, "2L 5 A T 10:3 7:0", "2L 9 G . 8:0 9:0", "X 2 G C 4:20 .:."),
    ],
)
def test_read_counts_accepts_pooled_vcf(tmp_path, content):
    assert_expected_counts(counts := read_content(tmp_path, content, "pools.vcf"))
    assert counts.samples == ("a", "b")


@pytest.mark.parametrize(
    "content",
    [
        "chrom\tpos\tallele\tother\ta_count\ta_depth\tb_count\tb_depth\n2L\t5\tT\tA\t3\t13\t0\t7\nX\t2\tG\tC\t4\t24\t0\t0\n",
        "Flies\nCHR;Pos;Ref;Alt;a_ref;b Ref;a_alt;b Alt\n2L;5;A;T;10;7;3;0\n\n2L;9;G;C;8;9;0;0\nX;2;C;G;20;NA;4;\n",
        "chr,pos,id,ref,alt,a_ref,a_alt,b_ref,b_alt\n2L,5,2:5:A:T,A,T,10,3,7,0\nX,2,23:2:C:G,C,G,20,4,0,0\n",
        "SNP,ref,alt,a_ref,a_alt,b_ref,b_alt\n2L:5:A:T,A,T,10,3,7,0\nX_2,C,G,20,4,0,0\n",
    ],
)
def test_read_counts_accepts_tables(tmp_path, content):
    assert_expected_counts(counts := read_content(tmp_path, content, "counts.csv"))
    assert counts.samples == ("a", "b")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,5,9,8", "line 2: 'a_count' is 9"),
        ("1,5,0.5,8", "line 2: 'a_count' is 0.5"),
        ("1,5,x,8", "line 2"),
        ("1,5,2,8\nTotal,5,2,8", "line 3: found a row named"),
    ],
)
def test_invalid_count_table_is_reported(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, f"chrom,pos,a_count,a_depth\n{row}\n", "counts.csv")


@pytest.mark.parametrize(
    ("names", "expected_coordinates"),
    [
        (("NW_0012.1_70", "scaffold_3_9_A_T"), [("NW_0012.1", 70), ("scaffold_3", 9)]),
        (("SNP_1", "SNP_2"), [("SNP_1", 1), ("SNP_2", 1)]),
        (("rs12", "2L:5"), [("rs12", 1), ("2L:5", 1)]),
    ],
)
def test_coordinates_are_parsed_from_snp_names(names, expected_coordinates):
    counts = read_counts(pd.DataFrame({"a_count": [1, 2], "a_depth": 5}, index=list(names)))
    assert counts.sites.select("chrom", "pos").rows() == expected_coordinates


def test_count_table_accepts_thousands_separators(tmp_path):
    counts = read_content(tmp_path, "chrom;pos;a_count;a_depth\n1;1.234.567;1.200;2,000\n", "counts.csv")
    assert to_rows(counts) == [("1", 1_234_567, "counted", "other", [1200], [2000])]


@pytest.mark.reference
@pytest.mark.parametrize("name", ["test", "test_header", "sample-names", "unordered", "long", "masked"])
def test_sync_files_of_other_programs_match_naive_parser(reference, name):
    text = (file := reference / "selection" / "formats" / f"{name}.sync").read_text()
    assert to_rows(read_counts(file)) == parse_sync_naively(text.partition("\n")[2] if text.startswith("#") else text)
