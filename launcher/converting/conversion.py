"""Checks a checkpoint whole, and then writes it as GGUF, a block of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from launcher.converting.config import CROSS_ENCODER, read_config
from launcher.converting.cross_encoder import add_cross_encoder, cross_encoder_tensors
from launcher.converting.metadata import add_architecture, rope_divisors
from launcher.converting.safetensors import list_tensors
from launcher.converting.tensors import (
    Wanted,
    check_tensors,
    checked_blocks,
    has_own_output,
    wanted_tensors,
)
from launcher.converting.tokenizer import add_tokenizer
from launcher.converting.whisper import WhisperConversion, is_whisper
from launcher.new_files import creating
from launcher.progress import Progress

AUTOMATIC = "auto"
_FILE_TYPES = {
    "f32": gguf.LlamaFileType.ALL_F32,
    "f16": gguf.LlamaFileType.MOSTLY_F16,
    "bf16": gguf.LlamaFileType.MOSTLY_BF16,
    "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0,
}
TYPE_NAMES = (AUTOMATIC, *_FILE_TYPES)
_Type = gguf.GGMLQuantizationType


def conversion_of(folder: Path, name: str, type_name: str) -> "Conversion | WhisperConversion":
    if is_whisper(folder):
        return WhisperConversion(folder, type_name)
    return Conversion(folder, name, type_name)


class Conversion:
    suffix = ".gguf"

    def __init__(self, folder: Path, name: str, type_name: str) -> None:
        config, self._stored = read_config(folder), list_tensors(folder)
        if config.is_tied and has_own_output(self._stored):
            # transformers too believes the weights.
            config = replace(config, is_tied=False)
        is_reranker = config.family == CROSS_ENCODER
        self._config = config
        self._wanted = cross_encoder_tensors(config) if is_reranker else wanted_tensors(config)
        check_tensors(self._wanted, self._stored)
        largest = max(self._stored.values(), key=lambda stored: math.prod(stored.shape))
        self.type_name = largest.dtype.lower() if type_name == AUTOMATIC else type_name
        self._writer = writer = gguf.GGUFWriter(None, config.architecture)
        writer.add_type(gguf.GGUFType.MODEL)
        writer.add_name(name.encode(errors="replace").decode())
        writer.add_file_type(_FILE_TYPES[self.type_name])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        (add_cross_encoder if is_reranker else add_architecture)(writer, config)
        self._tokenizer_notices = add_tokenizer(writer, folder, config)
        self._divisors = rope_divisors(config)
        self.size_bytes = sum(map(self._declare, self._wanted.values()))
        if self._divisors is not None:
            self._declare(Wanted("rope_freqs.weight", self._divisors.shape))

    def notices(self) -> Iterator[str]:
        yield from self._tokenizer_notices
        config, given = self._config, self._config.given
        slides = config.family == "mistral" or given.get("use_sliding_window")
        window = given.get("sliding_window")
        if slides and isinstance(window, int) and window < config.context_tokens:
            yield (
                f"The engine has no sliding window for this family, so beyond {window} tokens "
                "its replies differ from the original's."
            )

    def write(self, path: Path, progress: Progress) -> None:
        writer, written = self._writer, 0
        with creating(path, self.size_bytes) as draft:
            try:
                writer.write_header_to_file(draft)
                writer.write_kv_data_to_file()
                writer.write_ti_data_to_file()
            finally:
                writer.close()
            with draft.open("ab") as file:
                for name, wanted in self._wanted.items():
                    writer.write_padding(file, file.tell())
                    for block in self._blocks(name, wanted):
                        written += file.write(block)
                        progress.stage(f"Converting to {path.name}", written / self.size_bytes)
                writer.write_padding(file, file.tell())
                if self._divisors is not None:
                    file.write(self._divisors.tobytes())
                    writer.write_padding(file, file.tell())

    def _type_of(self, wanted: Wanted) -> _Type:
        if len(wanted.shape) != 2 or wanted.stays_f32:
            return _Type.F32
        kind = gguf.GGMLQuantizationType[self.type_name.upper()]
        return _Type.F16 if wanted.shape[1] % gguf.GGML_QUANT_SIZES[kind][0] else kind

    def _declare(self, wanted: Wanted) -> int:
        # A convolution has one channel for each filter, and ggml no dimension for that.
        shape, kind = wanted.shape[::2] if wanted.shape[2:] else wanted.shape, self._type_of(wanted)
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        self._writer.add_tensor_info(wanted.gguf_name, shape, np.dtype(np.float32), size, kind)
        return size

    def _blocks(self, name: str, wanted: Wanted) -> Iterator[bytes]:
        kind, head_size = self._type_of(wanted), self._config.head_size
        together = head_size if wanted.pairs_rows else 1
        for values in checked_blocks(name, self._stored[name], kind, together):
            values = pair_rotated_rows(values, head_size) if wanted.pairs_rows else values
            yield gguf.quantize(values, kind).tobytes()


def pair_rotated_rows(weights: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    first_half, second_half = np.split(weights.reshape(-1, head_size, weights.shape[1]), 2, axis=1)
    return np.stack((first_half, second_half), axis=2).reshape(weights.shape)
