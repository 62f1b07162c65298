"""Finds the model files that settings name."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from launcher.downloads.places import downloaded_copy, namesake_is_the_file
from launcher.downloads.references import Reference, parse_reference
from launcher.models.checks import check_lora
from launcher.models.companions import (
    Companions,
    check_draft_model,
    check_projector,
)
from launcher.models.layout import ModelLayout
from launcher.models.names import has_all_parts
from launcher.models.reading import read_layout
from launcher.models.recommended_speech import choice_meant
from launcher.models.starter import is_starter, starter_path
from launcher.models.stores import files_named
from launcher.settings.option import Option
from launcher.settings.options import MODEL_OPTIONS
from launcher.settings.options.companions import PROJECTOR
from launcher.settings.options.reuse import DRAFT_MODEL, NO_SPECULATION
from launcher.settings.options.speech import VOICE, VOICE_PROJECTOR
from launcher.settings.options.text import LORA, MODEL
from launcher.settings.paths import (
    MissingFile,
    download_folder,
    file_name,
    find_optional,
    find_setting,
    is_url,
)
from launcher.settings.values import Settings
from launcher.shell import command_text
from runtime.errors import PannierError
from runtime.roles import TRANSCRIPTION

T = TypeVar("T")


class NotDownloaded(MissingFile):
    def __init__(self, reference: Reference, what: str) -> None:
        super().__init__(
            f"The {what} {reference} has not been downloaded.",
            "A launch downloads it, and so does pannier pull.",
        )
        self.reference = reference


def find_gguf(settings: Settings, typed: str, what: str) -> Path:
    """It never asks the network."""
    typed = choice.reference if (choice := choice_meant(typed, what)) else typed
    reference = parse_reference(typed)
    copy = reference and downloaded_copy(reference, download_folder(settings.search_path), what)

    def is_another_file(path: Path) -> bool:
        return bool(reference and namesake_is_the_file(reference, path) is False)

    copy = None if copy and is_another_file(copy) else copy
    if copy and is_url(typed):
        return copy
    try:
        path = find_setting(settings.search_path, typed, what)
        if not is_url(typed) or (has_all_parts(path) and not is_another_file(path)):
            return path
    except MissingFile as missing:
        if not reference:
            raise _with_downloads(missing, typed, what) from None
    if not copy:
        assert reference
        raise NotDownloaded(reference, what)
    return copy


def _with_downloads(missing: MissingFile, typed: str, what: str) -> MissingFile:
    """Other programs take a bare size, such as small, for a Whisper model."""
    if what != TRANSCRIPTION.option_key or not re.fullmatch(r"[\w-]+(\.en)?", typed):
        return missing
    return MissingFile(
        missing.cause,
        "To download a Whisper model, give its whole name: --whispermodel openai/whisper-small.",
    )


def named_models(settings: Settings) -> dict[str, str]:
    """What is typed for each model that would run, by its flag."""
    named = {"model" if x is MODEL else x.key: settings[x] for x in MODEL_OPTIONS}
    named[LORA.key] = (settings[LORA] or ("",))[0]
    if settings[NO_SPECULATION]:
        del named[DRAFT_MODEL.key]
    if not settings[VOICE]:
        del named[VOICE_PROJECTOR.key]
    return {what: typed for what, typed in named.items() if typed}


def yet_to_download(settings: Settings) -> list[str]:
    """The flags of the models that a launch would download."""
    absent = []
    for what, typed in named_models(settings).items():
        try:
            find_gguf(settings, typed, what)
        except MissingFile as missing:
            is_new_starter = what == "model" and is_starter(typed) and not starter_path().exists()
            if is_new_starter or isinstance(missing, NotDownloaded):
                absent.append(what)
    return absent


def find_model(settings: Settings) -> Path | None:
    """None for one that is yet to be downloaded."""
    try:
        return find_gguf(settings, settings[MODEL], "model")
    except NotDownloaded:
        return None
    except MissingFile as missing:
        if not is_starter(settings[MODEL]):
            raise _with_match(missing, settings) from None
    return starter_path() if starter_path().exists() else None


def _with_match(missing: MissingFile, settings: Settings) -> MissingFile:
    """A file of the same name is only offered, since it may be another model."""
    name, beside = file_name(settings[MODEL].strip('" ')), settings.config_path
    near = [beside.parent / name] if beside and os.path.isfile(beside.parent / name) else []  # noqa: PTH113
    folder = download_folder(settings.search_path)
    if not (matches := near or files_named(name, [folder] if folder else [])):
        return missing
    others = f" So is one in {matches[1].parent}." if matches[1:] else ""
    return MissingFile(
        f"{missing.cause} A file of that name is in {matches[0].parent}.{others}",
        f"To use it, add --model {command_text([matches[0]])}",
        ("--model", str(matches[0])),
    )


def find_lora(settings: Settings, notify: Callable[[list[str]], None]) -> ModelLayout | None:
    typed = (settings[LORA] or ("",))[0]
    try:
        path = find_gguf(settings, typed, "lora") if parse_reference(typed) else None
    except NotDownloaded as missing:
        notify([f"{missing.cause} It is left out."])
        return None
    if not (path := path or find_optional(settings.search_path, typed, "lora", notify)):
        return None
    adapter = read_layout(path)
    check_lora(adapter)
    return adapter


def find_optional_model(
    settings: Settings,
    option: Option[str],
    read: Callable[[Path], T],
    notify: Callable[[list[str]], None],
) -> T | None:
    """A config from another machine often names files that are not here. The rest runs without."""
    if not (typed := settings[option]):
        return None
    try:
        return read(find_gguf(settings, typed, option.key))
    except NotDownloaded as missing:
        notify([f"{missing.cause} It is left out."])
    except PannierError as error:
        notify([f"{error.cause} The model runs without {option.key}. {error.remedy}"])
    return None


def find_companions(
    settings: Settings, model: ModelLayout, notify: Callable[[list[str]], None]
) -> Companions:
    def found(option: Option[str], check: Callable[[ModelLayout], None]) -> ModelLayout | None:
        def read(path: Path) -> ModelLayout:
            check(layout := read_layout(path))
            return layout

        return find_optional_model(settings, option, read, notify)

    drafts = not settings[NO_SPECULATION]
    return Companions(
        found(PROJECTOR, check_projector),
        found(DRAFT_MODEL, lambda draft: check_draft_model(draft, model)) if drafts else None,
    )
