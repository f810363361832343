"""Locks on file systems with and without ``flock``."""

import errno
import os
import subprocess
import sys

import pytest

from sewall import InputError
from sewall.core import locking, open_output

fcntl = pytest.importorskip("fcntl")

LEASE_DURATION = 0.5
HOLDER_SCRIPT = f"""
import errno, fcntl, os, socket, sys
from sewall.core import locking, open_output

def fail_flock(*_):
    raise OSError(int(sys.argv[2]), "flock is unsupported")

if int(sys.argv[2]):
    fcntl.flock = fail_flock
socket.gethostname, locking.LEASE_DURATION = lambda: "other-node", {LEASE_DURATION}
with open_output(sys.argv[1]):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("error_number", [0, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_lock_excludes_live_job_but_not_killed_job_on_other_node(tmp_path, monkeypatch, error_number):
    def fail_flock(*_):
        raise OSError(error_number, os.strerror(error_number))

    if error_number:
        monkeypatch.setattr(fcntl, "flock", fail_flock)
    monkeypatch.setattr(locking, "LEASE_DURATION", LEASE_DURATION)
    command = [sys.executable, "-c", HOLDER_SCRIPT, tmp_path, str(error_number)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"locked\n"
        with pytest.raises(InputError, match="Another run is writing"), open_output(tmp_path):
            pass
        holder.kill()
    with open_output(tmp_path) as output:
        assert output.path == tmp_path
