"""`pannier config`: the settings in force, and where each came from."""

import json
from collections.abc import Sequence
from typing import Any

from launcher.cli.console.terminal import show_notices
from launcher.cli.files import settings_for
from launcher.cli.own_flags import split_own_flags
from launcher.settings.command_line import parse_command_line
from launcher.settings.masking import masked_value
from launcher.settings.option import Fate, Group, Option
from launcher.settings.options import ALL_OPTIONS, BY_KEY
from launcher.settings.values import Settings
from launcher.texts import printable, shortened

_SHOWN_CHARACTERS = 200


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--json"])
    settings = settings_for(parse_command_line(rest))
    options = [
        option
        for option in ALL_OPTIONS
        if option.stored and (option.group is not Group.RETIRED or settings.is_chosen(option))
    ]
    unknown_keys = [key for key in settings.kept if key not in (*BY_KEY, "model", "istemplate")]
    if "--json" in own:
        report = {
            "settings": {option.key: masked_value(settings, option) for option in options},
            "sources": {option.key: settings.source(option).value for option in options},
            "unknown_keys": unknown_keys,
            "notices": settings.notices,
        }
        print(json.dumps(report, indent=2))
        return 0
    for group in Group:
        if rows := [
            _row(settings, option)
            for option in options
            if option.group is group
            and (option.fate is Fate.EFFECTIVE or settings.is_chosen(option))
        ]:
            print(group.value, *rows, sep="\n")
    if unknown_keys:
        print(printable(f"Kept, but unknown: {', '.join(unknown_keys)}"))
    show_notices(settings.notices)
    return 0


def _row(settings: Settings, option: Option[Any]) -> str:
    value = shortened(
        json.dumps(masked_value(settings, option), ensure_ascii=False), _SHOWN_CHARACTERS
    )
    fate = "" if option.fate is Fate.EFFECTIVE else f"  ({option.fate.value})"
    return printable(f"  {option.key:<23}{settings.source(option).value:<13}{value}{fate}")
