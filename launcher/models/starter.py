"""The starter model: small enough to fetch in a moment and to run anywhere."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from launcher import storage
from runtime.errors import UsageError

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_NAME = "SmolLM2-135M-Instruct"


def starter_path() -> Path:
    return storage.models_folder() / f"{_NAME}-Q8_0.gguf"


def fetch_starter(say: Callable[[str], None]) -> Path:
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
            say(f"Downloading {REPOSITORY} (272 MB), this once.")
            _download(SOURCE_FILES, checkpoint)
            say("Converting it to GGUF.")
            # Made inside the download folder, so that a killed run leaves no stray draft.
            converted = checkpoint / path.name
            try:
                with storage.replacing(converted) as draft:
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


def _download(files: tuple[str, ...], folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    # Its retry warnings would bury our one sentence.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    folder.mkdir(exist_ok=True)
    for file in files:
        try:
            # The model is public, and a stale login would only get in the way.
            hf_hub_download(REPOSITORY, file, local_dir=folder, token=False)
        # The hub's errors, its HTTP client's and the disk's share no base class.
        except Exception as error:
            reason = " ".join(str(error.__cause__ or error).split()) or type(error).__name__
            raise UsageError(
                f"Could not download {REPOSITORY} from Hugging Face: {reason.rstrip('.')}.",
                "Check the connection and try again, or run a file that you have: "
                "pannier path/to/model.gguf",
            ) from None
