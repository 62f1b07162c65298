"""The application, as a zip archive inside the executable."""

import mmap
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from build_spec.stub.handover import PAYLOAD_ENTRY
from build_spec.stub.notices import Refusal

# PyInstaller's archive ends in a cookie, which leads to its table of contents.
_COOKIE_MAGIC = b"MEI\014\013\012\013\016"
_COOKIE = struct.Struct("!8sIIII64s")
_ENTRY = struct.Struct("!IIIIBc")
_CHUNK_BYTES = 1 << 20

Progress = Callable[[float], None]


class _MappedFile(mmap.mmap):
    def seekable(self) -> bool:  # type: ignore[override, unused-ignore]
        return True


@contextmanager
def opened(executable: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with executable.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
                end = _payload_end(whole)
            # A zip archive may follow other data, but nothing may follow it.
            with (
                _MappedFile(file.fileno(), end, access=mmap.ACCESS_READ) as start,
                zipfile.ZipFile(cast(IO[bytes], start)) as archive,
            ):
                yield archive
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError) as error:
        raise Refusal(f"{executable} is damaged ({error}).", "Download it again.") from None


def is_intact(member: zipfile.ZipInfo, folder: Path) -> bool:
    path, mode = folder / member.filename, member.external_attr >> 16
    try:
        if stat.S_ISLNK(mode):
            return zlib.crc32(bytes(path.readlink())) == member.CRC
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
    except OSError:
        return False
    return checksum == member.CRC and (not mode & stat.S_IXUSR or os.access(path, os.X_OK))


def extract(
    archive: zipfile.ZipFile, members: Sequence[zipfile.ZipInfo], folder: Path, progress: Progress
) -> None:
    """Each file takes its place in one step, because a running copy may have the old one open."""
    total_bytes, done_bytes = sum(member.file_size for member in members) or 1, 0
    draft = folder / ".draft"
    for member in members:
        path, mode = folder / member.filename, member.external_attr >> 16
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        if stat.S_ISLNK(mode):
            draft.symlink_to(archive.read(member).decode())
        else:
            draft.touch(0o777 if mode & stat.S_IXUSR else 0o666)
            with archive.open(member) as source, draft.open("wb") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    done_bytes += target.write(chunk)
                    progress(done_bytes / total_bytes)
                target.flush()
                # Or a power cut could leave a file that has its size and time, but no content.
                os.fsync(target.fileno())
        draft.replace(path)


def _payload_end(executable: mmap.mmap) -> int:
    cookie = executable.rfind(_COOKIE_MAGIC)
    _, archive_bytes, position, table_bytes, _, _ = _COOKIE.unpack_from(executable, cookie)
    archive = cookie + _COOKIE.size - archive_bytes
    table = executable[archive + position : archive + position + table_bytes]
    while table:
        entry_bytes, start, length, _, _, _ = _ENTRY.unpack_from(table)
        if table[_ENTRY.size : entry_bytes].rstrip(b"\0") == PAYLOAD_ENTRY.encode():
            return int(archive + start + length)
        table = table[max(entry_bytes, 1) :]
    raise EOFError("the application is not in it")
