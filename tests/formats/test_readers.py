"""Every reader of genotypes, counts and settings, on re-encoded, reformatted and corrupted files."""

import gzip
import re
import struct

import bed_reader
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.builders import GENEPOP, HEADER, STUDY
from support.invasions import SITES, read_site_table
from support.snp_files import DOSAGE, INDSEQ, NAMES, POOLSEQ, build_unlinked_records, write_vcf

import sewall
from sewall import InputError
from sewall.formats import read_genotypes, resolve_sites, vcf_records
from sewall.formats.diyabc.reference_table import read_diyabc_table
from sewall.graph import read_blocks
from sewall.graph.edge_selection.io import read_runs
from sewall.graph.inputs.matrices import format_matrix, read_matrix
from sewall.graph.inputs.treemix_counts import read_counts_header, stream_fields
from sewall.routes.config import RoutesConfig

ENCODERS_BY_NAME = {
    "unchanged": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: (text.replace("\n", "\n\n \n") + "\n").encode(),
    "trailing whitespace": lambda text: text.replace("\n", " \t\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip without its extension": lambda text: gzip.compress(text.encode()),
}
ENCODERS = st.sampled_from(list(ENCODERS_BY_NAME.values()))
SEEDS = st.integers(0, 10**6)
COUNTS = "A B C\n" + "12,8 3,17 0,20\n5,15 NA,NA 9,11\n" * 4
MATRIX = "a b c\na 0 0.25 0.5\nb 0.25 0 1e-2\nc 0.5 1e-2 0\n"
SAMPLES = "sample,site\n" + "".join(f"{name},{name[0]}\n" for name in NAMES)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    (directory / "flies.gen").write_text(GENEPOP)
    (directory / "headerRF.txt").write_text(HEADER, encoding="utf-8")
    write_vcf(directory / "clean.vcf", build_unlinked_records())
    write_plink(directory / "data.bed", DOSAGE)
    return directory


def write_content(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_plink(path, dosage):
    alleles = {"allele_1": ["A"] * len(dosage), "allele_2": ["C"] * len(dosage)}
    bed_reader.to_bed(path, np.where(dosage == 9, np.nan, dosage).T, {"iid": NAMES, **alleles}, num_threads=1)
    return path


def read_dosage(path):
    snps = read_genotypes(path)
    assert list(snps.individuals) == NAMES
    return np.where(snps.called_counts, snps.allele_counts, 9).tolist()


def read_treemix_counts(path):
    header = read_counts_header(path)
    return header.populations, np.concatenate(list(stream_fields(path, header)), axis=1).transpose(1, 2, 0).tolist()


def generate_dosage(seed):
    rng = np.random.default_rng(seed)
    return rng.choice([0, 1, 2, 9], (rng.integers(1, 12), len(NAMES)))


@given(SEEDS, ENCODERS, st.booleans(), st.sampled_from([1, 100, 10**6]))
def test_vcf_round_trips_in_any_encoding(directory, seed, encode, has_contigs, chunk_size):
    dosage = generate_dosage(seed)
    text = write_vcf(directory / "data.vcf", build_unlinked_records(dosage)).read_text()
    text = text if has_contigs else re.sub("##contig.*\n", "", text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vcf_records, "_CHUNK_CHARACTER_COUNT", chunk_size)
        assert read_dosage(write_content(directory / "data.vcf", encode(text))) == dosage.tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "tag3\t5\t.\tA\tC\t.\tPASS\t.\tGT\t1/1",
            "tag3\t5\t.\tA\tC\t.\tPASS\t.\tGT\t1/x",
            "line 9: the genotype of a1 is '1/x'",
        ),
        ("\tb3\n", "\n", "line 6: found 15 columns, but the header has 14"),
        ("tag4\t5", "tag4\n5", "line 10: found 1 column"),
        ("\tb3\n", "\tb2\n", "two samples are named 'b2'"),
        ("#CHROM", "CHROM", "no header line"),
        ("\t", " ", "line 6: a VCF has tabs"),
        ("tag4", "#CHROM\tother\ntag4", "line 10: a second header"),
    ],
)
def test_invalid_vcf_without_contigs_is_reported(directory, old, new, message):
    text = re.sub("##contig.*\n", "", (directory / "clean.vcf").read_text())
    with pytest.raises(InputError, match=message):
        read_genotypes(write_content(directory / "data.vcf", text.replace(old, new)))


def test_concatenated_vcf_with_false_gzip_suffix_is_read(directory):
    assert (
        read_dosage(write_content(directory / "joined.vcf.gz", (directory / "clean.vcf").read_text() * 2))
        == DOSAGE.tolist() * 2
    )


@settings(max_examples=25)
@given(SEEDS, ENCODERS, st.booleans())
def test_plink_round_trips_in_any_encoding(tmp_path_factory, seed, encode, has_upper_case_suffixes):
    bed = write_plink(tmp_path_factory.mktemp("plink") / "data.bed", dosage := generate_dosage(seed))
    for file in (bed.with_suffix(".bim"), bed.with_suffix(".fam")):
        write_content(file, encode(file.read_text()))
    for file in list(bed.parent.iterdir()) if has_upper_case_suffixes else ():
        file.rename(file.with_suffix(file.suffix.upper()))
    assert read_dosage(bed.with_suffix(".FAM" if has_upper_case_suffixes else ".fam")) == dosage.tolist()


@given(SEEDS, ENCODERS)
def test_diyabc_snps_round_trip_in_any_encoding(directory, seed, encode):
    dosage = generate_dosage(seed)
    rows = (f"{name} F {name[0]} {' '.join(map(str, row))}\n" for name, row in zip(NAMES, dosage.T, strict=True))
    text = f"Title\nIND SEX POP{' A' * len(dosage)}\n{''.join(rows)}"
    assert read_dosage(write_content(directory / "data.snp", encode(text))) == dosage.tolist()


@given(SEEDS, ENCODERS, st.sampled_from(" \t,;"), st.sampled_from(["", '"']), st.sampled_from(["", "My wolves\n"]))
def test_treemix_counts_round_trip_in_any_encoding(directory, seed, encode, separator, quote, title):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 10 ** rng.integers(1, 7), (rng.integers(2, 9), rng.integers(3, 7), 2)).tolist()
    names = ("NA", "001", "Île", "d", "e", "f")[: len(counts[0])]
    rows = [names, *([f"{quote}{first},{second}{quote}" for first, second in row] for row in counts)]
    text = title + "".join(f"{separator.join(row)}\n" for row in rows)
    assert read_treemix_counts(write_content(directory / "counts.txt", encode(text))) == (names, counts)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("A B C\n", "holds only one line"),
        ("snp;A;B;C\n" + "rs1;1,2;3,4;5,6\n" * 6, "neither TreeMix's counts nor genotypes"),
        ("A,B,C\n" + "1,2,3,4,5,6\n" * 6 + "1,2,3,4\n", "line 8: found 2 fields"),
    ],
)
def test_invalid_treemix_counts_are_not_reported_as_genepop(directory, text, message):
    with pytest.raises(InputError, match=message):
        read_blocks(write_content(directory / "counts.txt", text))


@given(SEEDS, ENCODERS, st.sampled_from(" \t,;"), st.sampled_from(["", "f2 of 2024\n\n", "sep=;\n"]))
def test_matrix_round_trips_in_any_encoding(directory, seed, encode, separator, title):
    rng = np.random.default_rng(seed)
    names = ("001", "2", "NA", "Île", "e")[: rng.integers(3, 6)]
    triangle = rng.integers(-999, 999, (len(names), len(names))) / 1e4
    text = title + format_matrix(names, triangle + triangle.T).decode().replace(" \n", "\n").replace(" ", separator)
    actual_names, values = read_matrix(write_content(directory / "f2.txt", encode(text)))
    assert actual_names == names
    assert values == pytest.approx(triangle + triangle.T)


def test_read_matrix_accepts_workbook(directory):
    pl.DataFrame({"f2": ["a", "b"], "a": [0.0, 0.25], "b": [0.25, 0.0]}).write_excel(directory / "f2.xlsx")
    assert format_matrix(*read_matrix(directory / "f2.xlsx")) == b"a b \na 0 0.25\nb 0.25 0\n"


def test_no_break_spaces_equal_spaces(directory):
    expected = sewall.scenarios.read_study(
        write_content(directory / "study.yaml", STUDY)
    ).compute_content_fingerprints()
    assert (
        sewall.scenarios.read_study(
            write_content(directory / "study.yaml", STUDY.replace(" ", "\xa0"))
        ).compute_content_fingerprints()
        == expected
    )
    table = SAMPLES.replace(",a\n", ",La\xa0Paz\n", 1).replace(",a\n", ",La Paz\n")
    sites = resolve_sites(read_genotypes(directory / "clean.vcf"), write_content(directory / "samples.csv", table))
    assert sites == ["La Paz"] * 3 + ["b"] * 3


def test_spreadsheet_serial_date_is_reported(directory):
    with pytest.raises(InputError, match="line 5: cannot read '39614', which looks like a spreadsheet's serial"):
        read_site_table(write_content(directory / "sites.csv", SITES.replace("2008-06-15", "39614")), list("ABCD"))


@pytest.mark.parametrize(
    "text",
    ["loci: &a [*a]", "loci:\n- &a0 x\n" + "".join(f"- &a{level + 1} [{f'*a{level},' * 9}]\n" for level in range(15))],
)
def test_recursive_or_exponential_yaml_aliases_are_rejected(directory, monkeypatch, text):
    monkeypatch.setattr("sewall.formats.yaml_document.MAX_VALUE_COUNT", 1000)
    with pytest.raises(InputError, match="Check its anchors"):
        RoutesConfig.read(write_content(directory / "settings.yaml", text))


REFERENCE_TABLE = struct.pack("<7i", 2, 2, 1, 1, 10, 11, 1) + struct.pack("<i11f", 1, 2000, 50, 3, 5, 200, *[0.1] * 6)
REFERENCE_TABLE += struct.pack("<i12f", 2, 2000, 50, 3, 5, 0.5, 200, *[0.1] * 6)
LIKELIHOODS = "Starting ln(likelihood) with 0 migration events: -2\nExiting ln(likelihood) with 1 migration events: 3\n"
READERS = {
    "data.vcf": ("clean.vcf", read_genotypes),
    "data.bim": (None, read_genotypes),
    "data.fam": (None, read_genotypes),
    "data.bed": (None, read_genotypes),
    "data.snp": (INDSEQ, read_genotypes),
    "pools.snp": (POOLSEQ, read_genotypes),
    "counts.txt": (COUNTS, read_blocks),
    "f2.txt": (MATRIX, read_matrix),
    "run.llik": (LIKELIHOODS, lambda path: read_runs(path.parent)),
    "reftableRF.bin": (REFERENCE_TABLE, lambda path: read_diyabc_table(path).to_frame()),
    "samples.csv": (SAMPLES, lambda path: resolve_sites(read_genotypes(path.with_name("data.bed")), path)),
    "sites.csv": (SITES, lambda path: read_site_table(path, list("ABCD"))),
    "study.yaml": (STUDY, sewall.scenarios.read_study),
    "settings.yaml": ("priors: {lag: 'uniform(0, 5)'}\nfix: {C: [A, B]}\nloci: {a: {motif: 2}}\n", RoutesConfig.read),
}
INSERTIONS = st.sampled_from(["", "0", "-1", "1e999", "9" * 25, "NA", "²", *"\n\t ,;:\"'#*&([{./|"])


@pytest.mark.parametrize("name", READERS)
def test_corrupted_file_is_read_or_reported_with_path(directory, name):
    content, read_file = READERS[name]
    path = directory / name
    original = (directory / (content or name)).read_bytes() if content in (None, "clean.vcf") else content
    original = write_content(path, original).read_bytes()
    read_file(path)

    @settings(max_examples=40)
    @given(st.integers(0, len(original)), st.sampled_from([0, 1, 2, 9, 10**6]), INSERTIONS)
    def read_corrupted(offset, removed_count, inserted):
        try:
            read_file(write_content(path, original[:offset] + inserted.encode() + original[offset + removed_count :]))
        except InputError as error:
            messages.append(str(error))

    messages = []
    try:
        read_corrupted()
    finally:
        write_content(path, original)
    assert messages
    assert [message for message in messages if str(directory) not in message] == []


def test_htsget_ticket_is_rejected(tmp_path):
    (tmp_path / "a.vcf").write_text('{"htsget": {"format": "VCF", "urls": []}}')
    with pytest.raises(InputError, match="holds JSON"):
        read_genotypes(tmp_path / "a.vcf")


@pytest.mark.parametrize(("fields", "cell"), [("GT", "0/1"), ("GT:AD:DP", "0|1:4,5:9")])
def test_vcf_may_lack_final_newline_but_not_part_of_genotype(directory, fields, cell):
    text = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b\n"
    text += "".join(f"1 {position} . A C . . . {fields} {cell} {cell}\n" for position in (1, 2))
    text = '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">\n' + text.replace(" ", "\t").strip()
    assert read_genotypes(write_content(directory / "end.vcf", text)).allele_counts.tolist() == [[1, 1], [1, 1]]
    for removed_count in range(1, len(cell)):
        with pytest.raises(InputError, match="line 4: the last genotype looks truncated"):
            read_genotypes(write_content(directory / "end.vcf", text[:-removed_count]))


@pytest.mark.parametrize("name", ["data.vcf", "counts.txt"])
def test_file_truncated_before_last_field_is_rejected(directory, name):
    text, read_file = (
        (COUNTS, read_blocks) if name == "counts.txt" else ((directory / "clean.vcf").read_text(), read_genotypes)
    )
    for end in range(text.rindex("\n", 0, -1) + 2, max(text.rfind(","), text.rfind("\t")) + 2):
        with pytest.raises(InputError, match="line"):
            read_file(write_content(directory / name, text[:end]))
