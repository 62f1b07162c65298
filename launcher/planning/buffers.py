"""Cache and compute sizes at any context, from the engine's dry runs at a few."""

from collections.abc import Iterator

from launcher.models.layout import ModelLayout
from launcher.models.tensor_types import TYPES_BY_NAME
from runtime.protocol import CPU, CacheReport, ContextReport, DryRunReport, LoadSpec

_CELL_PADDING = 256
_FLOAT_BYTES, _HALF_BYTES = 4, 2
# With several GPUs and nothing in RAM, the engine keeps this many sets of inputs in flight.
_PIPELINE_COPIES = 4
# Each set has the mask, and up to this many times a batch's hidden states.
_INPUT_ACTIVATIONS = 3


class Buffers:
    def __init__(self, model: ModelLayout, calibration: DryRunReport, spec: LoadSpec) -> None:
        self._model = model
        self._calibration = calibration
        self._spec = spec
        self._largest_caches: dict[int, int] = {}
        self.output_bytes = calibration.contexts[-1].output_bytes

    def cache_by_layer(self, context: int) -> list[int]:
        """One for each block, and a zero for the output layer."""
        sizes = [0] * (self._model.block_count + 1)
        for cache, size in self._caches(context):
            shares = self._shares(cache)
            whole = sum(shares)
            for layer, share in zip(cache.layers, shares, strict=True):
                sizes[layer] += round(size * share / whole)
        return sizes

    def cpu_compute(self, context: int) -> int:
        """The true curve is convex, so a line between two dry runs errs on the safe side."""
        first, last = self._calibration.contexts[0], self._calibration.contexts[-1]
        low, high = first.compute_bytes[CPU], last.compute_bytes[CPU]
        if context <= first.context_tokens or first is last:
            return round(low * max(1, context / first.context_tokens))
        share = (context - first.context_tokens) / (last.context_tokens - first.context_tokens)
        return round(low + (high - low) * share)

    def gpu_compute(self, context: int, pipelined: bool, borrowed_bytes: int) -> int:
        """A first estimate, which errs on the high side. A dry run of the plan replaces it."""
        size = self.cpu_compute(context) + borrowed_bytes
        if self._spec.flash_attention and self._spec.key_cache_type != "f16":
            # A batch attends to a copy of one layer's cache in f16.
            growth = _HALF_BYTES / _value_bytes(self._spec.key_cache_type)
            size += round(self.largest_cache_bytes(context) * growth)
        if pipelined:
            tokens = min(self._spec.micro_batch_tokens, context)
            activations = _activation_bytes(self._model, tokens)
            mask = tokens * context * (_HALF_BYTES if self._spec.flash_attention else _FLOAT_BYTES)
            size += _PIPELINE_COPIES * (mask + _INPUT_ACTIVATIONS * activations)
        return size

    def largest_cache_bytes(self, context: int) -> int:
        """Of any one layer."""
        if context not in self._largest_caches:
            self._largest_caches[context] = max(self.cache_by_layer(context))
        return self._largest_caches[context]

    def _caches(self, context: int) -> Iterator[tuple[CacheReport, float]]:
        reports = self._calibration.contexts
        report = next((x for x in reports if x.context_tokens >= context), reports[-1])
        tried = self._calibration.spec
        key_scale = _value_bytes(self._spec.key_cache_type) / _value_bytes(tried.key_cache_type)
        value_scale = _value_bytes(self._spec.value_cache_type) / _value_bytes(
            tried.value_cache_type
        )
        for cache in report.caches:
            # A sliding window's cache stops growing.
            grows = cache.cells == _padded(report.context_tokens)
            cells = _padded(context) if grows else min(_padded(context), cache.cells)
            size = cache.key_bytes * key_scale + cache.value_bytes * value_scale
            yield cache, size * cells / cache.cells + cache.state_bytes

    def _shares(self, cache: CacheReport) -> list[float]:
        """Some architectures give each layer its own number of heads."""
        heads = self._model.value("attention.head_count_kv")
        if (
            cache.state_bytes
            or not isinstance(heads, tuple)
            or len(heads) < self._model.block_count
        ):
            return [1.0] * len(cache.layers)
        counts = [float(heads[layer]) or 1.0 for layer in cache.layers]
        if self._spec.flash_attention or not counts:
            return counts
        # Without flash attention, every layer's values are as wide as the widest's.
        keys, values = cache.key_bytes / sum(counts), cache.value_bytes / len(counts)
        return [keys * count + values or 1.0 for count in counts]


def real_compute_bytes(report: ContextReport, model: ModelLayout, spec: LoadSpec) -> dict[str, int]:
    """A load normalises a GPU's first input on that GPU. A dry run forgets to.

    It then counts that input twice, which matters where a pipeline keeps several copies.
    """
    sizes = dict(report.compute_bytes)
    if report.is_pipelined and any(x.role == "attn_norm" for x in model.tensors):
        blocks = dict(zip(spec.devices, spec.tensor_split, strict=True))
        # The last has the output layer too.
        blocks[[name for name in blocks if blocks[name]][-1]] -= 1
        tokens = min(spec.micro_batch_tokens, spec.context_tokens)
        for name in [name for name in blocks if blocks[name]][1:]:
            sizes[name] -= _PIPELINE_COPIES * _activation_bytes(model, tokens)
    return sizes


def _activation_bytes(model: ModelLayout, tokens: int) -> int:
    return tokens * int(model.number("embedding_length")) * _FLOAT_BYTES


def _padded(context: int) -> int:
    return -(-context // _CELL_PADDING) * _CELL_PADDING


def _value_bytes(cache_type: str) -> float:
    kind = TYPES_BY_NAME[cache_type]
    return kind.block_bytes / kind.block_values
