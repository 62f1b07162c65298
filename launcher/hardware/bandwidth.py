"""Measures how fast this machine's cores read RAM, which sets the speed of what runs on them."""

import contextlib
import json
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from launcher.hardware.machine import Cpu, Machine
from launcher.hardware.ram import probe_ram
from launcher.storage import cache_folder, write_json
from launcher.units import MIB

# Past the largest desktop processor's cache.
_BYTES = 256 * MIB
_PASSES = 3
# Below this, overheads set a model's speed, and measuring would take longer than loading it.
_LEAST_MODEL_BYTES = 100 * MIB
_KEPT_S = 30 * 24 * 3600
# A figure that was taken while other programs had the cores is soon taken again.
_KEPT_WHEN_BUSY_S = 600
_IDLE_SHARE = 0.8
_LEAST_BYTES_PER_S, _MOST_BYTES_PER_S = 1e8, 1e13


def with_bandwidth(machine: Machine, model_bytes: int) -> Machine:
    if model_bytes < _LEAST_MODEL_BYTES:
        return machine
    cpu, ram, path = machine.cpu, probe_ram(), cache_folder() / "bandwidth.json"
    identity = [platform.node(), platform.machine(), cpu.cores, ram.total_bytes // MIB]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        kept = json.loads(path.read_bytes())
        rates = float(kept["one_core"]), float(kept["all_cores"])
        are_possible = all(_LEAST_BYTES_PER_S < rate < _MOST_BYTES_PER_S for rate in rates)
        if kept["machine"] == identity and time.time() < kept["until"] and are_possible:
            return _having(machine, *rates)
    if ram.free_bytes < 4 * _BYTES:
        return machine
    try:
        (one_core, _), (all_cores, was_idle) = _measure(cpu)
    except (MemoryError, RuntimeError):
        # A limit on memory or threads. The load will explain it.
        return machine
    until = time.time() + (_KEPT_S if was_idle else _KEPT_WHEN_BUSY_S)
    with contextlib.suppress(OSError):
        figures = {"one_core": one_core, "all_cores": all_cores}
        write_json(path, {"machine": identity, "until": until, **figures})
    return _having(machine, one_core, all_cores)


def _having(machine: Machine, one_core: float, all_cores: float) -> Machine:
    return replace(
        machine, cpu=replace(machine.cpu, core_bytes_per_s=one_core, ram_bytes_per_s=all_cores)
    )


def _measure(cpu: Cpu) -> list[tuple[float, bool]]:
    """For one core and for all: the best pass's bytes a second, and whether it had the cores."""
    # It takes a tenth of a second and 20 MB, which few starts need.
    import numpy as np

    data = np.ones(_BYTES // 8, np.int64)

    def timed(threads: int) -> tuple[float, bool]:
        parts = np.array_split(data, threads)
        started_at, used_s = time.perf_counter(), time.process_time()
        list(pool.map(np.max, parts))
        took_s = time.perf_counter() - started_at
        return _BYTES / took_s, time.process_time() - used_s >= took_s * threads * _IDLE_SHARE

    with ThreadPoolExecutor(cpu.cores) as pool:
        return [max(timed(threads) for _ in range(_PASSES)) for threads in (1, cpu.cores)]
