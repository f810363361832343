"""Log messages and progress bars. The library prints nothing outside ``show_progress``.

The reporter is a context variable, which ``Workers`` passes to its tasks, so disabling it in one task or thread does
not affect any other.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

Tracker = Callable[[Iterable[Any], int, str], Iterator[Any]]  # has the signature of ``track_progress``

_LOG_INTERVAL = 30  # seconds


@dataclass(frozen=True)
class _Reporter:
    tracker: Tracker | None
    open_bars: ExitStack  # closed with the reporter, since an exception can leave a bar's generator suspended


_reporter: ContextVar[_Reporter | None] = ContextVar("reporter", default=None)
_is_requested = ContextVar("is_requested", default=False)  # whether any enclosing block enabled the output
_logged_messages: set[str] = set()


@contextmanager
def show_progress(enabled: bool = True, *, tracker: Tracker | None = None) -> Iterator[None]:
    """Print messages and the remaining time to standard error: bars on a terminal, lines in a notebook or a log.

    Parameters
    ----------
    enabled
        With False, suppress all output inside the block.
    tracker
        Receives each loop in place of the bars and lines.
    """
    with (
        ExitStack() as open_bars,
        _reporter.set(_Reporter(tracker, open_bars) if enabled else None),
        _is_requested.set(enabled or _is_requested.get()),
    ):
        yield


def log_message(message: str) -> None:
    """Print a line to standard error, inside ``show_progress``."""
    if _reporter.get() is not None:
        sys.stderr.write(f"{message}\n")


def log_once(message: str) -> None:
    """Print a notice about the installation once per process, also from a task whose own output is suppressed."""
    if _is_requested.get() and message not in _logged_messages:
        _logged_messages.add(message)
        sys.stderr.write(f"{message}\n")


def track_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield ``items``, of which there are ``total``, and report the progress under ``label``."""
    if (reporter := _reporter.get()) is None or not total:
        yield from items
    elif reporter.tracker is not None or not sys.stderr.isatty():
        yield from (reporter.tracker or _log_progress)(items, total, label)
    else:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
            reporter.open_bars.callback(bar.stop)
            yield from bar.track(items, total=total, description=escape(label))


def _log_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    start_time = last_log_time = monotonic()
    for completed_count, item in enumerate(items, 1):
        yield item
        now = monotonic()
        if now - last_log_time >= _LOG_INTERVAL and completed_count < total:
            remaining_seconds = (now - start_time) * (total - completed_count) / completed_count
            log_message(f"{label}: {completed_count:,} of {total:,}, {format_time_left(remaining_seconds)}")
            last_log_time = now


def format_time_left(seconds: float) -> str:
    """Format a remaining time in seconds, minutes or hours.

    >>> format_time_left(-3), format_time_left(42.4), format_time_left(600), format_time_left(9000)
    ('about 1 s left', 'about 42 s left', 'about 10 min left', 'about 2.5 h left')
    """
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s left"
    return f"about {seconds / 60:.0f} min left" if seconds < 6000 else f"about {seconds / 3600:.1f} h left"
