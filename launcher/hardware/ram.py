"""How much RAM a model may take."""

from dataclasses import dataclass
from pathlib import Path

import psutil

from launcher.hardware.cgroups import memory_limits


@dataclass(frozen=True)
class Ram:
    total_bytes: int
    free_bytes: int


def probe_ram(root: Path = Path("/")) -> Ram:
    system = psutil.virtual_memory()
    totals, frees = zip((system.total, system.available), *memory_limits(root), strict=True)
    return Ram(min(totals), min(frees))
