"""The memory that CUDA's kernels take while they run, which no dry run shows.

The backend keeps a pool for each context, as large as the most that one operation has needed.
"""

from launcher.hardware.machine import Gpu
from launcher.models.layout import ModelLayout, Tensor
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.planning.weights import layer_of
from launcher.units import MIB
from runtime.protocol import LoadSpec

# Compute capabilities, as CUDA writes them.
_GTX_10, _VOLTA, _TURING, _AMPERE, _HOPPER = 610, 700, 750, 800, 900
_FLOAT_BYTES, _HALF_BYTES = 4, 2
# A batch is quantised to q8_1 for a product with quantised weights.
_Q8_1_VALUE_BYTES = 36 / 32
_ROW_PADDING = 512
# Up to this many tokens, a kernel reads any weights as they are.
_MOST_VECTOR_TOKENS = 8
_LARGEST_CONVERSION_BYTES = 512 * MIB
# Partial results of each multiprocessor, and the rounding of each allocation to 2 MiB.
_FIXED_BYTES = 20 * MIB
# Without tensor cores, flash attention keeps this many partial copies of its result.
_ATTENTION_PARTS = 3


class Scratch:
    """For one model in one context."""

    def __init__(self, model: ModelLayout, spec: LoadSpec) -> None:
        self._model, self._spec = model, spec
        multiplied = (
            x
            for x in model.tensors
            if len(x.shape) > 1 and x.name.endswith(".weight") and "conv1d" not in x.name
        )
        has_output = any(x.name == "output.weight" for x in model.tensors)
        self._matrices = {
            (x.type_id, x.shape, x.block is None): x
            for x in multiplied
            if layer_of(x, model.block_count) is not None or not has_output
        }.values()

    def size_bytes(self, gpu: Gpu, context: int) -> int:
        if gpu.backend != "CUDA":
            return 0
        tokens = min(self._spec.micro_batch_tokens, context)
        # Of a simulated card, assume a recent one.
        capability = gpu.compute_capability or _HOPPER
        needs = [self._product(x, tokens, capability) for x in self._matrices]
        needs.append(self._attention(tokens, context, capability))
        uses_cublas = any(by_cublas for _, by_cublas in needs)
        workspace = _workspace_bytes(capability) if uses_cublas else 0
        return round(max(size for size, _ in needs)) + workspace + _FIXED_BYTES

    def _product(self, matrix: Tensor, tokens: int, capability: int) -> tuple[float, bool]:
        """Its size, and whether cuBLAS computes it."""
        inputs, outputs = matrix.shape[:2]
        is_experts = "_exps" in matrix.name
        if matrix.block is None and not self._spec.pooling:
            tokens = min(tokens, self._spec.sequences + self._spec.draft_tokens)
        elif is_experts:
            tokens *= int(self._model.number("expert_used_count"))
        kind = TENSOR_TYPES[matrix.type_id].name
        is_float = kind in ("f32", "f16", "bf16")
        has_kernel = (
            capability >= _TURING
            or _GTX_10 <= capability < _VOLTA
            or is_experts
            or (capability >= _VOLTA and matrix.block is None)
        )
        if tokens <= _MOST_VECTOR_TOKENS or (has_kernel and not is_float and kind != "iq1_m"):
            return tokens * (inputs + -inputs % _ROW_PADDING) * _Q8_1_VALUE_BYTES, False
        if kind == "f32":
            size = 0
        elif capability >= _AMPERE if kind == "bf16" else _has_fast_halves(capability):
            converted_weights = 0 if is_float else inputs * outputs
            size = (tokens * (inputs + outputs) + converted_weights) * _HALF_BYTES
        else:
            size = inputs * outputs * _FLOAT_BYTES
            size = min(size, _LARGEST_CONVERSION_BYTES) if is_float else size
        # Tokens are first sorted by their expert.
        sorting = tokens * (inputs + outputs) * _FLOAT_BYTES if is_experts else 0
        return size + sorting, True

    def _attention(self, tokens: int, context: int, capability: int) -> tuple[float, bool]:
        heads, kv_heads = self._most("attention.head_count"), self._most("attention.head_count_kv")
        if not heads:
            return 0, False
        head = self._most("attention.key_length") or self._most("embedding_length") // heads
        if self._spec.flash_attention:
            parts = _ATTENTION_PARTS if capability < _VOLTA else 0
            return parts * tokens * heads * head * _FLOAT_BYTES, False
        # The keys are converted to f32 for their product, and the scores to f16 for the values'.
        keys = context * (kv_heads or heads) * head * _FLOAT_BYTES
        scores = tokens * heads * (context + head) * _HALF_BYTES
        return max(keys, scores if _has_fast_halves(capability) else 0), True

    def _most(self, key: str) -> int:
        """Some architectures give a value for each layer."""
        value = self._model.value(key)
        return int(max(value, default=0) if isinstance(value, tuple) else self._model.number(key))


def projector_scratch_bytes(gpu: Gpu, compute_bytes: int) -> int:
    """cuBLAS copies the widest product's input and output to f16, 5 widths in all.

    The compute buffer holds at least those and the residual in f32, which is 12 such halves.
    """
    if gpu.backend != "CUDA":
        return 0
    return compute_bytes * 5 // 12 + _workspace_bytes(gpu.compute_capability or _HOPPER)


def _workspace_bytes(capability: int) -> int:
    return (32 if capability >= _HOPPER else 4) * MIB


def _has_fast_halves(capability: int) -> bool:
    return capability >= 600 and capability != _GTX_10
