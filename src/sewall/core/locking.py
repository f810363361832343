"""Exclusive locks that do not outlive a killed process, on local and network file systems."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LEASE_DURATION = 10.0  # seconds without a heartbeat after which another process may take a lease

_HEARTBEATS_PER_LEASE = 10
_FLOCK_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class LockHeldError(Exception):
    """Another process holds the lock."""


@contextmanager
def acquire_lock(path: Path, *, timeout: float = 0, wait_for_expiry: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on ``path``, or raise ``LockHeldError``.

    The lock is ``flock``, which the kernel releases when its process dies. On a file system without ``flock`` it is a
    lease, renewed by a heartbeat, which expires ``LEASE_DURATION`` seconds after its process dies on any host.

    Parameters
    ----------
    path
        The lock file. Its directory is created if necessary.
    timeout
        Seconds to wait for the holder to release the lock.
    wait_for_expiry
        Whether also to wait long enough for the lease of a dead process on another host to expire.
    """
    import filelock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock: filelock.BaseFileLock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        try:
            lock.acquire(timeout=timeout)
        except OSError as error:
            if error.errno not in _FLOCK_UNSUPPORTED:
                raise
            lock = filelock.SoftFileLease(
                path.with_suffix(".lease"),
                lease_duration=LEASE_DURATION,
                heartbeat_interval=LEASE_DURATION / _HEARTBEATS_PER_LEASE,
            )
            lock.acquire(timeout=timeout + 1.5 * LEASE_DURATION * wait_for_expiry)
    except filelock.Timeout:
        raise LockHeldError(path) from None
    try:
        yield
    finally:
        lock.release()
