"""Reading and writing Genepop files."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import GENEPOP

from sewall import InputError
from sewall.data.genotypes import ABSENT, MISSING
from sewall.formats import format_genepop, read_genepop


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    directory = tmp_path_factory.mktemp("genepop")

    def read_content(content, name="data.gen"):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_genepop(directory / name)

    return read_content


def test_read_genepop_parses_loci_blocks_and_alleles(read_content):
    genotypes = read_content(GENEPOP)
    assert genotypes.block_indices.tolist() == [0] * 4 + [1] * 3 + [2] * 3
    assert [(locus.name, locus.inheritance, locus.marker) for locus in genotypes.loci[2:]] == [
        ("ms3", "A", "microsatellite"),
        ("cytb", "M", "sequence"),
    ]
    assert genotypes.alleles[3].tolist() == [[104, 104], [201, 207], [MISSING, MISSING], [2, ABSENT]]
    assert format_genepop(genotypes, "Three sites") == GENEPOP


@pytest.mark.parametrize(
    "content",
    [
        GENEPOP.replace("\n", "\r\n"),
        GENEPOP.replace("\n", "\r"),
        GENEPOP.replace("\n", "\t\t\n\n"),
        GENEPOP.replace(" ", "\t"),
        GENEPOP.replace(" , ", ","),
        GENEPOP.replace("POP", "Pop"),
        GENEPOP.replace("POP", "pop site 7"),
        GENEPOP.replace("<A>\n", "<a>, "),
        GENEPOP.replace("201204 ", "201204\n  "),
        GENEPOP.replace("<A>\n", "<A>\t"),
        GENEPOP.replace("000000", "0"),
        GENEPOP.replace("<[]>", "<[NNNNNNNNNN]>"),
        GENEPOP.replace("ACGTACGTAT", "acgtacgtat"),
        GENEPOP.replace("Three sites <NM=1NF>", ""),
        GENEPOP.rstrip(),
        GENEPOP.encode("utf-8-sig"),
        GENEPOP.encode("utf-16"),
    ],
)
def test_read_genepop_accepts_dialects(read_content, content):
    assert format_genepop(read_content(content), "Three sites") == GENEPOP


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_read_genepop_preserves_accents(read_content, encoding):
    assert read_content(GENEPOP.replace("a1", "Réunion-ö").encode(encoding)).individuals[0] == "Réunion-ö"


def test_read_genepop_accepts_gzip_unless_truncated(read_content):
    compressed = gzip.compress(GENEPOP.encode())
    assert format_genepop(read_content(compressed, "data.gen.gz"), "Three sites") == GENEPOP
    with pytest.raises(InputError, match="truncated"):
        read_content(compressed[:-20], "data.gen.gz")


def test_read_genepop_parses_two_digit_alleles_and_sex_ratio(read_content):
    genotypes = read_content("<NM=0,5NF>\nPopul3\nPop12\nPOP\npop1, 0812 09\npop2, 1200 00\n")
    assert [locus.name for locus in genotypes.loci] == ["Popul3", "Pop12"]
    assert genotypes.alleles.tolist() == [[[8, 12], [9, ABSENT]], [[12, MISSING], [MISSING, ABSENT]]]
    assert genotypes.males_per_female == 0.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("100102 201204 150154", "100102 201204", "line 7: a1 has 3 genotypes, but 4 loci"),
        ("100106", "99106", "line 9 .*leading zero"),
        ("100106", "100/106", "line 9 .*2 or 3 digits"),
        ("b2 ,", "b2", "line 13: .*comma"),
        ("b2 ,", "pop2_2", "line 13: .*comma"),
        ("ms2 <A>", "ms2 <Z>", "line 3: <Z> is not a type"),
        ("ms2", "ms1", "line 3: .*twice"),
        ("ACGTTCGTAC", "ACGTTCGTA", "line 10 .*9 bases"),
        ("ACGTTCGTAC", "ACGTTCGTAJ", "line 10 .*'J'"),
        ("NM=1NF", "NM=manyNF", "line 1: .*sex ratio"),
        ("POP\nb1", "POP\nPOP\nb1", "line 11: no individual"),
        ("Three sites <NM=1NF>\n", "", "line 6: a1 has 4 genotypes, but 3 loci are listed below the title"),
    ],
)
def test_read_genepop_reports_invalid_line(read_content, old, new, message):
    with pytest.raises(InputError, match=message):
        read_content(GENEPOP.replace(old, new, 1))


def test_read_genepop_rejects_truncated_record(read_content):
    record_ends = [offset for offset in range(len(GENEPOP)) if GENEPOP[:offset].rstrip().endswith("]>")]
    for offset in sorted(set(range(len(GENEPOP))) - set(record_ends)):
        with pytest.raises(InputError, match="data.gen, line"):  # noqa: RUF043
            read_content(GENEPOP[:offset])


@given(st.integers(0, len(GENEPOP) - 1), st.integers(0, 30), st.text("POP<>[],01AN \n\t", max_size=4))
def test_corrupted_genepop_is_rejected_or_round_trips(read_content, offset, removed_count, inserted):
    try:
        genotypes = read_content(GENEPOP[:offset] + inserted + GENEPOP[offset + removed_count :])
    except InputError:
        return
    round_tripped = read_content(format_genepop(genotypes, "title"))
    assert np.array_equal(round_tripped.alleles >= 0, genotypes.alleles >= 0)
    assert np.array_equal(round_tripped.block_indices, genotypes.block_indices)
