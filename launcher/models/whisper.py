"""whisper.cpp's .bin files, which are in the format that came before GGUF."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from launcher.models.file_signatures import WHISPER_START, kind_by_signature
from launcher.models.layout import ModelLayout, Tensor
from launcher.models.tensor_types import TENSOR_TYPES
from runtime.errors import EngineError
from runtime.long_paths import openable

ARCHITECTURE = "whisper"
MAGIC = b"lmgg"
# In the file's order, each with a bound that no real model comes near.
HEADER = {
    "vocab_size": 1 << 17,
    "audio_context": 1500,
    "audio_width": 1 << 13,
    "audio_heads": 256,
    "audio_layers": 256,
    "text_context": 1 << 12,
    "text_width": 1 << 13,
    "text_heads": 256,
    "text_layers": 256,
    "mel_bins": 512,
    "file_type": 1 << 12,
}
_A_WHISPER_MODEL = (
    "Give --whispermodel a whisper.cpp file such as ggml-base.bin, or the word recommended."
)
_LONGEST_NAME_BYTES = 256


def read_whisper(path: Path) -> ModelLayout:
    try:
        with openable(path).open("rb") as file:
            _check_signature(path.name, file.read(512))
            file.seek(len(MAGIC))
            header = {key: _number(file, most) for key, most in HEADER.items()}
            tensors = tuple(_tensors(file, header))
    except OSError as error:
        raise EngineError(f"Cannot read {path}: {error.strerror}.", "Check the file.") from None
    except (EOFError, ValueError) as error:
        fault = "incomplete" if isinstance(error, EOFError) else "damaged"
        raise EngineError(
            f"The Whisper model {path.name} is {fault}.",
            "Let the download finish, or download it again.",
        ) from None
    metadata = {f"{ARCHITECTURE}.{key}": value for key, value in header.items()}
    return ModelLayout((path,), {"general.architecture": ARCHITECTURE, **metadata}, tensors)


def _check_signature(name: str, start: bytes) -> None:
    if not WHISPER_START.match(start):
        kind = kind_by_signature(start) or "a file of another kind"
        raise EngineError(f"{name} is not a whisper.cpp model: it is {kind}.", _A_WHISPER_MODEL)


def _tensors(file: BinaryIO, header: dict[str, int]) -> Iterator[Tensor]:
    start, size_bytes = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(start)
    # The mel filters, and then the vocabulary.
    file.seek(_number(file, HEADER["mel_bins"]) * _number(file, 1 << 12) * 4, io.SEEK_CUR)
    for _ in range(_number(file, header["vocab_size"])):
        file.read(_number(file, 1 << 10))
    for _ in range(11 + 15 * header["audio_layers"] + 24 * header["text_layers"]):
        dimensions, name_bytes = _number(file, 4), _number(file, _LONGEST_NAME_BYTES)
        if (type_id := _number(file, 255)) not in TENSOR_TYPES or not (dimensions and name_bytes):
            raise ValueError
        shape = tuple(_number(file, 1 << 20) for _ in range(dimensions))
        tensor = Tensor.of(file.read(name_bytes).decode(), type_id, shape)
        if file.seek(tensor.size_bytes, io.SEEK_CUR) > size_bytes:
            raise EOFError
        yield tensor


def _number(file: BinaryIO, most: int) -> int:
    if len(data := file.read(4)) < 4:
        raise EOFError
    number: int = struct.unpack("<I", data)[0]
    if number > most:
        raise ValueError
    return number
