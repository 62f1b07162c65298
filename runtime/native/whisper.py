"""whisper.cpp, through build_spec/whisper_shim. It computes with the engine's own ggml."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import llama_cpp.llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from runtime.batch_progress import computing_batch
from runtime.errors import EngineError
from runtime.long_paths import openable
from runtime.native import threads
from runtime.native.library import start_backends
from runtime.native.model import NativeRefusal
from runtime.protocol import CPU, LoadSpec, MemoryUse, Segment

# Whisper reads no more of a prompt, and writes no more for a window.
MOST_TOKENS = 224
_Read = ctypes.CFUNCTYPE(c_size_t, c_void_p, c_size_t)
_INTS, _FLOAT = POINTER(c_int), POINTER(c_float)
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "open": (c_void_p, _Read, c_char_p),
    "cancel": (None, c_bool),
    "memory": (None, c_void_p, POINTER(c_size_t)),
    "encode": (c_int, c_void_p, c_void_p, c_int, c_int, _FLOAT),
    "decode": (c_int, c_void_p, c_int, c_bool, _INTS, c_int, c_float, c_int),
    "segment": (c_char_p, c_void_p, c_int, _INTS, _INTS, _INTS, _FLOAT),
    "tokenize": (c_int, c_void_p, c_char_p, _INTS, c_int),
    "language": (c_char_p, c_void_p, c_int, c_bool),
}


class WhisperFailed(Exception):
    """It was interrupted, or a device has failed."""


class Whisper:
    def __init__(self, spec: LoadSpec, on_progress: Callable[[float], None]) -> None:
        self._spec, self._shim = spec, _shim()
        self._device = spec.devices[0] if spec.devices else CPU
        with openable(spec.model_path).open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size

            def read(address: int, wanted: int) -> int:
                if wanted > 1 << 16:
                    on_progress(file.tell() / size_bytes)
                return file.readinto((ctypes.c_char * wanted).from_address(address or 0))

            self._handle = self._shim.pannier_whisper_open(_Read(read), self._device.encode())
        if not self._handle:
            raise NativeRefusal
        # By the language's number.
        self.language_codes, self.language_names = self._languages(False), self._languages(True)

    def allocations(self) -> dict[str, MemoryUse]:
        self._shim.pannier_whisper_memory(self._handle, sizes := (c_size_t * 4)())
        weights, caches, compute, compute_in_ram = sizes
        own = MemoryUse(weights, caches, compute)
        return {CPU: MemoryUse(compute_bytes=compute_in_ram), self._device: own}

    def interrupt(self, value: bool) -> None:
        """Any thread may call it. While it is true, work on the CPU fails at once."""
        self._shim.pannier_whisper_cancel(value)

    def tokenize(self, text: str) -> list[int]:
        data = text.replace("\0", "").encode(errors="replace")
        tokens = (c_int * len(data))()
        return tokens[: self._shim.pannier_whisper_tokenize(self._handle, data, tokens, len(data))]

    def encode(self, samples: NDArray[np.float32]) -> tuple[int, float]:
        """Of the first 30 seconds: the likeliest language, and the probability of no speech."""
        no_speech = c_float()
        with computing_batch(1):
            language = self._shim.pannier_whisper_encode(
                self._handle, samples.ctypes.data, len(samples), self._threads, no_speech
            )
        if language < 0:
            raise WhisperFailed
        return language, no_speech.value

    def decode(
        self, language: int, into_english: bool, prompt: Sequence[int], temperature: float
    ) -> float:
        """Writes down what was encoded last, and returns how many seconds of it."""
        tokens = (c_int * len(prompt))(*prompt)
        with computing_batch(1):
            hundredths: int = self._shim.pannier_whisper_decode(
                self._handle,
                language,
                into_english,
                tokens,
                len(tokens),
                temperature,
                self._threads,
            )
        if hundredths < 0:
            raise WhisperFailed
        return hundredths / 100

    def segments(self, request_id: int, offset_s: float, no_speech: float) -> Iterator[Segment]:
        """Those of the last decoding."""
        times, tokens, logprob = (c_int * 2)(), (c_int * MOST_TOKENS)(), c_float()
        for index in count():
            length = c_int(MOST_TOKENS)
            text = self._shim.pannier_whisper_segment(
                self._handle, index, times, tokens, length, logprob
            )
            if text is None:
                return
            yield Segment(
                request_id,
                round(offset_s + times[0] / 100, 2),
                round(offset_s + times[1] / 100, 2),
                text.decode(errors="ignore"),
                tuple(tokens[: length.value]),
                logprob.value,
                no_speech,
            )

    @property
    def _threads(self) -> int:
        return threads.share_of(self._spec.threads)

    def _languages(self, in_full: bool) -> list[str]:
        names = (self._shim.pannier_whisper_language(self._handle, x, in_full) for x in count())
        return [name.decode() for name in takewhile(bool, names)]


def _shim() -> Any:
    start_backends()
    if not (path := next(Path(llama._base_path).glob("pannier_whisper.*"), None)):
        raise EngineError(
            "This engine was built without whisper.cpp, so it cannot transcribe.",
            "Start Pannier with run.py, or run: python -m build_spec.install_engine",
        )
    # The shim links no ggml, and finds the engine's only once that is visible to all.
    ctypes.CDLL(llama._lib._name, ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(path.absolute()))
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, f"pannier_whisper_{name}")
        function.restype, function.argtypes = result, arguments
    return library
