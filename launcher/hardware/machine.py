"""All that the planner knows about a machine."""

from dataclasses import dataclass

from runtime.protocol import Device


@dataclass(frozen=True)
class Cpu:
    # Physical cores that this process may use. More threads than these only slow it.
    cores: int
    logical_cpus: int


@dataclass(frozen=True)
class Machine:
    cpu: Cpu
    gpus: tuple[Device, ...]
