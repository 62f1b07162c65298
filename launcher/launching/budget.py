"""One budget of memory for all the residents of a server.

A probe shows what they have taken so far. What their plans let them take later is held back too.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Collection, Hashable
from concurrent.futures import wait
from dataclasses import dataclass, field, replace

import psutil

from launcher.hardware.machine import Machine
from launcher.hardware.ram import probe_ram
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.residents import make_plan
from launcher.planning.verdict import RAM_RESERVE_BYTES
from runtime.host.engine_host import EngineHost
from runtime.protocol import CPU
from runtime.serving.config import Eviction, Footprint


@dataclass(eq=False)
class Share:
    """One resident's part, from the start of its process to the end."""

    budget: "MemoryBudget"
    key: Hashable
    eviction: Eviction | None
    host: EngineHost | None = None
    plan: Plan | None = None
    _earlier: list[EngineHost] = field(default_factory=list)

    def wait_for_turn(self) -> None:
        """Processes start together, but each plans only when those before it have loaded."""
        wait([host.loaded for host in self._earlier])
        self._earlier.clear()

    def available(self, probed: Machine) -> Machine:
        return probed.less(self.budget.untaken_bytes(apart_from=self))

    def make_room(self, inputs: PlanInputs) -> bool:
        """Has one resident leave, if this one would otherwise run worse than it could."""
        if not self.eviction:
            return False
        evictable = self.eviction.evictable()
        others = [share for share in self.budget.shares if share.key in evictable]
        in_the_way = residents_in_the_way(inputs, {x.key: x.planned_bytes for x in others})
        return in_the_way is not None and self.eviction.make_room(in_the_way)

    @property
    def planned_bytes(self) -> Counter[str]:
        if not self.plan:
            return Counter()
        sizes = Counter({device.name: device.use.total_bytes for device in self.plan.devices})
        return sizes + Counter({CPU: self.plan.spec.saved_ram_bytes})

    @property
    def untaken_bytes(self) -> Counter[str]:
        if not (self.plan and self.host and self.host.ready):
            return self.planned_bytes
        *gpus, ram = self.plan.devices
        # The system counts a mapped file's pages as free.
        mapped = ram.use.weights_bytes if self.plan.spec.mmap and not self.plan.spec.mlock else 0
        taken = max(0, _resident_set_bytes(self.host.pid) - mapped)
        sizes = Counter({gpu.name: gpu.scratch_bytes for gpu in gpus})
        return sizes + Counter({CPU: self.planned_bytes[CPU] - taken})


class MemoryBudget:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shares: list[Share] = []

    @property
    def shares(self) -> list[Share]:
        with self._lock:
            self._shares = [x for x in self._shares if not (x.host and x.host.ended.done())]
            return self._shares[:]

    def new_share(self, key: Hashable, eviction: Eviction | None) -> Share:
        share = Share(self, key, eviction, _earlier=[x.host for x in self.shares if x.host])
        with self._lock:
            self._shares.append(share)
        return share

    def untaken_bytes(self, apart_from: Share | None = None) -> Counter[str]:
        return sum((x.untaken_bytes for x in self.shares if x is not apart_from), Counter())

    def spare_ram_bytes(self) -> int:
        return max(0, probe_ram().free_bytes - self.untaken_bytes()[CPU] - RAM_RESERVE_BYTES)

    def footprint(self, key: Hashable) -> Footprint:
        if not (plan := next((x.plan for x in self.shares if x.key == key), None)):
            return Footprint()
        *gpus, ram = plan.devices
        vram_bytes = sum(gpu.use.total_bytes for gpu in gpus)
        return Footprint(ram.use.total_bytes, vram_bytes, plan.computes_on_cpu)


def residents_in_the_way(
    inputs: PlanInputs, held_bytes: dict[Hashable, Counter[str]]
) -> Collection[Hashable] | None:
    """Those of which one should leave. None if it would not fit even without them all."""
    if not held_bytes:
        return ()

    def plan_with_back(devices: Collection[str]) -> Plan:
        back = {x: -sum(held[x] for held in held_bytes.values()) for x in devices}
        return make_plan(replace(inputs, machine=inputs.machine.less(back)))

    gpus = [gpu.name for gpu in inputs.machine.gpus]
    if (alone := plan_with_back([*gpus, CPU])).problem:
        return None
    if _is_as_good(make_plan(inputs), alone):
        return ()
    if _is_as_good(plan_with_back(gpus), alone):
        return [key for key, held in held_bytes.items() if any(held[gpu] for gpu in gpus)]
    return [*held_bytes]


def _is_as_good(plan: Plan, alone: Plan) -> bool:
    def overdrawn(each: Plan) -> int:
        used = (device for device in each.devices if device.use.total_bytes)
        return sum(device.spare_bytes < device.reserve_bytes for device in used)

    return (
        not plan.problem
        and plan.spec.context_tokens >= alone.spec.context_tokens
        and plan.gpu_weights_bytes >= alone.gpu_weights_bytes
        # It is as much of the reserve as the plan leaves.
        and plan.devices[-1].reserve_bytes >= alone.devices[-1].reserve_bytes
        and overdrawn(plan) <= overdrawn(alone)
    )


def _resident_set_bytes(pid: int | None) -> int:
    """With its children: a wrapper, or a virtual environment on Windows, starts the real engine."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(x.memory_info().rss for x in (process, *process.children(recursive=True)))
    return 0
