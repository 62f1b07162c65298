"""How many threads the engine can really run.

Each thread gets an equal share of the work, so one on an efficiency core holds the others back.
"""

import contextlib
import math
import os
import struct
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

from launcher.hardware.cgroups import cpu_quota
from launcher.hardware.machine import Cpu

# Of SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX: Size, EfficiencyClass, and the Mask and Group.
_CORE_RECORD = struct.Struct("<4xIxB22xQH")


def probe_cpu(root: Path = Path("/")) -> Cpu:
    if sys.platform == "linux":
        allowed = os.sched_getaffinity(0)
        cores, logical = count_fast_cores(allowed, root), len(allowed)
        if quota := cpu_quota(root):
            # Threads wait for each other at every layer, so one that is throttled stalls all.
            limit = max(1, math.floor(quota))
            return Cpu(min(cores, limit), min(logical, limit))
        return Cpu(cores, logical)
    if sys.platform == "win32":
        from runtime.win32.kernel32 import core_records

        cpus = psutil.Process().cpu_affinity()
        is_amd = "AuthenticAMD" in os.environ.get("PROCESSOR_IDENTIFIER", "")
        return Cpu(count_fast_windows_cores(core_records(), cpus, is_amd), len(cpus))
    logical = os.cpu_count() or 1
    return Cpu(count_fast_mac_cores() or psutil.cpu_count(logical=False) or logical, logical)


def count_fast_cores(allowed: set[int], root: Path) -> int:
    cpus = allowed - _cpu_list(root / "sys/devices/cpu_atom/cpus") or allowed
    capacities = {}
    for cpu in cpus:
        folder = root / f"sys/devices/system/cpu/cpu{cpu}"
        core = _cpu_list(folder / "topology/thread_siblings_list") or cpu
        capacities[core] = int(_text(folder / "cpu_capacity") or 1)
    # Arm's cores come in several sizes. Together, some work at the pace of their slowest.
    paces = enumerate(sorted(capacities.values(), reverse=True), 1)
    return max(paces, key=lambda pace: pace[0] * pace[1])[0]


def count_fast_windows_cores(records: bytes, allowed: Collection[int], is_amd: bool) -> int:
    """`allowed` numbers the processors within one group, and most machines have only one."""
    classes = [
        efficiency_class
        for efficiency_class, mask, group in _cores(records)
        if group or any(mask >> cpu & 1 for cpu in allowed)
    ]
    # A higher class is faster. AMD's compact cores are its full design, and count on Linux too.
    fast = len(classes) if is_amd else classes.count(max(classes, default=0))
    return max(1, min(fast, len(allowed)))


def count_fast_mac_cores() -> int:
    """Zero where the system does not tell."""
    with contextlib.suppress(OSError, ValueError):
        asking = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
        return int(subprocess.run(asking, capture_output=True).stdout)
    return 0


def _cores(records: bytes) -> Iterator[tuple[int, int, int]]:
    offset = 0
    while offset < len(records):
        size, efficiency_class, mask, group = _CORE_RECORD.unpack_from(records, offset)
        yield efficiency_class, mask, group
        offset += size


def _cpu_list(path: Path) -> frozenset[int]:
    """Reads the kernel's "0-3,8" form. A missing file lists none."""
    spans = [span.split("-") for span in _text(path).split(",") if span]
    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
