"""Claims on files. The system drops them with their process, however it ends."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


@contextlib.contextmanager
def exclusively(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    descriptor = _open(path)
    try:
        if not try_exclusive(descriptor):
            on_wait()
            while not try_exclusive(descriptor):
                time.sleep(0.02)
        yield
    finally:
        os.close(descriptor)


def hold(path: Path) -> int:
    """Keeps its folder from being discarded while the descriptor is open. Many may hold one."""
    descriptor = _open(path)
    if sys.platform != "win32":
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def discard_unless_held(path: Path) -> None:
    """Removes the folder of `path`."""
    folder = path.parent
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            # Windows refuses to rename a file that is open, or its folder. Wine, only the file.
            with contextlib.suppress(FileNotFoundError):
                path.replace(path)
            shutil.rmtree(folder.rename(f"{folder}.discarded"))
            return
        descriptor = _open(path)
        try:
            if try_exclusive(descriptor):
                shutil.rmtree(folder)
        finally:
            os.close(descriptor)


def _open(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def try_exclusive(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
