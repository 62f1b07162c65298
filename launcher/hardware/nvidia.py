"""NVIDIA's cards as their driver reports them, which takes no memory on them."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from launcher.hardware.cards import Card, NvidiaReport
from launcher.hardware.machine import Gpu
from runtime.host.child import ChildProcess
from runtime.protocol import Device

DEADLINE_S = 5
_HUNG = (
    f"The NVIDIA driver did not answer within {DEADLINE_S} seconds. "
    "If nvidia-smi hangs too, restart the machine."
)
_CRASHED = "The NVIDIA driver crashed when asked for its cards. Install it again."
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


class NvidiaProbe:
    """Starts at once, in a child with a deadline: a sick driver hangs or crashes its callers."""

    def __init__(self) -> None:
        self._child = ChildProcess("launcher.hardware.nvml_child")
        self._deadline = time.monotonic() + DEADLINE_S
        self._report = NvidiaReport(problems=(_HUNG,))
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def report(self) -> NvidiaReport:
        self._listener.join(max(0, self._deadline - time.monotonic()))
        report = self._report
        self._child.kill()
        return report

    def _listen(self) -> None:
        answer = next(self._child.messages(), None)
        self._report = (
            answer if isinstance(answer, NvidiaReport) else NvidiaReport(problems=(_CRASHED,))
        )
        self._child.wait()


def has_nvidia_hardware(root: Path = Path("/")) -> bool:
    """Whether a missing driver is worth mentioning. Only Linux tells without one."""
    return any(
        vendor.read_text().startswith(_NVIDIA_VENDOR)
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in root.glob("sys/bus/pci/devices/*/vendor")
    )


def card_of(device: Device, cards: Sequence[Card]) -> Card | None:
    """By PCI id: the driver and the engine number the cards differently."""
    matches = (
        card for card in cards if device.pci_id and _slot(card.pci_id) == _slot(device.pci_id)
    )
    return next(matches, None)


def as_gpu(device: Device, cards: Sequence[Card]) -> Gpu:
    gpu = Gpu(**vars(device))
    if not (card := card_of(device, cards)):
        return gpu
    # The engine's figure allows for its own context; the driver's for other programs on Windows.
    free_bytes = gpu.free_bytes if card.free_bytes is None else min(gpu.free_bytes, card.free_bytes)
    return replace(
        gpu,
        free_bytes=free_bytes,
        bandwidth_bytes_per_s=card.bandwidth_bytes_per_s,
        compute_capability=round(float(card.compute_capability or 0) * 100),
    )


def _slot(pci_id: str) -> str:
    """The driver writes 00000000:0A:00.0, and the engine 0000:0a:00.0."""
    return pci_id.lower().partition(".")[0].lstrip("0")
