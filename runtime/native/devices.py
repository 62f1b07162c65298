"""The engine's own list of GPUs."""

from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from runtime.errors import EngineError
from runtime.native.library import bind, start_backends
from runtime.protocol import Device

# Values of ggml_backend_dev_type.
_GPU = 1
_INTEGRATED_GPU = 2


def list_gpus() -> tuple[Device, ...]:
    start_backends()
    count = bind("ggml_backend_dev_count", c_size_t)()
    handles = map(bind("ggml_backend_dev_get", c_void_p, c_size_t), range(count))
    return tuple(_describe(gpu) for gpu in handles if _kind(gpu) in (_GPU, _INTEGRATED_GPU))


def device_handle(name: str) -> int:
    handle = bind("ggml_backend_dev_by_name", c_void_p, c_char_p)(name.encode())
    if not handle:
        raise EngineError(f"The device {name} is gone.", "Check its driver, and start again.")
    return int(handle)


def buffer_type(device_name: str) -> int:
    look_up = bind("ggml_backend_dev_buffer_type", c_void_p, c_void_p)
    return int(look_up(device_handle(device_name)))


def _kind(handle: int) -> int:
    return int(bind("ggml_backend_dev_type", c_int, c_void_p)(handle))


def _describe(handle: int) -> Device:
    def text(function: str, of: int) -> str:
        return bytes(bind(function, c_char_p, c_void_p)(of)).decode(errors="replace")

    free, total = c_size_t(), c_size_t()
    read_memory = bind("ggml_backend_dev_memory", None, c_void_p, c_void_p, c_void_p)
    read_memory(handle, byref(free), byref(total))
    registry = bind("ggml_backend_dev_backend_reg", c_void_p, c_void_p)(handle)
    return Device(
        name=text("ggml_backend_dev_name", handle),
        backend=text("ggml_backend_reg_name", registry),
        description=text("ggml_backend_dev_description", handle),
        free_bytes=free.value,
        total_bytes=total.value,
        integrated=_kind(handle) == _INTEGRATED_GPU,
    )
