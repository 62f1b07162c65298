"""Entry point of the process that asks NVIDIA's management library about the cards."""

from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from launcher.hardware.cards import NO_DRIVER, Card, MemoryUser, NvidiaReport
from runtime.channel import ParentChannel

_ABSENT = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
# Graphics memory moves data on both edges of its clock.
_TRANSFERS_PER_CLOCK = 2


def _report() -> NvidiaReport:
    try:
        pynvml.nvmlInit()
        driver, count = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        broken = f"The NVIDIA driver fails with '{error}'. Restart the machine, or reinstall it."
        return NvidiaReport(problems=(NO_DRIVER if error.value in _ABSENT else broken,))
    cards, problems = [], []
    for index in range(count):
        try:
            cards.append(_card(pynvml.nvmlDeviceGetHandleByIndex(index)))
        except pynvml.NVMLError as error:
            problems.append(
                f"NVIDIA card {index} fails with '{error}'. Check its power, then reboot."
            )
    return NvidiaReport(driver, tuple(cards), tuple(problems))


def _card(handle: object) -> Card:
    memory = _if_supported(pynvml.nvmlDeviceGetMemoryInfo, handle)
    capability = _if_supported(pynvml.nvmlDeviceGetCudaComputeCapability, handle) or ()
    bus_bits = _if_supported(pynvml.nvmlDeviceGetMemoryBusWidth, handle) or 0
    clock_mhz = _if_supported(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_MEM) or 0
    return Card(
        name=pynvml.nvmlDeviceGetName(handle),
        pci_id=pynvml.nvmlDeviceGetPciInfo(handle).busId,
        free_bytes=memory and memory.free,
        total_bytes=memory and memory.total,
        compute_capability=".".join(map(str, capability)),
        bandwidth_bytes_per_s=clock_mhz * 1e6 * _TRANSFERS_PER_CLOCK * bus_bits / 8,
        users=tuple(sorted(set(_users(handle)), key=lambda user: -(user.used_bytes or 0))),
    )


def _users(handle: object) -> Iterator[MemoryUser]:
    # Imported here, so that a machine with no card does not wait for it.
    import psutil

    for listing in (
        pynvml.nvmlDeviceGetComputeRunningProcesses,
        pynvml.nvmlDeviceGetGraphicsRunningProcesses,
    ):
        for process in _if_supported(listing, handle) or ():
            try:
                name = psutil.Process(process.pid).name()
            except psutil.Error:
                name = "a program that we cannot see"
            yield MemoryUser(process.pid, name, process.usedGpuMemory)


def _if_supported(query: Callable[..., Any], *arguments: object) -> Any:
    """Old drivers, laptops and virtual machines each lack some queries."""
    try:
        return query(*arguments)
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):
        return None


ParentChannel().send(_report())
