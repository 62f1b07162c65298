"""Qwen3-Coder, Qwen 3.5 and Nemotron 3: a tag for each argument."""

import json
import re
from collections.abc import Sequence

from runtime.chat.conversation import Call, Tool
from runtime.chat.families import hermes
from runtime.chat.families.family import Family, arguments_of, read_json

_FUNCTION = re.compile(r"\s*<function=([^>\n]+)>(.*)</function>\s*", re.DOTALL)
_PARAMETER = re.compile(r"(?:\A|</parameter>)\s*<parameter=([^>\n]+)>")


def _read(text: str, tools: Sequence[Tool]) -> list[Call]:
    if not (function := _FUNCTION.fullmatch(text)):
        return read_json(text)
    name, body = function[1], function[2].rstrip().removesuffix("</parameter>")
    _, *pairs = _PARAMETER.split(body)
    schemas = next((x.parameters.get("properties") for x in tools if x.name == name), None)
    arguments = {
        key: _typed(value.removeprefix("\n").removesuffix("\n"), schemas, key)
        for key, value in zip(pairs[::2], pairs[1::2], strict=True)
    }
    return [Call(name, arguments_of(arguments))]


def _typed(text: str, schemas: object, key: str) -> object:
    """Only the schema tells the string 12 from the number."""
    schema = schemas.get(key) if isinstance(schemas, dict) else None
    choices = [schema, *(schema.get("anyOf") or ())] if isinstance(schema, dict) else []
    kinds = [str(x["type"]) for x in choices if isinstance(x, dict) and "type" in x]
    if not kinds or (any("string" in kind for kind in kinds) and text != "null"):
        return text
    if kinds == ["string"]:
        return text
    try:
        # The templates print Python's words for these.
        return json.loads(
            {"True": "true", "False": "false", "None": "null"}.get(text, text), parse_constant=str
        )
    except ValueError:
        return text


FAMILY = Family(
    recognises=lambda template: all(
        x in template for x in ("<tool_call>", "<function=", "<parameter=")
    ),
    opening="<tool_call>",
    closing="</tool_call>",
    read=_read,
    frame=hermes.FAMILY.frame,
)
