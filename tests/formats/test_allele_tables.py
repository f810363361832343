"""Reading FSTAT, STRUCTURE, GenAlEx and generic allele tables."""

import re

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from sewall import InputError
from sewall.data import Snps
from sewall.data.genotypes import ABSENT
from sewall.formats import read_genotypes, resolve_sites

EXPECTED_ALLELES = [[[98, 102], [200, 200]], [[102, 102], [-1, -1]], [[98, 104], [200, 204]], [[104, 104], [204, 208]]]
FSTAT = "2 2 208 3\nms1\nms2\n1 098102 200200\n1 102102 0\n2 98104 200204\n2 104104 204208\n"
GENALEX = """2,4,2,2,2,,,,
Flies,,,North,South,,,,
Sample,Pop,ms1,,ms2,,,X,Y
a,North,98,102,200,200,,1.5,2
b,North,102,102,0,0,,1.5,2
c,South,98,104,200,204,,3.5,2
d,South,104,104,204,208,,3.5,2
"""
STRUCTURE_ONE_ROW = "a North 98 102 200 200\nb North 102 102 -9 -9\nc South 98 104 200 204\nd South 104 104 204 208\n"
STRUCTURE_TWO_ROWS = (
    "a North 98 200\na North 102 200\nb North 102 -9\nb North 102 -9\n"
    "c South 98 200\nc South 104 204\nd South 104 204\nd South 104 208\n"
)
GENEMAPPER = """Sample File\tSample Name\tPop\tMarker\tDye\tAllele 1\tAllele 2\tAllele 3\tSize 1
a.fsa\ta\tNorth\tms1\tB\t98\t102\t\t98.2
a.fsa\ta\tNorth\tms2\tG\t200\t\t\t200.3
b.fsa\tb\tNorth\tms1\tB\t102\t\t\t101.9
c.fsa\tc\tSouth\tms2\tG\t\t\t\t
c2.fsa\tc\tSouth\tms2\tG\t200\t204\t\t200.3
c.fsa\tc\tSouth\tms1\tB\t98\t104\t\t98.1
d.fsa\td\tSouth\tms1\tB\t104\t\t\t104
d.fsa\td\tSouth\tms2\tG\t204\t208\t\t204
"""
CSV = STRUCTURE_ONE_ROW.replace(" ", ",")
TEXT_BY_LAYOUT = {
    "FSTAT": FSTAT,
    "GenAlEx": GENALEX,
    "GenAlEx with semicolons and no title": GENALEX.replace("Flies,,,North,South", ",,,,").replace(",", ";"),
    "STRUCTURE": STRUCTURE_TWO_ROWS,
    "STRUCTURE with flags": STRUCTURE_TWO_ROWS.replace("th ", "th 1 "),
    "STRUCTURE with names and distances": "ms1 ms2\n-1 -1\n" + STRUCTURE_TWO_ROWS.replace("th ", "th 1 7 "),
    "STRUCTURE from Stacks": "# Stacks v2\n\t\tms1\tms2\n" + STRUCTURE_TWO_ROWS.replace("-9", "0").replace(" ", "\t"),
    "STRUCTURE with every column named": "ID Pop ms1 ms2\n" + STRUCTURE_TWO_ROWS,
    "STRUCTURE in one row": STRUCTURE_ONE_ROW,
    "STRUCTURE in one row with names": "ms1 ms2\n" + STRUCTURE_ONE_ROW,
    "numbered columns": "My flies\n\nID,Population,ms1_1,ms1_2,ms2.A,ms2.B\n" + CSV.replace("-9", "NA"),
    "repeated columns": "sample,site,ms1,ms1,ms2,ms2.1\n" + CSV.replace("-9", ""),
    "unnamed columns": "sample,site,ms1,,ms2,\n" + CSV.replace("-9", "0"),
    "notes over two lines": "notes,sample,site,ms1a,ms1b,ms2a,ms2b\n"
    + "".join(f'"wet,\ncold",{line}\n' for line in CSV.replace("98", "9.8E+01").split()),
    "one column for each locus": "ind,pop,time,ms1,ms2\na,North,9:30,98/102,200/200\nb,North,9:45,102/102,NA\n"
    "c,South,8:10,98/104,200/204\nd,South,8:20,104/104,204/208\n",
    "R's write.csv": '"","pop","ms1.1","ms1.2","ms2.1","ms2.2"\n' + CSV.replace("-9", "NA"),
    "R's write.table": '"pop" "ms1.1" "ms1.2" "ms2.1" "ms2.2"\n' + STRUCTURE_ONE_ROW,
    "STRUCTURE from pandas": re.sub(r"(\d+)", r"\1.0", STRUCTURE_TWO_ROWS),
    "GenAlEx with the site first": re.sub(r"(?m)^(Sample|[a-d]),(\w+)", r"\2,\1", GENALEX),
    "GenAlEx with sites in its title": re.sub(r"(?m)^([a-d]),\w+", r"\1,", GENALEX),
    "GenAlEx without an empty column": GENALEX.replace(",,,X", ",,X").replace(",,1.5", ",1.5").replace(",,3.5", ",3.5"),
    "GeneMapper": GENEMAPPER,
    "GeneMapper, with one homozygote written out": GENEMAPPER.replace("104\t\t\t104", "104\t104\t\t104"),
    "GeneMapper, wide": "Sample Name,Pop,ms1 - Allele 1,ms1 - Allele 2,ms2 - Allele 1,ms2 - Allele 2\n" + CSV,
    "Genepop with labels": "T\nms1\nms2\nPOP North\na, 098102 200200\nb, 102102 000000\nPop South\nc, 098104 200204\n"
    "d, 104104 204208\n",
}


def read_content(text, directory):
    (directory / "data.txt").write_text(text, encoding="utf-8")
    return read_genotypes(directory / "data.txt")


@pytest.mark.parametrize("layout", TEXT_BY_LAYOUT)
def test_all_layouts_give_same_genotypes(layout, tmp_path):
    genotypes = read_content(TEXT_BY_LAYOUT[layout], tmp_path)
    assert genotypes.alleles.tolist() == EXPECTED_ALLELES
    assert [locus.name for locus in genotypes.loci] == (
        ["ms1", "ms2"] if "ms1" in TEXT_BY_LAYOUT[layout] else ["L1", "L2"]
    )
    assert genotypes.individuals == (("1_1", "1_2", "2_1", "2_2") if layout == "FSTAT" else tuple("abcd"))
    assert resolve_sites(genotypes) == (list("1122") if layout == "FSTAT" else ["North", "North", "South", "South"])


def test_read_genotypes_accepts_genalex_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "flies.xlsx", {"strings_to_numbers": True}) as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Typed in May")
        sheet = workbook.add_worksheet("Data")
        for row_index, line in enumerate(GENALEX.splitlines()):
            sheet.write_row(row_index, 0, line.split(","))
    assert read_genotypes(tmp_path / "flies.xlsx").alleles.tolist() == EXPECTED_ALLELES


@pytest.mark.parametrize(
    "text",
    ["1 1 9 1\nmt\n1 7\n1 9\n", "1,2,1,2\nT,,,N\nNo,Pop,mt\na,N,7\nb,N,9\n", "mt ms\na 1 7 -9 20 22\nb 1 9 -9 20 20\n"],
)
def test_haploid_loci_have_absent_second_copy(text, tmp_path):
    assert read_content(text, tmp_path).alleles[:, 0].tolist() == [[7, ABSENT], [9, ABSENT]]


@pytest.mark.parametrize(("minor", "major", "missing"), [("1", "0", "-9"), ("4", "2", "0"), ("T", "C", "N")])
def test_biallelic_small_codes_are_read_as_snps(minor, major, missing, tmp_path):
    rows = "a 1 r c c c\nb 1 r r m m\nc 2 c c r c\n".replace(" r", f" {minor}").replace(" c", f" {major}")
    header = "id pop s1_1 s1_2 s2_1 s2_2\n" if minor == "T" else "s1 s2\n"
    snps = read_content(header + rows.replace("m", missing), tmp_path)
    assert isinstance(snps, Snps)
    assert (snps.allele_counts.tolist(), snps.called_counts.tolist()) == (
        [[1, 2, 0], [0, 0, 1]],
        [[2, 2, 2], [2, 0, 2]],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FSTAT[:-8], "line 7: found 2 values, but expected 3. The file looks truncated"),
        (FSTAT.replace("2 2 208", "3 2 208"), "announces 3 samples, but the file has 2"),
        (GENALEX.replace("2,4,2", "2,5,2"), "announces 5 individuals"),
        (GENALEX.replace("2,4,2", "3,4,2"), "announces 3 loci"),
        (GENALEX.replace("b,North", "b,north"), "line 5: 'site' is 'north' here, but 'North' above"),
        (GENALEX.replace("208", "207.6"), "line 7: column 6 holds '207.6'"),
        (STRUCTURE_TWO_ROWS.replace("b North 102 -9\n", "", 1), "line 3: b has one row"),
        (STRUCTURE_TWO_ROWS.replace("North", "1 98").replace("South", "2 99"), "column 3 could be the first locus"),
        ("id,pop,ms1_1,ms1_2,ms2_1,ms3_2\n" + CSV, "column 5, 'ms2_1', is not one of a pair"),
        (GENEMAPPER.replace("102\t\t98.2", "102\t104\t98.2"), "line 2: 'Allele 3' is filled"),
        (GENEMAPPER + "e.fsa\td\tSouth\tms2\tG\t204\t\t\t204\n", "line 10: d already has another genotype at ms2"),
        ("ms1 ms1 ms2\n" + re.sub(r"(?m)(\S+)$", r"\1 \1", STRUCTURE_TWO_ROWS), "the locus ms1 is listed twice"),
        (",ms2,,ms1,Pop,Sample\n200,200,98,102,N,a\n200,204,98,98,N,b\n", "column 1, '', is not one of a pair"),
        ("id,ms1.1,ms1.2,ms2.1,ms2.2\na,2,0,1,1\nb,0,2,NA,NA\n", "count alleles rather than name them"),
        ("id,ms1,ms2\na,98/102,200/200\nb,98/98,200/204\nc,98/98,200/204/208\n", "line 4: 'ms2' is '200/204/208'"),
        ("id,pop,ms1_1,ms1_2,ms2_1,ms2_2\n" + CSV + "Total,all,402,412,604,612\n", "line 6 is a row of totals"),
        ("sample,x,x,x\na,A,A,A\nb,A,A,A\n", "no columns of alleles"),
        ("sample,site\na,North\nb,South\n", "Nor does it look like FSTAT"),
    ],
)
def test_invalid_allele_table_is_reported(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_content(text, tmp_path)


@given(st.integers(0, 10**6), st.sampled_from(",;\t"), st.integers(1, 4))
def test_columns_are_paired_by_name_in_any_order(tmp_path_factory, seed, separator, locus_count):
    rng = np.random.default_rng(seed)
    alleles = rng.integers(90, 300, (5, locus_count, 2))
    columns = {f"L{locus}_{copy + 1}": alleles[:, locus, copy] for locus, copy in np.ndindex(locus_count, 2)}
    columns |= {"sample": list("abcde"), "site": list("xxyyy")}
    names = rng.permutation(list(columns))
    rows = [names, *zip(*(columns[name] for name in names), strict=True)]
    genotypes = read_content("\n".join(separator.join(map(str, row)) for row in rows), tmp_path_factory.mktemp("table"))
    order = [int(locus.name[1:]) for locus in genotypes.loci]
    assert sorted(order) == list(range(locus_count))
    assert (np.sort(genotypes.alleles) == np.sort(alleles[:, order])).all()


@given(st.sampled_from(list(TEXT_BY_LAYOUT.values())), st.data())
def test_corrupted_allele_table_is_read_or_reported_with_path(tmp_path_factory, text, data):
    start = data.draw(st.integers(0, len(text)))
    corrupted = text[:start] + text[start + data.draw(st.integers(1, 60)) :]
    try:
        genotypes = read_content(corrupted, tmp_path_factory.mktemp("damaged"))
    except InputError as error:
        message = str(error)
    else:
        message = genotypes.format_location(len(genotypes.block_indices) - 1)
    assert "data.txt" in message


def test_empty_site_column_is_ignored(tmp_path):
    assert read_content("sample,site,ms1_1,ms1_2\na,,100,102\nb,,104,102\n", tmp_path).block_names == ()


def test_fstat_ignores_extended_columns_of_quantinemo(tmp_path):
    (tmp_path / "a.dat").write_text("1 1 20 2\nl1\n01 0615 2 1 980_1 966_1 970_1 NaN\n01 0720 2 0 9_1 6_1 7_1 NaN\n")
    assert read_genotypes(tmp_path / "a.dat").alleles.tolist() == [[[6, 15]], [[7, 20]]]


def test_long_format_rejects_row_without_marker(tmp_path):
    (tmp_path / "export.txt").write_text(f"{GENEMAPPER}\tExported in May\n")
    with pytest.raises(InputError, match="line 10: 'Marker' is empty"):
        read_genotypes(tmp_path / "export.txt")


def test_genalex_individuals_without_names_are_numbered(tmp_path):
    (tmp_path / "flies.csv").write_text(re.sub("(?m)^[a-d],", ",", GENALEX))
    genotypes = read_genotypes(tmp_path / "flies.csv")
    assert (genotypes.individuals, genotypes.block_names) == (("1", "2", "3", "4"), ("North", "South"))
