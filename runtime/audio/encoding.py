"""Writes audio as a stream, whose bytes are ready as soon as the format allows."""

import av
import numpy as np
from numpy.typing import NDArray

from runtime.protocol import AudioFormat

# Each format's container, its codec, and its sample rate where that is fixed.
_FORMATS: dict[AudioFormat, tuple[str, str, int | None]] = {
    "wav": ("wav", "pcm_s16le", None),
    "samples": ("s16le", "pcm_s16le", None),
    "pcm": ("s16le", "pcm_s16le", 24_000),
    "mp3": ("mp3", "mp3", 24_000),
    "opus": ("ogg", "libopus", 48_000),
    "aac": ("adts", "aac", 24_000),
    "flac": ("flac", "flac", None),
}
_BITS_PER_S = 64_000
# Bytes leave at once, with no tag of the library's. Ogg would otherwise gather a second.
_OPTIONS = {"flush_packets": "1", "fflags": "+bitexact", "page_duration": "100000"}


class AudioEncoder:
    def __init__(self, audio_format: AudioFormat, sample_rate: int) -> None:
        container, codec, fixed_rate = _FORMATS[audio_format]
        self._sample_rate, self._written = sample_rate, _Unseekable()
        self._container = av.open(self._written, "w", container, container_options=_OPTIONS)
        stream = self._container.add_stream(codec, fixed_rate or sample_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate, self._stream = _BITS_PER_S, stream
        self._container.start_encoding()

    def encode(self, samples: NDArray[np.float32]) -> bytes:
        if len(samples):
            rows = np.ascontiguousarray(samples.clip(-1, 1), np.float32)[None]
            frame = av.AudioFrame.from_ndarray(rows, "flt", "mono")
            frame.sample_rate = self._sample_rate
            self._container.mux(self._stream.encode(frame))
        return self._written.take()

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return self._written.take()


class _Unseekable:
    """FFmpeg then writes no header that it would have to come back to."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._pieces.append(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
