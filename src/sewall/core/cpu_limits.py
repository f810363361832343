"""The number of cores that the process is allowed to use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Set by Slurm, PBS, Grid Engine and LSF to the number of cores allocated to the job.
_SCHEDULER_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")


def count_available_cores() -> int:
    """Return the smallest of the CPU affinity, the batch scheduler's allocation and the container's CPU quota."""
    allocations = [int(value) for name in _SCHEDULER_VARIABLES if (value := os.environ.get(name, "")).isdecimal()]
    return min(count for count in (os.process_cpu_count() or 1, *allocations, *_read_cgroup_quotas()) if count > 0)


def _read_cgroup_quotas() -> Iterator[int]:
    """Yield the CPU quotas of the process's control group and its ancestors, in cores, rounded up."""
    memberships = _CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if _CGROUP_MEMBERSHIP_FILE.is_file() else []
    for _, controllers, group_name in (line.split(":", 2) for line in memberships):
        if not controllers:  # cgroup v2
            root, file_names = _CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, file_names = _CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for directory in (root / ancestor for ancestor in (group, *group.parents)):
            with suppress(OSError, ValueError):  # a group without a quota has no file, or the value "max" or -1
                quota, period = " ".join((directory / name).read_text() for name in file_names).split()
                yield math.ceil(int(quota) / int(period))
