"""Values as they are typed: the opposite of parsing."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from launcher.settings.command_line import EXCLUSIVE_KEYS
from launcher.settings.kinds import ListOf, PathText, Switch
from launcher.settings.option import Fate, Option, Risk
from launcher.settings.options import ALL_OPTIONS, BY_KEY
from launcher.settings.options.hardware import CPU_ONLY, CUDA, VULKAN
from launcher.settings.options.run import SHOW_WINDOW
from launcher.settings.options.workers import RPC_MODE, TARGETS
from launcher.settings.paths import MissingFile, find_setting, is_url, without_credentials
from launcher.settings.structured import FileOrObject
from launcher.settings.values import Settings


def value_text(value: object) -> str:
    match value:
        case None:
            return ""
        case tuple():
            return " ".join(map(value_text, value))
        case Mapping() | list():
            return json.dumps(value, ensure_ascii=False) if value else ""
        case float():
            return repr(value).removesuffix(".0")
    return str(value)


def holds_paths(option: Option[Any]) -> bool:
    kind = option.kind
    return isinstance(kind.item if isinstance(kind, ListOf) else kind, PathText | FileOrObject)


def command_words(settings: Settings) -> list[str]:
    """Flags that do what the settings do, from any folder. Secrets are left out."""
    settings = anchored(settings.without(CUDA, VULKAN) if settings[CPU_ONLY] else settings)
    given: set[str] = set()
    words = []
    for option in ALL_OPTIONS:
        counts = option.stored and option.fate is Fate.EFFECTIVE and option is not SHOW_WINDOW
        # A file may hold both of two values that flags may not.
        clashes = any(option.key in keys and given & set(keys) for keys in EXCLUSIVE_KEYS)
        if not (counts and settings.is_chosen(option)) or Risk.SECRET in option.risk or clashes:
            continue
        # As a flag, it would connect to them.
        if option is TARGETS and settings[RPC_MODE] == RPC_MODE.default:
            continue
        if own := list(_words(settings, option)):
            words += own
            given.add(option.key)
    return words


def _words(settings: Settings, option: Option[Any]) -> Iterator[str]:
    flag, value = option.flags[0], settings[option]
    if isinstance(option.kind, Switch):
        yield from [flag] if value else []
        return
    texts = list(map(value_text, value if isinstance(value, tuple) else [value]))
    if holds_paths(option):
        texts = [without_credentials(text) if is_url(text) else text for text in texts]
    if len(texts) == 1 and texts[0].startswith("-"):
        yield f"{flag}={texts[0]}"
    else:
        yield from (flag, *texts)


def anchored(settings: Settings) -> Settings:
    """With full paths for the files that can be found, so that they are found from any folder."""

    def full(typed: object) -> object:
        if isinstance(typed, tuple):
            return tuple(map(full, typed))
        try:
            return (
                str(find_setting(settings.search_path, typed, "file"))
                if isinstance(typed, str)
                else typed
            )
        except MissingFile:
            return typed

    chosen = {
        key: replace(each, value=full(each.value)) if holds_paths(BY_KEY[key]) else each
        for key, each in settings.chosen.items()
    }
    return replace(settings, chosen=chosen)
