"""Downloads what settings name. Most launches find all, so the hub's library loads only if not."""

import contextlib
from pathlib import Path

from launcher.downloads.references import Reference, parse_reference
from launcher.loading.model_files import NotDownloaded, find_gguf
from launcher.models import starter
from launcher.progress import Progress
from launcher.settings.options import MODEL_OPTIONS
from launcher.settings.options.reuse import DRAFT_MODEL, NO_SPECULATION
from launcher.settings.options.run import IGNORE_MISSING
from launcher.settings.options.text import LORA, MODEL
from launcher.settings.paths import MissingFile, find_file
from launcher.settings.values import Settings
from runtime.errors import PannierError


def fetch_starter(progress: Progress) -> Path:
    if not (path := starter.starter_path()).exists():
        from launcher.downloads.checkpoints import fetch_converted

        progress.say(f"Downloading {starter.REPOSITORY} ({starter.DOWNLOAD_MB} MB), this once.")
        fetch_converted(starter.REPOSITORY, path, progress)
    return path


def fetch_model(settings: Settings, progress: Progress) -> Path:
    if starter.is_starter(settings[MODEL]):
        return fetch_starter(progress)
    reference = parse_reference(settings[MODEL])
    assert reference
    return _pull(reference, settings, progress)


def fetch_companions(settings: Settings, progress: Progress) -> None:
    for option in MODEL_OPTIONS:
        typed = (settings[LORA] or ("",))[0] if option is LORA else settings[option]
        if option is MODEL or not typed or (option is DRAFT_MODEL and settings[NO_SPECULATION]):
            continue
        try:
            find_gguf(settings, typed, option.key)
        except NotDownloaded as missing:
            try:
                _pull(missing.reference, settings, progress)
            except PannierError as error:
                # Without its adapter it would be another model.
                if option is LORA and not settings[IGNORE_MISSING]:
                    raise
                cause, remedy = error.cause, error.remedy
                progress.notices([f"{cause} The model runs without {option.key}. {remedy}"])
        except PannierError:
            # Whoever opens it reports that.
            continue


def config_from(url: str) -> Path:
    with contextlib.suppress(MissingFile):
        return find_file(url, "config", [Path()])
    from launcher.downloads.fetching import fetch_config

    reference = parse_reference(url)
    assert reference
    return fetch_config(reference, url)


def _pull(reference: Reference, settings: Settings, progress: Progress) -> Path:
    from launcher.library.pulling import Puller

    return Puller(settings, progress).pull(reference).path
