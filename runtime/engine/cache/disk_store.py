"""Saved conversations in files, which outlive a restart or a swap.

A file is a line of JSON, then the tokens, each span and each checkpoint. All of it is only a cache:
whatever is wrong with a file, it is dropped.
"""

import contextlib
import json
import os
import secrets
import shutil
import time
import zlib
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet, ref

from runtime.engine.cache.slots import Checkpoint, SavedSlot, Span, common_prefix, supersedes
from runtime.protocol import SAVED_SUFFIX

LEAST_TOKENS = 1024
# A whole state is written each time, which wears a drive. So not for every turn.
_WORTH_WRITING_SHARE = 0.25
_LEAST_NEW_TOKENS = 32
_LEAST_FREE_BYTES = 2 << 30
_HEADER_BYTES = 1 << 20
_ABANDONED_AFTER_S = 3600
_FAULTS = (OSError, ValueError, LookupError, TypeError, MemoryError, OverflowError)


@dataclass(frozen=True, eq=False)
class Entry:
    path: Path
    tokens: "array[int]"
    checkpoint_lengths: Sequence[int]


class DiskStore:
    def __init__(self, folder: Path, key: str, limit_bytes: int) -> None:
        """`key` stands for all that a state depends on. The limit is for all keys together."""
        self._folder, self._key, self._limit_bytes = folder, key, limit_bytes
        self._thread = ThreadPoolExecutor(1)
        self._settled: WeakSet[SavedSlot] = WeakSet()
        # Replaced whole, and only by that thread.
        self._entries: list[Entry] = []
        self._listing = self._thread.submit(self._list)

    def entries(self) -> list[Entry]:
        self._listing.result()
        return self._entries

    def read(self, entry: Entry) -> SavedSlot | None:
        try:
            with entry.path.open("rb") as file:
                header, tokens = _read_head(file)
                parts = [_read(file, size) for size in header["sizes"]]
            ends, lengths = header["ends"], header["lengths"]
            if _checksum([ends, lengths], [tokens.tobytes(), *parts]) != header["checksum"]:
                raise ValueError
            os.utime(entry.path)
            spans = starmap(Span, zip(ends, parts[: len(ends)], strict=True))
            checkpoints = starmap(Checkpoint, zip(lengths, parts[len(ends) :], strict=True))
            return SavedSlot(tokens, tuple(spans), tuple(checkpoints))
        except _FAULTS:
            self._thread.submit(self._drop, [entry]).result()
            return None

    def write(self, saved: SavedSlot, thoroughly: bool) -> None:
        """In the background, and unless nearly all of it is there already."""
        if len(saved.tokens) >= LEAST_TOKENS and saved not in self._settled:
            # Weakly, so that what RAM has dropped meanwhile is freed.
            self._thread.submit(self._write, ref(saved), thoroughly)

    def wait(self) -> None:
        self._thread.submit(lambda: None).result()

    def _list(self) -> None:
        for path in self._folder.glob(f"{self._key}-*{SAVED_SUFFIX}"):
            try:
                with path.open("rb") as file:
                    header, tokens = _read_head(file)
                self._entries.append(Entry(path, tokens, list(map(int, header["lengths"]))))
            except _FAULTS:
                self._drop([Entry(path, array("i"), ())])

    def _write(self, wanted: "ref[SavedSlot]", thoroughly: bool) -> None:
        if not (saved := wanted()):
            return
        there = max((common_prefix(saved.tokens, x.tokens) for x in self._entries), default=0)
        least = _LEAST_NEW_TOKENS if thoroughly else len(saved.tokens) * _WORTH_WRITING_SHARE
        if len(saved.tokens) - there < least or saved.size_bytes > self._limit_bytes:
            return
        self._settled.add(saved)
        path = self._folder / f"{self._key}-{secrets.token_hex(8)}{SAVED_SUFFIX}"
        draft, lengths = Path(f"{path}.partial"), [x.length for x in saved.checkpoints]
        parts, ends = saved.states, [span.end for span in saved.spans]
        header = {
            "tokens": len(saved.tokens),
            "sizes": list(map(len, parts)),
            "ends": ends,
            "lengths": lengths,
            "checksum": _checksum([ends, lengths], [saved.tokens.tobytes(), *parts]),
        }
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._drop([x for x in self._entries if supersedes(saved.tokens, x.tokens)])
            if not self._make_room(saved.size_bytes):
                return
            try:
                draft.touch(0o600)
                with draft.open("wb") as file:
                    file.writelines([json.dumps(header).encode(), b"\n", saved.tokens, *parts])
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            self._entries = [*self._entries, Entry(path, saved.tokens, lengths)]

    def _make_room(self, size_bytes: int) -> bool:
        for draft in self._folder.glob("*.partial"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_S:
                draft.unlink()
        files = {path: path.stat() for path in self._folder.glob(f"*{SAVED_SUFFIX}")}
        total = sum(facts.st_size for facts in files.values())
        spare = shutil.disk_usage(self._folder).free - _LEAST_FREE_BYTES
        if (room := min(self._limit_bytes, total + spare) - size_bytes) < 0:
            return False
        for path in sorted(files, key=lambda path: files[path].st_mtime):
            if total > room:
                total -= files[path].st_size
                self._drop([Entry(path, array("i"), ())])
        return True

    def _drop(self, entries: Sequence[Entry]) -> None:
        paths = {entry.path for entry in entries}
        self._entries = [entry for entry in self._entries if entry.path not in paths]
        for path in paths:
            with contextlib.suppress(OSError):
                path.unlink()


def _read_head(file: IO[bytes]) -> tuple[dict[str, Any], "array[int]"]:
    header, tokens = json.loads(file.readline(_HEADER_BYTES)), array("i")
    token_bytes = header["tokens"] * tokens.itemsize
    # Before any size is believed.
    if os.fstat(file.fileno()).st_size != file.tell() + token_bytes + sum(header["sizes"]):
        raise ValueError
    tokens.frombytes(file.read(token_bytes))
    return header, tokens


def _read(file: Any, size: int) -> bytearray:
    data = bytearray(size)
    file.readinto(data)
    return data


def _checksum(layout: object, parts: Sequence[bytes | bytearray]) -> int:
    checksum = zlib.crc32(json.dumps(layout).encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
