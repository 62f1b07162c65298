"""NVIDIA cards that are not there. tests/simulated_gpu/stand_in/ is their driver."""

import struct
from dataclasses import dataclass

from launcher.units import MIB

# As in cards.h.
_MOST_CARDS = 16


@dataclass(frozen=True)
class Card:
    name: str
    capability: str
    total_mib: int
    multiprocessors: int
    bus_bits: int
    clock_mhz: int
    # 0 puts the cards on the bus in the order in which they are given.
    pci_bus: int = 0
    used_by_others_mib: int = 0
    # By another program, once our first large allocation is made.
    taken_during_load_mib: int = 0
    # It is reported as free, but no allocation gets it.
    withheld_mib: int = 0
    # As on Windows, no allocation fails.
    spills: bool = False
    # Whether the build has code that runs on it.
    has_kernels: bool = True

    @property
    def free_mib(self):
        return self.total_mib - self.used_by_others_mib


RTX_3090 = Card("NVIDIA GeForce RTX 3090", "8.6", 24576, 82, 384, 9751)
RTX_3080 = Card("NVIDIA GeForce RTX 3080", "8.6", 10240, 68, 320, 9501)
RTX_3060 = Card("NVIDIA GeForce RTX 3060", "8.6", 12288, 28, 192, 7501)
RTX_4060 = Card("NVIDIA GeForce RTX 4060", "8.9", 8188, 24, 128, 8501)
RTX_5080 = Card("NVIDIA GeForce RTX 5080", "12.0", 16303, 84, 256, 15001)
RTX_2060 = Card("NVIDIA GeForce RTX 2060", "7.5", 6144, 30, 192, 7001)
GTX_1080_TI = Card("NVIDIA GeForce GTX 1080 Ti", "6.1", 11264, 28, 352, 5505)
GTX_980_TI = Card("NVIDIA GeForce GTX 980 Ti", "5.2", 6144, 22, 384, 3505, has_kernels=False)
V100 = Card("Tesla V100-PCIE-16GB", "7.0", 16384, 80, 4096, 877)


class Machine:
    """The folder through which the stand-in's processes share their cards."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def install(self, *cards):
        """CUDA takes the first for the fastest."""
        self.cards = cards
        lines = []
        for number, card in enumerate(cards, 1):
            sizes = (
                card.total_mib,
                card.used_by_others_mib,
                card.taken_during_load_mib,
                card.withheld_mib,
            )
            words = (
                *(card.pci_bus or number, card.capability, card.multiprocessors),
                *(card.bus_bits, card.clock_mhz, int(card.has_kernels), int(card.spills)),
                *(int(mib * MIB) for mib in sizes),
                card.name,
            )
            lines.append(" ".join(map(str, words)) + "\n")
        (self.folder / "cards").write_text("".join(lines))
        for old in (*self.folder.glob("use.*"), *self.folder.glob("load-has-begun")):
            old.unlink()

    def peak_bytes(self):
        """For each card, the most that the latest process to use any has held."""
        latest = max(self.folder.glob("use.*"), key=lambda path: path.stat().st_mtime_ns)
        figures = struct.unpack(f"{2 * _MOST_CARDS}N", latest.read_bytes())
        return figures[_MOST_CARDS:][: len(self.cards)]
