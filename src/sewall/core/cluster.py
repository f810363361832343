"""Execution of batches on a Dask cluster, whose workers may join and leave, and need no shared file system."""

import functools
import hashlib
import pickle
import queue
import time
import uuid
import weakref
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from sewall import __version__
from sewall.core.errors import InputError, format_count
from sewall.core.progress import log_message

if TYPE_CHECKING:
    import distributed

type Cluster = str | distributed.Client | distributed.deploy.Cluster  # a string is a scheduler's address

_CONNECT_TIMEOUT = 10  # seconds
_POLL_INTERVAL = 1  # seconds
_MAX_ATTEMPTS = 3  # per batch; within each attempt, Dask retries on several workers

# At each client's last poll. A command that maps many short lists of batches then logs its capacity only once.
_thread_counts: weakref.WeakKeyDictionary[distributed.Client, int] = weakref.WeakKeyDictionary()


@contextmanager
def connect_cluster(cluster: Cluster) -> Iterator[distributed.Client]:
    """Yield a client of ``cluster``. A client that the caller passed in is not closed."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            '--cluster needs Dask, which is not installed. In the directory of sewall, run: pip install ".[cluster]"'
        ) from None
    if isinstance(cluster, distributed.Client):
        yield cluster
        return
    try:
        client = distributed.Client(cluster, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{cluster}' ({error}). Give the address that the scheduler printed, "
            "such as tcp://login1:8786."
        ) from None
    try:
        yield client
    finally:
        client.close()


def map_as_completed[Result](
    client: distributed.Client, function: Callable[[int], Result], batch_indices: Iterable[int]
) -> Generator[tuple[int, Result]]:
    """Yield ``(batch_index, function(batch_index))`` in order of completion, so that a lost worker delays no other
    batch.
    """
    import cloudpickle
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    # As a separate task, the function is sent once, and the scheduler can resend it if all workers are lost.
    payload = client.submit(bytes, cloudpickle.dumps(function), key=f"sewall-work-{uuid.uuid4().hex}")
    run_batch, capacity = _create_remote_task(_compute_build_id()), _CapacityMonitor(client)
    pending, attempt_counts = deque(batch_indices), Counter[int]()
    running: dict[distributed.Future[Result], int] = {}
    completed: queue.SimpleQueue[distributed.Future[Result]] = queue.SimpleQueue()
    try:
        while pending or running:
            free_slot_count = 2 * capacity.get_thread_count() + 2 - len(running)
            for batch_index in [pending.popleft() for _ in range(min(free_slot_count, len(pending)))]:
                running[future := client.submit(run_batch, payload, batch_index, pure=False)] = batch_index
                future.add_done_callback(completed.put)
            try:
                batch_index = running.pop(future := completed.get(timeout=_POLL_INTERVAL))
                yield batch_index, future.result()
            except queue.Empty:
                pass
            except KilledWorker:  # with short job time limits, a valid batch can lose several workers
                attempt_counts[batch_index] += 1
                if attempt_counts[batch_index] == _MAX_ATTEMPTS:
                    raise ChildProcessError(f"workers keep dying on batch {batch_index}; their logs say why") from None
                pending.append(batch_index)
    except Exception as error:  # the exception for a lost scheduler depends on the operation in progress
        if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
            raise _create_connection_error() from None
        raise
    finally:
        for future in (*running, payload):
            future.release()


class _CapacityMonitor:
    """Polls the number of threads in the cluster, and logs when it becomes zero or positive."""

    def __init__(self, client: distributed.Client) -> None:
        self._client, self._thread_count, self._next_poll_time = client, _thread_counts.get(client, -1), 0.0

    def get_thread_count(self) -> int:
        if time.monotonic() >= self._next_poll_time:
            if self._client.status != "running":
                raise _create_connection_error()
            thread_count = sum(self._client.nthreads().values())
            if thread_count == 0 != self._thread_count:
                log_message("The cluster has no workers. Waiting for some to join.")
            elif thread_count > 0 >= self._thread_count:
                log_message(f"The cluster has {format_count(thread_count, 'thread')}.")
            self._thread_count, self._next_poll_time = thread_count, time.monotonic() + _POLL_INTERVAL
            _thread_counts[self._client] = thread_count
        return self._thread_count


def _create_connection_error() -> ConnectionError:
    return ConnectionError("the Dask scheduler no longer answers")


def _create_remote_task(build_id: str) -> Callable[[bytes, int], Any]:
    """Return the task that a worker runs for each batch, after checking that it has the same ``build_id``.

    A nested function is pickled by value, so the scheduler needs no sewall, and a worker can report that it lacks it.
    """

    def run_sewall_batch(payload: bytes, batch_index: int) -> Any:
        import socket

        try:
            from sewall.core import cluster

            installed = f"sewall {cluster._compute_build_id()}"
        except ImportError as error:
            installed = f"no usable sewall ({error})"
        if installed != f"sewall {build_id}":
            raise OSError(
                f"a worker on {socket.gethostname()} has {installed}, but every worker needs sewall {build_id}, as here"
            )
        return cluster._load_function(payload)(batch_index)

    return run_sewall_batch


@functools.cache
def _compute_build_id() -> str:
    """Return the version and a hash of the source, since two checkouts of one version may simulate differently."""
    root = Path(__file__).parents[1]
    sources = sorted(file.read_text(encoding="utf-8") for file in root.rglob("*.py"))
    return f"{__version__} (code {hashlib.sha256(''.join(sources).encode()).hexdigest()[:8]})"


@functools.lru_cache(maxsize=1)
def _load_function(payload: bytes) -> Any:
    """Unpickle the batch function on a worker, once per run."""
    threadpool_limits(1, user_api="blas")  # gives the same summation order as local threads
    try:
        return pickle.loads(payload)
    except ImportError as error:
        raise OSError(f"a worker cannot import what the simulator needs ({error})") from None
