"""Watches what a model's matrices are multiplied with, on the CPU."""

import ctypes
from ctypes import c_bool, c_char, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runtime.native.backend_interface import F32, Tensor
from runtime.native.library import bind


class InputSquares:
    def __init__(self) -> None:
        # By weight, a row for each expert.
        self._sums: dict[str, NDArray[np.float64]] = {}
        self._counts: dict[str, NDArray[np.float64]] = {}
        self._operation_name = bind("ggml_op_name", c_char_p, c_int)
        self.callback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_bool, c_void_p)(self._hear)

    def means(self) -> dict[str, bytes]:
        """An expert that was never asked counts all its inputs alike."""
        return {
            name: np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)
            .astype(np.float32)
            .tobytes()
            for name, sums in self._sums.items()
            if (counts := self._counts[name][:, None]).any()
        }

    def _hear(self, address: int, is_question: bool, _: object) -> bool:
        """ggml first asks whether we want a node, and calls again once it has been computed."""
        node = Tensor.from_address(address)
        if is_question:
            return (
                self._operation_name(node.op) in (b"MUL_MAT", b"MUL_MAT_ID")
                and node.src[0].contents.name.endswith(b".weight")
                and node.src[1].contents.type == F32
            )
        weight, squares = node.src[0].contents, np.square(_values(node.src[1], np.float32))
        name, (width, _, experts, _) = weight.name.decode(errors="replace"), weight.ne
        sums = self._sums.setdefault(name, np.zeros((experts, width)))
        counts = self._counts.setdefault(name, np.zeros(experts))
        if node.src[2]:
            chosen = _values(node.src[2], np.int32)[0, 0]
            squares = np.broadcast_to(squares[0], (*chosen.shape, width))
            for expert in np.unique(chosen):
                sums[expert] += squares[chosen == expert].sum(0)
                counts[expert] += np.count_nonzero(chosen == expert)
        else:
            by_matrix = squares.swapaxes(0, 1).reshape(experts, -1, width)
            sums += by_matrix.sum(1)
            counts += by_matrix.shape[1]
        return True


def _values(pointer: Any, item_type: Any) -> NDArray[Any]:
    tensor = pointer.contents
    size = bind("ggml_nbytes", c_size_t, c_void_p)(pointer)
    data = (c_char * size).from_address(tensor.data) if size else b""
    return np.ndarray(tensor.ne[::-1], item_type, data, strides=tensor.nb[::-1])
