"""Fetches a checkpoint from the hub, once its config has shown that it can be converted."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from launcher.converting.config import read_config
from launcher.converting.conversion import conversion_of
from launcher.converting.files import folder_to_open
from launcher.converting.safetensors import INDEX_FILE, SINGLE_FILE, shard_names
from launcher.converting.tokenizer import TOKENIZER_FILES
from launcher.converting.whisper import is_whisper
from launcher.downloads.failures import explained
from launcher.downloads.fetching import fetch_from_hub
from launcher.downloads.hub import Listing, list_repository
from launcher.downloads.references import Repository
from launcher.new_files import locked
from launcher.progress import Progress
from runtime.errors import UsageError
from runtime.long_paths import extended


def fetch_checkpoint(repository: Repository, chosen: Path | None, progress: Progress) -> Path:
    """Its folder."""
    repository = Repository(repository.name, repository.revision)
    with explained(repository):
        return _fetch(list_repository(repository), chosen, progress)


def fetch_converted(name: str, path: Path, progress: Progress) -> Path:
    """A public model in Q8_0, of which only the converted file stays."""
    repository, scratch = Repository(name), path.with_suffix(".download")
    with explained(repository):
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(scratch, lambda: progress.stage(f"Waiting for another download of {name}")):
            if not path.exists():
                # A stale login would only get in the way.
                folder = _fetch(list_repository(repository, anonymous=True), scratch, progress)
                conversion_of(folder, name.partition("/")[2], "q8_0").write(path, progress)
                shutil.rmtree(extended(scratch))
    return path


def _fetch(listing: Listing, chosen: Path | None, progress: Progress) -> Path:
    def fetch(names: Sequence[str]) -> Path:
        return folder_to_open(
            fetch_from_hub(listing, listing.named(names), chosen, progress).parent
        )

    if not {INDEX_FILE, SINGLE_FILE} & {*listing.files}:
        raise UsageError(
            f"{listing.repository} has no weights in safetensors files.",
            f"If it has GGUF files, take one of those: pannier pull {listing.repository}",
        )
    if not is_whisper(folder := fetch(["config.json"])):
        read_config(folder)
    fetch(["config.json", *(x for x in (*TOKENIZER_FILES, INDEX_FILE) if x in listing.files)])
    return fetch(shard_names(folder) if INDEX_FILE in listing.files else [SINGLE_FILE])
