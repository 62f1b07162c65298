"""The engine's own list of GPUs, on this machine and on RPC workers."""

import ctypes
import itertools
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p

from runtime.errors import EngineError
from runtime.native.backend_interface import GPU, INTEGRATED_GPU, DeviceProperties, Feature
from runtime.native.library import bind, bind_from_backend, start_backends
from runtime.protocol import RPC, Device, ServeDevices


def list_gpus() -> tuple[Device, ...]:
    start_backends()
    count = bind("ggml_backend_dev_count", c_size_t)()
    handles = map(bind("ggml_backend_dev_get", c_void_p, c_size_t), range(count))
    kind = bind("ggml_backend_dev_type", c_int, c_void_p)
    return tuple(_describe(gpu) for gpu in handles if kind(gpu) in (GPU, INTEGRATED_GPU))


def cuda_architectures() -> tuple[int, ...]:
    if not (registry := bind("ggml_backend_reg_by_name", c_void_p, c_char_p)(b"CUDA")):
        return ()
    ask = bind_from_backend(registry, "ggml_backend_get_features", POINTER(Feature), c_void_p)
    features = itertools.takewhile(lambda feature: feature.name, ask(registry))
    listed = next((x.value for x in features if x.name == b"ARCHS"), b"")
    return tuple(int(word) for word in listed.split(b",") if word)


def free_bytes(names: Iterable[str]) -> dict[str, int]:
    return {name: _describe(device_handle(name)).free_bytes for name in names}


def device_handle(name: str) -> int:
    handle = bind("ggml_backend_dev_by_name", c_void_p, c_char_p)(name.encode())
    if not handle:
        raise EngineError(
            f"The engine has no device {name}.", "pannier devices lists those it has."
        )
    return int(handle)


def buffer_type(device_name: str) -> int:
    look_up = bind("ggml_backend_dev_buffer_type", c_void_p, c_void_p)
    return int(look_up(device_handle(device_name)))


def buffer_name(device_name: str) -> str:
    """What the log calls the device's memory."""
    return _text(bind("ggml_backend_buft_name", c_char_p, c_void_p)(buffer_type(device_name)))


def connect_worker(endpoint: str) -> bool:
    add = bind_from_backend(_rpc_registry(), "ggml_backend_rpc_add_server", c_void_p, c_char_p)
    if worker := add(endpoint.encode()):
        bind("ggml_backend_register", None, c_void_p)(worker)
    return bool(worker)


def serve_devices(order: ServeDevices) -> None:
    """Returns only on failure."""
    arguments = (c_char_p, c_char_p, c_size_t, c_size_t, c_void_p)
    serve = bind_from_backend(_rpc_registry(), "ggml_backend_rpc_start_server", None, *arguments)
    handles = (c_void_p * len(order.devices))(*map(device_handle, order.devices))
    serve(order.endpoint.encode(), None, order.threads, len(handles), handles)


def _rpc_registry() -> int:
    start_backends()
    registry = bind("ggml_backend_reg_by_name", c_void_p, c_char_p)(RPC.encode())
    if not registry:
        raise EngineError(
            "This engine was built without RPC, so it cannot work with other machines.",
            "Start Pannier with run.py, or install it with CMAKE_ARGS=-DGGML_RPC=ON.",
        )
    return int(registry)


def _describe(handle: int) -> Device:
    facts = DeviceProperties()
    bind("ggml_backend_dev_get_props", None, c_void_p, c_void_p)(handle, ctypes.byref(facts))
    registry = bind("ggml_backend_dev_backend_reg", c_void_p, c_void_p)(handle)
    backend = _text(bind("ggml_backend_reg_name", c_char_p, c_void_p)(registry))
    return Device(
        name=_text(facts.name),
        backend=backend,
        description=_text(facts.description),
        free_bytes=facts.memory_free,
        total_bytes=facts.memory_total,
        # Metal calls Apple's GPUs discrete, although they work in RAM.
        integrated=facts.type == INTEGRATED_GPU or backend == "MTL",
        pci_id=_text(facts.device_id),
        pins_ram=facts.host_buffer,
    )


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")
