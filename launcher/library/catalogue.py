"""A few good models, for somebody who has none."""

import json
from dataclasses import dataclass
from importlib import resources

from launcher.hardware.machine import Machine
from launcher.library.fit import IN_RAM, ON_GPUS, Room
from launcher.planning import speed
from launcher.planning.verdict import RAM_RESERVE_BYTES
from runtime.protocol import CPU

RECOMMENDED = "recommended"
_MB = 10**6
# About as fast as people read.
_LEAST_TOKENS_PER_S = 6


@dataclass(frozen=True)
class Choice:
    key: str
    name: str
    about: str
    reference: str
    download_mb: int
    weights_mb: int
    # Its cache and buffers, at a context of 4,096.
    working_mb: int
    licence: str
    # It is published without a GGUF, and converted here.
    is_checkpoint: bool = False

    @property
    def download_bytes(self) -> int:
        return self.download_mb * _MB


def catalogue() -> list[Choice]:
    """The best last."""
    data = (resources.files("assets") / "models" / "catalogue.json").read_bytes()
    return [Choice(**entry) for entry in json.loads(data)]


def best_for(machine: Machine) -> Choice:
    """The smallest, if none runs well."""

    def runs_well(choice: Choice) -> bool:
        needs = dict.fromkeys(("inputs", "output_copy", "compute"), 0) | {
            "layers": choice.weights_mb * _MB,
            "cache": choice.working_mb * _MB,
            "output": RAM_RESERVE_BYTES,
        }
        on_cpu = Machine(machine.cpu, (), machine.ram_free_bytes)
        rate = speed.tokens_per_s({CPU: needs["layers"]}, on_cpu, machine.cpu.cores, 0)
        return Room(machine).fit(needs) == ON_GPUS or (
            Room(on_cpu).fit(needs) == IN_RAM and rate >= _LEAST_TOKENS_PER_S
        )

    choices = catalogue()
    return next(filter(runs_well, reversed(choices)), choices[0])
