"""Reads an importance matrix of llama.cpp's, as GGUF or in its older .dat format."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from launcher.models.header import read_header
from launcher.models.layout import ModelLayout
from runtime.errors import UsageError

_SUMS, _COUNTS = ".in_sum2", ".counts"
_MOST_NAME_BYTES = 256
Entries = Iterator[tuple[str, NDArray[np.float32]]]


def read_importance(path: Path, model: ModelLayout) -> dict[str, bytes]:
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
        entries = dict(_from_gguf(path) if is_gguf else _from_dat(path))
        if not entries or not all(np.isfinite(x).all() and x.min() >= 0 for x in entries.values()):
            raise ValueError
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check its path.") from None
    except (ValueError, LookupError, struct.error, OverflowError):
        raise UsageError(
            f"{path.name} is not an importance matrix, or is damaged.",
            "Give --imatrix a file made by llama-imatrix, or give --calibration a text.",
        ) from None
    sizes = {x.name: x.shape[0] * math.prod(x.shape[2:]) for x in model.tensors}
    known = {name: values for name, values in entries.items() if name in sizes}
    wrong = [name for name, values in known.items() if values.size != sizes[name]]
    if wrong or not known:
        why = "none of its tensors is in this one"
        if wrong:
            why = f"it has {known[wrong[0]].size} values for {wrong[0]}, not {sizes[wrong[0]]}"
        raise UsageError(
            f"{path.name} was made for another model: {why}.",
            "Use this model's own, or give --calibration a text to make one from.",
        )
    return {name: values.astype(np.float32).tobytes() for name, values in known.items()}


def _from_gguf(path: Path) -> Entries:
    header = read_header(path)
    entries = {entry.name: entry for entry in header.tensors}

    def values(name: str) -> NDArray[np.float32]:
        entry = entries[name]
        offset, count = header.data_offset + entry.offset, math.prod(entry.shape)
        if entry.type_id or offset + 4 * count > header.file_bytes:
            raise ValueError
        return np.fromfile(path, "<f4", count, offset=offset)

    for name in (name.removesuffix(_SUMS) for name in entries if name.endswith(_SUMS)):
        counts = values(name + _COUNTS)[:, None]
        sums = values(name + _SUMS).reshape(len(counts), -1)
        yield name, np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)


def _from_dat(path: Path) -> Entries:
    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(*struct.unpack("<i", file.read(4))):
            (length,) = struct.unpack("<i", file.read(4))
            if not 0 < length <= _MOST_NAME_BYTES:
                raise ValueError
            name = file.read(length).decode()
            calls, count = struct.unpack("<ii", file.read(8))
            if not 0 < 4 * count <= file_bytes - file.tell():
                raise ValueError
            yield name, np.frombuffer(file.read(4 * count), "<f4") / np.float32(max(calls, 1))
