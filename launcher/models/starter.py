"""The starter model: small enough to fetch in a moment and to run anywhere."""

from pathlib import Path

from launcher import storage

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOAD_MB, KEPT_MB = 272, 145
_NAME = "SmolLM2-135M-Instruct"


def starter_path() -> Path:
    return storage.models_folder() / f"{_NAME}-Q8_0.gguf"


def is_starter(typed: str) -> bool:
    """A template holds its bare name."""
    return typed in (str(starter_path()), starter_path().name)
