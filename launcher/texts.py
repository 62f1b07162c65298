"""Strangers' text, made fit to show."""

import re
from collections.abc import Sequence

# Configs, models and clients are strangers, and their text must not steer a terminal or forge
# a line of a log.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, most_characters: int) -> str:
    return text if len(text) <= most_characters else f"{text[:most_characters]}..."


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
