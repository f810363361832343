"""The editors of tables and studies, and the menus of names."""

import io

import pytest
import xlsxwriter
from support.app import add_files, generate_genepop, generate_sample_table, render_preview
from support.file_sets import format_eigenstrat, format_fasta, list_sequences
from support.genotype_dialects import format_structure, format_vcf, simulate_panel
from support.invasions import read_site_table

import sewall
from sewall.app.drafts import RunDraft
from sewall.app.editors import get_editor
from sewall.app.form_state import FormState
from sewall.app.menu_entries import list_menu_entries
from sewall.structure.io import read_site_table as read_structure_sites

SITES = ["Japan", "China", "Hawaii"]
PANEL = simulate_panel(1, missing_rate=0)


def load_table(draft, name):
    return get_editor(draft.form.command, name).load_content(draft)


def get_column(content, column):
    return [row[content["columns"].index(column)] for row in content["rows"]]


def type_column(draft, name, column, values, content=None):
    content = content or load_table(draft, name)
    for row, value in zip(content["rows"], values, strict=True):
        row[content["columns"].index(column)] = value
    get_editor(draft.form.command, name).save_content(draft, content)
    return load_table(draft, name)


@pytest.fixture
def routes_draft(workspace):
    draft = RunDraft("routes", workspace)
    add_files(draft, "genotypes", {"flies.gen": generate_genepop(SITES, is_named=False)})
    return draft


def test_edited_sites_table_equals_uploaded_table(workspace):
    draft = RunDraft("routes", workspace)
    text = "Site;Genetic group;First record;Sampled;lat;Lon (°W)\n=A;x;;2015;35,7;139,725\nB;y;15/06/2008;2015;-1,5;2\n"
    add_files(draft, "sites", {"sites.csv": text})
    expected = read_site_table(draft.files["sites"], ["=A", "B"])
    assert len(type_column(draft, "sites", "Sampled", ["2015", "2015"])["columns"]) == 6
    assert draft.files["sites"].name == "edited-sites.tsv"
    assert read_site_table(draft.files["sites"], ["=A", "B"]) == expected


def test_sites_table_of_structure_has_its_own_columns(workspace):
    draft = RunDraft("structure", workspace)
    add_files(draft, "genotypes", {"flies.gen": generate_genepop(SITES)})
    assert load_table(draft, "sites")["columns"] == ["site", "group", "latitude", "longitude"]
    assert "sites" not in draft.files
    type_column(draft, "sites", "group", ["Asia", "Asia", "Pacific"])
    assert read_structure_sites(draft.files["sites"], SITES).groups == ["Asia", "Asia", "Pacific"]
    assert list(list_menu_entries(draft)["sites_columns"]) == ["site", "group", "latitude", "longitude", "ignore"]


def test_error_gives_line_of_page(routes_draft):
    type_column(routes_draft, "sites", "sampled", ["", "2015", "soon"])
    assert "edited-sites.tsv, line 4" in render_preview(routes_draft)


def test_rows_of_lost_sites_are_hidden_until_sites_return(routes_draft):
    type_column(routes_draft, "sites", "sampled", ["2013", "2014", "2015"])
    merged_table = generate_sample_table(SITES).replace(",China", ",Asia").replace(",Japan", ",Asia")
    add_files(routes_draft, "samples", {"samples.csv": merged_table})
    content = type_column(routes_draft, "sites", "first_record", ["1980", ""])
    assert (get_column(content, "site"), get_column(content, "sampled")) == (["Hawaii", "Asia"], ["2015", ""])
    assert content["hidden"] == ["1", "2"]
    routes_draft.remove_input("samples")
    content = load_table(routes_draft, "sites")
    actual = sorted(zip(*(get_column(content, name) for name in ("site", "first_record", "sampled")), strict=True))
    assert actual == [("1", "", "2013"), ("2", "", "2014"), ("3", "1980", "2015")]


def test_edit_of_outdated_table_follows_renamed_sites(routes_draft):
    outdated_content = load_table(routes_draft, "sites")
    add_files(routes_draft, "samples", {"samples.csv": generate_sample_table(SITES)})
    content = type_column(routes_draft, "sites", "sampled", ["2013", "2014", "2015"], outdated_content)
    assert (get_column(content, "site"), get_column(content, "sampled")) == (SITES, ["2013", "2014", "2015"])


def test_workbook_is_edited_with_its_sheet_and_columns(routes_draft):
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        for year in ("2014", "2015"):
            sheet = workbook.add_worksheet(year)
            for index, row in enumerate([("site", "first_record", "Year"), ("1", "", year), ("2", "", year)]):
                sheet.write_row(index, 0, row)
    add_files(routes_draft, "sites", {"sites.xlsx": content.getvalue()})
    assert list_menu_entries(routes_draft)["sites_sheet"] == {"": ["2014", "2015"]}
    routes_draft.control_values = {"sites_sheet": "2015", "sites_columns": "sampled=Year", "exclude_sites": "3"}
    content = type_column(routes_draft, "sites", "first_record", ["", "1980"])
    assert "sampled" not in content["columns"]
    assert get_column(content, "Year") == ["2015", "2015"]
    assert "Introduced: 2." in render_preview(routes_draft)


def test_sites_template_follows_format_options(workspace):
    draft = RunDraft("routes", workspace)
    add_files(draft, "genotypes", {"flies.txt": format_structure(PANEL, "1234", "-9")})
    assert get_column(load_table(draft, "sites"), "site") == ["1", "2"]
    draft.control_values = {"format": "genepop"}
    assert load_table(draft, "sites") is None


def test_population_map_without_header_can_be_edited(routes_draft):
    add_files(routes_draft, "samples", {"popmap": generate_sample_table(SITES[:2], "").strip().replace(",", "\t")})
    type_column(routes_draft, "samples", "site", ["Asia"] * 16 + ["Hilo"] * 8)
    assert list_menu_entries(routes_draft)["exclude_sites"] == {"": ["Asia", "Hilo"]}


@pytest.mark.parametrize(
    ("files", "expected_samples"),
    [
        ({"a.gen": generate_genepop(["São Paulo", "no", "2015", "D"])}, ("São Paulo", "no", "2015", "D")),
        ({"a.gen": generate_genepop(SITES, is_named=False)}, ("pop1", "pop2", "pop3")),
        ({"a.gen": generate_genepop(SITES, is_named=False), "b.csv": generate_sample_table(SITES)}, tuple(SITES)),
        ({"a.gen": generate_genepop(list("ABCDEFGHIJKLMN"))}, tuple("ABCDEFGHIJKL")),
        ({"my: flies.vcf": format_vcf(PANEL)}, ("pop1",)),
        (format_eigenstrat(PANEL), ("site1", "site2")),
        ({f"{name}.fa": format_fasta(list_sequences(PANEL, range(40), [""])) for name in "ab"}, ("pop1",)),
    ],
)
def test_genotypes_alone_give_valid_study(workspace, files, expected_samples):
    draft = RunDraft("scenarios run", workspace)
    add_files(draft, "study", files)
    load_table(draft, "study")
    study = sewall.scenarios.read_study(draft.files["study"])
    assert (study.samples, len(study.scenarios)) == (expected_samples, 2)


def test_invalid_genotypes_alone_give_their_error(workspace):
    draft = RunDraft("scenarios run", workspace)
    add_files(draft, "study", {"flies.gen": generate_genepop(["A", "B"]).replace("B, 1", "B, x", 1)})
    load_table(draft, "study")
    assert "flies.gen, line 17" in render_preview(draft)


def test_only_edited_draft_is_stored_and_one_page_restores_it(routes_draft, workspace):
    def open_form():
        state = FormState(RunDraft("routes", workspace))
        state.apply_action(lambda: state.open(None, None))
        return state

    type_column(routes_draft, "sites", "sampled", ["2013", "2014", "2015"])
    routes_draft.write_state()
    FormState(routes_draft).close()
    first_page, second_page = open_form(), open_form()
    assert get_column(load_table(first_page.draft, "sites"), "sampled") == ["2013", "2014", "2015"]
    assert second_page.draft.files == {}
    second_page.close()
    assert list((workspace.directory / ".unfinished").iterdir()) == []
