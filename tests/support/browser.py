"""Helpers that start the app's server and operate its pages with Playwright."""

import subprocess
import sys
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.sync_api import expect

from sewall.app.workspace import WorkspaceRun


@contextmanager
def start_server(workspace):
    options = ["--no-browser", "--workspace", workspace, "--upload-limit", "1"]
    with subprocess.Popen([sys.executable, "-m", "sewall", "app", *options], stdout=subprocess.PIPE, text=True) as app:
        try:
            url = app.stdout.readline().split()[-1]
            url_parts = urlsplit(url)
            yield SimpleNamespace(
                url=url,
                host=url_parts.netloc,
                port=url_parts.port,
                path=url_parts.path,
                directory=workspace,
                process=app,
            )
        finally:
            app.terminate()


def open_form(page, server, command):
    page.goto(f"{server.url}?{urlencode({'command': command})}")
    page.wait_for_selector("#preview .current")


def upload_files(page, field, files):
    payloads = [
        {"name": name, "mimeType": "", "buffer": content.encode() if isinstance(content, str) else content}
        for name, content in files.items()
    ]
    page.set_input_files(f"#field_{field}", payloads)


def upload_and_wait(page, field, files):
    upload_files(page, field, files)
    page.wait_for_selector(f"#files_{field} .file-summary")


def drop_path(page, field, path):
    """Drag a file or directory of the file system onto ``field``, through the DevTools protocol."""
    box = page.locator(f".field[data-name={field}] .input-group").bounding_box()
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for event in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event, "x": box["x"] + 99, "y": box["y"] + 9, "data": data})
    session.detach()


def open_more_options(page):
    page.locator("#more").evaluate("summary => summary.parentElement.open = true")


def fill_fields(page, **options):
    open_more_options(page)
    for name, value in options.items():
        page.fill(f"#field_{name}", str(value))


def get_cell(page, table, column, line_number):
    return page.locator(f"#editor_{table}").get_by_label(f"{column}, line {line_number}", exact=True)


def expect_column(page, table, column, expected_values):
    cells = page.locator(f"#editor_{table} input[aria-label^='{column}, line']")
    expect(cells).to_have_count(len(expected_values))
    for index, value in enumerate(expected_values):
        expect(cells.nth(index)).to_have_value(value)


def paste_text(cell, text):
    cell.focus()
    cell.evaluate(
        """(cell, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            cell.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
        }""",
        text,
    )


def submit_form(page, server, **options):
    fill_fields(page, **options)
    page.click("#run")
    page.wait_for_url("**/?run=*")
    return WorkspaceRun(server.directory / parse_qs(urlsplit(page.url).query)["run"][0])


def wait_for_final_state(page):
    return page.locator("#actions .state:not(.running)").inner_text()


def download_results(page, directory):
    with page.expect_download() as download_info:
        page.get_by_text("Download all").click()
    with zipfile.ZipFile(download_info.value.path()) as archive:
        archive.extractall(directory)
    (extracted_directory,) = directory.iterdir()
    return extracted_directory
