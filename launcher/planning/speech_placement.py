"""What a Whisper model and a voice take. No dry run tells of Whisper or Piper, so formulas do."""

from dataclasses import dataclass, replace

from launcher.hardware.machine import Gpu
from launcher.models.layout import ModelLayout
from launcher.planning.encoder_placement import place_whole
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.spec import speech_spec
from launcher.planning.whole_model import WholeModel
from launcher.units import MIB
from runtime.protocol import LoadSpec, MemoryUse

# Whisper's caches hold whole blocks of so many positions.
_CACHE_BLOCK = 256
# FFmpeg's libraries, a request's file and window, the vocabulary, and the logits of a prompt.
_WHISPER_RAM_BYTES = 160 * MIB
# Beside the weights: ONNX Runtime, the dictionary, FFmpeg, and the work on the longest sentence.
_PIPER_RAM_BYTES = 256 * MIB


@dataclass(frozen=True)
class _Footprint:
    spec: LoadSpec
    # On whichever device it computes.
    computing: MemoryUse
    beside_gpu: MemoryUse
    scratch: int = 0

    @property
    def in_ram(self) -> MemoryUse:
        return self.computing + MemoryUse(other_bytes=self.beside_gpu.other_bytes)

    def scratch_bytes(self, gpu: Gpu) -> int:
        return self.scratch

    def on_gpu(self, gpu: Gpu) -> MemoryUse:
        return self.computing + MemoryUse(compute_bytes=self.scratch)

    def spec_on(self, device: str) -> LoadSpec:
        return replace(self.spec, devices=(device,))


def place_whisper(inputs: PlanInputs) -> Plan:
    spec, use = inputs.calibration.spec, whisper_memory(inputs.model)
    beside = MemoryUse(compute_bytes=8 * MIB, other_bytes=_WHISPER_RAM_BYTES)
    # A GPU's products convert the feed-forward layer's input and weights to half precision.
    width = int(inputs.model.number("audio_width"))
    scratch = 4 * width * (2 * width + 6 * int(inputs.model.number("audio_context")))
    return place_whole(inputs, spec, _Footprint(spec, use, beside, scratch))


def place_voice(inputs: PlanInputs) -> Plan:
    model, projector = inputs.model, inputs.request.companions.projector
    spec = speech_spec(inputs.request, inputs.machine.cpu)
    if not projector:
        beside = MemoryUse(other_bytes=_PIPER_RAM_BYTES)
        return place_whole(inputs, spec, _Footprint(spec, MemoryUse(model.size_bytes), beside))
    # Its work is taken to need as much again as its weights.
    vocoder = MemoryUse(other_bytes=2 * projector.size_bytes)
    return place_whole(
        inputs, spec, WholeModel(model, spec, inputs.calibration.contexts[0], vocoder)
    )


def whisper_memory(model: ModelLayout) -> MemoryUse:
    """The buffers that whisper.cpp allocates, with flash attention."""
    width, layers, frames, tokens, mel_bins = (
        int(model.number(key))
        for key in ("audio_width", "text_layers", "audio_context", "text_context", "mel_bins")
    )
    audio_cells, text_cells = (-(-x // _CACHE_BLOCK) * _CACHE_BLOCK for x in (frames, tokens))
    # Keys and values in half precision. The encoder's layers share one cache.
    cache = 4 * width * (layers * (audio_cells + text_cells) + audio_cells)
    # Fitted to the five sizes, from tiny to large.
    compute = frames * (57 * width + 32 * mel_bins)
    return MemoryUse(model.size_bytes, cache, compute)
