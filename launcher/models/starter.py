"""The starter model: small enough to fetch in a moment and to run anywhere."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launcher import storage
from runtime.errors import UsageError
from runtime.files import replacing

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOWNLOAD_MB, KEPT_MB = 272, 145
_NAME = "SmolLM2-135M-Instruct"


Progress = Callable[[float], None]


def starter_path() -> Path:
    return storage.models_folder() / f"{_NAME}-Q8_0.gguf"


def is_starter(typed: str) -> bool:
    """A template holds its bare name."""
    return typed in (str(starter_path()), starter_path().name)


def fetch_starter(say: Callable[[str], None], on_progress: Progress | None = None) -> Path:
    """Without `on_progress`, the hub's library draws its own bar."""
    path = starter_path()
    if path.exists():
        return path
    # Most starts find the file, and should not pay for these imports.
    from filelock import FileLock

    from launcher.models.convert import SOURCE_FILES, convert_llama

    checkpoint = path.with_suffix(".download")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                return path
            say(f"Downloading {REPOSITORY} ({DOWNLOAD_MB} MB), this once.")
            _download(SOURCE_FILES, checkpoint, on_progress)
            say("Converting it to GGUF.")
            # Made inside the download folder, so that a killed run leaves no stray draft.
            converted = checkpoint / path.name
            try:
                with replacing(converted) as draft:
                    convert_llama(checkpoint, draft, _NAME, pre_tokenizer="smollm")
            except (ValueError, KeyError, OverflowError) as error:
                shutil.rmtree(checkpoint)
                cause = f"The download of {REPOSITORY} is damaged ({error!r})."
                raise UsageError(cause, "It has been removed: try again.") from None
            converted.replace(path)
            shutil.rmtree(checkpoint)
    except OSError as error:
        raise UsageError(
            f"Cannot write the starter model to {path.parent}: {error.strerror or error}.",
            "Free 450 MB there, or set PANNIER_HOME to another folder.",
        ) from None
    return path


def _download(files: tuple[str, ...], folder: Path, on_progress: Progress | None) -> None:
    from huggingface_hub import hf_hub_download

    # Its retry warnings would bury our one sentence.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    folder.mkdir(exist_ok=True)
    for file in files:
        # The others are too small to count.
        bar = _reporting_bar(on_progress) if on_progress and file.endswith(".safetensors") else None
        try:
            # The model is public, and a stale login would only get in the way.
            hf_hub_download(REPOSITORY, file, local_dir=folder, token=False, tqdm_class=bar)
        # The hub's errors, its HTTP client's and the disk's share no base class.
        except Exception as error:
            reason = " ".join(str(error.__cause__ or error).split()) or type(error).__name__
            raise UsageError(
                f"Could not download {REPOSITORY} from Hugging Face: {reason.rstrip('.')}.",
                "Check the connection and try again, or run a file that you have: "
                "pannier path/to/model.gguf",
            ) from None


def _reporting_bar(on_progress: Progress) -> type:
    from huggingface_hub.utils.tqdm import tqdm

    class ReportingBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"disable": False, "leave": False}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            if self.total:
                on_progress(self.n / self.total)

    return ReportingBar
