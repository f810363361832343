"""The default number of threads, under schedulers and containers."""

import os

import pytest

from sewall.core import cpu_limits, start_workers


@pytest.fixture(autouse=True)
def cgroup_root(tmp_path, monkeypatch):
    """Simulate a node with 64 cores and no limits."""
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    for name in cpu_limits._SCHEDULER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(cpu_limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cpu_limits, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    return tmp_path


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 64),
        ({"SLURM_CPUS_PER_TASK": "3", "SLURM_CPUS_ON_NODE": "12"}, 3),
        ({"SLURM_CPUS_ON_NODE": "12"}, 12),
        ({"SLURM_CPUS_PER_TASK": "128"}, 64),
        ({"SLURM_CPUS_PER_TASK": "", "NSLOTS": "0"}, 64),
        ({"NCPUS": "5"}, 5),
    ],
)
def test_default_thread_count_follows_scheduler(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with start_workers(None) as workers:
        assert workers.count == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/job/step", {"job/cpu.max": "200000 100000\n", "job/step/cpu.max": "max 100000\n"}, 2),
        ("4:memory:/\n2:cpu,cpuacct:/pod", {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_available_cores_follow_cgroup_quota(cgroup_root, membership, files, expected):
    for name, content in (files | {"membership": membership}).items():
        (cgroup_root / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroup_root / name).write_text(content)
    assert cpu_limits.count_available_cores() == expected


def test_explicit_thread_count_overrides_scheduler(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    with start_workers(4) as workers:
        assert workers.count == 4
