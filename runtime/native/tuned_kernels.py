"""Tells the kernels of build_spec/patches from ggml's own, by what they compute.

The patches export no symbol, and a marker beside a library would outlive its replacement. But our
attention sums a score in one register, and ggml's in several, so the two round differently. The
patches are applied all or none, so this one speaks for the rest.
"""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p, memmove
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runtime.native.backend_interface import F16, F32, InitParams, Tensor

# A whole step of ggml's dot product, with AVX-512 too.
_WIDTH = 64
_ARENA_BYTES = 1 << 16
_GRAPH_NODES = 8
# Between a half, for equal scores, and the 0.73 of a score that is higher by 1.
_WEIGHT_THRESHOLD = 0.6


def has_tuned_kernels(bind: Callable[..., Any], build_facts: bytes) -> bool | None:
    """None where the patches change nothing: they are all for AVX2."""
    if b"AVX2 = 1" not in build_facts:
        return None
    query = np.zeros((1, _WIDTH), np.float32)
    keys, values = np.zeros((2, 2, _WIDTH), np.float16)
    # The first cell's score is 2**26 - 2**26 + 1, and the second's is 0. We add in that order.
    # ggml adds the terms that are 32 apart first, which loses the 1.
    terms = [0, 8, 32]
    query[0, terms], keys[0, terms], values[0] = (2**13, -(2**13), 1), (2**13, 2**13, 1), 1
    mask = np.zeros((1, 2), np.float16)
    return _attend(bind, query, keys, values, mask) > _WEIGHT_THRESHOLD


def _attend(bind: Callable[..., Any], *inputs: NDArray[Any]) -> float:
    """The first value of the result, for a query, keys, values and a mask."""
    arena = bind("ggml_init", c_void_p, InitParams)(InitParams(_ARENA_BYTES, None, False))

    def tensor(array: NDArray[Any]) -> int:
        new = bind("ggml_new_tensor_2d", c_void_p, c_void_p, c_int, c_int64, c_int64)
        made: int = new(arena, F32 if array.dtype == np.float32 else F16, *array.shape[::-1])
        memmove(Tensor.from_address(made).data, array.tobytes(), array.nbytes)
        return made

    attention = bind("ggml_flash_attn_ext", c_void_p, *[c_void_p] * 5, *[c_float] * 3)
    result = attention(arena, *map(tensor, inputs), 1, 0, 0)
    new_graph = bind("ggml_new_graph_custom", c_void_p, c_void_p, c_size_t, c_bool)
    graph = new_graph(arena, _GRAPH_NODES, False)
    bind("ggml_build_forward_expand", None, c_void_p, c_void_p)(graph, result)
    backend = bind("ggml_backend_init_by_name", c_void_p, c_char_p, c_char_p)(b"CPU", None)
    # Or OpenMP would start threads that outlive this.
    registry = bind("ggml_backend_reg_by_name", c_void_p, c_char_p)(b"CPU")
    look_up = bind("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
    CFUNCTYPE(None, c_void_p, c_int)(look_up(registry, b"ggml_backend_set_n_threads"))(backend, 1)
    bind("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)(backend, graph)
    first = c_float.from_address(Tensor.from_address(result).data).value
    bind("ggml_backend_free", None, c_void_p)(backend)
    bind("ggml_free", None, c_void_p)(arena)
    return first
