"""Asks the CPU backend which weights it would repack, as the model loader does."""

import itertools
from collections.abc import Iterable
from ctypes import POINTER, c_bool, c_int, c_int64, c_size_t, c_void_p

from runtime.native.backend_interface import F32, I32, InitParams, Tensor
from runtime.native.devices import device_handle
from runtime.native.library import bind, bind_from_backend
from runtime.protocol import CPU, WeightShape

_TRIAL_TOKENS = 512
_ROOM_FOR_TENSORS_BYTES = 1 << 16


def repacked_bytes(weights: Iterable[WeightShape]) -> dict[WeightShape, int]:
    cpu = device_handle(CPU)
    registry = bind("ggml_backend_dev_backend_reg", c_void_p, c_void_p)(cpu)
    listing = bind_from_backend(
        registry, "ggml_backend_dev_get_extra_bufts", POINTER(c_void_p), c_void_p
    )
    buffer_types = list(itertools.takewhile(bool, listing(cpu)))
    sizes = {}
    for weight in weights:
        # The first type that can multiply the weight gets it.
        for buffer_type in reversed(buffer_types):
            if size := _size_if_supported(cpu, buffer_type, weight):
                sizes[weight] = size
    return sizes


def _size_if_supported(cpu: int, buffer_type: int, weight: WeightShape) -> int:
    parameters = InitParams(_ROOM_FOR_TENSORS_BYTES, None, True)
    arena = bind("ggml_init", c_void_p, InitParams)(parameters)

    def new(type_id: int, *shape: int) -> int:
        make = bind("ggml_new_tensor", c_void_p, c_void_p, c_int, c_int, c_void_p)
        return int(make(arena, type_id, len(shape), (c_int64 * len(shape))(*shape)))

    tensor, width = new(weight.type_id, *weight.shape), weight.shape[0]
    if len(weight.shape) == 2:
        multiply = bind("ggml_mul_mat", c_void_p, *[c_void_p] * 3)
        product = multiply(arena, tensor, new(F32, width, _TRIAL_TOKENS))
    else:
        multiply = bind("ggml_mul_mat_id", c_void_p, *[c_void_p] * 4)
        product = multiply(
            arena, tensor, new(F32, width, 1, _TRIAL_TOKENS), new(I32, 1, _TRIAL_TOKENS)
        )
    # The backend reads the buffer type from the tensor's buffer, so it gets an empty one.
    buffer = bind("ggml_backend_buft_alloc_buffer", c_void_p, c_void_p, c_size_t)(buffer_type, 0)
    Tensor.from_address(tensor).buffer = buffer
    supported = bind("ggml_backend_dev_supports_op", c_bool, c_void_p, c_void_p)(cpu, product)
    measure = bind("ggml_backend_buft_get_alloc_size", c_size_t, c_void_p, c_void_p)
    size = int(measure(buffer_type, tensor)) if supported else 0
    bind("ggml_backend_buffer_free", None, c_void_p)(buffer)
    bind("ggml_free", None, c_void_p)(arena)
    return size
