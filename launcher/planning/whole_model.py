"""What a small model takes, which is never split: on one GPU, or in RAM."""

from dataclasses import replace

from launcher.hardware.machine import Gpu
from launcher.models.layout import ModelLayout
from launcher.planning.scratch import Scratch
from launcher.planning.weights import layer_of
from runtime.protocol import CPU, ContextReport, LoadSpec, MemoryUse

# Beyond this share of a GPU, the text model would lose too many layers.
GPU_SHARE = 0.5
_NOTHING = MemoryUse()


class WholeModel:
    def __init__(
        self,
        model: ModelLayout,
        spec: LoadSpec,
        needs: ContextReport,
        projector: MemoryUse = _NOTHING,
    ) -> None:
        self._model, self._spec = model, spec
        cache = sum(x.key_bytes + x.value_bytes + x.state_bytes for x in needs.caches)
        compute = needs.compute_bytes[CPU]
        inputs = sum(x.size_bytes for x in model.tensors if layer_of(x, model.block_count) is None)
        # Without an output of its own, a model that writes gets a copy of its embeddings.
        is_tied = not spec.pooling and all(x.name != "output.weight" for x in model.tensors)
        self._offloaded = (
            MemoryUse(model.size_bytes - (0 if is_tied else inputs), cache, compute) + projector
        )
        self.in_ram = MemoryUse(model.size_bytes, cache, compute, needs.output_bytes) + projector
        # What stays in RAM while it is on a GPU.
        self.beside_gpu = MemoryUse(inputs, 0, compute, needs.output_bytes)

    def scratch_bytes(self, gpu: Gpu) -> int:
        return Scratch(self._model, self._spec).size_bytes(gpu, self._spec.context_tokens)

    def on_gpu(self, gpu: Gpu) -> MemoryUse:
        return self._offloaded + MemoryUse(compute_bytes=self.scratch_bytes(gpu))

    def spec_on(self, device: str) -> LoadSpec:
        projector = self._spec.projector and replace(self._spec.projector, device=device)
        layers = self._model.block_count + 1
        return replace(self._spec, devices=(device,), gpu_layers=layers, projector=projector)
