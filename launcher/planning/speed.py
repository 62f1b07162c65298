"""A rough speed: writing a token reads every active weight once, at each device's bandwidth."""

from collections.abc import Mapping

from launcher.hardware.machine import Gpu, Machine
from runtime.protocol import CPU, RPC

_GB = 1e9
# Assumed where no driver says: a mid-range card, and two channels of desktop memory.
_DISCRETE_BYTES_PER_S = 450 * _GB
_SHARED_BYTES_PER_S = 100 * _GB
_RAM_BYTES_PER_S = 60 * _GB
_SHARE_OF_PEAK = 0.7
# What one core streams: the starter on two cores, in docs/performance.md.
_CORE_BYTES_PER_S = 9 * _GB
# Starting a layer's kernels. It keeps tiny models from promising thousands of tokens a second.
_LAYER_S = 50e-6


def bandwidth(gpu: Gpu) -> float:
    slow = gpu.integrated or gpu.backend == RPC
    return gpu.bandwidth_bytes_per_s or (_SHARED_BYTES_PER_S if slow else _DISCRETE_BYTES_PER_S)


def tokens_per_s(
    bytes_read: Mapping[str, float], machine: Machine, threads: int, layers: int
) -> float:
    rates = {gpu.name: bandwidth(gpu) * _SHARE_OF_PEAK for gpu in machine.gpus}
    cores = min(threads, machine.cpu.cores)
    rates[CPU] = min(_RAM_BYTES_PER_S * _SHARE_OF_PEAK, cores * _CORE_BYTES_PER_S)
    return 1 / (
        sum(size / rates[device] for device, size in bytes_read.items()) + layers * _LAYER_S
    )
