"""Opens the files that a launch needs."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from launcher.cli.console.progress import TerminalProgress
from launcher.cli.console.terminal import show_notices
from launcher.cli.server_files import Notify, adapters
from launcher.launching.fetching import config_from, fetch_companions, fetch_model
from launcher.launching.model_files import find_model, stand_in_notices
from launcher.models.starter import starter_path
from launcher.progress import Progress
from launcher.settings.notices import left_out_features
from launcher.settings.options import run, server, text
from launcher.settings.paths import find_optional, find_setting, is_url
from launcher.settings.resolve import load_settings
from launcher.settings.values import Settings
from runtime.api.listener import check_certificate
from runtime.api.options import Certificate
from runtime.chat.formatter import ChatOptions
from runtime.errors import UsageError

MAX_TEMPLATE_BYTES = 1 << 20
_TEMPLATE_TAG = re.compile(r"\{[%{][^{}]*\bmessages\b")


def settings_for(flags: Mapping[str, object]) -> Settings:
    if flags.get(run.STARTER.key):
        flags = {**flags, text.MODEL.key: str(starter_path())}
    if isinstance(typed := flags.get(run.CONFIG.key), str) and is_url(typed):
        flags = {**flags, run.CONFIG.key: str(config_from(typed))}
    return load_settings(flags, os.environ)


def require_model(settings: Settings) -> None:
    if settings[text.MODEL]:
        return
    remedy = "Name a GGUF file with --model, or try --starter. pannier --help lists the flags."
    if features := left_out_features(settings):
        cause = f"There is nothing to run: no text model is named, and Pannier lacks {features}."
        raise UsageError(cause, remedy)
    raise UsageError("There is nothing to run: no model is named.", remedy)


def model_path(settings: Settings, progress: Progress | None = None) -> Path:
    """It first downloads whatever the settings name and is not here."""
    require_model(settings)
    if not progress:
        with TerminalProgress() as progress:
            return model_path(settings, progress)
    path = find_model(settings) or fetch_model(settings, progress)
    fetch_companions(settings, progress)
    progress.notices(stand_in_notices(settings))
    return path


def certificate(settings: Settings) -> Certificate | None:
    if not (pair := settings[server.CERTIFICATE]):
        return None
    found = Certificate(*(find_setting(settings.search_path, typed, "ssl") for typed in pair))
    check_certificate(found)
    return found


def chat_options(settings: Settings, notify: Notify = show_notices) -> ChatOptions:
    variables = dict(settings[text.TEMPLATE_VARIABLES])
    if settings[text.THINKING] != "default":
        variables["enable_thinking"] = settings[text.THINKING] == "true"
    path = find_optional(
        settings.search_path, settings[text.CHAT_TEMPLATE], "jinjatemplate", notify
    )
    return ChatOptions(
        _read_template(path) if path else "",
        variables,
        adapters(settings, notify),
        settings[text.JINJA],
    )


def _read_template(path: Path) -> str:
    try:
        small = path.stat().st_size <= MAX_TEMPLATE_BYTES
        template = path.read_text(encoding="utf-8-sig") if small else ""
    except (OSError, UnicodeDecodeError) as error:
        remedy = "Give --jinjatemplate a readable UTF-8 file."
        raise UsageError(f"Cannot read the chat template {path}: {error}.", remedy) from None
    # /props shows the template to anyone, so a config must not be able to name just any file.
    if path.suffix.lower() == ".json" or not _TEMPLATE_TAG.search(template):
        raise UsageError(
            f"{path} is not a chat template.",
            "Give --jinjatemplate a Jinja file of up to 1 MiB that uses the variable 'messages'.",
        )
    return template
