"""Reads the texts that a quantisation is given."""

import json
from pathlib import Path

from runtime.errors import UsageError


def read_text(path: Path, what: str, most_bytes: int, may_be_longer: bool = False) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read the {what} {path}: {error.strerror}.", "Check its path and permissions."
        ) from None
    if len(data) > most_bytes and not may_be_longer:
        raise UsageError(
            f"The {what} {path} is larger than {most_bytes >> 20} MiB.",
            "Check that it is the right file.",
        )
    # PowerShell's > writes UTF-16.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise UsageError(f"The {what} {path} is not plain text.", "Save it as a text file.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
