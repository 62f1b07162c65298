"""Readies a process's standard streams."""

import io
import os
import sys
from pathlib import Path
from typing import IO


def prepare_streams() -> None:
    """Text is encoded as file names are, so that any name comes through whole.

    Windows would give pipes and files its ANSI code page, which lacks most of the world's letters.
    """
    for name, mode, errors in (
        ("stdin", "r", "replace"),
        ("stdout", "w", "replace"),
        ("stderr", "w", "backslashreplace"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(encoding=sys.getfilesystemencoding(), errors=errors)


def take_parents_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """A child's pipes from and to its parent, in binary mode and out of all other code's reach.

    Afterwards stdin is empty and stdout leads to stderr. Native libraries print to stdout, and
    programs that we start would inherit both. On Windows, a library that asks about stdin as it
    loads, as numpy's does, waits for as long as another thread is reading there.
    """
    prepare_streams()
    pipe_in = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    pipe_out = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # In a console program, Windows' C library moves the process's standard handles along.
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe_in, pipe_out
