"""What NVIDIA's driver reports. It imports nothing of ours, so that the probe starts quickly."""

from dataclasses import dataclass

NO_DRIVER = (
    "No NVIDIA driver was found. If this machine has an NVIDIA card, install its driver; "
    "in a container, pass the card in (docker: --gpus all)."
)


@dataclass(frozen=True)
class MemoryUser:
    pid: int
    name: str
    # Windows does not say.
    used_bytes: int | None


@dataclass(frozen=True)
class Card:
    name: str
    pci_id: str
    # Cards with unified memory report none.
    free_bytes: int | None
    total_bytes: int | None
    compute_capability: str
    bandwidth_bytes_per_s: float
    users: tuple[MemoryUser, ...]


@dataclass(frozen=True)
class NvidiaReport:
    driver: str = ""
    cards: tuple[Card, ...] = ()
    # Each a sentence and its remedy.
    problems: tuple[str, ...] = ()
