"""A model's weights, grouped as the engine places them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from launcher.models.layout import ModelLayout, Tensor
from launcher.planning.overrides import EXPERT_TENSORS
from runtime.protocol import CPU, DryRunReport, TensorOverride

# Looked up by row, which costs nothing in RAM, so the engine always leaves them there.
_INPUT_TENSOR = re.compile(r"(per_layer_)?token_embd\.|position_embd\.|token_types\.")
_EXPERT_ROLE = re.compile(EXPERT_TENSORS)
_EMBEDDINGS, _OUTPUT = "token_embd.weight", "output.weight"

# A block's number and a role in it, such as (3, "ffn_up"): the least that a plan moves.
Piece = tuple[int, str]


@dataclass(frozen=True)
class Weight:
    tensor: Tensor
    # None for the input; the output layer comes after the last block.
    layer: int | None
    # The device that one of the user's rules sends it to.
    pinned_to: str | None
    # The embeddings again, serving as the output.
    is_copy: bool = False

    @property
    def is_expert(self) -> bool:
        return _is_expert(self.tensor.role)


class Weights:
    def __init__(
        self, model: ModelLayout, calibration: DryRunReport, rules: Sequence[TensorOverride]
    ) -> None:
        patterns = [(re.compile(rule.pattern), rule.device) for rule in rules]

        def pinned_to(tensor: Tensor) -> str | None:
            return next((device for regex, device in patterns if regex.search(tensor.name)), None)

        used = [x for x in model.tensors if x.name not in calibration.unused_tensors]
        self.all = [Weight(x, layer_of(x, model.block_count), pinned_to(x)) for x in used]
        by_name = {tensor.name: tensor for tensor in used}
        if _OUTPUT not in by_name and (tied := by_name.get(_EMBEDDINGS)):
            self.all.append(Weight(tied, model.block_count, pinned_to(tied), is_copy=True))

        self.by_layer = [0] * (model.block_count + 1)
        self.pinned: Counter[str] = Counter()
        self.pieces: Counter[Piece] = Counter()
        for weight in self.all:
            tensor = weight.tensor
            if weight.pinned_to:
                self.pinned[weight.pinned_to] += tensor.size_bytes
            elif weight.layer is not None:
                self.by_layer[weight.layer] += tensor.size_bytes
                if tensor.block is not None:
                    self.pieces[weight.layer, tensor.role] += tensor.size_bytes
        self.experts = {piece: size for piece, size in self.pieces.items() if _is_expert(piece[1])}
        self.largest_in_a_block = max(
            (x.size_bytes for x in used if x.block is not None), default=0
        )
        self.pins_blocks_to_ram = any(x.pinned_to == CPU and x.tensor.role for x in self.all)


def layer_of(tensor: Tensor, block_count: int) -> int | None:
    if tensor.block is not None:
        return min(tensor.block, block_count)
    return None if _INPUT_TENSOR.match(tensor.name) else block_count


def _is_expert(role: str) -> bool:
    return bool(_EXPERT_ROLE.fullmatch(role))
