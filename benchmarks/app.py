"""Load times of the app's pages in Chromium, after start-up and while a run uses every core."""

import shutil
import subprocess
import sys
import tempfile
import time

from playwright.sync_api import Page, sync_playwright

OFFLINE_FLAGS = [
    f"--disable-{feature}" for feature in ("gpu", "quic", "background-networking", "component-update", "sync")
]


def time_page_load(page: Page, label: str, url: str, selector: str, start_time: float | None = None) -> None:
    """Print the seconds until ``selector`` appears at ``url``, from ``start_time`` or else from now."""
    start_time = start_time or time.perf_counter()
    page.goto(url)
    page.wait_for_selector(selector)
    print(f"{label}: {time.perf_counter() - start_time:.1f} s")


def measure_load_times(page: Page, workspace: str) -> None:
    command = [sys.executable, "-m", "sewall", "app", "--no-browser", "--workspace", workspace]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as app:
        try:
            url = app.stdout.readline().split()[-1]
            time_page_load(page, "From the command to the first page", url, "#runs p", start_time)
            time_page_load(page, "The first form", f"{url}?command=scenarios+run", "#preview .current")
            page.click("#example")
            page.wait_for_selector("#preview img")
            page.fill("#field_rows", "5000000")
            page.click("#run")
            page.wait_for_selector("#progress :text('left')")
            run_url = page.url
            time_page_load(page, "The start page during a run", url, ".runs a")
            time_page_load(page, "A form during a run", f"{url}?command=structure", "#preview .current")
            time_page_load(page, "The run's page", run_url, "#cancel")
            page.click("#cancel")
            page.wait_for_selector("#resume")
        finally:
            app.terminate()


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as directory:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        tab = browser.new_page()
        tab.set_default_timeout(300_000)
        measure_load_times(tab, directory)
