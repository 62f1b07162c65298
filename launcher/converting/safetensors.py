"""Reads the tensors of safetensors files as float32, without torch."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from launcher.converting.files import (
    DOWNLOAD_AGAIN,
    LFS_POINTER,
    LLAMA_CPP,
    MAX_JSON_BYTES,
    read_object,
)
from runtime.errors import UsageError

SINGLE_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
# numpy has no bfloat16, so those are read as their bits.
STORED_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class Stored:
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def blocks(self, row_length: int, rows: int) -> Iterator[NDArray[np.float32]]:
        size, step = math.prod(self.shape), row_length * rows
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, size, step):
                values = np.fromfile(file, STORED_TYPES[self.dtype], min(step, size - start))
                if self.dtype == "BF16":
                    values = (values.astype(np.uint32) << 16).view(np.float32)
                yield values.astype(np.float32, copy=False).reshape(-1, row_length)


def shard_names(folder: Path) -> list[str]:
    if not (folder / INDEX_FILE).exists():
        # Mistral publishes the same weights once more, under names of its own.
        names = (x.name for x in folder.glob("*.safetensors") if "consolidated" not in x.name)
        return [SINGLE_FILE] if (folder / SINGLE_FILE).exists() else sorted(names)
    shards = read_object(folder / INDEX_FILE).get("weight_map")
    if not (isinstance(shards, dict) and shards and all(map(_is_file_name, shards.values()))):
        raise UsageError(f"{folder / INDEX_FILE} does not list files beside it.", DOWNLOAD_AGAIN)
    return sorted({*shards.values()})


def list_tensors(folder: Path) -> dict[str, Stored]:
    if not (names := shard_names(folder)):
        if any(folder.glob("*.bin")) or any(folder.glob("*.pt*")):
            raise UsageError(
                f"{folder} has its weights in pickles, which can run code, so they are not opened.",
                f"Get the model as safetensors. Or: {LLAMA_CPP}",
            )
        raise UsageError(f"{folder} has no safetensors files.", "Download the weights into it.")
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise UsageError(
            f"{len(missing)} of the checkpoint's {len(names)} files are missing, first "
            f"{missing[0]}.",
            f"Download all of them into {folder}",
        )
    tensors: dict[str, Stored] = {}
    for path in (folder / name for name in names):
        for name, stored in _tensors_in(path):
            if (other := tensors.setdefault(name, stored)) is not stored:
                raise UsageError(
                    f"{name} is in both {other.path.name} and {path.name}.",
                    "Keep only one model's files in the folder.",
                )
    return tensors


def _is_file_name(name: object) -> bool:
    return isinstance(name, str) and Path(name).name == name and "\0" not in name


def _tensors_in(path: Path) -> Iterator[tuple[str, Stored]]:
    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise UsageError(f"{path} is a Git LFS pointer.", "Run 'git lfs pull' there.")
        file.seek(0)
        header_bytes = int.from_bytes(file.read(8), "little")
        header = file.read(header_bytes) if header_bytes <= MAX_JSON_BYTES else b""
    try:
        entries = json.loads(header)
        entries.pop("__metadata__", None)
        for name, entry in entries.items():
            dtype, shape = str(entry["dtype"]), tuple(map(int, entry["shape"]))
            start, end = map(int, entry["data_offsets"])
            if 8 + header_bytes + end > file_bytes:
                raise UsageError(f"{path} is incomplete: it ends before {name}.", DOWNLOAD_AGAIN)
            kind = STORED_TYPES.get(dtype)
            if start < 0 or (kind and end - start != math.prod(shape) * np.dtype(kind).itemsize):
                raise ValueError
            yield name, Stored(path, 8 + header_bytes + start, dtype, shape)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise UsageError(f"{path} has no readable safetensors header.", DOWNLOAD_AGAIN) from None
