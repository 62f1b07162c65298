import os

import pytest

from launcher.hardware.cpu import count_fast_cores, probe_cpu
from launcher.hardware.ram import Ram, probe_ram


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def siblings(*lists):
    return {
        f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": x
        for n, x in enumerate(lists)
    }


@pytest.mark.parametrize(
    ("files", "allowed", "cores"),
    [
        (siblings("0,2", "1,3", "0,2", "1,3"), {0, 1, 2, 3}, 2),
        (siblings("0,2", "1,3", "0,2", "1,3"), {0, 2}, 1),
        (siblings("0-1", "0-1", "2", "3") | {"sys/devices/cpu_atom/cpus": "2-3"}, {0, 1, 2, 3}, 1),
        (siblings("0-1", "0-1", "2", "3") | {"sys/devices/cpu_atom/cpus": "2-3"}, {2, 3}, 2),
        ({}, {0, 1, 2}, 3),
    ],
)
def test_cores_are_physical_fast_and_allowed(tmp_path, files, allowed, cores):
    write(tmp_path, files)
    assert count_fast_cores(allowed, tmp_path) == cores


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
    ],
)
def test_a_containers_quota_caps_the_threads(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    write(
        tmp_path, {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    )
    assert probe_cpu(tmp_path).cores == cores


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/a",
            {
                "memory.max": 1000,
                "memory.current": 900,
                "memory.stat": "active_file 100\ninactive_file 200",
                "a/memory.max": "max",
            },
        ),
        (
            "4:memory:/",
            {
                "memory/memory.limit_in_bytes": 1000,
                "memory/memory.usage_in_bytes": 900,
                "memory/memory.stat": "total_inactive_file 300",
            },
        ),
    ],
)
def test_a_containers_limit_caps_the_ram_and_cached_files_count_as_free(tmp_path, groups, files):
    write(
        tmp_path, {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    )
    assert probe_ram(tmp_path) == Ram(total_bytes=1000, free_bytes=400)
