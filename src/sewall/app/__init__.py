"""The browser app. Its forms are made from the signatures and docstrings of the functions behind the commands."""

from importlib.util import find_spec
from pathlib import Path

from sewall.core import InputError, validate_integer_range

WORKSPACE = "~/sewall-runs"
UPLOAD_LIMIT = 2000  # MB


def serve(
    workspace: str | Path = WORKSPACE,
    *,
    port: int | None = None,
    upload_limit: int = UPLOAD_LIMIT,
    browser: bool = True,
) -> None:
    """Print the app's URL, and serve it on this computer until Ctrl-C.

    Parameters
    ----------
    workspace
        The directory that stores the runs.
    port
        The port on 127.0.0.1. By default, any free port.
    upload_limit
        The largest upload or unpacked zip, in MB.
    browser
        Open the URL in the default browser.
    """
    if find_spec("shiny") is None:
        raise InputError('The app needs the package shiny. In sewall\'s directory, run: pip install ".[app]"')
    validate_integer_range("The port", port or 0, 0, 65535)
    validate_integer_range("The upload limit", upload_limit, 1, 10**6)
    from sewall.app.server import run_server

    run_server(Path(workspace).expanduser().resolve(), port or 0, upload_limit * 10**6, browser)
