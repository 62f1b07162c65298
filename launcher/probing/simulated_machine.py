"""Another machine, of which only the free memory is known."""

import re
from dataclasses import dataclass

from launcher.hardware.machine import Gpu, Machine
from launcher.planning.backends import of_best_backend
from launcher.settings.options.hardware import MAX_GPUS
from runtime.errors import UsageError

_SIZE = re.compile(r"\s*(\d{1,9}(?:\.\d+)?)\s*([KMGT])(?:i?B)?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class SimulatedMachine:
    # None is this machine's.
    gpus: tuple[Gpu, ...] | None = None
    # None is this machine's with its GPUs, and enough with any others.
    ram_bytes: int | None = None


THIS_MACHINE = SimulatedMachine()


def simulated_machine(gpus: str | None, ram: str | None) -> SimulatedMachine:
    return SimulatedMachine(
        None if gpus is None else _gpus(gpus), None if ram is None else _size(ram, "--ram")
    )


def example_machine(gpus: str | None = None, ram: str | None = None) -> SimulatedMachine:
    """Unless it is given, the one in the README's picture."""
    return simulated_machine(gpus or "24G,10G", ram or "64G")


def flags_for(machine: Machine) -> dict[str, str]:
    """They describe it to a command that must not look for itself."""
    gpus = of_best_backend(machine.gpus)
    flags = {"--gpus": ",".join(f"{gpu.free_bytes >> 10}K" for gpu in gpus) or "none"}
    return flags | ({"--ram": f"{machine.ram_free_bytes >> 20}M"} if machine.ram_free_bytes else {})


def _gpus(text: str) -> tuple[Gpu, ...]:
    words = [] if text.strip().lower() in ("", "0", "none") else text.split(",")
    if len(words) > MAX_GPUS:
        raise UsageError(f"--gpus names {len(words)} GPUs.", f"The engine takes up to {MAX_GPUS}.")
    return tuple(
        Gpu(f"CUDA{number}", "CUDA", "simulated", size, size, pins_ram=True, present=False)
        for number, size in enumerate(_size(word, "--gpus") for word in words)
    )


def _size(text: str, flag: str) -> int:
    if not (match := _SIZE.fullmatch(text)):
        remedy = "Give free memory with its unit, as in --gpus 24G,9740M or --ram 64G."
        raise UsageError(f"{flag} cannot be {text!r}.", remedy)
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))
