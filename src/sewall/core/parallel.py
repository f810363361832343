"""Thread parallelism: tasks of fixed size are submitted to an executor, and their results are collected in order."""

import contextvars
import functools
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from threadpoolctl import ThreadpoolController

from sewall.core.cpu_limits import count_available_cores
from sewall.core.errors import validate_integer_range

_MAX_THREAD_COUNT = 4096

_thread_state = threading.local()  # a worker's ``shutdown_event`` is set when its run ends


def limit_blas_threads() -> AbstractContextManager[object]:
    """Restrict the loaded BLAS libraries to one thread, until the returned context exits."""
    limiter: AbstractContextManager[object] = _find_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")
    return limiter


@functools.lru_cache(maxsize=1)
def _find_thread_pools(_module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries. That takes longer than a small fit, so it is repeated only after an import."""
    return ThreadpoolController()


def raise_if_cancelled() -> None:
    """Raise ``CancelledError`` in a worker whose run has ended.

    Ctrl-C reaches only the main thread, so a long task calls this between its steps.
    """
    if (shutdown_event := getattr(_thread_state, "shutdown_event", None)) and shutdown_event.is_set():
        raise CancelledError


@dataclass(frozen=True)
class Workers:
    """A pool of ``count`` threads. Without an executor, tasks run in the calling thread."""

    executor: Executor | None = None
    count: int = 1

    def map[Task, Result](self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Generator[Result]:
        """Yield ``function(task)`` for each task, in order. At most two tasks per thread run ahead, to bound memory."""
        if self.executor is None:
            for task in tasks:
                raise_if_cancelled()
                yield function(task)
            return
        futures: deque[Future[Result]] = deque()
        for task in tasks:
            futures.append(self.executor.submit(contextvars.copy_context().run, function, task))
            if len(futures) > 2 * self.count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()

    def run_all[Task](self, function: Callable[[Task], object], tasks: Iterable[Task]) -> None:
        """Call ``function`` on each task for its side effects."""
        deque(self.map(function, tasks), maxlen=0)


@contextmanager
def start_workers(threads: int | None) -> Iterator[Workers]:
    """Start ``threads`` threads; by default, one for each core that the process is allowed to use."""
    thread_count = count_available_cores() if threads is None else threads
    validate_integer_range("The number of threads", thread_count, 1, _MAX_THREAD_COUNT)
    shutdown_event = threading.Event()

    def initialise_thread() -> None:
        _thread_state.shutdown_event = shutdown_event

    executor = ThreadPoolExecutor(thread_count, initializer=initialise_thread) if thread_count > 1 else None
    # The summation order of a multithreaded matrix product depends on the number of threads.
    with limit_blas_threads():
        try:
            yield Workers(executor, thread_count)
        finally:
            shutdown_event.set()
            if executor is not None:
                executor.shutdown(cancel_futures=True)


def split_into_batches(item_count: int, batch_size: int) -> list[slice]:
    """Split ``range(item_count)`` into slices of ``batch_size`` items. The last may be shorter."""
    return [slice(start, min(start + batch_size, item_count)) for start in range(0, item_count, batch_size)]
