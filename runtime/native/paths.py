"""Paths as the engine takes them.

On Windows it reads models, their parts, adapters and projectors by names in UTF-8. But it hands the
names of the quantiser's output and of a backend to C++'s library, which may take them for the ANSI
code page, depending on the compiler. Only ASCII means the same in all of these.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from runtime.errors import EngineError
from runtime.long_paths import MAX_PATH, openable, plain, windows_length


def path_to_read(path: Path) -> bytes:
    return os.fsencode(openable(path.absolute()))


@contextlib.contextmanager
def path_to_write(path: Path) -> Iterator[bytes]:
    """The file's own name must be ASCII. Meanwhile the working directory may be another."""
    if sys.platform != "win32" or str(path.absolute()).isascii():
        yield path_to_read(path)
        return
    path = plain(path.absolute())
    if windows_length(path) >= MAX_PATH:
        raise EngineError(
            f"The engine cannot write in {path.parent}: the path is very long, and is not ASCII.",
            "Choose a folder with a shorter path, and move the file afterwards.",
        )
    with contextlib.chdir(path.parent):
        yield path.name.encode("ascii")
