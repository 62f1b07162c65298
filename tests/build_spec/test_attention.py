"""The engine's flash attention against a plain statement of its maths."""

import ctypes
import sys
from ctypes import c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest

from runtime.native.library import bind, llama, start_backends

TYPES = {"float32": 0, "float16": 1, "int32": 26}


class Arena(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", ctypes.c_bool))


def compute(arena, graph, threads):
    name, types = "ggml_graph_compute_with_ctx", (c_int, c_void_p, c_void_p, c_int)
    if sys.platform != "win32":
        return bind(name, *types)(arena, graph, threads)
    # There, a function is found only in the library that holds it.
    file = "-".join(filter(None, ("ggml-cpu", start_backends().cpu_variant)))
    library = ctypes.CDLL(str(llama._base_path / f"{file}.dll"))
    return ctypes.CFUNCTYPE(*types)((name, library))(arena, graph, threads)


def by_ggml(queries, keys, values, mask, cap, sinks, threads, listed):
    """With `listed`, each query has its own list of cells, as each of several clients has."""
    start_backends()
    arena = bind("ggml_init", c_void_p, Arena)(Arena(64 << 20))
    data = bind("ggml_get_data", c_void_p, c_void_p)

    def tensor(array):
        new = bind("ggml_new_tensor", c_void_p, c_void_p, c_int, c_int, c_void_p)
        shape = (c_int64 * array.ndim)(*reversed(array.shape))
        made = new(arena, TYPES[array.dtype.name], array.ndim, shape)
        ctypes.memmove(data(made), array.tobytes(), array.nbytes)
        return made

    name, inputs = "ggml_flash_attn_ext", (queries, keys, values, mask)
    if listed:
        rows = np.argsort(-mask, axis=1).astype(np.int32)
        mask = np.take_along_axis(mask, rows, 1)
        rows[np.isinf(mask)] = -1
        name += "_rows"
        inputs = (queries.swapaxes(0, 1)[:, :, None], keys, values, mask[:, None, None], rows)
    attend = bind(name, c_void_p, *[c_void_p] * (1 + len(inputs)), *[c_float] * 3)
    result = attend(arena, *map(tensor, inputs), queries.shape[-1] ** -0.5, 0, cap)
    if sinks is not None:
        bind("ggml_flash_attn_ext_add_sinks", None, c_void_p, c_void_p)(result, tensor(sinks))
    graph = bind("ggml_new_graph", c_void_p, c_void_p)(arena)
    bind("ggml_build_forward_expand", None, c_void_p, c_void_p)(graph, result)
    compute(arena, graph, threads)
    out = np.empty((queries.shape[1], len(queries), values.shape[-1]), np.float32)
    ctypes.memmove(out.ctypes.data, data(result), out.nbytes)
    bind("ggml_free", None, c_void_p)(arena)
    return out.swapaxes(0, 1)


def by_definition(queries, keys, values, mask, cap, sinks):
    keys, values = (x.astype(float).repeat(len(queries) // len(x), 0) for x in (keys, values))
    scores = queries @ keys.swapaxes(1, 2) / queries.shape[-1] ** 0.5
    weights = np.exp((cap * np.tanh(scores / cap) if cap else scores) + mask)
    sunk = 0 if sinks is None else np.exp(sinks)[:, None, None]
    return weights / (weights.sum(-1, keepdims=True) + sunk) @ values


@pytest.mark.parametrize("seed", range(60))
def test_attention_is_a_softmax_over_the_visible_cells(seed):
    random = np.random.default_rng(seed)
    pick = lambda *choices: choices[random.integers(len(choices))]  # noqa: E731
    sharing, shared_heads = 1 + seed % 9, pick(1, 2, 3)
    count, cells = pick(1, 1, 2, 17), pick(7, 256, 777)
    key_width, value_width = pick((64, 64), (80, 80), (192, 128), (72, 72))
    queries = random.standard_normal((sharing * shared_heads, count, key_width), np.float32) * 2
    keys, values = (
        random.standard_normal((shared_heads, cells, width)).astype(np.float16)
        for width in (key_width, value_width)
    )
    visible = random.random((count, cells)) < pick(0.02, 0.5, 1)
    visible[:, : pick(0, cells // 2 + 1)] = False
    visible[:, -1] = True
    mask = np.where(visible, 0, -np.inf).astype(np.float16)
    sinks = pick(None, random.standard_normal(len(queries), np.float32) + 3)
    case = (queries, keys, values, mask, pick(0, 5), sinks)
    for listed in (False, True):
        result = by_ggml(*case, pick(1, 2, 3), listed)
        np.testing.assert_allclose(result, by_definition(*case), atol=2e-5)
