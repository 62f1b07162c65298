"""Notices a load that Windows has let overflow from a GPU into RAM, where others would refuse it.

Nothing fails, and no driver says so: the model is only many times slower.
"""

import platform
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from launcher.hardware.cards import Card
from launcher.hardware.machine import Gpu
from launcher.hardware.nvidia import NvidiaProbe, card_of
from launcher.planning.plan import Plan
from launcher.planning.verdict import DevicePlan
from launcher.units import GIB, MIB, size_text
from runtime.protocol import RPC, Loaded

# WSL uses the driver of Windows.
DRIVER_CAN_SPILL = sys.platform == "win32" or "microsoft" in platform.release().lower()
# The driver's figures move with other programs too.
DRIVER_TOLERANCE_BYTES = 256 * MIB
# With more than this left, the card's use can have grown too little only because another
# program let memory go.
_ROOMY_BYTES = 2 * GIB
_FULL_BYTES = 384 * MIB


@dataclass(frozen=True)
class Spill:
    device: DevicePlan
    size_bytes: int
    # Otherwise the card is only known to be full, having lost this much of its planned room.
    is_certain: bool

    @property
    def cause(self) -> str:
        size, title = size_text(self.size_bytes), self.device.title
        if self.is_certain:
            what = f"About {size} meant for {title} has spilled"
        else:
            what = f"{title} is full, with {size} less room than planned, so the model may spill"
        return f"{what} into Windows' shared GPU memory, which is many times slower."


def find_spills(
    plan: Plan, report: Loaded, gpus: Sequence[Gpu], cards_before: Sequence[Card]
) -> list[Spill]:
    if not (DRIVER_CAN_SPILL and plan.spec.devices):
        return []
    cards_after = NvidiaProbe().report().cards if cards_before else ()
    return [*spills_by_figures(plan, report, gpus, cards_before, cards_after)]


def spills_by_figures(
    plan: Plan,
    report: Loaded,
    gpus: Sequence[Gpu],
    cards_before: Sequence[Card],
    cards_after: Sequence[Card],
) -> Iterator[Spill]:
    for gpu, device in zip(gpus, plan.devices, strict=False):
        if gpu.backend == RPC or gpu.integrated or gpu.name not in report.allocated:
            continue
        taken, free = report.taken_bytes[gpu.name], report.free_bytes[gpu.name]
        # The engine's figures may be its own process's share, and NVML's are the whole card's.
        before, after = card_of(gpu, cards_before), card_of(gpu, cards_after)
        if before and after and before.free_bytes is not None and after.free_bytes is not None:
            taken = min(taken, before.free_bytes - after.free_bytes)
            free = min(free, after.free_bytes)
        missing = report.allocated[gpu.name].total_bytes - taken
        lost = device.spare_bytes - free
        if missing > DRIVER_TOLERANCE_BYTES and free < _ROOMY_BYTES:
            yield Spill(device, missing, is_certain=True)
        elif lost > 2 * DRIVER_TOLERANCE_BYTES and free < _FULL_BYTES:
            yield Spill(device, lost, is_certain=False)
