"""Runs a Piper model with ONNX Runtime: phoneme ids in, samples out."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import EngineError
from runtime.speech.onnx_halves import split_at_decoder
from runtime.speech.voice import Samples

_INPUTS = frozenset({"input", "input_lengths", "scales"})
_SPEAKER_INPUT = "sid"
# A frame is 256 samples. The first window is short, for the sake of the first sound.
_FIRST_WINDOW_FRAMES = 48
_WINDOW_FRAMES = 192
# The widest of Piper's decoders sees 13 frames to each side, so the windows join without a seam.
_MARGIN_FRAMES = 14
_REMEDY = "Download the voice's .onnx file again, or choose another voice."


class Vits:
    def __init__(self, path: Path, threads: int) -> None:
        self._name = path.name
        try:
            model = path.read_bytes()
        except OSError as error:
            raise EngineError(f"{path} cannot be read: {error.strerror}.", _REMEDY) from error
        self._decoder = None
        if halves := split_at_decoder(model):
            self._frames_name = halves.frames_name
            model, decoder = b"".join(halves.encoder), b"".join(halves.decoder)
            del halves
            self._decoder = self._open(decoder, threads)
        self._encoder = self._open(model, threads)
        if _input_names(self._encoder) - {_SPEAKER_INPUT} != _INPUTS:
            raise EngineError(
                f"{path.name} is an ONNX model, but not a Piper voice.",
                "Choose a Piper voice, such as en_US-ljspeech-medium of rhasspy/piper-voices.",
            )

    def samples(
        self,
        ids: Sequence[int],
        speaker_id: int,
        scales: tuple[float, float, float],
        is_wanted: Callable[[], bool],
    ) -> Iterator[Samples]:
        """`scales` are those of the noise, the phonemes' lengths, and the noise in the lengths."""
        speaker = {_SPEAKER_INPUT: np.array([speaker_id], np.int64)}
        phonemes = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        output = self._run(self._encoder, phonemes | speaker)
        if self._decoder is None:
            yield output.reshape(-1)
            return
        count = output.shape[-1]
        start, window = 0, _FIRST_WINDOW_FRAMES
        while start < count and is_wanted():
            end = count if count - start <= window + _MARGIN_FRAMES else start + window
            left, right = max(0, start - _MARGIN_FRAMES), min(count, end + _MARGIN_FRAMES)
            frames = {self._frames_name: np.ascontiguousarray(output[..., left:right])}
            sound = self._run(self._decoder, frames | speaker).reshape(-1)
            frame_samples = len(sound) // (right - left)
            yield sound[(start - left) * frame_samples : (end - left) * frame_samples]
            start, window = end, min(2 * window, _WINDOW_FRAMES)

    def _open(self, model: bytes, threads: int) -> Any:
        # Releases after 1.28 report to Microsoft unless this is set before it loads.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
        except ImportError as error:
            raise EngineError(
                f"ONNX Runtime, which runs Piper voices, did not load: {error}.",
                "Install Pannier again, or use a GGUF voice.",
            ) from error
        # Windows builds also write to the system's event tracing.
        onnxruntime.disable_telemetry_events()
        # A voice draws noise. With this, the same command always writes the same file.
        onnxruntime.set_seed(0)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # Spinning threads would take the cores from the text model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Every sentence has another shape, so plans for one shape would only pile up.
        options.enable_mem_pattern = False
        try:
            session = onnxruntime.InferenceSession(
                model, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # The library's errors share no other base.
            raise EngineError(
                f"{self._name} is damaged, or is not an ONNX model: {_reason(error)}.", _REMEDY
            ) from error
        # The session keeps this second copy of the weights only to fall back to another device.
        session._model_bytes = None
        return session

    def _run(self, session: Any, feeds: dict[str, Any]) -> Samples:
        try:
            outputs = session.run(None, {name: feeds[name] for name in _input_names(session)})
        except Exception as error:
            raise EngineError(
                f"{self._name} could not speak: {_reason(error)}.",
                "Check that its .onnx.json is the one that came with it.",
            ) from error
        return np.asarray(outputs[0], np.float32)


def _input_names(session: Any) -> set[str]:
    return {each.name for each in session.get_inputs()}


def _reason(error: Exception) -> str:
    return str(error).rpartition(" : ")[2].strip().partition("\n")[0][:200].rstrip(".")
