"""Writes settings as a file that both Pannier and KoboldCpp open with the same meaning."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from launcher.settings.command_line import CONFIG_SUFFIXES
from launcher.settings.config_file import FORMAT_VERSION, OWN_KEY
from launcher.settings.option import Group, Risk
from launcher.settings.options import ALL_OPTIONS, BY_KEY
from launcher.settings.options.server import PORT
from launcher.settings.paths import as_path, file_name, is_url, without_credentials
from launcher.settings.values import Settings, Source
from runtime.errors import UsageError
from runtime.files import replacing

_TEMPLATE_KEY = "istemplate"
_SECRET_NAME = re.compile(
    r"pass(word|wd|phrase)|secret|credential|(key|token|auth)$", re.IGNORECASE
)
_MACHINE_NAME = re.compile("gpu|device|backend|thread|host", re.IGNORECASE)
# Values that are prose or patterns, though they may begin with a slash.
_NEVER_PATHS = ("prompt", "gendefaults", "jinja_kwargs", "overridekv")


def save_config(settings: Settings, typed: str) -> Path:
    path = with_suffix(typed, ".kcpps")
    _write(path, to_document(settings))
    return path


def save_template(settings: Settings, typed: str) -> Path:
    path = with_suffix(typed, ".kcppt")
    if path.suffix.lower() == ".kcpps" and os.path.exists(path):  # noqa: PTH110
        cause = f"A template would replace the config {path}, and lose what it leaves out."
        raise UsageError(cause, "Give --exporttemplate a name that ends in .kcppt.")
    _write(path, to_document(_for_sharing(settings)) | {_TEMPLATE_KEY: True})
    return path


def to_document(settings: Settings) -> dict[str, object]:
    document: dict[str, object] = {"model": []}
    automatic = []
    for option in ALL_OPTIONS:
        if settings.source(option) is Source.ENVIRONMENT:
            # It is there to stay off the disk. In KoboldCpp, even a null would erase it.
            continue
        if option.stored and settings.is_chosen(option):
            document[option.key] = settings[option]
        elif option.stored and option.group is not Group.RETIRED:
            document[option.key] = option.unchosen_value
            automatic.append(option.key)
    document["port_param"] = document[PORT.key]
    document |= settings.kept
    # KoboldCpp would choose the backend of a template anew.
    document[_TEMPLATE_KEY] = False
    return document | {OWN_KEY: {"format": FORMAT_VERSION, "automatic": automatic}}


def _for_sharing(settings: Settings) -> Settings:
    chosen = {
        key: each if key in _NEVER_PATHS else replace(each, value=_portable(each.value))
        for key, each in settings.chosen.items()
        if not BY_KEY[key].machine_specific and Risk.SECRET not in BY_KEY[key].risk
    }
    unknown = {key: value for key, value in settings.kept.items() if key not in BY_KEY}
    return Settings(chosen, _portable(unknown, unknown=True))


def _portable(value: Any, unknown: bool = False) -> Any:
    """A full path shrinks to its file name, which is then looked for beside the template."""
    match value:
        case list() | tuple():
            return [_portable(item, unknown) for item in value]
        case dict() if unknown:
            return {
                key: _portable(item, unknown)
                for key, item in value.items()
                if not (_SECRET_NAME.search(key) or _MACHINE_NAME.search(key))
            }
        case str() if is_url(value):
            return without_credentials(value)
        case str() if value.startswith("~") or PureWindowsPath(value).root:
            return file_name(value)
    return value


def with_suffix(typed: str, suffix: str) -> Path:
    """The suffix also keeps a slip of the hand from overwriting a model."""
    if typed.endswith(("/", os.sep)):
        raise UsageError(f"{typed} names a folder.", f"Add a file name, such as {typed}my{suffix}.")
    return as_path(typed if typed.lower().endswith(CONFIG_SUFFIXES) else typed + suffix)


def _write(path: Path, document: Mapping[str, object]) -> None:
    holds_secret = any(value and _SECRET_NAME.search(key) for key, value in document.items())
    # One key a line, for editing by hand. ASCII, because old KoboldCpp versions read a file in
    # the system's encoding.
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    try:
        with replacing(path, private=holds_secret) as draft:
            draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")
    except OSError as error:
        remedy = "Choose a folder that exists and that you may write to."
        raise UsageError(f"Cannot save {path}: {error.strerror}.", remedy) from None
