"""How many threads the engine can really run."""

import math
import os
import sys
from pathlib import Path

import psutil

from launcher.hardware.cgroups import cpu_quota
from launcher.hardware.machine import Cpu


def probe_cpu(root: Path = Path("/")) -> Cpu:
    if sys.platform == "linux":
        allowed = os.sched_getaffinity(0)
        cores, logical = count_fast_cores(allowed, root), len(allowed)
        if quota := cpu_quota(root):
            # Threads wait for each other at every layer, so one that is throttled stalls all.
            limit = max(1, math.floor(quota))
            return Cpu(min(cores, limit), min(logical, limit))
        return Cpu(cores, logical)
    logical = os.cpu_count() or 1
    if sys.platform == "win32":
        logical = len(psutil.Process().cpu_affinity())
    return Cpu(min(psutil.cpu_count(logical=False) or logical, logical), logical)


def count_fast_cores(allowed: set[int], root: Path) -> int:
    # Intel's efficiency cores hold the others back, because each thread gets an equal share.
    cpus = allowed - _cpu_list(root / "sys/devices/cpu_atom/cpus") or allowed
    folder = root / "sys/devices/system/cpu"
    return len(
        {_cpu_list(folder / f"cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in cpus}
    )


def _cpu_list(path: Path) -> frozenset[int]:
    """Reads the kernel's "0-3,8" form. A missing file lists none."""
    try:
        spans = [span.split("-") for span in path.read_text().strip().split(",") if span]
    except OSError:
        return frozenset()
    return frozenset(cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1))
