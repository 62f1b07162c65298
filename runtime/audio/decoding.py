"""Reads a recording as Whisper hears it, a piece at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from runtime.errors import BadRequest
from runtime.long_paths import openable

SAMPLE_RATE = 16_000
MOST_HOURS = 12
FIELD = "file"
_RATES = range(1000, 768_001)
# FFmpeg also knows playlists, which would have it open other files and addresses.
_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,mp3,flac,ogg,matroska,mov,aac,amr,asf",
    "protocol_whitelist": "none",
}
# Those whose header tells the true length. For the rest FFmpeg guesses it from the file's size.
_DECLARING_FORMATS = ("flac", "matroska", "mov")
_MISSING_S = 0.5
# A program that writes to a pipe cannot know the size, and puts one of about 2 or 4 GiB.
_UNKNOWN_WAV_BYTES = 0x7FFF0000


def read_audio(audio: bytes | Path) -> Iterator[NDArray[np.float32]]:
    """Mono, at SAMPLE_RATE. A file that is cut off or too long is refused before any of it."""
    with openable(audio).open("rb") if isinstance(audio, Path) else io.BytesIO(audio) as file:
        _check_wav_size(file)
        with _opened(file) as container:
            _check_length(container)
        with _opened(file) as container:
            yield from _resampled(container)


@contextmanager
def _opened(file: BinaryIO) -> Iterator[InputContainer]:
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=_OPTIONS, metadata_errors="ignore")
    except (av.FFmpegError, OSError, ValueError):
        raise BadRequest(
            FIELD, "is not a whole audio file in WAV, MP3, FLAC, Ogg, WebM or M4A format."
        ) from None
    try:
        if not (container.streams.audio and container.streams.audio[0].codec_context):
            raise BadRequest(FIELD, "has no audio track that can be read.")
        yield container
    except av.FFmpegError as error:
        raise BadRequest(FIELD, f"is damaged or cut off ({error.strerror}).") from None
    finally:
        container.close()


def _check_wav_size(file: BinaryIO) -> None:
    head, size_bytes = file.read(8), file.seek(0, io.SEEK_END)
    declared_bytes = int.from_bytes(head[4:], "little")
    # Some programs count the header twice.
    if head.startswith(b"RIFF") and size_bytes + 64 < declared_bytes < _UNKNOWN_WAV_BYTES:
        raise BadRequest(
            FIELD, f"is cut off: it has {size_bytes:,} of {declared_bytes + 8:,} bytes."
        )


def _check_length(container: InputContainer) -> None:
    stream = container.streams.audio[0]
    assert stream.time_base
    declared_s = float((stream.duration or 0) * stream.time_base)
    if not declared_s and len(container.streams) == 1:
        declared_s = (container.duration or 0) / av.time_base
    # Only an MP3 with a header for its length skips samples at its start.
    is_declared = container.format.name.startswith(_DECLARING_FORMATS) or (
        container.format.name == "mp3" and bool(stream.start_time)
    )
    _check_hours(declared_s)
    if is_declared:
        ends = ((x.pts or 0) + (x.duration or 0) for x in container.demux(stream))
        if (found_s := float(max(ends, default=0) * stream.time_base)) + _MISSING_S < declared_s:
            raise BadRequest(
                FIELD, f"is cut off: it has {found_s:.1f} of {declared_s:.1f} seconds."
            )


def _check_hours(duration_s: float) -> None:
    if duration_s > MOST_HOURS * 3600:
        raise BadRequest(FIELD, f"is longer than {MOST_HOURS} hours. Send it in parts.")


def _resampled(container: InputContainer) -> Iterator[NDArray[np.float32]]:
    resampler, layout, duration_s = _resampler(), None, 0.0
    for frame in _frames(container):
        if frame.sample_rate not in _RATES:
            raise BadRequest(FIELD, f"claims {frame.sample_rate} samples a second.")
        _check_hours(duration_s := duration_s + frame.samples / frame.sample_rate)
        # Files that were joined may change their rate on the way.
        if layout != (layout := (frame.sample_rate, frame.layout.name, frame.format.name)):
            yield from _samples(resampler.resample(None))
            resampler = _resampler()
        frame.pts = None
        yield from _samples(resampler.resample(frame))
    yield from _samples(resampler.resample(None))


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Players pass over a few bad packets, such as a tag in the middle of an MP3. So do we."""
    good = bad = 0
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
            good += 1
        except av.InvalidDataError:
            if (bad := bad + 1) > 8 + good // 20:
                raise


def _resampler() -> av.AudioResampler:
    return av.AudioResampler("flt", "mono", SAMPLE_RATE)


def _samples(frames: list[av.AudioFrame]) -> Iterator[NDArray[np.float32]]:
    return (np.nan_to_num(frame.to_ndarray()[0].astype(np.float32)).clip(-4, 4) for frame in frames)
