"""Reads a model's layout from all its parts, and finds what is wrong with the files."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from launcher.models.file_signatures import InPieces
from launcher.models.header import Header, read_header
from launcher.models.layout import ModelLayout, Tensor
from launcher.models.names import joined_name
from launcher.models.ollama_layout import OllamaLayout
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.units import MIB, size_text
from runtime import ENGINE
from runtime.errors import EngineError

MAX_PARTS = 9999
_PART_NAME = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")
_NAMED_PARTS = 5
_DOWNLOAD_AGAIN = "Download the file again."


def read_layout(path: Path) -> ModelLayout:
    """Any part of a split model finds the rest."""
    given = read_header(path)
    headers = [given if part == path else read_header(part) for part in _parts(given)]
    tensors = tuple(tensor for header in headers for tensor in _tensors(header))
    model = ModelLayout(tuple(header.path for header in headers), headers[0].metadata, tensors)
    # One without a vocabulary is only there to be planned with, and is often header-only.
    checked = headers if model.has_vocabulary else ()
    return replace(model, suspicions=tuple(x for header in checked for x in _suspicions(header)))


def check_whole(path: Path) -> None:
    _tensors(read_header(path))


def _suspicions(header: Header) -> Iterator[str]:
    name, remedy = header.path.name, "If its replies are nonsense, download it again."
    if (surplus := header.file_bytes - _data_end(header)) > MIB:
        yield f"{name} is {size_text(surplus)} too long, as after a bad resume. {remedy}"
    if matrices := [entry for entry in header.tensors if len(entry.shape) > 1]:
        with header.path.open("rb") as file:
            file.seek(header.data_offset + max(entry.offset for entry in matrices))
            if not any(file.read(4096)):
                yield f"{name} ends in zeros, as an unfinished download does. {remedy}"


def _parts(header: Header) -> list[Path]:
    path, count = header.path, header.metadata.get("split.count", 1)
    if not isinstance(count, int) or not 0 <= count <= MAX_PARTS:
        raise EngineError(f"{path.name} claims to have {count} parts.", _DOWNLOAD_AGAIN)
    if count <= 1:
        return [path]
    if _another_part_follows(header):
        raise EngineError(
            f"{path.name} holds parts of a split model that were joined into one file.",
            f"Do not join the parts: keep all {count} in one folder, under their own names.",
        )
    name = _PART_NAME.fullmatch(path.name)
    if not name or int(name[3]) != count:
        raise EngineError(
            f"{path.name} is one of {count} parts of a model, and the others are found by name.",
            f"Keep all parts in one folder, named NAME-00001-of-{count:05}.gguf and so on.",
        )
    parts = [
        path.with_name(f"{name[1]}-{number:05}-of-{count:05}.gguf")
        for number in range(1, count + 1)
    ]
    if missing := [part.name for part in parts if not part.is_file()]:
        raise EngineError(
            f"The model is incomplete, with missing parts: {len(missing)} of {count} "
            f"cannot be found ({', '.join(missing[:_NAMED_PARTS])}).",
            f"Download all parts into {path.parent}",
        )
    return parts


def _another_part_follows(header: Header) -> bool:
    _check_types(header)
    # Each part is padded to its alignment, which is far below this.
    with header.path.open("rb") as file:
        file.seek(min(_data_end(header), header.file_bytes))
        return file.read(4096).lstrip(b"\0").startswith(b"GGUF")


def _tensors(header: Header) -> list[Tensor]:
    _check_types(header)
    name, needed = header.path.name, _data_end(header)
    if header.tensors and needed > header.file_bytes:
        if joined_name(name):
            raise InPieces(header.path)
        missing = needed - header.file_bytes
        raise EngineError(
            f"{name} is incomplete: {size_text(missing)} of its {size_text(needed)} are missing. "
            f"It has {header.file_bytes:,} bytes, and lacks {missing:,}.",
            "Let the download finish, or download it again.",
        )
    for entry in header.tensors:
        if not entry.name:
            raise EngineError(
                f"{name} is incomplete: its header turns into zeros.", _DOWNLOAD_AGAIN
            )
        if not entry.shape or entry.shape[0] % TENSOR_TYPES[entry.type_id].block_values:
            cause = f"{name} gives {entry.name} the impossible shape {list(entry.shape)}."
            raise EngineError(cause, _DOWNLOAD_AGAIN)
    return [Tensor.of(entry.name, entry.type_id, entry.shape) for entry in header.tensors]


def _check_types(header: Header) -> None:
    unknown = [entry for entry in header.tensors if entry.type_id not in TENSOR_TYPES]
    if unknown and header.metadata.get("general.architecture") == "gptoss":
        raise OllamaLayout(header.path.name, "gptoss")
    if unknown:
        counts = Counter(entry.type_id for entry in unknown).most_common(5)
        listing = ", ".join(
            f"type {type_id} \N{MULTIPLICATION SIGN}{count}" for type_id, count in counts
        )
        raise EngineError(
            f"{header.path.name} has a tensor type that this engine ({ENGINE}) does not know: "
            f"{listing}, first in {unknown[0].name}.",
            "It is retired, newer, or from a fork of llama.cpp. Choose another, such as Q4_K_M.",
        )


def _data_end(header: Header) -> int:
    ends = (x.offset + TENSOR_TYPES[x.type_id].size_bytes(x.shape) for x in header.tensors)
    return header.data_offset + max(ends, default=0)
