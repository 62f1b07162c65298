"""Good models for each purpose and size of machine."""

import json
from dataclasses import dataclass
from functools import cache
from importlib import resources

from launcher.hardware.machine import Machine
from launcher.library.fit import IN_RAM, ON_GPUS, Room
from launcher.planning.speed import READING_TOKENS_PER_S
from launcher.planning.verdict import RAM_RESERVE_BYTES

EMBEDDINGS = "embeddings"
PURPOSES = ("chat", "stories", "code", "vision", EMBEDDINGS)
_MB = 10**6


@dataclass(frozen=True)
class Choice:
    key: str
    name: str
    purposes: list[str]
    about: str
    reference: str
    download_mb: int
    weights_mb: int
    # Its cache and buffers, at a context of 4,096.
    working_mb: int
    licence: str
    # It is published without a GGUF, and converted here.
    is_checkpoint: bool = False
    # It may be what somebody gets who has no model yet.
    is_first_choice: bool = False
    # Of its weights, what one token reads. In a mixture of experts that is a small part.
    active_share: float = 1.0

    @property
    def download_bytes(self) -> int:
        return self.download_mb * _MB

    @property
    def quantisation(self) -> str:
        return "Q8_0" if self.is_checkpoint else self.reference.partition(":")[2]

    def fit_and_speed(self, machine: Machine) -> tuple[str, float]:
        needs = dict.fromkeys(("inputs", "output_copy", "compute"), 0) | {
            "layers": self.weights_mb * _MB,
            "cache": self.working_mb * _MB,
            "output": RAM_RESERVE_BYTES,
        }
        room = Room(machine)
        return room.fit(needs), room.tokens_per_s(needs, self.active_share)


@cache
def catalogue() -> tuple[Choice, ...]:
    """The smallest first."""
    data = (resources.files("assets") / "models" / "catalogue.json").read_bytes()
    return tuple(Choice(**entry) for entry in json.loads(data))


def best_for(machine: Machine) -> Choice:
    """The smallest, if none runs well."""

    def runs_well(choice: Choice) -> bool:
        fit, rate = choice.fit_and_speed(Machine(machine.cpu, (), machine.ram_free_bytes))
        return choice.fit_and_speed(machine)[0] == ON_GPUS or (
            fit == IN_RAM and rate >= READING_TOKENS_PER_S
        )

    choices = [choice for choice in catalogue() if choice.is_first_choice]
    return next(filter(runs_well, reversed(choices)), choices[0])
