"""A job's share of a node, from made-up cgroup files and Slurm's variables."""

import os

import pytest
from backends.scripts import write_files

from ddf_core.runtime import resources

GB = 2**30
VERSION_2 = {
    "proc/self/cgroup": "0::/slurm/job/step\n",
    "sys/fs/cgroup/slurm/job/step/cpu.max": "max 100000\n",
    "sys/fs/cgroup/slurm/job/step/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job/cpu.max": "250000 100000\n",
    "sys/fs/cgroup/slurm/job/memory.max": f"{4 * GB}\n",
}
VERSION_1 = {
    "proc/self/cgroup": "4:memory:/job\n2:cpu,cpuacct:/job\n1:name=systemd:/\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "50000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": f"{GB}\n",
}
CONTAINER = {"proc/self/cgroup": "0::/seen/from/outside\n", "sys/fs/cgroup/memory.max": f"{2 * GB}\n"}


@pytest.mark.parametrize(
    ("files", "variables", "cpus", "memory"),
    [
        ({}, {}, 16, 256 * GB),
        (VERSION_2, {}, 3, 4 * GB),
        (VERSION_1, {}, 2, GB),
        (CONTAINER, {}, 16, 2 * GB),
        ({}, {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_CPU": "2048"}, 4, 8 * GB),
        ({}, {"SLURM_CPUS_ON_NODE": "64", "SLURM_MEM_PER_NODE": "1024"}, 16, GB),
        ({}, {"SLURM_MEM_PER_NODE": "0"}, 16, 256 * GB),
        (VERSION_2, {"SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_NODE": "1024"}, 3, GB),
    ],
)
def test_the_tightest_limit_wins(files, variables, cpus, memory, tmp_path, monkeypatch):
    write_files(tmp_path, files)
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(resources.os, "sysconf", {"SC_PHYS_PAGES": 256 * GB, "SC_PAGE_SIZE": 1}.get)
    assert (resources.usable_cpus(), resources.usable_memory()) == (cpus, memory)
