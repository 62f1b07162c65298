"""Mistral: after one mark, a JSON list in older models, and a name with its JSON in newer ones."""

import re
from collections.abc import Sequence

from runtime.chat.conversation import Call, Tool
from runtime.chat.families.family import Family, arguments_of, named, read_json

_MARK = "[TOOL_CALLS]"
_HEAD = re.compile(r"(?:\A|\[TOOL_CALLS\])\s*([\w.-]+)(?:\[CALL_ID\]\w*)?\[ARGS\]")


def _read(text: str, _: Sequence[Tool]) -> list[Call]:
    before, *pairs = _HEAD.split(text)
    if before or not pairs:
        return read_json(text)
    return [Call(x, arguments_of(y)) for x, y in zip(pairs[::2], pairs[1::2], strict=True)]


FAMILIES = (
    Family(
        recognises=lambda template: _MARK in template and "[ARGS]" in template,
        opening=_MARK,
        closing="",
        read=_read,
        frame=lambda name: (f"{_MARK}{name}[ARGS]", ""),
        marks=("[ARGS]", "[CALL_ID]"),
    ),
    Family(
        recognises=lambda template: _MARK in template,
        opening=_MARK,
        closing="",
        read=_read,
        frame=lambda name: (f"{_MARK}[{named(name)}", "}]"),
    ),
)
