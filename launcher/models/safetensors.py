"""Reads the tensors of a safetensors file as float32, without torch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# numpy has no bfloat16, so those are read as their bits.
_STORED_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        entries = json.loads(file.read(header_bytes))
        entries.pop("__metadata__", None)
        for name, entry in entries.items():
            file.seek(8 + header_bytes + entry["data_offsets"][0])
            values = np.fromfile(file, _STORED_TYPES[entry["dtype"]], math.prod(entry["shape"]))
            if entry["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])
