"""The worker process of a run: calls the command's function in the run directory, and records progress and outcome."""

import _thread
import gc
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from sewall.app.workspace import WorkspaceRun
from sewall.core import InputError, acquire_lock, read_command, show_progress

_POLL_INTERVAL = 0.25  # seconds
_LOCK_TIMEOUT = 2.0  # seconds; the server holds the lock briefly whenever it polls the state
_CANCEL_TIMEOUT = 2.0  # seconds for clean-up after a cancel; a forced exit loses only unfinished batches

_progress_bars: dict[object, dict[str, Any]] = {}  # active loops, outermost first


def main() -> None:
    """Execute the run in the current directory, holding its lock."""
    run = WorkspaceRun(Path.cwd())
    gc.set_threshold(100_000)  # as the command line does
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with acquire_lock(run.lock_path, timeout=_LOCK_TIMEOUT):
        try:
            threading.Thread(target=_monitor_run, args=[run], daemon=True).start()
            state, lines = "finished", _call_command(run)
        except (InputError, OSError) as error:
            state, lines = "failed", [f"Error: {error}"]
        except KeyboardInterrupt:
            state, lines = "cancelled", []
        except Exception as error:
            traceback.print_exc()
            state, lines = "failed", [f"Error: the run failed with {error!r}. Its log has the traceback."]
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _exit_with_outcome(run, state, lines)


def _call_command(run: WorkspaceRun) -> list[str]:
    """Call the command's function, and return the summary lines of its result."""
    from sewall.formats import restrict_reads_to

    with show_progress(tracker=_track_progress), restrict_reads_to(run.directory):
        return list(read_command(run.command).import_function()(**run.arguments, out=".").summary())


def _track_progress(steps: Iterable[Any], total: int, label: str) -> Iterator[Any]:
    """Yield ``steps``, updating the progress bar that ``_monitor_run`` writes."""
    key, start_time = object(), time.time()
    try:
        _progress_bars[key] = bar = {"label": label, "done": 0, "total": total, "ends": None}
        for completed_count, step in enumerate(steps, 1):
            yield step
            bar.update(done=completed_count, ends=start_time + (time.time() - start_time) * total / completed_count)
    finally:
        del _progress_bars[key]


def _monitor_run(run: WorkspaceRun) -> None:
    """Write the progress file until a cancel is requested; then interrupt the main thread, and exit after a timeout."""
    last_written = None
    while not run.get_metadata_path("cancel").exists():
        if (bars := [dict(bar) for bar in list(_progress_bars.values())]) != last_written:
            with suppress(OSError):  # on Windows, replacing fails while the server reads the file
                run.write_metadata("progress", last_written := bars)
        time.sleep(_POLL_INTERVAL)
    _thread.interrupt_main()
    time.sleep(_CANCEL_TIMEOUT)
    _exit_with_outcome(run, "cancelled", [])


def _exit_with_outcome(run: WorkspaceRun, state: str, lines: list[str]) -> None:
    """Write ``outcome.json``, and end the process."""
    run.write_metadata("outcome", {"state": state, "lines": lines})
    os._exit(0)  # do not wait for threads that are inside a kernel


if __name__ == "__main__":
    main()
