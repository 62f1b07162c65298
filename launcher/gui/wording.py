"""The program's messages name flags; in the window they name fields."""

import re
from collections.abc import Sequence

from launcher.events import Failure
from launcher.settings.as_words import value_text
from launcher.settings.command_line import parse_command_line
from launcher.settings.notices import WARNING
from launcher.settings.options import ALL_OPTIONS, BY_KEY
from launcher.settings.options.hardware import NO_FLASH_ATTENTION
from launcher.settings.options.text import FULL_WINDOW_CACHE, MODEL
from launcher.settings.reading import Unset
from launcher.texts import printable

_LABELS = {flag: x.label for x in ALL_OPTIONS if x.label for flag in x.flags}
_OPPOSITES = {"--flashattention": NO_FLASH_ATTENTION.label, "--useswa": FULL_WINDOW_CACHE.label}
_FLAG = re.compile(r"(?:\b(?P<verb>[Aa])dd )?(?<![\w/\\-])(?P<flag>--[a-z_-]+)")


def with_labels(message: str) -> str:
    def reword(match: re.Match[str]) -> str:
        if match["verb"] and (opposite := _OPPOSITES.get(match["flag"])):
            return f"{'T' if match['verb'] == 'A' else 't'}urn off “{opposite}”"
        if not (label := _LABELS.get(match["flag"])):
            return match[0]
        verb = {"A": "Set ", "a": "set ", None: ""}[match["verb"]]
        return f"{verb}“{label}”"

    if message.startswith(WARNING):
        message = f"Warning: {message.removeprefix(WARNING)}"
    return _FLAG.sub(reword, message)


def change_text(flags: Sequence[str]) -> str:
    """For a button that applies them."""
    key, value = next(iter(parse_command_line(flags).items()))
    label = BY_KEY[key].label
    if key == MODEL.key:
        return "Use that file"
    if value is Unset:
        return f"Reset {label}"
    return f"Turn on {label}" if value is True else f"Set {label} to {value_text(value)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def labels_of(keys: Sequence[str]) -> str:
    return ", ".join(BY_KEY[key].label or key for key in keys)


def failure_lines(failure: Failure) -> list[str]:
    details = "\n".join(map(printable, failure.details))
    lines = (with_labels(printable(failure.cause)), details, with_labels(printable(failure.remedy)))
    return [line for line in lines if line]
