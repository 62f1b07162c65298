"""Header-only copies of models on a server: their headers, fetched by range, and no weights."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from launcher.downloads.remote import Remote, read_range
from launcher.models.header import MAX_HEADER_BYTES, CutShort, read_header
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.models.sparse import extend_sparsely
from launcher.units import KIB, MIB
from runtime.errors import UsageError
from runtime.long_paths import openable

_FIRST_BYTES = 128 * KIB
_COMPARED_BYTES = 1024
_LONGEST_STEP_BYTES = 4 * MIB


class HeaderCopies:
    """Nearly all of a header is its vocabulary, which a model's quantisations share."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._count = 0
        self._vocabulary = b""

    def layout_of(self, parts: Sequence[Remote]) -> ModelLayout:
        self._count += 1
        folder = self._folder / str(self._count)
        folder.mkdir()
        paths = [openable(folder / PurePosixPath(part.name).name) for part in parts]
        for part, path in zip(parts, paths, strict=True):
            self._write(part, path)
        return replace(read_layout(paths[0]), suspicions=())

    def _write(self, remote: Remote, path: Path) -> None:
        if not (remote.size_bytes or remote.digest):
            raise UsageError(
                f"The server does not tell the size of {remote.name}, so it cannot be planned.",
                "Download it first, with pannier pull.",
            )
        data, step = self._beginning(remote) if remote.size_bytes else b"", _FIRST_BYTES
        while True:
            path.write_bytes(data)
            try:
                start, end = read_header(path).long_arrays
                break
            except CutShort:
                more = read_range(remote, len(data), len(data) + step)
                if not more or len(data) > MAX_HEADER_BYTES:
                    raise
                data, step = data + more, min(4 * step, _LONGEST_STEP_BYTES)
        self._vocabulary = data[start:end] or self._vocabulary
        extend_sparsely(path, remote.size_bytes)

    def _beginning(self, remote: Remote) -> bytes:
        """With the known vocabulary, if this file's begins and ends as that does."""
        data, known = read_range(remote, 0, _FIRST_BYTES), self._vocabulary
        if len(known) < _FIRST_BYTES or (start := data.find(known[:_COMPARED_BYTES])) < 0:
            return data
        end = start + len(known)
        rest = read_range(remote, end - _COMPARED_BYTES, end + _FIRST_BYTES)
        if not rest.startswith(known[-_COMPARED_BYTES:]):
            return data
        return data[:start] + known + rest[_COMPARED_BYTES:]
