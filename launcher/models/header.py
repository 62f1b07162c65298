"""Reads a GGUF file's header. The gguf package needs many seconds for a large vocabulary."""

import mmap
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from launcher.models.file_signatures import explain_not_gguf
from runtime.errors import EngineError, UsageError

MAX_METADATA_KEYS = 100_000
MAX_TENSORS = 200_000
MAX_ARRAY_ITEMS = 4_000_000
MAX_STRING_BYTES = 64 << 20
MAX_HEADER_BYTES = 128 << 20
_MAX_DIMENSIONS = 4
# Enough for a value per layer. Longer arrays are the vocabulary, of which only the size matters.
_KEPT_ARRAY_ITEMS = 1024
_DEFAULT_ALIGNMENT = 32

_STRING, _ARRAY = 8, 9
_SCALAR_CODES = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}


@dataclass(frozen=True)
class LongArray:
    length: int


Scalar = bool | int | float | str
Value = Scalar | tuple[Scalar, ...] | LongArray


@dataclass(frozen=True)
class TensorEntry:
    name: str
    # In ggml's order: the row length comes first.
    shape: tuple[int, ...]
    type_id: int
    offset: int


@dataclass(frozen=True)
class Header:
    path: Path
    metadata: Mapping[str, Value]
    tensors: tuple[TensorEntry, ...]
    data_offset: int
    file_bytes: int
    # From the first to the end of the last: the vocabulary.
    long_arrays: tuple[int, int]


class CutShort(EngineError):
    pass


class _Damaged(Exception):
    pass


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            start = file.read(512)
            if not start.startswith(b"GGUF"):
                raise explain_not_gguf(path, start)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _Reader(data).header(path)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}.", "Check the file and its permissions."
        ) from None
    except (struct.error, OverflowError):
        raise CutShort(
            f"{path.name} is incomplete: it ends in the middle of its header.",
            "Download the file again.",
        ) from None
    except _Damaged as damage:
        raise EngineError(
            f"{path.name} has a header that cannot be read: {damage}.",
            "Download the file again, or choose a newer GGUF of the model.",
        ) from None


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._at = len(b"GGUF")
        self._long_arrays = (0, 0)

    def header(self, path: Path) -> Header:
        version = self._number("I")
        if version not in (2, 3):
            byte_swapped = version & 0xFFFF == 0 and version
            raise _Damaged("it is big-endian" if byte_swapped else f"it is GGUF version {version}")
        tensor_count = self._count("tensors", MAX_TENSORS)
        key_count = self._count("metadata keys", MAX_METADATA_KEYS)
        metadata = {self._string(): self._value(self._number("I")) for _ in range(key_count)}
        tensors = tuple(self._tensor() for _ in range(tensor_count))
        alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment.bit_count() != 1 or alignment < 0:
            raise _Damaged(f"general.alignment is {alignment}")
        data_offset = -(-self._at // alignment) * alignment
        return Header(path, metadata, tensors, data_offset, len(self._data), self._long_arrays)

    def _tensor(self) -> TensorEntry:
        name = self._string()
        shape = self._numbers("Q", self._count(f"dimensions for {name}", _MAX_DIMENSIONS, "I"))
        return TensorEntry(name, shape, type_id=self._number("I"), offset=self._number("Q"))

    def _value(self, type_id: int) -> Value:
        if type_id == _STRING:
            return self._string()
        if type_id != _ARRAY:
            return self._numbers(self._code(type_id), 1)[0]
        item_type = self._number("I")
        length = self._count("items in an array", MAX_ARRAY_ITEMS)
        if length > _KEPT_ARRAY_ITEMS:
            start = self._long_arrays[0] or self._at
            self._skip(item_type, length)
            self._long_arrays = (start, self._at)
            return LongArray(length)
        if item_type == _STRING:
            return tuple(self._string() for _ in range(length))
        return self._numbers(self._code(item_type), length)

    def _skip(self, item_type: int, length: int) -> None:
        if item_type != _STRING:
            self._at += length * struct.calcsize(f"<{self._code(item_type)}")
            return
        # Half a million strings pass through here, hence the local names.
        data, at, read_length = self._data, self._at, struct.Struct("<Q").unpack_from
        for _ in range(length):
            at += 8 + read_length(data, at)[0]
        self._at = at

    def _string(self) -> str:
        size = self._count("bytes in a string", MAX_STRING_BYTES)
        (text,) = struct.unpack_from(f"{size}s", self._data, self._at)
        self._at += size
        return bytes(text).decode(errors="replace")

    def _count(self, of: str, limit: int, code: str = "Q") -> int:
        if self._at > MAX_HEADER_BYTES:
            raise _Damaged(f"it goes on for more than {MAX_HEADER_BYTES >> 20} MiB")
        count = self._number(code)
        if count > limit:
            raise _Damaged(f"it claims {count:,} {of}, and the limit is {limit:,}")
        return count

    def _number(self, code: str) -> int:
        return self._numbers(code, 1)[0]

    def _numbers(self, code: str, count: int) -> tuple[int, ...]:
        layout = f"<{count}{code}"
        numbers = struct.unpack_from(layout, self._data, self._at)
        self._at += struct.calcsize(layout)
        return numbers

    @staticmethod
    def _code(type_id: int) -> str:
        if type_id not in _SCALAR_CODES:
            raise _Damaged(f"it holds a value of the unknown type {type_id}")
        return _SCALAR_CODES[type_id]
