"""Finds the model files that settings name."""

from collections.abc import Callable
from pathlib import Path

from launcher.models.checks import check_lora
from launcher.models.layout import ModelLayout
from launcher.models.reading import read_layout
from launcher.models.starter import is_starter, starter_path
from launcher.settings.options.text import LORA, MODEL
from launcher.settings.paths import MissingFile, find_optional, find_setting
from launcher.settings.values import Settings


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
