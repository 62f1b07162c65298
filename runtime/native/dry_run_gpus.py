"""GPUs that exist only for dry runs, so that the engine can size a load for another machine.

ggml schedules a graph on them as it would on CUDA's, with any build of the engine. They cannot
compute.
"""

from collections.abc import Callable, Iterable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    addressof,
    c_bool,
    c_char_p,
    c_int,
    c_size_t,
    c_void_p,
    cast,
    create_string_buffer,
)
from functools import cache
from typing import Any

from runtime.native import backend_interface as ggml
from runtime.native import cuda_rules
from runtime.native.library import bind, start_backends

_NODE = POINTER(ggml.Tensor)
# Plans give every split themselves, so the engine never goes by this.
_MEMORY_BYTES = 1 << 40
# ggml holds their addresses for as long as the process lives.
_kept: list[object] = []


def add_dry_run_gpus(names: Iterable[str]) -> None:
    start_backends()
    for name in names:
        _add(name)


@cache
def _add(name: str) -> None:
    """With a registry of its own, since ggml reads a registry's devices only once."""
    text = _address(create_string_buffer(name.encode()))
    get_name = _function(lambda _: text, c_void_p)
    registry, device = ggml.BackendRegistry(ggml.API_VERSION, get_name), ggml.BackendDevice()
    buffers = _address(_buffer_type(get_name, addressof(device)))
    backend = _address(_backend(get_name, addressof(device)))
    in_ram = _ram_buffer_type()

    def describe(_: int, properties: Any) -> None:
        facts = ggml.DeviceProperties(text, text, _MEMORY_BYTES, _MEMORY_BYTES, ggml.GPU)
        # The first and last let the engine run several GPUs as a pipeline, which takes memory.
        for capability in ("async", "host_buffer", "mmap_support", "events"):
            setattr(facts, capability, True)
        properties[0] = facts

    def get_memory(_: int, free: Any, total: Any) -> None:
        free[0] = total[0] = _MEMORY_BYTES

    device.get_name = device.get_description = get_name
    device.get_memory = _function(get_memory, None, POINTER(c_size_t), POINTER(c_size_t))
    device.get_type = _function(lambda _: ggml.GPU, c_int)
    device.get_props = _function(describe, None, POINTER(ggml.DeviceProperties))
    device.init_backend = _function(lambda *_: backend, c_void_p, c_char_p)
    device.get_buffer_type = _function(lambda _: buffers, c_void_p)
    device.get_host_buffer_type = _function(lambda _: in_ram, c_void_p)
    device.supports_op = _function(lambda _, node: cuda_rules.supports(node[0]), c_bool, _NODE)
    device.supports_buft = _function(lambda _, other: other == buffers, c_bool, c_void_p)
    device.offload_op = _function(
        lambda _, node: cuda_rules.is_worth_offloading(node[0]), c_bool, _NODE
    )
    device.reg = _address(registry)
    handle = _address(device)
    registry.get_device_count = _function(lambda _: 1, c_size_t)
    registry.get_device = _function(lambda *_: handle, c_void_p, c_size_t)
    bind("ggml_backend_register", None, c_void_p)(device.reg)


def _buffer_type(get_name: int, device: int) -> ggml.BufferType:
    def allocate(own_type: int, size: int) -> int | None:
        """In RAM. Only a projector asks for any, since it has no dry run."""
        in_ram = bind("ggml_backend_buft_alloc_buffer", c_void_p, c_void_p, c_size_t)
        buffer: int | None = in_ram(_ram_buffer_type(), size + cuda_rules.ALIGNMENT)
        if buffer:
            ggml.Buffer.from_address(buffer).buft = own_type
        return buffer

    return ggml.BufferType(
        get_name=get_name,
        alloc_buffer=_function(allocate, c_void_p, c_size_t),
        get_alignment=_function(lambda _: cuda_rules.ALIGNMENT, c_size_t),
        get_alloc_size=_function(
            lambda _, node: cuda_rules.allocated_bytes(node[0]), c_size_t, _NODE
        ),
        device=device,
    )


def _backend(get_name: int, device: int) -> ggml.Backend:
    def optimise(_: int, graph: int, parameters: Any) -> None:
        keep = CFUNCTYPE(None, c_void_p, _NODE, _NODE)(parameters[0].add_alloc_dep)
        for tensor, until in cuda_rules.kept_for_fusion(graph):
            keep(parameters[0].user_data, tensor, until)

    return ggml.Backend(
        guid=_address(create_string_buffer(ggml.GUID_BYTES)),
        get_name=get_name,
        free=_function(lambda _: None, None),
        graph_optimize=_function(optimise, None, c_void_p, POINTER(ggml.GraphOptimizeParams)),
        device=device,
    )


def _ram_buffer_type() -> int:
    return int(bind("ggml_backend_cpu_buffer_type", c_void_p)())


def _function(work: Callable[..., object], result: Any, *arguments: Any) -> int:
    """Each is a method: its first argument is the structure that holds it."""
    _kept.append(callback := CFUNCTYPE(result, c_void_p, *arguments)(work))
    return cast(callback, c_void_p).value or 0


def _address(value: Any) -> int:
    _kept.append(value)
    return addressof(value)
