import os
import struct
import sys

import psutil
import pytest

from launcher.hardware.cpu import count_fast_cores, count_fast_windows_cores, probe_cpu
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


def capacities(*values):
    return {f"sys/devices/system/cpu/cpu{n}/cpu_capacity": x for n, x in enumerate(values)}


def core_records(*kinds, group=0):
    """Each kind is a count of cores, their efficiency class, and the threads of each."""
    records, first = b"", 0
    for count, efficiency_class, threads in kinds:
        for _ in range(count):
            core = struct.pack("<BB20xH", threads > 1, efficiency_class, 1)
            affinity = struct.pack("<QH6x", (1 << threads) - 1 << first, group)
            records += struct.pack("<II", 0, 48) + core + affinity
            first += threads
    return records


@pytest.mark.parametrize(
    ("records", "allowed", "is_amd", "cores"),
    [
        (core_records((8, 1, 2), (16, 0, 1)), range(32), False, 8),
        (core_records((8, 1, 2), (16, 0, 1)), range(4), False, 2),
        (core_records((8, 1, 2), (16, 0, 1)), range(16, 32), False, 16),
        (core_records((6, 2, 2), (8, 1, 1), (2, 0, 1)), range(22), False, 6),
        (core_records((6, 0, 2)), range(12), False, 6),
        (core_records((4, 1, 2), (8, 0, 2)), range(24), True, 12),
        (core_records((24, 0, 2)) + core_records((24, 0, 2), group=1), range(48), False, 48),
    ],
    ids=["hybrid", "two cores", "efficient alone", "three kinds", "even", "compact", "groups"],
)
def test_windows_cores_are_physical_fast_and_allowed(records, allowed, is_amd, cores):
    assert count_fast_windows_cores(records, allowed, is_amd) == cores


def test_this_machine_has_no_more_fast_cores_than_cores():
    cpu = probe_cpu()
    assert 1 <= cpu.cores <= psutil.cpu_count(logical=False)


@pytest.mark.parametrize(
    ("files", "allowed", "cores"),
    [
        (siblings("0,2", "1,3", "0,2", "1,3"), {0, 1, 2, 3}, 2),
        (siblings("0,2", "1,3", "0,2", "1,3"), {0, 2}, 1),
        (siblings("0-1", "0-1", "2", "3") | {"sys/devices/cpu_atom/cpus": "2-3"}, {0, 1, 2, 3}, 1),
        (siblings("0-1", "0-1", "2", "3") | {"sys/devices/cpu_atom/cpus": "2-3"}, {2, 3}, 2),
        ({}, {0, 1, 2}, 3),
        (capacities(400, 400, 400, 400, 1024, 1024, 1024, 1024), set(range(8)), 4),
        (capacities(300, 300, 870, 870, 870, 1024), set(range(6)), 4),
        (capacities(400, 400, 1024, 1024), {0, 1}, 2),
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
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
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
