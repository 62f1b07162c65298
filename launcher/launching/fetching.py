"""Downloads what settings name. Most launches find all, so the hub's library loads only if not."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from launcher.downloads.references import parse_reference
from launcher.launching.model_files import NotDownloaded, find_gguf, named_models
from launcher.launching.options import engine_options
from launcher.launching.requests import encoder_request, text_request
from launcher.models import starter
from launcher.models.encoders import role_of
from launcher.models.layout import ModelLayout
from launcher.models.recommended_speech import choice_meant
from launcher.planning.request import ResidentRequest
from launcher.probing.simulated_machine import THIS_MACHINE, SimulatedMachine
from launcher.probing.sizer import Sizer
from launcher.progress import Progress
from launcher.settings.options.run import IGNORE_MISSING
from launcher.settings.options.text import LORA, MODEL
from launcher.settings.paths import MissingFile, download_folder, find_file
from launcher.settings.values import Settings
from launcher.units import size_text
from runtime.errors import PannierError, UsageError
from runtime.roles import TEXT

if TYPE_CHECKING:
    from launcher.library.pulling import Puller


def puller_for(
    settings: Settings, progress: Progress, simulated: SimulatedMachine = THIS_MACHINE
) -> "Puller":
    from launcher.library.pulling import Puller

    def request_for(model: ModelLayout) -> ResidentRequest:
        if (role := role_of(model)) is not TEXT:
            return encoder_request(settings, model, role)
        # A launch or a plan tells of the files that are missing.
        return text_request(settings, model, lambda _: None)

    return Puller(
        download_folder(settings.search_path),
        request_for,
        Sizer(engine_options(settings), simulated),
        progress,
    )


def fetch_starter(progress: Progress) -> Path:
    if not (path := starter.starter_path()).exists():
        from launcher.downloads.checkpoints import fetch_converted

        progress.say(f"Downloading {starter.REPOSITORY} ({starter.DOWNLOAD_MB} MB), this once.")
        fetch_converted(starter.REPOSITORY, path, progress)
    return path


def fetch_model(
    settings: Settings, progress: Progress, simulated: SimulatedMachine = THIS_MACHINE
) -> Path:
    if starter.is_starter(settings[MODEL]):
        return fetch_starter(progress)
    reference = parse_reference(settings[MODEL])
    assert reference
    return puller_for(settings, progress, simulated).pull(reference).path


def fetch_companions(
    settings: Settings, progress: Progress, insists: bool = False
) -> dict[str, Path]:
    """Those that are here afterwards, by their flags."""
    found = {}
    for what, typed in named_models(settings).items():
        try:
            if what != "model":
                found[what] = _found_or_fetched(settings, typed, what, progress)
        except MissingFile:
            # Whoever opens it reports that.
            continue
        except PannierError as error:
            # Without its adapter it would be another model.
            if insists or (what == LORA.key and not settings[IGNORE_MISSING]):
                raise
            progress.notices([f"{error.cause} The model runs without {what}. {error.remedy}"])
    return found


def config_from(url: str, notify: Callable[[list[str]], None]) -> Path:
    """KoboldCpp's copy of it, under its bare name, serves only if the server does not."""
    from launcher.downloads.fetching import fetch_config

    reference = parse_reference(url)
    assert reference
    try:
        return fetch_config(reference, url)
    except UsageError as error:
        with contextlib.suppress(MissingFile):
            path = find_file(url, "config", [Path()])
            notify([f"{error.cause} {path} is used instead, because it has the same name."])
            return path
        raise


def _found_or_fetched(settings: Settings, typed: str, what: str, progress: Progress) -> Path:
    try:
        return find_gguf(settings, typed, what)
    except NotDownloaded as missing:
        if choice := choice_meant(typed, what):
            size = size_text(choice.download_bytes)
            progress.say(f"Downloading {choice.name} ({size}, {choice.licence}), this once.")
        return puller_for(settings, progress).pull_companion(missing.reference, what)
