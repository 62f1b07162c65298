"""Replaces a file safely."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runtime.long_paths import resolved

# Windows neither renames, replaces nor deletes a file that is open, as in a virus scanner.
_PAUSES_S = (0.01, 0.05, 0.2, 0.5, 1, 2) if sys.platform == "win32" else ()


def once_released(change: Callable[[], object]) -> None:
    """Waits a little for whoever else has the file open."""
    for pause_s in _PAUSES_S:
        try:
            change()
            return
        except PermissionError:
            time.sleep(pause_s)
    change()


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` only once it is whole."""
    path = resolved(path)
    draft = path.with_name(f".{secrets.token_hex(4)}.partial")
    draft.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists() and not private:
            shutil.copymode(path, draft)
        once_released(lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)
