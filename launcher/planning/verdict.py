"""Each device's memory under a plan, and whether that fits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from launcher.hardware.machine import Machine
from launcher.units import MIB, size_text
from runtime.errors import DoesNotFit
from runtime.protocol import CPU, MemoryUse

# For our own processes, and for the system to stay responsive.
RAM_RESERVE_BYTES = 512 * MIB
ASSUMED_RAM = "assumed to be enough"


@dataclass(frozen=True)
class DevicePlan:
    name: str
    description: str
    free_bytes: int
    reserve_bytes: int
    use: MemoryUse
    layers: int = 0
    compute_is_estimate: bool = False
    # The part of `use.compute_bytes` that is taken only as kernels run.
    scratch_bytes: int = 0
    # The part of `use.other_bytes` that the engine's process takes, and does not log.
    process_bytes: int = 0
    is_simulated: bool = False

    @property
    def spare_bytes(self) -> int:
        """Before the reserve."""
        return self.free_bytes - self.use.total_bytes

    @property
    def title(self) -> str:
        return "RAM" if self.name == CPU else f"{self.name} ({self.description})"


def ram_for_the_cpu(machine: Machine, memory: Mapping[str, MemoryUse]) -> int | None:
    """A GPU that works in RAM takes its share out of the same memory."""
    if machine.ram_free_bytes is None:
        return None
    unified = [gpu for gpu in machine.gpus if gpu.integrated and gpu.name in memory]
    # Firmware may set memory aside for such a GPU, which the system then does not count as RAM.
    pool = max([machine.ram_free_bytes, *(gpu.free_bytes for gpu in unified)])
    return pool - sum(memory[gpu.name].total_bytes for gpu in unified)


def ram_plan(
    machine: Machine, memory: Mapping[str, MemoryUse], layers: int, estimate: bool
) -> DevicePlan:
    use, free = memory[CPU], ram_for_the_cpu(machine, memory)
    description = f"{machine.cpu.cores} cores"
    if free is None:
        free, description = use.total_bytes + RAM_RESERVE_BYTES, ASSUMED_RAM
    # Nothing can be moved out of RAM to keep the reserve, so it is what remains.
    reserve = min(RAM_RESERVE_BYTES, max(0, free - use.total_bytes))
    return DevicePlan(
        CPU,
        description,
        free,
        reserve,
        use,
        layers,
        estimate,
        is_simulated=machine.ram_is_simulated,
    )


def shortage(devices: Sequence[DevicePlan], from_disk: bool, by_hand: bool) -> DoesNotFit | None:
    *gpus, ram = devices
    short = [gpu for gpu in gpus if gpu.spare_bytes < 0]
    remedies = []
    if short:
        placed = "--gpulayers, --tensor_split or the tensor overrides"
        remedies.append(f"Add --autofit, or lower --contextsize, or change {placed}.")
    if ram.spare_bytes + (ram.use.weights_bytes if from_disk else 0) < 0:
        short.append(ram)
        remedies.append(
            f"{_first_remedy(ram)}, lower --contextsize, or choose a smaller quantisation."
        )
        if gpus:
            lever = "--autofit" if by_hand else "A smaller --autofitpadding"
            remedies.append(f"{lever} may put more on the GPUs.")
        if not from_disk and ram.spare_bytes + ram.use.weights_bytes >= 0:
            remedies.append("--usemmap without --usemlock would run it from disk, slowly.")
    return DoesNotFit(" ".join(map(_short_by, short)), " ".join(remedies)) if short else None


def encoder_shortage(ram: DevicePlan, reads_texts: bool) -> DoesNotFit | None:
    """What does not fit on a GPU goes into RAM, so only that can be short."""
    shorter = " lower --embeddingsmaxctx," if reads_texts else ""
    remedy = f"{_first_remedy(ram)},{shorter} or choose a smaller model."
    return DoesNotFit(_short_by(ram), remedy) if ram.spare_bytes < 0 else None


def _first_remedy(ram: DevicePlan) -> str:
    return "Plan for more RAM" if ram.is_simulated else "Close other programs"


def _short_by(device: DevicePlan) -> str:
    return (
        f"{device.title} is {size_text(-device.spare_bytes)} short: the plan needs "
        f"{size_text(device.use.total_bytes)}, and {size_text(max(device.free_bytes, 0))} is free."
    )


def warnings(devices: Sequence[DevicePlan], from_disk: bool) -> Iterator[str]:
    *gpus, ram = devices
    for gpu in gpus:
        if gpu.use.total_bytes and 0 <= gpu.spare_bytes < gpu.reserve_bytes:
            yield (
                f"These settings leave only {size_text(gpu.spare_bytes)} free on {gpu.title}, less "
                f"than the reserve of {size_text(gpu.reserve_bytes)}, so memory may run out."
            )
    if ram.spare_bytes < 0 and from_disk:
        yield (
            f"{size_text(-ram.spare_bytes)} of the weights do not fit in RAM and will be read from "
            "disk again and again, which is slow."
        )
    elif 0 <= ram.spare_bytes < RAM_RESERVE_BYTES:
        remedy = "" if ram.is_simulated else " Close other programs."
        yield f"Only {size_text(ram.spare_bytes)} of RAM stays free.{remedy}"
