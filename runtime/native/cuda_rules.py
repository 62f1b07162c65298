"""Those of the CUDA backend's choices that size a compute buffer, for cards from Turing on.

They follow ggml-cuda.cu and fattn.cu, and tests hold them to what that backend allocated.
"""

from collections.abc import Iterator
from ctypes import POINTER, addressof, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache

from runtime.native.backend_interface import Tensor
from runtime.native.library import bind

ALIGNMENT = 128
_ROW_PADDING = 512
_LEAST_OFFLOADED_BATCH = 32
_HALF_BYTES = 2
_FUSED_TILE_ROWS = 128
_FUSED_TYPES = ("q4_K", "q5_K", "q6_K", "q8_0", "iq4_xs", "nvfp4")
_MATRIX_PRODUCTS = ("MUL_MAT", "MUL_MAT_ID")
_UNSUPPORTED_WEIGHTS = ("tq1_0", "tq2_0")
# The widths of a head's keys and values.
_ATTENTION_HEADS = (
    *((width, width) for width in (40, 64, 72, 80, 96, 112, 128, 256, 512)),
    *((192, 128), (320, 256), (576, 512)),
)


def supports(node: Tensor) -> bool:
    operation = _operation(node.op)
    if operation == "FLASH_ATTN_EXT":
        return (node.src[1][0].ne[0], node.src[2][0].ne[0]) in _ATTENTION_HEADS
    return operation not in _MATRIX_PRODUCTS or _type(node.src[0][0].type) not in (
        _UNSUPPORTED_WEIGHTS
    )


def is_worth_offloading(node: Tensor) -> bool:
    """Whether weights in RAM are copied to the GPU for this one operation."""
    match _operation(node.op):
        case "GET_ROWS":
            batch = 0
        case "MUL_MAT":
            batch = node.ne[1]
        case "MUL_MAT_ID" | "ROPE":
            batch = node.ne[2]
        case _:
            batch = node.ne[1] * node.ne[2] * node.ne[3]
    return bool(batch >= _LEAST_OFFLOADED_BATCH)


def allocated_bytes(node: Tensor) -> int:
    size: int = bind("ggml_nbytes", c_size_t, c_void_p)(addressof(node))
    if _operation(node.op) == "FLASH_ATTN_EXT":
        # A batch attends to a copy of the cache in f16.
        keys, values = node.src[1][0], node.src[2][0]
        is_one_tensor = values.view_src and (
            values.view_src == addressof(keys)
            or (values.view_src, values.view_offs) == (keys.view_src, keys.view_offs)
        )
        for each in (keys,) if is_one_tensor else (keys, values):
            if _type(each.type) != "f16":
                size += _HALF_BYTES * bind("ggml_nelements", c_int64, c_void_p)(addressof(each))
    elif _is_quantised(node.type) and (missing := -node.ne[0] % _ROW_PADDING):
        size += bind("ggml_row_size", c_size_t, c_int, c_int64)(node.type, missing)
    return size


def kept_for_fusion(graph: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor that a fused kernel reads, and the node until which it must be kept."""
    count = bind("ggml_graph_n_nodes", c_int, c_void_p)(graph)
    pointers = bind("ggml_graph_nodes", POINTER(POINTER(Tensor)), c_void_p)(graph)
    nodes = [pointer[0] for pointer in pointers[:count]]
    operations = [_operation(node.op) for node in nodes]
    for index, node in enumerate(nodes):
        if operations[index] == "GLU" and index >= 2:
            products = nodes[index - 2 : index]
            if _are_gate_and_up(products, node):
                for product in products:
                    yield product, node
                    yield from ((source[0], node) for source in product.src if source)
        elif operations[index] == "MUL" and (experts := node.ne[1]) > 1:
            # The experts' results are weighted and summed by one kernel.
            last = index + 2 * experts - 1
            if operations[index + 1 : last + 1] == ["VIEW"] * experts + ["ADD"] * (experts - 1):
                yield from ((source[0], nodes[last]) for source in node.src[:2])


def _are_gate_and_up(products: list[Tensor], activation: Tensor) -> bool:
    inputs = {addressof(source[0]) for source in activation.src[:2] if source}
    if inputs != set(map(addressof, products)) or any(
        _operation(product.op) not in _MATRIX_PRODUCTS for product in products
    ):
        return False
    gate, up = (product.src[0][0] for product in products)
    is_fused_type = gate.type == up.type and _type(up.type) in _FUSED_TYPES
    return is_fused_type and not up.ne[1] % _FUSED_TILE_ROWS


@cache
def _operation(number: int) -> str:
    return str(bind("ggml_op_name", c_char_p, c_int)(number).decode())


@cache
def _type(number: int) -> str:
    return str(bind("ggml_type_name", c_char_p, c_int)(number).decode())


@cache
def _is_quantised(number: int) -> bool:
    return bool(bind("ggml_is_quantized", c_bool, c_int)(number))
