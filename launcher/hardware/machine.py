"""All that the planner knows about a machine."""

from dataclasses import dataclass

from runtime.protocol import Device


@dataclass(frozen=True)
class Cpu:
    # Physical cores that this process may use. More threads than these only slow it.
    cores: int
    logical_cpus: int


@dataclass(frozen=True)
class Gpu(Device):
    # 0 if the driver does not say.
    bandwidth_bytes_per_s: float = 0.0
    # As CUDA writes it: 860 is 8.6. 0 if the driver does not say.
    compute_capability: int = 0
    # False for one that is only simulated.
    present: bool = True


@dataclass(frozen=True)
class Machine:
    cpu: Cpu
    gpus: tuple[Gpu, ...]
    # None for a simulated machine of which only the GPUs are known.
    ram_free_bytes: int | None
