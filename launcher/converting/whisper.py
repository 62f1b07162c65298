"""Writes a Whisper checkpoint as whisper.cpp's .bin file."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from launcher.converting.files import DOWNLOAD_AGAIN, read_object
from launcher.converting.safetensors import list_tensors
from launcher.converting.tensors import Wanted, check_tensors, checked_blocks
from launcher.models.whisper import HEADER, MAGIC
from launcher.new_files import creating
from launcher.progress import Progress
from runtime.errors import UsageError

# whisper.cpp's numbers. The thousands are the version of ggml's quantisation.
_FILE_TYPES = {"f32": 0, "f16": 1, "q8_0": 2007}
# The config's name for each number of the header.
_CONFIG_KEYS = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"),
    "num_mel_bins",
)
_PROJECTIONS = {"q_proj": "query", "k_proj": "key", "v_proj": "value", "out_proj": "out"}
_SAMPLE_RATE, _FOURIER_BINS = 16_000, 201


def is_whisper(folder: Path) -> bool:
    return read_object(folder / "config.json").get("model_type") == "whisper"


class WhisperConversion:
    suffix = ".bin"

    def __init__(self, folder: Path, type_name: str) -> None:
        self.type_name = "f16" if type_name == "auto" else type_name
        if self.type_name not in _FILE_TYPES:
            raise UsageError(f"whisper.cpp does not read {type_name}.", "Choose f16, q8_0 or f32.")
        config, self._stored = _read_config(folder), list_tensors(folder)
        self._wanted = {f"model.{name}": wanted for name, wanted in _wanted_tensors(config)}
        # It is the token embeddings once more.
        self._stored.pop("proj_out.weight", None)
        check_tensors(self._wanted, self._stored)
        filters, pieces = mel_filters(config["num_mel_bins"]), _vocabulary(folder)
        numbers = (*(config[key] for key in _CONFIG_KEYS), _FILE_TYPES[self.type_name])
        self._head = b"".join(
            (
                MAGIC + _integers(*numbers, *filters.shape) + filters.tobytes(),
                _integers(len(pieces)),
                *(_integers(len(piece)) + piece for piece in pieces),
            )
        )
        self.size_bytes = len(self._head) + sum(
            math.prod(gguf.quant_shape_to_byte_shape(x.shape, self._type_of(x)))
            for x in self._wanted.values()
        )

    def notices(self) -> Iterator[str]:
        yield "This is a model for speech to text. Give it to --whispermodel."

    def write(self, path: Path, progress: Progress) -> None:
        with creating(path, self.size_bytes) as draft, draft.open("wb") as file:
            file.write(self._head)
            for name, wanted in self._wanted.items():
                kind, label = self._type_of(wanted), wanted.gguf_name.encode()
                # whisper.cpp adds a convolution's bias as a column.
                shape = (*wanted.shape, 1) if "conv" in name and "bias" in name else wanted.shape
                file.write(_integers(len(shape), len(label), kind, *reversed(shape)) + label)
                for values in checked_blocks(name, self._stored[name], kind):
                    file.write(gguf.quantize(values, kind).tobytes())
                    progress.stage(f"Converting to {path.name}", file.tell() / self.size_bytes)

    def _type_of(self, wanted: Wanted) -> GGMLQuantizationType:
        if len(wanted.shape) == 1 or wanted.stays_f32 or self.type_name == "f32":
            return GGMLQuantizationType.F32
        return (
            GGMLQuantizationType.F16
            if len(wanted.shape) == 3
            else GGMLQuantizationType[self.type_name.upper()]
        )


def mel_filters(count: int) -> NDArray[np.float32]:
    """Slaney's triangles of equal area, on a scale that is linear below 1 kHz."""
    mels_at_knee, log_step = 15.0, math.log(6.4) / 27
    highest = mels_at_knee + math.log(_SAMPLE_RATE / 2 / 1000) / log_step
    mels = np.linspace(0, highest, count + 2)
    above_knee = 1000 * np.exp(log_step * (mels - mels_at_knee))
    edges = np.where(mels < mels_at_knee, mels * 1000 / mels_at_knee, above_knee)[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, _SAMPLE_RATE / 2, _FOURIER_BINS)
    slopes = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.asarray(slopes.clip(0) * 2 / (high - low), "<f4")


def _read_config(folder: Path) -> dict[str, Any]:
    config = read_object(path := folder / "config.json")
    for key, most in zip(_CONFIG_KEYS, HEADER.values(), strict=False):
        if not (isinstance(value := config.get(key), int) and 0 < value <= most):
            raise UsageError(
                f"{path} must give {key} as a number from 1 to {most}.", DOWNLOAD_AGAIN
            )
    return config


def _wanted_tensors(config: dict[str, Any]) -> Iterator[tuple[str, Wanted]]:
    """By the checkpoint's name, each with whisper.cpp's."""
    width = config["d_model"]

    def layer(theirs: str, ours: str, *shape: int) -> Iterator[tuple[str, Wanted]]:
        yield f"{theirs}.weight", Wanted(f"{ours}.weight", shape)
        if not theirs.endswith(("k_proj", "embed_tokens")):
            yield f"{theirs}.bias", Wanted(f"{ours}.bias", shape[:1])

    yield from layer("encoder.conv1", "encoder.conv1", width, config["num_mel_bins"], 3)
    yield from layer("encoder.conv2", "encoder.conv2", width, width, 3)
    yield from layer("decoder.embed_tokens", "decoder.token_embedding", config["vocab_size"], width)
    for side, positions, last_norm, attentions in (
        ("encoder", "max_source_positions", "ln_post", {"self_attn": "attn"}),
        (
            "decoder",
            "max_target_positions",
            "ln",
            {"self_attn": "attn", "encoder_attn": "cross_attn"},
        ),
    ):
        table = Wanted(f"{side}.positional_embedding", (config[positions], width), stays_f32=True)
        yield f"{side}.embed_positions.weight", table
        yield from layer(f"{side}.layer_norm", f"{side}.{last_norm}", width)
        for number in range(config[f"{side}_layers"]):
            theirs, ours = f"{side}.layers.{number}", f"{side}.blocks.{number}"
            for their_kind, our_kind in attentions.items():
                yield from layer(
                    f"{theirs}.{their_kind}_layer_norm", f"{ours}.{our_kind}_ln", width
                )
                for x, y in _PROJECTIONS.items():
                    yield from layer(
                        f"{theirs}.{their_kind}.{x}", f"{ours}.{our_kind}.{y}", width, width
                    )
            yield from layer(f"{theirs}.final_layer_norm", f"{ours}.mlp_ln", width)
            yield from layer(f"{theirs}.fc1", f"{ours}.mlp.0", 4 * width, width)
            yield from layer(f"{theirs}.fc2", f"{ours}.mlp.2", width, 4 * width)


def _vocabulary(folder: Path) -> list[bytes]:
    """The ordinary tokens, as bytes. whisper.cpp adds the special ones."""
    byte_of = {letter: byte for byte, letter in gguf.vocab.bytes_to_unicode().items()}
    found = read_object(path := folder / "tokenizer.json")
    try:
        ids = found["model"]["vocab"]
        return [bytes(byte_of[letter] for letter in token) for token in sorted(ids, key=ids.get)]
    except (LookupError, TypeError, AttributeError):
        raise UsageError(f"{path} does not hold Whisper's vocabulary.", DOWNLOAD_AGAIN) from None


def _integers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)
