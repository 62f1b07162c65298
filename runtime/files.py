"""Replaces a file safely."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` only once it is whole."""
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(4)}.partial")
    draft.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists() and not private:
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
