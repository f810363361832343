"""Process setup, and the translation of exceptions into messages and exit statuses.

Everything else is imported inside ``main``, so that Ctrl-C during those imports is handled like any other.
"""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 1, 2, 130, 141

_INTERRUPTED_MESSAGE = "Stopped. The same command resumes the run."


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in ``arguments``, by default those of the process, and exit if it fails."""
    try:
        with _normalise_interrupts():
            _configure_process()
            _run_command(sys.argv[1:] if arguments is None else arguments)
    except BrokenPipeError:  # the reader of standard output, such as `head`, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_BROKEN_PIPE)
    except OSError as error:
        _exit_with(f"Error: {error}. Correct this and run the same command again; finished work is kept.", EXIT_FAILURE)
    except MemoryError:
        message = "Error: out of memory. Try fewer --threads or --rows, or a smaller input; finished work is kept."
        _exit_with(message, EXIT_FAILURE)
    except KeyboardInterrupt:
        _exit_with(_INTERRUPTED_MESSAGE, EXIT_INTERRUPTED)


def _configure_process() -> None:
    # sewall runs its own threads; those of the BLAS library would only busy-wait during start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At the default threshold, garbage collection of the libraries' long-lived objects takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot encode must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")


def _run_command(arguments: Sequence[str]) -> None:
    from cyclopts import CycloptsError

    from sewall.cli.parser import run_arguments
    from sewall.core import InputError

    try:
        run_arguments(arguments)
    except CycloptsError:  # Cyclopts has printed the message
        sys.exit(EXIT_BAD_INPUT)
    except InputError as error:
        _exit_with(f"Error: {error}", EXIT_BAD_INPUT)


@contextmanager
def _normalise_interrupts() -> Iterator[None]:
    """Make Ctrl-C end the block with ``KeyboardInterrupt``, wherever it arrives.

    An extension module that is interrupted while it loads raises another exception, such as ``ImportError``, and an
    interrupted callback or finaliser cannot raise at all.
    """
    received_signals: list[int] = []

    def handle_signal(signal_number: int, _frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            previous_hook(unraisable)
            return
        print(_INTERRUPTED_MESSAGE, file=sys.stderr, flush=True)
        os._exit(EXIT_INTERRUPTED)  # every file is written atomically

    previous_hook, sys.unraisablehook = sys.unraisablehook, handle_unraisable
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # only the main thread may set a handler
            signal.signal(signal.SIGINT, handle_signal)
    try:
        yield
    except Exception:
        if received_signals:
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = previous_hook
        if signal.getsignal(signal.SIGINT) is handle_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _exit_with(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
