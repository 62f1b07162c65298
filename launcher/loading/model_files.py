"""Finds the model files that settings name."""

from collections.abc import Callable
from pathlib import Path

from launcher.models.checks import check_lora
from launcher.models.companions import (
    Companions,
    check_draft_model,
    check_embedder,
    check_projector,
)
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.models.starter import is_starter, starter_path
from launcher.settings.option import Option
from launcher.settings.options.companions import EMBEDDER, PROJECTOR
from launcher.settings.options.reuse import DRAFT_MODEL, NO_SPECULATION
from launcher.settings.options.text import LORA, MODEL
from launcher.settings.paths import MissingFile, find_optional, find_setting
from launcher.settings.values import Settings
from runtime.errors import PannierError


def find_model(settings: Settings) -> Path | None:
    """None for the starter, as long as it has not been fetched."""
    try:
        return find_setting(settings, settings[MODEL], "model")
    except MissingFile:
        if not is_starter(settings[MODEL]):
            raise
    return starter_path() if starter_path().exists() else None


def find_lora(settings: Settings, notify: Callable[[list[str]], None]) -> ModelLayout | None:
    if not (path := find_optional(settings, (settings[LORA] or ("",))[0], "lora", notify)):
        return None
    adapter = read_layout(path)
    check_lora(adapter)
    return adapter


def find_companions(
    settings: Settings, model: ModelLayout, notify: Callable[[list[str]], None]
) -> Companions:
    """A config from another machine often names files that are not here. The model runs without."""

    def found(option: Option[str], check: Callable[[ModelLayout], None]) -> ModelLayout | None:
        if not (typed := settings[option]):
            return None
        try:
            check(layout := read_layout(find_setting(settings, typed, option.key)))
        except PannierError as error:
            notify([f"{error.cause} The model runs without {option.key}. {error.remedy}"])
            return None
        return layout

    drafts = not settings[NO_SPECULATION]
    return Companions(
        found(PROJECTOR, check_projector),
        found(EMBEDDER, check_embedder),
        found(DRAFT_MODEL, lambda draft: check_draft_model(draft, model)) if drafts else None,
    )
