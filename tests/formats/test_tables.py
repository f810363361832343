"""Reading tables from delimited text, workbooks, Parquet and pandas frames."""

import csv
import gzip
import io

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from sewall import InputError
from sewall.formats import TableLayout, mask_missing_codes, read_table
from sewall.formats.tables.table import ROW_NAMES
from sewall.report.tables import format_tsv

CSV_TEXT = "sample,site,depth\n001,NA,1.5\nRéunion 2,Hawaii,-20.25\n"


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")

    def read_content(content, name="table.csv"):
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(directory / name, expected_columns=["sample", "site"])

    return read_content


def assert_expected_cells(table):
    assert table.get_text(table.find_column("sample")).to_list() == ["001", "Réunion 2"]
    assert table.get_text(table.find_column("site")).to_list() == ["NA", "Hawaii"]
    assert table.parse_numbers([table.find_column("depth")]).tolist() == [[1.5, -20.25]]


@pytest.mark.parametrize(
    "content",
    [
        CSV_TEXT,
        CSV_TEXT.replace(",", "\t"),
        CSV_TEXT.replace(",", ";").replace(".", ","),
        CSV_TEXT.replace(",", "\t").replace(".", ","),
        CSV_TEXT.replace(",", " , "),
        CSV_TEXT.replace("\n", "\r\n\r\n"),
        CSV_TEXT.replace("\n", ",,\n,,,,\n"),
        CSV_TEXT.replace("sample,site", "Sample, SITE "),
        CSV_TEXT.replace("1.5", '"1,5"').replace("-20.25", '"\u221220,25"'),
        CSV_TEXT.replace("Hawaii", '"Hawaii"').replace("sample", '"sample"'),
        CSV_TEXT.replace("Hawaii", ' "Hawaii"'),
        CSV_TEXT.replace("é", "e\u0301"),
        "sample,site,depth,ms1,ms1,\n001,NA,1.5,45°3'1\"N,2,a note\nRéunion 2,Hawaii,-20.25\n",
        '"sample" "site" "depth"\n"1" "001" "NA" 1.5\n"2" "Réunion 2" "Hawaii" -20.25\n',
        "Flies, caught in 2015; by site\nSite\n\n" + CSV_TEXT,
        "sep=;\n" + CSV_TEXT.replace(",", ";"),
        ",sample,site,depth\n0,001,NA,1.5\n1,Réunion 2,Hawaii,-20.25",
        'sample      site    depth\n001         NA      1.5\n"Réunion 2" Hawaii -20.25\n',
        *(CSV_TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
    ],
)
def test_read_table_accepts_dialects(read_content, content):
    assert_expected_cells(read_content(content))


def test_read_table_accepts_gzip_parquet_and_excel(read_content):
    assert_expected_cells(read_content(gzip.compress(CSV_TEXT.encode()), "table.csv.gz"))
    frame, parquet, excel = pl.read_csv(CSV_TEXT.encode()), io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet)
    assert_expected_cells(read_content(parquet.getvalue(), "table.parquet"))
    with xlsxwriter.Workbook(excel) as workbook:
        workbook.add_worksheet("notes").write_row(0, 0, ["collected by", "the lab"])
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([["A title"], [], frame.columns, *frame.rows()]):
            sheet.write_row(row_index + 1, 1, row)
    table = read_content(excel.getvalue(), "table.xlsx")
    assert_expected_cells(table)
    assert table.format_location(1).endswith("line 6")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "names a column sample or site"),
        ("a,b\n1,2\n", "found the columns a and b, but none is named site"),
        ("a,1\nb,2\n", "names a column sample or site"),
        ("sample,site\n", "no rows"),
        ("sample,site,site\na,b,c\n", "two columns"),
        ("sample,site,Site\na,b,c\n", "two columns"),
        ("sample,site,depth\n\na,b,1\na,b,1,5\n", "line 4: found more cells"),
        ("sample,site,depth\n\na,b,1\n\na,b,NA\n", "line 5: 'depth' is 'NA'"),
        ("sample,site,depth\na,b,1\na,b\n", "line 3: 'depth' is empty"),
        ('sample,site,depth\na,b,"1,234"\n', "line 2: .*thousands or decimals"),
        ("sample;site;depth\na;b;1,234\na;b;2.5\n", "line 2: .*thousands or decimals"),
        ("sample;site;depth\na;b;1.234\na;b;2,5\n", "line 2: .*thousands or decimals"),
        ("sample,site,depth\na,Asia,1\nb,asia,1\n", "line 3: .*Spell it one way"),
        ("sample,site,depth\na,,1\n", "line 2: 'site' is empty"),
        (b"\x00\x01\x02" * 50, "not a text file"),
    ],
)
def test_invalid_table_is_reported(read_content, content, message):
    def parse_columns():
        table = read_content(content)
        return table.get_categories(table.find_column("site")), table.parse_numbers([table.find_column("depth")])

    with pytest.raises(InputError, match=message):
        parse_columns()


@pytest.mark.parametrize("number", ["1,405.5", "1.405,5", "1 405,5", "1\u00a0405.5", "1'405.5"])
def test_parse_numbers_accepts_unambiguous_thousands_separators(read_content, number):
    assert read_content(f"sample;depth\na;{number}\n").parse_numbers(["depth"]).item() == 1405.5


NAMES = st.text("ab 01,;\t\"'éß=-#", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_read_table_round_trips_arbitrary_names(read_content, rows, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("sample", "site"), *rows])
    assert read_content(text.getvalue().encode(encoding)).cells.rows() == rows


def test_get_text_unescapes_formulas_in_result_files(read_content):
    table = pl.DataFrame({"sample": ["=A1", "-3 m", "@home", "'s-Hertogenbosch"], "site": "+"})
    assert read_content(format_tsv(table, separator=",")).get_text("sample").equals(table["sample"])


PANDAS_FRAME = pd.DataFrame({"sample": ["001", "Réunion 2"], "site": ["NA", "Hawaii"], "depth": [1.5, -20.25]})


@pytest.mark.parametrize(
    "frame",
    [
        PANDAS_FRAME,
        PANDAS_FRAME.set_index("sample"),
        PANDAS_FRAME.set_index(["site", "sample"]),
        PANDAS_FRAME.set_axis([7, 3]),
        PANDAS_FRAME.astype({"site": "category", "depth": "Float64"}),
        PANDAS_FRAME.astype(object),
    ],
)
def test_read_table_accepts_pandas_frame(frame):
    assert_expected_cells(read_table(frame, expected_columns=["sample"]))


def test_pandas_missing_values_and_row_names_are_preserved():
    columns = {
        "text": ["x", None],
        "float": [1.5, None],
        "integer": pd.array([3, None]),
        "date": [pd.Timestamp(0), None],
    }
    table = read_table(pd.DataFrame(columns, index=["a", "b"]), expected_columns=["text"])
    assert table.get_text(ROW_NAMES).to_list() == ["a", "b"]
    assert all(table.has_value(column).to_list() == [True, False] for column in columns)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([1, 2], "is a list"),
        (PANDAS_FRAME["site"], "is a Series"),
        (PANDAS_FRAME[["site", "site"]], "two columns are named 'site'"),
    ],
)
def test_read_table_rejects_invalid_source(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source, expected_columns=["site"])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;1.250;10,5\nb;850;11\n", [1250, 850]),
        ("a;1.250;10,5\nb;19.060;11\n", [1250, 19060]),
        ("a;1.250;1\nb;2.000.000;1\n", [1250, 2e6]),
        ("a;1.250;1\nb;850,5;1\n", [1250, 850.5]),
        ("a;1.250;10.5\nb;850;11\n", [1.25, 850]),
        ("a;1,250;10.5\nb;850;11\n", [1250, 850]),
        ("a;1,250;10,5\nb;850;11\n", [1.25, 850]),
        ("a;1.250;1\nb;2.125;1\n", [1.25, 2.125]),
        ("a;1.250;10,5\nb;0.125;1\n", [1.25, 0.125]),
        ("a;1.250;1\nb;850;1\n", None),
        ("a;1.250;10,5\nb;2500;1\n", None),
        ("a;1.250;10,5\nb;850;1.5\n", None),
    ],
)
@pytest.mark.parametrize("separator", ";\t")
def test_decimal_mark_is_decided_by_whole_table(read_content, rows, separator, expected):
    table = read_content(f"sample;mass;length\n{rows}".replace(";", separator))
    first_row = table.filter(pl.Series([True, False]))
    if expected is None:
        with pytest.raises(InputError, match=r"line 2: .*thousands or decimals"):
            first_row.parse_numbers(["mass"])
    else:
        assert table.parse_numbers(["mass"])[0].tolist() == expected
        assert first_row.parse_numbers(["mass"])[0].tolist() == expected[:1]


@pytest.mark.parametrize(
    ("cells", "expected_missing"),
    [
        ("-999 22.8 22.6 23.1", [0]),
        ("-999.00 2 5e7 310 -9999", [0, 4]),
        ("-99,9 -1,5 0,5 2,5", [0]),
        ("9999 22 21 25", [0]),
        ("-9 22 21 25", [0]),
        ("999 22 210 25", []),
        ("-99 -70 3 80", []),
        ("-9 0 12 25", []),
        ("-998 22 21 25", []),
    ],
)
def test_mask_missing_codes_keeps_measurements(read_content, cells, expected_missing):
    table, notes = mask_missing_codes(read_content("sample;x\n" + "".join(f"a;{x}\n" for x in cells.split())), ["x"])
    assert (~table.has_value("x")).arg_true().to_list() == expected_missing
    assert len(notes) == len(expected_missing)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"","x"\n"sp1",-0.8\n"sp2",1\n', [ROW_NAMES, "x"]),
        ('Sample name in vcf,Island\na,"Isle of Man, UK"\nb,Skye\n', ["Sample name in vcf", "Island"]),
        ("One site per row\n\nVoucher;Body mass\na;1,5\nb;2,5\n", ["Voucher", "Body mass"]),
        ("sample mass\na 1,5\nb 2,5\n", ["sample", "mass"]),
        ("sample mass tags\na 1 x,y\nb 2 z,w\n", ["sample", "mass", "tags"]),
    ],
)
def test_header_is_found_without_expected_names(read_content, content, expected):
    assert read_content(content).cells.columns == expected


def test_workbook_sheet_is_selected_by_required_columns_or_name(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "field.xlsx") as workbook:
        for name, header in {"Samples": "sample", "Sites": "sampled", "Old sites": "sampled"}.items():
            pl.DataFrame({"site": [name], header: ["x"]}).write_excel(workbook, name)

    def read_sheet_name(required, sheet=None):
        layout = TableLayout.parse("sites", sheet, None, ["site"])
        return read_table(path, expected_columns=["site"], required_columns=[[required]], layout=layout).cells[0, 0]

    assert read_sheet_name("sample") == "Samples"
    assert read_sheet_name("sampled", "old sites") == "Old sites"
    with pytest.raises(InputError, match=r"Sites and Old sites all look like the table.*--sites-sheet"):
        read_sheet_name("sampled")
    with pytest.raises(InputError, match=r"no sheet 'Sits'. Did you mean 'Sites'"):
        read_sheet_name("sampled", "Sits")
