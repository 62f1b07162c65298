"""What a config may do only once its user has agreed, for that very content."""

import hashlib
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from launcher import storage
from launcher.settings.as_words import value_text
from launcher.settings.masking import masked_value
from launcher.settings.option import Option
from launcher.settings.options import ALL_OPTIONS
from launcher.settings.options.outside import HORDE_KEY, HORDE_URL, MCP_FILE
from launcher.settings.options.run import TRUST_CONFIG
from launcher.settings.options.server import ON_READY
from launcher.settings.paths import as_path
from launcher.settings.values import Chosen, Settings, Source
from runtime.errors import UsageError


def asked_by_config(settings: Settings) -> Iterator[tuple[Option[Any], str]]:
    """Each with what it would do, as a clause."""
    for option in ALL_OPTIONS:
        if option is ON_READY and (command := settings.kept.get(option.key)):
            yield option, option.needs_consent.format(command)
        elif option.needs_consent and _is_set_by_config(settings, option):
            shown = _mcp_file(settings) if option is MCP_FILE else masked_value(settings, option)
            yield option, option.needs_consent.format(value_text(shown))


def _mcp_file(settings: Settings) -> str:
    """Only beside the config: another folder's file of that name is not what was agreed to."""
    if not _is_set_by_config(settings, MCP_FILE):
        return ""
    folder = settings.search_path.config_folder or Path()
    return os.path.abspath(folder / as_path(settings[MCP_FILE]))  # noqa: PTH100


def _is_set_by_config(settings: Settings, option: Option[Any]) -> bool:
    return settings.source(option) is Source.FILE and settings[option] not in ("", option.default)


def with_consent(settings: Settings, given: Collection[Option[Any]]) -> Settings:
    """Those count as the user's own. Whatever else needs consent is left out."""
    asked = [option for option, _ in asked_by_config(settings)]
    chosen = dict(settings.without(*asked).chosen)
    for option in (each for each in asked if each in given):
        value = settings.kept[option.key] if option is ON_READY else settings[option]
        chosen[option.key] = Chosen(
            _mcp_file(settings) if option is MCP_FILE else value, Source.FLAG
        )
    if HORDE_URL in asked and HORDE_URL not in given:
        # Its default is the public Horde, which a key for another one must not reach.
        chosen.pop(HORDE_KEY.key, None)
    kept = {key: value for key, value in settings.kept.items() if key != ON_READY.key}
    return replace(settings, chosen=chosen, kept=kept)


def consented(settings: Settings) -> Settings:
    """What a server may act on."""
    if settings[TRUST_CONFIG] and settings.config_digest:
        trust(settings)
    return with_consent(settings, ALL_OPTIONS if is_trusted(settings) else ())


def is_trusted(settings: Settings) -> bool:
    return settings[TRUST_CONFIG] or bool(settings.config_digest and _mark_of(settings).is_file())


def trust(settings: Settings) -> None:
    try:
        _mark_of(settings).parent.mkdir(parents=True, exist_ok=True)
        _mark_of(settings).touch()
    except OSError as error:
        cause = f"That the config is trusted cannot be noted in {storage.home()}: {error.strerror}."
        raise UsageError(cause, "Set PANNIER_HOME to a folder that can be written.") from None


def _mark_of(settings: Settings) -> Path:
    agreed = ascii((settings.config_digest, _mcp_file(settings)))
    return storage.home() / "trusted" / hashlib.sha256(agreed.encode()).hexdigest()
