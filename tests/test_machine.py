import os

import pytest
from helpers import write

from pipeline import machine

GIB = 1 << 30


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    return tmp_path


def test_without_limits_the_machine_is_ours(cgroups):
    write(cgroups / "membership", "0::/\n")
    write(cgroups / "cpu.max", "max 100000")
    write(cgroups / "memory.max", "max")
    assert machine.cpu_count() == len(os.sched_getaffinity(0)) and machine.free_memory() > GIB // 10


@pytest.mark.parametrize("limited", ["", "slurm", "slurm/job_7"])
def test_a_limit_on_our_own_group_or_any_above_it_holds(cgroups, limited):
    write(cgroups / "membership", "0::/slurm/job_7\n")
    write(cgroups / "other" / "memory.max", "1")
    write(cgroups / limited / "cpu.max", "50000 100000")
    write(cgroups / limited / "memory.max", str(100 * GIB + 5))
    write(cgroups / limited / "memory.stat", f"anon {100 * GIB}\nfile {GIB}\n")
    assert (machine.cpu_count(), machine.free_memory()) == (1, 5)


def test_version_one_groups(cgroups):
    write(cgroups / "membership", "5:cpu,cpuacct:/job\n4:memory:/job\n3:pids:/other\n")
    write(cgroups / "cpu,cpuacct/job/cpu.cfs_quota_us", "100000")
    write(cgroups / "cpu,cpuacct/job/cpu.cfs_period_us", "100000")
    write(cgroups / "memory/job/memory.limit_in_bytes", str(100 * GIB + 5))
    write(cgroups / "memory/job/memory.stat", f"total_rss {100 * GIB}\n")
    assert (machine.cpu_count(), machine.free_memory()) == (1, 5)
