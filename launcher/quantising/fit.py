"""The largest mix that fits. It begins with the best stock mix that does, and only raises types."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from launcher.models.layout import ModelLayout, Tensor
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.quantising.types import TYPE_IDS, can_hold, type_name

Types = Mapping[str, int]

# Squared error over squared weights, on normal values. tests/benchmarks/quantising.py prints these.
NOISE = {
    "f32": 0.0,
    "f16": 4.3e-8,
    "bf16": 2.8e-6,
    "q8_0": 2.8e-5,
    "q6_k": 0.0003,
    "q5_1": 0.0011,
    "q5_k": 0.0012,
    "q5_0": 0.0016,
    "q4_1": 0.0049,
    "q4_k": 0.005,
    "iq4_nl": 0.0056,
    "iq4_xs": 0.0057,
    "q4_0": 0.0066,
    "mxfp4": 0.013,
    "iq3_s": 0.019,
    "q3_k": 0.021,
    "iq3_xxs": 0.033,
    "iq2_s": 0.062,
    "q2_k": 0.072,
    "iq2_xs": 0.09,
    "iq2_xxs": 0.12,
    "iq1_m": 0.2,
    "iq1_s": 0.23,
    "q1_0": 0.36,
    "q2_0": 0.51,
    "tq1_0": 0.65,
    "tq2_0": 0.65,
}
# Types that need no importance matrix, and that every backend computes well.
_STEPS = ("q3_k", "iq4_xs", "iq4_nl", "q4_k", "q5_0", "q5_k", "q6_k", "q8_0")
# The starter's KL divergence when all tensors of a role are in q4_0, from the same benchmark.
_SENSITIVITY = {
    "attn_q": 0.013,
    "attn_k": 0.013,
    "attn_v": 0.048,
    "attn_output": 0.011,
    "ffn_gate": 0.018,
    "ffn_up": 0.037,
    "ffn_down": 0.055,
    "output": 0.08,
    # The starter's are its output. Others stay in RAM, so their rank hardly matters.
    "token_embd": 0.01,
}
_OTHER_SENSITIVITY = 0.03
_MOST_LAST_TRIES = 40


@dataclass(frozen=True)
class Step:
    name: str
    type_id: int
    added_bytes: int


class Fitter:
    def __init__(self, model: ModelLayout, fits: Callable[[Types], bool]) -> None:
        self._tensors = {tensor.name: tensor for tensor in model.tensors}
        self._blocks = max(model.block_count, 1)
        self._fits = fits

    def best_stock(self, mixes: Mapping[str, Types]) -> str | None:
        """By expected loss and not by size, since an older type may be both larger and worse."""
        ranked = sorted(mixes, key=lambda name: self._loss(mixes[name]))
        return next((name for name in ranked if self._fits(mixes[name])), None)

    def raised(self, start: Types, free: Sequence[str]) -> dict[str, int]:
        """Only the `free` tensors change, in the order of their gain for each byte."""
        steps = [*self._steps(start, free)]

        def after(count: int) -> dict[str, int]:
            return {**start, **{step.name: step.type_id for step in steps[:count]}}

        low, high = 0, len(steps)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self._fits(after(middle)) else (low, middle - 1)
        types, too_many_bytes, tries = after(low), float("inf"), 0
        # Later steps that are smaller may still use what is left.
        for step in steps[low:]:
            tensor = self._tensors[step.name]
            added = _size(tensor, step.type_id) - _size(tensor, types[step.name])
            is_in_ram = step.name == "token_embd.weight" and not self._is_output(tensor)
            if is_in_ram or (added < too_many_bytes and tries < _MOST_LAST_TRIES):
                tries += 1
                if self._fits(tried := types | {step.name: step.type_id}):
                    types = tried
                elif not is_in_ram:
                    too_many_bytes = added
        return types

    def _steps(self, start: Types, free: Sequence[str]) -> Iterator[Step]:
        queue = [x for name in free if (x := self._next_step(self._tensors[name], start[name]))]
        heapq.heapify(queue)
        while queue:
            _, name, type_id, added_bytes = heapq.heappop(queue)
            yield Step(name, type_id, added_bytes)
            if following := self._next_step(self._tensors[name], type_id):
                heapq.heappush(queue, following)

    def _next_step(self, tensor: Tensor, now: int) -> tuple[float, str, int, int] | None:
        def step_to(type_id: int) -> tuple[float, str, int, int]:
            added = _size(tensor, type_id) - _size(tensor, now)
            gain = self._weight(tensor) * (_noise(tensor, now) - _noise(tensor, type_id))
            return -gain / max(added, 1), tensor.name, type_id, added

        better = (
            type_id
            for type_id in (*map(TYPE_IDS.__getitem__, _STEPS), tensor.type_id)
            if can_hold(type_id, tensor)
            and _noise(tensor, type_id) < _noise(tensor, now)
            and _size(tensor, type_id) <= tensor.size_bytes
        )
        return min(map(step_to, better), default=None)

    def _loss(self, types: Types) -> float:
        tensors = map(self._tensors.__getitem__, types)
        return sum(self._weight(x) * _noise(x, types[x.name]) for x in tensors)

    def _weight(self, tensor: Tensor) -> float:
        if tensor.block is None:
            return _SENSITIVITY["output" if self._is_output(tensor) else "token_embd"]
        role = tensor.role.removesuffix("_exps").removesuffix("_shexp")
        return _SENSITIVITY.get(role, _OTHER_SENSITIVITY) / self._blocks

    def _is_output(self, tensor: Tensor) -> bool:
        return tensor.name == (
            "output.weight" if "output.weight" in self._tensors else "token_embd.weight"
        )


def _noise(tensor: Tensor, type_id: int) -> float:
    """A tensor that keeps its type is copied."""
    return 0 if type_id == tensor.type_id else NOISE[type_name(type_id)]


def _size(tensor: Tensor, type_id: int) -> int:
    return TENSOR_TYPES[type_id].size_bytes(tensor.shape)
