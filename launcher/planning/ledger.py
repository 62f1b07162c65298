"""What a placement costs on each device, in memory and in time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from launcher.hardware.machine import Gpu
from launcher.planning.buffers import Buffers
from launcher.planning.inputs import PlanInputs
from launcher.planning.placement import Placement
from launcher.planning.scratch import Scratch
from launcher.planning.weights import Weight, Weights, layer_of
from runtime.protocol import CPU, RPC, LoadSpec, MemoryUse, WeightShape


class Ledger:
    def __init__(
        self,
        inputs: PlanInputs,
        spec: LoadSpec,
        gpus: Sequence[Gpu],
        companion_bytes: Counter[str],
    ) -> None:
        """`spec` holds the user's own rules, but no placement."""
        self._inputs = inputs
        self._spec = spec
        self._gpus = gpus
        self._companion_bytes = companion_bytes
        model = inputs.model
        self.weights = Weights(model, inputs.calibration, spec.tensor_overrides)
        self._buffers = Buffers(model, inputs.calibration, spec)
        as_run = replace(spec, flash_attention=False) if inputs.lacks_flash_attention else spec
        self._scratch = cache(Scratch(model, as_run).size_bytes)
        self._lora_by_layer: Counter[int | None] = Counter()
        lora = inputs.request.lora
        for tensor in lora.tensors if lora else ():
            self._lora_by_layer[layer_of(tensor, model.block_count)] += tensor.size_bytes

    def attached_bytes(self, context: int) -> list[int]:
        return [
            (size if self._spec.cache_on_gpu else 0) + self._lora_by_layer[layer]
            for layer, size in enumerate(self._buffers.cache_by_layer(context))
        ]

    def gpu_compute(self, context: int, card: int, placement: Placement) -> int:
        has_rules = placement.experts_apart or bool(self._spec.tensor_overrides)
        pipelined = placement.all_layers and len(placement.cards) > 1 and not has_rules
        borrowed = self._borrowed(context, card, placement)
        size = self._buffers.gpu_compute(context, pipelined, borrowed)
        gpu = self._gpus[card]
        size = max(0, size + self._inputs.compute_corrections.get(gpu.name, 0))
        return size + self.scratch_bytes(gpu, context)

    def scratch_bytes(self, gpu: Gpu, context: int) -> int:
        # An MTP layer has a context of its own.
        return self._scratch(gpu, context) * (2 if self._spec.mtp else 1)

    def memory(self, placement: Placement, context: int, repack: bool) -> dict[str, MemoryUse]:
        weights: Counter[str] = Counter()
        repack = repack and not any(self._gpus[card].pins_ram for card in placement.cards)
        repacked = self._inputs.calibration.repacked_bytes if repack else {}
        for weight, device in self._placed(placement):
            size = weight.tensor.size_bytes
            if device == CPU and weight.layer is not None:
                # In one buffer with the embeddings, a tied output is no second copy.
                plain = 0 if weight.is_copy else size
                size = repacked.get(WeightShape(weight.tensor.type_id, weight.tensor.shape), plain)
            weights[device] += size
        caches: Counter[str] = Counter()
        other = Counter({CPU: self._buffers.output_bytes + self._lora_by_layer[None]})
        other += self._companion_bytes
        layers = zip(
            self._layer_devices(placement), self._buffers.cache_by_layer(context), strict=True
        )
        for layer, (device, size) in enumerate(layers):
            caches[device if self._spec.cache_on_gpu else CPU] += size
            other[device] += self._lora_by_layer[layer]
        compute = {
            self._gpus[card].name: self.gpu_compute(context, card, placement)
            for card in placement.cards
        }
        correction = self._inputs.compute_corrections.get(CPU, 0) if placement.cards else 0
        compute[CPU] = max(0, self._buffers.cpu_compute(context) + correction)
        return {
            name: MemoryUse(weights[name], caches[name], compute[name], other[name])
            for name in compute
        }

    def bytes_read_per_token(self, placement: Placement) -> dict[str, float]:
        model = self._inputs.model
        active_share = (
            model.number("expert_used_count") / model.expert_count if model.expert_count else 1
        )
        read: dict[str, float] = {}
        for weight, device in self._placed(placement):
            if weight.layer is not None:
                share = active_share if weight.is_expert else 1
                read[device] = read.get(device, 0) + weight.tensor.size_bytes * share
        return read

    def _borrowed(self, context: int, card: int, placement: Placement) -> int:
        """For prompts, the first local GPU also computes with what is in RAM, a copy at a time."""
        is_first = card == next((x for x in placement.cards if self._gpus[x].backend != RPC), None)
        has_weights_in_ram = (
            placement.experts_apart or not placement.all_layers or self.weights.pins_blocks_to_ram
        )
        matrix = self.weights.largest_in_a_block if is_first and has_weights_in_ram else 0
        reads_cache_in_ram = not self._spec.cache_on_gpu or (is_first and not placement.all_layers)
        return max(matrix, self._buffers.largest_cache_bytes(context) if reads_cache_in_ram else 0)

    def _layer_devices(self, placement: Placement) -> list[str]:
        offloaded = [
            gpu.name
            for gpu, count in zip(self._gpus, placement.counts, strict=True)
            for _ in range(count)
        ]
        return [CPU] * (len(self.weights.by_layer) - len(offloaded)) + offloaded

    def _placed(self, placement: Placement) -> Iterator[tuple[Weight, str]]:
        devices = self._layer_devices(placement)
        moved = moved_by_name(placement, self._gpus)
        for weight in self.weights.all:
            if weight.pinned_to or weight.layer is None:
                yield weight, weight.pinned_to or CPU
            else:
                yield weight, moved.get((weight.layer, weight.tensor.role), devices[weight.layer])


def moved_by_name(placement: Placement, gpus: Sequence[Gpu]) -> dict[tuple[int, str], str]:
    return {
        piece: CPU if card is None else gpus[card].name for piece, card in placement.moved.items()
    }
