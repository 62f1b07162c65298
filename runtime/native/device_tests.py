"""Tries a GPU without a model."""

from ctypes import c_float, c_int, c_int64, c_size_t, c_uint8, c_void_p

from runtime.native.backend_interface import F32, InitParams
from runtime.native.devices import buffer_type, device_handle, free_bytes
from runtime.native.library import bind, start_backends

_GRAPH_BYTES = 1 << 20
# Vulkan may refuse a larger buffer.
_PIECE_BYTES = 512 << 20


def run_a_kernel(device: str) -> None:
    start_backends()
    backend = bind("ggml_backend_dev_init", c_void_p, c_void_p, c_void_p)(
        device_handle(device), None
    )
    context = bind("ggml_init", c_void_p, InitParams)(InitParams(_GRAPH_BYTES, None, True))
    values = bind("ggml_new_tensor_1d", c_void_p, c_void_p, c_int, c_int64)(context, F32, 256)
    doubled = bind("ggml_scale", c_void_p, c_void_p, c_void_p, c_float)(context, values, 2)
    graph = bind("ggml_new_graph", c_void_p, c_void_p)(context)
    bind("ggml_build_forward_expand", None, c_void_p, c_void_p)(graph, doubled)
    if bind("ggml_backend_alloc_ctx_tensors", c_void_p, c_void_p, c_void_p)(context, backend):
        bind("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)(backend, graph)


def fill(device: str, spare_bytes: int) -> int:
    """Returns how much it took, which is never given back."""
    start_backends()
    allocate = bind("ggml_backend_buft_alloc_buffer", c_void_p, c_void_p, c_size_t)
    wanted, taken = free_bytes([device])[device] - spare_bytes, 0
    while (size := min(wanted - taken, _PIECE_BYTES)) > 0:
        if not (buffer := allocate(buffer_type(device), size)):
            break
        # A driver may put off finding room until the memory is written.
        bind("ggml_backend_buffer_clear", None, c_void_p, c_uint8)(buffer, 0)
        taken += size
    return taken
