"""Values as they may be shown to others."""

import re
from typing import Any

from launcher.settings.option import Option, Risk
from launcher.settings.options import ALL_OPTIONS
from launcher.settings.paths import is_url, without_credentials
from launcher.settings.values import Settings
from runtime.logs.redaction import withheld

MASK = "********"
_URL_SECRET = re.compile(r"(?<=://)[^/]*(?=@)|(?<=[?&])(?!download=)[^&]+")


def masked_value(settings: Settings, option: Option[Any]) -> object:
    return MASK if Risk.SECRET in option.risk and settings[option] else _masked(settings[option])


def keep_secrets_from_the_log(settings: Settings) -> None:
    for option in ALL_OPTIONS:
        if Risk.SECRET in option.risk:
            withheld(settings[option] or "")


def _masked(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_masked, value))
    if isinstance(value, str) and is_url(value):
        return _URL_SECRET.sub(MASK, value)
    return value


def without_url_secrets(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(without_url_secrets, value))
    return without_credentials(value) if isinstance(value, str) and is_url(value) else value
