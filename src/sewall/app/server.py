"""The HTTP server on 127.0.0.1: the Shiny app, reports and downloads, behind token authentication."""

import importlib
import os
import secrets
import signal
import socket
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import uvicorn
from shiny import App, Inputs, Outputs, Session, reactive, ui
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse
from starlette.routing import Mount, Route

from sewall.app.auth import TokenAuthMiddleware
from sewall.app.background import LIBRARY_EXECUTOR
from sewall.app.draft_storage import open_scratch_directory
from sewall.app.forms import build_form
from sewall.app.messages import translate_report
from sewall.app.pages import form_page, run_page, start_page
from sewall.app.registry import ANALYSES
from sewall.app.workspace import Workspace, WorkspaceRun

_HOST = "127.0.0.1"
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def run_server(directory: Path, port: int, upload_limit: int, browser: bool) -> None:
    """Serve the workspace ``directory`` until interrupted. Port 0 selects a free one. ``upload_limit`` is in bytes."""
    directory.mkdir(parents=True, exist_ok=True)
    with (
        socket.create_server((_HOST, port)) as listener,
        open_scratch_directory(directory) as scratch_directory,
    ):
        workspace, token = Workspace(directory, scratch_directory, upload_limit), secrets.token_urlsafe(24)
        port = listener.getsockname()[1]
        application = TokenAuthMiddleware(
            _build_application(workspace, token), token=token, port=port, upload_limit=upload_limit
        )
        url = f"http://{_HOST}:{port}/{token}/"
        print(f"sewall is at {url}\nRuns are stored in {directory}. Ctrl-C stops the app, but not a run.", flush=True)
        if browser:
            _open_in_browser(url, workspace.scratch_directory / "open.html")
        LIBRARY_EXECUTOR.submit(importlib.import_module, "sewall.app.previews")  # ready before the first preview
        config = uvicorn.Config(application, log_level="warning", lifespan="off", timeout_graceful_shutdown=2)
        server = uvicorn.Server(config)
        _install_shutdown_handlers(server)
        with suppress(KeyboardInterrupt):
            server.run([listener])
        LIBRARY_EXECUTOR.shutdown()  # completes the queued edits


def _install_shutdown_handlers(server: uvicorn.Server) -> None:
    """Shut down cleanly on SIGTERM and SIGHUP, so that open forms are stored or deleted."""
    for signal_number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(signal_number) == signal.SIG_DFL and threading.current_thread() is threading.main_thread():
            signal.signal(signal_number, server.handle_exit)


def _open_in_browser(url: str, redirect_path: Path) -> None:
    """Open ``url`` through a private redirect file, since other users could read its token in process arguments."""
    redirect_path.write_text(f'<meta http-equiv="refresh" content="0; url={url}"><a href="{url}">Open sewall</a>')
    threading.Thread(target=webbrowser.open, args=[redirect_path.as_uri()], daemon=True).start()


def _build_application(workspace: Workspace, token: str) -> Starlette:
    """Build the ASGI application, with all routes mounted under ``token``."""

    def build_page(request: Request) -> ui.Tag:
        query = request.query_params
        if query.get("command") in ANALYSES:
            return form_page.build_layout(query["command"], workspace)
        run = workspace.find_run(query.get("run"))
        return run_page.build_layout(run) if run else start_page.build_layout(workspace)

    def register_handlers(inputs: Inputs, _: Outputs, session: Session) -> None:
        with reactive.isolate():
            query: Mapping[str, str] = QueryParams(session.clientdata.url_search().removeprefix("?"))
        if query.get("command") in ANALYSES:
            form_page.register_handlers(inputs, session, workspace, query)
        elif run := workspace.find_run(query.get("run")):
            run_page.register_handlers(inputs, session, workspace, run)
        else:
            start_page.register_handlers(inputs, workspace)

    def get_requested_run(request: Request) -> WorkspaceRun:
        if not (run := workspace.find_run(request.path_params["run"])):
            raise HTTPException(404)
        return run

    def send_report(request: Request) -> HTMLResponse:
        if not (run := get_requested_run(request)).report_path.is_file():
            raise HTTPException(404)
        page = translate_report(run.report_path.read_text(encoding="utf-8"), build_form(run.command))
        return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})

    def send_file(request: Request) -> FileResponse:
        run, path = get_requested_run(request), Path(request.path_params["path"])
        if path not in run.list_files():
            raise HTTPException(404)
        return FileResponse(run.directory / path, filename=path.name, media_type="application/octet-stream")

    def send_archive(request: Request) -> FileResponse:
        run, archive = get_requested_run(request), workspace.scratch_directory / f"{secrets.token_hex(8)}.zip"
        run.write_archive(archive)
        return FileResponse(archive, filename=f"{run.name}.zip", background=BackgroundTask(os.remove, archive))

    shiny_app = App(build_page, register_handlers, static_assets={"/static": Path(__file__).parent / "static"})
    routes = [
        Route("/runs/{run}/report.html", send_report),
        Route("/runs/{run}/all.zip", send_archive),
        Route("/runs/{run}/files/{path:path}", send_file),
        Mount("/", shiny_app),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)])
