"""Reads a checkpoint's JSON files."""

import json
from pathlib import Path
from typing import Any

from launcher.units import MIB
from runtime.errors import UsageError
from runtime.long_paths import openable

MAX_JSON_BYTES = 100 * MIB
LLAMA_CPP = "Use convert_hf_to_gguf.py from https://github.com/ggml-org/llama.cpp"
DOWNLOAD_AGAIN = "Download it again."
LFS_POINTER = b"version https://git-lfs"
_LONGEST_NAME = "model.safetensors-00001-of-00001.safetensors"


def folder_to_open(folder: Path) -> Path:
    """In a form in which Windows can open the checkpoint's files, however deep it lies."""
    return openable(folder / _LONGEST_NAME).parent


def read_object(path: Path, optional: bool = False) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_JSON_BYTES + 1)
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError):
            return {}
        raise UsageError(
            f"Cannot read {path}: {error.strerror}.",
            "A checkpoint is a folder with config.json, tokenizer.json and safetensors files.",
        ) from None
    if data.startswith(LFS_POINTER):
        raise UsageError(f"{path} is a Git LFS pointer.", "Run 'git lfs pull' there.")
    if len(data) > MAX_JSON_BYTES:
        raise UsageError(f"{path} is larger than {MAX_JSON_BYTES // MIB} MiB.", DOWNLOAD_AGAIN)
    try:
        found = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.", "Correct it.") from None
    if not isinstance(found, dict):
        raise UsageError(f"{path} does not hold a JSON object.", DOWNLOAD_AGAIN)
    return found
