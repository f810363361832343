"""End-to-end tests of the app, with one server on 127.0.0.1, one headless Chromium and one headless Firefox."""

import http.client
import json
import re
import shlex
import shutil
import socket
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from support.app import build_zip, generate_genepop, generate_sample_table, generate_sync, generate_treemix_counts
from support.browser import (
    download_results,
    drop_path,
    expect_column,
    fill_fields,
    get_cell,
    open_form,
    paste_text,
    start_server,
    submit_form,
    upload_and_wait,
    upload_files,
    wait_for_final_state,
)
from support.builders import GENEPOP, STUDY
from support.file_sets import format_eigenstrat, format_fasta, format_loci, format_ped, list_sequences, write_files
from support.genotype_dialects import format_vcf, simulate_panel

from sewall.app.registry import ANALYSES
from sewall.app.workspace import Workspace
from sewall.cli import main

OFFLINE_FLAGS = [
    f"--disable-{feature}" for feature in ("gpu", "quic", "background-networking", "component-update", "sync")
]
CHROMIUM_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser")  # the first takes the least CPU time
FIREFOX_PREFERENCES = {
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtab.preload": False,
    "ui.prefersReducedMotion": 1,
}
TIMEOUT_MS = 300_000  # a first run compiles kernels
MARKUP = "<img src=x onerror=alert(1)>"
SITES = ["Japan", "China", "Hawaii", "Guam", "Oregon"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workspace")
    with start_server(directory) as server:
        server.urls = [server.url]
        yield server
    for run in Workspace(directory, directory, 0).list_runs():
        run.cancel()


@pytest.fixture(scope="module")
def browser_tab():
    if not (chromium := next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE_FLAGS, "--no-first-run"])
        browser_tab = browser.new_page(viewport={"width": 1366, "height": 768}, reduced_motion="reduce")
        browser_tab.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        yield browser_tab
        browser.close()


@pytest.fixture
def dialogs():
    """The answers to give to the page's next questions, and the questions that it has asked."""
    return SimpleNamespace(answers=[], questions=[])


@pytest.fixture
def page(browser_tab, server, dialogs):
    """A page that fails the test on a request to another server, a failed or blocked script, or a surplus dialog."""
    errors = []

    def answer_dialog(dialog):
        dialogs.questions.append(dialog.message)
        if not dialogs.answers:
            errors.append(f"unexpected {dialog.type}: {dialog.message}")
        (dialog.dismiss if dialogs.answers and not dialogs.answers.pop(0) else dialog.accept)()

    def is_local(url):
        return url.startswith((*server.urls, "data:"))

    listeners = {
        "request": lambda request: is_local(request.url) or errors.append(request.url),
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "dialog": answer_dialog,
    }
    for event, listener in listeners.items():
        browser_tab.on(event, listener)
    yield browser_tab
    close_form(browser_tab, server)
    for event, listener in listeners.items():
        browser_tab.remove_listener(event, listener)
    assert errors == dialogs.answers == []


def close_form(page, server):
    """Leave the page, and delete its draft once the server has stored it, so that the next form is empty."""
    page.goto("about:blank")
    while list(server.directory.glob(".drafts-*/*/.app/draft.json")):
        page.wait_for_timeout(20)
    shutil.rmtree(server.directory / ".unfinished", ignore_errors=True)


def run_displayed_command(page, inputs, directory, monkeypatch):
    """Run the displayed command line on a copy of the input files."""
    shutil.copytree(inputs / "input", directory / "input")
    monkeypatch.chdir(directory)
    main([*shlex.split(page.inner_text("#command"))[1:], "--no-report", "--quiet"])


def read_result(directory):
    return json.loads((directory / "result.json").read_text(encoding="utf-8")) | {"files": None, "checksums": None}


def test_start_page_links_to_every_form(page, server):
    page.goto(server.url)
    page.get_by_text("More tools").click()
    links = page.locator(".questions a:visible").evaluate_all("links => links.map((link) => [link.text, link.href])")
    assert dict(links) == {
        analysis.title: f"{server.url}?command={command.replace(' ', '+')}" for command, analysis in ANALYSES.items()
    }


def test_routes_from_upload_to_download(page, server, tmp_path, monkeypatch):
    open_form(page, server, "routes")
    upload_and_wait(page, "genotypes", {"my flies.gen": generate_genepop(SITES)})
    expect(page.locator("#preview")).to_contain_text("40 individuals and 5 microsatellites")
    paste_text(get_cell(page, "sites", "group", 2), "Japan\t\t2015\r\nChina\t\t2015\r\nHawaii\t\t2015\r\n")
    get_cell(page, "sites", "site", 5).clear()  # Guam's row is emptied, and Oregon's keeps only its name
    expect(page.locator("#preview .error-message")).to_contain_text("has no introduced site")
    get_cell(page, "sites", "first_record", 4).fill("1980")
    run = submit_form(page, server, generations_per_year=2, rows=100, seed=5, threads=1)
    assert wait_for_final_state(page) == "finished"
    expect(page.frame_locator("iframe").locator("header")).to_contain_text("1 founding")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("with “Settings”")
    expect(page.locator("#messages")).to_contain_text("Left out 16 individuals because the sites table omits Guam and")
    assert page.get_attribute("iframe", "sandbox") == ""
    assert (
        send_request(server, f"{server.path}runs/{run.name}/report.html").getheader("Content-Security-Policy")[:8]
        == "sandbox;"
    )

    extracted_directory = download_results(page, tmp_path / "download")
    assert (extracted_directory / "report.html").read_bytes() == run.report_path.read_bytes()
    run_displayed_command(page, extracted_directory, tmp_path / "terminal", monkeypatch)
    assert read_result(tmp_path / "terminal") == read_result(extracted_directory)
    assert Path("routes.tsv").read_bytes() == (extracted_directory / "routes.tsv").read_bytes()


def test_graph_from_upload_to_download_and_reupload_as_directory_and_zip(page, server, tmp_path, monkeypatch):
    names = ["A", "B", "C", "D", "<b>E</b>"]
    open_form(page, server, "graph fit")
    upload_and_wait(page, "counts", {f"{MARKUP}.txt": generate_treemix_counts(names)})
    expect(page.locator("#preview")).to_contain_text("5 populations: A, B, C, D and <b>E</b>.")
    expect(page.locator("#files_counts")).to_contain_text(MARKUP)
    page.get_by_label("Menu for Root").select_option("A")
    page.fill("#label", MARKUP)
    run = submit_form(page, server, max_edges=1, replicates=2, threads=1)
    assert wait_for_final_state(page) == "finished"
    expect(page.frame_locator("iframe").locator("header")).to_contain_text("edge")
    extracted_directory = download_results(page, tmp_path / "download")
    run_displayed_command(
        page, extracted_directory, tmp_path / "terminal", monkeypatch
    )  # includes the seed that the app generated
    assert read_result(tmp_path / "terminal") == read_result(extracted_directory)

    page.get_by_text("Download one file").click()
    with page.expect_download() as download_info:
        page.get_by_role("link", name="result.json", exact=True).click()
    assert Path(download_info.value.path()).read_bytes() == (run.directory / "result.json").read_bytes()
    expect(page.locator("h1 #label")).to_have_value(MARKUP)

    page.get_by_text("Change and run again").click()
    expect(page.locator("#field_root")).to_have_value("A")
    expect(page.locator("#preview")).to_contain_text("5 populations")

    open_form(page, server, "graph edges")
    drop_path(page, "folder", extracted_directory / "replicates")
    expect(page.locator("#preview")).to_contain_text("2 runs, of which 2 can be used")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#preview")).to_contain_text("Drop your files")
    runs = {f"my runs/{file.name}": file.read_bytes() for file in (extracted_directory / "replicates").iterdir()}
    upload_and_wait(page, "folder", {"runs.zip": build_zip(runs)})
    expect(page.locator("#preview")).to_contain_text("2 runs, of which 2 can be used")


def expect_no_run(page, server, message):
    """Press Run, and expect ``message`` on the form in place of a run."""
    run_directories = list(server.directory.glob("2*"))
    page.click("#run")
    expect(page.locator("#note .error-message")).to_contain_text(message)
    assert list(server.directory.glob("2*")) == run_directories


def test_invalid_file_gives_command_line_error_before_any_run(page, server, tmp_path, monkeypatch, capsys):
    open_form(page, server, "structure")
    text = generate_genepop(["A", "B"]).replace("B, 1", "B, x", 1)
    upload_and_wait(page, "genotypes", {"flies.gen": text})
    monkeypatch.chdir(write_files(tmp_path, {"flies.gen": text}).parent)
    with pytest.raises(SystemExit):
        main(["structure", "flies.gen"])
    expected_error = capsys.readouterr().err.strip()
    assert "flies.gen, line 17" in expected_error
    expect(page.locator("#preview .error-message")).to_have_text(expected_error)
    expect_no_run(page, server, expected_error)


def test_invalid_option_is_named_by_its_label_before_any_run(page, server):
    open_form(page, server, "graph fit")
    upload_and_wait(page, "counts", {"counts.txt": generate_treemix_counts(["Wolf", "Dog", "Fox", "Jackal"])})
    fill_fields(page, root="Jakal")
    expect_no_run(page, server, "Did you mean 'Jackal'?")
    expect(page.locator("#preview .error-message")).to_contain_text("“Root”")

    open_form(page, server, "traits fit")
    upload_and_wait(page, "tree", {"tree.nwk": "((a:1,b:1):2,((c:1,d:1):1,e:2):1);"})
    upload_and_wait(page, "traits", {"traits.csv": "species,mass,length\na,1,2\nb,2,3\nc,4,3\nd,6,5\ne,5,9"})
    expect(page.locator("#preview .error-message")).to_contain_text("“Trait”")
    fill_fields(page, trait="lenght", models="bm")
    expect_no_run(page, server, "lenght")
    page.get_by_label("Menu for Trait").select_option("length")
    expect(page.locator("#preview")).to_contain_text("have a value of length, from 2 to 9")
    expect(page.locator(".error-message")).to_have_count(0)


def test_study_editor_marks_invalid_line_and_rejects_outside_path(page, server, tmp_path):
    open_form(page, server, "scenarios run")
    upload_and_wait(page, "study", {"study.yaml": STUDY, "flies.gen": GENEPOP})
    expect(page.locator("#preview img")).to_have_count(3)
    page.get_by_text("Help on the fields").click()
    expect(page.get_by_text("log_uniform(min, max)")).to_be_visible()
    page.fill("textarea", STUDY.replace("conditions:", "condition:"))
    expect(page.locator(".line-numbers .error-line")).to_have_text("9")
    (tmp_path / "private.gen").write_text(GENEPOP)
    page.fill("textarea", STUDY.replace("flies.gen", str(tmp_path / "private.gen")))
    expect_no_run(page, server, "is outside this run's directory")


def test_genotypes_alone_give_study_for_spectrum_method(page, server):
    panel = simulate_panel(1, shape=(12, 3000, 2), missing_rate=0)
    open_form(page, server, "scenarios run")
    upload_and_wait(page, "study", {"flies.vcf": format_vcf(panel)})
    expect(page.locator("textarea")).to_have_value(re.compile(r"genotypes: flies\.vcf.*size-change", re.DOTALL))
    page.get_by_text("Sample table: show or edit").click()
    paste_text(get_cell(page, "samples", "site", 2), "Lake Biwa\n" * 6 + "Hilo\n" * 6)
    expect(page.locator("textarea")).to_have_value(re.compile("Lake_Biwa.*gene-flow", re.DOTALL))
    expect(page.locator("#preview")).to_contain_text("2 samples, 2 scenarios and folded spectra")


def test_design_is_matched_to_columns_of_counts_without_header(page, server):
    open_form(page, server, "selection ne")
    upload_and_wait(page, "counts", {"counts.sync": generate_sync(3, (0, 15, 30))})
    rows = [(replicate, generation) for replicate in "ABC" for generation in (0, 15, 30)]
    paste_text(get_cell(page, "design", "replicate", 2), "\n".join(f"{row[0]}\t{row[1]}\t500" for row in rows))
    expect(page.locator("#preview")).to_contain_text("matched to their columns by position")
    expect(page.locator("#preview tr").nth(4).locator("td")).to_have_text(["4", "column_4", "B", "0", "100"])
    expect(page.get_by_label("Menu for Replicates").locator("option")).to_have_text(["Add…", "A", "B", "C"])
    expect(page.locator(".error-message")).to_have_count(0)
    rows.sort(key=lambda row: row[1])
    paste_text(get_cell(page, "design", "replicate", 2), "\n".join(f"{row[0]}\t{row[1]}" for row in rows))
    expect_no_run(page, server, "“Trust order”")
    expect(page.locator("#preview tr").nth(4).locator("td")).to_have_text(["4", "column_4", "A", "15", "100"])


def test_sites_editor_follows_sample_table_and_input_options(page, server):
    open_form(page, server, "routes")
    upload_and_wait(page, "genotypes", {"flies.gen": generate_genepop(SITES[:3], is_named=False)})
    expect_column(page, "sites", "site", ["1", "2", "3"])
    paste_text(get_cell(page, "sites", "first_record", 2), "\t2013\n\t2014\n1980\t2015")
    upload_and_wait(page, "samples", {"samples.csv": generate_sample_table(SITES[:3], "Voucher,Island")})
    expect(page.locator("#preview .error-message")).to_contain_text("set “Samples columns” to")
    page.get_by_role("link", name="“Samples columns”").click()
    expect(page.locator("#field_samples_columns")).to_be_focused()
    for assignment in ("sample=Voucher", "site=Island"):
        page.get_by_label("Menu for Samples columns").select_option(assignment)
    expect_column(page, "sites", "site", SITES[:3])
    expect_column(page, "sites", "sampled", ["2013", "2014", "2015"])
    page.get_by_label("Menu for Exclude sites").select_option("China")
    expect_column(page, "sites", "site", ["Japan", "Hawaii"])
    expect(page.locator("#preview")).to_contain_text("Native: Japan.")
    fill_fields(page, exclude_sites="")
    expect_column(page, "sites", "sampled", ["2013", "2014", "2015"])


def test_missing_columns_of_uploaded_table_can_be_filled(page, server, dialogs):
    open_form(page, server, "routes")
    upload_and_wait(page, "genotypes", {"flies.gen": generate_genepop(SITES[:2])})
    upload_and_wait(page, "sites", {"sites.csv": "Site;Lat;Long\nChina;30,5;114,3\nJapan;35,7;139,7"})
    expect_column(page, "sites", "Site", ["China", "Japan"])
    paste_text(get_cell(page, "sites", "first_record", 2), "\t2015\n1980\t2015")
    expect(page.locator("#preview")).to_contain_text("Introduced: Japan.")
    dialogs.answers.append(True)
    paste_text(get_cell(page, "sites", "Site", 2), "site\tsampled\tfirst record\nJapan\t2015\t\nChina\t2015\t1990")
    expect(page.locator("#preview")).to_contain_text("Introduced: China.")


def test_typed_text_is_discarded_only_after_question(page, server, dialogs):
    open_form(page, server, "scenarios run")
    upload_and_wait(page, "study", {"study.yaml": STUDY})
    page.fill("textarea", "# my study")
    dialogs.answers += [False] * 3
    page.click("#example")
    page.get_by_role("button", name="Remove").click()
    upload_files(page, "study", {"other.yaml": STUDY})
    upload_files(page, "study", {"flies.gen": GENEPOP})  # a data file replaces no text
    expect(page.locator("#files_study")).to_have_text(re.compile(r"study\.yaml with flies\.gen\s*Remove"))
    page.reload()
    expect(page.locator("textarea")).to_have_value("# my study")
    dialogs.answers.append(True)
    page.get_by_role("button", name="Clear the form").click()
    expect(page.locator("textarea")).to_have_count(0)


def test_next_server_finds_runs_and_typed_text_of_killed_server(page, server):
    (draft := server.directory / "draft").mkdir()
    run = Workspace(server.directory, server.directory, 0).add_run("traits simulate", {"epochs": 1}, draft)
    assert run.get_state() == "interrupted"
    with start_server(server.directory) as first_server:
        server.urls.append(first_server.url)
        open_form(page, first_server, "routes")
        upload_and_wait(page, "genotypes", {"flies.gen": generate_genepop(SITES[:2])})
        fill_fields(page, rows=123)
        get_cell(page, "sites", "sampled", 3).fill("2015")
        expect(page.locator("#preview .error-message")).to_contain_text("edited-sites.tsv")
        first_server.process.kill()
        expect(page.locator("nav")).to_contain_text("The app has stopped")
    with start_server(server.directory) as second_server:  # stores the drafts of the killed server
        assert send_request(second_server, f"{second_server.path}runs/{run.name}/all.zip").status == 200
        assert send_request(second_server, first_server.path).status == 403
        assert send_request(second_server, server.path).status == 403
    assert len(list(server.directory.glob(".drafts-*"))) == 1
    page.goto(server.url)
    page.locator(".drafts").get_by_text("Trace the routes").click()
    expect_column(page, "sites", "sampled", ["", "2015"])
    expect(page.locator("#field_rows")).to_have_value("123")
    expect(page.locator("#files_genotypes")).to_contain_text("flies.gen")


def test_newer_formats_are_read(page, server, tmp_path):
    panel = simulate_panel(1, missing_rate=0)
    open_form(page, server, "structure")
    for files, expected in [
        (format_ped(panel), "PLINK's .ped"),
        (format_eigenstrat(panel, "GENO"), "EIGENSTRAT"),
        ({"a.loci": format_loci(panel)}, "ipyrad"),
    ]:
        upload_files(page, "genotypes", files)
        expect(page.locator("#preview .current")).to_contain_text(re.compile(f"24 individuals.*{expected}", re.DOTALL))
    (directory := tmp_path / "alignments").mkdir()
    alignments = {f"gene{index}.fa": format_fasta(list_sequences(panel, range(index, 40, 2), [""])) for index in (0, 1)}
    write_files(directory, alignments | {"README.txt": "Two genes", ".DS_Store": ""})
    drop_path(page, "genotypes", directory)
    expect(page.locator("#preview .current")).to_contain_text("24 individuals and 2 sequences")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#preview")).to_contain_text("Drop your files")
    with page.expect_file_chooser() as chooser_info:
        page.get_by_text("Choose a directory").click()
    chooser_info.value.set_files(directory)
    expect(page.locator("#preview .current")).to_contain_text("24 individuals and 2 sequences")


def test_runs_can_be_named_told_apart_and_deleted(page, server, dialogs):
    workspace, runs = Workspace(server.directory, server.directory, 0), []
    for epoch_count in (7, 8):
        (draft := server.directory / "draft").mkdir()
        runs.append(workspace.add_run("traits simulate", {"epochs": epoch_count}, draft))
    page.goto(server.url)
    page.locator(".runs > div", has_text="Epochs: 7").get_by_role("link").click()
    page.wait_for_selector("#actions .state")
    page.fill("#label", label := f"Seven {MARKUP}")  # another test's run is named MARKUP
    page.keyboard.press("Tab")
    dialogs.answers.append(False)
    page.get_by_role("button", name="Delete").click()
    page.goto(server.url)
    dialogs.answers += [True, True]
    page.locator(".runs > div", has_text="Epochs: 8").get_by_text("Delete").click()
    expect(page.locator(".runs")).not_to_contain_text("Epochs: 8")
    assert [run.directory.exists() for run in runs] == [True, False]
    page.get_by_role("link", name=label).click()
    page.get_by_role("button", name="Delete").click()
    page.wait_for_url(server.url)
    assert label in dialogs.questions[-1]
    assert not runs[0].directory.exists()


def test_run_outlives_tab_and_can_be_cancelled_and_resumed(page, server):
    open_form(page, server, "scenarios run")
    upload_and_wait(page, "study", {"study.yaml": STUDY, "flies.gen": GENEPOP})
    run = submit_form(page, server, rows=9_000_000, threads=1)
    expect(page.locator("#progress")).to_contain_text("left")
    page.goto(server.url)
    page.locator(".runs > div", has_text="running").get_by_role("link").click()
    assert run.get_state() == "running"  # from a process that did not start the worker
    page.click("#cancel")
    assert wait_for_final_state(page) == run.get_state() == "cancelled"
    saved_parts = {part: part.stat().st_mtime_ns for part in run.directory.glob("table/*.parquet")}
    assert saved_parts

    page.click("#resume")
    expect(page.locator("#progress")).to_contain_text("left")
    page.click("#cancel")
    assert wait_for_final_state(page) == "cancelled"
    assert (
        saved_parts.items() < {part: part.stat().st_mtime_ns for part in run.directory.glob("table/*.parquet")}.items()
    )


@pytest.fixture
def firefox(tmp_path):
    """Firefox under Mozilla's own driver. Playwright can operate only its own build of Firefox."""
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no firefox on PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    driver = marionette.Marionette(
        bin=executable, headless=True, port=0, gecko_log=str(tmp_path / "gecko.log"), prefs=FIREFOX_PREFERENCES
    )
    try:
        driver.start_session()
        driver.timeout.implicit = TIMEOUT_MS / 1000
        yield driver
    finally:
        driver.cleanup()
        driver.instance.profile.cleanup()


def test_upload_edit_and_report_in_firefox(firefox, server, tmp_path):
    def find_element(selector):
        return firefox.find_element("css selector", selector)

    def wait_for_text(element_id, text):
        firefox.find_element("xpath", f"//*[@id='{element_id}'][contains(., '{text}')]")

    firefox.navigate(f"{server.url}?command=graph+fstats")
    find_element("#preview .current")
    files = format_ped(simulate_panel(1, shape=(24, 400, 2)))
    write_files(tmp_path, files)
    find_element("#field_counts").send_keys("\n".join(str(tmp_path / name) for name in files))
    wait_for_text("files_counts", "a.ped with a.map")
    find_element("#editor_samples summary").click()
    for line_number in (2, 3, 4):
        (cell := find_element(f"[aria-label='site, line {line_number}']")).clear()
        cell.send_keys("Hilo")
    wait_for_text("preview", "3 populations")
    find_element("#run").click()
    find_element("#actions .state.finished")
    assert "edited-samples.tsv" in find_element("#command").text
    firefox.switch_to_frame(find_element("iframe"))
    assert "Hilo" in find_element("body").text
    assert find_element("figure img").get_property("naturalWidth") > 0


def test_oversized_upload_and_path_traversal_are_rejected(page, server):
    open_form(page, server, "graph edges")
    for name, content, message in [
        ("big.llik", "0" * 1_000_001, "big.llik is larger than the limit of 1 MB"),
        ("big.zip", build_zip({"a.llik": "0" * 1_000_001}), "big.zip, unpacked, is larger than the limit of 1 MB"),
        ("up.zip", build_zip({"../../up.llik": "0"}), "leads outside"),
    ]:
        upload_files(page, "folder", {name: content})
        expect(page.locator("#note .error-message")).to_contain_text(message)
    assert not list(server.directory.rglob("up.llik"))
    expect(page.locator("#run")).to_be_enabled()


def send_request(server, path, method="GET", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()


@pytest.mark.parametrize("is_websocket", [False, True])
def test_token_host_and_origin_are_required(server, is_websocket):
    handshake = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec_WebSocket_Version": "13"}
    headers = handshake | {"Sec_WebSocket_Key": "c2V3YWxsc2V3YWxsMTIzNA=="} if is_websocket else {}
    suffix, success_status = ("websocket/", 101) if is_websocket else ("", 200)
    path = server.path + suffix
    assert send_request(server, path, Origin=f"http://{server.host}", **headers).status == success_status
    for invalid_path in (f"/{suffix}", f"{server.path[:-2]}/{suffix}", f"{server.path[:-1]}x/{suffix}"):
        assert send_request(server, invalid_path, **headers).status == 403
    assert send_request(server, path, Host=f"example.invalid:{server.port}", **headers).status == 403
    for origin in ("http://example.invalid", f"http://127.0.0.1:{server.port + 1}", "null"):
        assert send_request(server, path, Origin=origin, **headers).status == 403


def test_upload_is_rejected_by_declared_size(server):
    path = f"{server.path}session/any/upload/any"
    assert send_request(server, path, "POST", Content_Length="1000001").status == 413
    assert send_request(server, path, "POST", Transfer_Encoding="chunked").status == 411


def test_only_run_files_are_served(server):
    (draft := server.directory / "draft").mkdir()
    files = f"runs/{Workspace(server.directory, draft, 0).add_run('traits simulate', {}, draft).name}/files"
    paths = ["runs/../report.html", "runs/%2e%2e/all.zip", "static/../auth.py", "static/%2e%2e/auth.py"]
    for path in (*paths, f"{files}/.app/request.json", f"{files}/%2e%2e/{files.split('/')[1]}/.app/request.json"):
        assert send_request(server, server.path + path).status == 404


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="requires /proc/net")
def test_server_listens_only_on_loopback(server):
    sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = [local for _, local, _, state, *_ in sockets if state == "0A" and local.endswith(f":{server.port:04X}")]
    assert listening == [f"{int.from_bytes(socket.inet_aton('127.0.0.1'), sys.byteorder):08X}:{server.port:04X}"]
